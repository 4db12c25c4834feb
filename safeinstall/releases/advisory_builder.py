"""Building the index of known malware."""

import fcntl
import json
import os
import sqlite3
import time
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from safeinstall.errors import StorageError
from safeinstall.releases.advisories import SCHEMA, index_path, storable
from safeinstall.releases.advisory_source import DEFAULT_SOURCE, KEPT, Progress, read_source
from safeinstall.releases.osv import Record

_MAX_SUMMARY = 200


def build_index(source: str | None, progress: Progress) -> int:
    """Replace the index, once the new one is whole. Returns how many records it holds."""
    path = index_path()
    draft = path.with_suffix(".new")  # One name, under a lock, so that a killed build leaves nothing for long.
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            try:
                draft.unlink(missing_ok=True)
                records = read_source(DEFAULT_SOURCE if source is None else source, path.parent, progress)
                count = _write(draft, records)
                with draft.open("rb") as file:
                    os.fsync(file.fileno())
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
    except (OSError, sqlite3.Error) as error:
        remedy = f"{KEPT} Check the free space and permissions there, and retry."
        raise StorageError(f"Cannot write the malware index in {path.parent}: {error}.", remedy) from error
    return count


def _write(draft: Path, records: Iterable[Record]) -> int:
    seen = live = 0
    with closing(sqlite3.connect(draft)) as index:
        # A draft that fails is thrown away, so it needs no journal.
        index.executescript(f"PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; {SCHEMA}")
        for record in records:
            seen += 1
            if not record.withdrawn:
                live += 1
                index.executemany("INSERT OR REPLACE INTO malware VALUES (?, ?, ?, ?)", _rows(record))
        if not seen:
            raise StorageError("The source has no MAL- records for npm.", f"{KEPT} Check the source.")
        index.execute("INSERT INTO about VALUES (?, ?)", (time.time(), live))
        index.commit()
    return live


def _rows(record: Record) -> list[tuple[str, ...]]:
    cited = storable(record.id), storable(record.summary[:_MAX_SUMMARY])
    return [
        (storable(name), *cited, json.dumps(affected, separators=(",", ":")))
        for name, affected in record.packages.items()
    ]
