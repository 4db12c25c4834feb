"""The index of a pnpm store, which lists each package's files. An entry is copied as it is, and never understood."""

import base64
import contextlib
import os
import re
import sqlite3
from pathlib import Path

from safeinstall.files import write_atomically
from safeinstall.managers.stubbed.lockfile import LockedPackage

_BASE64_DIGEST = re.compile(rb'"sha512-([\w+/]{86}==)"')
_HEX_DIGEST = re.compile(rb"[0-9a-f]{128}")
_SCHEMA = "CREATE TABLE IF NOT EXISTS package_index (key TEXT PRIMARY KEY, data BLOB NOT NULL) WITHOUT ROWID"
_PATIENCE_SECONDS = 30


class FileIndex:
    """The index of a store of version 10: a JSON file for each package."""

    def __init__(self, store: str) -> None:
        self._store = store

    def close(self) -> None:
        """Nothing is held open."""

    def has(self, package: LockedPackage) -> bool:
        return os.path.isfile(self._path(package))

    def read(self, package: LockedPackage) -> bytes | None:
        try:
            return Path(self._path(package)).read_bytes()
        except (OSError, ValueError):
            return None

    def write(self, package: LockedPackage, entry: bytes) -> None:
        write_atomically(Path(self._path(package)), entry)

    def digests_in(self, entry: bytes) -> list[str]:
        return [base64.b64decode(digest).hex() for digest in _BASE64_DIGEST.findall(entry)]

    def _path(self, package: LockedPackage) -> str:
        try:
            digest = base64.b64decode(package.integrity.partition("-")[2]).hex()[:64]
        except ValueError:
            digest = ""
        name = re.sub(r'[\\/:*?"<>|]', "+", f"{package.name}@{package.version}")
        return f"{self._store}/index/{digest[:2]}/{digest[2:]}-{name}.json"


class DatabaseIndex:
    """The index of a store of version 11: a row for each package."""

    def __init__(self, store: str) -> None:
        self._file = Path(store, "index.db")
        self._reading: sqlite3.Connection | None = None
        self._new: list[tuple[str, bytes]] = []

    def close(self) -> None:
        """Write the new rows."""
        if self._reading:
            self._reading.close()
        if self._new:
            with contextlib.closing(sqlite3.connect(self._file, timeout=_PATIENCE_SECONDS)) as database, database:
                database.execute(_SCHEMA)
                database.executemany("INSERT OR IGNORE INTO package_index VALUES (?, ?)", self._new)

    def has(self, package: LockedPackage) -> bool:
        return self.read(package) is not None

    def read(self, package: LockedPackage) -> bytes | None:
        try:
            if self._reading is None:
                # Unless a log is there already, SQLite would make files beside the database just to read it.
                mode = "mode=ro" if os.path.exists(f"{self._file}-wal") else "immutable=1&mode=ro"
                self._reading = sqlite3.connect(f"{self._file.as_uri()}?{mode}", uri=True, timeout=_PATIENCE_SECONDS)
            row = self._reading.execute("SELECT data FROM package_index WHERE key = ?", [_key(package)]).fetchone()
        except sqlite3.Error:
            return None
        return bytes(row[0]) if row else None

    def write(self, package: LockedPackage, entry: bytes) -> None:
        self._new.append((_key(package), entry))

    def digests_in(self, entry: bytes) -> list[str]:
        return [digest.decode() for digest in _HEX_DIGEST.findall(entry)]


def _key(package: LockedPackage) -> str:
    return f"{package.integrity}\t{package.name}@{package.version}"
