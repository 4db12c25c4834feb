"""The screen for an install that was blocked, held or could not be judged."""

from collections.abc import Iterator, Sequence

from safeinstall.errors import EXIT_INTERRUPTED
from safeinstall.install.outcome import Outcome
from safeinstall.policy.findings import Finding
from safeinstall.report.remedies import Choice, Suggestions, choices, grant_command
from safeinstall.report.terminal import UNTRUSTED, counted, listed, paint, sentence, shown, wrapped

_MOST_CHAIN_LINES = 4
_MOST_FINDINGS = 3
_MOST_CHOICES = 25
_LONGEST_COMMAND = 4000


def project_state(outcome: Outcome) -> str:
    return "The project was updated." if outcome.committed else "The project is unchanged."


def refusal_lines(outcome: Outcome, suggestions: Suggestions) -> Iterator[str]:
    verdict = outcome.verdict
    action = {"blocked": "block", "held": "hold"}.get(verdict, "error")
    findings = [finding for finding in dict.fromkeys(outcome.findings) if finding.action == action]
    if outcome.failure_exit == EXIT_INTERRUPTED and verdict == "error":
        yield f"safeinstall: interrupted. {project_state(outcome)}"
        return
    yield f"safeinstall: {paint(verdict, verdict)} ({shown(' '.join(outcome.command), 30)}). " + (
        project_state(outcome)
    )
    if verdict == "held":
        yield from _holds(findings, choices(outcome, suggestions))
    else:
        yield from _evidence(findings)
        yield from _block_advice(outcome, findings[0]) if verdict == "blocked" else _remedies(findings)
    if not any(finding.package for finding in outcome.findings):
        return
    others = [
        counted(number, noun)
        for other, noun in (("error", "error"), ("hold", "hold"), ("warn", "warning"))
        if other != action and (number := sum(finding.action == other for finding in outcome.findings))
    ]
    yield ""
    yield ("See all that happened" + (f", with {', '.join(others)}" if others else "") + ": safeinstall explain")
    yield UNTRUSTED


def _evidence(findings: Sequence[Finding]) -> Iterator[str]:
    """The first finding in full, and a line each for the next few."""
    first, *rest = findings
    if first.package:
        yield ""
        yield paint(shown(first.package, 100), "name") + (f" {shown(first.event, 30)}" if first.event else "")
    if first.command:
        yield from _quoted("script", shown(first.command, 130))
    yield from _chain(first.chain)
    yield from wrapped("  rule    ", shown(f"{first.rule}: {first.message}", 240 if first.package else 1000))
    for finding in rest[:_MOST_FINDINGS]:
        same = (finding.package, finding.event) == (first.package, first.event)
        text = f"{finding.rule}: {finding.message if same else sentence(finding)}"
        yield from wrapped("  also    ", shown(text, 130))
    if hidden := rest[_MOST_FINDINGS:]:
        yield f"          and {len(hidden):,} more: {listed(list(dict.fromkeys(f.rule for f in hidden)))}"


def _quoted(label: str, text: str) -> list[str]:
    return wrapped(f"  {label:<8}| ", text, f"{'':10}| ")


def _chain(chain: Sequence[str]) -> Iterator[str]:
    links = list(chain)
    if len(links) > _MOST_CHAIN_LINES:
        links[1:-2] = [f"({len(links) - 3:,} more processes)"]
    for depth, link in enumerate(links):
        text = shown(link, 120 if depth == len(links) - 1 else 62)
        yield from _quoted("" if depth else "chain", f"{'  ' * (depth - 1)}> {text}" if depth else text)


def _remedies(findings: Sequence[Finding]) -> Iterator[str]:
    # Not folded to the screen's width, since a remedy may hold a command to paste.
    for remedy in list(dict.fromkeys(f.remedy for f in findings if f.remedy))[:_MOST_FINDINGS]:
        for number, line in enumerate(remedy.split("\n")[:12]):
            yield f"  {'' if number else 'next':<8}{shown(line, 600)}"


def _block_advice(outcome: Outcome, first: Finding) -> Iterator[str]:
    yield from _remedies([first])
    label = "" if first.remedy else "next"
    if first.package and first.package.source == "project":
        advice = "This is the project's own script. Check it, and the dependency that it runs, before retrying."
        yield from wrapped(f"  {label:<8}", advice)
    elif first.package:
        yield f"  {label:<8}Pin an earlier version (`overrides` if indirect), or remove it."
        yield f"  {'':<8}Report it to its maintainers and to the registry."
    if first.grant and first.grant.kind == "trust":
        yield f"  {'':<8}Only if you know this finding to be wrong:"
        yield _pasteable("", grant_command(outcome, first))


def _holds(findings: Sequence[Finding], offered: Sequence[Choice]) -> Iterator[str]:
    for choice in offered[:_MOST_CHOICES]:
        if choice.findings[0].package is None:
            yield ""
        yield from _evidence(choice.findings)
        yield from _remedies(choice.findings)
        if set(choice.grants) - {finding.grant for finding in choice.findings}:
            yield "  note    `allow` also grants what this package is known to need next."
        commands = {"allow": choice.allow_command, "deny": choice.deny_command, "skip": choice.skip_command}
        yield from (_pasteable(label, command) for label, command in commands.items() if command)
    if len(offered) > _MOST_CHOICES:
        yield ""
        yield f"And {len(offered) - _MOST_CHOICES:,} more to decide."
    answered = {finding for choice in offered for finding in choice.findings}
    if unanswered := [finding for finding in findings if finding not in answered]:
        yield from _evidence(unanswered)
        yield from _remedies(unanswered)
    if any(choice.deny_command for choice in offered):
        yield ""
        yield "For each package, run one of its commands; then install again. `deny` runs the"
        yield "script without that access and stops asking. `skip` never runs the script."
    elif any(choice.can_skip for choice in offered):
        yield ""
        yield "For each package, choose one way; then install again. `skip` never runs the script."
    elif offered:
        yield ""
        yield "If you accept that, run the `allow` command and install again."


def _pasteable(label: str, command: str) -> str:
    # A shortened command would do something else, so it is all or nothing.
    if len(command) > _LONGEST_COMMAND:
        command = "(too long to show; an honest package seldom asks for so much)"
    return f"  {label:<8}{command}"
