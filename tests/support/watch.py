"""What a file watcher hears."""

import ctypes
import os
import struct
from pathlib import Path

# IN_MODIFY, IN_ATTRIB, IN_CLOSE_WRITE, IN_MOVED_FROM, IN_MOVED_TO, IN_CREATE, IN_DELETE, IN_DELETE_SELF, IN_MOVE_SELF
_CHANGES = 0xFCE
_IN_DONT_FOLLOW = 0x2000000
_LARGEST_QUEUE = 8 << 20
_HEADER = struct.Struct("iIII")


def woken_by(action, top: Path) -> set[str]:
    """Watch `top` and every file and folder below it with inotify. Return the paths heard of while `action` ran."""
    libc = ctypes.CDLL(None, use_errno=True)
    with open(libc.inotify_init1(os.O_NONBLOCK), "rb", buffering=0) as stream:
        paths = {}
        for path in (top, *top.rglob("*")):
            watch = libc.inotify_add_watch(stream.fileno(), bytes(path), _CHANGES | _IN_DONT_FOLLOW)
            assert watch >= 0, os.strerror(ctypes.get_errno())
            paths[watch] = path
        action()
        data = stream.read(_LARGEST_QUEUE) or b""
    woken = set()
    while data:
        watch, _, _, length = _HEADER.unpack_from(data)
        name = data[_HEADER.size :][:length].rstrip(b"\0")
        woken.add(str((paths[watch] / os.fsdecode(name)).relative_to(top)))
        data = data[_HEADER.size + length :]
    return woken
