"""A pnpm or Yarn project, for the commands that only look."""

import os
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NoReturn

from safeinstall.core.stage.record import Record
from safeinstall.errors import ManagerError
from safeinstall.managers.command import Command
from safeinstall.managers.interface import Manager
from safeinstall.managers.stubbed.command import StubbedCommand
from safeinstall.managers.stubbed.family import ManagerFamily
from safeinstall.managers.stubbed.routing import CommandContext, Routed
from safeinstall.managers.stubbed.staged_files import real_files


class StubbedProject:
    """A `Project`. One package on its own is installed by npm, with this project's .npmrc."""

    def __init__(self, family: ManagerFamily, context: CommandContext, npm: Manager) -> None:
        self._family = family
        self._context = context
        self._npm = npm

    @cached_property
    def command(self) -> StubbedCommand:
        return self._install_from(self._context)

    @property
    def installation(self) -> str:
        self.command.dialect.check_settings(real_files)
        return self.command.program.folder

    @property
    def headers(self) -> str | None:
        return self.command.dialect.npm.settings["nodedir"] or None

    def has_lockfile(self) -> bool:
        return os.path.isfile(f"{self._context.root}/{self.command.dialect.files.lockfile}")

    def require_records(self) -> NoReturn:
        name = self._family.name
        raise ManagerError(
            f"`safeinstall verify` cannot check a node_modules that {name} has installed: only npm's have a record.",
            f"To be sure of it, delete it and run `safeinstall {name} install`.",
        )

    def approvals(self) -> NoReturn:
        name = self._family.name
        raise ManagerError(
            f"`safeinstall review` cannot read or write {name}'s list of approved scripts.",
            "See what one package's scripts do with `safeinstall inspect NAME`.",
        )

    def whole_install(self, *, ignore_approvals: bool) -> Command:
        return self._install_from(replace(self._context, start=self._context.root, cwd=self._context.root))

    def pristine_install(self, record: Record | None) -> NoReturn:
        self.require_records()

    def lone_install(self, spec: str, scratch: Path, *, trust_project: bool) -> Command:
        return self._npm.project(self._context.root).lone_install(spec, scratch, trust_project=trust_project)

    def differences(self, pristine: str, record: Record) -> NoReturn:
        self.require_records()

    def _install_from(self, context: CommandContext) -> StubbedCommand:
        routed = Routed("install", ("install",), "install", "install")
        return StubbedCommand(self._family, self._family.dialect(context, routed, is_trusted=True))
