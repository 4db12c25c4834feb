"""The calls about processes. One that names another goes on only if that is the command's, as its registers say."""

from __future__ import annotations

import errno
import os

from safeinstall.trace.builtin.inside.records import Touch

from . import kernel, numbers
from .request import Request


def on_process(request: Request) -> None:
    """Check a call whose first argument is a process or a thread, or 0 for the caller."""
    _require_process(request, request.integer(0))


def kill(request: Request) -> None:
    target = request.integer(0)
    if target < 0:
        _require_group(request, -target)
    else:
        _require_process(request, target)


def on_priority(request: Request) -> None:
    """Check a call that takes a process, a group or a user, and then which one."""
    kind = request.integer(0)
    if request.number in (numbers.IOPRIO_SET, numbers.IOPRIO_GET):
        kind -= 1  # They count from one.
    target = request.integer(1)
    if kind == os.PRIO_PROCESS:
        _require_process(request, target)
    elif kind == os.PRIO_PGRP:
        _require_group(request, target)
    else:
        raise kernel.failure(errno.EPERM)


def setsid(request: Request) -> None:
    request.touches.append(Touch(b"detach"))


def umask(request: Request) -> None:
    request.on_exit = lambda _: request.tracee.forget_umasks()


def _require_process(request: Request, tid: int) -> None:
    if tid and tid not in request.tracee.peers:
        raise kernel.failure(errno.ESRCH)


def _require_group(request: Request, group: int) -> None:
    """The command has a session of its own, so a group with one of its processes has no other's."""
    if group and not any(_group_of(tid) == group for tid in request.tracee.peers):
        raise kernel.failure(errno.ESRCH)


def _group_of(tid: int) -> int | None:
    try:
        return os.getpgid(tid)
    except ProcessLookupError:
        return None
