"""Noticing a delivered file that names the stage, which is gone once the install has ended.

A script sees every file at its real path. But the kernel's own accounts, such as /proc/self/maps under Landlock or the
table of mounts elsewhere, give the path on the host.
"""

import os
import stat
from collections.abc import Mapping
from functools import cache

from safeinstall.core.spellings import overlapping_blocks
from safeinstall.core.tree import is_plain_path, status_of


def first_to_name(stage: str, files: Mapping[str, str]) -> str | None:
    """Return the first of these files or links that holds the stage's path. Each comes with its place on the host."""
    wanted = os.fsencode(stage)
    is_plain_folder = cache(is_plain_path)
    for path, on_host in files.items():
        if is_plain_folder(os.path.dirname(on_host)) and _holds(on_host, wanted):
            return path
    return None


def _holds(path: str, wanted: bytes) -> bool:
    status = status_of(path)
    if status is None:
        return False
    if stat.S_ISLNK(status.st_mode):
        return wanted in os.fsencode(os.readlink(path))
    if not stat.S_ISREG(status.st_mode) or status.st_size < len(wanted) or not os.access(path, os.R_OK):
        return False
    return any(wanted in block for block in overlapping_blocks(path, overlap=len(wanted)))
