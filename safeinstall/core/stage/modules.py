"""A staged node_modules.

It starts as hard links to the real files, which is quick, and safe only while nothing can write to them:
npm replaces a package's files and never edits them. Whatever a script can write is first made private.
"""

import os
import stat
from collections.abc import Container, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from safeinstall.core.tree import copy_file, is_folder, keeping_times, set_times, status_of, walk
from safeinstall.errors import StorageError

OUR_PREFIX = ".safeinstall"
_MOST_THREADS = 4
_FILES_IN_A_PACKAGE = 25  # A guess, for packages that are never walked.


class ChangedEntry(NamedTuple):
    """A top-level entry of node_modules that must be committed."""

    name: str
    is_as_found: bool  # Whether the real entry still looks as it did when it was staged.


class Modules:
    """One real node_modules and its staged twin. Changes are tracked, and committed, by top-level entry."""

    def __init__(self, real: str, staged: str) -> None:
        self.real = real
        self.staged = staged
        self.size = 0  # Roughly how many files the stage will have to delete.
        self._may_have_links = False  # Whether a staged file may be a hard link to a real one.
        # These are all by the name of a top-level entry.
        self._real_outlines: dict[str, int | None] = {}  # How each real entry looked.
        self._watched: dict[str, list[str]] = {}  # An entry's folders and private files: any change shows in one.
        self._stamps: dict[str, int] = {}  # Of the entries that are unchanged, as far as we have looked.
        self._unreadable: dict[str, str] = {}  # Entries that are staged only in part, and a path that is missing.

    def fill(self, *, empty: bool, private: bool) -> None:
        """Stage the real entries: as hard links, as copies if `private`, or not at all if `empty`.

        An entry that is not staged is removed by the commit, unless the install makes it anew.
        """
        with os.scandir(self.real) as listing:
            entries = [entry for entry in listing if not entry.name.startswith(OUR_PREFIX)]
        for entry in entries:
            self._real_outlines[entry.name] = _outline(entry.path)

        if empty:
            self.size += _FILES_IN_A_PACKAGE * len(entries)
        elif private:
            self._copy_all(entries)
        else:
            for entry in entries:
                # A file directly in node_modules is npm's own record, which it does rewrite in place.
                self._stage_entry(entry, link=entry.is_dir(follow_symlinks=False))
        set_times(self.staged, os.stat(self.real))

    def _copy_all(self, entries: Sequence[os.DirEntry[str]]) -> None:
        # Copying is mostly the kernel's work, so threads help. Linking is too quick for that.
        from concurrent.futures import ThreadPoolExecutor

        threads = min(len(os.sched_getaffinity(0)), _MOST_THREADS)
        copy_entry = partial(self._stage_entry, link=False)
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(copy_entry, entries))  # Reading the results raises any thread's error.

    def _stage_entry(self, top: os.DirEntry[str], *, link: bool) -> None:
        """Stage one top-level entry, and note how it looks in the stage."""
        if link:
            self._may_have_links = True
        self._watched[top.name] = self._make_twin(top, link=link)
        self._stamps[top.name] = self._stamp(top.name)

    def _make_twin(self, top: os.DirEntry[str], *, link: bool) -> list[str]:
        """Copy a top-level entry, or with `link` hard-link its files. Return each staged path that is no hard link."""
        start = len(self.real)
        private_paths = []
        folders = {}
        for entry in self._walk_readable(top):
            target = self.staged + entry.path[start:]
            self.size += 1
            if entry.is_file(follow_symlinks=False):
                if link and _try_link(entry.path, target):
                    continue
                try:
                    copy_file(entry.path, target)
                except PermissionError:
                    self._unreadable[top.name] = entry.path
                    continue
            elif entry.is_symlink():
                os.symlink(os.readlink(entry.path), target)
            elif entry.is_dir():
                folders[target] = entry.stat()
                os.mkdir(target, 0o700)
            else:
                continue  # A socket that some tool left.
            private_paths.append(target)

        # Last, since filling a folder needs the right to write there, and changes its times.
        for folder, status in folders.items():
            os.chmod(folder, stat.S_IMODE(status.st_mode) | stat.S_IRUSR | stat.S_IXUSR)
            set_times(folder, status)
        return private_paths

    def _walk_readable(self, top: os.DirEntry[str]) -> Iterator[os.DirEntry[str]]:
        """Yield `top` and what is below it, up to the first folder that we may not read.

        A cache that root left here is no obstacle to npm, so it must be none to us.
        """
        yield top
        if top.is_dir(follow_symlinks=False):
            try:
                yield from walk(top.path)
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
        copied = _replace_links(folder, skip)
        if was_unchanged:
            self._watched[name] += copied
            self._stamps[name] = self._stamp(name)

    def changed(self) -> Iterator[ChangedEntry]:
        """Yield each top-level entry that was added, changed or removed, sorted by name."""
        names = set(self._real_outlines)
        if is_folder(self.staged):
            names.update(os.listdir(self.staged))
        for name in sorted(names):
            if self._is_unchanged(name):
                continue
            if name in self._unreadable:
                raise StorageError(
                    f"The install would change {self.real}/{name}, and you cannot read {self._unreadable[name]}.",
                    "Make it yours, or delete it.",
                )
            yield ChangedEntry(name, self._is_as_found(name))

    def _is_as_found(self, name: str) -> bool:
        if name.startswith(OUR_PREFIX):
            return True  # Our own files are never staged, and are ours to replace.
        return self._real_outlines.get(name) == _outline(f"{self.real}/{name}")


def _outline(path: str) -> int | None:
    """Return a number that changes when an entry is replaced or its listing changes, or None if it is absent."""
    status = status_of(path)
    if status is None:
        return None
    return hash((status.st_ino, status.st_mtime_ns))


def _try_link(source: str, target: str) -> bool:
    try:
        os.link(source, target)
    except OSError:  # Another owner's file, or a file system without links.
        return False
    return True


def _replace_links(top: str, skip: Container[str]) -> list[str]:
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
