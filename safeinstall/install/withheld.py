"""Telling the user of a mirror's address or a build setting that scripts were not given whole."""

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
    """Return a warning for each such variable, unless the user has granted it to whoever may need it."""
    if not outcome.scripts:
        return []
    failed = [run.package for run in outcome.scripts if run.exit_code]
    grants = [policy.grants_for(package).env for package in failed] or [tuple(granted_names(policy))]
    warnings = []
    for name in sorted(_not_given_whole(command)):
        is_fit_to_show = not tokens_in(name)  # A setting's name can be any line of a file.
        if is_fit_to_show and not all(matches(name, granted) for granted in grants):
            message = f"{name} may hold a secret, so a script gets all of it only with an `env` grant"
            warnings.append(Finding("ignored-setting", "warn", message, subject=name))
    return warnings


def _not_given_whole(command: Command) -> set[str]:
    names = set()
    for name, value in command.variables.items():
        if name not in command.build_settings and not matches(name, knowledge().passed_variables):
            continue
        if command.build_settings.get(name) or is_withheld(name, value) or scrub(value) != value:
            names.add(name)
    return names
