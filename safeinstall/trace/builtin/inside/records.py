"""What the tracer writes, and `reader.py` reads.

Every field of a record ends in a zero byte, which no path or argument can hold. The fields are the kind, the pid, the
errno or 0, the path, the target, how many details follow, and those details. A kind is an event's `op`, or one of
those below.

    exec              the working folder, then each argument
    spawn             the parent's pid
    exit              the wait status
    chmod             the mode
    connect, listen   the socket address, in hexadecimal
    forbidden         the call's ABI and number
"""

from __future__ import annotations

import os

TASKS = b"tasks"  # In place of a pid, it has the number of live threads.
UNREADABLE = b"unreadable"  # The kernel acted on arguments that the tracer could not read.
HALF_MOVED = b"half-moved"  # The tracer could not finish moving the folder at the path.
END = b"end"  # Every task has ended.

FIELDS_BEFORE_DETAILS = 6
TRUNCATED = "…".encode()  # Ends an argument, or a list of them, that was cut short.


class Touch:
    """An event of a call, but for the call's process and result."""

    __slots__ = ("details", "op", "path", "target")

    def __init__(self, op: bytes, path: bytes = b"", target: bytes = b"", details: tuple[bytes, ...] = ()) -> None:
        self.op = op
        self.path = path
        self.target = target
        self.details = details


class RecordWriter:
    """Writes each record at once, so that none is lost when the host ends the sandbox."""

    def __init__(self, pipe: int) -> None:
        self._pipe = pipe

    def write(self, touch: Touch, pid: int, errno: int = 0) -> None:
        details = touch.details
        record = b"%s\0%d\0%d\0%s\0%s\0%d\0" % (touch.op, pid, errno, touch.path, touch.target, len(details))
        if details:
            record += b"\0".join(details) + b"\0"
        while record:
            record = record[os.write(self._pipe, record) :]
