"""A new file gets its mode from the umask of whoever makes it, so the supervisor takes on that of each task."""

from __future__ import annotations

import os

from .request import Request

_MOST_REMEMBERED = 4096

_by_tracee: dict[object, int] = {}


def take_on(request: Request) -> None:
    tracee = request.tracee
    if tracee not in _by_tracee:
        if len(_by_tracee) == _MOST_REMEMBERED:
            _by_tracee.clear()
        with open(b"/proc/%d/status" % tracee.tid, "rb", buffering=0) as file:
            _, _, after_label = file.read().partition(b"\nUmask:")
        _by_tracee[tracee] = int(after_label.split()[0], 8)
    os.umask(_by_tracee[tracee])


def umask(request: Request) -> None:
    """Let a task change its umask, which other tasks may share."""
    request.on_exit = lambda _: _by_tracee.clear()
