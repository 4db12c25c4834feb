"""The layer between the stage and the real project. It holds only whiteouts, and the folders on the way to them."""

import itertools
import os
import stat
from collections.abc import Set

from safeinstall.core.tree import is_folder, status_of
from safeinstall.files import is_within


def is_whiteout(status: os.stat_result) -> bool:
    """Whether an entry of a layer hides what lies below it. Anyone may make such a device."""
    return stat.S_ISCHR(status.st_mode) and status.st_rdev == 0


class Mask:
    """Hides real paths of one project, for good. `folder` is new, and beside the stage."""

    def __init__(self, project: str, folder: str) -> None:
        self.layer = f"{folder}/mask"
        self._project = project
        self._folder = folder
        self._seen: set[str] = set()
        self._hidden: set[str] = set()
        self._numbers = itertools.count()
        os.makedirs(self.layer)

    def hide(self, paths: Set[str]) -> None:
        """Hide each of these that lies in the project, with all below it."""
        for path in sorted(paths - self._seen):
            if path != self._project and is_within(path, self._project) and not self.hides(path):
                self._put_whiteout(path)
                self._hidden.add(path)
            self._seen.add(path)

    def hides(self, path: str) -> bool:
        while path and path not in self._hidden:
            path = path.rpartition("/")[0]
        return bool(path)

    def _place_of(self, path: str) -> str:
        return self.layer + path.removeprefix(self._project)

    def _make_folder(self, path: str) -> None:
        """Where the stage has no twin of a folder, a script sees the mode of this one."""
        place = self._place_of(path)
        if is_folder(place):
            return
        self._make_folder(os.path.dirname(path))
        os.mkdir(place)
        status = status_of(path)
        if status:
            os.chmod(place, stat.S_IMODE(status.st_mode) | stat.S_IRWXU)

    def _put_whiteout(self, path: str) -> None:
        self._make_folder(os.path.dirname(path))
        place = self._place_of(path)
        if is_folder(place):
            # A paused script's overlay may hold on to this folder, so the whiteouts in it must stay.
            os.rename(place, f"{self._folder}/{next(self._numbers)}")
        os.mknod(place, stat.S_IFCHR)
