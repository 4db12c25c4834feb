"""One traced thread, and what can be read of it: its memory, its working folder and its descriptors."""

from __future__ import annotations

import os

from . import kernel

PATH_MAX = 4096

_DELETED = b" (deleted)"  # What the kernel adds to the path of a file that has lost its name.
_USUAL_LENGTH = 256  # Most strings end within this.


class UnreadableArgument(Exception):
    """We cannot tell what a call names. That is an error, unless the kernel cannot tell either."""


class Tracee:
    """A thread. The first thread of a process has the process's id."""

    __slots__ = ("peers", "pid", "tid")

    def __init__(self, tid: int, pid: int, peers: dict[int, Tracee]) -> None:
        self.tid = tid
        self.pid = pid
        self.peers = peers  # All live threads by id, this one included.

    def read_within_page(self, address: int, most: int) -> bytes:
        """Return up to `most` bytes of its memory, as far as the end of their page. Empty if they cannot be read."""
        return kernel.read_within_page(self.tid, address, most)

    def read(self, address: int, size: int) -> bytes:
        data = b""
        while len(data) < size:
            part = self.read_within_page(address + len(data), size - len(data))
            if not part:
                raise UnreadableArgument
            data += part
        return data

    def read_string(self, address: int, most: int = PATH_MAX - 1) -> bytes:
        """Return the string at an address, or else its first `most` bytes."""
        text = b""
        size = _USUAL_LENGTH
        while len(text) < most:
            part = self.read_within_page(address + len(text), size)
            if not part:
                raise UnreadableArgument
            before, zero, _ = part.partition(b"\0")
            text += before
            if zero:
                break
            size = kernel.PAGE_SIZE
        return text[:most]

    def link_to(self, descriptor: int) -> bytes:
        """Return the link in /proc for one of its descriptors, or for its working folder."""
        if descriptor == kernel.AT_FDCWD:
            return b"/proc/%d/cwd" % self.tid
        return b"/proc/%d/fd/%d" % (self.tid, descriptor)

    def path_of(self, descriptor: int) -> bytes:
        """Return where a descriptor leads. A pipe or a socket has no path but its link."""
        try:
            path = path_behind(self.link_to(descriptor))
        except OSError:
            raise UnreadableArgument from None
        return path or b"/proc/self/fd/%d" % descriptor


def path_behind(link: bytes) -> bytes | None:
    """Return the path that the kernel gives for an open file's link in /proc, or None for a pipe or the like."""
    path = os.readlink(link)
    if not path.startswith(b"/"):
        return None
    if path.endswith(_DELETED) and not _is_same_file(link, path):  # A real name may end so too.
        return path[: -len(_DELETED)]
    return path


def _is_same_file(link: bytes, path: bytes) -> bool:
    try:
        return os.path.samestat(os.stat(link), os.lstat(path))
    except OSError:
        return False


def as_descriptor(argument: int) -> int:
    """Return a register as the kernel takes it for a descriptor: its lower half, with a sign."""
    low = argument & 0xFFFFFFFF
    if low & 0x80000000:
        return low - (1 << 32)
    return low
