"""Building the index of known malware."""

import json
import os
import sqlite3
import time
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from safeinstall.errors import StorageError
from safeinstall.locks import FileLock
from safeinstall.releases.advisories import SCHEMA, index_path, storable
from safeinstall.releases.advisory_source import DEFAULT_SOURCE, KEPT, BuildProgress, read_source
from safeinstall.releases.osv import ECOSYSTEM, Advisory

_MAX_SUMMARY_LENGTH = 200


def build_index(source: str | None, progress: BuildProgress) -> int:
    """Build the index from `source`, or from OSV's own zip. Returns how many records it holds.

    The old index stays until the new one is whole.
    """
    if source is None:
        source = DEFAULT_SOURCE
    path = index_path()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock"), create=True):
            advisories = read_source(source, path.parent, progress)
            return _replace_index(path, advisories)
    except (OSError, sqlite3.Error) as error:
        remedy = f"{KEPT} Check the free space and permissions there, and retry."
        raise StorageError(f"Cannot write the malware index in {path.parent}: {error}.", remedy) from error


def _replace_index(path: Path, advisories: Iterable[Advisory]) -> int:
    """Write a draft beside `path`, and move it into place. Returns how many records it holds."""
    draft = path.with_suffix(".new")  # One name, under a lock, so that a killed build leaves nothing for long.
    try:
        draft.unlink(missing_ok=True)
        count = _write_draft(draft, advisories)
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    return count


def _write_draft(draft: Path, advisories: Iterable[Advisory]) -> int:
    """Write the advisories that have not been withdrawn, and return how many those are."""
    read = 0
    written = 0
    with closing(sqlite3.connect(draft)) as index:
        # A draft that fails is thrown away, so it needs no journal.
        index.executescript(f"PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; {SCHEMA}")
        for advisory in advisories:
            read += 1
            if not advisory.withdrawn:
                _insert(index, advisory)
                written += 1
        if read == 0:
            raise StorageError(f"The source has no MAL- records for {ECOSYSTEM}.", f"{KEPT} Check the source.")
        index.execute("INSERT INTO about VALUES (?, ?)", (time.time(), written))
        index.commit()
    return written


def _insert(index: sqlite3.Connection, advisory: Advisory) -> None:
    """Add one row for each package that the advisory names."""
    advisory_id = storable(advisory.id)
    summary = storable(advisory.summary[:_MAX_SUMMARY_LENGTH])
    for name, affected in advisory.packages.items():
        affected_json = json.dumps(affected, separators=(",", ":"))
        row = (storable(name), advisory_id, summary, affected_json)
        index.execute("INSERT OR REPLACE INTO malware VALUES (?, ?, ?, ?)", row)
