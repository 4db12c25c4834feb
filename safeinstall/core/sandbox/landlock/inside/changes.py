"""The calls that make, remove or move a name, or change a file's size, mode, owner or times.

Each is made on a descriptor that the view has found, and only in a writable mount. Each function returns 0.
"""

from __future__ import annotations

import errno
import os
from _stat import S_ISBLK, S_ISCHR, S_ISLNK
from _struct import Struct

from safeinstall.trace.builtin.inside import calls
from safeinstall.trace.builtin.inside.kernel import AT_FDCWD, RENAME_EXCHANGE
from safeinstall.trace.builtin.inside.kernel import rename as rename_at
from safeinstall.trace.builtin.inside.records import Touch

from . import kernel, numbers
from .request import Entry, Request
from .view import Found

_AT_REMOVEDIR = 0x200
_RENAME_NOREPLACE = 1
_TWO_SECONDS = Struct("qq")
_TWO_TIMES = Struct("qqqq")  # Seconds and their fraction, of the last access and then of the last change.


# Names


def mkdir(request: Request) -> int:
    entry = _touched_entry(request, b"mkdir")
    folder = folder_for_new(request, entry)
    os.mkdir(entry.name, request.after_file() & 0o7777, dir_fd=folder)
    return 0


def mknod(request: Request) -> int:
    entry = _touched_entry(request, b"create")
    mode = request.after_file() & 0xFFFF
    folder = folder_for_new(request, entry)
    if S_ISCHR(mode) or S_ISBLK(mode):
        raise kernel.failure(errno.EPERM)
    os.mknod(entry.name, mode, dir_fd=folder)
    return 0


def symlink(request: Request) -> int:
    text = request.read_name(request.args[0])
    entry = _touched_entry(request, b"symlink", text)
    os.symlink(text, entry.name, dir_fd=folder_for_new(request, entry))
    return 0


def link(request: Request) -> int:
    watched = request.watched
    assert watched.other
    existing = request.named_or_open(watched.file, follow=bool(request.flags & calls.AT_SYMLINK_FOLLOW))
    request.touches = [Touch(b"stat", request.recorded(existing.path))]
    entry = request.entry(request.asked_path(watched.other))
    request.touches = [Touch(b"link", request.recorded(entry.path), request.recorded(existing.path))]
    existing.require()
    folder = folder_for_new(request, entry)
    if existing.mount is not entry.folder.mount:
        raise kernel.failure(errno.EXDEV)
    return kernel.call(numbers.LINKAT, AT_FDCWD, existing.link, folder, entry.name, calls.AT_SYMLINK_FOLLOW)


def remove(request: Request) -> int:
    entry = _touched_entry(request, b"delete")
    flags = 0
    if request.number == numbers.RMDIR:
        flags = _AT_REMOVEDIR
    elif request.number == numbers.UNLINKAT:
        flags = request.integer(2)
    folder = entry.folder.require()
    entry.folder.require_writable()
    if request.view.is_mount_point(entry.path):
        is_folder = request.find(entry.path + b"/", follow=True).descriptor >= 0
        raise kernel.failure(errno.EISDIR if is_folder and not flags else errno.EBUSY)
    return kernel.call(numbers.UNLINKAT, folder, entry.name, flags)


def rename(request: Request) -> int:
    watched = request.watched
    assert watched.other
    old = request.entry(request.asked_path(watched.file))
    new = request.entry(request.asked_path(watched.other))
    flags = request.flags
    request.touches.append(Touch(b"rename", request.recorded(old.path), request.recorded(new.path)))
    if flags & RENAME_EXCHANGE:
        request.touches.append(Touch(b"rename", request.recorded(new.path), request.recorded(old.path)))
    old_folder = old.folder.require()
    new_folder = new.folder.require()
    if flags & ~(_RENAME_NOREPLACE | RENAME_EXCHANGE):
        raise kernel.failure(errno.EINVAL)
    if old.folder.mount is not new.folder.mount:
        raise kernel.failure(errno.EXDEV)
    old.folder.require_writable()
    if request.view.holds_a_mount(old.path) or request.view.holds_a_mount(new.path):
        raise kernel.failure(errno.EBUSY)
    return rename_at(old_folder, old.name, new_folder, new.name, flags)


def folder_for_new(request: Request, entry: Entry) -> int:
    """Return the folder in which to make an entry, if the task may, and take on the task's umask."""
    folder = entry.folder.require()
    if not entry.folder.mount.is_writable:
        exists = request.find(entry.path, follow=False).descriptor >= 0
        raise kernel.failure(errno.EEXIST if exists else errno.EROFS)
    request.tracee.lend_umask()
    return folder


def _touched_entry(request: Request, op: bytes, target: bytes = b"") -> Entry:
    entry = request.entry(request.asked_path(request.watched.file))
    request.touches.append(Touch(op, request.recorded(entry.path), target))
    return entry


# Files


def truncate(request: Request) -> int:
    found = request.find_and_touch(b"write", request.asked_path(request.watched.file), follow=True)
    found.require()
    found.require_writable()
    size = request.args[1]
    if size >> 63:
        raise kernel.failure(errno.EINVAL)
    os.truncate(found.link, size)
    return 0


def chmod(request: Request) -> int:
    mode = request.after_file() & 0o7777
    found = _changeable_file(request, (b"%d" % mode,))
    if S_ISLNK(os.fstat(found.descriptor).st_mode):
        raise kernel.failure(errno.EOPNOTSUPP)
    os.chmod(found.link, mode)
    return 0


def chown(request: Request) -> int:
    found = _changeable_file(request)
    owner = request.integer(request.place_after_file(1))
    group = request.integer(request.place_after_file(2))
    return kernel.call(numbers.FCHOWNAT, found.descriptor, b"", owner, group, calls.AT_EMPTY_PATH)


def set_times(request: Request) -> int:
    found = _changeable_file(request)
    times = _times(request, request.after_file())
    return kernel.call(numbers.UTIMENSAT, AT_FDCWD, found.link, times, 0)


def _times(request: Request, address: int) -> bytes | None:
    """Return the times of any of the four calls as `utimensat` takes them. None is now."""
    if not address:
        return None
    if request.number == numbers.UTIME:
        accessed, changed = _TWO_SECONDS.unpack(request.read(address, _TWO_SECONDS.size))
        return _TWO_TIMES.pack(accessed, 0, changed, 0)
    times = request.read(address, _TWO_TIMES.size)
    if request.number == numbers.UTIMENSAT:
        return times
    accessed, accessed_micro, changed, changed_micro = _TWO_TIMES.unpack(times)
    if accessed_micro not in range(10**6) or changed_micro not in range(10**6):
        raise kernel.failure(errno.EINVAL)
    return _TWO_TIMES.pack(accessed, accessed_micro * 1000, changed, changed_micro * 1000)


def _changeable_file(request: Request, details: tuple[bytes, ...] = ()) -> Found:
    """Return the file whose mode, owner or times the call changes. Landlock has no say in these."""
    watched = request.watched
    found = request.named_or_open(watched.file, follow=watched.follows_with(request.flags))
    request.touches.append(Touch(b"chmod", request.recorded(found.path), details=details))
    found.require()
    found.require_writable()
    return found
