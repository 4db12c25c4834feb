"""The results of scripts that passed: the files that each made, its output and its trace.

Each result is a folder named after its key. It holds `entry`, which is sealed and gives the hash of all else that is
used; `trace.jsonl`; a blob for each file, named after its hash; and `label`, which is only ever shown.
"""

import contextlib
import os
import stat
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from safeinstall.core.key import seal, unseal
from safeinstall.core.tree import (
    copy_file,
    describe,
    digest,
    is_folder,
    is_plain_path,
    remove_tree,
    status_of,
    walk,
)
from safeinstall.dirs import cache_dir
from safeinstall.errors import StorageError

_PURPOSE = "script cache 1"
_LARGEST_ENTRY = 256 << 20
_LONGEST_LABEL = 300


class CachedFile(NamedTuple):
    """How a script left one path. It is stored as a list of these two."""

    description: str  # As `tree.describe` puts it.
    mode: int


class CacheListing(NamedTuple):
    """One folder of the cache, as `safeinstall cache` lists it. Nothing in it is authenticated."""

    folder: str
    label: str
    size: int  # In bytes.


@dataclass(frozen=True)
class CachedScript:
    """What one script did, kept so that it need not run again."""

    folder: str
    inputs: Mapping[str, str]  # What else the script looked at, and how each of those looked.
    files: Mapping[str, CachedFile]  # Each path that it changed, relative to its package.
    trace_digest: str
    stdout: str
    stderr: str

    @property
    def trace(self) -> str:
        """The path of the script's trace."""
        return f"{self.folder}/trace.jsonl"

    def blob(self, description: str) -> str | None:
        """Return where the content of a described file is kept, or None if what is described is no plain file."""
        kind, _, content_hash = description.partition(":")
        if kind not in ("file", "program"):
            return None
        return f"{self.folder}/{content_hash}"

    def is_whole(self) -> bool:
        """Whether the trace and every blob are plain files with the hashes that were sealed."""
        blobs = {self.blob(file.description) for file in self.files.values()}
        for blob in blobs:
            if blob is not None and not _has_hash(blob, os.path.basename(blob)):
                return False
        return _has_hash(self.trace, self.trace_digest)

    def restore(self, package: str) -> None:
        """Make the changes that the script made, in the folder `package`."""
        is_plain = cache(is_plain_path)
        for name, file in sorted(self.files.items()):  # Sorted, so that a folder comes before its content.
            path = f"{package}/{name}"
            if is_plain(os.path.dirname(path)):  # Otherwise it went with the folder that a link replaced.
                self._restore_path(path, file)
        # Last, since a folder's mode may forbid filling it.
        for name, file in self.files.items():
            if file.description == "folder":
                os.chmod(f"{package}/{name}", file.mode)

    def _restore_path(self, path: str, file: CachedFile) -> None:
        if is_folder(path):
            if file.description == "folder":
                return
            remove_tree(path)
        elif os.path.lexists(path):
            os.unlink(path)

        blob = self.blob(file.description)
        if blob is not None:
            copy_file(blob, path)
            os.utime(path)  # As a new file has it. The cache's own times are not authenticated.
            os.chmod(path, file.mode)
        elif file.description == "folder":
            os.mkdir(path)
        elif file.description.startswith("link:"):
            os.symlink(file.description.removeprefix("link:"), path)


class ScriptCache:
    """The results that were sealed with `secret`. Others may be able to write to the cache, so nothing else counts."""

    def __init__(self, secret: bytes) -> None:
        self._secret = secret
        self._folder = os.path.realpath(folder())
        self._has_grown = False

    def find(self, key: str, look: Callable[[str], str]) -> CachedScript | None:
        """Return the result stored under `key`, or None if it is missing, damaged, planted or out of date.

        `look` says how an input looks today.
        """
        try:
            script = self._load(key)
            if script is None:
                return None
            for name, seen in script.inputs.items():
                if look(name) != seen:
                    return None
            if not script.is_whole():
                return None
            os.utime(script.folder)  # For `trim`.
        except OSError:
            return None
        return script

    def _load(self, key: str) -> CachedScript | None:
        path = f"{self._folder}/{key}"
        if not is_folder(path):
            return None
        sealed = _read_plain_file(f"{path}/entry", _LARGEST_ENTRY)
        content = unseal(self._secret, f"{_PURPOSE} {key}", sealed)
        if content is None:
            return None
        return CachedScript(
            folder=path,
            inputs=content["inputs"],
            files={name: CachedFile(*file) for name, file in content["files"].items()},
            trace_digest=content["trace_digest"],
            stdout=content["stdout"],
            stderr=content["stderr"],
        )

    def store(
        self,
        key: str,
        *,
        label: str,
        inputs: Mapping[str, str],
        package: str,
        changed: Sequence[str],
        trace: str,
        stdout: str,
        stderr: str,
    ) -> None:
        """Keep the result of a script that changed the paths `changed` in the folder `package`.

        It is best effort: a cache that cannot be written only costs time.
        """
        final = f"{self._folder}/{key}"
        fresh = f"{final}.{os.getpid()}"
        try:
            os.makedirs(fresh, mode=0o700)
            files = {name: _cached_file(f"{package}/{name}") for name in changed}
            script = CachedScript(fresh, inputs, files, digest(trace), stdout, stderr)
            _copy_blobs(script, package)
            copy_file(trace, script.trace)
            Path(fresh, "entry").write_bytes(self._sealed(key, script))
            Path(fresh, "label").write_text(label, errors="replace")
            if os.path.lexists(final):
                remove_tree(final)
            os.rename(fresh, final)
            self._has_grown = True
        except (OSError, StorageError):
            with contextlib.suppress(StorageError):
                remove_tree(fresh)

    def _sealed(self, key: str, script: CachedScript) -> bytes:
        content = {
            "inputs": script.inputs,
            "files": script.files,
            "trace_digest": script.trace_digest,
            "stdout": script.stdout,
            "stderr": script.stderr,
        }
        return seal(self._secret, f"{_PURPOSE} {key}", content)

    def trim(self, limit: int) -> None:
        """Drop the results that were used longest ago, until the rest fit in `limit` bytes."""
        if not self._has_grown:
            return
        total = 0
        with contextlib.suppress(OSError, StorageError):
            for listing in entries():
                if total + listing.size > limit:
                    remove_tree(listing.folder)
                else:
                    total += listing.size


def _has_hash(path: str, content_hash: str) -> bool:
    return describe(path) in (f"file:{content_hash}", f"program:{content_hash}")


def _cached_file(path: str) -> CachedFile:
    """Return how a script left `path`, or raise OSError if that cannot be cached. Below a link it counts as absent."""
    status = status_of(path) if is_plain_path(os.path.dirname(path)) else None
    if status is None:
        return CachedFile("absent", 0)
    description = describe(path)
    if description == "special":
        raise OSError("A hit could not put a pipe or socket back, and would so hide it from inspection.")
    return CachedFile(description, stat.S_IMODE(status.st_mode))


def _copy_blobs(script: CachedScript, package: str) -> None:
    """Copy each plain file that the script left in `package` to its blob. Equal files share one."""
    for name, file in script.files.items():
        blob = script.blob(file.description)
        if blob is not None and not os.path.exists(blob):
            copy_file(f"{package}/{name}", blob)


def folder() -> Path:
    """Return the folder that holds the script cache."""
    return cache_dir() / "scripts"


def size_of(path: str) -> int:
    """Return how many bytes lie below a folder. Anything that is no folder has none."""
    if not is_folder(path):
        return 0
    return sum(entry.stat(follow_symlinks=False).st_size for entry in walk(path))


def entries() -> list[CacheListing]:
    """Return all that is in the cache, the most recently used first."""
    listings = []
    for path in sorted(folder().glob("*"), key=_last_used, reverse=True):
        label = _read_plain_file(f"{path}/label", _LONGEST_LABEL).decode(errors="replace")
        listings.append(CacheListing(str(path), label or "?", size_of(str(path))))
    return listings


def _last_used(path: Path) -> float:
    return path.lstat().st_mtime


def _read_plain_file(path: str, most: int) -> bytes:
    """Return the first `most` bytes of a plain file, and none of anything else that may have been planted there."""
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    with contextlib.suppress(OSError), open(os.open(path, flags), "rb") as file:
        status = os.fstat(file.fileno())
        if stat.S_ISREG(status.st_mode):
            return file.read(min(most, status.st_size))
    return b""
