"""The calls that only ask about a file or the machine. Each function returns its call's result."""

from __future__ import annotations

import errno
import os

from safeinstall.trace.builtin.inside.calls import AT_EMPTY_PATH
from safeinstall.trace.builtin.inside.kernel import AT_FDCWD, check_access

from . import kernel, numbers
from .request import Request
from .view import Found

_STAT_SIZE = 144
_STATFS_SIZE = 120
_STATX_SIZE = 256
_UNAME_FIELD_SIZE = 65
_UNAME_FIELDS = 6


def stat(request: Request) -> int:
    found = _look(request)
    kernel.call(numbers.FSTAT, found.require(), kernel.buffer)
    request.write(request.after_file(), kernel.answer(_STAT_SIZE))
    return 0


def statx(request: Request) -> int:
    found = _look(request)
    kernel.call(numbers.STATX, found.require(), b"", AT_EMPTY_PATH, request.integer(3), kernel.buffer)
    request.write(request.args[4], kernel.answer(_STATX_SIZE))
    return 0


def statfs(request: Request) -> int:
    found = _look(request)
    kernel.call(numbers.FSTATFS, found.require(), kernel.buffer)
    request.write(request.after_file(), kernel.answer(_STATFS_SIZE))
    return 0


def access(request: Request) -> int:
    found = _look(request)
    assert request.watched.mode is not None
    mode = request.integer(request.watched.mode)
    result = check_access(found.require(), mode)
    if result == 0 and mode & os.W_OK:
        found.require_writable_content()
    return result


def readlink(request: Request) -> int:
    found = request.find_and_touch(b"stat", request.asked_path(request.watched.file), follow=False)
    found.require()
    room = request.integer(request.place_after_file(2))
    text = request.view.link_text(found.path, request.tracee)
    if text is None or room <= 0:
        raise kernel.failure(errno.EINVAL)
    request.write(request.after_file(), text[:room])
    return min(len(text), room)


def getcwd(request: Request) -> int:
    answer = request.absolute(b".").removesuffix(b"/.") or b"/"
    if len(answer) >= request.args[1]:
        raise kernel.failure(errno.ERANGE)
    request.write(request.args[0], answer + b"\0")
    return len(answer) + 1


def uname(request: Request) -> int:
    """Answer with the name that every sandbox has in place of the machine's."""
    kernel.call(numbers.UNAME, kernel.buffer)
    fields = bytearray(kernel.answer(_UNAME_FIELDS * _UNAME_FIELD_SIZE))
    fields[_UNAME_FIELD_SIZE : 2 * _UNAME_FIELD_SIZE] = b"localhost".ljust(_UNAME_FIELD_SIZE, b"\0")
    request.write(request.args[0], bytes(fields))
    return 0


def _look(request: Request) -> Found:
    """Find the call's file. With no name it asks about one that is open already, and that is not recorded."""
    watched = request.watched
    name = request.name_of(watched.file)
    descriptor = watched.file.descriptor(request.args)
    flags = request.flags
    if not name and flags & AT_EMPTY_PATH:
        return request.open_file(descriptor) if descriptor == AT_FDCWD else request.any_open_file(descriptor)
    return request.find_and_touch(b"stat", request.absolute(name, descriptor), follow=watched.follows_with(flags))
