"""What a package manager must say before anything is installed."""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from safeinstall.core.identity.manager_code import ManagerCode
from safeinstall.managers.npm.locate import Npm
from safeinstall.managers.stubbed.dialect import Dialect
from safeinstall.managers.stubbed.release import ManagerProgram
from safeinstall.managers.stubbed.routing import Routed, Setting


class ManagerFamily(Protocol):
    """All the versions of one package manager."""

    name: str

    def setting_for(self, args: Sequence[str], env: Mapping[str, str], cwd: str, npm: Callable[[], Npm]) -> Setting: ...

    def route(self, argv: Sequence[str], setting: Setting) -> Routed:
        """Say what a command line does, or raise ManagerError if it cannot be gated. `argv` starts with the tool."""

    def program(self, setting: Setting) -> ManagerProgram:
        """Return the release that is to install, fetched if need be. Raise ManagerError if it cannot be gated."""

    def code_in(self, setting: Setting, args: Sequence[str]) -> tuple[ManagerCode, ...]:
        """Return the project's code that the manager would load."""

    def dialect(self, setting: Setting, routed: Routed, *, is_trusted: bool) -> Dialect: ...
