"""The audit log: one JSON line per run, each holding the hash of the line before.

A second file, the head, holds the number and hash of the last entry and the log's size, so that a
shortened log shows too. Nothing is secret: whoever can rewrite both files can forge a history.
"""

import fcntl
import hashlib
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from safeinstall.core.redactor import scrub
from safeinstall.dirs import state_dir
from safeinstall.errors import EXIT_BLOCKED, SafeinstallError, StorageError
from safeinstall.files import write_atomically
from safeinstall.install.outcome import Outcome
from safeinstall.report.document import encode, finding_json
from safeinstall.report.terminal import by_severity, clipped

FORMAT = 1
_MOST_ITEMS = 100  # Scripts or findings in an entry.
_LONGEST_TEXT = 500
_LOCK_SECONDS = 10


class TamperedError(SafeinstallError):
    """The audit log is not what was written."""

    exit_code = EXIT_BLOCKED
    rule = "audit-log"

    def __init__(self, problem: str) -> None:
        super().__init__(
            f"The audit log {log_path()} is not intact: {problem}.",
            f"Keep it as evidence. To start a new log, move it and {_head_path().name} away.",
        )


class Head(NamedTuple):
    entries: int = 0
    hash: str = "0" * 64
    size: int = 0

    def after(self, line: bytes) -> "Head":
        return Head(self.entries + 1, hashlib.sha256(line).hexdigest(), self.size + len(line))


def log_path() -> Path:
    return state_dir() / "audit.jsonl"


def _head_path() -> Path:
    return state_dir() / "audit.head"


def timestamp() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def append(outcome: Outcome) -> None:
    """Add an entry. It chains to the head, not to the log's last line, so it never hides tampering."""
    with _locked(), open(os.open(log_path(), os.O_RDWR | os.O_CREAT, 0o600), "r+b") as log:
        head = _read_head()
        if head is None:
            head = Head()
            _write_head(head)  # From here on, a log without a head has been tampered with.
        head = _recover(log, head)
        line = encode({"format": FORMAT, "number": head.entries + 1, "previous": head.hash} | _entry(outcome))
        log.write(line)
        log.flush()
        os.fdatasync(log.fileno())  # The head must never get to the disk before its entry.
        _write_head(head.after(line)._replace(size=log.tell()))


def entries() -> Iterator[dict[str, Any] | None]:
    """Each entry, oldest first and unverified. None stands for a line that cannot be read."""
    with _reading():
        yield from (_parse(line) for line in _lines() if line.endswith(b"\n"))


def verify() -> Head:
    """The log's last entry, or TamperedError."""
    with _reading(), _locked():
        head = _read_head()
        seen = Head()
        for line in _lines():
            if head is None:
                raise TamperedError("its head record is missing or damaged")
            if not line.endswith(b"\n") and seen.entries >= head.entries:
                break  # A run died while appending.
            if not _follows(line, seen):
                raise TamperedError(f"line {seen.entries + 1}, or the one before, was edited, moved or removed")
            seen = seen.after(line)
            if seen.entries == head.entries and seen != head:
                raise TamperedError(f"entry {seen.entries} was edited")
        if head is None and _head_path().exists():
            raise TamperedError("its head record is damaged")
        if head and seen.entries < head.entries:
            raise TamperedError(f"it has {seen.entries} of the {head.entries} entries that were written")
        # A run that died before it moved the head leaves one entry more, and never two.
        if head and seen.entries > head.entries + 1:
            raise TamperedError(f"entries were added after number {head.entries}")
        return seen


def _recover(log: BinaryIO, head: Head) -> Head:
    """Finish or undo an append that a crash cut short, and go to where the next entry belongs."""
    log.seek(head.size)
    line = log.readline()
    if _follows(line, head):
        head = head.after(line)
        _write_head(head)
    elif line and not line.endswith(b"\n") and _is_torn_entry(line, head):
        log.truncate(head.size)
    if end := log.seek(0, os.SEEK_END):
        log.seek(end - 1)
        if log.read(1) != b"\n":
            log.write(b"\n")
    return head


def _is_torn_entry(fragment: bytes, head: Head) -> bool:
    opening = b'{"format": %d, "number": %d,' % (FORMAT, head.entries + 1)
    # After a power cut, the part of a file that was not yet written can read as zeros.
    return opening.startswith(fragment.rstrip(b"\0")[: len(opening)])


def _follows(line: bytes, head: Head) -> bool:
    entry = _parse(line) if line.endswith(b"\n") else None
    return entry is not None and (entry.get("number"), entry.get("previous")) == (head.entries + 1, head.hash)


def _parse(line: bytes) -> dict[str, Any] | None:
    try:
        entry = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return entry if isinstance(entry, dict) else None


def _lines() -> Iterator[bytes]:
    if log_path().exists():
        with log_path().open("rb") as log:
            yield from log


def _read_head() -> Head | None:
    try:
        record = _parse(_head_path().read_bytes())
    except FileNotFoundError:
        return None
    match record:
        case {"format": int(version)} if version > FORMAT:
            raise StorageError("The audit log was written by a newer safeinstall.", "Upgrade safeinstall.")
        case {"entries": int(number), "hash": str(digest), "size": int(size)} if 0 <= size < 2**62:
            return Head(number, digest, size)
    return None


def _write_head(head: Head) -> None:
    write_atomically(_head_path(), encode({"format": FORMAT} | head._asdict()), mode=0o600, durable=True)


@contextmanager
def _locked() -> Iterator[None]:
    state_dir().mkdir(parents=True, exist_ok=True, mode=0o700)
    with (state_dir() / "audit.lock").open("ab") as lock:
        deadline = time.monotonic() + _LOCK_SECONDS  # A suspended run must not hang every other.
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise StorageError("Another safeinstall holds the audit log.", "Let it finish.") from None
                time.sleep(0.005)
        yield


@contextmanager
def _reading() -> Iterator[None]:
    try:
        _read_head()  # Refuses a newer format.
        yield
    except OSError as error:
        raise StorageError(f"Cannot read the audit log: {error}.", "Check its permissions.") from error


def bounded(value: Any) -> Any:
    """JSON data with long texts and lists cut short, so that a package cannot flood a record."""
    if isinstance(value, dict):
        return {key: bounded(item) for key, item in value.items()}
    if isinstance(value, list):
        return [bounded(item) for item in value[:_MOST_ITEMS]]
    return clipped(value, _LONGEST_TEXT) if isinstance(value, str) else value


def _entry(outcome: Outcome) -> dict[str, Any]:
    scripts = [run for run in outcome.scripts if run.event != "import"]
    entry = {
        "time": timestamp(),
        "project": outcome.project,
        "command": [scrub(word) for word in outcome.command],
        "verdict": outcome.verdict,
        "exit_code": outcome.exit_code,
        "committed": outcome.committed,
        "backend": outcome.backend,
        "profile": outcome.profile,
        "script_count": len(scripts),
        "scripts": [
            {
                "package": scrub(run.package.name),
                "version": run.package.version,
                "event": run.event,
                "exit_code": run.exit_code,
                "cached": run.cached,
            }
            for run in scripts
        ],
        "finding_count": len(outcome.findings),
        "findings": [finding_json(finding) for finding in by_severity(outcome.findings)[:_MOST_ITEMS]],
    }
    return {key: bounded(value) for key, value in entry.items()}
