"""All that the rules may know about one script, besides its events."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from safeinstall.files import is_within
from safeinstall.policy.findings import Package
from safeinstall.policy.knowledge import knowledge, matches
from safeinstall.policy.model import Deny, Grants
from safeinstall.policy.places import Patterns, Places
from safeinstall.rules.processes import Program

# `modules` is the rest of a node_modules. To the project's own scripts, the project is `own`.
Area = Literal["own", "modules", "git", "project", "home", "tmp", "device", "proc", "system"]

_FIXED_AREAS: dict[str, Area] = {"/tmp": "tmp", "/dev/shm": "tmp", "/dev": "device", "/proc": "proc"}


@dataclass(frozen=True)
class ScriptFacts:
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
    is_blanked: Callable[[str], bool]
    has_decoy: Callable[[str], bool]  # Whether some text holds one of the run's made-up secrets.
    npm_command: Callable[[Sequence[str]], tuple[str, bool]]  # For npm's arguments: the command, and if global.
    # For a path that ends a search of PATH in vain: the program's name, if the user has it.
    missed_program: Callable[[str], str] = lambda _: ""
    bins: frozenset[str] = frozenset()  # The files that its manifest offers as programs, relative to `folder`.

    @property
    def is_project(self) -> bool:
        return self.package.source == "project"

    @cached_property
    def _areas(self) -> list[tuple[str, Area]]:
        places = self.places
        areas: dict[str, Area] = {
            **_FIXED_AREAS,
            places.home: "home",
            places.project: "project",
            places.git: "git",
        }
        areas |= dict.fromkeys(self.toolchain, "system")
        if not self.is_project:
            areas |= dict.fromkeys(places.modules, "modules")
        areas[self.folder] = "own"
        return sorted(((path, area) for path, area in areas.items() if len(path) > 1), key=lambda item: -len(item[0]))

    def area(self, path: str) -> Area:
        return next((area for folder, area in self._areas if is_within(path, folder)), "system")

    def is_system(self, program: Program | None, *names: str) -> bool:
        """Whether it is the system's program of that name, and not a package's file that is called so."""
        return program is not None and matches(program.name, names) and self.area(program.file) == "system"

    def is_npm(self, program: Program | None) -> bool:
        if not (program and program.script.endswith(("/bin/npm-cli.js", "/bin/npx-cli.js"))):
            return False
        owner = self.owner(program.script)
        return self.area(program.script) == "system" or (owner is not None and owner.key == "npm")

    def is_outside(self, path: str) -> bool:
        """Whether the lists of home and system paths apply. A project may itself lie in one, such as ~/bin."""
        area, places = self.area(path), self.places
        if is_within(places.project, path) or is_within(self.folder, path):
            return False
        return area in ("home", "system") or (area in ("project", "own") and places.project == places.home)

    @cached_property
    def paths(self) -> Mapping[str, Patterns]:
        """The policy's and the profile's lists of paths, ready to match."""
        known = knowledge()
        lists = {
            "readable": (*self.grants.read, *self.grants.write),
            "writable": self.grants.write,
            "ignored": self.grants.ignore,
            "unreadable": self.deny.read,
            "unwritable": (*self.deny.read, *self.deny.write),
            "ours": ("safeinstall.y*ml", "safeinstall.lock", "node_modules/.safeinstall*"),
        }
        return _Compiled(self.places, {**vars(known), **lists})

    def leads_to_grant(self, folder: str) -> bool:
        return any(is_within(self.places.expand(path), folder) for path in self.grants.write)


class _Compiled(dict[str, Patterns]):
    """Most scripts need only a few of the lists."""

    def __init__(self, places: Places, lists: Mapping[str, Sequence[str]]) -> None:
        self._places = places
        self._lists = lists

    def __missing__(self, name: str) -> Patterns:
        self[name] = self._places.patterns(self._lists[name])
        return self[name]
