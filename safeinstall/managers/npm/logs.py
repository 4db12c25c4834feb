"""Taking the secrets out of the logs that npm leaves in our cache."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from safeinstall.core.redactor import Redactor
from safeinstall.core.tree import is_plain_file, is_plain_folder
from safeinstall.files import write_atomically


@contextlib.contextmanager
def redacting_new_logs(folder: str, redactor: Redactor) -> Iterator[None]:
    """Redact each log that appears in `folder` while the block runs. npm must have ended when it does."""
    earlier = _logs_in(folder)
    try:
        yield
    finally:
        for log in _logs_in(folder) - earlier:
            _redact(log, redactor)


def _logs_in(folder: str) -> set[Path]:
    """Return the plain files there. npm's sandbox can write the folder, so no link is followed."""
    if not is_plain_folder(folder):
        return set()
    paths = [f"{folder}/{name}" for name in os.listdir(folder)]
    return {Path(path) for path in paths if is_plain_file(path)}


def _redact(log: Path, redactor: Redactor) -> None:
    try:
        text = log.read_bytes().decode(errors="replace")
        redacted = redactor.text(text)
        if redacted != text:
            write_atomically(log, redacted.encode(), mode=0o600)
    except OSError:
        log.unlink(missing_ok=True)  # Such as on a full disk. The log is the lesser loss.
