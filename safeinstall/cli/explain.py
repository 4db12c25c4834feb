"""`safeinstall explain`."""

from pathlib import Path
from typing import Annotated

import typer


def explain(
    package: Annotated[
        str | None, typer.Argument(help="Show only this package: NAME or NAME@VERSION.")
    ] = None,
) -> None:
    """Show what each script of the last install did, and the rule behind each finding."""
    from safeinstall.npm.locate import project_root
    from safeinstall.report.history import last_run
    from safeinstall.report.tree import render_run

    outcome = last_run(str(project_root(Path.cwd())))
    for line in render_run(outcome, only=package):
        typer.echo(line)
