"""What the user reads when an install has ended."""

from collections.abc import Iterator, Sequence

from safeinstall.install.outcome import Outcome, ScriptRun, SkippedScript
from safeinstall.policy.findings import Finding
from safeinstall.report.refusal import project_state, refusal_lines
from safeinstall.report.remedies import Suggestions, grant_command, no_suggestions
from safeinstall.report.terminal import counted, listed, paint, sentence, shown, wrapped, write_lines

SKIP_REASONS = {
    "policy": "by the policy",
    "allowScripts": "by npm's allowScripts",
    "ignore-scripts": "by npm's ignore-scripts",
}
_MOST_SCRIPTS = 30
_MOST_OF_A_RULE = 3


def print_summary(outcome: Outcome, *, silent: bool, suggestions: Suggestions = no_suggestions) -> None:
    if outcome.verdict != "pass":
        write_lines(refusal_lines(outcome, suggestions))
    elif not silent:
        write_lines(_pass_lines(outcome))


def activity(run: ScriptRun) -> str:
    """What a script did, in a few safe words."""
    parts = []
    if run.exit_code != 0:
        parts.append("was stopped" if run.exit_code is None else f"failed with exit code {run.exit_code}")
    if run.behaviour.programs:
        parts.append(f"ran {listed(run.behaviour.programs, 4, 30)}")
    if run.behaviour.hosts:
        parts.append(f"asked for {listed(run.behaviour.hosts)}")
    files = f"changed {counted(len(run.changed), 'file')}" if run.changed else "changed no files"
    outside = [
        path
        for path in run.changed
        if run.package.source == "project" or not path.startswith(f"{run.package.location}/")
    ]
    if outside and len(outside) < len(run.changed):
        files += f", among them {listed(outside)}"
    elif outside:
        files += f": {listed(outside)}"
    return "; ".join([*parts, files]) + (" (cached)" if run.cached else "")


def _pass_lines(outcome: Outcome) -> Iterator[str]:
    scripts = [run for run in outcome.scripts if run.event != "import"]
    facts = [f"{counted(len(scripts), 'script')} checked" if scripts else "no install scripts ran"]
    if probes := len(outcome.scripts) - len(scripts):
        facts.append(f"{counted(probes, 'import')} probed")
    backend = f" ({shown(outcome.backend)})" if outcome.backend else ""
    if outcome.manager_exit:
        yield f"safeinstall: npm failed with exit code {outcome.manager_exit}. {project_state(outcome)}"
        if outcome.scripts:
            yield f"  Nothing was against policy{backend}: {', '.join(facts)}."
    else:
        yield f"safeinstall: {paint('pass', 'pass')}{backend}: {', '.join(facts)}"
    if len(scripts) > _MOST_SCRIPTS:  # Those with something to tell must not be the ones left out.
        scripts.sort(key=lambda run: (run.exit_code == 0, not run.behaviour.hosts, not run.changed))
    for run in scripts[:_MOST_SCRIPTS]:
        yield from wrapped("  ", f"{shown(f'{run.package} {run.event}', 100)}: {activity(run)}", "    ")
    if len(scripts) > _MOST_SCRIPTS:
        yield f"  and {len(scripts) - _MOST_SCRIPTS:,} more: safeinstall explain"
    yield from _skipped(outcome.skipped)
    yield from _warnings(outcome)


def _skipped(skipped: Sequence[SkippedScript]) -> Iterator[str]:
    for reason, why in SKIP_REASONS.items():
        if packages := list(dict.fromkeys(str(skip.package) for skip in skipped if skip.reason == reason)):
            yield from wrapped("  ", f"scripts skipped {why}: {listed(packages, 8)}", "    ")


def _warnings(outcome: Outcome) -> Iterator[str]:
    by_rule: dict[str, list[Finding]] = {}
    for finding in dict.fromkeys(outcome.findings):
        by_rule.setdefault(finding.rule, []).append(finding)
    for rule, group in by_rule.items():
        folded = len(group) > _MOST_OF_A_RULE
        for finding in group[: 1 if folded else None]:
            lines = wrapped("  ", shown(f"warning [{rule}] {sentence(finding)}", 300), "    ")
            yield lines[0].replace("warning", paint("warning", "warn"), 1)
            yield from lines[1:]
            if finding.grant and finding.grant.kind != "trust" and (command := grant_command(outcome, finding)):
                yield f"    to allow it: {command}"
        if folded:
            others = list(dict.fromkeys(str(f.package) for f in group[1:] if f.package))
            among = f" ({listed(others, 2, 30)})" if others else ""
            yield from wrapped("    ", f"and {len(group) - 1:,} more{among}: safeinstall explain")
        elif remedy := next((f.remedy for f in group if f.remedy), ""):
            yield f"    {shown(remedy, 400)}"
