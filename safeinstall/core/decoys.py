"""Made-up secrets and stand-in programs, which show who goes looking for the real ones."""

import base64
import os
import stat
from collections.abc import Iterable

from safeinstall.policy.knowledge import knowledge

_MARK_BYTES = 12


class Decoys:
    def __init__(self) -> None:
        self._mark = os.urandom(_MARK_BYTES).hex()
        plain = self._mark.encode()
        # Base64 spells it three ways, by where it starts. The ends depend on its neighbours, so are left off.
        encoded = [base64.b64encode(b"-" * offset + plain)[4:-4] for offset in range(3)]
        self._spellings = [plain, plain.upper(), plain.hex().encode(), *encoded]

    def fill(self, template: str) -> str:
        return template.replace("{}", self._mark)

    def variables(self) -> dict[str, str]:
        return {name: self.fill(template) for name, template in knowledge().decoy_variables.items()}

    def in_text(self, text: str) -> bool:
        data = text.encode(errors="replace")
        return any(spelling in data for spelling in self._spellings)

    def in_file(self, path: str) -> bool:
        status = os.lstat(path)
        if not stat.S_ISREG(status.st_mode) or not status.st_size:
            return False
        overlap = max(map(len, self._spellings))
        with open(path, "rb", buffering=0) as file:
            tail = b""
            while block := file.read(1 << 20):
                window = tail + block
                if any(spelling in window for spelling in self._spellings):
                    return True
                tail = window[-overlap:]
        return False


def write_stand_ins(folder: str, names: Iterable[str]) -> None:
    """Each does nothing. Running one is what shows in the trace."""
    for name in names:
        with open(os.open(f"{folder}/{name}", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o755), "w") as file:
            file.write(f"#!/bin/sh\necho '{name}: not available in the safeinstall sandbox' >&2\nexit 127\n")
