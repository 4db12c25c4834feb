"""What the user reads when an install has ended."""

from collections.abc import Iterator, Sequence

from safeinstall.core.delivery.notable import NotableChange
from safeinstall.core.sandbox.backends import WEAKEST
from safeinstall.install.in_force import is_overruled
from safeinstall.install.outcome import Outcome
from safeinstall.policy.findings import Finding
from safeinstall.report.hooks import HOOK_KINDS, hook_lines, hook_text
from safeinstall.report.next_steps import undecided_lines
from safeinstall.report.policy_use import policy_lines
from safeinstall.report.refusal import pasteable, project_state, refusal_lines
from safeinstall.report.remedies import Suggestions, distinct_remedies, grant_command, no_suggestions
from safeinstall.report.terminal import (
    counted,
    distinct,
    listed,
    paint,
    script_name,
    sentence,
    shown,
    wrapped,
    write_lines,
)
from safeinstall.report.wanted import UNEXPLAINED_FAILURE, Wanted, has_unexplained_failure, wanted_by_package
from safeinstall.scripts.results import ScriptRun

_WEAKER = f"{WEAKEST} is the weakest sandbox: a script can learn which files exist"
_LONGEST_PATH = 6 * 4096  # No path is longer, even if all of it must be escaped.
_MOST_SCRIPTS = 30
_MOST_FILES = 3
_MOST_OF_A_RULE = 3
_MOST_WANTED = 8


def print_summary(outcome: Outcome, *, silent: bool, suggestions: Suggestions = no_suggestions) -> None:
    """Tell the user how the install ended. Only a pass can be `silent`."""
    if outcome.verdict != "pass":
        write_lines(refusal_lines(outcome, suggestions))
    elif not silent:
        write_lines(_pass_lines(outcome))


def activity(run: ScriptRun) -> str:
    """Return what a script did, in a few safe words."""
    parts = []
    if run.exit_code is None:
        parts.append("was stopped")
    elif run.exit_code != 0:
        parts.append(f"failed with exit code {run.exit_code}")
    if run.behaviour.programs:
        parts.append(f"ran {listed(run.behaviour.programs, most=4, limit=30)}")
    if run.behaviour.hosts:
        parts.append(f"asked for {listed(run.behaviour.hosts)}")
    parts.append(_changed_files(run))
    text = "; ".join(parts)
    if run.cached:
        text += " (cached)"
    return text


def notable_text(run: ScriptRun, change: NotableChange) -> str:
    """Return who made a notable change and what it is, in safe words."""
    path = shown(change.path, _LONGEST_PATH)
    if change.kind == "scripts":
        what = f"the scripts in {path}: {listed(change.scripts, most=len(change.scripts))}"
    elif change.kind == "tracked":
        what = f"the tracked file {path}"
    elif change.kind in HOOK_KINDS:
        what = hook_text(change)
    else:
        what = f"the {change.kind} {path}"
    return f"{shown(f'{run.package} {run.event}', 100)} {change.how} {what}"


def _changed_files(run: ScriptRun) -> str:
    """Return how many files a script changed, naming those that are not a dependency's own."""
    if not run.changed:
        return "changed no files"
    total = len(run.changed) + run.changed_unlisted
    count = f"changed {counted(total, 'file')}"
    named = list(run.changed)
    if run.package.source != "project":
        named = [path for path in run.changed if not path.startswith(f"{run.package.location}/")]
    if not named:
        return count
    if run.changed_unlisted:
        return f"{count}, among them {listed(named[:_MOST_FILES])}"
    if len(named) < total:
        return f"{count}, among them {listed(named)}"
    return f"{count}: {listed(named)}"


def _pass_lines(outcome: Outcome) -> Iterator[str]:
    scripts = [run for run in outcome.scripts if run.event != "import"]
    yield from _headline(outcome, len(scripts))
    if outcome.backend == WEAKEST:
        yield f"  {paint('note', 'warn')} {_WEAKER}"
    yield from _notable(outcome)
    yield from _scripts(scripts)
    yield from policy_lines(outcome)
    if outcome.nested_projects and outcome.committed:
        yield from wrapped("  ", f"nested installs: {listed(outcome.nested_projects, most=8)}", "    ")
    yield from _skipped(outcome)
    yield from undecided_lines(outcome)
    yield from _warnings(outcome)
    if has_unexplained_failure(outcome):
        yield from wrapped("  ", UNEXPLAINED_FAILURE)


def _headline(outcome: Outcome, script_count: int) -> Iterator[str]:
    """Yield the verdict, or the package manager's failure, with how much was checked."""
    checked = "no install scripts ran"
    if script_count:
        checked = f"{counted(script_count, 'script')} checked"
    probe_count = len(outcome.scripts) - script_count
    if probe_count:
        checked += f", {counted(probe_count, 'import')} probed"
    backend = f" ({shown(outcome.backend)})" if outcome.backend else ""

    if not outcome.manager_exit:
        yield f"safeinstall: {paint('pass', 'pass')}{backend}: {checked}"
        return
    yield f"safeinstall: {outcome.manager} failed with exit code {outcome.manager_exit}. {project_state(outcome)}"
    if outcome.scripts:
        yield f"  Nothing was against policy{backend}: {checked}."


def _notable(outcome: Outcome) -> Iterator[str]:
    """Yield a line for each notable change that reached the project, however many there are."""
    if not outcome.committed:
        return
    for run, change in outcome.notable:
        if change.kind not in HOOK_KINDS:
            yield f"  {paint('note', 'warn')} {notable_text(run, change)}"
    for run in outcome.scripts:
        yield from hook_lines(run)


def _scripts(scripts: Sequence[ScriptRun]) -> Iterator[str]:
    left_out = len(scripts) - _MOST_SCRIPTS
    if left_out > 0:  # Those with something to tell must not be the ones left out.
        scripts = sorted(scripts, key=_most_telling_first)
    for run in scripts[:_MOST_SCRIPTS]:
        name = shown(script_name(run.package, run.event), 100)
        yield from wrapped("  ", f"{name}: {activity(run)}", "    ")
    if left_out > 0:
        yield f"  and {left_out:,} more: safeinstall explain"


def _most_telling_first(run: ScriptRun) -> tuple[bool, ...]:
    """Return a sort key that puts failures first, then scripts that asked for hosts, then those that changed files."""
    return (run.exit_code == 0, not run.behaviour.hosts, not run.changed)


def skip_reason_text(outcome: Outcome, reason: str) -> str:
    """Return who left a script out: the policy, or a setting of the package manager's."""
    return "by the policy" if reason == "policy" else f"by {shown(outcome.manager)}'s {shown(reason)}"


def _skipped(outcome: Outcome) -> Iterator[str]:
    for reason in distinct(script.reason for script in outcome.skipped):
        packages = distinct(str(script.package) for script in outcome.skipped if script.reason == reason)
        text = f"scripts skipped {skip_reason_text(outcome, reason)}: {listed(packages, most=8)}"
        yield from wrapped("  ", text, "    ")


def _warnings(outcome: Outcome) -> Iterator[str]:
    """Yield the findings of a pass, rule by rule. Of a rule with many, only the first is shown."""
    told: set[Finding] = set()
    for wanted in wanted_by_package(outcome):
        yield from _wanted(wanted)
        told.update(wanted.findings)
    by_rule: dict[str, list[Finding]] = {}
    for finding in distinct(outcome.findings):
        if finding not in told and not is_overruled(finding):
            by_rule.setdefault(finding.rule, []).append(finding)
    for findings in by_rule.values():
        if len(findings) > _MOST_OF_A_RULE:
            yield from _warning(outcome, findings[0])
            yield from _more_warnings(findings[1:])
            continue
        for finding in findings:
            yield from _warning(outcome, finding)
        remedies = distinct_remedies(findings)
        if remedies:
            yield f"    {shown(remedies[0], 400)}"


def _wanted(wanted: Wanted) -> Iterator[str]:
    for finding in wanted.findings[:_MOST_WANTED]:
        yield from _warning_text(finding)
    if len(wanted.findings) > _MOST_WANTED:
        yield from _more_warnings(wanted.findings[_MOST_WANTED:])
    yield f"    to allow it: {pasteable(wanted.command)}"


def _warning_text(finding: Finding) -> Iterator[str]:
    text = shown(f"warning [{finding.rule}] {sentence(finding)}", 300)
    first_line, *other_lines = wrapped("  ", text, "    ")
    # Painted after it is folded, since a colour's codes take no room on the screen.
    yield first_line.replace("warning", paint("warning", "warn"), 1)
    yield from other_lines


def _warning(outcome: Outcome, finding: Finding) -> Iterator[str]:
    yield from _warning_text(finding)
    if finding.grant is None or finding.grant.kind == "trust":
        return
    command = grant_command(outcome, finding)
    if command is not None:
        yield f"    to allow it: {command}"


def _more_warnings(findings: Sequence[Finding]) -> list[str]:
    text = f"and {len(findings):,} more"
    packages = distinct(str(finding.package) for finding in findings if finding.package)
    if packages:
        text += f" ({listed(packages, most=2, limit=30)})"
    return wrapped("    ", f"{text}: safeinstall explain")
