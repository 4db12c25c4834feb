"""The screen for an install that was blocked, held or could not be judged."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence

from safeinstall.files import is_within
from safeinstall.install.outcome import Outcome
from safeinstall.policy.findings import Finding
from safeinstall.report.commands import ALLOW_LAST
from safeinstall.report.next_steps import again
from safeinstall.report.policy_use import not_yet_at_ref, policy_lines
from safeinstall.report.remedies import Choice, Suggestions, choices, distinct_remedies, grant_command
from safeinstall.report.terminal import (
    UNTRUSTED,
    counted,
    distinct,
    listed,
    paint,
    sentence,
    shown,
    whereabouts,
    wrapped,
)

_DECIDING_ACTIONS = {"blocked": "block", "held": "hold", "error": "error"}  # By verdict.
_NOUNS = {"error": "error", "hold": "hold", "warn": "warning"}  # For the actions that a worse one can outweigh.
_MOST_CHAIN_LINES = 4
_MOST_FINDINGS = 3
_MOST_REMEDY_LINES = 12
_MOST_CHOICES = 25
_LONGEST_COMMAND = 4000


def project_state(outcome: Outcome) -> str:
    """Return the sentence that says whether the install reached the project."""
    if outcome.committed:
        return "The project was updated."
    return "The project is unchanged."


def refusal_lines(outcome: Outcome, suggestions: Suggestions) -> Iterator[str]:
    """Yield the screen for an outcome that is no pass: the findings that decided it, and what to do next."""
    verdict = outcome.verdict
    if outcome.ending == "interrupted":
        yield f"safeinstall: interrupted. {project_state(outcome)}"
        return
    command = shown(" ".join(outcome.command).strip(), 30)
    yield f"safeinstall: {paint(verdict, verdict)} ({command}). {project_state(outcome)}"

    action = _DECIDING_ACTIONS[verdict]
    findings = [finding for finding in distinct(outcome.findings) if finding.action == action]
    if verdict == "held":
        offered = choices(outcome, suggestions)
        yield from _holds(findings, offered, again(outcome))
        yield from _all_at_once(outcome, offered)
    elif verdict == "blocked":
        yield from _evidence(findings)
        yield from _block_advice(outcome, findings[0])
    else:
        yield from _evidence(findings)
        yield from _remedies(findings)

    about_policy = list(policy_lines(outcome))
    if outcome.policy_ref and verdict == "held":
        about_policy += wrapped("  ", shown(not_yet_at_ref(outcome.policy_ref.name), 400))
    if about_policy:
        yield ""
        yield from about_policy

    if any(finding.package for finding in outcome.findings):
        yield ""
        yield _pointer_to_explain(outcome, action)
        yield UNTRUSTED


def _pointer_to_explain(outcome: Outcome, shown_action: str) -> str:
    """Return the line that says where to see more, with the number of findings of each kind that were left out."""
    counts = Counter[str](finding.action for finding in outcome.findings)
    left_out = []
    for action, noun in _NOUNS.items():
        if action != shown_action and counts[action]:
            left_out.append(counted(counts[action], noun))
    if left_out:
        return f"See all that happened, with {', '.join(left_out)}: safeinstall explain"
    return "See all that happened: safeinstall explain"


def _label(name: str = "") -> str:
    """Return the left column of a line. With no name, the line goes on from the one above."""
    return f"  {name:<8}"


def _evidence(findings: Sequence[Finding]) -> Iterator[str]:
    """Yield the first finding in full, and a line each for the next few."""
    first, *rest = findings
    yield from _in_full(first)
    for finding in rest[:_MOST_FINDINGS]:
        is_same_script = (finding.package, finding.event) == (first.package, first.event)
        message = finding.message if is_same_script else sentence(finding)
        yield from wrapped(_label("also"), shown(f"{finding.rule}: {message}", 130))
    left_out = rest[_MOST_FINDINGS:]
    if left_out:
        rules = distinct(finding.rule for finding in left_out)
        yield f"{_label()}and {len(left_out):,} more: {listed(rules)}"


def _in_full(finding: Finding) -> Iterator[str]:
    limit = 1000
    if finding.package:
        limit = 240  # The message may quote the package.
        heading = paint(shown(finding.package, 100), "name")
        if finding.event:
            heading += f" {shown(finding.event, 30)}"
        heading += shown(whereabouts(finding.package), 100)
        yield ""
        yield heading
    if finding.command:
        yield from _quoted(_label("script"), shown(finding.command, 130))
    yield from _chain(finding.chain)
    yield from wrapped(_label("rule"), shown(f"{finding.rule}: {finding.message}", limit))


def _quoted(label: str, text: str) -> list[str]:
    """Return a package's own text as lines that each have a bar before it."""
    return wrapped(f"{label}| ", text, f"{_label()}| ")


def _chain(chain: Sequence[str]) -> Iterator[str]:
    """Yield the processes that led to a finding, each indented below its parent. A long chain loses its middle."""
    commands = list(chain)
    if len(commands) > _MOST_CHAIN_LINES:
        middle = commands[1:-2]
        commands = [commands[0], f"({len(middle):,} more processes)", *commands[-2:]]
    for depth, command in enumerate(commands):
        limit = 120 if depth == len(commands) - 1 else 62
        text = shown(command, limit)
        if depth == 0:
            yield from _quoted(_label("chain"), text)
        else:
            indent = "  " * (depth - 1)
            yield from _quoted(_label(), f"{indent}> {text}")


def _remedies(findings: Sequence[Finding]) -> Iterator[str]:
    """Yield the first few remedies. They are not folded to the screen's width, since one may hold a command."""
    for remedy in distinct_remedies(findings)[:_MOST_FINDINGS]:
        first_line, *other_lines = remedy.split("\n")[:_MOST_REMEDY_LINES]
        yield _label("next") + shown(first_line, 600)
        for line in other_lines:
            yield _label() + shown(line, 600)


def _block_advice(outcome: Outcome, finding: Finding) -> Iterator[str]:
    """Yield what to do about the finding that blocked the install."""
    yield from _remedies([finding])
    label = _label() if finding.remedy else _label("next")
    if finding.package and finding.package.source == "project":
        advice = "This is the project's own script. Check it, and the dependency that it runs, before retrying."
        yield from wrapped(label, advice)
    elif finding.package:
        yield f"{label}Pin an earlier version (`overrides` if indirect), or remove it."
        yield f"{_label()}Report it to its maintainers and to the registry."
    if finding.grant and finding.grant.kind == "trust":
        yield f"{_label()}Only if you know this finding to be wrong:"
        yield _label() + pasteable(grant_command(outcome, finding) or "")


def _holds(findings: Sequence[Finding], offered: Sequence[Choice], repeat: str) -> Iterator[str]:
    """Yield each choice with its commands, then the holds that no choice answers, then how to go on."""
    for choice in offered[:_MOST_CHOICES]:
        yield from _choice(choice)
    if len(offered) > _MOST_CHOICES:
        yield ""
        yield f"And {len(offered) - _MOST_CHOICES:,} more to decide."

    answered: set[Finding] = set()
    for choice in offered:
        answered.update(choice.findings)
    unanswered = [finding for finding in findings if finding not in answered]
    if unanswered:
        yield from _evidence(unanswered)
        yield from _remedies(unanswered)

    if offered:
        yield ""
        yield from _how_to_choose(offered, repeat)


def _choice(choice: Choice) -> Iterator[str]:
    if choice.findings[0].package is None:
        yield ""  # The evidence has no heading to set it apart.
    yield from _evidence(choice.findings)
    yield from _remedies(choice.findings)
    if choice.looks_ahead:
        yield f"{_label('note')}`allow` also grants what this package is likely to need next."
    if choice.allow and choice.allow.offline:
        yield f"{_label('note')}`allow` lets it fetch packages by itself, in its sandbox and unchecked."
    yield from _ways(choice)
    if choice.reveal:
        yield f"{_label('tokens')}`allow` shows no file that may hold tokens. Only if the script then"
        yield f"{_label()}fails, and you trust it with them:"
        yield _label() + pasteable(choice.reveal_command)


def _ways(choice: Choice) -> Iterator[str]:
    if choice.allow:
        yield _label("allow") + pasteable(choice.allow_command)
    if _has_own_denial(choice):
        yield _label("deny") + pasteable(choice.deny_command)
    if choice.skip:
        yield _label("skip") + pasteable(choice.skip_command)


def _has_own_denial(choice: Choice) -> bool:
    """Whether it can be kept denied, and that is not just what `allow` does."""
    return choice.deny is not None and choice.deny != choice.allow


def _how_to_choose(offered: Sequence[Choice], repeat: str) -> Iterator[str]:
    if any(map(_has_own_denial, offered)):
        yield f"For each package, run one of its commands; then {repeat}. `deny` runs the"
        yield "script without that access and stops asking. `skip` never runs the script."
    elif any(choice.skip for choice in offered):
        yield f"For each package, choose one way; then {repeat}. `skip` never runs the script."
    else:
        yield f"If you accept that, run the `allow` command and {repeat}."


def _all_at_once(outcome: Outcome, offered: Sequence[Choice]) -> Iterator[str]:
    """Yield the one command that stands for several, if it would find this hold from the current folder."""
    count = sum(1 for choice in offered if choice.first_advice)
    if count > 1 and _is_current_project(outcome.project):
        yield f"To run each one's first command at once: {ALLOW_LAST}"


def _is_current_project(project: str) -> bool:
    try:
        return is_within(os.getcwd(), project)
    except OSError:  # The install has been started in a folder that is gone.
        return False


def pasteable(command: str) -> str:
    """Return the whole command, or a note if it is too long. A shortened command would do something else."""
    if len(command) > _LONGEST_COMMAND:
        return "(too long to show; an honest package seldom asks for so much)"
    return command
