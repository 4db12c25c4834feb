"""`safeinstall verify`."""

import os
from dataclasses import replace

import typer

from safeinstall.cli.install import perform, record
from safeinstall.cli.settings import install_options
from safeinstall.cli.trial import has_lockfile, here, require_npm_succeeded, whole_install
from safeinstall.core.key import load_key
from safeinstall.core.stage.record import Record, package_of, read_record
from safeinstall.errors import ManagerError
from safeinstall.install.outcome import Outcome
from safeinstall.managers.npm.identity import folder_name
from safeinstall.managers.npm.verify import Comparison, Difference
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


def verify() -> None:
    """Prove that node_modules is what passed: the lockfile's tarballs, and what their scripts made."""
    project = here()
    if not has_lockfile(project.root):
        raise ManagerError("There is no lockfile to check node_modules against.", "Run `safeinstall npm install`.")
    made = read_record(project.root, load_key())
    invocation, policy = whole_install(project, ["--ignore-scripts", "--prefer-offline", *(made.flags if made else ())])
    if made is None:
        findings = (Finding("modified", "block", _NO_RECORD, remedy=_REMEDY),)
        raise typer.Exit(
            _conclude(Outcome(_COMMAND, project.root, profile=policy.profile, findings=findings), policy, 0)
        )
    tops = {os.path.normpath(os.path.relpath(folder, project.root) + "/node_modules") for folder in invocation.folders}
    inside = [top for top in tops if not top.startswith("../")]
    found: list[list[Difference]] = []
    options = replace(
        install_options(),
        trial=True,
        enforce_lock=False,
        probe_imports=False,
        check_releases=False,
        leave_out=lambda _: True,
        examine=lambda pristine: found.append(Comparison(project.root, pristine, inside, made).differences()),
    )
    outcome = replace(perform(invocation, replace(policy, probe_imports=False), options), command=_COMMAND, skipped=())
    require_npm_succeeded(outcome, "the lockfile's packages could not be fetched to compare with")
    if outcome.verdict != "pass":
        print_summary(outcome, silent=False)
    else:
        outcome = replace(outcome, findings=tuple(_finding(each, made) for each in found[0]))
    raise typer.Exit(_conclude(outcome, policy, len(made.packages)))


def _finding(difference: Difference, made: Record) -> Finding:
    folder = package_of(difference.path)
    package = (
        None
        if folder_name(f"/{folder}").startswith(".")
        else Package(folder_name(f"/{folder}"), made.packages.get(folder, ""), location=folder)
    )
    message = f"{difference.how} {difference.kind} {difference.path}"
    if difference.how == "unrecorded":
        message += ", which no passing install vouches for"
    return Finding("modified", "block", message, package, subject=difference.path, remedy=_REMEDY)


def _conclude(outcome: Outcome, policy: Policy, packages: int) -> int:
    if modified := [finding for finding in outcome.findings if finding.rule == "modified"]:
        lines = (f"  {terminal.shown(finding.message, 1000)}" for finding in modified)
        terminal.write_lines(["safeinstall: node_modules is not what passed.", *lines, _REMEDY])
    elif outcome.verdict == "pass":
        terminal.write_lines([f"safeinstall: node_modules is what passed ({terminal.counted(packages, 'package')})."])
    record(outcome, policy)
    return outcome.exit_code
