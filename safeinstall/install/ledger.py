"""What an install has found so far. npm's exit code never decides: it forgives an optional package."""

import errno
import os
import threading
from collections.abc import Iterable

from safeinstall.cancel import Cancel
from safeinstall.errors import SafeinstallError, StorageError
from safeinstall.install.outcome import ScriptRun
from safeinstall.policy.findings import Finding


class Refused(Exception):
    """The broker's "no" to one of npm's requests. The reason is already among the findings, or is npm's to report."""


class Ledger:
    def __init__(self, *, keep_going: bool = False) -> None:
        self.findings: list[Finding] = []
        self.scripts: list[ScriptRun] = []
        self.stop = Cancel()  # Every sandbox of the install watches this.
        self.passing = True
        self._keep_going = keep_going
        self._seen: set[Finding] = set()
        self._lock = threading.Lock()

    def add(self, findings: Iterable[Finding | None]) -> None:
        """A block ends the run at once. After a hold it goes on, to collect them all."""
        for finding in filter(None, findings):
            with self._lock:
                if finding not in self._seen:
                    self._seen.add(finding)
                    self.findings.append(finding)
            if finding.action != "warn":
                self.passing = False
            if finding.action == "error" or (finding.action == "block" and not self._keep_going):
                self.stop.set()

    def fail(self, error: BaseException) -> None:
        self.add([finding_for(error)])


def finding_for(error: BaseException) -> Finding:
    if isinstance(error, OSError):
        where = f" ({error.filename})" if isinstance(error.filename, str) else ""
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        remedy = "Free some disk space" if is_full else "Check the permissions there"
        error = StorageError(f"{error.strerror or error}{where}.", f"{remedy}, then run the command again.")
    if isinstance(error, SafeinstallError):
        return Finding(error.rule, "error", error.cause, remedy=error.remedy)
    import traceback

    where = " < ".join(
        f"{os.path.basename(at.filename)}:{at.lineno}" for at in traceback.extract_tb(error.__traceback__)[:-4:-1]
    )
    return Finding("error", "error", f"safeinstall itself failed: {error!r} at {where}.", remedy="Please report this.")
