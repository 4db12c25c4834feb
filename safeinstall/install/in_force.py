"""What follows from the policy in force before anything runs: which behaviour lock counts, and what to warn of."""

from pathlib import Path

from safeinstall.dirs import BEHAVIOUR_LOCK, MACHINE_POLICY
from safeinstall.policy.findings import Finding
from safeinstall.policy.model import Policy
from safeinstall.rules.lock import BehaviourLock, lock_in, read_lock

_RULE = "ignored-setting"


def behaviour_lock_of(root: str, policy: Policy) -> BehaviourLock | None:
    """Return the project's behaviour lock, from the git ref if the policy is from one."""
    if policy.ref:
        return lock_in(Path(f"{policy.ref.name}:{BEHAVIOUR_LOCK}"), policy.lock_at_ref)
    return read_lock(Path(root, BEHAVIOUR_LOCK))


def policy_warnings(policy: Policy) -> list[Finding]:
    """Return a warning for each thing in the policy's layers that does not apply."""
    return [*machine_warnings(policy), *(Finding(_RULE, "warn", note) for note in policy.notes)]


def machine_warnings(policy: Policy) -> list[Finding]:
    """Return a warning for each attempt to loosen the machine's policy."""
    return [Finding(_RULE, "warn", attempt, subject=str(MACHINE_POLICY)) for attempt in policy.overruled]


def is_overruled(finding: Finding) -> bool:
    """Whether the finding is one of `machine_warnings`."""
    return finding.rule == _RULE and finding.subject == str(MACHINE_POLICY)
