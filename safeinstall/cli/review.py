"""`safeinstall review`."""

import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import typer

from safeinstall.cli.install import perform, record
from safeinstall.cli.settings import install_options
from safeinstall.cli.trial import approving_all, here, require_npm_succeeded, whole_install
from safeinstall.install.outcome import Outcome, ScriptRun
from safeinstall.managers.npm import allow_scripts
from safeinstall.policy.findings import Finding, Package
from safeinstall.report import terminal
from safeinstall.report.summary import activity, print_summary


@dataclass(frozen=True)
class _Review:
    package: Package
    runs: Sequence[ScriptRun]
    findings: Sequence[Finding]

    @property
    def advice(self) -> tuple[bool | None, str]:
        """Whether to allow its scripts, if a run can tell, and why."""
        actions = {finding.action for finding in self.findings}
        if "block" in actions:
            return False, "deny: it did what no install needs"
        if "hold" in actions or any(run.exit_code != 0 for run in self.runs):
            return None, "undecided: it was held or it failed, so we have not seen all that it does"
        if any(run.changed for run in self.runs):
            return True, "allow: it passed, and changed files"
        if any(finding.rule == "dropped-write" for finding in self.findings):
            return None, "undecided: what it wrote was not kept, and may be needed"
        return False, "skip: it changed no file, so nothing is lost"

    def lines(self) -> Iterator[str]:
        yield f"{terminal.shown(self.package)}  {self.advice[1]}"
        for run in self.runs:
            yield f"  {terminal.shown(run.event)} | {terminal.shown(run.command, 100)}"
            yield f"    {activity(run)}"
        for finding in terminal.by_severity(self.findings)[:5]:
            yield f"  {finding.action} [{finding.rule}]: {terminal.shown(finding.message)}"


def review(
    write: Annotated[bool, typer.Option("--write", help="Write the advice to allowScripts in package.json.")] = False,
) -> None:
    """Run the scripts that npm's allowScripts has not decided, and show what each did. Installs nothing."""
    project = here()
    decided = allow_scripts.decisions(project)
    invocation, policy = whole_install(project, ["--ignore-scripts=false", *approving_all(project)], command="install")

    def is_settled(package: Package) -> bool:
        """Those that are allowed still run, since an undecided script may need what they build."""
        return package.source in ("project", "bundled") or allow_scripts.decision_on(package, decided) is False

    options = replace(
        install_options(), trial=True, keep_going=True, enforce_lock=False, probe_imports=False, leave_out=is_settled
    )
    outcome = perform(invocation, replace(policy, probe_imports=False), options)
    record(outcome, policy)
    if any(finding.action == "error" for finding in outcome.findings):
        print_summary(outcome, silent=False)
        raise typer.Exit(outcome.exit_code)
    reviews = [each for each in _reviews(outcome) if allow_scripts.decision_on(each.package, decided) is None]
    if reviews:
        print(terminal.UNTRUSTED)
    for each in reviews:
        print("\n".join(each.lines()))
    if outcome.verdict != "pass":
        print_summary(outcome, silent=False, suggestions=policy.suggestions_for)
    elif not reviews and not outcome.manager_exit:
        print("No script is left to decide.")
    answers = {
        allow_scripts.key_for(each.package, allowed=answer): answer
        for each in reviews
        if (answer := each.advice[0]) is not None
    }
    if answers and (write or _wants_it_written()):
        # npm reads .npmrc's list only while the manifest has none, so that list has to move along.
        allow_scripts.add_decisions(project.root, decided | _unless_needed(answers, reviews))
        terminal.write_lines(
            [f"safeinstall: wrote {terminal.counted(len(answers), 'decision')} to allowScripts in package.json."]
        )
        if project.settings["allow-scripts"] is None:
            terminal.warn(f"npm {project.version} ignores allowScripts. Use `safeinstall allow NAME --skip`.")
    elif answers:
        terminal.write_lines(["safeinstall: `safeinstall review --write` writes this to allowScripts in package.json."])
    require_npm_succeeded(outcome, "some scripts may not have been reached")
    raise typer.Exit(outcome.exit_code)


def _reviews(outcome: Outcome) -> Iterator[_Review]:
    for package in dict.fromkeys(run.package for run in outcome.scripts if run.package.location):
        runs = [run for run in outcome.scripts if run.package == package]
        yield _Review(package, runs, [finding for finding in outcome.findings if finding.package == package])


def _unless_needed(answers: dict[str, bool], reviews: Sequence[_Review]) -> dict[str, bool]:
    """A denial by name would also beat the approval of another version, so then it names its own."""
    result = dict(answers)
    for each in reviews:
        others = [other for other in reviews if other.package.key == each.package.key and other.advice[0] is not False]
        if each.advice[0] is False and others:
            result.pop(each.package.key, None)
            result[str(each.package)] = False
    return result


def _wants_it_written() -> bool:
    if not (sys.stdin.isatty() and sys.stderr.isatty()) or os.environ.get("CI"):
        return False
    return typer.confirm("Write this to allowScripts in package.json?", default=False, err=True)
