"""Reading the small text files that hook installers write, or take their settings from."""

import os

from safeinstall.core.tree import is_plain_file

_LARGEST = 1 << 20


def text_of(path: str | None) -> str | None:
    """Return all that a small, plain file holds, or None for anything else. No byte is lost or changed."""
    if path is None or not is_plain_file(path) or os.path.getsize(path) > _LARGEST:
        return None
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return None
