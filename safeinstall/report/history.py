"""The last run of each project, kept for `safeinstall explain`."""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path

from safeinstall.dirs import state_dir
from safeinstall.errors import StorageError, UsageError
from safeinstall.files import write_atomically
from safeinstall.install.outcome import Outcome
from safeinstall.report.document import from_json

_MOST_PROJECTS = 200


def _path(project: str) -> Path:
    name = hashlib.sha256(os.fsencode(os.path.realpath(project))).hexdigest()[:32] if project else "last"
    return state_dir() / "reports" / f"{name}.json"


def save_run(project: str, report: bytes) -> None:
    path = _path(project)
    is_new = not path.exists()
    for target in {path, _path("")}:
        write_atomically(target, report, mode=0o600)
    if is_new:
        with suppress(FileNotFoundError):  # Another run is pruning too.
            for old in sorted(path.parent.glob("*.json"), key=os.path.getmtime)[:-_MOST_PROJECTS]:
                old.unlink()


def last_run(project: str) -> Outcome:
    """The last run in `project`, or failing that the last anywhere."""
    for path in (_path(project), _path("")):
        try:
            return from_json(json.loads(path.read_bytes()))
        except FileNotFoundError:
            continue
        except (OSError, ValueError) as error:
            raise StorageError(f"Cannot read {path}: {error}.", "Run the install again.") from error
    raise UsageError("No install has been recorded yet.", "Run `safeinstall npm install` first.")
