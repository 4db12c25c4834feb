"""The words for what the policy did in a run: where it came from, what was overruled, and which grants were used.

No list here is cut short, since a policy could otherwise hide one grant behind many.
"""

from collections.abc import Iterator

from safeinstall.dirs import BEHAVIOUR_LOCK
from safeinstall.install.in_force import is_overruled
from safeinstall.install.outcome import Outcome
from safeinstall.policy.model import LayerName, PolicyChange, PolicyRef, describe_holder, describe_item
from safeinstall.report.terminal import distinct, paint, shown, wrapped

_LAYERS: dict[LayerName, str] = {
    "machine": "the machine's policy",
    "user": "your own policy",
    "project": "the project's policy",
    "chosen": "the --policy file",
}
_LONGEST_ITEM = 1000
_COMMIT_DIGITS = 12


def policy_lines(outcome: Outcome) -> Iterator[str]:
    """Yield all that the terminal shows of the policy, however the run ended."""
    yield from grant_lines(outcome)
    yield from ref_lines(outcome)
    for finding in distinct(filter(is_overruled, outcome.findings)):
        yield f"  {paint('warning', 'warn')} [{finding.rule}] {shown(finding.message, _LONGEST_ITEM)}"


def grant_lines(outcome: Outcome) -> Iterator[str]:
    if outcome.grants:
        yield "  grants used:"
    for text in grant_texts(outcome):
        yield from wrapped("    for ", text, "      ")


def grant_texts(outcome: Outcome) -> list[str]:
    """Return safe words for the grants that were used, with those of one layer for one holder together."""
    groups: dict[tuple[str, LayerName], list[str]] = {}
    for grant in outcome.grants:
        written = grant.written
        groups.setdefault((written.holder, written.layer), []).append(shown(written.item, _LONGEST_ITEM))
    texts = []
    for (holder, layer), items in groups.items():
        texts.append(f"{shown(holder, _LONGEST_ITEM)}: {', '.join(items)} ({_LAYERS[layer]})")
    return texts


def ref_lines(outcome: Outcome) -> Iterator[str]:
    """Yield where the project's policy came from, if from a git ref, and how the working copy differs."""
    ref = outcome.policy_ref
    if ref is None:
        return
    yield from wrapped("  ", shown(ref_sentence(ref), _LONGEST_ITEM), "    ")
    for problem in ref.problems:
        yield f"  {paint('warning', 'warn')} {shown(problem, _LONGEST_ITEM)}"
    if ref.changes:
        yield "  changed in the working copy, and not in force:"
    for change in ref.changes:
        yield f"    {shown(change_text(change), _LONGEST_ITEM)}"


def ref_sentence(ref: PolicyRef) -> str:
    """Return which files were taken from which commit. Not yet safe to show."""
    where = f"{ref.name} ({ref.commit[:_COMMIT_DIGITS]})"
    if ref.has_policy and ref.has_lock:
        return f"policy and behaviour lock from {where}"
    if ref.has_policy:
        return f"policy from {where}, which has no behaviour lock"
    if ref.has_lock:
        return f"behaviour lock from {where}, which has no policy"
    return f"no policy and no behaviour lock at {where}"


def change_text(change: PolicyChange) -> str:
    """Return a line such as `+ grant for tool: env *`. Not yet safe to show."""
    sign = "+" if change.how == "added" else "-"
    item = describe_item(change.kind, change.value)
    if change.section == "grant":
        return f"{sign} grant for {describe_holder(change.selector)}: {item}"
    if change.section != "lock":
        return f"{sign} {change.section}: {item}"
    if change.selector is None:
        return f"{sign} {BEHAVIOUR_LOCK}, as a whole"
    return f"{sign} lock for {describe_holder(change.selector)}: {item}"


def not_yet_at_ref(ref: str) -> str:
    """Return the reminder for one who edits the working copy. Not yet safe to show."""
    return f"with --policy-ref, a change to the project's policy or lock counts only once {ref} has it."
