"""Opening files for the command. It gets a copy of our descriptor, so its own call never reaches the kernel."""

from __future__ import annotations

import errno
import os
from _stat import S_ISBLK, S_ISCHR, S_ISDIR, S_ISFIFO, S_ISLNK

from safeinstall.trace.builtin.inside import calls
from safeinstall.trace.builtin.inside.kernel import AT_FDCWD
from safeinstall.trace.builtin.inside.listener import Listener, Withdrawn

from . import kernel, proc
from .pipes import PipeOpens
from .request import Request
from .view import Found

_FLAGS_OF_CREAT = os.O_CREAT | os.O_WRONLY | os.O_TRUNC
_FLAGS_OF_O_PATH = os.O_CLOEXEC | os.O_DIRECTORY | os.O_NOFOLLOW
_PASSED_FLAGS = (
    os.O_ACCMODE | os.O_APPEND | os.O_TRUNC | os.O_NONBLOCK | os.O_SYNC | os.O_DIRECT | os.O_NOATIME | os.O_TMPFILE
)
_WRITING_FLAGS = os.O_ACCMODE | os.O_TRUNC


class Opens:
    """Answers `open`, `openat` and `creat`."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._own_descriptors = os.open("/proc/self/fd", os.O_PATH)
        self._pipes = PipeOpens(listener)

    def answer(self, request: Request, notification: int) -> None:
        """End the call with a descriptor, or else raise OSError or Withdrawn."""
        watched = request.watched
        flags = _FLAGS_OF_CREAT if watched.flags is None else request.flags
        op = calls.open_op(flags)
        if flags & os.O_PATH:
            flags &= _FLAGS_OF_O_PATH  # The kernel hands over no such descriptor, so it gets one that can read.
        asked = request.asked_path(watched.file)
        found = request.find_and_touch(op, asked, follow=watched.follows_with(flags), flags=flags & os.O_DIRECTORY)
        if flags & os.O_CREAT and asked.endswith(b"/"):
            raise kernel.failure(errno.EISDIR)
        if flags & os.O_CREAT and found.is_vacant:
            self._create(request, notification, found, flags)
        elif flags & calls.O_NAMELESS:
            found.require_writable()
            request.tracee.lend_umask()
            opened = kernel.open_file(found.require(), b".", flags & (_PASSED_FLAGS | os.O_EXCL), _mode(request))
            self._listener.give_away(notification, opened, flags)
        else:
            self._open_existing(request, notification, found, flags, only_names_it=op == b"stat")

    def _create(self, request: Request, notification: int, found: Found, flags: int) -> None:
        if not found.mount.is_writable:
            request.entry(found.path).folder.require()
            found.require_writable()
        request.tracee.lend_umask()
        opened = kernel.open_file(
            AT_FDCWD, found.on_host, flags & _PASSED_FLAGS | os.O_CREAT | os.O_EXCL, _mode(request)
        )
        try:
            self._listener.give_away(notification, opened, flags)
        except Withdrawn:
            entry = request.entry(found.path)
            os.unlink(entry.name, dir_fd=entry.folder.require())  # The task will ask again, maybe for a new file.
            raise

    def _open_existing(
        self, request: Request, notification: int, found: Found, flags: int, *, only_names_it: bool
    ) -> None:
        kind = os.fstat(found.require()).st_mode
        if flags & os.O_CREAT and flags & os.O_EXCL:
            raise kernel.failure(errno.EEXIST)
        if S_ISLNK(kind):
            raise kernel.failure(errno.EOPNOTSUPP if only_names_it else errno.ELOOP)
        if S_ISDIR(kind) and flags & (_WRITING_FLAGS | os.O_CREAT):
            raise kernel.failure(errno.EISDIR)
        if (S_ISCHR(kind) or S_ISBLK(kind)) and not found.mount.is_device:
            raise kernel.failure(errno.EACCES)
        if flags & _WRITING_FLAGS:
            found.require_writable_content()
        if found.path == b"/proc":
            proc.list_processes_in(found.on_host, request.tracee)
        if only_names_it:
            request.touches[0].op = b"list" if S_ISDIR(kind) else b"read"  # That is what its descriptor can do.
            flags |= os.O_NONBLOCK
        reopening = flags & _PASSED_FLAGS | os.O_NOCTTY
        if S_ISFIFO(kind) and not found.is_nameless_pipe:
            self._pipes.end_abandoned_waits()
            if not flags & os.O_NONBLOCK:
                self._pipes.open_later(notification, found.descriptor, reopening | flags & os.O_CLOEXEC)
                return
        opened = os.open(b"%d" % found.descriptor, reopening, dir_fd=self._own_descriptors)
        self._listener.give_away(notification, opened, flags)


def _mode(request: Request) -> int:
    has_flags = request.watched.flags is not None
    return request.after_file(2 if has_flags else 1) & 0o7777
