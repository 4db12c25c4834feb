"""What a registry says about a release and those before it, and our cache of that."""

import fcntl
import hashlib
import json
import os
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields
from typing import Any

from safeinstall.core.manifest import INSTALL_EVENTS
from safeinstall.dirs import cache_dir
from safeinstall.files import write_atomically

LAST_TIME = 253_402_300_799  # The end of the year 9999.

Key = tuple[str, str, str]  # Registry URL, name and version.


@dataclass(frozen=True, slots=True)
class Release:
    version: str
    published: float | None  # Epoch seconds.
    scripts: Mapping[str, str]  # Of INSTALL_EVENTS alone.
    gypfile: bool
    publisher: str  # Empty if the registry does not say.
    provenance: bool
    trusted_publisher: bool
    dependencies: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class History:
    name: str
    release: Release
    previous: Release | None
    publishers: frozenset[str]  # Of all earlier versions.
    young_dependencies: Mapping[str, float]  # When each one that `previous` lacked was first published.


def history_from_json(data: object) -> History:
    """Read a summary whose keys are the records' fields. A value of the wrong type counts as absent."""
    summary = _object(data)
    previous = _object(summary.get("previous"))
    times = {name: _time(value) for name, value in _object(summary.get("young_dependencies")).items()}
    return History(
        name=_text(summary.get("name")),
        release=_release(_object(summary.get("release"))),
        previous=_release(previous) if previous else None,
        publishers=frozenset(_texts(summary.get("publishers"))),
        young_dependencies={name: time for name, time in times.items() if time is not None},
    )


def _release(data: dict[str, Any]) -> Release:
    scripts = _object(data.get("scripts"))
    return Release(
        version=_text(data.get("version")),
        published=_time(data.get("published")),
        scripts={event: scripts[event] for event in INSTALL_EVENTS if _text(scripts.get(event))},
        gypfile=data.get("gypfile") is True,
        publisher=_text(data.get("publisher")),
        provenance=data.get("provenance") is True,
        trusted_publisher=data.get("trusted_publisher") is True,
        dependencies=_texts(data.get("dependencies")),
    )


def _object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _text(value: object) -> str:
    return value if isinstance(value, str) else ""


def _texts(value: object) -> tuple[str, ...]:
    return tuple(filter(None, map(_text, value))) if isinstance(value, list) else ()


def _time(value: object) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return float(value) if 0 < value <= LAST_TIME else None


def _to_json(value: Any) -> object:
    if isinstance(value, History | Release):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    return dict(value) if isinstance(value, Mapping) else sorted(value)


class HistoryCache:
    """Histories, which do not change once published. Failing to read or write the cache only costs time.

    They are spread over 256 files, so that a few are cheap to fetch and thousands need few system calls.
    A line is the hash of a key (a registry's URL may hold a token), a checksum, and the history as JSON.
    """

    _FOLDER = "releases-v1"
    _LINES_PER_FILE = 400  # The oldest go first.

    def __init__(self) -> None:
        self._folder = cache_dir() / self._FOLDER

    def get_many(self, keys: Iterable[Key]) -> dict[Key, History]:
        found = {}
        for file, wanted in _by_file(keys).items():
            lines = self._read(file)
            for digest, key in wanted.items():
                checksum, _, body = lines.get(digest, b"").partition(b" ")
                if checksum == _checksum(digest, body):
                    with suppress(ValueError):
                        found[key] = history_from_json(json.loads(body))
        return found

    def put_many(self, histories: Mapping[Key, History]) -> None:
        dated = [key for key, history in histories.items() if history.release.published is not None]
        if not dated:
            return
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            lock = os.open(self._folder, os.O_RDONLY)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX)
                for file, keys in _by_file(dated).items():
                    self._add(file, {digest: histories[key] for digest, key in keys.items()})
            finally:
                os.close(lock)

    def _read(self, file: str) -> dict[bytes, bytes]:
        try:
            lines = (self._folder / file).read_bytes().splitlines()
        except OSError:
            return {}
        return {digest: rest for digest, _, rest in (line.partition(b" ") for line in lines)}

    def _add(self, file: str, histories: Mapping[bytes, History]) -> None:
        lines = self._read(file)
        for digest, history in histories.items():
            body = json.dumps(history, default=_to_json, separators=(",", ":")).encode()
            lines[digest] = b"%s %s" % (_checksum(digest, body), body)
        kept = list(lines.items())[-self._LINES_PER_FILE :]
        write_atomically(self._folder / file, b"".join(b"%s %s\n" % line for line in kept))


def _by_file(keys: Iterable[Key]) -> dict[str, dict[bytes, Key]]:
    files: dict[str, dict[bytes, Key]] = defaultdict(dict)
    for key in keys:
        digest = hashlib.sha256(json.dumps(key).encode()).hexdigest()
        files[digest[:2]][digest[2:34].encode()] = key
    return files


def _checksum(digest: bytes, body: bytes) -> bytes:
    return b"%08x" % zlib.crc32(digest + body)
