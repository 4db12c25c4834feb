"""Showing a paused script what a nested install has done to the stage.

An overlay remembers what it has found in its layers, so a change to one may not show. Each change is therefore taken
out of the stage again, and made through the overlay. It returns with the rest of the upper layer when the script ends.
"""

import os
import stat
import tempfile
from collections.abc import Collection, Iterable
from typing import NamedTuple

from safeinstall.core.stage.overlay.layers import ProjectLayers
from safeinstall.core.stage.overlay.upper import move, opened_up
from safeinstall.core.tree import copy_tree, is_folder, remove_tree, status_of, walk_live
from safeinstall.errors import StorageError


class _Appearance(NamedTuple):
    """What a script can tell of an entry. It stays the same when a hard link gives way to a copy."""

    mode: int
    content: object  # A file's size and time, a link's text, or a staged folder's inode.


class PausedView:
    """The project as a paused script last saw it. `seen_at` leads to that, but at the `mount_points`."""

    def __init__(self, layers: ProjectLayers, seen_at: str, mount_points: Collection[str]) -> None:
        self._stage = layers.stage
        self._project = layers.project
        self._seen_at = seen_at
        self._mount_points = mount_points
        self._answered_for = self._stage.answered_for()
        self._before = self._look_at_stage()

    def bring_up_to_date(self, from_upper: Iterable[str]) -> None:
        """Pass the stage's changes on. The twins of `from_upper` were lent by the upper layer, and go too."""
        now = self._look_at_stage()
        before = {**self._shown_through(now), **self._before}
        changed = _outermost(path for path in {*before, *now} if _differs(before.get(path), now.get(path)))
        with tempfile.TemporaryDirectory(dir=self._stage.folder, ignore_cleanup_errors=True) as aside:
            taken = {path: f"{aside}/{number}" for number, path in enumerate(changed) if path in now}
            for path, place in taken.items():
                self._take_out(path, place)
            for number, path in enumerate(from_upper):
                if self._is_plain_twin(path):
                    self._take_out(path, f"{aside}/lent-{number}")
            for path in changed:
                self._replace_in_view(path, taken.get(path))

    def _look_at_stage(self) -> dict[str, _Appearance]:
        twin = self._stage.path(self._project)
        skipped = {self._stage.path(path) for path in self._mount_points}
        appearances = {}
        for entry in walk_live(twin, lambda entry: entry.path not in skipped):
            real = self._project + entry.path.removeprefix(twin)
            appearances[real] = _appearance(entry.path, entry.stat(follow_symlinks=False), is_staged=True)
        return appearances

    def _shown_through(self, now: Collection[str]) -> dict[str, _Appearance]:
        """Return the real entries that the script saw, and that the stage has since got a say in."""

        def was_shown(path: str) -> bool:
            return path not in self._answered_for and path not in self._mount_points

        newly_whole = self._stage.answered_for() - self._answered_for
        paths = []
        for path in {*newly_whole, *(path for path in now if path not in self._before)}:
            above = path
            while above.startswith(f"{self._project}/") and was_shown(above):
                above = os.path.dirname(above)
            if above != self._project:
                continue
            if path != self._project:
                paths.append(path)
            if path in newly_whole and is_folder(path):
                paths += [entry.path for entry in walk_live(path, lambda entry: was_shown(entry.path))]
        statuses = {path: status_of(path) for path in paths}
        return {path: _appearance(path, status, is_staged=False) for path, status in statuses.items() if status}

    def _is_plain_twin(self, real: str) -> bool:
        twin = self._stage.path(real)
        return os.path.lexists(twin) and os.path.realpath(os.path.dirname(twin)) == os.path.dirname(twin)

    def _take_out(self, real: str, place: str) -> None:
        twin = self._stage.path(real)
        with opened_up(os.path.dirname(twin)):
            move(twin, place)

    def _replace_in_view(self, real: str, new: str | None) -> None:
        """Remove a path through the overlay, and put a copy of `new` there if there is one."""
        folder = self._seen_at
        *folders, name = real.removeprefix(f"{self._project}/").split("/")
        for step in folders:
            folder = f"{folder}/{step}"
            if not is_folder(folder):  # A link there would be followed on the host.
                raise StorageError(
                    f"What a nested install made of {real} cannot be shown to the script that asked for it.",
                    "Leave the project alone while the install runs, and run it again.",
                )
        with opened_up(folder):
            remove_tree(f"{folder}/{name}")
            if new:
                copy_tree(new, f"{folder}/{name}")


def _appearance(path: str, status: os.stat_result, *, is_staged: bool) -> _Appearance:
    if stat.S_ISDIR(status.st_mode):
        return _Appearance(stat.S_IFDIR, status.st_ino if is_staged else None)
    if stat.S_ISLNK(status.st_mode):
        return _Appearance(stat.S_IFLNK, os.readlink(path))
    return _Appearance(status.st_mode, (status.st_size, status.st_mtime_ns))


def _differs(before: _Appearance | None, now: _Appearance | None) -> bool:
    """A real folder that has got a twin is the same folder. A twin that was replaced is not, to an overlay."""
    if before and now and before == _Appearance(stat.S_IFDIR, None):
        return now.mode != stat.S_IFDIR
    return before != now


def _outermost(paths: Iterable[str]) -> list[str]:
    outermost: list[str] = []
    for path in sorted(paths, key=lambda path: path.split("/")):
        if not outermost or not path.startswith(f"{outermost[-1]}/"):
            outermost.append(path)
    return outermost
