"""Which policy a command heeds, and which file its grants belong in."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from safeinstall.checkout import checkouts_around, first_link_in
from safeinstall.dirs import BEHAVIOUR_LOCK, home_dir
from safeinstall.files import is_within
from safeinstall.managers.known import SETTINGS_FILES
from safeinstall.policy.load import FILE_NAME, load_policy, user_policy_path
from safeinstall.policy.places import Places

if TYPE_CHECKING:
    from safeinstall.cli.options import GlobalOptions
    from safeinstall.managers.command import Command
    from safeinstall.managers.interface import Manager
    from safeinstall.policy.model import Policy


def policy_at(project: str, options: GlobalOptions) -> Policy:
    """Return the project's policy. Raises if that, its behaviour lock or a manager's settings are a misleading link."""
    check_policy_link(project, options)
    if options.policy_ref is None:
        policy = load_policy(Path(project), profile=options.profile, policy_file=options.policy)
        check_settings_links(project, policy)
        return policy

    from safeinstall.cli.policy_ref import ProjectAtRef

    at_ref = ProjectAtRef(project, options.policy_ref, options.policy)
    policy = load_policy(Path(project), profile=options.profile, policy_file=options.policy, at_ref=at_ref.layer)
    check_settings_links(project, policy)  # Before the working copy's lock is read.
    return replace(policy, ref=at_ref.compared(), lock_at_ref=at_ref.lock_content)


def check_settings_links(project: str, policy: Policy) -> None:
    """Raise if the project's behaviour lock or a manager's settings are a misleading link."""
    for name in (BEHAVIOUR_LOCK, *SETTINGS_FILES):
        path = f"{project}/{name}"
        if first_link_in(checkouts_around(project), path):
            _check_link(path, project, policy)


def check_policy_link(project: str, options: GlobalOptions) -> None:
    """Raise if a link in the checkout leads the policy's name to a file that must not be quoted or edited."""
    path = str(options.policy or f"{project}/{FILE_NAME}")
    if first_link_in(checkouts_around(project, "."), path):
        _check_link(path, project, load_policy(None, profile=options.profile))


def _check_link(path: str, project: str, policy: Policy) -> None:
    from safeinstall.core.protected import ProtectedPaths, unfit_link

    project = os.path.realpath(project)
    places = Places(project, os.path.realpath(home_dir()))
    target = ProtectedPaths(places, policy, chosen=[project], local_grants={}, links={}).check_link(path)
    is_in_checkout = any(is_within(target, checkout) for checkout in checkouts_around(project))
    if not policy.trust_project and not is_in_checkout:
        raise unfit_link(path, "lies outside a checkout that is not trusted")


def with_policy(manager: Manager, command: Command, options: GlobalOptions) -> tuple[Command, Policy]:
    """Return the project's policy, and the command as that policy lets the project configure it."""
    policy = policy_at(command.root, options)
    return under_policy(manager, command, policy), policy


def under_policy(manager: Manager, command: Command, policy: Policy) -> Command:
    """Return the command as this policy lets the project configure it."""
    return command if policy.trust_project else manager.distrust(command)


def grants_file(command: Command, policy: Policy, options: GlobalOptions) -> str:
    """Return the policy that this command heeds, or "" if a plain `safeinstall allow` here would edit just that.

    A relative path leads there from the project, as well as from the current folder.
    """
    if options.policy:
        return str(options.policy if command.cwd == command.root else options.policy.absolute())
    if not policy.trust_project or not command.installs_project:
        return str(user_policy_path())
    if is_within(command.cwd, command.root):
        return ""
    return f"{command.root}/{FILE_NAME}"
