"""Completing the rename of a folder that an overlay has refused.

An overlay that is mounted without root cannot move a folder of a lower layer, and answers EXDEV. It can move files,
and folders that were made in it. So we make each folder anew, move the files across, and rename again. We have the
task's own rights to these files, and follow no link.
"""

from __future__ import annotations

import errno
import os
from _stat import S_IMODE, S_IRWXU

from . import kernel

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def rename_again(old: bytes, new: bytes, flags: int) -> int:
    """Return the result of a rename, given its resolved paths. Raise OSError if a folder is left in two halves."""
    old_parent, old_name = _open_parent(old)
    new_parent, new_name = _open_parent(new)
    try:
        if min(old_parent, new_parent) < 0 or not _is_overlays_refusal(old, new):
            return -errno.EXDEV
        _make_movable(old_parent, old_name)
        if flags & kernel.RENAME_EXCHANGE:
            _make_movable(new_parent, new_name)
        return kernel.rename(old_parent, old_name, new_parent, new_name, flags)
    finally:
        for descriptor in (old_parent, new_parent):
            if descriptor >= 0:
                os.close(descriptor)


def _open_parent(path: bytes) -> tuple[int, bytes]:
    parent, name = os.path.split(path)
    return kernel.find_file(kernel.AT_FDCWD, parent, os.O_DIRECTORY, kernel.RESOLVE_NO_SYMLINKS), name


def _is_overlays_refusal(old: bytes, new: bytes) -> bool:
    """Whether all of a rename lies in one writable overlay. A name such as `.` can be a mount point."""
    mounts = {_mount_of(path) for path in (old, new, os.path.dirname(old), os.path.dirname(new))} - {None}
    if len(mounts) != 1:
        return False
    with open("/proc/self/mountinfo", "rb") as lines:
        for line in lines:
            fields = line.split()
            if fields[0] in mounts:
                return fields[5].startswith(b"rw") and b" - overlay " in line
    return False


def _mount_of(path: bytes) -> bytes | None:
    """Return the number of the mount that a path is on, or None if there is no such path."""
    descriptor = kernel.find_file(kernel.AT_FDCWD, path, os.O_NOFOLLOW, kernel.RESOLVE_NO_SYMLINKS)
    if descriptor < 0:
        return None
    try:
        with open(b"/proc/self/fdinfo/%d" % descriptor, "rb") as info:
            return info.read().partition(b"mnt_id:")[2].split()[0]
    finally:
        os.close(descriptor)


def _make_movable(parent: int, name: bytes) -> None:
    spare = b".safeinstall-moving-" + os.urandom(6).hex().encode()
    _move(parent, name, parent, spare)
    os.rename(spare, name, src_dir_fd=parent, dst_dir_fd=parent)


def _move(old_parent: int, old_name: bytes, new_parent: int, new_name: bytes) -> None:
    result = kernel.rename(old_parent, old_name, new_parent, new_name, 0)
    if result not in (-errno.EXDEV, -errno.EACCES):  # A read-only folder cannot change its parent either.
        if result < 0:
            raise OSError(-result, os.strerror(-result))
        return
    os.mkdir(new_name, S_IRWXU, dir_fd=new_parent)
    old = os.open(old_name, _FOLDER, dir_fd=old_parent)
    new = os.open(new_name, _FOLDER, dir_fd=new_parent)
    status = os.fstat(old)
    os.fchmod(old, S_IRWXU)
    for name in map(os.fsencode, os.listdir(old)):
        _move(old, name, new, name)
    os.fchmod(new, S_IMODE(status.st_mode))
    os.utime(new, ns=(status.st_atime_ns, status.st_mtime_ns))
    os.close(old)
    os.close(new)
    os.rmdir(old_name, dir_fd=old_parent)
