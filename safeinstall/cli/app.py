"""Every command but `npm` and `npx`, which `front` takes before Typer is loaded."""

from typing import Annotated

import typer

from safeinstall import __version__
from safeinstall.cli import advisories, cache, image, log, shim
from safeinstall.cli.allow import allow
from safeinstall.cli.doctor import doctor
from safeinstall.cli.explain import explain
from safeinstall.cli.inspect import inspect
from safeinstall.cli.lock import lock
from safeinstall.cli.review import review
from safeinstall.cli.verify import verify
from safeinstall.errors import UsageError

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
def options(
    backend: Annotated[str, typer.Option(metavar="NAME", help="auto, bubblewrap, docker or podman.")] = "auto",
    profile: Annotated[
        str | None, typer.Option(metavar="NAME", help="standard, or strict for a repository that you don't trust.")
    ] = None,
    policy: Annotated[
        str | None, typer.Option(metavar="FILE", help="Use this in place of the project's safeinstall.yaml.")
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
    """Run npm's install scripts sandboxed and traced, and keep the result only if it passes policy.

    Options go before the command. Each is also a variable, such as SAFEINSTALL_BACKEND.

    Exit codes: npm's own on a pass, 75 held, 77 blocked, 69 no verdict, 78 unreadable policy.
    """


def _reached_only_after_dashes() -> None:
    raise UsageError("`npm` and `npx` must follow our options directly.", "Leave out the `--`.")


_LOOSE = {"allow_extra_args": True, "ignore_unknown_options": True}
app.command(
    "npm", context_settings=_LOOSE, help="Run npm, gating whatever it installs. Everything after `npm` is npm's."
)(_reached_only_after_dashes)
app.command("npx", context_settings=_LOOSE, help="Run npx, gating the install before the program starts.")(
    _reached_only_after_dashes
)
for command in (allow, explain, inspect, review, lock, verify, doctor):
    app.command()(command)
for module in (shim, log, cache, advisories, image):
    app.add_typer(module.app, name=module.__name__.rpartition(".")[2])


def run(args: list[str]) -> int:
    app(args, prog_name="safeinstall")
    return 0
