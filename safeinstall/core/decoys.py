"""Made-up secrets and stand-in programs, which show who goes looking for the real ones."""

import base64
import os
import stat
from collections.abc import Iterable

from safeinstall.policy.knowledge import knowledge

_MARK_BYTES = 12
_BLOCK_BYTES = 1 << 20


class Decoys:
    """One install's made-up secrets. All hold the same random mark, so finding the mark shows that one was taken."""

    def __init__(self) -> None:
        self._mark = os.urandom(_MARK_BYTES).hex()
        self._spellings = _spellings_of(self._mark.encode())

    def fill(self, template: str) -> str:
        """Return `template` with the mark in place of each `{}`."""
        return template.replace("{}", self._mark)

    def variables(self) -> dict[str, str]:
        """Return the decoy environment variables."""
        return {name: self.fill(template) for name, template in knowledge().decoy_variables.items()}

    def in_text(self, text: str) -> bool:
        """Whether `text` holds the mark, plain or encoded."""
        return self._in_bytes(text.encode(errors="replace"))

    def in_file(self, path: str) -> bool:
        """Whether `path` is a plain file that holds the mark, plain or encoded."""
        status = os.lstat(path)
        if not stat.S_ISREG(status.st_mode) or status.st_size == 0:
            return False
        overlap = max(map(len, self._spellings))  # The mark may lie across two blocks.
        tail = b""
        with open(path, "rb", buffering=0) as file:
            while block := file.read(_BLOCK_BYTES):
                window = tail + block
                if self._in_bytes(window):
                    return True
                tail = window[-overlap:]
        return False

    def _in_bytes(self, data: bytes) -> bool:
        return any(spelling in data for spelling in self._spellings)


def _spellings_of(mark: bytes) -> list[bytes]:
    """Return the mark as it is, in upper case, in hexadecimal and in Base64."""
    spellings = [mark, mark.upper(), mark.hex().encode()]
    # Base64 spells it three ways, by where it starts. The ends depend on its neighbours, so are left off.
    for offset in range(3):
        encoded = base64.b64encode(b"-" * offset + mark)
        spellings.append(encoded[4:-4])
    return spellings


def write_fake_programs(folder: str, names: Iterable[str]) -> None:
    """Write a program of each name into `folder`. Each only fails: running one is what shows in the trace."""
    for name in names:
        descriptor = os.open(f"{folder}/{name}", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o755)
        with open(descriptor, "w") as file:
            file.write(f"#!/bin/sh\necho '{name}: not available in the safeinstall sandbox' >&2\nexit 127\n")
