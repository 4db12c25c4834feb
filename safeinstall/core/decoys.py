"""Made-up secrets and stand-in programs, which show who goes looking for the real ones."""

import os
import stat
from collections.abc import Iterable

from safeinstall.core.spellings import Spellings, encoded
from safeinstall.policy.knowledge import knowledge

_MARK_BYTES = 12


class Decoys:
    """One install's made-up secrets. All hold the same random mark, so finding the mark shows that one was taken."""

    def __init__(self) -> None:
        self._mark = os.urandom(_MARK_BYTES).hex()
        self._spellings = Spellings([self._mark])

    def fill(self, template: str) -> str:
        """Return `template` with the mark in place of each `{}`."""
        return template.replace("{}", self._mark)

    def variables(self) -> dict[str, str]:
        """Return the decoy environment variables."""
        return {name: self.fill(template) for name, template in knowledge().decoy_variables.items()}

    def in_text(self, text: str) -> bool:
        """Whether `text` holds the mark, plain or encoded."""
        return self._spellings.are_in(encoded(text))

    def in_file(self, path: str) -> bool:
        """Whether `path` is a plain file that holds the mark, plain or encoded."""
        status = os.lstat(path)
        if not stat.S_ISREG(status.st_mode) or status.st_size == 0:
            return False
        return self._spellings.are_in_file(path)


def write_fake_programs(folder: str, names: Iterable[str]) -> None:
    """Write a program of each name into `folder`. Each only fails: running one is what shows in the trace."""
    for name in names:
        descriptor = os.open(f"{folder}/{name}", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o755)
        with open(descriptor, "w") as file:
            file.write(f"#!/bin/sh\necho '{name}: not available in the safeinstall sandbox' >&2\nexit 127\n")
