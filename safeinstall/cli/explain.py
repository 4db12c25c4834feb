"""`safeinstall explain`."""

import os
from typing import Annotated

import typer

from safeinstall.cli.trust import manager_for
from safeinstall.errors import ManagerError
from safeinstall.report.history import last_run
from safeinstall.report.tree import render_run

Only = Annotated[str | None, typer.Argument(help="Show only this package: NAME or NAME@VERSION.")]


def explain(context: typer.Context, package: Only = None) -> None:
    """Show what each script of the last install did, and the rule behind each finding."""
    try:
        root = manager_for(context.obj, os.environ).project().command.root
    except ManagerError:  # The run to explain may be the very one that found the package manager unusable.
        root = os.getcwd()
    for line in render_run(last_run(root), only=package):
        typer.echo(line)
