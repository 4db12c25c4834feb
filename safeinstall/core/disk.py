"""Telling that a disk is full, and saying which."""

import errno
import os
from collections.abc import Iterable

from safeinstall.core.tree import mount_point_of
from safeinstall.errors import StorageError

NO_ROOM = (errno.ENOSPC, errno.EDQUOT)

_LEAST_ROOM = 64 * 1024  # A file system may refuse a write while it still counts a few blocks as free.


class DiskFull(StorageError):
    """There is no room for more bytes, or for more files, where `path` lies."""

    def __init__(self, path: str) -> None:
        super().__init__(
            f"The disk at {mount_point_of(path)} is full: it has no space left for the install.",
            "Free some disk space there, then run the command again.",
        )


def refuse_if_full(folders: Iterable[str]) -> None:
    full = first_full(folders)
    if full is not None:
        raise DiskFull(full)


def first_full(folders: Iterable[str]) -> str | None:
    """Return the first of the folders whose file system has no room left for us."""
    for folder in folders:
        try:
            volume = os.statvfs(folder)
        except OSError:
            continue  # It has not been made yet.
        free_blocks = volume.f_bfree if os.geteuid() == 0 else volume.f_bavail  # Some are reserved for root.
        # A file system that sets no limit gives a total of zero.
        if volume.f_blocks and free_blocks * volume.f_frsize < _LEAST_ROOM:
            return folder
        if volume.f_files and not volume.f_favail:
            return folder
    return None
