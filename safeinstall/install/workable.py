"""Keeping out of the advice each grant that `allow` would refuse, or that could not count in the next install."""

import os
from dataclasses import replace

from safeinstall.dirs import MACHINE_POLICY, OUR_PREFIX, home_dir, our_folders
from safeinstall.files import is_within
from safeinstall.policy.findings import Finding, Grant
from safeinstall.policy.model import Policy
from safeinstall.policy.places import Places


def with_workable_grant(finding: Finding, project: str) -> Finding:
    """Return the finding, less its grant if that would not settle it."""
    if finding.grant is None or _is_workable(finding.grant, project):
        return finding
    return replace(finding, grant=None)


def without_closed_exemption(finding: Finding, policy: Policy) -> Finding:
    """Return the finding, less an exemption that only the machine's policy can make."""
    grant = finding.grant
    if grant is None or grant.kind != "trust" or grant.value not in policy.closed_checks:
        return finding
    remedy = f"{finding.remedy} Only {MACHINE_POLICY} can exempt a package from this check."
    return replace(finding, grant=None, remedy=remedy.strip())


def _is_workable(grant: Grant, project: str) -> bool:
    from safeinstall.policy.grantable import problem_with_grant

    if problem_with_grant(grant, project, is_projects=False):
        return False
    if grant.kind not in ("read", "write"):
        return True
    # A git dependency is built in a folder of ours, which has a new name each time and which no grant reaches.
    path = Places(project, os.path.realpath(home_dir())).expand(grant.value)
    is_in_stage = f"/node_modules/{OUR_PREFIX}" in path
    return not is_in_stage and not any(is_within(path, folder) for folder in our_folders())
