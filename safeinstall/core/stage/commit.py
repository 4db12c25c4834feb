"""Putting the stage's changes in place, all or none.

Each change is one move: the old entry is set aside, and the new one is renamed into its place. The journal lists
every move before the first is made, and the commit is final at the instant that it stops listing them. Until then
`undo` can put everything back from any point, as often as it is interrupted.

A rename cannot cross mounts. For a target on another mount than the stage, the new entry is first copied to a
folder of ours near the target, called a spare, and the old entry is set aside there.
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
from safeinstall.core.tree import copy_file, copy_tree, is_folder, mount_of, remove_tree, status_of
from safeinstall.errors import StorageError
from safeinstall.files import write_atomically

JOURNAL_VERSION = 1


@dataclass(frozen=True)
class _Move:
    """How one real path is replaced, added or removed. The fields and the suffixes are a stored format."""

    target: str
    new: str | None  # Where the new entry waits; None for a removal.
    old: str  # Where the old one is set aside.
    mark: list[int] | None = None  # Tells the new entry from anything that the user puts there after a crash.

    @property
    def old_partial(self) -> str:
        """Where the old entry is copied to, if it cannot be linked or renamed. `undo` never trusts this."""
        return f"{self.old}.part"

    @property
    def old_whole(self) -> str:
        """Where a finished copy of the old entry waits while the target is being deleted."""
        return f"{self.old}.whole"

    @property
    def old_content(self) -> str:
        """Where the old file is kept if the target is rewritten in place."""
        return f"{self.old}.content"


@dataclass(frozen=True)
class _Journal:
    """All that `undo` must take back or clear away. The fields are a stored format."""

    spares: list[str]  # Our folders beside targets that lie on another mount than the stage.
    folders: list[str]  # Missing parents that we make, outermost first.
    moves: list[_Move]

    def write(self, path: Path) -> None:
        document = {
            "version": JOURNAL_VERSION,
            "spares": self.spares,
            "folders": self.folders,
            "moves": [vars(move) for move in self.moves],
        }
        write_atomically(path, json.dumps(document).encode(), mode=0o600, durable=True)


def commit(changes: Sequence[Change], *, stage: str, journal: Path) -> None:
    """Make all of `changes` in the real folders, or else raise and make none. `stage` is the stage's folder."""
    _refuse_conflicts(changes)
    if not changes:
        return
    plan = _plan(changes, stage)
    try:
        _carry_out(plan, changes, journal)
    except BaseException:
        if journal.exists():
            undo(journal)
        raise
    if plan.spares:
        # They are all that the journal still lists. If they cannot go now, the next run tries.
        with contextlib.suppress(OSError, StorageError):
            undo(journal)


def _refuse_conflicts(changes: Sequence[Change]) -> None:
    for change in changes:
        if change.conflict:
            raise StorageError(
                f"{change.real} changed while the install ran, and the install would replace it.",
                "Your change is kept. Run the command again.",
            )


def _plan(changes: Sequence[Change], stage: str) -> _Journal:
    """Return a move for each change, in order, with the folders that they need. Touches nothing outside the stage."""
    aside = f"{stage}/old"
    os.mkdir(aside)
    token = os.path.basename(stage).rpartition("-")[2]
    cached_mount_of = cache(mount_of)
    missing_folders = set()
    spares = set()
    moves = []
    for number, change in enumerate(changes):
        parent = os.path.dirname(change.real)
        nearest_folder = parent
        while not os.path.lexists(nearest_folder):
            missing_folders.add(nearest_folder)
            nearest_folder = os.path.dirname(nearest_folder)

        if cached_mount_of(parent) == cached_mount_of(stage):
            moves.append(_Move(change.real, new=change.staged, old=f"{aside}/{number}"))
        else:
            spare = f"{nearest_folder}/{OUR_PREFIX}-{token}"
            spares.add(spare)
            new = f"{spare}/{number}.new" if change.staged else None
            moves.append(_Move(change.real, new=new, old=f"{spare}/{number}"))
    return _Journal(sorted(spares), sorted(missing_folders), moves)


def _carry_out(plan: _Journal, changes: Sequence[Change], journal: Path) -> None:
    """Make the planned moves. Whatever is done outside the stage is written to the journal first."""
    if plan.spares:
        _Journal(plan.spares, plan.folders, moves=[]).write(journal)
        _fill_spares(plan, changes)

    # A new entry can be marked only once it is on its target's mount.
    moves = [_with_mark(move) for move in plan.moves]
    _Journal(plan.spares, plan.folders, moves).write(journal)
    for folder in plan.folders:
        os.makedirs(folder, exist_ok=True)
    for move in moves:
        _apply(move)

    # This step makes the commit final.
    if plan.spares:
        _Journal(plan.spares, folders=[], moves=[]).write(journal)
    else:
        journal.unlink()


def _fill_spares(plan: _Journal, changes: Sequence[Change]) -> None:
    """Make the spares, and copy there each new entry that cannot be renamed out of the stage."""
    for spare in plan.spares:
        os.mkdir(spare, 0o700)
    for move, change in zip(plan.moves, changes, strict=True):
        if change.staged is None or move.new is None:
            continue
        if move.new != change.staged:
            copy_tree(change.staged, move.new)


def _with_mark(move: _Move) -> _Move:
    if move.new is None:
        return move
    return _Move(move.target, move.new, move.old, _mark_of(move.new))


def _mark_of(path: str) -> list[int] | None:
    """Return numbers that identify the entry at `path` and survive a rename, or None if there is no entry."""
    status = status_of(path)
    if status is None:
        return None
    if stat.S_ISDIR(status.st_mode):
        return [status.st_ino]
    return [status.st_ino, status.st_size, status.st_mtime_ns]


def _apply(move: _Move) -> None:
    """Make one move, which adds, removes or replaces its target."""
    old_status = status_of(move.target)
    if old_status is None:
        if move.new is not None:
            os.rename(move.new, move.target)
    elif move.new is None:
        _set_aside(move)
    elif stat.S_ISREG(old_status.st_mode) and stat.S_ISREG(os.lstat(move.new).st_mode):
        _replace_file(move, move.new, old_status)
    else:
        _set_aside(move)
        os.rename(move.new, move.target)


def _replace_file(move: _Move, new: str, old_status: os.stat_result) -> None:
    """Replace one plain file with another.

    A manifest is never missing, even for an instant, and keeps its owner as it would under npm.
    """
    with contextlib.suppress(OSError):
        os.chown(new, old_status.st_uid, old_status.st_gid, follow_symlinks=False)
    try:
        os.link(move.target, move.old)
    except OSError:
        copy_file(move.target, move.old_partial)
        os.rename(move.old_partial, move.old)
    try:
        os.rename(new, move.target)
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
        # A file that is mounted by itself, as into a container, can only be rewritten.
        os.rename(move.old, move.old_content)
        Path(move.target).write_bytes(Path(new).read_bytes())


def _set_aside(move: _Move) -> None:
    """Move the target to `move.old`."""
    try:
        os.rename(move.target, move.old)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        # An overlay file system, as in an image build, cannot rename a folder of a lower layer.
        copy_tree(move.target, move.old_partial)
        os.rename(move.old_partial, move.old_whole)
        _finish_setting_aside(move)


def _finish_setting_aside(move: _Move) -> None:
    """Delete a target of which there is a whole copy, and let that copy be the old entry."""
    remove_tree(move.target)
    os.rename(move.old_whole, move.old)


def undo(path: Path) -> None:
    """Take back all that the journal at `path` lists, last move first, and then delete the journal."""
    journal = _read_journal(path)
    for move in reversed(journal.moves):
        # The user may since have deleted node_modules, or the stage with the old entries in it.
        if _has_parent(move.target) and _has_parent(move.old):
            _take_back(move)
    for spare in journal.spares:
        remove_tree(spare)
    for folder in reversed(journal.folders):
        with contextlib.suppress(OSError):
            os.rmdir(folder)
    path.unlink()


def _read_journal(path: Path) -> _Journal:
    try:
        document = json.loads(path.read_bytes())
        if document["version"] != JOURNAL_VERSION:
            raise StorageError(
                f"An interrupted install left {path}, in a format of a newer safeinstall.",
                "Run the newer safeinstall once in that project, to put it back in order.",
            )
        moves = [_Move(**move) for move in document["moves"]]
        return _Journal(document["spares"], document["folders"], moves)
    except (ValueError, KeyError, TypeError) as error:
        raise StorageError(
            f"An interrupted install left {path}, which is damaged.",
            "Delete it, then run `npm ci` to rebuild node_modules.",
        ) from error


def _has_parent(path: str) -> bool:
    return os.path.isdir(os.path.dirname(path))


def _take_back(move: _Move) -> None:
    """Undo one move, however far it got, which the names that exist tell.

    Whatever the user has put at the target since the crash stays.
    """
    if move.new is not None and os.path.lexists(move.old_content):
        _restore_content(move, move.new)
        return
    if os.path.lexists(move.old_whole):
        _finish_setting_aside(move)
    if move.new is not None and _is_new_in_place(move, move.new):
        if _can_rename_over(move.old, move.target):
            os.rename(move.old, move.target)  # In one step, so that a manifest is never missing.
        else:
            os.rename(move.target, move.new)
    if os.path.lexists(move.old) and not os.path.lexists(move.target):
        os.rename(move.old, move.target)


def _restore_content(move: _Move, new: str) -> None:
    """Give a file that was rewritten in place its old content, unless the user has edited it since."""
    target = Path(move.target)
    old_content = Path(move.old_content).read_bytes()
    content = target.read_bytes() if target.is_file() else b""
    if content == old_content:
        return
    # A write of ours that was cut short, in the commit or in an earlier undo, left the start of one or the other.
    if Path(new).read_bytes().startswith(content) or old_content.startswith(content):
        target.write_bytes(old_content)


def _is_new_in_place(move: _Move, new: str) -> bool:
    """Whether the target is the very entry that the commit put there."""
    if move.mark is None or os.path.lexists(new):
        return False
    return _mark_of(move.target) == move.mark


def _can_rename_over(source: str, target: str) -> bool:
    """Whether `source` exists and one rename can put it in place of `target`, which needs both not to be folders."""
    if not os.path.lexists(source):
        return False
    return not is_folder(source) and not is_folder(target)
