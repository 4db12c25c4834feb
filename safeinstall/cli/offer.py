"""Asking, on a terminal, what to do about each held package."""

import sys
from collections.abc import Sequence
from pathlib import Path

from safeinstall.install.outcome import Outcome
from safeinstall.policy.edit import add_grants
from safeinstall.policy.findings import PROJECT_KEY, Finding
from safeinstall.policy.model import Policy
from safeinstall.report import terminal
from safeinstall.report.locking import held_by_lock, write_lock
from safeinstall.report.remedies import Choice, choices
from safeinstall.rules import lock


def offer(outcome: Outcome, policy: Policy, path: Path) -> bool:
    """Enter always declines. Returns whether the policy now answers every hold."""
    offered = choices(outcome, policy.suggestions_for)
    terminal.write("\n")
    answered: set[Finding] = set()
    for choice in offered:
        answered.update(_ask(choice, path))
    if new := [finding for finding in outcome.findings if finding.rule == lock.RULE and finding not in answered]:
        answered.update(new if _ask_lock(outcome) else ())
    return bool(answered) and all(finding in answered for finding in outcome.findings if finding.action == "hold")


def _reply(question: str) -> str:
    terminal.write(question)
    return sys.stdin.readline().strip().lower()


def _ask_lock(outcome: Outcome) -> bool:
    if _reply(f"Add the new behaviour to {lock.FILE_NAME}? [y/N] ") not in ("y", "yes"):
        return False
    path = Path(outcome.project, lock.FILE_NAME)
    return write_lock(path, held_by_lock(outcome), base=lock.read_lock(path))[1]


def _ask(choice: Choice, path: Path) -> Sequence[Finding]:
    """Returns the findings that the answer settles."""
    if all(finding.rule == lock.RULE for finding in choice.findings):
        return ()
    answers = {
        "a": "[a]llow" if choice.grants else "",
        "d": "keep [d]enied" if choice.grants and choice.denial_settles else "",
        "s": "[s]kip its scripts" if choice.can_skip else "",
    }
    listed = ", ".join(filter(None, answers.values()))
    who = "this project" if choice.key == PROJECT_KEY else terminal.shown(choice.key)
    reply = _reply(f"{who}: {listed}, or Enter to leave it? ")
    answer = reply[:1]
    if reply not in ("a", "allow", "d", "deny", "denied", "s", "skip") or not answers[answer]:
        return ()  # "abort" must not allow.
    if answer == "a":
        added = add_grants(path, choice.key, choice.grants)
    elif answer == "d":
        added = add_grants(path, choice.key, (), offline=choice.offline, ignore=choice.ignore)
    else:
        added = add_grants(path, choice.key, (), skip=True)
    terminal.write_lines(f"  {terminal.shown(path.name)}: {terminal.shown(line)}" for line in added)
    return [finding for finding in choice.findings if added and (finding.grant or answer == "s")]
