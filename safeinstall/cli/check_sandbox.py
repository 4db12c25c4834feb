"""`safeinstall check-sandbox`, with which the GitHub action learns whether a backend needs its help."""

import os

import typer

from safeinstall.cli.options import GlobalOptions
from safeinstall.cli.trust import manager_for
from safeinstall.core.sandbox.backends import choose
from safeinstall.report.terminal import shown, write_lines


def check_sandbox(context: typer.Context) -> None:
    """Print the backend that an install would use, or fail as that install would."""
    options: GlobalOptions = context.obj
    node = manager_for(options, os.environ).project().command.node
    backend = choose(options.backend, node, _show_notice)
    print(backend.name)


def _show_notice(line: str) -> None:
    write_lines([shown(line)])
