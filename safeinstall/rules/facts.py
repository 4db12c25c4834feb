"""All that the rules may know about one script, besides its events."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from safeinstall.core.delivery.guarded import GuardedFiles
from safeinstall.files import is_within
from safeinstall.policy.findings import Package
from safeinstall.policy.knowledge import knowledge
from safeinstall.policy.model import Deny, Grants
from safeinstall.policy.places import Patterns, Places
from safeinstall.rules.nested import ManagerHabits
from safeinstall.rules.processes import Program

# `modules` is the rest of a node_modules. To the project's own scripts, the project is `own`.
Area = Literal["own", "modules", "git", "project", "home", "tmp", "device", "proc", "system"]

_FIXED_AREAS: dict[str, Area] = {"/tmp": "tmp", "/dev/shm": "tmp", "/dev": "device", "/proc": "proc"}


def _nothing(_path: str) -> None:
    return None


def _none_of(_path: str) -> tuple[()]:
    return ()


def _never(_path: str) -> bool:
    return False


class SourceText(NamedTuple):
    """A command or a source file of the script's own package."""

    text: str
    is_projects: bool  # It stands so in the user's own files, so no dependency has chosen its words.


@dataclass(frozen=True)
class ScriptFacts:
    """Whose script it is, where it runs and what the policy lets it do.

    Every path is absolute and resolved. Each list of paths is compiled on first use, since most scripts need few.
    """

    package: Package
    event: str
    command: str
    folder: str  # What it may write: its package, or for the project's own scripts the project.
    places: Places
    toolchain: tuple[str, ...]  # Read-only programs, which a version manager keeps in the home folder.
    grants: Grants
    deny: Deny
    dependencies: frozenset[str]  # The names that its manifest depends on.
    owner: Callable[[str], Package | None]  # The package that holds a path.
    is_hidden: Callable[[str], bool]  # Whether a file that the script cannot see really exists.
    is_blanked: Callable[[str], bool]  # Whether a file is shown to it without its secrets.
    has_decoy: Callable[[str], bool]  # Whether some text holds one of the run's made-up secrets.
    manager: ManagerHabits
    system_names: Callable[[str], Collection[str]] = _none_of  # The names on the system's PATH that lead to a file.
    # For a path that ends a search of PATH in vain: the program's name, if the user has it.
    missed_program: Callable[[str], str | None] = _nothing
    # For a path in a node_modules: the folder of the package that it leads to, if that is kept from this script.
    hidden_package: Callable[[str], str | None] = _nothing
    # For the place of a package: whether a new entry there would replace or hide nothing.
    is_vacant: Callable[[str], bool] = lambda _place: False
    bins: frozenset[str] = frozenset()  # The files that its manifest offers as programs, relative to `folder`.
    hidden_secrets: frozenset[str] = frozenset()  # The protected files that a granted folder is shown without.

    # The user's variables that only a grant would give it, each with whether it may hold a secret.
    withheld_variables: Mapping[str, bool] = field(default_factory=dict)
    is_projects_command: bool = False  # As in SourceText.
    source_text: Callable[[str], SourceText | None] = _nothing  # Reads one of its own files.
    manifest_commands: Callable[[str], Sequence[SourceText]] = _none_of  # The scripts of the manifest in a folder.
    # For a path that was not found: the folder around it that is left out as a secret, such as `.aws`.
    secret_folder: Callable[[str], str | None] = _nothing
    exists: Callable[[str], bool] = _never  # Whether the user has anything at all at a path.
    is_harmless: Callable[[str], bool] = _never  # Whether a real file or folder holds no secret that we know of.
    harmless_entries: Callable[[str], Sequence[str]] = _none_of  # Those paths in a real folder.

    @property
    def is_project(self) -> bool:
        return self.package.source == "project"

    # Where a path lies

    def area(self, path: str) -> Area:
        """Return the area of the innermost known folder that holds `path`."""
        areas = self._areas
        while path:
            if path in areas:
                return areas[path]
            path = path.rpartition("/")[0]
        return "system"

    @cached_property
    def _areas(self) -> dict[str, Area]:
        """The area of each known folder."""
        # Where two are the same folder, the later one counts.
        areas = dict(_FIXED_AREAS)
        areas.setdefault(self.places.top, "home")  # The rest of the repository is the user's, even in /tmp or /opt.
        areas[self.places.home] = "home"
        areas[self.places.project] = "project"
        areas[self.places.git] = "git"
        for folder in self.toolchain:
            areas[folder] = "system"
        if not self.is_project:
            for folder in self.places.modules:
                areas[folder] = "modules"
        areas[self.folder] = "own"
        areas.pop("/", None)
        return areas

    def is_outside(self, path: str) -> bool:
        """Whether the lists of home and system paths apply. A project may itself lie in one, such as ~/bin."""
        if is_within(self.places.project, path) or is_within(self.folder, path):
            return False
        area = self.area(path)
        if area in ("project", "own"):
            return self.places.project == self.places.home
        return area in ("home", "system")

    def is_in_dependency(self, path: str) -> bool:
        """Whether `path` belongs to a package that the script's own package depends on."""
        owner = self.owner(path)
        return owner is not None and owner.name in self.dependencies

    # What a program is

    def is_read_only_system(self, path: str) -> bool:
        """Whether `path` is the system's, so that the script can have chosen neither its name nor its content."""
        return self.area(path) == "system" and path not in self.writable

    def is_system_program(self, program: Program | None, *names: str) -> bool:
        """Whether it is the system's program of that name, and not a package's file or link that is called so."""
        if program is None or not program.identity.is_system:
            return False
        return program.identity.is_named(names)

    def is_manager(self, program: Program | None) -> bool:
        """Whether it is the real package manager: the toolchain's, or the one from the registry."""
        if program is None or program.script is None:
            return False
        if not self.manager.is_entry(program.script):
            return False
        if self.area(program.script) == "system":
            return True
        owner = self.owner(program.script)
        return owner is not None and owner.key == self.manager.package_name

    # What the policy says of paths

    def is_granted_to_read(self, path: str) -> bool:
        """Whether a read grant or a write grant covers `path`."""
        return path in self.readable

    def leads_to_grant(self, folder: str) -> bool:
        """Whether a path that the script may write lies in `folder`."""
        return any(is_within(self.places.expand(path), folder) for path in self.grants.write)

    @cached_property
    def readable(self) -> Patterns:
        return self.places.patterns((*self.grants.read, *self.grants.write)).without(self.hidden_secrets)

    @cached_property
    def writable(self) -> Patterns:
        return self.places.patterns(self.grants.write)

    @cached_property
    def ignored(self) -> Patterns:
        return self.places.patterns(self.grants.ignore)

    @cached_property
    def unreadable(self) -> Patterns:
        return self.places.patterns(self.deny.read)

    @cached_property
    def unwritable(self) -> Patterns:
        return self.places.patterns((*self.deny.read, *self.deny.write))

    # What is known of paths. profiles/rules.yaml and delivery.yaml explain each list.

    @cached_property
    def guarded(self) -> GuardedFiles:
        return GuardedFiles(self.places)

    @cached_property
    def credentials(self) -> Patterns:
        return self.places.patterns(knowledge().credentials)

    @cached_property
    def settings_with_tokens(self) -> Patterns:
        return self.places.patterns(knowledge().settings_with_tokens)

    @cached_property
    def quiet_reads(self) -> Patterns:
        return self.places.patterns(knowledge().quiet_reads)

    @cached_property
    def startup(self) -> Patterns:
        return self.places.patterns(knowledge().startup)

    @cached_property
    def scratch(self) -> Patterns:
        return self.places.patterns(knowledge().scratch)

    @cached_property
    def system_folders(self) -> Patterns:
        return self.places.patterns(knowledge().system_folders)

    @cached_property
    def control_sockets(self) -> Patterns:
        return self.places.patterns(knowledge().control_sockets)
