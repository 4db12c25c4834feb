"""The journal of a commit: what it will move where. `commit.py` writes it, and `recovery.py` acts on it."""

import json
import os
import stat
from dataclasses import dataclass
from pathlib import Path

from safeinstall.core.tree import remove_tree, status_of
from safeinstall.errors import StorageError
from safeinstall.files import write_atomically

JOURNAL_VERSION = 1


@dataclass(frozen=True)
class Move:
    """How one real path is replaced, added or removed. The fields and the suffixes are a stored format."""

    target: str
    new: str | None  # Where the new entry waits; None for a removal.
    old: str  # Where the old one is moved to.
    mark: list[int] | None = None  # Tells the new entry from anything that the user puts there after a crash.

    @property
    def old_partial(self) -> str:
        """Where the old entry is copied to, if it cannot be linked or renamed. Recovery never trusts this."""
        return f"{self.old}.part"

    @property
    def old_whole(self) -> str:
        """Where a finished copy of the old entry waits while the target is being deleted."""
        return f"{self.old}.whole"

    @property
    def old_content(self) -> str:
        """Where the old file is kept if the target is rewritten in place."""
        return f"{self.old}.content"

    def is_marked_entry_in_place(self) -> bool:
        """Whether the target is the entry that the commit put there. A folder's content may have changed."""
        if self.new is None or self.mark is None or os.path.lexists(self.new):
            return False
        present = mark_of(self.target)
        # The marks of earlier releases end before the mode.
        return present is not None and present[: len(self.mark)] == self.mark

    def finish_moving_old(self) -> None:
        """Delete a target of which there is a whole copy, and let that copy be the old entry."""
        remove_tree(self.target)
        os.rename(self.old_whole, self.old)


@dataclass(frozen=True)
class Journal:
    """All that recovery must take back or clear away. The fields are a stored format."""

    spares: list[str]  # Our folders beside targets that lie on another mount than the stage.
    folders: list[str]  # Missing parents that we make, outermost first.
    moves: list[Move]

    def write(self, path: Path) -> None:
        document = {
            "version": JOURNAL_VERSION,
            "spares": self.spares,
            "folders": self.folders,
            "moves": [vars(move) for move in self.moves],
        }
        write_atomically(path, json.dumps(document).encode(), mode=0o600, durable=True)


def read_journal(path: Path) -> Journal:
    try:
        document = json.loads(path.read_bytes())
        if document["version"] != JOURNAL_VERSION:
            raise StorageError(
                f"An interrupted install left {path}, in a format of a newer safeinstall.",
                "Run the newer safeinstall once in that project, to put it back in order.",
            )
        moves = [Move(**move) for move in document["moves"]]
        return Journal(document["spares"], document["folders"], moves)
    except (ValueError, KeyError, TypeError) as error:
        raise StorageError(
            f"An interrupted install left {path}, which is damaged.",
            "Delete it, then delete node_modules and install again.",
        ) from error


def mark_of(path: str) -> list[int] | None:
    """Return numbers that identify the entry at `path` and survive a rename, or None if there is no entry."""
    status = status_of(path)
    if status is None:
        return None
    if stat.S_ISDIR(status.st_mode):
        return [status.st_ino]
    return [status.st_ino, status.st_size, status.st_mtime_ns, status.st_mode]
