"""What an install returns."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, Protocol

from safeinstall.core.delivery.notable import GRAVEST_FIRST, NotableChange
from safeinstall.errors import EXIT_BLOCKED, EXIT_ERROR, EXIT_HELD
from safeinstall.policy.findings import Finding, Package
from safeinstall.policy.model import PolicyGrant, PolicyRef
from safeinstall.scripts.results import ScriptRun

Verdict = Literal["pass", "held", "blocked", "error"]
Ending = Verdict | Literal["failed", "interrupted"]

INTERRUPTED = "interrupted"  # The rule of the finding that a signal leaves.


def ending_of(verdict: Verdict, exit_code: int, rules: Collection[str]) -> Ending:
    """Return how a run ended. The verdict alone is only the policy's word, so a broken install can be a pass."""
    if verdict == "pass" and exit_code != 0:
        return "failed"
    if verdict == "error" and INTERRUPTED in rules:
        return "interrupted"
    return verdict


@dataclass(frozen=True, slots=True)
class SkippedScript:
    """Scripts that did not run, so that an empty trace is not mistaken for a clean one."""

    package: Package
    reason: str  # `policy`, or the setting of the package manager that left them out.


@dataclass(frozen=True, slots=True)
class UndecidedScripts:
    """The packages of one project whose scripts the manager's own list neither allows nor denies, in its word."""

    folder: str  # Relative to the user's project, and empty for that itself.
    packages: tuple[str, ...]  # Each as `name@version`.


@dataclass(frozen=True, slots=True)
class UsedGrant:
    """A grant that bore on a run."""

    written: PolicyGrant
    users: tuple[str, ...]  # The packages that had it or, for a grant under `fetch`, the hosts or sources.


@dataclass(frozen=True, slots=True)
class Outcome:
    """All that there is to report of one run. Its secrets have been redacted."""

    command: tuple[str, ...]  # The user's, such as ("npm", "install"), with credentials removed.
    project: str = ""  # Its root folder.
    backend: str = ""
    tracer: str = ""  # Empty if none had to be chosen, as when no script was run.
    profile: str = ""
    manager: str = ""  # The package manager's name, if one was asked to install.
    manager_version: str = ""
    grants_file: str = ""  # Where a grant must go to count, if not in the current folder's project.
    manager_exit: int = 0
    failure_exit: int = 0  # Set when an error has an exit code of its own, as Ctrl-C and a bad policy do.
    committed: bool = False
    seconds: float = 0.0
    nested_projects: tuple[str, ...] = ()  # The other folders that scripts installed in, relative to the project.
    scripts: tuple[ScriptRun, ...] = ()
    skipped: tuple[SkippedScript, ...] = ()
    undecided: tuple[UndecidedScripts, ...] = ()
    findings: tuple[Finding, ...] = ()
    grants: tuple[UsedGrant, ...] = ()
    policy_ref: PolicyRef | None = None
    stdout: bytes = b""  # The manager's. It waits for the verdict, since "added 5 packages" may not come true.

    @property
    def verdict(self) -> Verdict:
        actions = {finding.action for finding in self.findings}
        if "block" in actions:
            return "blocked"
        if "error" in actions:
            return "error"
        return "held" if "hold" in actions else "pass"

    @property
    def ending(self) -> Ending:
        return ending_of(self.verdict, self.exit_code, [finding.rule for finding in self.findings])

    @property
    def is_trial(self) -> bool:
        """Whether the user ran one of our commands that only look, and not the package manager's."""
        return self.command[:1] == ("safeinstall",)

    @property
    def notable(self) -> list[tuple[ScriptRun, NotableChange]]:
        """Each change to a manifest, a lockfile or a tracked file, with the script that made it, gravest first."""
        changes = []
        for run in self.scripts:
            changes += [(run, change) for change in run.notable]
        return sorted(changes, key=lambda pair: GRAVEST_FIRST.index(pair[1].kind))

    @property
    def exit_code(self) -> int:
        codes = {"pass": self.manager_exit, "held": EXIT_HELD, "blocked": EXIT_BLOCKED, "error": EXIT_ERROR}
        return self.failure_exit or codes[self.verdict]


class Progress(Protocol):
    """Hears of an install as it goes. Called from several threads."""

    def step(self, text: str) -> None:
        """What we are busy with now, such as "resolving and fetching"."""

    def notice(self, text: str) -> None:
        """A line that stays, such as "waiting for another install in this project"."""

    def script_started(self, package: Package, event: str) -> None: ...

    def script_ended(self, run: ScriptRun) -> None: ...

    def manager_stderr(self, data: bytes) -> None:
        """Any part of the package manager's error stream, which may quote packages."""
