"""The audit log: one JSON line per run, each holding the hash of the line before.

A second file, the head, holds the number and hash of the last entry and the log's size, so that a
shortened log shows too. Nothing is secret: whoever can rewrite both files can forge a history.
"""

import hashlib
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from safeinstall.core.redactor import scrub
from safeinstall.dirs import state_dir
from safeinstall.errors import EXIT_BLOCKED, SafeinstallError, StorageError
from safeinstall.files import write_atomically
from safeinstall.install.outcome import Outcome, UsedGrant
from safeinstall.locks import FileLock, LockBusy
from safeinstall.report.document import encode, finding_json, used_grant_json
from safeinstall.report.terminal import by_severity, clipped
from safeinstall.scripts.results import ScriptRun

FORMAT = 1
_MOST_ITEMS = 100  # Scripts or findings in an entry.
_LONGEST_TEXT = 500
_MOST_USERS = 5  # Of one grant.
_LOCK_SECONDS = 10  # A suspended run must not hang every other.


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
    """Where a log ends. The defaults are those of an empty one."""

    entries: int = 0
    hash: str = "0" * 64  # Of the last line.
    size: int = 0  # In bytes.

    def after(self, line: bytes) -> "Head":
        """Return where the log ends once `line` is added."""
        return Head(self.entries + 1, hashlib.sha256(line).hexdigest(), self.size + len(line))


def log_path() -> Path:
    return state_dir() / "audit.jsonl"


def _head_path() -> Path:
    return state_dir() / "audit.head"


def timestamp() -> str:
    """Return the present time in UTC, as ISO 8601."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


def append(outcome: Outcome) -> None:
    """Add an entry. It chains to the head, not to the log's last line, so it never hides tampering."""
    with _lock_log(), _open_log() as log:
        head = _read_head()
        if head is None:
            head = Head()
            _write_head(head)  # From here on, a log without a head has been tampered with.
        head = _recover(log, head)
        _go_to_fresh_line(log)
        line = encode({"format": FORMAT, "number": head.entries + 1, "previous": head.hash, **_entry(outcome)})
        log.write(line)
        log.flush()
        os.fdatasync(log.fileno())  # The head must never get to the disk before its entry.
        _write_head(head.after(line)._replace(size=log.tell()))


def entries() -> Iterator[dict[str, Any] | None]:
    """Yield each entry, oldest first and unverified. None stands for a line that cannot be read."""
    with _reading():
        for line in _lines():
            if line.endswith(b"\n"):
                yield _parse(line)


def verify() -> Head:
    """Return where the log ends if it is intact, and otherwise raise TamperedError."""
    with _reading(), _lock_log():
        head = _read_head()
        if head is None:
            _require_no_log()
            return Head()
        end = _follow_chain(head)
        if end.entries < head.entries:
            raise TamperedError(f"it has {end.entries} of the {head.entries} entries that were written")
        # A run that died before it moved the head leaves one entry more, and never two.
        if end.entries > head.entries + 1:
            raise TamperedError(f"entries were added after number {head.entries}")
        return end


def _require_no_log() -> None:
    """Raise TamperedError if anything was ever written, which is the only other reason to have no head."""
    if any(_lines()):
        raise TamperedError("its head record is missing or damaged")
    if _head_path().exists():
        raise TamperedError("its head record is damaged")


def _follow_chain(head: Head) -> Head:
    """Check that each line follows the one before and that the chain passes through `head`. Return where it ends."""
    seen = Head()
    for line in _lines():
        if not line.endswith(b"\n") and seen.entries >= head.entries:
            break  # A run died while appending.
        if not _follows(line, seen):
            raise TamperedError(f"line {seen.entries + 1}, or the one before, was edited, moved or removed")
        seen = seen.after(line)
        if seen.entries == head.entries and seen != head:
            raise TamperedError(f"entry {seen.entries} was edited")
    return seen


def _recover(log: BinaryIO, head: Head) -> Head:
    """Finish or undo an append that a crash cut short, and return the head that results."""
    log.seek(head.size)
    line = log.readline()
    if _follows(line, head):
        head = head.after(line)
        _write_head(head)
    elif _is_torn_entry(line, head):
        log.truncate(head.size)
    return head


def _go_to_fresh_line(log: BinaryIO) -> None:
    """Go to the end of the log, and end its last line if that is unfinished."""
    size = log.seek(0, os.SEEK_END)
    if size == 0:
        return
    log.seek(size - 1)
    if log.read(1) != b"\n":
        log.write(b"\n")


def _is_torn_entry(line: bytes, head: Head) -> bool:
    """Whether `line` is the unfinished start of the entry that would come after `head`."""
    if not line or line.endswith(b"\n"):
        return False
    opening = b'{"format": %d, "number": %d,' % (FORMAT, head.entries + 1)
    # After a power cut, the part of a file that was not yet written can read as zeros.
    written = line.rstrip(b"\0")
    return opening.startswith(written[: len(opening)])


def _follows(line: bytes, head: Head) -> bool:
    """Whether `line` is a whole entry that comes straight after `head`."""
    if not line.endswith(b"\n"):
        return False
    entry = _parse(line)
    if entry is None:
        return False
    return entry.get("number") == head.entries + 1 and entry.get("previous") == head.hash


def _parse(line: bytes) -> dict[str, Any] | None:
    try:
        entry = json.loads(line)
    except (ValueError, RecursionError):
        return None
    if not isinstance(entry, dict):
        return None
    return entry


def _open_log() -> BinaryIO:
    descriptor = os.open(log_path(), os.O_RDWR | os.O_CREAT, 0o600)
    return open(descriptor, "r+b")


def _lines() -> Iterator[bytes]:
    if log_path().exists():
        with log_path().open("rb") as log:
            yield from log


def _read_head() -> Head | None:
    """Return the stored head, or None if it is missing or damaged."""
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
    record = {"format": FORMAT, "entries": head.entries, "hash": head.hash, "size": head.size}
    write_atomically(_head_path(), encode(record), mode=0o600, durable=True)


def _lock_log() -> FileLock:
    state_dir().mkdir(parents=True, exist_ok=True, mode=0o700)
    try:
        return FileLock(state_dir() / "audit.lock", create=True, patience=_LOCK_SECONDS)
    except LockBusy:
        raise StorageError("Another safeinstall holds the audit log.", "Let it finish.") from None


@contextmanager
def _reading() -> Iterator[None]:
    """Refuse a log of a newer format, and turn any failure to read in the block into a StorageError."""
    try:
        _read_head()
        yield
    except OSError as error:
        raise StorageError(f"Cannot read the audit log: {error}.", "Check its permissions.") from error


def bounded(value: Any) -> Any:
    """Return JSON data with long texts and lists cut short, so that a package cannot flood a record."""
    if isinstance(value, dict):
        return {key: bounded(item) for key, item in value.items()}
    if isinstance(value, list):
        return [bounded(item) for item in value[:_MOST_ITEMS]]
    if isinstance(value, str):
        return clipped(value, _LONGEST_TEXT)
    return value


def _entry(outcome: Outcome) -> Any:
    """Return what the log says of one run. The fields are a released format."""
    scripts = [_script_json(run) for run in outcome.scripts if run.event != "import"]
    worst_findings = by_severity(outcome.findings)[:_MOST_ITEMS]
    entry = {
        "time": timestamp(),
        "project": outcome.project,
        "command": [scrub(word) for word in outcome.command],
        "verdict": outcome.verdict,
        "ending": outcome.ending,
        "exit_code": outcome.exit_code,
        "committed": outcome.committed,
        "backend": outcome.backend,
        "profile": outcome.profile,
        "nested_projects": [scrub(folder) for folder in outcome.nested_projects],
        "script_count": len(scripts),
        "scripts": scripts,
        "finding_count": len(outcome.findings),
        "findings": [finding_json(finding) for finding in worst_findings],
        "grant_count": len(outcome.grants),
        "grants": [_grant_json(grant) for grant in outcome.grants[:_MOST_ITEMS]],
        "policy_commit": outcome.policy_ref.commit if outcome.policy_ref else None,
    }
    return bounded(entry)


def _grant_json(grant: UsedGrant) -> dict[str, Any]:
    return used_grant_json(replace(grant, users=grant.users[:_MOST_USERS]))


def _script_json(run: ScriptRun) -> dict[str, Any]:
    return {
        "package": scrub(run.package.name),
        "version": run.package.version,
        "location": scrub(run.package.location),
        "event": run.event,
        "exit_code": run.exit_code,
        "cached": run.cached,
    }
