"""Looking packages up in the local index of known malware."""

import json
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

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
_NAMES_PER_QUERY = 500  # Older versions of SQLite take at most 999 parameters.


def index_path() -> Path:
    return data_dir() / "advisories.sqlite"


def storable(text: str) -> str:
    """Return `text` as SQLite will take it. JSON can carry half of a surrogate pair, which SQLite refuses."""
    return text.encode(errors="replace").decode()


class _MalwareListing(NamedTuple):
    """What one advisory says about one package."""

    id: str
    summary: str
    affected: Affected


@dataclass(frozen=True, slots=True)
class Advisories:
    """The index of known malware that `safeinstall advisories update` builds."""

    path: Path
    built: float  # Epoch seconds.
    records: int

    @classmethod
    def open(cls) -> "Advisories | None":
        """Return the index, or None if none has been built."""
        path = index_path()
        try:
            path.stat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise _unreadable(path, error) from error
        with _reading(path) as index:
            (index_format,) = index.execute("PRAGMA user_version").fetchone()
            if index_format > FORMAT:
                raise StorageError(
                    f"The malware index {path} was built by a newer safeinstall.",
                    "Upgrade safeinstall, or run `safeinstall advisories update` with this one.",
                )
            built, records = index.execute("SELECT built, records FROM about").fetchone()
            return cls(path, float(built), int(records))

    def stale(self, now: float) -> bool:
        """Whether the index is old enough to warn about."""
        return now - self.built > STALE_AFTER

    def check(self, packages: Sequence[Package]) -> list[Finding]:
        """Return one finding for each registry package that a record names. Other packages' names prove nothing."""
        from_registry = [package for package in packages if package.source == "registry"]
        names = [storable(package.name) for package in from_registry]
        listings = self._look_up(names)

        findings = []
        for name, package in zip(names, from_registry, strict=True):
            matching = []
            for listing in listings.get(name, ()):
                if listing.affected.covers(package.version):
                    matching.append(listing)
            if matching:
                findings.append(_malware_finding(package, matching))
        return findings

    def _look_up(self, names: list[str]) -> dict[str, list[_MalwareListing]]:
        """Return the listings of each name that has any, in order of id."""
        distinct_names = list(dict.fromkeys(names))
        listings: dict[str, list[_MalwareListing]] = {}
        with _reading(self.path) as index:
            for start in range(0, len(distinct_names), _NAMES_PER_QUERY):
                batch = distinct_names[start : start + _NAMES_PER_QUERY]
                query = _LOOK_UP.format(",".join("?" * len(batch)))
                for name, advisory_id, summary, affected_json in index.execute(query, batch):
                    affected = Affected(*json.loads(affected_json))
                    listings.setdefault(name, []).append(_MalwareListing(advisory_id, summary, affected))
        return listings


def _malware_finding(package: Package, listings: list[_MalwareListing]) -> Finding:
    """Return a finding that cites every listing's id, and summarises and links to the first."""
    first = listings[0]
    citation = ", ".join(listing.id for listing in listings)
    if first.summary:
        citation += f": {first.summary}"
    return Finding(
        rule="known-malware",
        action="block",
        message=f"is known malware ({citation}); see https://osv.dev/vulnerability/{first.id}",
        package=package,
        subject=first.id,
        grant=Grant("trust", "advisories"),
        remedy="Remove it, or choose a version that the record does not name. "
        "If the public registry's package was ever installed without safeinstall, "
        "treat that machine's secrets as stolen.",
    )


@contextmanager
def _reading(path: Path) -> Iterator["sqlite3.Connection"]:
    """Open the index, and turn any sign of damage inside the block into a StorageError."""
    import sqlite3

    try:
        # An index is replaced whole and never edited, so readers need no locks.
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro&immutable=1", uri=True)) as index:
            yield index
    except (sqlite3.Error, ValueError, TypeError) as error:
        raise _unreadable(path, error) from error


def _unreadable(path: Path, error: Exception) -> StorageError:
    remedy = "Run `safeinstall advisories update` to rebuild it."
    return StorageError(f"The malware index {path} cannot be read: {error}.", remedy)
