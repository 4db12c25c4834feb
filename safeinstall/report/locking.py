"""Writing what an install's scripts did to the behaviour lock."""

from collections.abc import Iterable
from pathlib import Path

from safeinstall.errors import StorageError
from safeinstall.files import write_atomically
from safeinstall.install.outcome import Outcome
from safeinstall.rules.lock import RULE, BehaviourLock, lock_of, render_lock
from safeinstall.scripts.results import ScriptRun


def held_by_lock(outcome: Outcome) -> list[ScriptRun]:
    """Return the scripts that the behaviour lock held. Nothing of a blocked install can be accepted."""
    if outcome.verdict != "held":
        return []
    held = {(finding.package, finding.event) for finding in outcome.findings if finding.rule == RULE}
    return [run for run in outcome.scripts if (run.package, run.event) in held]


def write_lock(path: Path, runs: Iterable[ScriptRun], *, base: BehaviourLock | None) -> tuple[BehaviourLock, bool]:
    """Write the lock of `runs`, on top of `base` if there is one. Return it, and whether the file changed."""
    lock = lock_of(((run.package, run.event, run.command, run.behaviour) for run in runs), base)
    content = render_lock(lock)
    try:
        changed = not _already_holds(path, content)
        if changed:
            write_atomically(path, content)  # A link of that name is replaced: a repository may have planted it.
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror}.", "Check the permissions there.") from error
    return lock, changed


def _already_holds(path: Path, content: bytes) -> bool:
    """Whether the file has that content, apart from the line ends that git may have given it."""
    if not path.is_file():
        return False
    return path.read_bytes().replace(b"\r\n", b"\n") == content
