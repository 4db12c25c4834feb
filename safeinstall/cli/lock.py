"""`safeinstall lock`."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from safeinstall.cli.install import conclude, perform
from safeinstall.cli.settings import install_options
from safeinstall.cli.trial import here, require_npm_succeeded, whole_install
from safeinstall.errors import SafeinstallError, UsageError
from safeinstall.install.outcome import ScriptRun
from safeinstall.managers.npm.invocation import Invocation
from safeinstall.report import terminal
from safeinstall.report.history import last_run
from safeinstall.report.locking import held_by_lock, write_lock
from safeinstall.rules.lock import FILE_NAME, read_lock


def lock(
    accept: Annotated[
        bool, typer.Option("--accept", help="Add what the last install was held for, and run nothing.")
    ] = False,
) -> None:
    """Write safeinstall.lock: what each install script does today. Anything new is then held."""
    project = here()
    path = Path(project.root, FILE_NAME)
    pending = _pending(project.root)
    if accept and not pending:
        raise UsageError(
            f"The last run in this project was not held by {FILE_NAME}.", "Run the install again, and then this."
        )
    runs = pending if accept else _observe(project)
    written, changed = write_lock(path, runs, base=read_lock(path) if accept else None)
    count = terminal.counted(len(written.packages), "package")
    lines = [f"safeinstall: {FILE_NAME} {'written' if changed else 'is up to date'}, for {count} with scripts."]
    if left := [run.package for run in pending if written.check(run.package, run.event, run.command, run.behaviour)]:
        lines.append(f"  It does not cover {terminal.listed(left)}, for which the last install was held.")
        lines.append("  To add that, run the install again, and then `safeinstall lock --accept`.")
    terminal.write_lines(lines)


def _pending(root: str) -> list[ScriptRun]:
    """A held upgrade leaves the project as it was, so only the record of that run knows the new versions."""
    try:
        outcome = last_run(root)
    except SafeinstallError:
        return []
    return held_by_lock(outcome) if outcome.project == root else []


def _observe(project: Invocation) -> Iterable[ScriptRun]:
    invocation, policy = whole_install(project, ["--ignore-scripts=false"], command="install")
    policy = replace(policy, probe_imports=False)
    options = replace(install_options(), trial=True, enforce_lock=False, probe_imports=False)
    outcome = perform(invocation, policy, options)
    conclude(outcome, policy)
    require_npm_succeeded(outcome, f"{FILE_NAME} was not written")
    if outcome.exit_code:
        terminal.write_lines([f"safeinstall: {FILE_NAME} was not written, since only a pass can be locked."])
        raise typer.Exit(outcome.exit_code)
    return outcome.scripts
