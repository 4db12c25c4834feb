"""The policy file that `safeinstall allow` edits: adding to it, and saying what was added and what that comes to."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from safeinstall.cli.options import GlobalOptions
from safeinstall.cli.policies import check_policy_link, policy_at
from safeinstall.cli.policy_ref import is_taken_from_ref
from safeinstall.dirs import MACHINE_POLICY
from safeinstall.errors import UsageError
from safeinstall.policy.amendment import Amendment
from safeinstall.policy.edit import amend
from safeinstall.policy.findings import PROJECT_KEY, Grant, Package
from safeinstall.policy.grantable import problem_with_grant
from safeinstall.policy.load import FILE_NAME, load_policy, user_policy_path
from safeinstall.policy.match import is_origin, package_denied, split_selector
from safeinstall.policy.model import Policy
from safeinstall.report.commands import command_for
from safeinstall.report.policy_use import not_yet_at_ref
from safeinstall.report.terminal import shown, warn, write_lines


class GrantsFile:
    """The file to edit, and the policy that an install would then have."""

    def __init__(self, root: Path, options: GlobalOptions, *, is_users: bool) -> None:
        self._root = root
        self._options = options.without_policy_ref()  # It is the working copy that is edited.
        self._ref = None if is_users else options.policy_ref
        self._is_projects = not is_users and options.policy is None
        self.path = user_policy_path() if is_users else options.policy or root / FILE_NAME

    def policy(self) -> Policy:
        chosen = self._options.policy
        if chosen and not chosen.exists():  # We may be about to create it.
            check_policy_link(str(self._root), self._options)
            return load_policy(None, profile=self._options.profile)
        return policy_at(str(self._root), self._options)

    def command(self, amendment: Amendment) -> str:
        """Return the `safeinstall allow` that makes the amendment in this file."""
        return command_for(amendment, "" if self._is_projects else str(self.path))

    def add(self, amendments: Sequence[Amendment]) -> bool:
        """Make the amendments, all or none, and show them. Returns whether an install heeds this file's grants."""
        for amendment in amendments:
            self._check(amendment)
        for amendment, added in zip(amendments, amend(self.path, amendments), strict=True):
            self._show(amendment.key, added)

        after = self.policy()
        for amendment in amendments:
            for reason in _reasons_for_no_effect(amendment, after):
                warn(reason)
        loosens = any(amendment.loosens for amendment in amendments)
        if loosens and self._is_projects and not after.trust_project:
            warn(f"the {after.profile} profile ignores grants in {FILE_NAME}. Use --user or --policy.")
            return False
        if self._ref and is_taken_from_ref(str(self._root), self._options.policy):
            warn(not_yet_at_ref(self._ref))
            return False
        return True

    def _check(self, amendment: Amendment) -> None:
        ignored = [Grant("read", path) for path in amendment.ignore]  # The same paths are fit for both.
        for grant in (*amendment.grants, *ignored):
            problem = problem_with_grant(grant, str(self._root), is_projects=amendment.key == PROJECT_KEY)
            if problem:
                raise UsageError(f"Nothing was added: {problem.cause}", problem.remedy)

    def _show(self, key: str, added: Sequence[str]) -> None:
        where = shown(self.path, 500)
        if key != PROJECT_KEY:
            where += f", for {shown(key)}"
        if not added:
            write_lines([f"Already in {where}."])
            return
        write_lines([f"Added to {where}:", *(f"  {shown(item, 500)}" for item in added)])


def package_called(key: str) -> Package:
    """Return a package that the policy calls `key`."""
    if is_origin(key):
        return Package("", "", "project" if key == PROJECT_KEY else "url", origin=key)
    name, versions = split_selector(key)
    return Package(name, versions or "")


def _reasons_for_no_effect(amendment: Amendment, policy: Policy) -> Iterator[str]:
    package = package_called(amendment.key)
    for selector in policy.deny.packages:
        if package_denied(selector, package):
            yield f"`deny` lists {selector}, and no grant has any effect on a denied package."
    for grant in amendment.grants:
        if policy.deny.voids(grant.kind, grant.value):
            yield f"the grant of {grant.kind} {grant.value} has no effect, because `deny` covers it."
        elif grant.kind == "trust" and grant.value.lower() in policy.closed_checks:
            yield f"the grant of trust {grant.value} has no effect, because {MACHINE_POLICY} requires that check."
