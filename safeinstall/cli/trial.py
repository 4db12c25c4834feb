"""An install that is only looked at: it starts from no node_modules, and is then thrown away."""

import os
from collections.abc import Sequence

from safeinstall.cli.settings import with_policy
from safeinstall.errors import ManagerError
from safeinstall.install.outcome import Outcome
from safeinstall.managers.npm.invocation import Invocation
from safeinstall.managers.npm.locate import find_npm
from safeinstall.managers.npm.lockfile import LOCKFILES
from safeinstall.managers.npm.probe import Probe
from safeinstall.policy.model import Policy

QUIET = ("--no-audit", "--no-fund", "--global=false", "--dry-run=false", "--package-lock-only=false")
EVERYTHING = ("--include=dev", "--include=optional", "--include=peer")


def here() -> Invocation:
    """The project that the current folder belongs to."""
    invocation = Probe(find_npm(os.environ), []).answer()
    if not os.path.isfile(f"{invocation.root}/package.json"):
        raise ManagerError(f"There is no package.json in {invocation.root}.", "Run this in a project.")
    return invocation


def has_lockfile(project: str) -> bool:
    return any(os.path.isfile(f"{project}/{name}") for name in LOCKFILES)


def whole_install(project: Invocation, flags: Sequence[str] = (), *, command: str = "") -> tuple[Invocation, Policy]:
    """Of every workspace and kind of dependency, at the locked versions if there are any.

    With `install` as the command, package.json may be ahead of the lockfile.
    """
    command = command or ("ci" if has_lockfile(project.root) else "install")
    return with_policy(Probe(project.npm, [command, *QUIET, *EVERYTHING, *flags], cwd=project.root).answer())


def approving_all(invocation: Invocation) -> list[str]:
    """The flag that has npm ask for every script, where it needs one."""
    return ["--dangerously-allow-all-scripts"] if invocation.settings["allow-scripts"] is not None else []


def require_npm_succeeded(outcome: Outcome, purpose: str) -> None:
    if outcome.verdict == "pass" and outcome.manager_exit:
        raise ManagerError(f"npm failed with exit code {outcome.manager_exit}, so {purpose}.", "Its reasons are above.")
