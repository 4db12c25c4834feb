"""Writing what an install's scripts did to the behaviour lock."""

from collections.abc import Iterable
from pathlib import Path

from safeinstall.errors import StorageError
from safeinstall.files import write_atomically
from safeinstall.install.outcome import Outcome, ScriptRun
from safeinstall.rules.lock import RULE, BehaviourLock, lock_of, render_lock


def held_by_lock(outcome: Outcome) -> list[ScriptRun]:
    """Nothing of a blocked install can be accepted."""
    held = {(finding.package, finding.event) for finding in outcome.findings if finding.rule == RULE}
    return [run for run in outcome.scripts if (run.package, run.event) in held and outcome.verdict == "held"]


def write_lock(path: Path, runs: Iterable[ScriptRun], *, base: BehaviourLock | None) -> tuple[BehaviourLock, bool]:
    """Returns the lock, and whether the file changed."""
    lock = lock_of(((run.package, run.event, run.command, run.behaviour) for run in runs), base)
    content = render_lock(lock)
    try:
        changed = not (path.is_file() and path.read_bytes().replace(b"\r\n", b"\n") == content)
        if changed:
            write_atomically(path, content)  # A link of that name is replaced: a repository may have planted it.
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror}.", "Check the permissions there.") from error
    return lock, changed
