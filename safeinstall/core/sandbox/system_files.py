"""Facts about the files of the host's system: what each holds, and which names lead to it."""

import contextlib
import hashlib
import os
import re
import stat
from collections import defaultdict
from collections.abc import Iterable

from safeinstall.core.tree import describe, status_of

_HEAD = 256 << 10  # Bytes. An ELF file has its notes at the start.
# The note in which a linker records a hash of all that it wrote: three little-endian numbers, and its owner.
_BUILD_ID_NOTE = re.compile(rb"\x04\0\0\0[\x08-\x40]\0\0\0\x03\0\0\0GNU\0")


def content_mark(path: str) -> str:
    """Return a text that changes with an entry's content or mode, and not when it is only unpacked again.

    Node and a compiler are too large to hash in every install. For such a file, the start with its build ID stands in.
    """
    status = status_of(path)
    if status is None or not stat.S_ISREG(status.st_mode):
        return describe(path)
    try:
        content = _content_hash(path)
    except OSError:
        content = str(status.st_mtime_ns)  # A program may be there to run, but not to read.
    return f"{status.st_mode:o} {status.st_size} {content}"


def _content_hash(path: str) -> str:
    with open(path, "rb") as file:
        head = file.read(_HEAD)
        hashed = hashlib.sha256(head)
        has_build_id = head.startswith(b"\x7fELF") and _BUILD_ID_NOTE.search(head) is not None
        if not has_build_id:
            while chunk := file.read(_HEAD):
                hashed.update(chunk)
    return hashed.hexdigest()


class ProgramNames:
    """The names in some folders of programs, by the file that each leads to through links of either kind."""

    def __init__(self, folders: Iterable[str]) -> None:
        self._names: dict[tuple[int, int], set[str]] = defaultdict(set)
        for folder in folders:
            with contextlib.suppress(OSError):
                self._add_folder(folder)

    def _add_folder(self, folder: str) -> None:
        for name in os.listdir(folder):
            inode = _inode_of(f"{folder}/{name}")
            if inode is not None:
                self._names[inode].add(name)

    def of(self, file: str) -> frozenset[str]:
        """Return each name that leads to `file`."""
        inode = _inode_of(file)
        if inode is None:
            return frozenset()
        return frozenset(self._names.get(inode, ()))


def _inode_of(path: str) -> tuple[int, int] | None:
    """Return the device and number of the file that `path` leads to, or None if it leads nowhere."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino
