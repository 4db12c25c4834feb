"""Bringing what a script has left in its upper layer into the stage. No link is followed, in either."""

import contextlib
import os
import stat
from collections.abc import Iterator

from safeinstall.core.stage.overlay.layers import ProjectLayers
from safeinstall.core.stage.overlay.mask import is_whiteout
from safeinstall.core.tree import describe, is_folder, remove_tree, set_times, status_of, walk

_OVERLAYS_ATTRIBUTES = "user.overlay."
_OPAQUE = f"{_OVERLAYS_ATTRIBUTES}opaque"  # The folder has replaced the one below it, and is not merged with that.


class UpperMerge:
    """One pass over an upper layer. With `is_in_use`, the stage gets hard links and the layer stays as it is."""

    def __init__(self, layers: ProjectLayers, upper: str, *, is_in_use: bool) -> None:
        self.changed: set[str] = set()  # Real paths.
        self.placed: list[str] = []  # The outermost real paths whose twins now come from the layer.
        self._layers = layers
        self._stage = layers.stage
        self._is_in_use = is_in_use
        self._upper = upper

    def run(self) -> None:
        self._merge_folder(self._upper, self._layers.project)

    def _merge_folder(self, upper: str, real: str) -> None:
        """Merge a folder that the script only found, and changed something in."""
        status = os.lstat(upper)
        twin = self._stage.path(real)
        if status.st_mode != os.lstat(twin).st_mode and real != self._layers.project:
            self.changed.add(real)
        with opened_up(upper), opened_up(twin):
            for name in os.listdir(upper):
                self._merge_entry(f"{upper}/{name}", f"{real}/{name}")
        _copy_mode_and_times(status, twin)

    def _merge_entry(self, upper: str, real: str) -> None:
        status = os.lstat(upper)
        twin = self._stage.path(real)
        if stat.S_ISDIR(status.st_mode) and is_folder(self._stage.locate(real)) and not _is_opaque(upper):
            if self._stage.is_sketched(real):
                self._stage.complete(real)
            if not os.path.lexists(twin) and not self._stage.try_add_modules(real):
                self._stage.add_folder(real)
                os.chmod(twin, stat.S_IMODE(os.lstat(real).st_mode))
            self._merge_folder(upper, real)
            return

        self._stage.complete(real)
        is_as_before = _is_same_file(status, upper, self._stage.locate(real))  # It was only opened for writing.
        if is_as_before and os.path.lexists(twin):
            return
        removed = [*self._layers.take_over(real), *self._remove_twin(real)]
        added = [] if is_whiteout(status) else self._place(upper, real)
        if not is_as_before:
            self.changed.update(removed, added)

    def _remove_twin(self, real: str) -> list[str]:
        """Remove a path's twin, if it has one, and return the real path of all that this held."""
        twin = self._stage.path(real)
        if not os.path.lexists(twin):
            return []
        if not is_folder(twin):
            os.unlink(twin)
            return [real]
        below = [real + entry.path.removeprefix(twin) for entry in walk(twin)]
        remove_tree(twin)
        return [real, *below]

    def _place(self, upper: str, real: str) -> list[str]:
        """Make a file or tree of the layer the twin of `real`, and return the real path of all that it holds."""
        paths = [upper]
        if is_folder(upper):
            paths += [entry.path for entry in walk(upper)]
        statuses = {path: os.lstat(path) for path in paths}
        twin = self._stage.path(real)
        if self._is_in_use:
            _link_tree(statuses, upper, twin)
        else:
            _move_tree(statuses, upper, twin)
        self.placed.append(real)
        return [real + path.removeprefix(upper) for path, status in statuses.items() if not is_whiteout(status)]


def _link_tree(statuses: dict[str, os.stat_result], upper: str, twin: str) -> None:
    folders = {}
    for path, status in statuses.items():
        place = twin + path.removeprefix(upper)
        if stat.S_ISDIR(status.st_mode):
            os.mkdir(place, 0o700)
            folders[place] = status
        elif not is_whiteout(status):
            os.link(path, place, follow_symlinks=False)
    for place, status in reversed(folders.items()):
        _copy_mode_and_times(status, place)


def _move_tree(statuses: dict[str, os.stat_result], upper: str, twin: str) -> None:
    for path, status in statuses.items():
        if is_whiteout(status):
            os.unlink(path)
        elif stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode):
            _remove_overlays_attributes(path)
    move(upper, twin)


def move(old: str, new: str) -> None:
    """Rename a file or folder. A folder cannot change its parent while it is read-only."""
    status = os.lstat(old)
    if not stat.S_ISDIR(status.st_mode):
        os.rename(old, new)
        return
    os.chmod(old, status.st_mode | stat.S_IWUSR)
    os.rename(old, new)
    os.chmod(new, status.st_mode)


@contextlib.contextmanager
def opened_up(path: str) -> Iterator[None]:
    """Give ourselves, for a while, the use of a file or folder of ours that a script may have closed."""
    mode = os.lstat(path).st_mode
    wanted = mode | (stat.S_IRWXU if stat.S_ISDIR(mode) else stat.S_IRUSR | stat.S_IWUSR)
    if wanted == mode:
        yield
        return
    os.chmod(path, wanted)
    try:
        yield
    finally:
        os.chmod(path, mode)


def _copy_mode_and_times(status: os.stat_result, folder: str) -> None:
    os.chmod(folder, stat.S_IMODE(status.st_mode))
    set_times(folder, status)


def _is_opaque(folder: str) -> bool:
    with opened_up(folder):
        return _OPAQUE in os.listxattr(folder) and os.getxattr(folder, _OPAQUE) == b"y"


def _remove_overlays_attributes(path: str) -> None:
    """They must not reach the user's project, nor mislead the next script's overlay."""
    for name in os.listxattr(path):
        if name.startswith(_OVERLAYS_ATTRIBUTES):
            with opened_up(path):
                os.removexattr(path, name)


def _is_same_file(status: os.stat_result, upper: str, lower: str) -> bool:
    before = status_of(lower)
    if before is None or not stat.S_ISREG(status.st_mode):
        return False
    if (before.st_mode, before.st_size, before.st_mtime_ns) != (status.st_mode, status.st_size, status.st_mtime_ns):
        return False
    return describe(upper) == describe(lower)
