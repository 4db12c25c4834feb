"""`safeinstall inspect`."""

import os
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from safeinstall.cli.install import grants_file, perform, record
from safeinstall.cli.settings import install_options, with_policy
from safeinstall.cli.trial import QUIET, approving_all, require_npm_succeeded
from safeinstall.managers.npm.locate import find_npm
from safeinstall.managers.npm.probe import Probe
from safeinstall.report.tree import render_run


def inspect(
    spec: Annotated[
        str, typer.Argument(metavar="SPEC", help="Anything that `npm install` takes, such as esbuild@0.25.")
    ],
) -> None:
    """Show what a package does when it is installed and imported, installing nothing."""
    npm = find_npm(os.environ)
    around, policy = with_policy(Probe(npm, []).answer())
    allowing = ["--allow-git=root", "--allow-remote=root"] if around.version.startswith("12.") else []
    with tempfile.TemporaryDirectory(prefix="safeinstall-inspect-") as scratch:
        Path(scratch, "package.json").write_text('{"name": "scratch", "version": "1.0.0", "private": true}\n')
        flags = [
            *QUIET,
            *approving_all(around),
            *allowing,
            "--ignore-scripts=false",
            "--install-links",
            "--prefix",
            scratch,
        ]
        invocation = Probe(npm, ["install", *flags, "--", spec]).answer()
        # The registries and logins of the project around us apply, as they would to a real install.
        settings = {**invocation.settings, "registry": around.settings["registry"]}
        invocation = replace(
            invocation,
            npmrc=around.npmrc,
            scoped=around.scoped,
            from_variables=around.from_variables,
            settings=settings,
        )
        outcome = perform(
            invocation, policy, replace(install_options(), trial=True, keep_going=True, probe_imports=True)
        )
    outcome = replace(
        outcome, command=("safeinstall", "inspect", outcome.command[-1]), grants_file=grants_file(around, policy)
    )
    if outcome.scripts or not outcome.manager_exit or outcome.verdict != "pass":
        for line in render_run(outcome):
            print(line)
    record(outcome, policy)
    require_npm_succeeded(outcome, "this is not all that the package would do")
    raise typer.Exit(outcome.exit_code)
