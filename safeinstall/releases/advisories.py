"""Looking packages up in the local index of known malware."""

import json
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING

from safeinstall.dirs import data_dir
from safeinstall.errors import StorageError
from safeinstall.policy.findings import Finding, Grant, Package
from safeinstall.releases.cooldown import DAY
from safeinstall.releases.osv import Affected

if TYPE_CHECKING:
    import sqlite3

FORMAT = 1
STALE_AFTER = 7 * DAY
SCHEMA = f"""
PRAGMA user_version = {FORMAT};
CREATE TABLE about (built REAL, records INTEGER);
CREATE TABLE malware (name TEXT, id TEXT, summary TEXT, affected TEXT, PRIMARY KEY (name, id)) WITHOUT ROWID;
"""
_LOOK_UP = "SELECT name, id, summary, affected FROM malware WHERE name IN ({}) ORDER BY name, id"
_BATCH = 500  # Older versions of SQLite take at most 999 parameters.
_REBUILD = "Run `safeinstall advisories update` to rebuild it."


def index_path() -> Path:
    return data_dir() / "advisories.sqlite"


def storable(text: str) -> str:
    """JSON can carry half of a surrogate pair, which SQLite refuses."""
    return text.encode(errors="replace").decode()


@dataclass(frozen=True, slots=True)
class Advisories:
    path: Path
    built: float
    records: int

    @classmethod
    def open(cls) -> "Advisories | None":
        """The index, or None if none has been built."""
        path = index_path()
        try:
            path.stat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise _unreadable(path, error) from error
        with _reading(path) as index:
            if index.execute("PRAGMA user_version").fetchone()[0] > FORMAT:
                raise StorageError(
                    f"The malware index {path} was built by a newer safeinstall.",
                    "Upgrade safeinstall, or run `safeinstall advisories update` with this one.",
                )
            built, records = index.execute("SELECT built, records FROM about").fetchone()
            return cls(path, float(built), int(records))

    def stale(self, now: float) -> bool:
        return now - self.built > STALE_AFTER

    def check(self, packages: Sequence[Package]) -> list[Finding]:
        """One finding for each registry package that a record names. Other packages' names prove nothing."""
        candidates = [(storable(p.name), p) for p in packages if p.source == "registry"]
        listed: dict[str, list[tuple[str, str, Affected]]] = {}
        with _reading(self.path) as index:
            for start in range(0, len(candidates), _BATCH):
                names = [name for name, _ in candidates[start : start + _BATCH]]
                rows = index.execute(_LOOK_UP.format(",".join("?" * len(names))), names)
                for name, records in groupby(rows, itemgetter(0)):
                    listed[name] = [(row[1], row[2], Affected(*json.loads(row[3]))) for row in records]
        findings = []
        for name, package in candidates:
            if matches := [record for record in listed.get(name, ()) if record[2].covers(package.version)]:
                findings.append(_finding(package, [record[0] for record in matches], matches[0][1]))
        return findings


def _finding(package: Package, ids: list[str], summary: str) -> Finding:
    cited = f"{', '.join(ids)}: {summary}" if summary else ", ".join(ids)
    return Finding(
        rule="known-malware",
        action="block",
        message=f"is known malware ({cited}); see https://osv.dev/vulnerability/{ids[0]}",
        package=package,
        subject=ids[0],
        grant=Grant("trust", "advisories"),
        remedy="Remove it, or choose a version that the record does not name. "
        "If it was ever installed without safeinstall, treat that machine's secrets as stolen.",
    )


@contextmanager
def _reading(path: Path) -> Iterator["sqlite3.Connection"]:
    import sqlite3

    try:
        # An index is replaced whole and never edited, so readers need no locks.
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro&immutable=1", uri=True)) as index:
            yield index
    except (sqlite3.Error, ValueError, TypeError) as error:
        raise _unreadable(path, error) from error


def _unreadable(path: Path, error: Exception) -> StorageError:
    return StorageError(f"The malware index {path} cannot be read: {error}.", _REBUILD)
