"""Every command but the package managers' own, which `front` takes before Typer is loaded."""

from typing import Annotated

import typer

from safeinstall import __version__
from safeinstall.cli import advisories, cache, image, log, shim
from safeinstall.cli.allow import allow
from safeinstall.cli.check_sandbox import check_sandbox
from safeinstall.cli.doctor import doctor
from safeinstall.cli.explain import explain
from safeinstall.cli.inspect import inspect
from safeinstall.cli.lock import lock
from safeinstall.cli.options import GlobalOptions
from safeinstall.cli.review import review
from safeinstall.cli.verify import verify
from safeinstall.errors import UsageError
from safeinstall.managers.known import TOOLS

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"safeinstall {__version__}")
        raise typer.Exit


# These options are here for --help. `front` has read them already.
@app.callback()
def describe_options(
    backend: Annotated[
        str, typer.Option(metavar="NAME", help="auto, bubblewrap, docker, podman or landlock.")
    ] = "auto",
    profile: Annotated[
        str | None, typer.Option(metavar="NAME", help="standard, or strict for a repository that you don't trust.")
    ] = None,
    policy: Annotated[
        str | None, typer.Option(metavar="FILE", help="Use this in place of the project's safeinstall.yaml.")
    ] = None,
    policy_ref: Annotated[
        str | None, typer.Option(metavar="REF", help="Take the project's policy and behaviour lock from this git ref.")
    ] = None,
    report: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write the outcome as JSON, whatever the verdict.")
    ] = None,
    sarif: Annotated[str | None, typer.Option(metavar="FILE", help="Write the findings as SARIF 2.1.0.")] = None,
    no_cache: Annotated[
        bool, typer.Option("--no-cache", help="Run every script, even one that passed before.")
    ] = False,
    probe_imports: Annotated[
        bool, typer.Option("--probe-imports", help="Also import each new package in the sandbox.")
    ] = False,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Run packages' install scripts sandboxed and traced, and keep the result only if it passes policy.

    Options go before the command. Each is also a variable, such as SAFEINSTALL_BACKEND.

    Exit codes: the package manager's own on a pass, 75 held, 77 blocked, 69 no verdict, 78 unreadable policy.
    """


def _reached_only_after_dashes() -> None:
    raise UsageError("The package manager's name must follow our options directly.", "Leave out the `--`.")


_LOOSE = {"allow_extra_args": True, "ignore_unknown_options": True}
for tool, summary in TOOLS.items():
    app.command(tool, context_settings=_LOOSE, help=summary)(_reached_only_after_dashes)
for command in (allow, explain, inspect, review, lock, verify, doctor):
    app.command()(command)
app.command("check-sandbox", hidden=True)(check_sandbox)
app.add_typer(shim.app, name="shim")
app.add_typer(log.app, name="log")
app.add_typer(cache.app, name="cache")
app.add_typer(advisories.app, name="advisories")
app.add_typer(image.app, name="image")


def run(args: list[str], options: GlobalOptions) -> int:
    """Run a command. Each finds `options` as its context's `obj`."""
    app(args, prog_name="safeinstall", obj=options)
    return 0
