"""A staged node_modules.

It starts as hard links to the real files, which is quick, and safe only while nothing can write to them.
The manager's hook copies a file before the manager changes it in place, and whatever a script can write is first made
private. An install that may have nothing to do starts with a `Sketch`, and gets the links only when it needs them.
"""

import os
import stat
from collections.abc import Collection, Container, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from safeinstall.core.stage.sketch import Sketch
from safeinstall.core.tree import (
    Snapshot,
    check_size,
    copy_file,
    is_folder,
    is_ours,
    is_plain_folder,
    is_same_tree,
    keeping_times,
    set_times,
    snapshot,
    status_of,
    walk,
    walk_live,
)
from safeinstall.dirs import OUR_PREFIX
from safeinstall.errors import StorageError
from safeinstall.files import is_within

_MOST_THREADS = 4
_FILES_IN_A_PACKAGE = 25  # A guess, for packages that are never walked.
_CLOCK_SLACK_NS = 10_000_000  # The manager still trusts its record if a folder is newer by this much.


def is_tool_cache(path: str) -> bool:
    """Whether `path` is a hidden entry of a node_modules, like `.cache` or `.vite`, which tools write at any time."""
    folder, name = os.path.split(path)
    return folder.endswith("/node_modules") and name.startswith(".") and not name.startswith(OUR_PREFIX)


class ChangedEntry(NamedTuple):
    """A top-level entry of node_modules that must be committed."""

    name: str
    conflict: bool  # The real entry has changed too since it was staged, in a way that must not be lost.


class Modules:
    """One real node_modules and its staged twin. Changes are tracked, and committed, by top-level entry."""

    def __init__(self, real: str, staged: str) -> None:
        self.real = real
        self.staged = staged
        self.size = 0  # Roughly how many files the stage will have to delete.
        self.may_link = True
        self._may_have_links = False  # Whether a staged file may be a hard link to a real one.
        self._manifest_names: Collection[str] | None = None  # Set if it is to start as a sketch.
        self._sketch: Sketch | None = None  # Until it is completed.
        self._beside_sketch: set[str] = set()  # The real entries that it does not have, by path.
        self._is_all_ours = True  # Going by the owner and group of each top-level entry.
        self._newest_folder_ns = 0  # The latest time of the real folder, or of a package or scope in it.
        # These are all by the name of a top-level entry.
        self._real_outlines: dict[str, int | None] = {}  # How each real entry looked.
        self._sketched: dict[str, Snapshot] = {}  # How each entry looked that is still only a sketch.
        self._watched: dict[str, list[str]] = {}  # An entry's folders and private files: any change shows in one.
        self._stamps: dict[str, int] = {}  # Of the entries that are unchanged, as far as we have looked.
        self._unreadable: dict[str, str] = {}  # Entries that are staged only in part, and a path that is missing.

    def prefer_sketch(self, manifest_names: Collection[str]) -> None:
        """Have `fill` make a sketch where it would make hard links. The manager reads these files of each package."""
        self._manifest_names = manifest_names

    def fill(self, *, empty: bool, private: bool) -> None:
        """Stage the real entries: as hard links, as copies if `private`, or not at all if `empty`.

        An entry that is not staged is removed by the commit, unless the install makes it anew.
        """
        real_status = os.stat(self.real)
        self._newest_folder_ns = real_status.st_mtime_ns
        entries = self._real_entries()
        for entry in entries:
            status = status_of(entry.path)
            self._real_outlines[entry.name] = _outline(status)
            self._is_all_ours &= status is None or is_ours(status)
            if status and stat.S_ISDIR(status.st_mode) and not entry.name.startswith("."):
                self._newest_folder_ns = max(self._newest_folder_ns, status.st_mtime_ns)

        if empty:
            self.size += _FILES_IN_A_PACKAGE * len(entries)
        elif private:
            self._check_size(self.real)
            self._copy_all(entries)
        elif self._try_sketch(entries):
            for entry in entries:
                if entry.name not in self._sketched:
                    self._stage_entry(entry, link=False)
        else:
            self._check_size(self.real)
            for entry in entries:
                # A file directly in node_modules is npm's own record, which it rewrites every time.
                self._stage_entry(entry, link=entry.is_dir(follow_symlinks=False))
        set_times(self.staged, real_status)

    def _real_entries(self) -> list[os.DirEntry[str]]:
        with os.scandir(self.real) as listing:
            return [entry for entry in listing if not entry.name.startswith(OUR_PREFIX)]

    def _check_size(self, top: str) -> None:
        ours = f"{self.real}/{OUR_PREFIX}"
        check_size(top, lambda entry: not entry.path.startswith(ours))

    def _try_sketch(self, entries: Sequence[os.DirEntry[str]]) -> bool:
        """Stage the folders as a sketch, if that is wanted and the tree allows it. Return whether they were."""
        if self._manifest_names is None:
            return False
        sketch = Sketch(self.real, self.staged, frozenset(self._manifest_names))
        names = sketch.draw(entries)
        if names is None:
            return False
        self._sketch = sketch
        self.size += _FILES_IN_A_PACKAGE * len(names)  # Its folders are slow to delete.
        for name in names:
            self._sketched[name] = snapshot(f"{self.staged}/{name}")
        self._beside_sketch = {f"{self.real}/{name}" for name in os.listdir(self.real) if name not in self._sketched}
        return True

    def entry_holding(self, real: str) -> str | None:
        """Return the name of the top-level entry that a path is, or lies in."""
        if real == self.real or not is_within(real, self.real):
            return None
        return real[len(self.real) + 1 :].partition("/")[0]

    def is_sketched(self, real: str) -> bool:
        return self.entry_holding(real) in self._sketched

    def complete(self, name: str | None = None) -> None:
        """Link in what a sketch lacks, of that top-level entry or of all. What the manager has removed stays out."""
        if self._sketch is None or (name is not None and name not in self._sketched):
            return
        names = set(self._sketched) if name is None else {name}
        top = self.real if name is None else f"{self.real}/{name}"
        self._check_size(top)
        touched = {name for name in names if not self._is_unchanged(name)}
        removed = self._sketch.give_up(top)
        for entry in self._real_entries():
            if entry.name in names and entry.path not in removed:
                self._stage_entry(entry, link=self.may_link, skip=removed)
        for each in names:
            del self._sketched[each]
            self._beside_sketch.add(f"{self.real}/{each}")
        for each in touched:
            self._stamps.pop(each, None)
        if name is None:
            self._sketch = None

    def answered_for(self) -> set[str]:
        """Return the real paths that are staged whole, or left out on purpose. A sketch lacks most of its files."""
        if self._sketch is None:
            return {self.real}
        return self._beside_sketch

    def ready_for_overlay(self) -> None:
        """Hard links do for that, and so does a sketch once nothing in it covers a real file with an empty one."""
        if not self._is_all_ours and is_plain_folder(self.staged):  # An overlay cannot change another's file.
            self.may_link = False
            self.complete()
            self.make_private()
        if self._sketch is None:
            return
        for path in self._sketch.remove_placeholders():
            name, _, below = path[len(self.real) + 1 :].partition("/")
            del self._sketched[name][below]

    def _copy_all(self, entries: Sequence[os.DirEntry[str]]) -> None:
        # Copying is mostly the kernel's work, so threads help. Linking is too quick for that.
        from concurrent.futures import ThreadPoolExecutor

        threads = min(len(os.sched_getaffinity(0)), _MOST_THREADS)
        copy_entry = partial(self._stage_entry, link=False)
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(copy_entry, entries))  # Reading the results raises any thread's error.

    def _stage_entry(self, top: os.DirEntry[str], *, link: bool, skip: Container[str] = ()) -> None:
        """Stage one top-level entry, bar the real paths in `skip`, and note how it looks in the stage."""
        if link:
            self._may_have_links = True
        self._watched[top.name] = self._make_twin(top, link=link, skip=skip)
        self._stamps[top.name] = self._stamp(top.name)

    def _make_twin(self, top: os.DirEntry[str], *, link: bool, skip: Container[str]) -> list[str]:
        """Copy a top-level entry, or with `link` hard-link its files. Return each staged path that is no hard link."""
        start = len(self.real)
        private_paths = []
        folders = {}
        for entry in self._walk_readable(top, skip):
            target = self.staged + entry.path[start:]
            self.size += 1
            try:
                if entry.is_file(follow_symlinks=False):
                    if link and _try_link(entry.path, target):
                        continue
                    copy_file(entry.path, target)
                elif entry.is_symlink():
                    os.symlink(os.readlink(entry.path), target)
                elif entry.is_dir():
                    folders[target] = entry.stat()
                    os.mkdir(target, 0o700)
                else:
                    continue  # A socket that some tool left.
            except FileNotFoundError:
                continue  # Some tool has just deleted it.
            except PermissionError:
                self._unreadable[top.name] = entry.path
                continue
            except FileExistsError:
                # The sketch has it already. Nothing may be written through a link that stands in for a folder.
                if self._sketch is None or is_folder(target) != (target in folders):
                    raise
            private_paths.append(target)

        # Last, since filling a folder needs the right to write there, and changes its times.
        for folder, status in folders.items():
            os.chmod(folder, stat.S_IMODE(status.st_mode) | stat.S_IRUSR | stat.S_IXUSR)
            set_times(folder, status)
        return private_paths

    def _walk_readable(self, top: os.DirEntry[str], skip: Container[str]) -> Iterator[os.DirEntry[str]]:
        """Yield `top` and what is below it, up to the first folder that we may not read.

        A cache that root left here is no obstacle to npm, so it must be none to us.
        """
        yield top
        if top.is_dir(follow_symlinks=False):
            try:
                yield from walk_live(top.path, lambda entry: entry.path not in skip)
            except PermissionError as error:
                self._unreadable[top.name] = error.filename

    def _stamp(self, name: str) -> int:
        """Return a number that changes when anything in the staged entry `name` does."""
        facts: list[tuple[int, int, int] | None] = []
        for path in self._watched[name]:
            status = status_of(path)
            if status is None:
                facts.append(None)
            else:
                facts.append((status.st_ino, status.st_mtime_ns, status.st_ctime_ns))
        return hash(tuple(facts))

    def _is_unchanged(self, name: str) -> bool:
        """Whether the entry `name` is as it was staged. One that has been seen to change stays changed."""
        if name in self._sketched:
            staged = f"{self.staged}/{name}"
            return is_folder(staged) and snapshot(staged) == self._sketched[name]
        if name not in self._stamps:
            return False
        if self._stamps[name] != self._stamp(name):
            del self._stamps[name]
            return False
        return True

    def make_private(self, folder: str = "", skip: Container[str] = ()) -> None:
        """Replace the hard links below a staged folder, or all of them, with copies. `skip` is private already."""
        if not self._may_have_links:
            return
        if folder:
            below = folder[len(self.staged) + 1 :]
            name = below.partition("/")[0]
            self._unshare(name, folder, skip)
            return
        for name in os.listdir(self.staged):
            self._unshare(name, f"{self.staged}/{name}", skip)
        if not skip:
            self._may_have_links = False

    def _unshare(self, name: str, folder: str, skip: Container[str]) -> None:
        """Copy the hard links below `folder`, which lies in the entry `name`, without that counting as a change."""
        if folder in skip or not is_folder(folder):
            return
        was_unchanged = self._is_unchanged(name)
        copied = replace_links(folder, skip)
        if was_unchanged:
            self._watched[name] += copied
            self._stamps[name] = self._stamp(name)

    def changed(self) -> list[ChangedEntry]:
        """Return each top-level entry that was added, changed or removed, sorted by name."""
        if not all(self._is_unchanged(name) for name in self._sketched):
            self.complete()
        names = set(self._real_outlines)
        if is_folder(self.staged):
            names.update(os.listdir(self.staged))
        touched = [name for name in names.difference(self._sketched) if not self._is_unchanged(name)]
        different = [name for name in touched if not self._equals_real(name)]
        # The manager's record is worth its new time alone if the folder changes, or has done since it was written.
        for name in set(touched).difference(different):
            status = os.lstat(f"{self.real}/{name}")
            is_outdated = status.st_mtime_ns + _CLOCK_SLACK_NS < self._newest_folder_ns
            if stat.S_ISREG(status.st_mode) and (different or is_outdated):
                different.append(name)
        for name in different:
            if name in self._unreadable:
                raise StorageError(
                    f"The install would change {self.real}/{name}, and you cannot read {self._unreadable[name]}.",
                    "Make it yours, or delete it.",
                )
        return [ChangedEntry(name, self._has_conflict(name)) for name in sorted(different)]

    def _equals_real(self, name: str) -> bool:
        """Whether a staged entry that was touched has the names, modes and content of the real one all the same."""
        return name in self._watched and is_same_tree(f"{self.staged}/{name}", f"{self.real}/{name}")

    def _has_conflict(self, name: str) -> bool:
        real = f"{self.real}/{name}"
        if name.startswith(OUR_PREFIX):
            return False  # Our own files are never staged, and are ours to replace.
        if is_tool_cache(real) and not os.path.isfile(f"{self.staged}/{name}"):
            return False  # A hidden file that the install wrote is the manager's record, which tells of a rival.
        return self._real_outlines.get(name) != _outline(status_of(real))


def _outline(status: os.stat_result | None) -> int | None:
    """Return a number that changes when an entry is replaced or its listing changes, or None if it is absent."""
    if status is None:
        return None
    return hash((status.st_ino, status.st_mtime_ns))


def _try_link(source: str, target: str) -> bool:
    try:
        os.link(source, target)
    except OSError:  # Another owner's file, or a file system without links.
        return False
    return True


def replace_links(top: str, skip: Container[str]) -> list[str]:
    """Replace each file below `top` that has a second name with a copy of its own, and return their paths."""
    links_by_folder: dict[str, list[os.DirEntry[str]]] = {}
    paths = []
    for entry in walk(top, skip):
        if entry.is_file(follow_symlinks=False) and entry.stat().st_nlink > 1:
            folder = entry.path.rpartition("/")[0]
            links_by_folder.setdefault(folder, []).append(entry)
            paths.append(entry.path)
    for folder, links in links_by_folder.items():
        _replace_with_copies(folder, links)
    return paths


def _replace_with_copies(folder: str, files: Sequence[os.DirEntry[str]]) -> None:
    """Replace files of one folder with copies of themselves, leaving the folder's mode and times as they are."""
    copy = f"{folder}/{OUR_PREFIX}-copy"
    mode = os.lstat(folder).st_mode
    with keeping_times(folder):
        os.chmod(folder, mode | stat.S_IRWXU)
        for file in files:
            copy_file(file.path, copy, file.stat())
            os.rename(copy, file.path)
        os.chmod(folder, mode)
