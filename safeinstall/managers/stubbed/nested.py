"""An install that a script asks npm for, such as by `npx`, in the course of one by pnpm or Yarn."""

from typing import Any

from safeinstall.managers.command import Command
from safeinstall.managers.npm.invocation import Invocation
from safeinstall.managers.npm.nested_request import NpmRequest
from safeinstall.managers.stubbed.command import StubbedCommand


class RequestForNpm(NpmRequest):
    """It gets the settings that npm would have had in the outer install's place."""

    def command(self, outer: Command, **terms: Any) -> Invocation:
        return super().command(outer.dialect.npm if isinstance(outer, StubbedCommand) else outer, **terms)
