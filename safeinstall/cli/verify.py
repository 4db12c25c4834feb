"""`safeinstall verify`."""

import os
from dataclasses import replace

import typer

from safeinstall.cli.options import GlobalOptions
from safeinstall.cli.outcomes import write_reports
from safeinstall.cli.policies import with_policy
from safeinstall.cli.trial import project_here, require_success, run_trial, trial_options
from safeinstall.cli.trust import manager_for
from safeinstall.core.identity.naming import folder_name
from safeinstall.core.key import load_key
from safeinstall.core.stage.record import Difference, Record, package_of, read_record
from safeinstall.errors import ManagerError
from safeinstall.install.outcome import Outcome
from safeinstall.managers.command import Command
from safeinstall.managers.interface import Manager, Project
from safeinstall.policy.findings import Finding, Package
from safeinstall.policy.model import Policy
from safeinstall.report import terminal
from safeinstall.report.summary import print_summary

_COMMAND = ("safeinstall", "verify")
_REMEDY = "Do not run this code. Install afresh with `safeinstall npm ci`."
_NO_RECORD = (
    "node_modules has no record of a passing install that this key vouches for: it is missing or altered, or was "
    "made on a machine with another key (see SAFEINSTALL_KEY)"
)


def verify(context: typer.Context) -> None:
    """Prove that node_modules is what passed: the lockfile's tarballs, and what their scripts made."""
    options: GlobalOptions = context.obj
    manager = manager_for(options, os.environ)
    project = project_here(manager)
    root = project.command.root
    if not project.has_lockfile():
        raise ManagerError("There is no lockfile to check node_modules against.", "Run `safeinstall npm install`.")
    record = read_record(root, load_key())
    command, policy = with_policy(manager, project.pristine_install(record), options)
    if record is None:
        finding = Finding("modified", "block", _NO_RECORD, remedy=_REMEDY)
        outcome = Outcome(_COMMAND, root, profile=policy.profile, findings=(finding,))
    else:
        outcome = _compare(manager, project, command, policy, record, options)

    modified = [finding for finding in outcome.findings if finding.rule == "modified"]
    if modified:
        lines = [f"  {terminal.shown(finding.message, 1000)}" for finding in modified]
        terminal.write_lines(["safeinstall: node_modules is not what passed.", *lines, _REMEDY])
    elif record and outcome.verdict == "pass":
        count = terminal.counted(len(record.packages), "package")
        terminal.write_lines([f"safeinstall: node_modules is what passed ({count})."])
    else:
        print_summary(outcome, silent=False)
    write_reports(outcome, policy, options)
    raise typer.Exit(outcome.exit_code)


def _compare(
    manager: Manager, project: Project, command: Command, policy: Policy, record: Record, options: GlobalOptions
) -> Outcome:
    """Unpack the locked tarballs afresh, and return an outcome with a finding for each difference from them."""
    comparisons: list[list[Difference]] = []

    def examine(pristine: str) -> None:
        comparisons.append(project.differences(pristine, record))

    how = replace(trial_options(options), screen_packages=False, leave_out=lambda _: True, examine=examine)
    outcome = replace(run_trial(manager, command, policy, how, options), command=_COMMAND, skipped=())
    require_success(outcome, "the lockfile's packages could not be fetched to compare with")
    if outcome.verdict != "pass":
        return outcome
    [differences] = comparisons  # A pass always comes with exactly one.
    return replace(outcome, findings=tuple(_finding(difference, record) for difference in differences))


def _finding(difference: Difference, record: Record) -> Finding:
    folder = package_of(difference.path)
    name = folder_name(f"/{folder}")
    package = None
    if not name.startswith("."):
        package = Package(name, record.packages.get(folder, ""), location=folder)
    message = f"{difference.how} {difference.kind} {difference.path}"
    if difference.how == "unrecorded":
        message += ", which no passing install vouches for"
    return Finding("modified", "block", message, package, subject=difference.path, remedy=_REMEDY)
