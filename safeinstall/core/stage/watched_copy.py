"""Finding each script's changes in a copy of the project, where no overlay can be had.

The copy is walked once. After that, only the entries of which the kernel has given notice are looked at again.
"""

import contextlib
import os
import stat
from collections.abc import Collection, Iterator
from typing import NamedTuple

from safeinstall.core.stage.notices import ChangeNotices
from safeinstall.core.tree import MOST_ENTRIES, MOST_LEVELS, disk_cost, stamp, status_of, too_deep, too_many
from safeinstall.trace.events import Event


class _Seen(NamedTuple):
    """How an entry looked."""

    stamp: int
    cost: int
    has_other_names: bool


class WatchedCopy:
    """A ProjectWatch that serves all of an install's scripts, one at a time. `twin` is the copy of `project`."""

    layers = None

    def __init__(self, project: str, twin: str) -> None:
        self.project = project
        self.growing_folder = self._twin = twin
        self._notices = ChangeNotices()
        self._listings: dict[str, dict[str, _Seen]] = {}  # By staged folder, and then by name.
        self._size = 0
        self._count = 0
        self._changed: set[str] = set()
        # A change through one name of a file gives no notice for its others.
        self._needs_walk = True

    def known_size(self) -> int:
        self._catch_up()
        return self._size

    def start(self) -> None:
        self._catch_up()
        self._changed = set()

    def see(self, events: list[Event]) -> None:
        if any(event.op == "link" for event in events):
            self._needs_walk = True  # A change to a file is announced under only one of its names.

    def changed(self) -> list[str]:
        self._catch_up()
        return sorted(self.project + path.removeprefix(self._twin) for path in self._changed)

    @contextlib.contextmanager
    def handed_back(self, seen_at: str, mount_points: Collection[str]) -> Iterator[list[str]]:
        yield self.changed()

    def _catch_up(self) -> None:
        notices = self._notices.take()
        if notices is not None and not self._needs_walk:
            for notice in sorted(notices):  # A folder comes first, so that no link in its place is followed.
                folder, name = os.path.split(notice.path)
                if folder in self._listings:
                    self._look_at(folder, name, is_deep=notice.may_be_replaced)
        if notices is None or self._needs_walk:
            self._look_into(self._twin)
        self._needs_walk = False

    def _look_into(self, folder: str) -> None:
        if folder.count("/") - self._twin.count("/") > MOST_LEVELS:
            raise too_deep(folder)
        self._notices.watch(folder)
        listing = self._listings.setdefault(folder, {})
        for name in {*listing, *os.listdir(folder)}:
            self._look_at(folder, name, is_deep=True)

    def _look_at(self, folder: str, name: str, *, is_deep: bool) -> None:
        """Bring what we know of one entry up to date, and with `is_deep` of all below it."""
        path = f"{folder}/{name}"
        status = status_of(path)
        is_folder = status is not None and stat.S_ISDIR(status.st_mode)
        if status is None:
            self._note(folder, name, None)
        else:
            self._note(folder, name, _Seen(stamp(status), disk_cost(status), not is_folder and status.st_nlink > 1))
        if not is_folder:
            self._forget_content(path)
        elif is_deep or path not in self._listings:
            self._look_into(path)

    def _forget_content(self, folder: str) -> None:
        for name in list(self._listings.get(folder, ())):
            self._note(folder, name, None)
            self._forget_content(f"{folder}/{name}")
        self._listings.pop(folder, None)

    def _note(self, folder: str, name: str, now: _Seen | None) -> None:
        listing = self._listings[folder]
        before = listing.pop(name, None)
        if before:
            self._size -= before.cost
            self._count -= 1
        if now:
            listing[name] = now
            self._size += now.cost
            self._count += 1
        if self._count > MOST_ENTRIES:
            raise too_many(self._twin)
        if before and now and before.stamp == now.stamp:
            return
        for seen in filter(None, (before, now)):
            self._changed.add(f"{folder}/{name}")
            self._needs_walk |= seen.has_other_names
