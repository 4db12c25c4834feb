"""`safeinstall image build`."""

import os
from typing import Annotated

import typer

from safeinstall.core.sandbox.backends import build_image
from safeinstall.managers.npm.locate import describe_node
from safeinstall.report.terminal import shown

app = typer.Typer(help="Manage the image of the Docker and Podman backends.", no_args_is_help=True)


@app.callback()
def image() -> None:
    """Without a callback, Typer would fold a lone command into its group."""


@app.command()
def build(
    context: typer.Context,
    base: Annotated[
        str | None,
        typer.Option(metavar="IMAGE", help="Build on this, in place of the official image of your Node."),
    ] = None,
) -> None:
    """Build the image that later runs use, and check that it suits your Node."""

    def say(line: str) -> None:
        typer.echo(shown(line), err=True)

    backend = context.find_root().params.get("backend") or os.environ.get("SAFEINSTALL_BACKEND") or "auto"
    engine, name = build_image(backend, describe_node(), base, say)
    say(f"Built {name} in {engine}.")
    if os.environ.get("SAFEINSTALL_IMAGE"):
        say("Runs will not use it while SAFEINSTALL_IMAGE is set.")
