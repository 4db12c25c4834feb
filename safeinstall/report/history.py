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


def _latest_path() -> Path:
    """Return where the last run of any project is kept."""
    return state_dir() / "reports" / "last.json"


def _path_for(project: str) -> Path:
    """Return where the last run of `project` is kept. A run that found no project has no place of its own."""
    if not project:
        return _latest_path()
    name = hashlib.sha256(os.fsencode(os.path.realpath(project))).hexdigest()[:32]
    return _latest_path().with_name(f"{name}.json")


def save_run(project: str, report: bytes) -> None:
    """Keep `report` as the last run in `project`, and as the last anywhere."""
    path = _path_for(project)
    is_new_project = not path.exists()
    for target in {path, _latest_path()}:
        write_atomically(target, report, mode=0o600)
    if is_new_project:
        _remove_oldest(path.parent)


def _remove_oldest(folder: Path) -> None:
    with suppress(FileNotFoundError):  # Another run is pruning too.
        oldest_first = sorted(folder.glob("*.json"), key=os.path.getmtime)
        for report in oldest_first[:-_MOST_PROJECTS]:
            report.unlink()


def last_run(project: str) -> Outcome:
    """Return the last run in `project`, or else in the nearest project above it, or else the last anywhere."""
    above = [_path_for(str(folder)) for folder in Path(project).parents]
    for path in (_path_for(project), *above, _latest_path()):
        try:
            return from_json(json.loads(path.read_bytes()))
        except FileNotFoundError:
            continue
        except (OSError, ValueError) as error:
            raise StorageError(f"Cannot read {path}: {error}.", "Run the install again.") from error
    raise UsageError("No install has been recorded yet.", "Run `safeinstall npm install` first.")
