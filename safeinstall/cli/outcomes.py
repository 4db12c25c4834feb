"""Telling the user of an outcome, and writing its reports."""

import os
import sys
from collections.abc import Sequence

from safeinstall.cli.options import GlobalOptions
from safeinstall.cli.policies import policy_at
from safeinstall.core.identity.manager_code import ManagerCode, unapproved_code
from safeinstall.errors import EXIT_ERROR, SafeinstallError
from safeinstall.install.ledger import finding_for
from safeinstall.install.outcome import Outcome
from safeinstall.install.redaction import redacted_outcome, redactor_for_refusal
from safeinstall.policy.load import user_policy_path
from safeinstall.policy.model import Policy
from safeinstall.report.publish import check_writable, publish
from safeinstall.report.summary import print_summary


def conclude(outcome: Outcome, policy: Policy, options: GlobalOptions, *, silent: bool = False) -> None:
    print_summary(outcome, silent=silent, suggestions=policy.suggestions_for)
    write_reports(outcome, policy, options)


def write_reports(outcome: Outcome, policy: Policy, options: GlobalOptions) -> None:
    publish(outcome, report=options.report, sarif=options.sarif, webhooks=policy.webhooks)


def refuse(words: Sequence[str], error: SafeinstallError, options: GlobalOptions, project: str = "") -> int:
    """Report a refusal from before any install, which is a verdict too. Returns the exit code."""
    own_exit_code = 0 if error.exit_code == EXIT_ERROR else error.exit_code
    outcome = Outcome(tuple(words), project, failure_exit=own_exit_code, findings=(finding_for(error),))
    outcome = redacted_outcome(outcome, redactor_for_refusal(sys.argv, os.environ))
    print_summary(outcome, silent=False)
    publish(outcome, report=options.report, sarif=options.sarif)
    return outcome.exit_code


def hold_unapproved(words: Sequence[str], code: Sequence[ManagerCode], project: str, options: GlobalOptions) -> int:
    """Report a hold if the policy has not approved all of this code, and return its exit code. Otherwise return 0."""
    policy = policy_at(project, options)
    holds = tuple(unapproved_code(policy, code))
    if not holds:
        return 0
    grants_file = str(options.policy or "") if policy.trust_project else str(user_policy_path())
    outcome = Outcome(tuple(words), project, profile=policy.profile, findings=holds, grants_file=grants_file)
    conclude(outcome, policy, options)
    return outcome.exit_code


def report_nothing(tool: str, options: GlobalOptions) -> None:
    """Write the reports of a run that installed nothing. If it does install, that report takes this one's place."""
    check_writable(options.report, options.sarif)
    publish(Outcome((tool,)), report=options.report, sarif=options.sarif, record=False)
