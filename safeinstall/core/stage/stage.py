"""The stage: private copies of the real paths that an install may change, and what has changed in them.

Two numbers are kept for each staged entry. Its stamp tells whether the install has changed the staged twin. Its
outline tells whether someone else has changed the real entry meanwhile. What is inside a node_modules is tracked
more cheaply, by `Modules`.
"""

import contextlib
import os
import stat
import threading
from collections.abc import Callable, Collection, Container, Iterator
from dataclasses import dataclass
from typing import Literal

from safeinstall.core.stage.modules import Modules, is_tool_cache
from safeinstall.core.tree import (
    check_size,
    copy_file,
    describe,
    is_folder,
    is_plain_folder,
    keeping_times,
    set_times,
    stamp,
    status_of,
)
from safeinstall.dirs import OUR_PREFIX
from safeinstall.errors import StorageError
from safeinstall.files import is_within

# What becomes of a real path on its way in: it is copied, reads as empty, or is left out.
Treatment = Literal["copy", "blank", "omit"]


@dataclass(frozen=True, slots=True)
class Change:
    """One real path that the commit must replace, add or remove, with all that is below it."""

    real: str
    staged: str | None  # None removes `real`.
    conflict: bool = False  # The real one has been changed too, since it was staged.


@dataclass(frozen=True, slots=True)
class _StagedEntry:
    """How a path looked, on both sides, when it was staged."""

    staged_stamp: int
    real_outline: int | None  # None if there was no real entry.
    is_folder: bool


@dataclass(frozen=True, slots=True)
class _BusyPackage:
    """A package whose script is running."""

    real: str
    has_own_modules: bool


def _outline(status: os.stat_result) -> int:
    """Return a number that changes when a real entry is edited or replaced."""
    return hash((status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns))


def _copy_everything(real: str) -> Treatment:
    return "copy"


class Stage:
    """The folder in which an install works in place of the user's own.

    Every real path has one staged twin, so overlapping roots agree. Callers give real paths free of links.
    """

    def __init__(self, folder: str, hidden: Container[str] = ()) -> None:
        self.folder = folder
        self.withheld: set[str] = set()  # Real paths whose content is not in the stage.
        self._hidden = hidden  # Real folders that are never staged, even if they lie in the project.
        self._base = f"{folder}/fs"  # The twin of `/`.
        self._lock = threading.RLock()
        self._roots: set[str] = set()
        self._busy: list[_BusyPackage] = []
        # These are all by real path.
        self._entries: dict[str, _StagedEntry] = {}
        self._modules: dict[str, Modules] = {}
        self._link_targets: dict[str, str] = {}  # A manifest that is a link, and the file that it names.
        os.mkdir(self._base)

    def path(self, real: str) -> str:
        """Return where the twin of `real` is, or would be."""
        return self._base + real

    @property
    def size(self) -> int:
        """Roughly how many files deleting the stage takes."""
        return len(self._entries) + sum(modules.size for modules in self._modules.values())

    # Filling the stage.

    def add_root(self, real: str, *, as_folder: bool = True) -> None:
        """Have whatever changes at or below `real` committed. Stages that folder alone, or else its parent."""
        with self._lock:
            self._roots.add(real)
            if as_folder:
                self.add_folder(real)
            else:
                self.add_folder(os.path.dirname(real))

    def add_folder(self, real: str) -> None:
        """Stage a folder and its parents, with none of their content.

        If there is no such real folder, it is not committed while empty.
        """
        with self._lock:
            if real == "/":
                return
            self.add_folder(os.path.dirname(real))
            staged = self.path(real)
            if not os.path.lexists(staged) and real not in self._entries:
                self._make_folder(real)
            if not is_folder(staged):
                raise StorageError(
                    f"{real} is no longer a folder in the staged project.", "See which script replaced it."
                )

    def _make_folder(self, real: str) -> None:
        staged = self.path(real)
        with keeping_times(os.path.dirname(staged)):
            os.mkdir(staged)
        if os.path.isdir(real):
            status = os.stat(real)
            os.chmod(staged, stat.S_IMODE(status.st_mode) | stat.S_IRWXU)
            set_times(staged, status)
        self._remember(real)

    def add(self, real: str, treat: Callable[[str], Treatment] = _copy_everything) -> None:
        """Copy a file or tree, if there is one, leaving alone whatever is staged already.

        `treat` is asked about each real path. A link is staged as a link, whatever it answers.
        """
        with self._lock:
            if not os.path.lexists(real):
                return
            if is_folder(real) and self._is_copied(real, treat):
                check_size(
                    real, lambda entry: not entry.is_dir(follow_symlinks=False) or self._is_copied(entry.path, treat)
                )
            self.add_folder(os.path.dirname(real))
            with keeping_times(os.path.dirname(self.path(real))):
                self._add_tree(real, treat)

    def _is_copied(self, folder: str, treat: Callable[[str], Treatment]) -> bool:
        """Whether `add` would look into `folder`."""
        if folder in self._modules or folder in self._hidden or os.path.basename(folder).startswith(OUR_PREFIX):
            return False
        return treat(folder) == "copy"

    def add_through_link(self, real: str) -> None:
        """Stage the content of the file that the link `real` names, and commit changes to that file."""
        with self._lock:
            if real in self._entries:
                return
            self._link_targets[real] = os.path.realpath(real)
            self.add_folder(os.path.dirname(real))
            copy_file(self._link_targets[real], self.path(real))
            self._remember(real)

    def add_text(self, real: str, content: bytes) -> None:
        """Show `content` in place of the real file."""
        with self._lock:
            self.add_folder(os.path.dirname(real))
            with open(self.path(real), "xb") as file:
                file.write(content)
            self.withheld.add(real)
            self._remember(real)

    def add_link(self, real: str, text: str) -> None:
        """Show a link to `text` at `real`."""
        with self._lock:
            self.add_folder(os.path.dirname(real))
            os.symlink(text, self.path(real))
            self._remember(real)

    def add_modules(self, real: str) -> Modules | None:
        """Make room for a node_modules, and return it for the caller to fill.

        Returns None if it is staged already or is no folder. A file or link of that name is staged like any other.
        """
        with self._lock:
            if real in self._entries:
                return None
            if not is_folder(real):
                self.add(real)
                return None
            self.add_folder(real)
            self._modules[real] = Modules(real, self.path(real))
            return self._modules[real]

    def prefer_sketches(self, manifest_names: Collection[str]) -> None:
        """Have each node_modules start as a `Sketch`. Then `complete` must come before any use of its other files."""
        with self._lock:
            for modules in self._modules.values():
                modules.prefer_sketch(manifest_names)

    def complete(self) -> None:
        """Stage the files that the sketches lack, if there are any."""
        with self._lock:
            for modules in self._modules.values():
                modules.complete()

    def _add_tree(self, real: str, treat: Callable[[str], Treatment]) -> None:
        """Stage `real` and all below it. Its parent is staged already."""
        status = status_of(real)
        if status is None or not self._needs_adding(real, status):
            return
        treatment = "omit" if real in self._hidden else treat(real)
        if stat.S_ISLNK(status.st_mode):
            self.add_link(real, os.readlink(real))
        elif stat.S_ISREG(status.st_mode):
            self._add_file(real, status, treatment)
        elif not stat.S_ISDIR(status.st_mode) or not _may_copy(real, treatment):
            self.withheld.add(real)
        elif not self._try_copy_modules(real):
            self.add_folder(real)
            with keeping_times(self.path(real)):
                for name in os.listdir(real):
                    with contextlib.suppress(FileNotFoundError):  # Some tool has just deleted it.
                        self._add_tree(f"{real}/{name}", treat)

    def _needs_adding(self, real: str, status: os.stat_result) -> bool:
        """Whether there may be anything left to stage at or below `real`."""
        if real in self._modules or os.path.basename(real).startswith(OUR_PREFIX):
            return False
        staged = self.path(real)
        if real in self._entries or os.path.lexists(staged):
            # Only a folder can have been staged in part.
            return stat.S_ISDIR(status.st_mode) and is_folder(staged)
        return True

    def _add_file(self, real: str, status: os.stat_result, treatment: Treatment) -> None:
        if treatment == "blank":
            self.add_text(real, b"")
        elif _may_copy(real, treatment):
            staged = self.path(real)
            copy_file(real, staged, status)
            self._entries[real] = _StagedEntry(stamp(os.lstat(staged)), _outline(status), is_folder=False)
        else:
            self.withheld.add(real)

    def _try_copy_modules(self, real: str) -> bool:
        """Stage `real` as private copies if it is a node_modules that is not staged yet. Return whether it was."""
        if not real.endswith("/node_modules"):
            return False
        modules = self.add_modules(real)
        if modules is None:
            return False
        modules.fill(empty=False, private=True)
        return True

    def _remember(self, real: str) -> None:
        """Note how `real` and its twin look, so that a change to either shows."""
        status = os.lstat(self.path(real))
        self._entries[real] = _StagedEntry(stamp(status), self._current_outline(real), stat.S_ISDIR(status.st_mode))

    def _current_outline(self, real: str) -> int | None:
        status = status_of(self._destination(real))
        if status is None:
            return None
        return _outline(status)

    def _destination(self, real: str) -> str:
        """Return the real path that a change to the twin of `real` is committed to."""
        return self._link_targets.get(real, real)

    # Keeping scripts away from the user's inodes.

    @contextlib.contextmanager
    def in_use(self, package: str) -> Iterator[None]:
        """Mark a folder that a script may be changing, so that `make_private` does not walk into it from above."""
        busy = _BusyPackage(package, has_own_modules=is_folder(self.path(f"{package}/node_modules")))
        with self._lock:
            self._busy.append(busy)
        try:
            yield
        finally:
            with self._lock:
                self._busy.remove(busy)

    def make_private(self, real: str = "/") -> None:
        """Ensure that no file at or below `real` shares an inode with the user's."""
        with self._lock:
            busy = self._busy_below(real)
            skip = {self.path(package.real) for package in busy}
            for modules in self._modules.values():
                if not is_plain_folder(modules.staged):
                    continue  # A script has removed or replaced it.
                if is_within(modules.real, real):
                    modules.make_private(skip=skip)
                elif is_within(real, modules.real):
                    modules.make_private(self.path(real), skip)
            for package in busy:
                if package.has_own_modules:  # That is read-only to the script, and may hold packages from before.
                    self.make_private(f"{package.real}/node_modules")

    def _busy_below(self, real: str) -> list[_BusyPackage]:
        below = []
        for package in self._busy:
            if package.real != real and is_within(package.real, real):
                below.append(package)
        return below

    # Finding what has changed.

    def changes(self) -> list[Change]:
        """Return what was added, changed or removed at or below the roots. Call it once every sandbox has ended.

        A walk of the stage finds what was added or changed. What was staged, but is not met on it, was removed.
        """
        roots = self._outermost_roots()
        met: set[str] = set()
        changes: list[Change] = []
        for root in roots:
            changes += self._compare(root, met)

        replaced = {change.real for change in changes}
        # Nothing needs removing from a folder that is replaced whole, and a node_modules finds its own removals.
        compared_folders = met.difference(replaced, self._modules)
        for real, entry in self._entries.items():
            if real in met or entry.real_outline is None:
                continue
            if real in roots or os.path.dirname(real) in compared_folders:
                changes += self._removal(real)
        return changes

    def _outermost_roots(self) -> list[str]:
        """Return the roots that lie in no other, sorted."""
        outermost = []
        for root in sorted(self._roots):
            others = self._roots - {root}
            if not any(is_within(root, other) for other in others):
                outermost.append(root)
        return outermost

    def _compare(self, real: str, met: set[str]) -> Iterator[Change]:
        """Yield what was added or changed at or below `real`, and add to `met` each path that has a twin."""
        staged = self.path(real)
        status = status_of(staged)
        if status is None:
            return
        met.add(real)
        entry = self._entries.get(real)
        if entry is None and stat.S_ISDIR(status.st_mode) and _holds_only_tool_caches(real):
            for name in sorted(os.listdir(staged)):
                yield Change(f"{real}/{name}", f"{staged}/{name}")
        elif entry is None:
            yield Change(real, staged, conflict=os.path.lexists(real))
        elif entry.is_folder and stat.S_ISDIR(status.st_mode):
            if real in self._modules:
                yield from self._compare_modules(real)
            else:
                for name in sorted(os.listdir(staged)):
                    yield from self._compare(f"{real}/{name}", met)
        elif self._is_unremovable(real):
            raise StorageError(
                f"A script replaced {real} with a file or link, which cannot be done on this file system.",
                "Set XDG_CACHE_HOME to a folder on the project's file system, and do not mount node_modules.",
            )
        elif entry.staged_stamp != stamp(status) and not self._equals_real(real, status):
            yield Change(self._destination(real), staged, conflict=self._was_edited(real))

    def _compare_modules(self, real: str) -> Iterator[Change]:
        """Yield a change for each top-level entry of a node_modules that was added, changed or removed."""
        for entry in self._modules[real].changed():
            path = f"{real}/{entry.name}"
            staged = self.path(path)
            if os.path.lexists(staged):
                yield Change(path, staged, entry.conflict)
            else:
                yield Change(path, None, entry.conflict)

    def _removal(self, real: str) -> list[Change]:
        """Return the changes that remove `real`, or that empty it if it cannot be removed."""
        if self._is_unremovable(real):
            return list(self._compare_modules(real))
        return [Change(self._destination(real), None, conflict=self._was_edited(real))]

    def _is_unremovable(self, real: str) -> bool:
        """Whether `real` is a node_modules that can only be emptied, since it holds the stage or is mounted."""
        if real not in self._modules:
            return False
        return is_within(self.folder, real) or os.path.ismount(real)

    def _equals_real(self, real: str, staged_status: os.stat_result) -> bool:
        """Whether a twin that was touched has the mode and content of the real entry all the same."""
        destination = self._destination(real)
        real_status = status_of(destination)
        if real_status is None:
            return False
        if real_status.st_mode != staged_status.st_mode or real_status.st_size != staged_status.st_size:
            return False
        return describe(destination) == describe(self.path(real))

    def _was_edited(self, real: str) -> bool:
        """Whether the real entry, or any below it that we staged, has changed since it was staged."""
        paths = [real]
        if self._entries[real].is_folder:
            paths = [path for path in self._entries if is_within(path, real)]
        return any(self._entries[path].real_outline != self._current_outline(path) for path in paths)


def _holds_only_tool_caches(real: str) -> bool:
    """Whether `real` is a node_modules that some tool has made for its cache."""
    if not real.endswith("/node_modules") or not is_folder(real):
        return False
    return all(is_tool_cache(f"{real}/{name}") for name in os.listdir(real))


def _may_copy(real: str, treatment: Treatment) -> bool:
    return treatment == "copy" and os.access(real, os.R_OK)
