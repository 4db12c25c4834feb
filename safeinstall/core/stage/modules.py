"""A staged node_modules.

It starts as hard links to the real files, which is quick, and safe only while nothing can write to them:
npm replaces a package's files and never edits them. Whatever a script can write is first made private.
"""

import os
import stat
from collections.abc import Container, Iterator

from safeinstall.core.stage.tree import copy_file, is_folder, keeping_times, status_of, walk
from safeinstall.errors import StorageError

OUR_PREFIX = ".safeinstall"
_MOST_THREADS = 4


class Modules:
    """Changes are tracked, and committed, by top-level entry."""

    def __init__(self, real: str, staged: str) -> None:
        self.real = real
        self.staged = staged
        self.size = 0  # Roughly how many files the stage will have to delete.
        self._found: dict[str, int] = {}  # How each real entry looked.
        self._watched: dict[str, list[str]] = {}  # An entry's folders and private files: any change shows in one.
        self._stamps: dict[str, int] = {}  # Of the entries that are unchanged, as far as we have looked.
        self._unreadable: dict[str, str] = {}  # Entries that are staged only in part, and a path that is missing.
        self._shared = False

    def fill(self, *, empty: bool, private: bool) -> None:
        with os.scandir(self.real) as entries:
            found = [entry for entry in entries if not entry.name.startswith(OUR_PREFIX)]
        self._found = {entry.name: _outline(entry.path) for entry in found}

        def stage(entry: os.DirEntry[str]) -> None:
            # A file directly in node_modules is npm's own record, which it does rewrite in place.
            self._watched[entry.name] = self._clone(entry, share=not private and entry.is_dir(follow_symlinks=False))
            self._stamps[entry.name] = self._stamp(entry.name)

        if empty:
            self.size += 25 * len(found)
        elif private:  # Copying is mostly the kernel's work, so threads help. Linking is too quick for that.
            from concurrent.futures import ThreadPoolExecutor

            with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), _MOST_THREADS)) as pool:
                list(pool.map(stage, found))
        else:
            for entry in found:
                stage(entry)
        status = os.stat(self.real)
        os.utime(self.staged, ns=(status.st_atime_ns, status.st_mtime_ns))

    def _clone(self, top: os.DirEntry[str], *, share: bool) -> list[str]:
        start = len(self.real)
        watched = []
        folders = []
        self._shared |= share
        for entry in self._readable(top):
            target = self.staged + entry.path[start:]
            self.size += 1
            if entry.is_file(follow_symlinks=False):
                if share and _link(entry.path, target):
                    continue
                try:
                    copy_file(entry.path, target)
                except PermissionError:
                    self._unreadable[top.name] = entry.path
                    continue
            elif entry.is_symlink():
                os.symlink(os.readlink(entry.path), target)
            elif entry.is_dir():
                status = entry.stat()
                os.mkdir(target, 0o700)
                folders.append((target, status))
            else:
                continue  # A socket that some tool left.
            watched.append(target)
        for target, status in folders:
            os.chmod(target, stat.S_IMODE(status.st_mode) | stat.S_IRUSR | stat.S_IXUSR)
            os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))
        return watched

    def _readable(self, top: os.DirEntry[str]) -> Iterator[os.DirEntry[str]]:
        """A cache that root left here is no obstacle to npm, so it must be none to us."""
        yield top
        if top.is_dir(follow_symlinks=False):
            try:
                yield from walk(top.path)
            except PermissionError as error:
                self._unreadable[top.name] = error.filename

    def _stamp(self, name: str) -> int:
        found = map(status_of, self._watched[name])
        return hash(tuple(status and (status.st_ino, status.st_mtime_ns, status.st_ctime_ns) for status in found))

    def _is_unchanged(self, name: str) -> bool:
        if name in self._stamps and self._stamps[name] != self._stamp(name):
            del self._stamps[name]
        return name in self._stamps

    def make_private(self, folder: str = "", skip: Container[str] = ()) -> None:
        """Replace the hard links below a staged folder, or all of them, with copies. `skip` is private already."""
        if not self._shared:
            return
        names = [folder[len(self.staged) + 1 :].partition("/")[0]] if folder else os.listdir(self.staged)
        for name in names:
            top = folder or f"{self.staged}/{name}"
            if top in skip or not is_folder(top):
                continue
            unchanged = self._is_unchanged(name)
            copied = _copy_links(top, skip)
            if unchanged:
                self._watched[name] += copied
                self._stamps[name] = self._stamp(name)
        if not (folder or skip):
            self._shared = False

    def changed(self) -> Iterator[tuple[str, bool]]:
        """Each top-level name that must be committed, and whether the real entry is as we found it."""
        for name in sorted({*(os.listdir(self.staged) if is_folder(self.staged) else ()), *self._found}):
            if not self._is_unchanged(name):
                if name in self._unreadable:
                    raise StorageError(
                        f"The install would change {self.real}/{name}, and you cannot read {self._unreadable[name]}.",
                        "Make it yours, or delete it.",
                    )
                ours = name.startswith(OUR_PREFIX)
                yield name, ours or self._found.get(name, 0) == _outline(f"{self.real}/{name}")


def _outline(path: str) -> int:
    status = status_of(path)
    return hash((status.st_ino, status.st_mtime_ns)) if status else 0


def _link(source: str, target: str) -> bool:
    try:
        os.link(source, target)
    except OSError:  # Another owner's file, or a file system without links.
        return False
    return True


def _copy_links(top: str, skip: Container[str]) -> list[str]:
    by_folder: dict[str, list[os.DirEntry[str]]] = {}
    for entry in walk(top, skip):
        if entry.is_file(follow_symlinks=False) and entry.stat().st_nlink > 1:
            by_folder.setdefault(entry.path.rpartition("/")[0], []).append(entry)
    for folder, entries in by_folder.items():
        spare = f"{folder}/{OUR_PREFIX}-copy"
        mode = os.lstat(folder).st_mode
        with keeping_times(folder):
            os.chmod(folder, mode | stat.S_IRWXU)
            for entry in entries:
                copy_file(entry.path, spare, entry.stat())
                os.rename(spare, entry.path)
            os.chmod(folder, mode)
    return [entry.path for entries in by_folder.values() for entry in entries]
