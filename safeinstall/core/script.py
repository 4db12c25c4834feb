"""One lifecycle script that is to be run, and whose it is."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from safeinstall.policy.findings import Package

IMPORT_EVENT = "import"  # The event of an import probe, which loads a package to see what it does.


@dataclass(frozen=True)
class OfferedVariables:
    """The environment that the package manager would have given a script, sorted by the manager."""

    harmless: Mapping[str, str] = field(default_factory=dict)  # By their names, these hold no secret.
    on_request: Mapping[str, str] = field(default_factory=dict)  # Its settings, for a script with an `env` grant.
    path: tuple[str, ...] = ()  # The folders that it puts first on PATH.


@dataclass(frozen=True)
class VisiblePackages:
    """All of node_modules that a script sees if a grant rests on it, so that no stranger's code runs with that."""

    folders: frozenset[str]  # Its own package, and those that it depends on.
    links: Mapping[str, str] = field(default_factory=dict)  # The bins and other links to those, each with its text.
    shared_modules: frozenset[str] = frozenset()  # The node_modules within them that hold other packages too.
    granted_files: frozenset[str] = frozenset()  # The granted paths that are files.
    new_entries: frozenset[str] = frozenset()  # The granted places for a package that hold none, or only a link.


@dataclass(frozen=True)
class HookInstaller:
    """The registry's own installer of git hooks, proved, on which the project depends directly."""

    name: str
    folder: str
    code: frozenset[str]  # Its folder, and those of the packages that it depends on.


@dataclass(frozen=True)
class InstallerCall:
    """A command in one of the user's scripts that runs a hook installer."""

    program: str
    args: tuple[str, ...]
    cwd: str


@dataclass(frozen=True, eq=False)
class HookSetup:
    """What one run of a script is lent so that it can install git's hooks. The review says what is delivered."""

    installers: frozenset[str]  # The names of those that it may use.
    writes: tuple[str, ...]  # Real paths.
    reads: tuple[str, ...] = ()
    is_vouched_for: bool = False  # Nothing but those installers will run, on nothing but the user's own settings.
    calls: tuple[InstallerCall, ...] = ()  # Those in a script of the project's.
    templates: Mapping[str, str] = field(default_factory=dict)  # lefthook's, by the program that holds each.


@dataclass(frozen=True)
class Script:
    """A command that a package, identified by the gate, wants run."""

    package: Package
    folder: str
    event: str
    command: str
    cwd: str
    variables: OfferedVariables = field(default_factory=OfferedVariables)
    visible: VisiblePackages | None = None  # None shows it every package.
    # What it is lent without a grant.
    hooks: HookSetup | None = None
    build_folders: tuple[str, ...] = ()  # Where gyp puts files outside the package.
    lent_reads: tuple[str, ...] = ()  # Files that the project's manifests name for it.
    lent_writes: tuple[str, ...] = ()  # Packages of its own maker's, on which it depends.

    @property
    def is_project(self) -> bool:
        """Whether it belongs to the project or one of its workspaces."""
        return self.package.source == "project"

    @property
    def is_probe(self) -> bool:
        return self.event == IMPORT_EVENT

    @property
    def is_in_modules(self) -> bool:
        """Whether its folder is inside a node_modules, as opposed to being someone's working tree."""
        return not self.is_project and "/node_modules/" in self.folder
