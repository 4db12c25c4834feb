"""The warnings that a script went without something, each package's with the one command that gives it all."""

from dataclasses import dataclass

from safeinstall.install.outcome import Outcome
from safeinstall.policy.amendment import Amendment
from safeinstall.policy.findings import PROJECT_KEY, Finding
from safeinstall.report.commands import command_for
from safeinstall.report.remedies import shows_tokens
from safeinstall.report.terminal import distinct

_EXPLAINING_RULES = ("withheld-variable", "hidden-file", "blanked-secret", "sandbox-obstacle")
UNEXPLAINED_FAILURE = (
    "Scripts get no terminal, and few of your variables and files (see `--env` and `--read`). "
    "To see what it looked for: safeinstall explain"
)


@dataclass(frozen=True, slots=True)
class Wanted:
    """What the scripts of one package went without."""

    findings: tuple[Finding, ...]
    amendment: Amendment
    command: str


def wanted_by_package(outcome: Outcome) -> list[Wanted]:
    """Return the warnings whose grants belong in one command, those of failed scripts first."""
    failed = {run.package.key for run in outcome.scripts if run.exit_code}
    by_key: dict[str, list[Finding]] = {}
    for finding in distinct(outcome.findings):
        if finding.package and _is_safe_with_others(finding):
            by_key.setdefault(finding.package.key, []).append(finding)
    if PROJECT_KEY in failed and PROJECT_KEY not in by_key:  # Nothing less than its secret files will do.
        by_key[PROJECT_KEY] = [finding for finding in distinct(outcome.findings) if _is_projects_secret(finding)]

    groups = []
    for key in sorted(by_key, key=lambda key: key not in failed):
        grants = distinct(finding.grant for finding in by_key[key] if finding.grant)
        if grants:
            amendment = Amendment(key, tuple(grants))
            groups.append(Wanted(tuple(by_key[key]), amendment, command_for(amendment, outcome.grants_file)))
    return groups


def wanted_by_failed_project(outcome: Outcome) -> Amendment | None:
    """Return what the project's own script went without, if that has failed the install.

    A dependency could fail on purpose, so what it names is for the user to weigh. So are secret files.
    """
    has_failed = any(run.exit_code and run.package.key == PROJECT_KEY for run in outcome.scripts)
    if outcome.ending != "failed" or not has_failed:
        return None
    for wanted in wanted_by_package(outcome):
        if wanted.amendment.key == PROJECT_KEY and not any(_is_projects_secret(each) for each in wanted.findings):
            return wanted.amendment
    return None


def has_unexplained_failure(outcome: Outcome) -> bool:
    """Whether a script has failed the install, and no warning says what the sandbox may have had to do with it."""
    explained = {finding.package for finding in outcome.findings if finding.rule in _EXPLAINING_RULES}
    failed = {run.package for run in outcome.scripts if run.exit_code}
    return bool(outcome.manager_exit and failed) and failed.isdisjoint(explained)


def _is_safe_with_others(finding: Finding) -> bool:
    """Whether its grant needs no decision of its own, as a file in the home or one with tokens does."""
    grant = finding.grant
    if grant is None or finding.package is None or finding.action != "warn":
        return False
    if finding.rule == "withheld-variable":
        return not finding.remedy  # One that comes with a caution stands apart.
    if finding.rule != "hidden-file" or finding.package.key != PROJECT_KEY:
        return False
    return not grant.value.startswith(("~", "/")) and not shows_tokens(grant)


def _is_projects_secret(finding: Finding) -> bool:
    if finding.package is None or finding.package.key != PROJECT_KEY or finding.grant is None:
        return False
    # git opens its settings whatever it is asked, and seldom needs the logins in them.
    return finding.rule == "blanked-secret" and not finding.grant.value.startswith(".git/")
