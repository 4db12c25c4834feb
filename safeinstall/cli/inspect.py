"""`safeinstall inspect`."""

import os
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from safeinstall.cli.options import GlobalOptions
from safeinstall.cli.outcomes import write_reports
from safeinstall.cli.policies import grants_file, policy_at
from safeinstall.cli.trial import require_success, run_trial, trial_options
from safeinstall.cli.trust import manager_for
from safeinstall.report.tree import render_run

Spec = Annotated[str, typer.Argument(metavar="SPEC", help="Anything that `npm install` takes, such as esbuild@0.25.")]


def inspect(context: typer.Context, spec: Spec) -> None:
    """Show what a package does when it is installed and imported, installing nothing."""
    options: GlobalOptions = context.obj
    manager = manager_for(options, os.environ)
    around = manager.project()
    policy = policy_at(around.command.root, options)
    how = replace(trial_options(options), keep_going=True, probe_imports=True)
    with tempfile.TemporaryDirectory(prefix="safeinstall-inspect-") as scratch:
        command = around.lone_install(spec, Path(scratch), trust_project=policy.trust_project)
        outcome = run_trial(manager, command, policy, how, options, typed=["inspect", spec])
    outcome = replace(outcome, grants_file=grants_file(around.command, policy, options))
    failed_at_once = outcome.ending == "failed" and not outcome.scripts
    if not failed_at_once:
        for line in render_run(outcome):
            print(line)
    write_reports(outcome, policy, options)
    require_success(outcome, "this is not all that the package would do")
    raise typer.Exit(outcome.exit_code)
