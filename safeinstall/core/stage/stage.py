"""The stage: private copies of the real paths that an install may change."""

import contextlib
import os
import stat
import threading
from collections.abc import Callable, Collection, Container, Iterator
from dataclasses import dataclass
from typing import Literal

from safeinstall.core.stage.changes import Change, StageComparison, StagedEntry, outline, outline_at
from safeinstall.core.stage.modules import Modules
from safeinstall.core.tree import (
    check_size,
    copy_file,
    is_folder,
    is_plain_folder,
    keeping_times,
    set_times,
    stamp,
    status_of,
    walk_live,
)
from safeinstall.dirs import OUR_PREFIX
from safeinstall.errors import StorageError
from safeinstall.files import is_within

# What becomes of a real path on its way in: it is copied, reads as empty, or is left out.
Treatment = Literal["copy", "blank", "omit"]

_MATCHES_NOTHING = -1  # As a stamp or an outline. No hash has this value.


@dataclass(frozen=True, slots=True)
class _BusyPackage:
    """A package whose script is running."""

    real: str
    has_own_modules: bool


def _copy_everything(real: str) -> Treatment:
    return "copy"


class Stage:
    """The folder in which an install works in place of the user's own.

    Every real path has one staged twin, so overlapping roots agree. Callers give real paths free of links.
    """

    def __init__(self, folder: str, hidden: Container[str] = ()) -> None:
        self.folder = folder
        self.withheld: set[str] = set()  # Real paths whose content is not in the stage.
        # Real paths for which the stage answers, with all below them: what has no twin there is gone. A folder that
        # is only on the way to some twin is not among them.
        self._whole: set[str] = set()
        self._hidden = hidden  # Real folders that are never staged, even if they lie in the project.
        self._base = f"{folder}/fs"  # The twin of `/`.
        self._lock = threading.RLock()
        self._roots: set[str] = set()
        self._busy: list[_BusyPackage] = []
        # These are all by real path.
        self._entries: dict[str, StagedEntry] = {}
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
            self._whole.add(real)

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
            self._whole.add(real)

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

    def complete(self, real: str = "/") -> None:
        """Stage the files that the sketches lack, if there are any: below `real`, or in the package that holds it."""
        with self._lock:
            for modules in self._modules_around(real):
                modules.complete(modules.entry_holding(real))

    def _modules_around(self, real: str) -> list[Modules]:
        """Return each node_modules that lies at or below `real`, or holds it."""
        return [each for each in self._modules.values() if is_within(each.real, real) or is_within(real, each.real)]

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
        elif not self.try_add_modules(real):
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
            self._entries[real] = StagedEntry(stamp(os.lstat(staged)), outline(status), is_folder=False)
        else:
            self.withheld.add(real)

    def try_add_modules(self, real: str, *, empty: bool = False) -> bool:
        """Stage `real`, as copies or `empty`, if it is a node_modules that is not staged yet. Return whether it was."""
        if not real.endswith("/node_modules") or not is_folder(real):
            return False
        modules = self.add_modules(real)
        if modules is None:
            return False
        modules.fill(empty=empty, private=True)
        return True

    def _remember(self, real: str) -> None:
        """Note how `real` and its twin look, so that a change to either shows."""
        status = os.lstat(self.path(real))
        real_outline = outline_at(self._destination(real))
        self._entries[real] = StagedEntry(stamp(status), real_outline, stat.S_ISDIR(status.st_mode))

    def _destination(self, real: str) -> str:
        """Return the real path that a change to the twin of `real` is committed to."""
        return self._link_targets.get(real, real)

    # Lying over the real files, which show through wherever the stage does not answer for them.

    def answered_for(self) -> set[str]:
        """Return the real paths whose twins, or the lack of any, are all that there is."""
        with self._lock:
            paths = self._whole | self.withheld
            for modules in self._modules.values():
                paths |= modules.answered_for()
            return paths

    def answers_for(self, real: str) -> bool:
        """Whether `real` is one of those, or lies in one."""
        entry = real
        above = real
        while above:
            if above in self._whole or above in self.withheld:
                return True
            if above in self._modules:
                return above in self._modules[above].answered_for() or entry in self._modules[above].answered_for()
            entry = above
            above = above.rpartition("/")[0]
        return False

    def locate(self, real: str) -> str:
        """Return where the file is that the project's scripts find at `real`: its twin, or else the real one."""
        if not self.is_sketched(real) and (os.path.lexists(self.path(real)) or self.answers_for(real)):
            return self.path(real)
        return real

    def is_sketched(self, real: str) -> bool:
        """Whether it lies in a package of which the stage has only a sketch."""
        return "/node_modules/" in real and any(modules.is_sketched(real) for modules in self._modules.values())

    def ready_for_overlay(self, real: str) -> None:
        """Make each node_modules in the folder `real` fit to be a layer of an overlay."""
        with self._lock:
            for modules in self._modules_around(real):
                modules.ready_for_overlay()

    def take_over(self, real: str, *, unedited_until_ns: int) -> list[str]:
        """Answer for `real` from now on, without copying it. Return the paths in it that had shown through.

        Those count as removed unless they get a twin, and as edited by someone else if they have changed since then.
        """
        with self._lock:
            self.complete(real)
            if self.answers_for(real) or not os.path.lexists(real):
                return []
            paths = [real]
            if is_folder(real):
                paths += [entry.path for entry in walk_live(real, lambda entry: not self.answers_for(entry.path))]
            shown = [path for path in paths if path not in self._entries and not os.path.lexists(self.path(path))]
            for path in shown:
                if not self.answers_for(path):
                    self.try_add_modules(path, empty=True)  # It finds its own removals.
            for path in shown:
                if path not in self._entries and not self.answers_for(path):
                    self._remember_without_twin(path, unedited_until_ns)
            self._whole.add(real)
            return shown

    def _remember_without_twin(self, real: str, unedited_until_ns: int) -> None:
        status = os.lstat(real)
        real_outline = outline(status) if status.st_ctime_ns <= unedited_until_ns else _MATCHES_NOTHING
        self._entries[real] = StagedEntry(_MATCHES_NOTHING, real_outline, stat.S_ISDIR(status.st_mode))

    def leave_out(self, real: str) -> None:
        """Answer for one of our own files, which is never staged."""
        with self._lock:
            self._whole.add(real)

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
            self.complete(real)
            self._unshare(real)

    def _unshare(self, real: str) -> None:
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
                    self._unshare(f"{package.real}/node_modules")

    def stop_linking(self) -> None:
        """Replace every hard link to a file of the user's, and make no more. A sketch has none, and stays one."""
        with self._lock:
            for modules in self._modules.values():
                modules.may_link = False
            self._unshare("/")

    def _busy_below(self, real: str) -> list[_BusyPackage]:
        below = []
        for package in self._busy:
            if package.real != real and is_within(package.real, real):
                below.append(package)
        return below

    def changes(self) -> list[Change]:
        """Return what was added, changed or removed at or below the roots. Call it once every sandbox has ended."""
        comparison = StageComparison(
            self.folder, self._roots, self._entries, self._modules, self.path, self._destination
        )
        return comparison.changes()


def _may_copy(real: str, treatment: Treatment) -> bool:
    return treatment == "copy" and os.access(real, os.R_OK)
