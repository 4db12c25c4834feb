"""Opening the package manager so that a checkout which is not trusted has no say in which programs run.

That must be settled before the manager is started, and so before it can tell us where the project's root is.
Any folder that could be the root therefore counts. Every install passes through here, so little is loaded.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from safeinstall.checkout import checkout_around, checkouts_around, without_programs_of
from safeinstall.dirs import BEHAVIOUR_LOCK, MACHINE_POLICY, PROJECT_POLICY, USER_POLICY, config_dir
from safeinstall.errors import PolicyError
from safeinstall.managers.known import SETTINGS_FILES, folders_named_in, open_manager

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from safeinstall.cli.options import GlobalOptions
    from safeinstall.managers.interface import Manager

# A policy with none of these cannot withdraw trust. The last two are how an escape and UTF-16 would spell the first.
_SIGNS_OF_DISTRUST = (b"strict", b"trust_project", b"\\", b"\0")
_LARGEST_TO_SEARCH = 1 << 20


def manager_for(options: GlobalOptions, env: Mapping[str, str], argv: Sequence[str] = ()) -> Manager:
    """Return the user's package manager. `argv` is the tool's command line, if there is one.
    Otherwise it is the manager of the project around the current folder.

    If the checkout is not trusted, this also takes its folders off our own PATH, on which we find the other tools.
    """
    starts = [".", *folders_named_in(argv)]
    if _is_trusted(_possible_roots(starts), options):
        return open_manager(argv, env)
    checkouts = checkouts_around(*starts)
    _drop_from_our_path(checkouts)
    return open_manager(argv, without_programs_of(checkouts, env), from_outside=True)


def _drop_from_our_path(checkouts: set[str]) -> None:
    os.environ["PATH"] = without_programs_of(checkouts, os.environ)["PATH"]


def _possible_roots(starts: Sequence[str]) -> list[str]:
    """Return each of these folders, and those above it in its checkout."""
    roots = []
    for start in starts:
        folder = os.path.realpath(start)
        top = checkout_around(folder) or folder
        roots.append(folder)
        while folder != top:
            folder = os.path.dirname(folder)
            roots.append(folder)
    return roots


def _is_trusted(roots: Sequence[str], options: GlobalOptions) -> bool:
    """Whether the policy trusts the project, whichever of these is its root. One that cannot be read does not."""
    chosen = options.policy
    if chosen and chosen.exists() and not chosen.is_file():
        return False  # A pipe can be read only once, and the install needs it.
    has_other_layers = options.policy_ref is not None or os.path.lexists(MACHINE_POLICY.parent)
    if not has_other_layers and not any(map(_has_linked_settings, roots)):
        if options.profile == "strict":
            return False
        files = [str(chosen)] if chosen else [f"{root}/{PROJECT_POLICY}" for root in roots]
        if not any(map(_may_withdraw_trust, [*files, f"{config_dir()}/{USER_POLICY}"])):
            return True

    from safeinstall.cli.policies import policy_at

    try:
        policies = [policy_at(root, options) for root in roots]  # This also refuses a link that leads astray.
    except PolicyError:
        return False  # Whichever command needs the policy will say what is wrong with it.
    return all(policy.trust_project for policy in policies)


def _has_linked_settings(root: str) -> bool:
    return any(os.path.islink(f"{root}/{name}") for name in (PROJECT_POLICY, BEHAVIOUR_LOCK, *SETTINGS_FILES))


def _may_withdraw_trust(path: str) -> bool:
    """Whether a policy has to be parsed to tell. Most do not, and the manager then starts without that delay."""
    if not os.path.isfile(path):
        return False
    if not os.access(path, os.R_OK) or os.path.getsize(path) > _LARGEST_TO_SEARCH:
        return True
    with open(path, "rb") as file:
        content = file.read()
    return any(sign in content for sign in _SIGNS_OF_DISTRUST)
