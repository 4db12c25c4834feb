"""What a registry says about a release and those before it, and our cache of that."""

import hashlib
import json
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields
from typing import Any

from safeinstall.core.manifest import INSTALL_EVENTS
from safeinstall.dirs import cache_dir
from safeinstall.files import write_atomically
from safeinstall.locks import FileLock

LAST_TIME = 253_402_300_799  # The end of the year 9999.

Key = tuple[str, str, str]  # Registry URL, name and version.


@dataclass(frozen=True, slots=True)
class Release:
    """What a registry says about one version of a package."""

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
    """A release, with as much of its package's past as the checks compare it with."""

    name: str
    release: Release
    previous: Release | None
    publishers: frozenset[str]  # Of all earlier versions.
    young_dependencies: Mapping[str, float]  # When each one that `previous` lacked was first published.


def history_from_json(data: object) -> History:
    """Return the history in a summary whose keys are the records' fields.

    A value of the wrong type counts as absent.
    """
    summary = _as_object(data)
    previous = _as_object(summary.get("previous"))
    young_dependencies = {}
    for name, value in _as_object(summary.get("young_dependencies")).items():
        published = _as_time(value)
        if published is not None:
            young_dependencies[name] = published
    return History(
        name=_as_text(summary.get("name")),
        release=_release_from_json(_as_object(summary.get("release"))),
        previous=_release_from_json(previous) if previous else None,
        publishers=frozenset(_as_texts(summary.get("publishers"))),
        young_dependencies=young_dependencies,
    )


def _release_from_json(data: dict[str, Any]) -> Release:
    all_scripts = _as_object(data.get("scripts"))
    install_scripts = {}
    for event in INSTALL_EVENTS:
        command = _as_text(all_scripts.get(event))
        if command:
            install_scripts[event] = command
    return Release(
        version=_as_text(data.get("version")),
        published=_as_time(data.get("published")),
        scripts=install_scripts,
        gypfile=data.get("gypfile") is True,
        publisher=_as_text(data.get("publisher")),
        provenance=data.get("provenance") is True,
        trusted_publisher=data.get("trusted_publisher") is True,
        dependencies=_as_texts(data.get("dependencies")),
    )


def _as_object(value: object) -> dict[str, Any]:
    if isinstance(value, dict):
        return value
    return {}


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    return ""


def _as_texts(value: object) -> tuple[str, ...]:
    """Return the items of a list that are text, and not empty."""
    if not isinstance(value, list):
        return ()
    return tuple(item for item in value if _as_text(item))


def _as_time(value: object) -> float | None:
    """Return epoch seconds, or None unless `value` is a time that can be shown as a date."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    if 0 < value <= LAST_TIME:
        return float(value)
    return None


def _to_json(value: Any) -> object:
    """Return a stand-in that `json.dumps` can write for one of our records, a mapping or a set."""
    if isinstance(value, History | Release):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, Mapping):
        return dict(value)
    return sorted(value)


class HistoryCache:
    """A cache of histories, which do not change once published. Failing to read or write it only costs time.

    They are spread over 256 files, so that a few are cheap to fetch and thousands need few system calls.
    A line is the digest of a key (a registry's URL may hold a token), a checksum, and the history as JSON.
    """

    _FOLDER = "releases-v1"
    _LINES_PER_FILE = 400  # The oldest go first.

    def __init__(self) -> None:
        self._folder = cache_dir() / self._FOLDER

    def get_many(self, keys: Iterable[Key]) -> dict[Key, History]:
        """Return the history of each key that the cache holds undamaged."""
        found = {}
        for file_name, keys_by_digest in _group_by_file(keys).items():
            lines = self._read_lines(file_name)
            for digest, key in keys_by_digest.items():
                if digest not in lines:
                    continue
                history = _history_in(lines[digest])
                if history is not None:
                    found[key] = history
        return found

    def put_many(self, histories: Mapping[Key, History]) -> None:
        """Keep those histories whose release has a publish time."""
        dated = [key for key, history in histories.items() if history.release.published is not None]
        if not dated:
            return
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            with FileLock(self._folder):
                for file_name, keys_by_digest in _group_by_file(dated).items():
                    lines = self._read_lines(file_name)
                    for digest, key in keys_by_digest.items():
                        lines[digest] = _line_for(digest, histories[key])
                    self._write_lines(file_name, list(lines.values()))

    def _read_lines(self, file_name: str) -> dict[bytes, bytes]:
        """Return a file's lines, oldest first, by the digest that starts each."""
        try:
            content = (self._folder / file_name).read_bytes()
        except OSError:
            return {}
        lines = {}
        for line in content.splitlines():
            digest, _, _ = line.partition(b" ")
            lines[digest] = line
        return lines

    def _write_lines(self, file_name: str, lines: list[bytes]) -> None:
        newest = lines[-self._LINES_PER_FILE :]
        write_atomically(self._folder / file_name, b"\n".join(newest) + b"\n")


def _group_by_file(keys: Iterable[Key]) -> dict[str, dict[bytes, Key]]:
    """Return the keys by the name of the file that each belongs in, and then by their digest."""
    files: dict[str, dict[bytes, Key]] = defaultdict(dict)
    for key in keys:
        key_hash = hashlib.sha256(json.dumps(key).encode()).hexdigest()
        file_name = key_hash[:2]
        digest = key_hash[2:34].encode()
        files[file_name][digest] = key
    return files


def _line_for(digest: bytes, history: History) -> bytes:
    body = json.dumps(history, default=_to_json, separators=(",", ":")).encode()
    return b" ".join((digest, _checksum(digest, body), body))


def _history_in(line: bytes) -> History | None:
    """Return the history on a line of the cache, or None if the line is damaged."""
    try:
        digest, checksum, body = line.split(b" ", 2)
        if checksum != _checksum(digest, body):
            return None
        return history_from_json(json.loads(body))
    except ValueError:
        return None


def _checksum(digest: bytes, body: bytes) -> bytes:
    return b"%08x" % zlib.crc32(digest + body)
