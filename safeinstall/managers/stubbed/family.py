"""What a package manager must say before anything is installed."""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from safeinstall.core.identity.manager_code import ManagerCode
from safeinstall.managers.npm.locate import Npm
from safeinstall.managers.stubbed.dialect import Dialect
from safeinstall.managers.stubbed.release import ManagerProgram
from safeinstall.managers.stubbed.routing import CommandContext, Routed


class ManagerFamily(Protocol):
    """All the versions of one package manager."""

    name: str

    def context_for(
        self, args: Sequence[str], env: Mapping[str, str], cwd: str, npm: Callable[[], Npm]
    ) -> CommandContext: ...

    def route(self, argv: Sequence[str], context: CommandContext) -> Routed:
        """Say what a command line does, or raise ManagerError if it cannot be gated. `argv` starts with the tool."""

    def program(self, context: CommandContext) -> ManagerProgram:
        """Return the release that is to install, fetched if need be. Raise ManagerError if it cannot be gated."""

    def code_in(self, context: CommandContext, args: Sequence[str]) -> tuple[ManagerCode, ...]:
        """Return the project's code that the manager would load."""

    def dialect(self, context: CommandContext, routed: Routed, *, is_trusted: bool) -> Dialect: ...
