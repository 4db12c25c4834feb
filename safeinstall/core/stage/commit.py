"""Putting the stage's changes in place, all or none.

The journal lists every move before the first is made, and its removal is the commit. While it exists, `undo`
can put everything back from any point, as often as it is interrupted.
"""

import contextlib
import errno
import json
import os
import stat
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from safeinstall.core.stage.modules import OUR_PREFIX
from safeinstall.core.stage.stage import Change
from safeinstall.core.stage.tree import copy_file, copy_tree, is_folder, mount_of, remove_tree, status_of
from safeinstall.errors import StorageError
from safeinstall.files import write_atomically

JOURNAL_VERSION = 1


@dataclass(frozen=True)
class _Move:
    target: str
    new: str | None  # Where the new entry waits; None for a removal.
    old: str  # Where the old one is set aside.
    mark: list[int] | None = None  # Tells the new entry from anything that the user puts there after a crash.


@dataclass(frozen=True)
class _Journal:
    spares: list[str]  # Our folders beside targets that lie on another mount than the stage.
    folders: list[str]  # Missing parents that we make, outermost first.
    moves: list[_Move]

    def write(self, path: Path) -> None:
        document = {"version": JOURNAL_VERSION, **vars(self), "moves": [vars(move) for move in self.moves]}
        write_atomically(path, json.dumps(document).encode(), mode=0o600, durable=True)


def _read(path: Path) -> _Journal:
    try:
        data = json.loads(path.read_bytes())
        if data["version"] != JOURNAL_VERSION:
            raise StorageError(
                f"An interrupted install left {path}, in a format of a newer safeinstall.",
                "Run the newer safeinstall once in that project, to put it back in order.",
            )
        return _Journal(data["spares"], data["folders"], [_Move(**move) for move in data["moves"]])
    except (ValueError, KeyError, TypeError) as error:
        raise StorageError(
            f"An interrupted install left {path}, which is damaged.",
            "Delete it, then run `npm ci` to rebuild node_modules.",
        ) from error


def commit(changes: Sequence[Change], *, stage: str, journal: Path) -> None:
    if edited := [change.real for change in changes if change.conflict]:
        raise StorageError(
            f"{edited[0]} changed while the install ran, and the install would replace it.",
            "Your change is kept. Run the command again.",
        )
    if not changes:
        return
    plan = _plan(changes, stage)
    try:
        if plan.spares:
            _Journal(plan.spares, plan.folders, []).write(journal)
            _bring_near(plan, changes)
        moves = [_Move(move.target, move.new, move.old, _mark(move.new)) for move in plan.moves]
        _Journal(plan.spares, plan.folders, moves).write(journal)
        for folder in plan.folders:
            os.makedirs(folder, exist_ok=True)
        for move in moves:
            _apply(move)
        if plan.spares:
            _Journal(plan.spares, [], []).write(journal)
        else:
            journal.unlink()
    except BaseException:
        if journal.exists():
            undo(journal)
        raise
    if plan.spares:  # They are all that the journal still lists. If they cannot go now, the next run tries.
        with contextlib.suppress(OSError, StorageError):
            undo(journal)


def _plan(changes: Sequence[Change], stage: str) -> _Journal:
    aside = f"{stage}/old"
    os.mkdir(aside)
    mount = cache(mount_of)
    folders: set[str] = set()
    spares: set[str] = set()
    moves = []
    for number, change in enumerate(changes):
        parent = missing = os.path.dirname(change.real)
        while not os.path.lexists(missing):
            folders.add(missing)
            missing = os.path.dirname(missing)
        if mount(parent) == mount(stage):
            moves.append(_Move(change.real, change.staged, f"{aside}/{number}"))
        else:
            spare = f"{missing}/{OUR_PREFIX}-{os.path.basename(stage).rpartition('-')[2]}"
            spares.add(spare)
            moves.append(_Move(change.real, change.staged and f"{spare}/{number}.new", f"{spare}/{number}"))
    return _Journal(sorted(spares), sorted(folders), moves)


def _bring_near(plan: _Journal, changes: Sequence[Change]) -> None:
    for spare in plan.spares:
        os.mkdir(spare, 0o700)
    for move, change in zip(plan.moves, changes, strict=True):
        if change.staged and move.new and move.new != change.staged:
            copy_tree(change.staged, move.new)


def _mark(path: str | None) -> list[int] | None:
    status = status_of(path) if path else None
    if status is None:
        return None
    return [status.st_ino] if stat.S_ISDIR(status.st_mode) else [status.st_ino, status.st_size, status.st_mtime_ns]


def _apply(move: _Move) -> None:
    old = status_of(move.target)
    if old and move.new and stat.S_ISREG(old.st_mode) and stat.S_ISREG(os.lstat(move.new).st_mode):
        _replace_file(move, move.new, old)
        return
    if old:
        _set_aside(move)
    if move.new:
        os.rename(move.new, move.target)


def _replace_file(move: _Move, new: str, old: os.stat_result) -> None:
    """A manifest is never missing, even for an instant, and keeps its owner as it would under npm."""
    with contextlib.suppress(OSError):
        os.chown(new, old.st_uid, old.st_gid, follow_symlinks=False)
    try:
        os.link(move.target, move.old)
    except OSError:
        copy_file(move.target, f"{move.old}.part")
        os.rename(f"{move.old}.part", move.old)
    try:
        os.rename(new, move.target)
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
        # A file that is mounted by itself, as into a container, can only be rewritten.
        os.rename(move.old, f"{move.old}.content")
        Path(move.target).write_bytes(Path(new).read_bytes())


def _set_aside(move: _Move) -> None:
    try:
        os.rename(move.target, move.old)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        # An overlay file system, as in an image build, cannot rename a folder of a lower layer.
        copy_tree(move.target, f"{move.old}.part")
        os.rename(f"{move.old}.part", f"{move.old}.whole")
        remove_tree(move.target)
        os.rename(f"{move.old}.whole", move.old)


def undo(path: Path) -> None:
    journal = _read(path)
    for move in reversed(journal.moves):
        # The user may since have deleted node_modules, or the stage with the old entries in it.
        if all(os.path.isdir(os.path.dirname(each)) for each in (move.target, move.old)):
            _take_back(move)
    for spare in journal.spares:
        remove_tree(spare)
    for folder in reversed(journal.folders):
        with contextlib.suppress(OSError):
            os.rmdir(folder)
    path.unlink()


def _take_back(move: _Move) -> None:
    """Whatever the user has put at the target since the crash stays."""
    if move.new and os.path.lexists(f"{move.old}.content"):
        target, old = Path(move.target), Path(f"{move.old}.content").read_bytes()
        now = target.read_bytes() if target.is_file() else b""
        if now != old and (Path(move.new).read_bytes().startswith(now) or old.startswith(now)):
            target.write_bytes(old)
        return
    if os.path.lexists(f"{move.old}.whole"):
        remove_tree(move.target)
        os.rename(f"{move.old}.whole", move.old)
    if move.new and not os.path.lexists(move.new) and move.mark == _mark(move.target) is not None:
        if os.path.lexists(move.old) and not (is_folder(move.old) or is_folder(move.target)):
            os.rename(move.old, move.target)
        else:
            os.rename(move.target, move.new)
    if os.path.lexists(move.old) and not os.path.lexists(move.target):
        os.rename(move.old, move.target)
