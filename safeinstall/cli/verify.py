"""`safeinstall verify`."""

import contextlib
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
from safeinstall.core.stage.provenance import ProjectIdentity
from safeinstall.core.stage.record import RECORD_PATH, Difference, Record, package_of, read_record
from safeinstall.core.stage.workspace import was_interrupted
from safeinstall.core.tree import is_folder
from safeinstall.dirs import OUR_PREFIX
from safeinstall.errors import ManagerError
from safeinstall.install.outcome import Outcome
from safeinstall.install.redaction import redacted_outcome, redactor_for
from safeinstall.locks import FileLock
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
_INTERRUPTED = "an install was interrupted here; the next one puts the project back in order"


def verify(context: typer.Context) -> None:
    """Prove that node_modules is what passed: the lockfile's tarballs, and what their scripts made."""
    options: GlobalOptions = context.obj
    manager = manager_for(options, os.environ)
    project = project_here(manager)
    root = project.command.root
    if not project.has_lockfile():
        raise ManagerError("There is no lockfile to check node_modules against.", "Run `safeinstall npm install`.")
    key = load_key()
    with _between_installs(root):
        record = read_record(root, key)
        objections = _objections(root, record, key)
    command, policy = with_policy(manager, project.pristine_install(record), options)
    if record is None or objections:
        outcome = Outcome(_COMMAND, root, profile=policy.profile, findings=tuple(objections))
    else:
        outcome = _compare(manager, project, command, policy, record, options)
    outcome = redacted_outcome(outcome, redactor_for(command, policy))  # A file may be named after a secret.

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


def _between_installs(root: str) -> contextlib.AbstractContextManager[object]:
    """Wait for any install in the project to end, since its stage would look planted."""
    waiting = ["safeinstall: waiting for another install in this project to end"]
    try:
        return FileLock(root, on_wait=lambda: terminal.write_lines(waiting))
    except OSError:  # NFS cannot lock a folder.
        return contextlib.nullcontext()


def _objections(root: str, record: Record | None, key: bytes) -> list[Finding]:
    """Return what rules the tree out before anything is unpacked to compare it with."""
    if was_interrupted(root):
        return [_modified(_INTERRUPTED)]  # Unpacking would undo it, and so change the tree and its record.
    if record is None:
        return [_modified(_NO_RECORD)]
    findings = []
    for path in _under_our_names(root):
        findings.append(_modified(f"added {path}, which no finished install leaves: delete it", path))
    if record.provenance is None:
        return findings
    identity = ProjectIdentity(root, key)
    if not identity.is_named_in(record.provenance):
        findings.append(_modified(f"the record is that of another project, named {record.provenance.name!r}"))
    for path in identity.changed_sources(record.provenance):
        findings.append(_modified(f"changed source {path}, which is not what scripts made this tree from", path))
    return findings


def _under_our_names(root: str) -> list[str]:
    """Return what node_modules has under our names, bar the record. Unpacking would sweep a stage away unseen."""
    modules = os.path.dirname(RECORD_PATH)
    if not is_folder(f"{root}/{modules}"):
        return []
    paths = {f"{modules}/{name}" for name in os.listdir(f"{root}/{modules}") if name.startswith(OUR_PREFIX)}
    return sorted(paths - {RECORD_PATH})


def _modified(message: str, subject: str = "") -> Finding:
    return Finding("modified", "block", message, subject=subject, remedy=_REMEDY)


def _compare(
    manager: Manager, project: Project, command: Command, policy: Policy, record: Record, options: GlobalOptions
) -> Outcome:
    """Unpack the locked tarballs afresh, and return an outcome with a finding for each difference from them."""
    comparisons: list[list[Difference]] = []

    def examine(pristine: str) -> None:
        comparisons.append(project.differences(pristine, record))

    how = replace(trial_options(options), screen_packages=False, leave_out=lambda _: True, examine=examine)
    outcome = replace(run_trial(manager, command, policy, how, options, typed=["verify"]), skipped=())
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
