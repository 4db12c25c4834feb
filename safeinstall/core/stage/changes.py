"""Finding what an install has changed in the stage.

Two numbers are kept for each staged entry. Its stamp tells whether the install has changed the staged twin. Its
outline tells whether someone else has changed the real entry meanwhile. What is inside a node_modules is tracked
more cheaply, by `Modules`.
"""

import os
import stat
from collections.abc import Callable, Iterator, Mapping, Set
from dataclasses import dataclass

from safeinstall.core.stage.modules import Modules, is_tool_cache
from safeinstall.core.tree import describe, is_folder, stamp, status_of
from safeinstall.errors import StorageError
from safeinstall.files import is_within


@dataclass(frozen=True, slots=True)
class Change:
    """One real path that the commit must replace, add or remove, with all that is below it."""

    real: str
    staged: str | None  # None removes `real`.
    conflict: bool = False  # The real one has been changed too, since it was staged.


@dataclass(frozen=True, slots=True)
class StagedEntry:
    """How a path looked, on both sides, when it was staged."""

    staged_stamp: int
    real_outline: int | None  # None if there was no real entry.
    is_folder: bool


def outline(status: os.stat_result) -> int:
    """Return a number that changes when a real entry is edited or replaced."""
    return hash((status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns))


def outline_at(path: str) -> int | None:
    status = status_of(path)
    if status is None:
        return None
    return outline(status)


@dataclass(frozen=True)
class StageComparison:
    """One look at a stage, once every sandbox has ended. All is by real path."""

    stage_folder: str
    roots: Set[str]
    entries: Mapping[str, StagedEntry]
    modules: Mapping[str, Modules]
    twin: Callable[[str], str]
    destination: Callable[[str], str]  # Where a change to a path's twin is committed to.

    def changes(self) -> list[Change]:
        """Return what was added, changed or removed at or below the roots.

        A walk of the stage finds what was added or changed. What was staged, but is not met on it, was removed.
        """
        roots = self._outermost_roots()
        met: set[str] = set()
        changes: list[Change] = []
        for root in roots:
            changes += self._compare(root, met)

        replaced = {change.real for change in changes}
        # Nothing needs removing from a folder that is replaced whole, and a node_modules finds its own removals.
        compared_folders = met.difference(replaced, self.modules)
        for real, entry in self.entries.items():
            if real in met or entry.real_outline is None:
                continue
            if real in roots or os.path.dirname(real) in compared_folders:
                changes += self._removal(real)
        return changes

    def _outermost_roots(self) -> list[str]:
        """Return the roots that lie in no other, sorted."""
        outermost = []
        for root in sorted(self.roots):
            others = self.roots - {root}
            if not any(is_within(root, other) for other in others):
                outermost.append(root)
        return outermost

    def _compare(self, real: str, met: set[str]) -> Iterator[Change]:
        """Yield what was added or changed at or below `real`, and add to `met` each path that has a twin."""
        staged = self.twin(real)
        status = status_of(staged)
        if status is None:
            return
        met.add(real)
        entry = self.entries.get(real)
        if entry is None and stat.S_ISDIR(status.st_mode) and _holds_only_tool_caches(real):
            for name in sorted(os.listdir(staged)):
                yield Change(f"{real}/{name}", f"{staged}/{name}")
        elif entry is None:
            yield Change(real, staged, conflict=os.path.lexists(real))
        elif entry.is_folder and stat.S_ISDIR(status.st_mode):
            if real in self.modules:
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
            yield Change(self.destination(real), staged, conflict=self._was_edited(real))

    def _compare_modules(self, real: str) -> Iterator[Change]:
        """Yield a change for each top-level entry of a node_modules that was added, changed or removed."""
        for entry in self.modules[real].changed():
            path = f"{real}/{entry.name}"
            staged = self.twin(path)
            if os.path.lexists(staged):
                yield Change(path, staged, entry.conflict)
            else:
                yield Change(path, None, entry.conflict)

    def _removal(self, real: str) -> list[Change]:
        """Return the changes that remove `real`, or that empty it if it cannot be removed."""
        if self._is_unremovable(real):
            return list(self._compare_modules(real))
        return [Change(self.destination(real), None, conflict=self._was_edited(real))]

    def _is_unremovable(self, real: str) -> bool:
        """Whether `real` is a node_modules that can only be emptied, since it holds the stage or is mounted."""
        if real not in self.modules:
            return False
        return is_within(self.stage_folder, real) or os.path.ismount(real)

    def _equals_real(self, real: str, staged_status: os.stat_result) -> bool:
        """Whether a twin that was touched has the mode and content of the real entry all the same."""
        destination = self.destination(real)
        real_status = status_of(destination)
        if real_status is None:
            return False
        if real_status.st_mode != staged_status.st_mode or real_status.st_size != staged_status.st_size:
            return False
        return describe(destination) == describe(self.twin(real))

    def _was_edited(self, real: str) -> bool:
        """Whether the real entry, or any below it that we staged, has changed since it was staged."""
        paths = [real]
        if self.entries[real].is_folder:
            paths = [path for path in self.entries if is_within(path, real)]
        return any(self.entries[path].real_outline != outline_at(self.destination(path)) for path in paths)


def _holds_only_tool_caches(real: str) -> bool:
    """Whether `real` is a node_modules that some tool has made for its cache."""
    if not real.endswith("/node_modules") or not is_folder(real):
        return False
    return all(is_tool_cache(f"{real}/{name}") for name in os.listdir(real))
