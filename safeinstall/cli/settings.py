"""Our options, as `front` left them in the environment."""

import os
import sys
from pathlib import Path

from safeinstall.cli.front import variable
from safeinstall.errors import UsageError
from safeinstall.install.options import Options
from safeinstall.managers.npm.invocation import Invocation
from safeinstall.managers.npm.probe import Probe
from safeinstall.policy.load import load_policy
from safeinstall.policy.model import Policy

_TRUTH = {
    "1": True,
    "true": True,
    "yes": True,
    "on": True,
    "": False,
    "0": False,
    "false": False,
    "no": False,
    "off": False,
}


def path_option(name: str) -> Path | None:
    value = os.environ.get(variable(name))
    return Path(value) if value else None


def _switch(name: str) -> bool:
    value = os.environ.get(variable(name), "")
    if value.lower() not in _TRUTH:
        raise UsageError(f"{variable(name)} is {value!r}, which is neither on nor off.", "Set it to 1 or 0.")
    return _TRUTH[value.lower()]


def install_options() -> Options:
    colour = (
        sys.stdout is not None
        and sys.stdout.isatty()
        and not os.environ.get("NO_COLOR")
        and os.environ.get("TERM") != "dumb"
    )
    return Options(
        backend=os.environ.get(variable("backend")) or "auto",
        use_cache=not _switch("no-cache"),
        probe_imports=_switch("probe-imports"),
        colour=colour,
    )


def policy_at(project: str | None) -> Policy:
    profile = os.environ.get(variable("profile")) or None
    return load_policy(Path(project) if project else None, profile=profile, policy_file=path_option("policy"))


def with_policy(invocation: Invocation) -> tuple[Invocation, Policy]:
    """Which project it is decides the policy, and the policy whether that project's .npmrc counts."""
    policy = policy_at(invocation.root)
    if not policy.trust_project and os.path.exists(f"{invocation.root}/.npmrc"):
        invocation = Probe(
            invocation.npm, invocation.args, cwd=invocation.cwd, into=invocation.into, distrust=True
        ).answer()
    return invocation, policy
