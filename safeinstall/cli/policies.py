"""Which policy a command heeds, and which file its grants belong in."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from safeinstall.files import is_within
from safeinstall.policy.load import FILE_NAME, load_policy, user_policy_path

if TYPE_CHECKING:
    from safeinstall.cli.options import GlobalOptions
    from safeinstall.managers.command import Command
    from safeinstall.managers.interface import Manager
    from safeinstall.policy.model import Policy


def policy_at(project: str, options: GlobalOptions) -> Policy:
    return load_policy(Path(project), profile=options.profile, policy_file=options.policy)


def with_policy(manager: Manager, command: Command, options: GlobalOptions) -> tuple[Command, Policy]:
    """Return the project's policy, and the command as that policy lets the project configure it."""
    policy = policy_at(command.root, options)
    if not policy.trust_project:
        command = manager.distrust(command)
    return command, policy


def grants_file(command: Command, policy: Policy, options: GlobalOptions) -> str:
    """Return the policy that this command heeds, or "" if a plain `safeinstall allow` here would edit just that."""
    if options.policy:
        return str(options.policy)
    if not policy.trust_project or not command.installs_project:
        return str(user_policy_path())
    if is_within(command.cwd, command.root):
        return ""
    return f"{command.root}/{FILE_NAME}"
