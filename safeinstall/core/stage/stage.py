"""The stage: private copies of the real paths that an install may change, and what has changed in them."""

import contextlib
import os
import stat
import threading
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from typing import Literal

from safeinstall.core.stage.modules import OUR_PREFIX, Modules
from safeinstall.core.stage.tree import copy_file, describe, is_folder, is_plain_path, keeping_times, stamp, status_of
from safeinstall.errors import StorageError
from safeinstall.files import is_within

# What becomes of a real path on its way in: it is copied, reads as empty, or is left out.
Treatment = Literal["copy", "blank", "omit"]


@dataclass(frozen=True, slots=True)
class Change:
    real: str
    staged: str | None  # None removes `real`.
    conflict: bool = False  # The real one has been changed too, since it was staged.


@dataclass(frozen=True, slots=True)
class _Entry:
    staged: int  # Its stamp in the stage.
    real: int | None  # The real one's outline, or None if there was none.
    is_folder: bool


def _outline(status: os.stat_result | None) -> int | None:
    return status and hash((status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns))


class Stage:
    """Every real path has one staged twin, so overlapping roots agree. Callers give paths free of links."""

    def __init__(self, folder: str, hidden: Container[str] = ()) -> None:
        self.folder = folder
        self._hidden = hidden  # Real folders that are never staged, even if they lie in the project.
        self._in_use: list[tuple[str, bool]] = []  # Packages whose scripts run now, and whether they nest others.
        self.withheld: set[str] = set()  # Real paths whose content is not in the stage.
        self._base = f"{folder}/fs"
        self._roots: set[str] = set()
        self._entries: dict[str, _Entry] = {}
        self._modules: dict[str, Modules] = {}
        self._aliases: dict[str, str] = {}  # A manifest that is a link, and the file that it names.
        self._lock = threading.RLock()
        os.mkdir(self._base)

    def path(self, real: str) -> str:
        return self._base + real

    @property
    def size(self) -> int:
        return len(self._entries) + sum(modules.size for modules in self._modules.values())

    def add_root(self, real: str, *, as_folder: bool = True) -> None:
        """From now on, whatever changes at or below `real` is committed."""
        with self._lock:
            self._roots.add(real)
            self.add_folder(real if as_folder else os.path.dirname(real))

    def add_folder(self, real: str) -> None:
        """The folder alone, with none of its content. If it is only staged, it is not committed while empty."""
        with self._lock:
            if real == "/":
                return
            self.add_folder(os.path.dirname(real))
            staged = self.path(real)
            if not os.path.lexists(staged) and real not in self._entries:
                with keeping_times(os.path.dirname(staged)):
                    os.mkdir(staged)
                if os.path.isdir(real):
                    status = os.stat(real)
                    os.chmod(staged, stat.S_IMODE(status.st_mode) | stat.S_IRWXU)
                    os.utime(staged, ns=(status.st_atime_ns, status.st_mtime_ns))
                self._remember(real)
            if not is_folder(staged):
                raise StorageError(
                    f"{real} is no longer a folder in the staged project.", "See which script replaced it."
                )

    def add(self, real: str, treat: Callable[[str], Treatment] = lambda _: "copy") -> None:
        """Copy a file or tree, if there is one, leaving alone whatever is staged already."""
        with self._lock:
            if os.path.lexists(real):
                self.add_folder(os.path.dirname(real))
                with keeping_times(os.path.dirname(self.path(real))):
                    self._add(real, treat)

    def add_through_link(self, real: str) -> None:
        """Stage the content of the file that the link `real` names, and commit changes to that file."""
        with self._lock:
            if real not in self._entries:
                self._aliases[real] = os.path.realpath(real)
                self.add_folder(os.path.dirname(real))
                copy_file(self._aliases[real], self.path(real))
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
        with self._lock:
            self.add_folder(os.path.dirname(real))
            os.symlink(text, self.path(real))
            self._remember(real)

    def add_modules(self, real: str) -> Modules | None:
        """Make room for a node_modules, if there is one. The caller fills it."""
        with self._lock:
            if real in self._entries:
                return None
            if not is_folder(real):
                self.add(real)
                return None
            self.add_folder(real)
            self._modules[real] = Modules(real, self.path(real))
            return self._modules[real]

    def _add(self, real: str, treat: Callable[[str], Treatment]) -> None:
        staged = self.path(real)
        known = self._entries.get(real)
        status = status_of(real)
        if status is None or real in self._modules or os.path.basename(real).startswith(OUR_PREFIX):
            return
        if (known or os.path.lexists(staged)) and not (stat.S_ISDIR(status.st_mode) and is_folder(staged)):
            return
        treatment = "omit" if real in self._hidden else treat(real)
        is_file = stat.S_ISREG(status.st_mode)
        if stat.S_ISLNK(status.st_mode):
            self.add_link(real, os.readlink(real))
        elif treatment == "blank" and is_file:
            self.add_text(real, b"")
        elif treatment != "copy" or not os.access(real, os.R_OK) or not (is_file or stat.S_ISDIR(status.st_mode)):
            self.withheld.add(real)
        elif is_file:
            copy_file(real, staged, status)
            self._entries[real] = _Entry(stamp(os.lstat(staged)), _outline(status), is_folder=False)
        elif real.endswith("/node_modules") and (modules := self.add_modules(real)):
            modules.fill(empty=False, private=True)
        else:
            self.add_folder(real)
            with keeping_times(staged):
                for name in os.listdir(real):
                    self._add(f"{real}/{name}", treat)

    def _remember(self, real: str) -> None:
        status = os.lstat(self.path(real))
        self._entries[real] = _Entry(stamp(status), self._outline_now(real), stat.S_ISDIR(status.st_mode))

    def _outline_now(self, real: str) -> int | None:
        return _outline(status_of(self._aliases.get(real, real)))

    @contextlib.contextmanager
    def in_use(self, package: str) -> Iterator[None]:
        """While a script may be changing this folder, `make_private` does not walk into it from above."""
        entry = (package, is_folder(self.path(f"{package}/node_modules")))
        with self._lock:
            self._in_use.append(entry)
        try:
            yield
        finally:
            with self._lock:
                self._in_use.remove(entry)

    def make_private(self, real: str = "/") -> None:
        """Ensure that no file at or below `real` shares an inode with the user's."""
        with self._lock:
            busy = [(package, nests) for package, nests in self._in_use if package != real and is_within(package, real)]
            skip = {self.path(package) for package, _ in busy}
            for modules in self._modules.values():
                if not (is_plain_path(modules.staged) and is_folder(modules.staged)):
                    continue
                if is_within(modules.real, real):
                    modules.make_private(skip=skip)
                elif is_within(real, modules.real):
                    modules.make_private(self.path(real), skip)
            for package, nests in busy:
                if nests:  # That is read-only to the script, and may hold packages from before.
                    self.make_private(f"{package}/node_modules")

    def changes(self) -> list[Change]:
        """Only once every sandbox has ended."""
        seen: set[str] = set()
        tops = [
            root for root in self._roots if not any(root != other and is_within(root, other) for other in self._roots)
        ]
        changes = [change for root in sorted(tops) for change in self._compare(root, seen)]
        replaced = {change.real for change in changes}
        for real, entry in self._entries.items():
            parent = os.path.dirname(real)
            visited = real in tops or (parent in seen and parent not in replaced and parent not in self._modules)
            if real in seen or not visited or entry.real is None:
                continue
            if self._is_fixed(real):
                changes += self._compare_modules(real)
            else:
                changes.append(Change(self._aliases.get(real, real), None, self._was_edited(real)))
        return changes

    def _compare(self, real: str, seen: set[str]) -> Iterator[Change]:
        staged = self.path(real)
        status = status_of(staged)
        if status is None:
            return
        seen.add(real)
        entry = self._entries.get(real)
        if entry is None:
            yield Change(real, staged, conflict=os.path.lexists(real))
        elif entry.is_folder and stat.S_ISDIR(status.st_mode):
            if real in self._modules:
                yield from self._compare_modules(real)
            else:
                for name in sorted(os.listdir(staged)):
                    yield from self._compare(f"{real}/{name}", seen)
        elif self._is_fixed(real):
            raise StorageError(
                f"A script replaced {real} with a file or link, which cannot be done on this file system.",
                "Set XDG_CACHE_HOME to a folder on the project's file system, and do not mount node_modules.",
            )
        elif entry.staged != stamp(status) and not self._is_same(real, status):
            yield Change(self._aliases.get(real, real), staged, self._was_edited(real))

    def _is_fixed(self, real: str) -> bool:
        """Whether it is a node_modules that can be emptied, but not removed."""
        return real in self._modules and (is_within(self.folder, real) or os.path.ismount(real))

    def _compare_modules(self, real: str) -> Iterator[Change]:
        for name, as_found in self._modules[real].changed():
            staged = self.path(f"{real}/{name}")
            yield Change(f"{real}/{name}", staged if os.path.lexists(staged) else None, not as_found)

    def _is_same(self, real: str, status: os.stat_result) -> bool:
        target = self._aliases.get(real, real)
        theirs = status_of(target)
        alike = theirs is not None and (theirs.st_mode, theirs.st_size) == (status.st_mode, status.st_size)
        return alike and describe(target) == describe(self.path(real))

    def _was_edited(self, real: str) -> bool:
        covered = [path for path in self._entries if is_within(path, real)] if self._entries[real].is_folder else [real]
        return any(self._entries[path].real != self._outline_now(path) for path in covered)
