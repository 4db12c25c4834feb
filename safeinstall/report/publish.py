"""Sends an outcome to everywhere but the terminal."""

import errno
import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from safeinstall.checkout import checkouts_around, first_link_in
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
    for path in paths:
        if path is None:
            continue
        try:
            problem = _why_unwritable(path)
        except OSError as error:
            problem = error.strerror or "it cannot be reached"
        if problem is not None:
            raise UsageError(f"Cannot write {path}: {problem}.", "Name a file that you can write.")


def publish(
    outcome: Outcome, *, report: Path | None, sarif: Path | None, webhooks: Sequence[Webhook] = (), record: bool = True
) -> None:
    """Send the outcome to the files and the webhooks given, to CI and, with `record`, to our own records.

    Only a file that the user asked for can raise, and only for a pass: a refusal keeps its exit code.
    """
    document = encode(to_json(outcome))
    if record:
        _record(outcome, document)

    failures = []
    if report is not None:
        failures += _try_write(report, document, outcome.project)
    if sarif is not None:
        from safeinstall.report.sarif import to_sarif

        failures += _try_write(sarif, encode(to_sarif(outcome)), outcome.project)

    if os.environ.get("GITHUB_ACTIONS") == "true":
        _tell_github(outcome)
    if webhooks and outcome.findings:
        from safeinstall.report.webhook import notify

        for webhook in webhooks:
            notify(outcome, webhook)

    if failures and outcome.exit_code == 0:
        raise StorageError(" ".join(failures), "The install itself passed. Fix that and run it again.")
    for failure in failures:
        warn(failure)


def _record(outcome: Outcome, document: bytes) -> None:
    with _warning_on_failure("write the audit log"):
        audit.append(outcome)
    with _warning_on_failure("save this run for `safeinstall explain`"):
        save_run(outcome.project, document)


def _tell_github(outcome: Outcome) -> None:
    from safeinstall.report import github

    github.annotate(outcome)
    with _warning_on_failure("write the job summary"):
        github.summarise(outcome)


@contextmanager
def _warning_on_failure(action: str) -> Iterator[None]:
    try:
        yield
    except (OSError, SafeinstallError) as error:
        warn(f"could not {action}: {error}")


def _descriptor_named_by(path: Path) -> int | None:
    """Return the open file that `path` names, if any. Opening it anew would truncate a log, and fails for a socket."""
    numbered = re.fullmatch(r"/(?:dev|proc/self)/fd/([0-9]{1,9})", str(path))
    if numbered:
        return int(numbered[1])
    return _STANDARD_STREAMS.get(str(path))


def _why_unwritable(path: Path) -> str | None:
    """Return why `path` could not be written, or None if it could. An OSError is such a reason too."""
    descriptor = _descriptor_named_by(path)
    if descriptor is not None:
        os.fstat(descriptor)  # Raises unless it is open.
        return None
    if _is_checkouts_link(path, checkouts_around(".")):
        is_permitted = os.access(path.parent, os.W_OK | os.X_OK)
    elif path.is_dir():
        return "it is a folder"
    elif path.exists():
        is_permitted = os.access(path, os.W_OK)
    else:
        folder = _nearest_existing_parent(path)
        if not folder.is_dir():
            return f"{folder} is not a folder"
        is_permitted = os.access(folder, os.W_OK | os.X_OK)
    if not is_permitted:
        return "permission denied"
    return None


def _is_checkouts_link(path: Path, checkouts: Collection[str]) -> bool:
    """Whether the file is a link in a checkout, which is replaced and not followed.

    Raises OSError if the way to the file leads through such a link.
    """
    link = first_link_in(checkouts, str(path))
    if link is None:
        return False
    if first_link_in(checkouts, str(path.parent)) or link != os.path.join(os.path.realpath(path.parent), path.name):
        raise OSError(errno.ELOOP, f"it is reached through {link}, a link in the checkout")
    return True


def _nearest_existing_parent(path: Path) -> Path:
    parent = Path(os.path.realpath(path)).parent
    while not parent.exists():
        parent = parent.parent
    return parent


def _try_write(path: Path, data: bytes, project: str) -> list[str]:
    """Write a file that the user asked for, and return a sentence for each failure: one or none."""
    try:
        _write(path, data, project)
    except OSError as error:
        return [f"Cannot write {path}: {error.strerror}."]
    return []


def _write(path: Path, data: bytes, project: str) -> None:
    descriptor = _descriptor_named_by(path)
    if descriptor is not None:
        with open(descriptor, "wb", closefd=False) as stream:
            stream.write(data)
    elif _is_checkouts_link(path, checkouts_around(".", project)):  # The install itself may have left one.
        write_atomically(path, data)
    elif os.path.lexists(path):  # It may be a FIFO, a device, a mount or the user's link, so is not replaced.
        path.write_bytes(data)
    else:
        write_atomically(path, data)
