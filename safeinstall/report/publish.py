"""Sends an outcome to everywhere but the terminal."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from safeinstall.errors import SafeinstallError, StorageError, UsageError
from safeinstall.files import write_atomically
from safeinstall.install.outcome import Outcome
from safeinstall.policy.model import Webhook
from safeinstall.report import audit
from safeinstall.report.document import encode, to_json
from safeinstall.report.history import save_run
from safeinstall.report.terminal import warn

_STANDARD_STREAMS = {"/dev/stdout": 1, "/dev/stderr": 2}


def check_writable(*paths: Path | None) -> None:
    """Refuse before the install what `publish` could not write after it. Creates and opens nothing."""
    for path in filter(None, paths):
        try:
            problem = _problem(path)
        except OSError as error:
            problem = error.strerror or "it cannot be reached"
        if problem:
            raise UsageError(f"Cannot write {path}: {problem}.", "Name a file that you can write.")


def publish(
    outcome: Outcome, *, report: Path | None, sarif: Path | None, webhook: Webhook | None, record: bool = True
) -> None:
    """Only a file that the user asked for can raise, and only for a pass: a refusal keeps its exit code."""
    document = encode(to_json(outcome))
    if record:
        with _optional("write the audit log"):
            audit.append(outcome)
        with _optional("save this run for `safeinstall explain`"):
            save_run(outcome.project, document)
    files = [(report, document)] if report else []
    if sarif:
        from safeinstall.report.sarif import to_sarif

        files.append((sarif, encode(to_sarif(outcome))))
    failures = []
    for path, data in files:
        try:
            _write(path, data)
        except OSError as error:
            failures.append(f"Cannot write {path}: {error.strerror}.")
    if os.environ.get("GITHUB_ACTIONS") == "true":
        from safeinstall.report import github

        github.annotate(outcome)
        with _optional("write the job summary"):
            github.summarise(outcome)
    if webhook and outcome.findings:
        from safeinstall.report.webhook import notify

        notify(outcome, webhook)
    if failures and outcome.exit_code == 0:
        raise StorageError(" ".join(failures), "The install itself passed. Fix that and run it again.")
    for failure in failures:
        warn(failure)


@contextmanager
def _optional(action: str) -> Iterator[None]:
    try:
        yield
    except (OSError, SafeinstallError) as error:
        warn(f"could not {action}: {error}")


def _descriptor(path: Path) -> int | None:
    """The open file that `path` names. Opening it anew would truncate a log, and fails for a socket."""
    numbered = re.fullmatch(r"/(?:dev|proc/self)/fd/([0-9]{1,9})", str(path))
    return int(numbered[1]) if numbered else _STANDARD_STREAMS.get(str(path))


def _problem(path: Path) -> str:
    if (descriptor := _descriptor(path)) is not None:
        os.fstat(descriptor)
        return ""
    if path.is_dir():
        return "it is a folder"
    if path.exists():
        return "" if os.access(path, os.W_OK) else "permission denied"
    folder = next(parent for parent in Path(os.path.realpath(path)).parents if parent.exists())
    if not folder.is_dir():
        return f"{folder} is not a folder"
    return "" if os.access(folder, os.W_OK | os.X_OK) else "permission denied"


def _write(path: Path, data: bytes) -> None:
    if (descriptor := _descriptor(path)) is not None:
        with open(descriptor, "wb", closefd=False) as stream:
            stream.write(data)
    elif os.path.lexists(path):  # It may be a FIFO, a device, a link or a mount, so is not replaced.
        path.write_bytes(data)
    else:
        write_atomically(path, data)
