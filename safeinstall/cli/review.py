"""`safeinstall review`."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple

import typer

from safeinstall.cli.options import GlobalOptions
from safeinstall.cli.outcomes import write_reports
from safeinstall.cli.policies import with_policy
from safeinstall.cli.trial import project_here, require_success, run_trial, trial_options
from safeinstall.cli.trust import manager_for
from safeinstall.install.outcome import Outcome
from safeinstall.managers.interface import ScriptApprovals
from safeinstall.policy.findings import Finding, Package
from safeinstall.report import terminal
from safeinstall.report.policy_use import policy_lines
from safeinstall.report.summary import activity, print_summary
from safeinstall.scripts.results import ScriptRun

Write = Annotated[bool, typer.Option("--write", help="Write the advice to allowScripts in package.json.")]

_MOST_FINDINGS = 5


class _Advice(NamedTuple):
    allow: bool | None  # None if a run cannot tell.
    reason: str


@dataclass(frozen=True)
class _PackageReview:
    package: Package
    runs: Sequence[ScriptRun]
    findings: Sequence[Finding]

    def advice(self) -> _Advice:
        actions = {finding.action for finding in self.findings}
        if "block" in actions:
            return _Advice(False, "deny: it did what no install needs")
        if "hold" in actions or any(run.exit_code != 0 for run in self.runs):
            return _Advice(None, "undecided: it was held or it failed, so we have not seen all that it does")
        if any(run.changed for run in self.runs):
            return _Advice(True, "allow: it passed, and changed files")
        if any(finding.rule == "dropped-write" for finding in self.findings):
            return _Advice(None, "undecided: what it wrote was not kept, and may be needed")
        return _Advice(False, "skip: it changed no file, so nothing is lost")

    def show(self) -> None:
        print(f"{terminal.shown(self.package)}  {self.advice().reason}")
        for run in self.runs:
            print(f"  {terminal.shown(run.event)} | {terminal.shown(run.command, 100)}")
            print(f"    {activity(run)}")
        for finding in terminal.by_severity(self.findings)[:_MOST_FINDINGS]:
            print(f"  {finding.action} [{finding.rule}]: {terminal.shown(finding.message)}")


def review(context: typer.Context, write: Write = False) -> None:
    """Run the scripts that npm's allowScripts has not decided, and show what each did. Installs nothing."""
    options: GlobalOptions = context.obj
    manager = manager_for(options, os.environ)
    project = project_here(manager)
    approvals = project.approvals()

    def is_settled(package: Package) -> bool:
        """Those that are allowed still run, since an undecided script may need what they build."""
        return package.source in ("project", "bundled") or approvals.decision_on(package) is False

    command, policy = with_policy(manager, project.whole_install(ignore_approvals=True), options)
    how = replace(trial_options(options), keep_going=True, leave_out=is_settled)
    typed = ["review", "--write"] if write else ["review"]
    outcome = run_trial(manager, command, policy, how, options, typed=typed)
    write_reports(outcome, policy, options)
    if any(finding.action == "error" for finding in outcome.findings):
        print_summary(outcome, silent=False)
        raise typer.Exit(outcome.exit_code)

    reviews = _undecided(outcome, approvals)
    if reviews:
        print(terminal.UNTRUSTED)
    for package_review in reviews:
        package_review.show()
    if outcome.verdict != "pass":
        print_summary(outcome, silent=False, suggestions=policy.suggestions_for)
    else:
        if not reviews and not outcome.manager_exit:
            print("No script is left to decide.")
        terminal.write_lines(policy_lines(outcome))
    _offer_to_write(reviews, approvals, write=write)
    require_success(outcome, "some scripts may not have been reached")
    raise typer.Exit(outcome.exit_code)


def _undecided(outcome: Outcome, approvals: ScriptApprovals) -> list[_PackageReview]:
    reviews = []
    for package in dict.fromkeys(run.package for run in outcome.scripts):
        if package.location and approvals.decision_on(package) is None:
            runs = [run for run in outcome.scripts if run.package == package]
            findings = [finding for finding in outcome.findings if finding.package == package]
            reviews.append(_PackageReview(package, runs, findings))
    return reviews


def _offer_to_write(reviews: Sequence[_PackageReview], approvals: ScriptApprovals, *, write: bool) -> None:
    advice = {each.package: each.advice().allow for each in reviews}
    if all(answer is None for answer in advice.values()):
        return
    if not write and terminal.can_ask():
        write = typer.confirm(f"Write this to {approvals.place}?", default=False, err=True)
    if not write:
        terminal.write_lines([f"safeinstall: `safeinstall review --write` writes this to {approvals.place}."])
        return
    count = approvals.add(advice)
    terminal.write_lines([f"safeinstall: wrote {terminal.counted(count, 'decision')} to {approvals.place}."])
    if approvals.caveat:
        terminal.warn(approvals.caveat)
    elif any(advice.values()):
        terminal.write_lines(["  If npm has skipped them in what is installed, run them: safeinstall npm rebuild"])
