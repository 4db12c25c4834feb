"""How the working copy's policy differs from the one at a git ref."""

from collections.abc import Iterable, Iterator
from typing import Literal, TypeVar

from safeinstall.policy.items import grants_in, items_of, settings_in
from safeinstall.policy.layers import PolicyLayer
from safeinstall.policy.model import PolicyChange, PolicyGrant

_Item = TypeVar("_Item")


def changes_between(before: PolicyLayer, after: PolicyLayer) -> list[PolicyChange]:
    """Return each difference in meaning. New grants and lost denials come first, and what only tightens last."""
    old_grants = list(grants_in(before, "project"))
    new_grants = list(grants_in(after, "project"))
    old_denials = list(items_of(before.deny))
    new_denials = list(items_of(after.deny))
    return [
        *_grant_changes("added", _only_in(new_grants, old_grants)),
        *_denial_changes("removed", _only_in(old_denials, new_denials)),
        *_setting_changes(settings_in(before), settings_in(after)),
        *_grant_changes("removed", _only_in(old_grants, new_grants)),
        *_denial_changes("added", _only_in(new_denials, old_denials)),
    ]


def _only_in(items: Iterable[_Item], others: Iterable[_Item]) -> list[_Item]:
    known = set(others)
    return [item for item in dict.fromkeys(items) if item not in known]


def _grant_changes(how: Literal["added", "removed"], grants: Iterable[PolicyGrant]) -> Iterator[PolicyChange]:
    for grant in grants:
        yield PolicyChange("grant", how, grant.selector, grant.kind, grant.value)


def _denial_changes(
    how: Literal["added", "removed"], denials: Iterable[tuple[str, str | None]]
) -> Iterator[PolicyChange]:
    for kind, value in denials:
        yield PolicyChange("deny", how, None, kind, value)


def _setting_changes(before: dict[str, str], after: dict[str, str]) -> Iterator[PolicyChange]:
    for key, value in before.items():
        if after.get(key) != value:
            yield PolicyChange("setting", "removed", None, key, value)
    for key, value in after.items():
        if before.get(key) != value:
            yield PolicyChange("setting", "added", None, key, value)
