"""What differs between package managers in the course of one install."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from safeinstall.core.access.plan import PathRule
from safeinstall.core.identity.sources import Registries
from safeinstall.managers.interface import Ended
from safeinstall.managers.npm.invocation import Invocation
from safeinstall.managers.stubbed.documents import texts_in
from safeinstall.managers.stubbed.lockfile import LockedPackage
from safeinstall.managers.stubbed.routing import CommandContext, Routed

PROGRAM_FOLDER = "/run/safeinstall/program"  # The manager's own files, in its sandbox and in a script's.
STUBS_FOLDER = "/run/safeinstall/stubs"
SCRIPT_SHELL = f"{STUBS_FOLDER}/script-shell"  # Not called `sh`, for which pnpm wraps a command.

_AGE = re.compile(r"(?P<count>[0-9]{1,9})(?P<unit>[mhdw]?)")
_MINUTES_IN = {"": 1, "m": 1, "h": 60, "d": 24 * 60, "w": 7 * 24 * 60}

OnHost = Callable[[str], str]  # Returns where to find the file for a real path.


class ProjectFiles(NamedTuple):
    """What a manager reads in a project, beyond the packages' manifests. Paths are relative to the root."""

    lockfile: str
    settings: tuple[str, ...]  # It may change these as it resolves.
    read: tuple[str, ...]  # Such as patches, and the project's code.
    state: tuple[str, ...] = ()  # It reads and changes these as it builds.


class Cooldown(NamedTuple):
    minutes: int
    exempt: tuple[str, ...]  # Packages' names.

    def merged_with(self, own_age: object, own_exempt: object) -> "Cooldown":
        """Return it with the manager's own settings: the longer of the two ages, and both lists."""
        age = _AGE.fullmatch(str(own_age))
        own_minutes = int(age["count"]) * _MINUTES_IN[age["unit"]] if age else 0
        return Cooldown(max(self.minutes, own_minutes), (*texts_in(own_exempt), *self.exempt))


class Launch(NamedTuple):
    """One start of the manager."""

    args: Sequence[str]
    variables: Mapping[str, str]
    home_files: Mapping[str, bytes]  # The settings, by their paths in its home folder.
    rules: Sequence[PathRule] = ()
    entry: str | None = None  # The project's own copy of the manager, to start in place of the release.


class PackageCache(Protocol):
    """Our own store of a manager's downloads. It takes from the user's, and never writes there."""

    @property
    def shown_over(self) -> Collection[str]:
        """The user's folders, at whose paths the manager finds ours."""

    def lent(self, packages: Sequence[LockedPackage], *, scratch: str | None) -> AbstractContextManager[list[PathRule]]:
        """Bring in what the user has of these packages, and yield the rules that show the store.

        With `scratch`, all that the manager writes goes to that folder, and so is not kept.
        """

    def vouches_for(self, package: LockedPackage) -> bool:
        """Whether the manager, given this store, can have had the package only from its own address."""

    def hashes_of(self, package: LockedPackage) -> frozenset[str]:
        """Return hashes that the manager's copy of the package is known to have."""

    def holds_modules(self, package: LockedPackage) -> bool:
        """Whether the package's archive may have a node_modules."""


class Dialect(Protocol):
    """One install command of one major version."""

    context: CommandContext
    routed: Routed
    greets: bool  # The manager tells the broker of its settings as it starts, and must have done so in a build.

    def __hash__(self) -> int: ...

    @property
    def npm(self) -> Invocation:
        """The registries, logins and proxies, as npm would have them."""

    @property
    def cache(self) -> PackageCache: ...

    @property
    def files(self) -> ProjectFiles: ...

    @property
    def secrets(self) -> frozenset[str]:
        """Those in settings that npm does not read."""

    @property
    def ignored_settings(self) -> Mapping[str, Sequence[str]]: ...

    @property
    def is_silent(self) -> bool: ...

    @property
    def is_offline(self) -> bool: ...

    @property
    def is_frozen(self) -> bool:
        """Whether the command takes the lockfile as it is."""

    @property
    def omits_packages(self) -> bool:
        """Whether it may install only a part of the lockfile, such as one workspace's."""

    @property
    def skip_reason(self) -> str | None:
        """The manager's own setting by which it may leave scripts out."""

    @property
    def script_variables(self) -> Mapping[str, str]:
        """What the manager needs in a script that starts it."""

    def registries(self) -> Registries: ...

    def npmrc_for(self, endpoints: Collection[str]) -> bytes:
        """Return the manager's .npmrc, with the logins for just these hosts."""

    def workspaces(self) -> list[str]: ...

    def further_specs(self) -> list[str]:
        """Return the specs in overrides, catalogs and the like."""

    def added_specs(self) -> list[str]:
        """Return the packages that the command line names."""

    def check_settings(self, on_host: OnHost) -> None:
        """Raise ManagerError for a setting or an option under which an install cannot be gated."""

    def parse_lockfile(self, text: str) -> Sequence[LockedPackage]:
        """Raise ManagerError unless every package in it is of a known kind."""

    def resolving(self, cooldown: Cooldown | None, *, with_code: bool) -> Launch | None:
        """Return how to have the command write its lockfile and run no script, or None if it knows no cooldown."""

    def building(self, *, as_resolved: bool) -> Launch:
        """Return how to run the user's command or, with `as_resolved`, an install of just the lockfile."""

    def confirm_pins(self, run: Callable[[Launch], Ended]) -> None:
        """Raise ManagerError unless the manager heeds the settings that send its scripts to the stub."""

    def confirm_greeting(self, settings: Sequence[str]) -> None:
        """The same, for one that `greets`."""

    def while_building(self, on_host: OnHost) -> AbstractContextManager[None]:
        """Hide from the manager, and then from its records, that it builds without the project's code."""

    def has_installed_despite_failing(self, ended: Ended, on_host: OnHost) -> bool: ...
