"""Removing the caches, last runs, journals and locks of projects that have been deleted."""

import contextlib
import os
import time
from collections.abc import Callable
from pathlib import Path

from safeinstall.core.stage.projects import caches_of, journals_of, locks_folder, made_modules_note, read_whereabouts
from safeinstall.core.stage.recovery import recover
from safeinstall.core.stage.workspace import sweep_stages
from safeinstall.core.tree import remove_tree
from safeinstall.errors import StorageError
from safeinstall.locks import FileLock

_UNUSED_SECONDS = 90 * 24 * 3600


def prune_deleted_projects(notice: Callable[[str], None]) -> None:
    """Remove what we keep for each deleted project. This may be cut short at any point, and never raises."""
    for lock_file in locks_folder().glob("*"):
        with contextlib.suppress(OSError, StorageError):  # It is in use, or else the next run tries again.
            if _is_obsolete(lock_file):
                _prune(lock_file, notice)


def _is_obsolete(lock_file: Path) -> bool:
    """Whether the project is deleted, or else cannot be found, has long been unused and needs no recovery."""
    whereabouts = read_whereabouts(lock_file)
    if whereabouts and os.path.lexists(whereabouts.root):
        return False
    if whereabouts and whereabouts.is_deleted():
        return True
    key = lock_file.name
    if not _is_long_unused(lock_file) or journals_of(key):
        return False
    return all(_is_long_unused(path) for path in caches_of(key))


def _is_long_unused(path: Path) -> bool:
    return time.time() - path.lstat().st_mtime > _UNUSED_SECONDS


def _prune(lock_file: Path, notice: Callable[[str], None]) -> None:
    """Remove one project's files, under its lock, which goes last. Raises LockBusy if an install holds that."""
    with FileLock(lock_file, create=True, patience=0):
        if not _is_obsolete(lock_file):
            return  # An install has come and gone meanwhile.
        whereabouts = read_whereabouts(lock_file)
        journals = journals_of(lock_file.name)
        if whereabouts and journals:
            for journal in journals:
                # It may only have been moved, and the commit may have reached beyond it.
                recover(journal, whereabouts.root, lambda text: notice(f"in {whereabouts.root}, now gone: {text}"))
            sweep_stages()
        for path in caches_of(lock_file.name):
            remove_tree(str(path))
        made_modules_note(lock_file.name).unlink(missing_ok=True)
        lock_file.unlink()
