"""What we keep for each project, and whether that project still exists.

All of it is named by the project's key, which is a hash of its path. Its lock file says which path, on which disk.
"""

import contextlib
import json
import os
from dataclasses import dataclass
from pathlib import Path

from safeinstall.core.tree import mount_point_of, status_of
from safeinstall.dirs import cache_dir, state_dir


def locks_folder() -> Path:
    return state_dir() / "locks"


def journals_folder() -> Path:
    # Never inside the project: a journal says what to move where, so must not be something a package can plant.
    return state_dir() / "journals"


def journals_of(key: str) -> list[Path]:
    return list(journals_folder().glob(f"{key}-*.json"))


def made_modules_note(key: str) -> Path:
    """Return the empty file that exists while the project has a node_modules that we made just to hold a stage."""
    return state_dir() / "made-modules" / key


def caches_of(key: str) -> list[Path]:
    """Return the project's cache of each package manager, and its last run, whose name is a longer hash."""
    return [*cache_dir().glob(f"*/{key}"), *state_dir().glob(f"reports/{key}*.json")]


@dataclass(frozen=True)
class Whereabouts:
    """Where a project was at its last install. The fields are a stored format."""

    root: str
    mount_point: str
    volume: int  # The id of the file system there.

    def is_deleted(self) -> bool:
        """Whether the folder is gone from a disk that is still there. An unmounted project is not deleted."""
        return status_of(self.root) is None and self == _whereabouts_of(self.root)


def _whereabouts_of(root: str) -> Whereabouts:
    mount_point = mount_point_of(root)
    return Whereabouts(root, mount_point, os.statvfs(mount_point).f_fsid)


def note_whereabouts(lock_file: Path, root: str) -> None:
    """Write into the lock file, which the caller holds, where its project is."""
    with contextlib.suppress(OSError):  # Without it, the project's files are only pruned later.
        lock_file.write_text(json.dumps(vars(_whereabouts_of(root))))


def read_whereabouts(lock_file: Path) -> Whereabouts | None:
    """Return what a lock file says, or None if it says nothing, as those of earlier releases do."""
    try:
        return Whereabouts(**json.loads(lock_file.read_bytes()))
    except (ValueError, TypeError):
        return None
