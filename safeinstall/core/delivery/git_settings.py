"""Which changes to git's configuration are delivered. A script edits only a stand-in, and settings are carried over."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from safeinstall.core.access.plan import AccessPlan
from safeinstall.core.layout import Layout
from safeinstall.core.repository import differences, read_settings
from safeinstall.core.tree import is_plain_file
from safeinstall.policy.findings import Finding, Grant
from safeinstall.policy.model import Deny, Grants
from safeinstall.policy.places import Places

GitChanges = Mapping[str, list[str]]  # Each changed key, with the values that it has now.


@dataclass
class GitVerdict:
    accepted: dict[str, list[str]] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)


def changed_git_settings(layout: Layout, plan: AccessPlan, on_host: Callable[[str], str], scratch: Path) -> GitChanges:
    """Return what the script changed in its stand-in for the config.

    `on_host` says where a stand-in is, and `scratch` is a folder out of the script's reach.
    """
    if layout.repository is None:
        return {}
    config = layout.repository.config
    edited = on_host(config)
    if not is_plain_file(edited):
        return {}  # A config that was removed, or made a link, changes no setting.
    shown = plan.content_of(config)
    if os.path.getsize(edited) == len(shown) and Path(edited).read_bytes() == shown:
        return {}
    original = scratch / "git-config"
    original.write_bytes(shown)
    return differences(read_settings(str(original)), read_settings(edited))


def review_git_settings(
    changes: GitChanges, grants: Grants, deny: Deny, places: Places, accept_as_huskys: Callable[[list[str]], bool]
) -> GitVerdict:
    """Accept the settings that a grant allows, and a core.hooksPath whose values are husky's; object to the rest."""
    verdict = GitVerdict()
    config = f"{places.git}/config"
    for key, values in changes.items():
        if config in places.patterns((*deny.read, *deny.write)):
            message = "changed .git/config, which the policy denies"
            verdict.findings.append(Finding("denied", "block", message, subject=".git/config"))
        elif config in places.patterns(grants.write) or (key == "core.hookspath" and accept_as_huskys(values)):
            verdict.accepted[key] = values
        elif config in places.patterns(grants.ignore):
            message = f"set {key} in .git/config, which was not kept"
            verdict.findings.append(Finding("dropped-write", "warn", message, subject=".git/config"))
        else:
            grant = Grant("write", ".git/config")
            verdict.findings.append(
                Finding("git-config", "hold", f"set {key} in .git/config", subject=key, grant=grant)
            )
    return verdict
