"""What an install has found so far. The manager's exit code never decides: it forgives an optional package."""

import errno
import os
import threading
from collections.abc import Iterable

from safeinstall.cancel import Cancel
from safeinstall.core.disk import NO_ROOM, DiskFull, first_full
from safeinstall.core.layout import Layout
from safeinstall.core.redactor import Redactor
from safeinstall.core.script import Script
from safeinstall.core.tree import TreeTooLarge, without_stage
from safeinstall.dirs import our_folders
from safeinstall.errors import SafeinstallError, StorageError
from safeinstall.install.outcome import Progress, UndecidedScripts
from safeinstall.policy.findings import Finding
from safeinstall.scripts.results import ScriptRun

_FRAMES_SHOWN = 3


class Ledger:
    """Owns the findings and the list of scripts, for every thread. Each finding is redacted as it comes in.

    A block or an error sets `cancel`, which ends the install at once. After a hold it goes on, to collect them all.
    """

    def __init__(self, redactor: Redactor, progress: Progress, *, keep_going: bool) -> None:
        self.cancel = Cancel()
        self.redactor = redactor
        self._progress = progress
        self._keep_going = keep_going
        self._lock = threading.Lock()
        self._findings: dict[Finding, None] = {}  # In order, and without repeats.
        self._scripts: list[ScriptRun] = []
        self._undecided: dict[str, UndecidedScripts] = {}  # By folder.
        self._is_passing = True

    @property
    def is_passing(self) -> bool:
        return self._is_passing

    def findings(self) -> tuple[Finding, ...]:
        with self._lock:
            return tuple(self._findings)

    def scripts(self) -> tuple[ScriptRun, ...]:
        with self._lock:
            return tuple(self._scripts)

    def undecided(self) -> tuple[UndecidedScripts, ...]:
        with self._lock:
            return tuple(self._undecided[folder] for folder in sorted(self._undecided))

    def note_undecided(self, layout: Layout, packages: Iterable[str]) -> None:
        """Take the manager's latest word on the install that has this layout."""
        folder = "" if layout.root == layout.users_root else os.path.relpath(layout.root, layout.users_root)
        with self._lock:
            self._undecided[folder] = UndecidedScripts(folder, tuple(sorted(set(packages))))

    def add(self, findings: Iterable[Finding]) -> None:
        for finding in findings:
            with self._lock:
                self._findings[self.redactor.finding(finding)] = None
                if finding.action != "warn":
                    self._is_passing = False
            if finding.action == "error" or (finding.action == "block" and not self._keep_going):
                self.cancel.set()

    def fail(self, error: BaseException) -> None:
        self.add([finding_for(error)])

    def script_started(self, script: Script) -> None:
        self._progress.script_started(script.package, script.event)

    def script_ended(self, run: ScriptRun, findings: list[Finding]) -> None:
        with self._lock:
            self._scripts.append(run)
        self._progress.script_ended(run)
        self.add(findings)


def finding_for(error: BaseException) -> Finding:
    """Return any error as a finding with a cause and a remedy."""
    if isinstance(error, OSError):
        error = _as_storage_error(error)
    if isinstance(error, SafeinstallError):
        return Finding(error.rule, "error", error.cause, remedy=error.remedy)
    import traceback

    innermost_first = reversed(traceback.extract_tb(error.__traceback__)[-_FRAMES_SHOWN:])
    where = " < ".join(f"{os.path.basename(frame.filename)}:{frame.lineno}" for frame in innermost_first)
    return Finding("error", "error", f"safeinstall itself failed: {error!r} at {where}.", remedy="Please report this.")


def _as_storage_error(error: OSError) -> StorageError:
    path = error.filename2 or error.filename  # Of two, the second is the one that is written.
    if not isinstance(path, str):
        path = None
    if error.errno == errno.ENOSPC:
        full = path or first_full(our_folders())
        if full:
            return DiskFull(full)
    if error.errno == errno.ENAMETOOLONG and path:
        return TreeTooLarge(path, "has a longer name or path than the system allows")
    if error.errno == errno.EACCES and path and without_stage(path) != path:
        return StorageError(
            f"In the install's copy of {without_stage(path)}, its permissions or a folder's shut you out.",
            "A script may have set them. Have it leave its files and folders open to their owner or, for a package "
            "from a registry, skip it with `safeinstall allow NAME --skip`.",
        )
    where = f" ({path})" if path else ""
    remedy = "Free some disk space" if error.errno in NO_ROOM else "Check the permissions there"
    return StorageError(f"{error.strerror or error}{where}.", f"{remedy}, then run the command again.")
