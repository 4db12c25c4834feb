"""Keeping out of the advice each grant that `allow` would refuse, or that could not count in the next install."""

import os
from dataclasses import replace

from safeinstall.dirs import OUR_PREFIX, home_dir, our_folders
from safeinstall.files import is_within
from safeinstall.policy.findings import Finding, Grant
from safeinstall.policy.places import Places


def with_workable_grant(finding: Finding, project: str) -> Finding:
    """Return the finding, less its grant if that would not settle it."""
    if finding.grant is None or _is_workable(finding.grant, project):
        return finding
    return replace(finding, grant=None)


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
