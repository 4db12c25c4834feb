"""Answering the calls that only look: nine in ten of a compiler's. The task never stops for ptrace over one.

The kernel does not tell us the result of a call that we let through. So we look the path up ourselves, with the same
mounts, uid and groups as the task:

- An open for reading is not let through. We open the file and hand it over, or pass on our errno. So its record is
  exact, whatever another thread has made of the path meanwhile.
- Any other lookup is let through, and is recorded with the result of ours.

We hold CAP_SYS_PTRACE, and /proc/self is not the task's. So nothing in or by way of /proc is answered here.

A compiler asks the same of /usr again and again. No script can change that, so there we look once.
"""

from __future__ import annotations

import errno
import os
from _stat import S_ISDIR, S_ISLNK, S_ISREG

from . import calls, kernel, names
from .listener import Listener
from .records import RecordWriter, Touch
from .tracee import PATH_MAX, Tracee, UnreadableArgument, path_behind

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

_PLAIN_FAILURES = (-errno.ENOENT, -errno.ENOTDIR)  # Any other may have to do with who asked.
_FLAGS_OF_A_SEARCH = os.O_DIRECTORY | os.O_NOFOLLOW
_MOST_REMEMBERED = 20_000
_LONGEST_REMEMBERED = 256


class NeedsTheKernel(Exception):
    """We cannot be sure of this call's result, so it must be followed with ptrace."""


class Lookups:
    """`changeable` are the beginnings of all paths in /usr at which the task may find something new."""

    def __init__(self, listener: Listener, records: RecordWriter, changeable: tuple[bytes, ...]) -> None:
        self._changeable = changeable
        self._remembered: dict[tuple[object, ...], tuple[Touch, int]] = {}  # By the call, with the errno.
        self._listener = listener
        self._records = records
        self._proc_device = os.stat("/proc").st_dev
        self._own_descriptors = os.open("/proc/self/fd", os.O_PATH)

    def answer(self, notification: int, tracee: Tracee, number: int, args: Sequence[int]) -> None:
        """Answer and record one call, or else raise NeedsTheKernel, or Withdrawn, and do neither."""
        watched = calls.LOOKUPS[number]
        flags = watched.flags_in(args)
        name = _name_in(args, watched, tracee)
        if not name:
            if watched.op == b"open":
                raise NeedsTheKernel
            self._listener.let_through(notification)  # It asks about a file that is open already.
            return

        question = (number, flags, None if watched.mode is None else args[watched.mode], name)
        remembered = self._remembered.get(question)
        if remembered is None:
            touch, error = self._look_and_answer(notification, tracee, number, args, name)
            if self._stays_so(name, touch, error):
                self._remembered[question] = (touch, error)
        else:
            touch, error = remembered
            if touch.op == b"stat":
                self._listener.let_through(notification)
            else:
                self._listener.refuse(notification, error)
        self._records.write(touch, tracee.pid, error)

    def _stays_so(self, name: bytes, touch: Touch, error: int) -> bool:
        """Whether the same call would get the same answer, which is no descriptor, for as long as the script runs."""
        if name != touch.path or (touch.op != b"stat" and not error):
            return False
        is_fixed = (name + b"/").startswith(b"/usr/") and not name.startswith(self._changeable)
        return is_fixed and len(name) < _LONGEST_REMEMBERED and len(self._remembered) < _MOST_REMEMBERED

    def _look_and_answer(
        self, notification: int, tracee: Tracee, number: int, args: Sequence[int], name: bytes
    ) -> tuple[Touch, int]:
        """Return what is to be recorded of the call, and its errno or 0."""
        watched = calls.LOOKUPS[number]
        flags = watched.flags_in(args)
        search = 0 if watched.follows_with(flags) else os.O_NOFOLLOW
        touch = Touch(b"stat")
        if watched.op == b"open":
            touch.op = calls.open_op(flags)
            search = flags & _FLAGS_OF_A_SEARCH
        elif number == calls.CHDIR:
            search = os.O_DIRECTORY
        found = _find(tracee, watched.file.descriptor(args), name, search, touch)
        try:
            if touch.op == b"stat":
                error = _inferred_error(found, number, args)
                self._listener.let_through(notification)
            else:
                error = self._open_for_task(notification, found, flags)
        finally:
            if found >= 0:
                os.close(found)
        return touch, error

    def _open_for_task(self, notification: int, found: int, flags: int) -> int:
        """End the task's open with the file that we have found, or as our search ended. Return its errno, or 0."""
        if found < 0:
            self._listener.refuse(notification, -found)
            return -found
        status = os.fstat(found)
        is_plain = S_ISREG(status.st_mode) or S_ISDIR(status.st_mode)  # To open a pipe could block us.
        if not is_plain or status.st_dev == self._proc_device:
            raise NeedsTheKernel
        try:
            opened = os.open(b"%d" % found, flags & 0x7FFFFFFF & ~os.O_NOFOLLOW, dir_fd=self._own_descriptors)
            self._listener.give_away(notification, opened, flags)
        except OSError:
            raise NeedsTheKernel from None
        return 0


def _name_in(args: Sequence[int], watched: calls.WatchedCall, tracee: Tracee) -> bytes:
    assert watched.file.name is not None
    address = args[watched.file.name]
    if not address:
        return b""
    try:
        name = tracee.read_string(address, PATH_MAX)
    except UnreadableArgument:
        raise NeedsTheKernel from None
    if len(name) == PATH_MAX:
        raise NeedsTheKernel
    return name


def _find(tracee: Tracee, folder: int, name: bytes, flags: int, touch: Touch) -> int:
    """Look for a name in one of the task's folders, and put its paths in `touch`. Returns as `kernel.find_file`."""
    if name.startswith(b"/"):
        return _find_from(kernel.AT_FDCWD, name, name, flags, tracee, touch)
    try:
        start = os.open(tracee.link_to(folder), os.O_PATH | os.O_DIRECTORY)
    except OSError:
        raise NeedsTheKernel from None
    try:
        return _find_from(start, name, names.joined(_path_of_ours(start), name), flags, tracee, touch)
    finally:
        os.close(start)


def _find_from(start: int, name: bytes, asked: bytes, flags: int, tracee: Tracee, touch: Touch) -> int:
    spelling = names.tidy(asked)
    if spelling.startswith(b"/proc"):
        raise NeedsTheKernel
    found = kernel.find_file(start, name, flags, kernel.RESOLVE_NO_SYMLINKS)
    stopped_short = found < 0 and b"/.." in spelling  # A link may lie on the rest of the way.
    if found != -errno.ELOOP and not stopped_short:  # The usual case: there is no link on the way.
        path = names.without_steps_back(spelling)
        through_proc = path.startswith(b"/proc")
    else:
        path, through_proc = names.walk(asked, tracee, follow=not flags & os.O_NOFOLLOW)
        found = kernel.find_file(start, name, flags, kernel.RESOLVE_NO_MAGICLINKS)
    try:
        if through_proc or (found < 0 and found not in _PLAIN_FAILURES):
            raise NeedsTheKernel
        if found >= 0 and path != spelling:
            path = _path_of_ours(found)  # A link may have changed since we read it.
    except NeedsTheKernel:
        if found >= 0:
            os.close(found)
        raise
    touch.path = path
    if spelling != path:
        touch.target = spelling
    return found


def _path_of_ours(descriptor: int) -> bytes:
    try:
        path = path_behind(b"/proc/self/fd/%d" % descriptor)
    except OSError:
        raise NeedsTheKernel from None
    if path is None:
        raise NeedsTheKernel
    return path


def _inferred_error(found: int, number: int, args: Sequence[int]) -> int:
    """Return the errno, or 0, with which the kernel is about to end a lookup of the file that we have found."""
    if found < 0:
        return -found
    mode = calls.LOOKUPS[number].mode
    if mode is not None:
        return -kernel.check_access(found, args[mode] & 0x7FFFFFFF)
    if number == calls.CHDIR:
        return -kernel.check_access(found, os.X_OK)
    if number in (calls.READLINK, calls.READLINKAT) and not S_ISLNK(os.fstat(found).st_mode):
        return errno.EINVAL
    return 0
