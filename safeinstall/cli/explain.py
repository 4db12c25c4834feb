"""`safeinstall explain`."""

from pathlib import Path
from typing import Annotated

import typer

from safeinstall.errors import ManagerError


def explain(
    package: Annotated[str | None, typer.Argument(help="Show only this package: NAME or NAME@VERSION.")] = None,
) -> None:
    """Show what each script of the last install did, and the rule behind each finding."""
    from safeinstall.managers.npm.locate import project_root
    from safeinstall.report.history import last_run
    from safeinstall.report.tree import render_run

    try:
        project = project_root(Path.cwd())
    except ManagerError:  # The run to explain may be the very one that found npm unusable.
        project = Path.cwd()
    for line in render_run(last_run(str(project)), only=package):
        typer.echo(line)
