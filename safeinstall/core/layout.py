"""Which real folders an install concerns."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from safeinstall.core.repository import Repository, find_repository
from safeinstall.dirs import home_dir
from safeinstall.errors import ManagerError
from safeinstall.files import is_within
from safeinstall.policy.places import Places

_SYSTEM_FOLDERS = ("/", "/usr", "/usr/local", "/etc", "/bin", "/sbin", "/lib", "/lib64", "/run")
_SYSTEM_TREES = ("/proc", "/dev", "/sys", "/etc", "/usr/bin", "/usr/sbin", "/usr/lib", "/usr/local/bin")
_STAND_IN_HOME = "/home/user"


@dataclass(frozen=True)
class Layout:
    """Every path here is absolute and free of links."""

    root: str  # The folder whose node_modules is installed.
    project: str | None  # A global install has none, unless it installs the project that it was started in.
    home: str
    own_folders: frozenset[str] = frozenset()  # The project and its workspaces, whose scripts are the user's own.
    local_folders: frozenset[str] = frozenset()  # Every package that is a folder on disk: those, and `file:` ones.
    global_lib: str | None = None  # The `lib` of the global prefix, if the command may change it.
    repository: Repository | None = None
    outer_root: str | None = None  # For a nested install, the root of the user's own.

    @property
    def users_root(self) -> str:
        """The root of the install that the user asked for. Packages' places are given from there."""
        return self.outer_root or self.root

    def including(self, other: "Layout") -> "Layout":
        """Return this layout with the other's local packages too."""
        own = self.own_folders | other.own_folders
        return replace(self, own_folders=own, local_folders=self.local_folders | other.local_folders)

    @cached_property
    def places(self) -> Places:
        git = self.repository.common if self.repository else ""
        top = self.repository.top if self.repository else ""
        return Places(self.project or "", self.home, git, top=top)

    @cached_property
    def outside_folders(self) -> list[str]:
        """The local packages that do not lie in the project."""
        return sorted(folder for folder in self.local_folders if not self.is_in_project(folder))

    @cached_property
    def staged_folders(self) -> list[str]:
        """The project and the local packages outside it."""
        if self.project is None:
            return self.outside_folders
        return [self.project, *self.outside_folders]

    @property
    def install_folders(self) -> list[str]:
        """The folders that packages are installed into, which one install at a time may work on."""
        if self.global_lib is None:
            return [self.root]
        return [self.root, self.global_lib]

    def is_in_project(self, path: str) -> bool:
        return self.project is not None and is_within(path, self.project)

    def is_in_git_folder(self, path: str) -> bool:
        return self.repository is not None and is_within(path, self.repository.common)


def find_layout(
    *, root: str, project: str | None, own_folders: Iterable[str], local_folders: Iterable[str], global_lib: str | None
) -> Layout:
    """Add the home folder and the repository to what the manager knows, and refuse folders that cannot be staged."""
    own = frozenset(own_folders)
    repository = find_repository(project) if project and own else None
    if repository and is_system(repository.top):
        repository = None
    home = os.path.realpath(home_dir())
    if is_system(home):
        home = _STAND_IN_HOME
    layout = Layout(root, project, home, own, frozenset(local_folders), global_lib, repository)
    for folder in layout.staged_folders:
        if is_system(folder):
            raise ManagerError(f"{folder} is a system folder, and cannot be a project.", "Work in a folder of its own.")
    return layout


def is_system(folder: str) -> bool:
    """Whether covering this folder would take away what a sandbox needs to run."""
    if folder in _SYSTEM_FOLDERS:
        return True
    if "/node_modules" in folder:
        return False
    return any(is_within(folder, top) for top in _SYSTEM_TREES)
