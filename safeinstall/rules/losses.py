"""What a script lost by running in the sandbox, though it broke no rule: variables, files and calls that failed."""

from dataclasses import replace

from safeinstall.policy.findings import Finding
from safeinstall.policy.knowledge import knowledge
from safeinstall.rules.facts import ScriptFacts
from safeinstall.rules.missed_files import MissedFileWatch
from safeinstall.rules.obstacles import ObstacleWatch
from safeinstall.rules.processes import Program
from safeinstall.rules.variable_rules import VariableWatch
from safeinstall.trace.events import Event


class Losses:
    """Follows one script's events. Nothing that it finds decides the verdict."""

    def __init__(self, facts: ScriptFacts) -> None:
        self._variables = VariableWatch(facts)
        self._files = MissedFileWatch(facts)
        self._obstacles = ObstacleWatch(facts)

    def see(self, event: Event, program: Program | None) -> None:
        """Take the next event, with the program that its process runs after it."""
        self._obstacles.see(event)
        if event.result == "ENOENT":
            if event.op in ("read", "list", "stat", "exec"):
                self._files.see_missing(event.path, program)
        elif event.result != "ok":
            return
        elif event.op == "read":
            self._variables.see_read(event.path, program)
        elif event.op == "list":
            self._files.see_listing(event.path, program)
        elif event.op == "exec" and program is not None:
            self._variables.see_exec(event, program)

    def findings(self, complaint: str | None, *, is_held: bool) -> list[Finding]:
        """Return what it lost. `complaint` is what the script printed if it failed, and otherwise None."""
        return [
            *self._obstacles.findings(complaint),
            *self._variables.findings(complaint, is_held=is_held),
            *self._files.findings(complaint),
        ]


def with_real_variables(findings: list[Finding]) -> list[Finding]:
    """Have a hold for passing on a decoy ask for the variable that the project names, and that the decoy stood for.

    Any other way out would deliver the made-up value.
    """
    grants = []
    for finding in findings:
        if finding.rule == "withheld-variable" and finding.grant and finding.subject in knowledge().decoy_variables:
            grants.append(finding.grant)
    settled = []
    for finding in findings:
        if grants and finding.rule == "decoy-leak" and finding.action == "hold":
            settled += [replace(finding, grant=grant, remedy="") for grant in grants]
        else:
            settled.append(finding)
    return settled
