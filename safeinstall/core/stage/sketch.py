"""A sketch of a node_modules: just enough of it for the manager to find that it has nothing to do.

Making a hard link changes the real file's status, which wakes whatever watches that file. A sketch only reads. It
has each package's folder and manifests, the links, and an empty file in place of each bin.
"""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field

from safeinstall.core.manifest import read_json, table
from safeinstall.core.tree import (
    MOST_LEVELS,
    copy_file,
    is_folder,
    is_plain_path,
    keeping_times,
    set_times,
    status_of,
    walk,
)
from safeinstall.errors import ManagerError
from safeinstall.files import is_within


class _CannotSketch(Exception):
    """The tree is of a shape in which the manager may look at more than a sketch has."""


@dataclass
class Sketch:
    """Paths are the real ones. Folders come before their content."""

    real: str
    staged: str
    manifest_names: frozenset[str]
    _folders: dict[str, os.stat_result] = field(default_factory=dict)
    _copies: set[str] = field(default_factory=set)
    _links: set[str] = field(default_factory=set)
    _blanks: set[str] = field(default_factory=set)
    _inodes: dict[str, int] = field(default_factory=dict)  # Of each folder's twin.

    def draw(self, entries: Iterable[os.DirEntry[str]]) -> list[str] | None:
        """Sketch those of the top-level `entries` that are folders, bar `.bin`, and return their names.

        If the tree cannot be sketched, stage nothing and return None.
        """
        try:
            names = self._survey_top(entries)
        except (_CannotSketch, OSError):
            return None
        for folder in self._folders:
            os.mkdir(self._twin(folder))
            self._inodes[folder] = os.lstat(self._twin(folder)).st_ino
        for path in self._copies:
            copy_file(path, self._twin(path))
        for path in self._links:
            os.symlink(os.readlink(path), self._twin(path))
        for path in self._blanks:
            os.close(os.open(self._twin(path), os.O_CREAT | os.O_EXCL))
        for folder, status in self._folders.items():
            set_times(self._twin(folder), status)
        return names

    def give_up(self, top: str) -> set[str]:
        """Make way for the real files at or below `top`, and forget that part. Return what the manager has removed."""
        removed = set()
        for folder in [folder for folder in self._inodes if is_within(folder, top)]:
            status = status_of(self._twin(folder))
            inode = self._inodes.pop(folder)
            if status is None:
                removed.add(folder)
            elif status.st_ino != inode:
                cause = f"The package manager replaced {folder} before all of its files were staged."
                raise ManagerError(cause, "Please report this.")
        for paths in (self._copies, self._links, self._blanks):
            for path in [path for path in paths if is_within(path, top)]:
                paths.remove(path)
                if not os.path.lexists(self._twin(path)):
                    removed.add(path)
                elif paths is self._blanks:
                    os.unlink(self._twin(path))
        return removed

    def remove_placeholders(self) -> list[str]:
        """Delete the empty files, which the manager no longer needs once scripts run. Return their paths."""
        placeholders = [path for path in self._blanks if os.path.lexists(self._twin(path))]
        for path in placeholders:
            with keeping_times(os.path.dirname(self._twin(path))):
                os.unlink(self._twin(path))
            self._blanks.remove(path)
        return placeholders

    def _twin(self, path: str) -> str:
        return self.staged + path[len(self.real) :]

    # Finding what belongs in it

    def _survey_top(self, entries: Iterable[os.DirEntry[str]]) -> list[str]:
        names = []
        for entry in entries:
            if entry.is_symlink():
                self._refuse_link_to_installed(entry.path)
            elif entry.is_dir() and entry.name != ".bin":
                self._survey_entry(entry)
                names.append(entry.name)
        self._survey_bins(f"{self.real}/.bin")
        self._blanks.difference_update(self._copies)
        return names

    def _survey_entry(self, entry: os.DirEntry[str]) -> None:
        """Take in one entry of a node_modules, or of a scope."""
        if entry.is_symlink():
            self._refuse_link_to_installed(entry.path)
            self._links.add(entry.path)
            return
        if not entry.is_dir():
            self._add_copy(entry.path)
            return
        self._add_folder(entry.path)
        if entry.name.startswith("@"):
            for package in _listing(entry.path):
                self._survey_entry(package)
        elif entry.name == ".bin":
            for command in _listing(entry.path):
                if command.is_symlink():
                    self._links.add(command.path)
                else:
                    self._add_copy(command.path)  # As after `cp -L`.
        elif not entry.name.startswith("."):
            self._survey_package(entry.path)

    def _survey_package(self, folder: str) -> None:
        for entry in _listing(folder):
            if entry.name in self.manifest_names:
                self._add_copy(entry.path)
            elif entry.name == "node_modules":
                self._add_folder(entry.path)
                for inner in _listing(entry.path):
                    self._survey_entry(inner)
                self._survey_bins(f"{entry.path}/.bin")
        self._survey_folder_of_bins(folder)

    def _survey_bins(self, folder: str) -> None:
        """Take in the files that the links in a `.bin` lead to. The manager reinstalls a package that lacks one."""
        if not os.path.isdir(folder):
            return
        for link in _listing(folder):
            if link.is_symlink() and os.path.exists(link.path):
                target = os.path.realpath(link.path)
                if not is_within(target, self.real):
                    continue  # A workspace's.
                if target != os.path.normpath(os.path.join(folder, os.readlink(link.path))):
                    raise _CannotSketch
                self._add_blank(target)

    def _survey_folder_of_bins(self, package: str) -> None:
        """Take in the folder, if the package's manifest names one, in which the manager takes each file for a bin."""
        manifest = f"{package}/package.json"
        if not os.path.isfile(manifest):
            return
        with open(manifest, "rb") as file:
            if b'"directories"' not in file.read():
                return  # That is quicker than parsing every manifest.
        name = table(read_json(manifest), "directories").get("bin")
        if not isinstance(name, str) or "\0" in name:
            return
        folder = os.path.normpath(f"{package}/{name}")
        if not is_within(folder, package) or not is_plain_path(folder):
            raise _CannotSketch
        if is_folder(folder):
            for entry in walk(folder, skip={f"{package}/node_modules"}):
                if not entry.is_dir(follow_symlinks=False):
                    self._add_blank(entry.path)

    def _refuse_link_to_installed(self, link: str) -> None:
        """Give up at a link to a store of packages, or into a package, since that may lead anywhere in it."""
        if is_within(os.path.realpath(link), self.real):
            raise _CannotSketch

    def _add_folder(self, folder: str) -> None:
        if folder == self.real or folder in self._folders:
            return
        if folder.count("/") > MOST_LEVELS or not is_folder(folder):
            raise _CannotSketch
        self._add_folder(os.path.dirname(folder))
        self._folders[folder] = os.lstat(folder)

    def _add_copy(self, path: str) -> None:
        if os.path.islink(path) or not os.path.isfile(path) or not os.access(path, os.R_OK):
            raise _CannotSketch
        self._copies.add(path)

    def _add_blank(self, path: str) -> None:
        folder = os.path.dirname(path)
        if os.path.isdir(path) or folder == self.real or is_within(folder, f"{self.real}/.bin"):
            raise _CannotSketch
        self._add_folder(folder)
        self._blanks.add(path)


def _listing(folder: str) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        return list(entries)
