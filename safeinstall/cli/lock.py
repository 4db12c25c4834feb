"""`safeinstall lock`."""

from dataclasses import replace
from pathlib import Path

import typer

from safeinstall.cli.install import conclude, perform
from safeinstall.cli.settings import install_options
from safeinstall.cli.trial import here, require_npm_succeeded, whole_install
from safeinstall.files import write_atomically
from safeinstall.policy.lock import FILE_NAME, lock_of, render_lock
from safeinstall.report import terminal


def lock() -> None:
    """Write safeinstall.lock: what each install script does today. Anything new is then held."""
    invocation, policy = whole_install(here(), ["--ignore-scripts=false"])
    policy = replace(policy, probe_imports=False)
    outcome = perform(
        invocation, policy, replace(install_options(), trial=True, enforce_lock=False, probe_imports=False)
    )
    conclude(outcome, policy)
    require_npm_succeeded(outcome, f"{FILE_NAME} was not written")
    if outcome.exit_code:
        raise typer.Exit(outcome.exit_code)
    path = Path(invocation.root, FILE_NAME).resolve()
    content = render_lock(lock_of((run.package, run.event, run.command, run.behaviour) for run in outcome.scripts))
    unchanged = path.is_file() and path.read_bytes() == content
    if not unchanged:
        write_atomically(path, content)
    count = terminal.counted(len({run.package.key for run in outcome.scripts}), "package")
    terminal.write_lines(
        [f"safeinstall: {FILE_NAME} {'is up to date' if unchanged else 'written'}, for {count} with scripts."]
    )
