"""`safeinstall verify`."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Annotated, NamedTuple

import typer

from safeinstall.cli.options import GlobalOptions
from safeinstall.cli.outcomes import write_reports
from safeinstall.cli.policies import check_settings_links, policy_at
from safeinstall.cli.trial import project_here, require_success
from safeinstall.cli.trust import manager_for
from safeinstall.cli.verify_project import MODIFIED, UNCHECKED_CACHE, ProjectCheck, Verification, modified
from safeinstall.core.key import load_key
from safeinstall.core.manifest import MANIFEST
from safeinstall.core.stage.record import Record
from safeinstall.core.tree import is_plain_folder
from safeinstall.errors import ManagerError
from safeinstall.install.outcome import Outcome
from safeinstall.managers.interface import Project
from safeinstall.report import terminal
from safeinstall.report.policy_use import policy_lines
from safeinstall.report.remedies import distinct_remedies
from safeinstall.report.summary import print_summary

Exact = Annotated[
    bool | None,
    typer.Option(
        "--exact/--no-exact",
        help="Count a tool's cache, such as node_modules/.vite, as a difference. On in CI and under strict.",
        show_default=False,
    ),
]

_MOST_CACHES = 12


class _Checked(NamedTuple):
    folder: str  # Relative to the user's project.
    outcome: Outcome
    record: Record | None = None


def verify(context: typer.Context, exact: Exact = None) -> None:
    """Prove that node_modules is what passed: the lockfile's tarballs, and what their scripts made."""
    options: GlobalOptions = context.obj
    manager = manager_for(options, os.environ)
    project = project_here(manager)
    root = project.command.root
    project.require_records()
    if not project.has_lockfile():
        raise ManagerError("There is no lockfile to check node_modules against.", "Run `safeinstall npm install`.")
    policy = policy_at(root, options)
    if exact is None:  # There the tree comes from a shared cache or a stranger, and not from the user's dev server.
        exact = bool(os.environ.get("CI")) or not policy.trust_project

    checked = _check_all(Verification(manager, root, policy, load_key(), options, is_exact=exact), project)
    outcome = _combined(checked)
    if any(finding.rule == MODIFIED for finding in outcome.findings):
        terminal.write_lines([*_rejection(outcome), *policy_lines(outcome)])
    elif outcome.ending == "pass":
        terminal.write_lines([*_acceptance(checked, outcome), *policy_lines(outcome)])
    elif outcome.ending != "failed":
        print_summary(outcome, silent=False)
    write_reports(outcome, policy, options)
    require_success(outcome, "the lockfile's packages could not be fetched to compare with")
    raise typer.Exit(outcome.exit_code)


def _check_all(verification: Verification, project: Project) -> list[_Checked]:
    """Check the user's project, and then each in which a record says that scripts have installed."""
    checked = [_Checked(".", *ProjectCheck(verification, project).run())]
    for outer in checked:  # It grows meanwhile.
        for nested in outer.record.nested if outer.record else ():
            folder = os.path.normpath(f"{outer.folder}/{nested}")
            if checked[-1].outcome.ending not in ("pass", "blocked"):
                return checked
            if all(folder != earlier.folder for earlier in checked):
                checked.append(_check_nested(verification, folder))
    return checked


def _check_nested(verification: Verification, folder: str) -> _Checked:
    root = os.path.normpath(f"{verification.root}/{folder}")
    if not is_plain_folder(root) or not os.path.isfile(f"{root}/{MANIFEST}"):
        finding = modified(f"missing project {folder}, in which a script of the project installed", folder)
        return _Checked(folder, Outcome((), findings=(finding,)))
    check_settings_links(root, verification.policy)
    project = verification.manager.project(root)
    if project.command.root != root:
        cause = f"A script installed in {folder} by itself, though it is a workspace of {project.command.root}."
        raise ManagerError(cause, "Such a tree cannot be checked. Leave that install to the workspace's root.")
    if not project.has_lockfile():
        cause = f"A script installed in {folder}, where there is no lockfile to check node_modules against."
        raise ManagerError(cause, "Have that install write a lockfile, and install again.")
    return _Checked(folder, *ProjectCheck(verification, project).run())


def _combined(checked: Sequence[_Checked]) -> Outcome:
    """Return the outcome of the user's project with the findings of all. Only the last can have been cut short."""
    findings = tuple(terminal.distinct(finding for each in checked for finding in each.outcome.findings))
    last = checked[-1].outcome
    outcome = replace(
        checked[0].outcome,
        findings=findings,
        grants=tuple(terminal.distinct(grant for each in checked for grant in each.outcome.grants)),
        manager_exit=last.manager_exit,
        seconds=sum(each.outcome.seconds for each in checked),
        nested_projects=tuple(each.folder for each in checked[1:]),
    )
    if outcome.verdict == "blocked":
        return outcome
    return replace(outcome, failure_exit=last.failure_exit)


def _rejection(outcome: Outcome) -> Iterator[str]:
    yield "safeinstall: node_modules is not what passed."
    differences = [finding for finding in outcome.findings if finding.rule == MODIFIED]
    for finding in differences:
        yield f"  {terminal.shown(finding.message, 1000)}"
    for remedy in distinct_remedies(differences):
        yield terminal.shown(remedy, 1000)


def _acceptance(checked: Sequence[_Checked], outcome: Outcome) -> Iterator[str]:
    own, *nested = checked
    yield f"safeinstall: node_modules is what passed ({_package_count(own)})."
    for each in nested:
        yield f"  So is {terminal.shown(each.folder)}/node_modules ({_package_count(each)})."
    caches = [finding.subject for finding in outcome.findings if finding.rule == UNCHECKED_CACHE]
    if caches:
        names = terminal.listed(caches, most=_MOST_CACHES, limit=200)
        yield from terminal.wrapped("  ", f"Not checked, as tools' caches: {names}", "    ")
        yield "    A tool may run what is in its cache. Delete any that you did not make yourself."


def _package_count(checked: _Checked) -> str:
    return terminal.counted(len(checked.record.packages) if checked.record else 0, "package")
