"""The results of scripts that passed: the files that each made, its output and its trace."""

import contextlib
import os
import stat
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from safeinstall.core.key import seal, unseal
from safeinstall.core.stage.tree import (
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


@dataclass(frozen=True)
class Entry:
    folder: str
    inputs: Mapping[str, str]  # What else the script looked at, and how each of those looked.
    files: Mapping[str, tuple[str, int]]  # For each path that it changed, its description and mode.
    trace_digest: str
    stdout: str
    stderr: str

    @property
    def trace(self) -> str:
        return f"{self.folder}/trace.jsonl"

    def blob(self, description: str) -> str | None:
        kind, _, content = description.partition(":")
        return f"{self.folder}/{content}" if kind in ("file", "program") else None

    def is_whole(self) -> bool:
        blobs = {blob: os.path.basename(blob) for each, _ in self.files.values() if (blob := self.blob(each))}
        hashes = {**blobs, self.trace: self.trace_digest}
        return all(describe(path) in (f"file:{hashed}", f"program:{hashed}") for path, hashed in hashes.items())

    def restore(self, package: str) -> None:
        for name, (description, mode) in sorted(self.files.items()):
            path = f"{package}/{name}"
            if not is_plain_path(os.path.dirname(path)) or (description == "folder" and is_folder(path)):
                continue  # It went with the folder that a link replaced, or is there already.
            if is_folder(path):
                remove_tree(path)
            elif os.path.lexists(path):
                os.unlink(path)
            if blob := self.blob(description):
                copy_file(blob, path)
                os.utime(path)  # As a new file has it. The cache's own times are not authenticated.
                os.chmod(path, mode)
            elif description == "folder":
                os.mkdir(path)
            elif description.startswith("link:"):
                os.symlink(description.removeprefix("link:"), path)
        for name, (description, mode) in self.files.items():
            if description == "folder":
                os.chmod(f"{package}/{name}", mode)


class ScriptCache:
    def __init__(self, secret: bytes) -> None:
        self._secret = secret
        self._folder = os.path.realpath(folder())
        self._grew = False

    def find(self, key: str, look: Callable[[str], str]) -> Entry | None:
        """`look` says how an input looks today. Anything damaged, planted or out of date is a miss."""
        path = f"{self._folder}/{key}"
        try:
            sealed = _read(f"{path}/entry", _LARGEST_ENTRY) if is_folder(path) else b""
            content = unseal(self._secret, f"{_PURPOSE} {key}", sealed)
            entry = content and Entry(path, **content)
            if not entry or any(look(name) != seen for name, seen in entry.inputs.items()) or not entry.is_whole():
                return None
            os.utime(path)
        except OSError:
            return None
        return entry if isinstance(entry, Entry) else None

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
        """Best effort: a cache that cannot be written only costs time."""
        fresh = f"{self._folder}/{key}.{os.getpid()}"
        try:
            os.makedirs(fresh, mode=0o700)
            files = {}
            for name in changed:
                path = f"{package}/{name}"
                status = status_of(path) if is_plain_path(os.path.dirname(path)) else None
                files[name] = (describe(path), stat.S_IMODE(status.st_mode)) if status else ("absent", 0)
            if any(description == "special" for description, _ in files.values()):
                raise OSError("A hit could not put a pipe or socket back, and would so hide it from inspection.")
            entry = Entry(fresh, inputs, files, digest(trace), stdout, stderr)
            for name, (description, _) in files.items():
                if (blob := entry.blob(description)) and not os.path.exists(blob):
                    copy_file(f"{package}/{name}", blob)
            copy_file(trace, entry.trace)
            content = {name: value for name, value in vars(entry).items() if name != "folder"}
            Path(fresh, "entry").write_bytes(seal(self._secret, f"{_PURPOSE} {key}", content))
            Path(fresh, "label").write_text(label, errors="replace")
            if os.path.lexists(f"{self._folder}/{key}"):
                remove_tree(f"{self._folder}/{key}")
            os.rename(fresh, f"{self._folder}/{key}")
            self._grew = True
        except (OSError, StorageError):
            with contextlib.suppress(StorageError):
                remove_tree(fresh)

    def trim(self, limit: int) -> None:
        """Drop the entries that were used longest ago, until the rest fit."""
        if self._grew:
            with contextlib.suppress(OSError, StorageError):
                total = 0
                for path, _, size in entries():
                    if total + size > limit:
                        remove_tree(path)
                    else:
                        total += size


def folder() -> Path:
    return cache_dir() / "scripts"


def size_of(path: str) -> int:
    return sum(entry.stat(follow_symlinks=False).st_size for entry in walk(path)) if is_folder(path) else 0


def entries() -> list[tuple[str, str, int]]:
    """Each entry's folder, label and size, the most recently used first."""
    found = sorted(folder().glob("*"), key=lambda path: path.lstat().st_mtime, reverse=True)
    labels = (_read(f"{path}/label", _LONGEST_LABEL).decode(errors="replace") or "?" for path in found)
    return [(str(path), label, size_of(str(path))) for path, label in zip(found, labels, strict=True)]


def _read(path: str, most: int) -> bytes:
    """Nothing, unless it is a plain file. Anything may have been planted there."""
    with contextlib.suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        status = os.fstat(file.fileno())
        if stat.S_ISREG(status.st_mode):
            return file.read(min(most, status.st_size))
    return b""
