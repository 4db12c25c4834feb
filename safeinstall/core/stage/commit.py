"""Putting the stage's changes in place, all or none.

Each change is one move: the old entry is moved away, and the new one is renamed into its place. The journal lists
every move before the first is made, and the commit is final at the instant that it stops listing them. Until then
`recovery.py` can put everything back from any point, as often as it is interrupted.

A rename cannot cross mounts. For a target on another mount than the stage, the new entry is first copied to a
folder of ours near the target, called a spare, and the old entry is moved there.
"""

import contextlib
import errno
import os
import stat
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from safeinstall.core.stage.changes import Change
from safeinstall.core.stage.journal import Journal, Move, mark_of
from safeinstall.core.stage.modules import is_tool_cache
from safeinstall.core.stage.recovery import undo
from safeinstall.core.tree import copy_file, copy_tree, mount_of, status_of
from safeinstall.dirs import OUR_PREFIX
from safeinstall.errors import StorageError
from safeinstall.files import ACL, lasting_attributes, set_attributes


def commit(changes: Sequence[Change], *, root: str, stage: str, journal: Path) -> None:
    """Make all of `changes` in the real folders, or else raise and make none. `stage` is the stage's folder."""
    _refuse_conflicts(changes)
    if not changes:
        return
    plan = _plan(changes, stage)
    try:
        _carry_out(plan, changes, journal)
    except BaseException:
        if journal.exists():
            undo(journal, root)
        raise
    if plan.spares:
        # They are all that the journal still lists. If they cannot go now, the next run tries.
        with contextlib.suppress(OSError, StorageError):
            undo(journal, root)


def _refuse_conflicts(changes: Sequence[Change]) -> None:
    for change in changes:
        if not change.conflict:
            continue
        if os.path.islink(change.real) and not os.path.exists(change.real):
            raise StorageError(
                f"{change.real} is a link that leads nowhere, and the install would replace it.",
                "Make the file that it names, or remove the link.",
            )
        raise StorageError(
            f"{change.real} changed while the install ran, and the install would replace it.",
            "Your change is kept. Run the command again.",
        )


def _plan(changes: Sequence[Change], stage: str) -> Journal:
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
            moves.append(Move(change.real, new=change.staged, old=f"{aside}/{number}"))
        else:
            spare = f"{nearest_folder}/{OUR_PREFIX}-{token}"
            spares.add(spare)
            new = f"{spare}/{number}.new" if change.staged else None
            moves.append(Move(change.real, new=new, old=f"{spare}/{number}"))
    return Journal(sorted(spares), sorted(missing_folders), moves)


def _carry_out(plan: Journal, changes: Sequence[Change], journal: Path) -> None:
    """Make the planned moves. Whatever is done outside the stage is written to the journal first."""
    if plan.spares:
        Journal(plan.spares, plan.folders, moves=[]).write(journal)
        _fill_spares(plan, changes)

    # A new entry can be marked only once it is on its target's mount.
    moves = [_with_mark(move) for move in plan.moves]
    Journal(plan.spares, plan.folders, moves).write(journal)
    for folder in plan.folders:
        os.makedirs(folder, exist_ok=True)
    for move in moves:
        try:
            _apply(move)
        except PermissionError as error:
            raise StorageError(
                f"{move.target} cannot be put in place: it, or the folder that holds it, is read-only or not yours.",
                "Make it yours and writable, or delete it. If a script makes it read-only, leave that step out.",
            ) from error
        except OSError as error:
            if not _lost_race_with_tool(move, error):
                raise

    # This step makes the commit final.
    if plan.spares:
        Journal(plan.spares, folders=[], moves=[]).write(journal)
    else:
        journal.unlink()


def _fill_spares(plan: Journal, changes: Sequence[Change]) -> None:
    """Make the spares, and copy there each new entry that cannot be renamed out of the stage."""
    for spare in plan.spares:
        os.mkdir(spare, 0o700)
    for move, change in zip(plan.moves, changes, strict=True):
        if change.staged is None or move.new is None:
            continue
        if move.new != change.staged:
            copy_tree(change.staged, move.new)


def _with_mark(move: Move) -> Move:
    if move.new is None:
        return move
    return Move(move.target, move.new, move.old, mark_of(move.new))


def _lost_race_with_tool(move: Move, error: OSError) -> bool:
    """Whether a running tool deleted its cache, or made it anew, between two steps of the move."""
    return is_tool_cache(move.target) and error.errno in (errno.ENOENT, errno.ENOTEMPTY, errno.EEXIST)


def _apply(move: Move) -> None:
    """Make one move, which adds, removes or replaces its target."""
    old_status = status_of(move.target)
    if old_status is None:
        if move.new is not None:
            os.rename(move.new, move.target)
    elif move.new is None:
        _move_old(move)
    elif stat.S_ISREG(old_status.st_mode) and stat.S_ISREG(os.lstat(move.new).st_mode):
        _replace_file(move, move.new, old_status)
    else:
        _move_old(move)
        os.rename(move.new, move.target)


def _replace_file(move: Move, new: str, old_status: os.stat_result) -> None:
    """Replace one plain file with another.

    A manifest is never missing, even for an instant, and keeps its attributes, group and owner as far as we may
    give them.
    """
    _copy_attributes(move.target, new)
    with contextlib.suppress(OSError):
        os.chown(new, -1, old_status.st_gid, follow_symlinks=False)  # Any member of the group may do this much.
        os.chown(new, old_status.st_uid, -1, follow_symlinks=False)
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


def _copy_attributes(old: str, new: str) -> None:
    """Give the new file the old one's ACL and user attributes."""
    attributes = lasting_attributes(old)
    if not attributes:
        return
    mode = stat.S_IMODE(os.lstat(new).st_mode)
    set_attributes(new, attributes)
    if ACL in attributes:
        os.chmod(new, mode)  # Setting the ACL has put the old mode back.


def _move_old(move: Move) -> None:
    """Move the target to `move.old`."""
    try:
        os.rename(move.target, move.old)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        # An overlay file system, as in an image build, cannot rename a folder of a lower layer.
        copy_tree(move.target, move.old_partial)
        os.rename(move.old_partial, move.old_whole)
        move.finish_moving_old()
