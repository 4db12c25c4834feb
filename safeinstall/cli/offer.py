"""Asking, on a terminal, what to do about each held package."""

import sys
from collections.abc import Sequence
from pathlib import Path

from safeinstall.install.outcome import Outcome
from safeinstall.policy.edit import amend
from safeinstall.policy.findings import PROJECT_KEY, Finding
from safeinstall.policy.model import Policy
from safeinstall.report import terminal
from safeinstall.report.locking import held_by_lock, write_lock
from safeinstall.report.remedies import Choice, choices
from safeinstall.rules import lock

_ANSWERS = {"a": "allow", "allow": "allow", "d": "deny", "deny": "deny", "denied": "deny", "s": "skip", "skip": "skip"}
_PROMPTS = {"allow": "[a]llow", "deny": "keep [d]enied", "skip": "[s]kip its scripts"}


def offer(outcome: Outcome, policy: Policy, path: Path) -> bool:
    """Ask, and return whether every hold is now settled. Enter always declines."""
    terminal.write("\n")
    settled: set[Finding] = set()
    for choice in choices(outcome, policy.suggestions_for):
        if any(finding.rule != lock.RULE for finding in choice.findings):
            settled.update(_ask_about_package(choice, path))
    new_behaviour = {finding for finding in outcome.findings if finding.rule == lock.RULE} - settled
    if new_behaviour and _ask_about_lock(outcome):
        settled.update(new_behaviour)
    holds = {finding for finding in outcome.findings if finding.action == "hold"}
    return bool(settled) and holds <= settled


def _reply(question: str) -> str:
    terminal.write(question)
    return sys.stdin.readline().strip().lower()


def _ask_about_lock(outcome: Outcome) -> bool:
    """Return whether the user has added the new behaviour to the lock."""
    if _reply(f"Add the new behaviour to {lock.FILE_NAME}? [y/N] ") not in ("y", "yes"):
        return False
    path = Path(outcome.project, lock.FILE_NAME)
    _, changed = write_lock(path, held_by_lock(outcome), base=lock.read_lock(path))
    return changed


def _ask_about_package(choice: Choice, path: Path) -> Sequence[Finding]:
    """Return the findings that the user's answer settles."""
    ways = {"allow": choice.allow, "deny": choice.deny, "skip": choice.skip}
    offered = {name: amendment for name, amendment in ways.items() if amendment}
    prompts = ", ".join(_PROMPTS[name] for name in offered)
    who = "this project" if choice.key == PROJECT_KEY else terminal.shown(choice.key)
    # Only whole words and single letters count: "abort" must not allow.
    answer = _ANSWERS.get(_reply(f"{who}: {prompts}, or Enter to leave it? "))
    if answer not in offered:
        return ()
    [added] = amend(path, [offered[answer]])
    if not added:
        return ()
    terminal.write_lines(f"  {terminal.shown(path.name)}: {terminal.shown(line)}" for line in added)
    if answer == "allow":
        return [finding for finding in choice.findings if finding not in choice.unanswered]
    return choice.findings
