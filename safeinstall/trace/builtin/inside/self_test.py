"""Trying the tracer on a few calls whose records we know, to find whether this kernel and sandbox let it work."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import errno
import os

from . import records
from .start import supervise

_PATIENCE_SECONDS = 20
_MISSING = b"/dev/null/missing"
# The kind, errno and path of each. Each is found in another way.
_EXPECTED = [
    (b"stat", errno.ENOTDIR, _MISSING),  # By our own lookup.
    (b"list", 0, b"/"),  # By opening it for the task.
    (b"stat", 0, b"/proc/self/status"),  # By having the task make its call again.
    (b"mkdir", errno.EEXIST, b"/dev"),  # By ptrace alone.
    (b"exit", 0, b""),
    (records.TASKS, 0, b""),
    (records.END, 0, b""),
]


def problem() -> str:
    """Return why the tracer cannot work here, or nothing if it can."""
    reading, writing = os.pipe()
    tester = os.fork()
    if tester == 0:
        _run_test(writing)
    os.close(writing)
    _, status = os.waitpid(tester, 0)
    with open(reading, "rb") as pipe:
        output = pipe.read()
    if os.WIFSIGNALED(status):
        return f"its self-test was ended by signal {os.WTERMSIG(status)}"
    if os.WEXITSTATUS(status):
        return output.rpartition(b"\0")[2].decode(errors="replace")
    if _summary(output) != _EXPECTED:
        return "its self-test gave the wrong events"
    return ""


def _run_test(pipe: int) -> None:
    try:
        _signal.alarm(_PATIENCE_SECONDS)
        if supervise(_make_known_calls, pipe, (), from_exec=False):
            raise OSError("the calls of its self-test gave the wrong results")
        os._exit(0)
    except BaseException as error:
        os.write(pipe, (getattr(error, "strerror", None) or str(error) or "it failed").encode(errors="replace"))
    finally:
        os._exit(1)


def _make_known_calls() -> None:
    if os.access(_MISSING, os.F_OK):
        os._exit(1)
    os.fchdir(os.open("/", os.O_RDONLY | os.O_DIRECTORY))
    os.stat("/proc/self/status")
    try:
        os.mkdir("dev")
    except FileExistsError:
        return
    os._exit(1)


def _summary(output: bytes) -> list[tuple[bytes, int, bytes]]:
    fields = output.split(b"\0")
    summary = []
    while len(fields) > records.FIELDS_BEFORE_DETAILS:
        kind, _, error, path, _, details = fields[: records.FIELDS_BEFORE_DETAILS]
        summary.append((kind, int(error), path))
        del fields[: records.FIELDS_BEFORE_DETAILS + int(details)]
    return summary
