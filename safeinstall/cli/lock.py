"""`safeinstall lock`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from safeinstall.cli.options import GlobalOptions
from safeinstall.cli.outcomes import conclude
from safeinstall.cli.policies import with_policy
from safeinstall.cli.trial import project_here, require_success, run_trial, trial_options
from safeinstall.cli.trust import manager_for
from safeinstall.errors import SafeinstallError, UsageError
from safeinstall.managers.interface import Manager, Project
from safeinstall.report import terminal
from safeinstall.report.history import last_run
from safeinstall.report.locking import held_by_lock, write_lock
from safeinstall.report.policy_use import not_yet_at_ref
from safeinstall.rules.lock import FILE_NAME, BehaviourLock, read_lock
from safeinstall.scripts.results import ScriptRun

Accept = Annotated[bool, typer.Option("--accept", help="Add what the last install was held for, and run nothing.")]


def lock(context: typer.Context, accept: Accept = False) -> None:
    """Write safeinstall.lock: what each install script does today. Anything new is then held."""
    manager = manager_for(context.obj, os.environ)
    project = project_here(manager)
    path = Path(project.command.root, FILE_NAME)
    held = _last_held(project.command.root)
    if not accept:
        written, changed = write_lock(path, _observe(manager, project, context.obj), base=None)
    elif held:
        written, changed = write_lock(path, held, base=read_lock(path))
    else:
        cause = f"The last run in this project was not held by {FILE_NAME}."
        raise UsageError(cause, "Run the install again, and then this.")
    state = "written" if changed else "is up to date"
    count = terminal.counted(len(written.packages), "package")
    terminal.write_lines([f"safeinstall: {FILE_NAME} {state}, for {count} with scripts.", *_still_held(written, held)])
    if changed and context.obj.policy_ref:
        terminal.warn(not_yet_at_ref(context.obj.policy_ref))


def _last_held(root: str) -> list[ScriptRun]:
    """Return the scripts that the lock last held. The project stayed as it was, so only that run's record has them."""
    try:
        outcome = last_run(root)
    except SafeinstallError:
        return []
    return held_by_lock(outcome) if outcome.project == root else []


def _observe(manager: Manager, project: Project, options: GlobalOptions) -> Sequence[ScriptRun]:
    """Run every script of the project, and return what they did. Only a pass will do."""
    command, policy = with_policy(manager, project.whole_install(ignore_approvals=False), options)
    outcome = run_trial(manager, command, policy, trial_options(options), options, typed=["lock"])
    conclude(outcome, policy, options)
    require_success(outcome, f"{FILE_NAME} was not written")
    if outcome.exit_code:
        why = "" if outcome.ending == "interrupted" else ", since only a pass can be locked"
        terminal.write_lines([f"safeinstall: {FILE_NAME} was not written{why}."])
        raise typer.Exit(outcome.exit_code)
    return outcome.scripts


def _still_held(written: BehaviourLock, held: Sequence[ScriptRun]) -> list[str]:
    """Return the lines that warn of a hold which the new lock does not settle."""
    packages = [run.package for run in held if written.check(run.package, run.event, run.command, run.behaviour)]
    if not packages:
        return []
    return [
        f"  It does not cover {terminal.listed(packages)}, for which the last install was held.",
        "  To add that, run the install again, and then `safeinstall lock --accept`.",
    ]
