"""Telling the user of a mirror's address that scripts were not given whole, when that may be why one went wrong."""

from safeinstall.core.access.variables import is_withheld
from safeinstall.core.redactor import scrub
from safeinstall.core.secret_values import tokens_in
from safeinstall.install.outcome import Outcome
from safeinstall.install.redaction import granted_names
from safeinstall.managers.command import Command
from safeinstall.policy.findings import Finding
from safeinstall.policy.knowledge import knowledge, matches
from safeinstall.policy.model import Policy


def withheld_variables(outcome: Outcome, command: Command, policy: Policy) -> list[Finding]:
    """Return a warning for each such variable that no grant names, if a script failed or was held."""
    has_failed = any(run.exit_code for run in outcome.scripts)
    if not outcome.scripts or not (has_failed or outcome.verdict == "held"):
        return []
    granted = granted_names(policy)
    warnings = []
    for name, value in sorted(command.variables.items()):
        if not matches(name.upper(), knowledge().passed_variables) or matches(name, granted):
            continue
        if tokens_in(name):
            continue  # A setting's name can be any line of a file.
        if is_withheld(name, value) or scrub(value) != value:
            message = f"{name} may hold a secret, so a script gets all of it only with an `env` grant"
            warnings.append(Finding("ignored-setting", "warn", message, subject=name))
    return warnings
