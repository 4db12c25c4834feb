"""The kernel's notices of changes in a set of folders: inotify."""

import contextlib
import ctypes
import os
import struct
from typing import NamedTuple

_MODIFY, _ATTRIB, _CLOSE_WRITE = 0x2, 0x4, 0x8
_COMES_OR_GOES = 0x40 | 0x80 | 0x100 | 0x200  # Moved away, moved here, made, deleted.
_OVERFLOW = 0x4000
_ONLY_A_FOLDER, _NO_LINK = 0x1000000, 0x2000000
_WANTED = _MODIFY | _ATTRIB | _CLOSE_WRITE | _COMES_OR_GOES | _ONLY_A_FOLDER | _NO_LINK
_HEADER = struct.Struct("iI4xI")  # The watch, what happened, and the length of the name that follows.
_BYTES_AT_ONCE = 1 << 20


class Notice(NamedTuple):
    path: str
    may_be_replaced: bool  # If it is a folder, nothing is known of what is in it now.


class ChangeNotices:
    """A user may have only so many watches. Past that, and after too many changes at once, nothing is known."""

    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None)
        self._folders: dict[int, str] = {}
        descriptor = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self._queue = os.fdopen(descriptor, "rb", buffering=0) if descriptor >= 0 else None

    def watch(self, folder: str) -> None:
        """Hear of changes to the entries of a folder. Call it before listing that, and again if it has moved."""
        if self._queue is None:
            return
        number = self._libc.inotify_add_watch(self._queue.fileno(), os.fsencode(folder), _WANTED)
        if number < 0:
            self.close()
        else:
            self._folders[number] = folder

    def take(self) -> set[Notice] | None:
        """Return what has changed since the last call, or None if anything may have."""
        if self._queue is None:
            return None
        notices = set()
        is_whole = True
        while data := self._queue.read(_BYTES_AT_ONCE):
            position = 0
            while position < len(data):
                number, what, length = _HEADER.unpack_from(data, position)
                position += _HEADER.size + length
                name = os.fsdecode(data[position - length : position].rstrip(b"\0"))
                if what & _OVERFLOW:
                    is_whole = False
                elif name:
                    notices.add(Notice(f"{self._folders[number]}/{name}", bool(what & _COMES_OR_GOES)))
        return notices if is_whole else None

    def close(self) -> None:
        if self._queue:
            with contextlib.suppress(OSError):
                self._queue.close()
        self._queue = None
