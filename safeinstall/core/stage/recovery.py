"""Undoing a commit that was cut short, without undoing anything that has been done since.

The journal is written after every new entry is ready and before the first is moved. So whatever bears a later time
than the journal is somebody else's work. Each step can be interrupted, and is then taken again.
"""

import contextlib
import os
import stat
import time
from collections.abc import Callable
from pathlib import Path

from safeinstall.core.stage.journal import Journal, Move, read_journal
from safeinstall.core.tree import (
    TreeTooLarge,
    copy_tree,
    describe,
    is_folder,
    is_plain_folder,
    remove_tree,
    status_of,
    walk,
)
from safeinstall.dirs import state_dir
from safeinstall.files import is_in_modules
from safeinstall.policy.knowledge import knowledge


def set_aside_folder() -> Path:
    """Return where recovery keeps what it cannot leave in a project. We never delete anything there."""
    return state_dir() / "set-aside"


def recover(journal: Path, root: str, notice: Callable[[str], None]) -> None:
    """Put the project at `root` in order after the commit that left `journal`, and then delete that."""
    recovery = _Recovery(journal, root)
    if recovery.was_reinstalled():
        notice("an earlier install was interrupted, and another has run since; leaving the project as it is")
        with contextlib.suppress(OSError):
            # That install may have skipped packages. The manager reads them all again if the folder is newer.
            os.utime(f"{root}/node_modules")
    else:
        notice("an earlier install was interrupted; putting the project back in order")
        recovery.take_back()
    recovery.set_aside_displaced()
    if recovery.aside.exists():
        notice(f"what has changed since then stays; copies of what might be lost are set aside in {recovery.aside}")
    recovery.clear_away()


def undo(journal: Path, root: str) -> None:
    """Take back the commit that this process is making. If anything is set aside, the next run tells the user."""
    recovery = _Recovery(journal, root)
    recovery.take_back()
    recovery.set_aside_displaced()
    if not recovery.aside.exists():
        recovery.clear_away()


class _Recovery:
    """The steps, in the order in which they are taken."""

    def __init__(self, path: Path, root: str) -> None:
        self._path = path
        self._root = root
        self._journal = read_journal(path)
        written = path.stat()
        self._began_ns = written.st_mtime_ns
        day = time.strftime("%Y-%m-%d", time.gmtime(written.st_mtime))
        token = path.stem.rpartition("-")[2]
        self.aside = set_aside_folder() / f"{day}-{token}"

    def was_reinstalled(self) -> bool:
        """Whether a package manager has since made the project whole in its own way."""
        for name in knowledge().hidden_lockfiles:
            status = status_of(f"{self._root}/node_modules/{name}")
            # A time that lies after the change time was set by hand, and not by writing.
            if status and self._began_ns < status.st_mtime_ns <= status.st_ctime_ns:
                return True
        return False

    def take_back(self) -> None:
        """Undo the moves, last first."""
        for move in reversed(self._journal.moves):
            # The user may since have deleted or replaced the target's folder, or the stage with the old entries.
            if is_plain_folder(os.path.dirname(move.target)) and os.path.isdir(os.path.dirname(move.old)):
                self._take_back(move)
        for folder in reversed(self._journal.folders):
            with contextlib.suppress(OSError):  # It is not empty.
                os.rmdir(folder)

    def _take_back(self, move: Move) -> None:
        """Undo one move, however far it got, which the names that exist tell."""
        if move.new is not None and os.path.lexists(move.old_content):
            _restore_content(move, move.new)
            return
        if os.path.lexists(move.old_whole):
            if os.path.lexists(move.target) and self._has_changed(move.target):
                self._set_aside(move.target, move.target)
            move.finish_moving_old()
        if move.new is not None and not os.path.lexists(move.new):
            self._take_out_new(move, move.new)
        else:
            _put_back_old(move)

    def _take_out_new(self, move: Move, new: str) -> None:
        """Swap the old entry in for the new, unless that has since been changed, replaced or deleted."""
        if not move.is_marked_entry_in_place():
            return
        if is_folder(move.target) and self._has_changed(move.target):
            if self._is_installed(move.target):  # The next install may well replace it.
                self._set_aside(move.target, move.target)
        elif _can_rename_over(move.old, move.target):
            os.rename(move.old, move.target)  # In one step, so that a manifest is never missing.
        else:
            os.rename(move.target, new)
            _put_back_old(move)

    def set_aside_displaced(self) -> None:
        """Keep each old entry that has not gone back, unless it is a package as it was installed."""
        for move in self._journal.moves:
            for old in (move.old, move.old_content, move.old_whole):
                if not os.path.lexists(old) or _is_same_file(old, move.target):
                    continue
                if not self._is_installed(move.target) or self._has_changed(old):
                    self._set_aside(old, f"{move.target}.before")

    def clear_away(self) -> None:
        """Delete the spares and the journal. The stage is then anybody's to remove."""
        spares = self._journal.spares
        if spares and self._journal.moves:
            # Should this be cut short, a spare that is half deleted must not be taken for what a move left.
            Journal(spares, folders=[], moves=[]).write(self._path)
        for spare in spares:
            remove_tree(spare)
        self._path.unlink()

    def _is_installed(self, path: str) -> bool:
        """Whether `path` is one of the project's node_modules or lies in one. The project may itself lie in another."""
        return is_in_modules(path.removeprefix(self._root))

    def _has_changed(self, top: str) -> bool:
        """Whether anything at or below `top` was written, added, moved or deleted after the commit began."""
        status = os.lstat(top)
        if status.st_mtime_ns > self._began_ns:  # Its own change time is that of our rename.
            return True
        if not stat.S_ISDIR(status.st_mode):
            return False
        try:
            return any(entry.stat(follow_symlinks=False).st_ctime_ns > self._began_ns for entry in walk(top))
        except (OSError, TreeTooLarge):
            return True  # It is changing now, or we cannot tell.

    def _set_aside(self, source: str, name: str) -> None:
        """Copy `source` to the absolute path `name` within our folder. An earlier copy is never replaced."""
        copy = f"{self.aside}{name}"
        while os.path.lexists(copy):
            copy += ".again"
        partial = f"{self.aside}/partial"
        self.aside.mkdir(mode=0o700, parents=True, exist_ok=True)
        os.makedirs(os.path.dirname(copy), exist_ok=True)
        remove_tree(partial)
        copy_tree(source, partial)
        os.rename(partial, copy)


def _put_back_old(move: Move) -> None:
    if os.path.lexists(move.old) and not os.path.lexists(move.target):
        os.rename(move.old, move.target)


def _restore_content(move: Move, new: str) -> None:
    """Give a file that was rewritten in place its old content, unless the user has edited or deleted it since."""
    target = Path(move.target)
    if not target.is_file():
        return
    old_content = Path(move.old_content).read_bytes()
    content = target.read_bytes()
    if content == old_content:
        return
    # A write of ours that was cut short, in the commit or in an earlier undo, left the start of one or the other.
    if Path(new).read_bytes().startswith(content) or old_content.startswith(content):
        target.write_bytes(old_content)


def _is_same_file(first: str, second: str) -> bool:
    """Whether both are files, or links, with the same content."""
    return not is_folder(first) and describe(first) == describe(second)


def _can_rename_over(source: str, target: str) -> bool:
    """Whether `source` exists and one rename can put it in place of `target`, which needs both not to be folders."""
    if status_of(source) is None:
        return False
    return not is_folder(source) and not is_folder(target)
