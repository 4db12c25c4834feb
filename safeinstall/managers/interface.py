"""The seam between an install and a package manager.

A `Manager` knows its program: its command line, its files, and how to make it ask before it acts. It decides nothing:
each question goes to the `Gate`.
"""

import socket
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from safeinstall.cancel import Cancel
from safeinstall.core.access.manager import ManagerNeeds, SandboxSystem
from safeinstall.core.access.toolchain import ScriptSettings
from safeinstall.core.gateway.access import HostAccess
from safeinstall.core.identity.index import PackageIndex
from safeinstall.core.identity.manager_code import ManagerCode
from safeinstall.core.identity.naming import Planned
from safeinstall.core.identity.sources import Locked, Registries, Source
from safeinstall.core.identity.tarballs import Tarball, TarballAnswer, TarballQuestion
from safeinstall.core.layout import Layout
from safeinstall.core.redactor import Redactor
from safeinstall.core.script import OfferedVariables
from safeinstall.core.stage.record import Difference, Record
from safeinstall.core.stage.staging import ManagerFiles
from safeinstall.managers.command import Classified, Command
from safeinstall.policy.findings import Grant, Package
from safeinstall.releases.checks import ReleaseQuery, VersionChoices
from safeinstall.releases.cooldown import Resolved
from safeinstall.releases.history import History
from safeinstall.releases.malware import Listing, Namesake
from safeinstall.rules.nested import ManagerHabits
from safeinstall.scripts.results import ScriptResult

OnBroker = Callable[[socket.socket], None]  # Takes over the socket that listens on the broker's port.

# What a manager says of a command


@dataclass(frozen=True)
class Inputs:
    """What an install must know of a command before the manager starts."""

    layout: Layout
    files: ManagerFiles
    registries: Registries
    declared: frozenset[Source]  # What the project or the command line names, registries aside.
    chosen: tuple[str, ...]  # The folders and tarballs that the user named or linked, as opposed to the project.
    locked: Callable[[], Locked]  # Reads the lockfile, once, if that is needed.
    scripts: ScriptSettings
    habits: ManagerHabits  # For the rules, should a script start the manager.
    code: tuple[ManagerCode, ...] = ()  # What the project would have the manager load.
    further_hosts: tuple[str, ...] = ()  # Where the manager asks about the sources that are declared.


class Exit(NamedTuple):
    """How the manager ended."""

    code: int
    stdout: bytes
    succeeded: bool  # It left something to deliver. Not always the same as a code of 0.
    skip_reason: str | None = None  # The setting of its own by which it may have left scripts out.


class Ended(NamedTuple):
    """How one program in the manager's sandbox ended."""

    code: int
    stdout: bytes
    stderr: bytes


# What a manager is given


class ScriptRequest(NamedTuple):
    """A script that the manager wants run. The gate works out whose it is."""

    folder: str
    event: str
    command: str
    variables: OfferedVariables


class Build(NamedTuple):
    """What the manager has done since it last asked, and which packages' scripts are next."""

    tree: str
    unpacked: Sequence[Tarball]
    found: Sequence[Planned]  # Packages that were not in the plan, such as bundled ones.
    resolved: Sequence[Resolved]
    building: Sequence[str]
    held_back: Sequence[str]  # Those among them whose scripts a setting of the manager's keeps from running.


class BuildQuery(NamedTuple):
    """What the manager is to find out before scripts run, so that its tokens, proxies and cache apply."""

    releases: ReleaseQuery
    tarballs: Sequence[TarballQuestion]
    namesakes: Sequence[Namesake] = ()  # For each, what two registries list.


class BuildAnswers(NamedTuple):
    """What the manager has found out for a `BuildQuery`. Whatever it could not is missing."""

    histories: Sequence[History]
    tarballs: Sequence[TarballAnswer]
    listings: Sequence[Listing]


class Gate(Protocol):
    """Decides. A method that objects records its findings, and may raise Refused. Any thread may call it."""

    def check_lockfile(self, locked: Sequence[Planned], *, left_out: Collection[str]) -> bool:
        """Check packages whose folders are yet to be known, and return whether they may be fetched.

        This only ends an install sooner. It does not stand for `check_packages`.
        """

    def check_packages(
        self, planned: Sequence[Planned], *, tree: str, from_disk: bool = False, left_out: Collection[str] = ()
    ) -> list[str]:
        """Check the plan for the folder `tree`, before anything is fetched. Without this, nothing is committed.

        `left_out` are the folders that the manager does not expect to fill on this machine.
        Returns the folders for which `check_unpacking` must be called.
        """

    def check_source(self, source: Source, name: str) -> None:
        """Check a git or URL dependency, before its manifest is read."""

    def check_unpacking(self, folder: str) -> None: ...

    def check_repository(self, source: Source, checkout: str | None) -> None:
        """Check a git repository before it is fetched. Scripts in `checkout` are then known to be its own."""

    def list_refs(self, url: str, source: Source) -> str:
        """Check a git repository, and return what `git ls-remote` says of it."""

    def mirror(self, url: str, source: Source, checkout: str | None) -> str:
        """Check a git repository, fetch it on the host, and return the address that the manager can clone."""

    def cooldown_cutoff(self) -> float | None:
        """Return the time after which a release may be too young, if there is a cooldown."""

    def choices(self, name: str, times: Mapping[str, float]) -> VersionChoices:
        """Return which of these versions resolution should pass over, and which ones the user has."""

    def check_build(self, build: Build) -> BuildQuery:
        """Check the tree before scripts run. The manager fetches what the query wants, and calls `check_releases`."""

    def check_releases(self, query: BuildQuery, answers: BuildAnswers, *, tree: str) -> None:
        """Check the bytes, age and history of those releases. Without this, too, nothing is committed."""

    def finish_tree(self, tree: str) -> None:
        """Note that the tree in this folder is built. The install ends if its plan or releases were not checked."""

    def before_packing(self, folder: str) -> None:
        """Put all of a local package in the stage, since the manager is about to read it."""

    def runs_alone(self, folder: str) -> bool:
        """Whether a script there might write more than its own unpacked package."""

    def run_script(self, request: ScriptRequest) -> ScriptResult: ...

    def note_undecided(self, packages: Sequence[str]) -> None:
        """Note, for the report, the packages whose scripts the project's `ScriptApprovals` neither allow nor deny."""

    def fail(self, error: Exception) -> None:
        """End the install with no verdict."""


class StagedProject(Protocol):
    """The stage, and the sandbox in which a manager works on it."""

    layout: Layout
    hosts: HostAccess  # What the manager can reach.
    cancel: Cancel  # Set when the install is ended, and when the manager has.
    redactor: Redactor  # For what the manager writes into our folders.
    wants_colour: bool

    @property
    def system(self) -> SandboxSystem: ...

    def on_host(self, path: str) -> str:
        """Return where the file is that the manager sees at `path`. Scripts shape the stage, so follow no link."""

    def new_folder(self) -> str:
        """Return an empty folder that goes with the install."""

    def start(self, *, shown_over: Iterable[str] = (), may_do_nothing: bool = False) -> None:
        """Stage the manifests, and begin on node_modules. The manager will see other things at `shown_over`.

        With `may_do_nothing`, node_modules may be only a sketch until `complete` is called.
        """

    def run(self, argv: Sequence[str], needs: ManagerNeeds, on_broker: OnBroker) -> Ended:
        """Run the manager on the stage, once. Any script that outlasts it is ended."""

    def copy_manifests(self) -> str:
        """Return a new folder that holds what is staged, less node_modules, with each file at its real path."""

    def run_aside(self, argv: Sequence[str], needs: ManagerNeeds, on_broker: OnBroker, *, copy: str | None) -> Ended:
        """Run a program that must not change the stage. It sees that copy of the manifests, or none of the project."""

    def show_stderr(self, data: bytes) -> None:
        """Show the user what such a program has printed."""

    def complete(self) -> None:
        """Bring in all of node_modules. Call it before the manager moves, links or unpacks a package."""

    def wait_until_filled(self) -> None:
        """Block until node_modules is in the stage. It is brought in while the manager starts."""


class Installed(NamedTuple):
    """An install that has passed, and is yet to be committed."""

    staged_project: str
    packages: PackageIndex
    changed_by_scripts: Collection[str]  # Real paths in a node_modules.


# What a manager offers


class NestedRefusal(Exception):
    """Why a script does not get the install that it asked for. `cause` completes "It started one, but ..."."""

    def __init__(self, cause: str, remedy: str = "", grant: Grant | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.remedy = remedy
        self.grant = grant


class NestedRequest(Protocol):
    """An install that one of the project's scripts asks for. All of it is that script's word."""

    @property
    def name(self) -> str:
        """For messages: the manager's name, then the command's."""

    @property
    def cwd(self) -> str: ...

    @property
    def root(self) -> str | None:
        """The folder to install in, or None for a program that is fetched to be run once."""

    @property
    def variables(self) -> Mapping[str, str]: ...

    @property
    def fetches_nothing(self) -> bool:
        """Whether the script's own package manager could do it too, in the script's sandbox."""

    @property
    def names_only_releases(self) -> bool:
        """Whether each package that it adds is the registry's, under its own name."""

    def command(
        self,
        outer: Command,
        *,
        root: str,
        cwd: str,
        is_users: bool,
        trust_project: bool,
        changed_variables: Mapping[str, str],
    ) -> Command:
        """Return the command for these checked folders, or raise NestedRefusal if it has a setting that is not safe.

        The real manifests and settings in `root` count only if that folder `is_users`. Otherwise `outer`'s settings do.
        """


class ScriptApprovals(Protocol):
    """The manager's own list of the packages whose scripts may run."""

    @property
    def place(self) -> str:
        """Where it is kept, for the user to read."""

    @property
    def caveat(self) -> str | None:
        """Why writing to it would have no effect, if so."""

    def decision_on(self, package: Package) -> bool | None: ...

    def add(self, advice: Mapping[Package, bool | None]) -> int:
        """Write down each package that is to be allowed or denied, and return how many decisions that made."""


class Project(Protocol):
    """A project as its manager sees it, for the commands that only look. Their installs are thrown away."""

    @property
    def command(self) -> Command:
        """What the manager makes of being run there with no arguments."""

    @property
    def installation(self) -> str:
        """The manager's own folder."""

    @property
    def headers(self) -> str | None:
        """The folder above `include/node` that the user has chosen."""

    def has_lockfile(self) -> bool: ...

    def require_records(self) -> None:
        """Raise ManagerError if this manager's installs leave no record for `safeinstall verify`."""

    def approvals(self) -> ScriptApprovals: ...

    def whole_install(self, *, ignore_approvals: bool) -> Command:
        """Return an install of every workspace and kind of dependency, with their scripts."""

    def pristine_install(self, record: Record | None) -> Command:
        """Return an install of just the locked tarballs, with no script, laid out as the record's was."""

    def lone_install(self, spec: str, scratch: Path, *, trust_project: bool) -> Command:
        """Return an install of one package into the empty folder `scratch`, from this project's registries."""

    def differences(self, pristine: str, record: Record) -> list[Difference]:
        """Compare node_modules with the record, and with the result of `pristine_install` in that folder."""


class Manager(Protocol):
    """One package manager, as the user has it installed."""

    name: str

    def classify(
        self, argv: Sequence[str], *, handed_over: str | None = None, meanwhile: Callable[[], None] | None = None
    ) -> Classified:
        """Say what a command line does, or raise ManagerError if it cannot be gated. `argv` starts with the tool.

        `handed_over` is the manager's own account of an install that a HostCommand has found necessary.
        `meanwhile` is called while the answer is awaited, if that is likely to be an install.
        """

    def reread(self, command: Command, *, trust_project: bool) -> Command:
        """Return the command with the project's manifests as they are now."""

    def distrust(self, command: Command) -> Command:
        """Return the command without those of the project's settings that name a host, a file or a program."""

    def read_nested(self, line: bytes) -> NestedRequest:
        """Return what a script asks for in this line from its hook, or raise ValueError."""

    def inputs(self, command: Command) -> Inputs: ...

    def install(self, command: Command, stage: StagedProject, gate: Gate) -> Exit:
        """Run the manager on the stage, such that it asks the gate at every step."""

    def record(self, command: Command, installed: Installed, earlier: Callable[[], Record | None]) -> Record | None:
        """Return the record for `safeinstall verify`, brought up to date. None leaves it as it is."""

    def project(self, folder: str | None = None) -> Project:
        """Return the project that the manager would work on from this folder, or the current one."""

    def installed_in(self, folder: str) -> list[Package]:
        """Return the packages that the lockfile in this folder lists."""
