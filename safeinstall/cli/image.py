"""`safeinstall image build`."""

import os
from typing import Annotated

import typer

from safeinstall.cli.options import GlobalOptions
from safeinstall.cli.trust import manager_for
from safeinstall.core.sandbox.backends import build_image
from safeinstall.report.terminal import shown

app = typer.Typer(help="Manage the image of the Docker and Podman backends.", no_args_is_help=True)
Base = Annotated[
    str | None, typer.Option(metavar="IMAGE", help="Build on this, in place of the official image of your Node.")
]


@app.callback()
def image() -> None:
    """Without a callback, Typer would fold a lone command into its group."""


@app.command()
def build(context: typer.Context, base: Base = None) -> None:
    """Build the image that later runs use, and check that it suits your Node."""
    options: GlobalOptions = context.obj
    node = manager_for(options, os.environ).project().command.node
    engine, name = build_image(options.backend, node, base, _say)
    _say(f"Built {name} in {engine}.")
    if os.environ.get("SAFEINSTALL_IMAGE"):
        _say("Runs will not use it while SAFEINSTALL_IMAGE is set.")


def _say(line: str) -> None:
    typer.echo(shown(line), err=True)
