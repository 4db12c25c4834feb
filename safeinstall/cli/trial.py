"""An install that is only looked at: it starts from no node_modules, and is then thrown away."""

import os
from collections.abc import Sequence
from dataclasses import replace

from safeinstall.cli.install import install_options, perform
from safeinstall.cli.options import GlobalOptions
from safeinstall.errors import EXIT_ERROR, ManagerError
from safeinstall.install.options import InstallOptions
from safeinstall.install.outcome import Outcome
from safeinstall.install.redaction import redactor_for
from safeinstall.managers.command import Command
from safeinstall.managers.interface import Manager, Project
from safeinstall.policy.model import Policy


def project_here(manager: Manager) -> Project:
    """Return the project that the current folder belongs to."""
    project = manager.project()
    root = project.command.root
    if not os.path.isfile(f"{root}/package.json"):
        raise ManagerError(f"There is no package.json in {root}.", "Run this in a project.")
    return project


def trial_options(options: GlobalOptions) -> InstallOptions:
    return replace(install_options(options), trial=True, enforce_lock=False, probe_imports=False)


def run_trial(
    manager: Manager,
    command: Command,
    policy: Policy,
    how: InstallOptions,
    options: GlobalOptions,
    *,
    typed: Sequence[str],
) -> Outcome:
    """Run it. Whether imports are probed is for `how` to say, and not for the policy.

    The outcome names the user's command, whose words after `safeinstall` are `typed`, and not the one that we made up.
    """
    outcome = perform(manager, command, replace(policy, probe_imports=False), how, options)
    outcome = replace(outcome, command=redactor_for(command, policy).command_line(("safeinstall", *typed)))
    if outcome.ending == "failed":
        return replace(outcome, failure_exit=EXIT_ERROR)  # As `require_success` will have it.
    return outcome


def require_success(outcome: Outcome, consequence: str) -> None:
    """Raise if the package manager failed for reasons of its own."""
    if outcome.ending == "failed":
        cause = f"{outcome.manager} failed with exit code {outcome.manager_exit}, so {consequence}."
        raise ManagerError(cause, "Its reasons are above.")
