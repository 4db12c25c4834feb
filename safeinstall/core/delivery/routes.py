"""Where paths lead and what lies there: now, and once the changes are committed."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from safeinstall.core.stage.changes import Change
from safeinstall.core.tree import describe, is_folder, status_of
from safeinstall.links import PathRoute, follow


def upwards(path: str) -> Iterator[str]:
    """Yield an absolute path and each folder above it, short of the root."""
    while path:
        yield path
        path = path.rpartition("/")[0]


@dataclass(frozen=True, slots=True)
class Arrival:
    """What the commit would put at one real path. Of a folder, it is the folder alone."""

    real: str
    staged: str | None  # None removes `real`.

    def is_only_folder(self) -> bool:
        """Whether no file or link comes or goes."""
        for path in (self.real, self.staged):
            if path is not None and os.path.lexists(path) and not is_folder(path):
                return False
        return True

    def is_link(self) -> bool:
        return self.staged is not None and os.path.islink(self.staged)

    def is_change(self) -> bool:
        """Whether the user has anything else there now, in kind, mode or content."""
        if self.staged is None:
            return os.path.lexists(self.real)
        try:
            before, after = status_of(self.real), os.lstat(self.staged)
            if before is None or before.st_mode != after.st_mode:
                return True
            if stat.S_ISREG(after.st_mode) and before.st_size != after.st_size:
                return True
            return describe(self.real) != describe(self.staged)
        except OSError:
            return True  # What cannot be compared is not known to be the same.


def arrivals_in(change: Change, is_wanted: Callable[[str], bool]) -> Iterator[Arrival]:
    """Yield all that a change adds, replaces or removes, down to the last file. What is not wanted is not entered."""
    pending = [(Arrival(change.real, change.staged), True)]
    while pending:
        arrival, has_real_parent = pending.pop()
        if not is_wanted(arrival.real):
            continue
        yield arrival
        was_folder = has_real_parent and is_folder(arrival.real)
        old_names = set(os.listdir(arrival.real)) if was_folder else set()
        new_names = set(os.listdir(arrival.staged)) if arrival.staged and is_folder(arrival.staged) else set()
        for name in sorted(old_names | new_names, reverse=True):
            staged = f"{arrival.staged}/{name}" if name in new_names else None
            pending.append((Arrival(f"{arrival.real}/{name}", staged), was_folder))


class AfterCommit:
    """The user's files as they will be once `changes` are committed."""

    def __init__(self, changes: Iterable[Change]) -> None:
        self._staged: dict[str, str | None] = {}
        self._changed_in: dict[str, set[str]] = {}
        for change in changes:
            self._staged[change.real] = change.staged
            self._changed_in.setdefault(os.path.dirname(change.real), set()).add(change.real)

    def locate(self, real: str) -> str | None:
        """Return where the entry is now that will be at this real path, or None if there will be none."""
        place = real
        for above in upwards(real):
            if above in self._staged:
                staged = self._staged[above]
                if staged is None:
                    return None
                place = staged + real[len(above) :]
                break
        return place if os.path.lexists(place) else None

    def follow(self, path: str) -> PathRoute:
        return follow(path, self.locate)

    def is_link_to_folder(self, real: str) -> bool:
        link = self.locate(real)
        if link is None or not os.path.islink(link):
            return False
        destination = self.locate(self.follow(real).destination)
        return destination is not None and is_folder(destination)

    def files_below(self, folder: str) -> Iterator[str]:
        """Yield the end of the path of each file and link that this real folder will hold, bar inner node_modules."""
        pending = [folder]
        while pending:
            real = pending.pop()
            place = self.locate(real)
            if place is None or (real != folder and real.endswith("/node_modules")):
                continue
            if not is_folder(place):
                if real != folder:
                    yield real[len(folder) :]
                continue
            inside = {f"{real}/{name}" for name in os.listdir(place)}
            pending += sorted(inside | self._changed_in.get(real, set()))

    def is_new(self, real: str) -> bool:
        """Whether the commit puts something at this real path that is not there now."""
        place = self.locate(real)
        if place is None or place == real:
            return False
        arrival = Arrival(real, place)
        return not arrival.is_only_folder() and arrival.is_change()
