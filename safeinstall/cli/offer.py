"""Asking, on a terminal, what to do about each held package."""

import sys
from pathlib import Path

from safeinstall.install.outcome import Outcome
from safeinstall.policy.edit import add_grants
from safeinstall.policy.model import Policy
from safeinstall.report import terminal
from safeinstall.report.remedies import Choice, choices


def offer(outcome: Outcome, policy: Policy, path: Path) -> bool:
    """Enter always declines. Returns whether the policy now answers every hold."""
    offered = choices(outcome, policy.suggestions_for)
    terminal.write("\n")
    answered = {finding for choice in offered if _ask(choice, path) for finding in choice.findings}
    return bool(answered) and all(finding in answered for finding in outcome.findings if finding.action == "hold")


def _ask(choice: Choice, path: Path) -> bool:
    answers = {
        "a": "[a]llow" if choice.grants else "",
        "d": "keep [d]enied" if choice.grants and choice.denial_settles else "",
        "s": "[s]kip its scripts" if choice.can_skip else "",
    }
    listed = ", ".join(filter(None, answers.values()))
    terminal.write(
        f"{terminal.shown('this project' if choice.key == '.' else choice.key)}: {listed}, or Enter to leave it? "
    )
    answer = sys.stdin.readline().strip().lower()[:1]
    if not answers.get(answer):
        return False
    if answer == "a":
        added = add_grants(path, choice.key, choice.grants)
    elif answer == "d":
        added = add_grants(path, choice.key, (), offline=choice.offline, ignore=choice.ignore)
    else:
        added = add_grants(path, choice.key, (), skip=True)
    terminal.write_lines(f"  {terminal.shown(path.name)}: {terminal.shown(line)}" for line in added)
    return bool(added)
