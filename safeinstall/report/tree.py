"""A run in full: for each script its processes, files, hosts and findings."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from safeinstall.errors import TraceError, UsageError
from safeinstall.install.outcome import Outcome
from safeinstall.policy.findings import Finding, Package
from safeinstall.report.digest import AREAS, MOST_NAMES, CommandRuns, Digest, FileUse, NetworkUse, UseCounts
from safeinstall.report.policy_use import grant_lines, ref_lines
from safeinstall.report.refusal import project_state
from safeinstall.report.remedies import choices, distinct_remedies
from safeinstall.report.summary import activity, skip_reason_text
from safeinstall.report.terminal import UNTRUSTED, by_severity, counted, listed, script_name, sentence, shown
from safeinstall.rules.catalogue import describe
from safeinstall.scripts.results import ScriptRun
from safeinstall.trace.store import read_trace

_MOST_FOLDERS = 6  # For each area and kind of access.
_MOST_ADDRESSES = 30
_MOST_PROJECTS = 20
_MOST_OF_A_RULE = 100
_MOST_CHAIN_LINES = 16
_MOST_REMEDIES = 3
_FEW_SCRIPTS = 10  # With more, an import probe that found nothing is only counted.
_ATTEMPTS = {"read": "read", "wrote": "write", "deleted": "delete"}  # What a verb becomes when the call failed.


def render_run(outcome: Outcome, *, only: str | None = None) -> Iterator[str]:
    """Yield lines that are safe to print, without their newlines. `only` names the one package to show."""
    wanted = _narrowed(outcome, only) if only else outcome
    yield from _heading(outcome)
    yield from _body(wanted)
    commands = []
    for choice in choices(outcome):
        if choice.allow and choice.findings[0] in wanted.findings:
            commands.append(f"  {choice.allow_command}")
    if commands:
        yield ""
        yield "To allow what was held"
        yield from commands


def _narrowed(outcome: Outcome, name: str) -> Outcome:
    """Return the part of the outcome that concerns the package `name`, or raise UsageError if there is none."""

    def matches(package: Package | None) -> bool:
        return package is not None and name in (package.name, package.key, str(package))

    scripts = tuple(run for run in outcome.scripts if matches(run.package))
    skipped = tuple(script for script in outcome.skipped if matches(script.package))
    findings = tuple(finding for finding in outcome.findings if matches(finding.package))
    if not (scripts or skipped or findings):
        raise UsageError(
            f"The last run has no script or finding for {shown(name)}.",
            "Leave out the name to see all of it.",
        )
    return replace(outcome, scripts=scripts, skipped=skipped, findings=findings)


def _heading(outcome: Outcome) -> Iterator[str]:
    title = f"{outcome.ending}: {shown(' '.join(outcome.command))}"
    if outcome.project:
        title += f" in {shown(outcome.project)}"
    facts = [f"Exit code {outcome.exit_code}"]
    if outcome.backend:
        facts.append(f"backend {shown(outcome.backend)}")
    if outcome.tracer:
        facts.append(f"tracer {shown(outcome.tracer)}")
    if outcome.profile:
        facts.append(f"profile {shown(outcome.profile)}")
    if outcome.manager_version:
        facts.append(f"{shown(outcome.manager)} {shown(outcome.manager_version)}")
    yield title
    yield f"{', '.join(facts)}. {project_state(outcome)}"
    if outcome.nested_projects:
        yield f"Nested installs: {listed(outcome.nested_projects, most=_MOST_PROJECTS)}"
    yield from ref_lines(outcome)
    yield from grant_lines(outcome)
    yield UNTRUSTED


def _body(outcome: Outcome) -> Iterator[str]:
    """Yield each script with its findings, then what did not run, then the findings that belong to no script."""
    by_script: dict[tuple[Package | None, str], list[Finding]] = {}
    for finding in by_severity(outcome.findings):
        by_script.setdefault((finding.package, finding.event), []).append(finding)

    quiet_probes = 0
    for run in outcome.scripts:
        findings = by_script.pop((run.package, run.event), [])
        is_quiet_probe = run.event == "import" and not findings
        if is_quiet_probe and len(outcome.scripts) > _FEW_SCRIPTS:
            quiet_probes += 1
        else:
            yield from _script(run, outcome.project)
            yield from _findings(findings, "  findings")
    if quiet_probes:
        yield ""
        yield f"{counted(quiet_probes, 'import')} probed without a finding."

    if not outcome.scripts:
        yield ""
        yield "No install scripts ran."
    for script in outcome.skipped:
        why = skip_reason_text(outcome, script.reason)
        yield f"Scripts of {shown(script_name(script.package))} were skipped {why}."

    other_findings = []
    for findings in by_script.values():
        other_findings += findings
    if other_findings:
        title = "Other findings" if outcome.scripts else "Findings"
        yield ""
        yield from _findings(by_severity(other_findings), title)


def _script(run: ScriptRun, project: str) -> Iterator[str]:
    name = shown(script_name(run.package, run.event))
    yield ""
    yield f"{name} ({run.seconds:.1f} s): {activity(run)}"
    yield f"  script | {shown(run.command, 1000)}"
    if not os.path.isfile(run.trace):
        yield "  Its trace is no longer kept. Run the install again to record a new one."
        return
    folder = run.folder or os.path.normpath(os.path.join(project, run.package.location))
    digest = Digest(folder=folder, project=project, home=os.path.expanduser("~"))
    try:
        for event in read_trace(Path(run.trace)):
            digest.add(event)
    except TraceError as error:
        yield f"  What follows is incomplete. {shown(error.cause, 400)}"
    yield from _digest(digest)


def _digest(digest: Digest) -> Iterator[str]:
    yield from _titled("processes", [*_processes(digest.root), *_missing_programs(digest)])
    for area in AREAS:
        yield from _titled(f"files: {area}", _files(digest, area))
    yield from _titled("network", _network(digest.network))
    if digest.counts:
        counts = [f"{name} x{count:,}" for name, count in sorted(digest.counts.items())]
        yield f"  only counted: {', '.join(counts)}"


def _titled(title: str, lines: Iterable[str]) -> list[str]:
    """Return `lines` indented below a title, or nothing if there are none."""
    indented = [f"    {line}" for line in lines]
    if not indented:
        return []
    return [f"  {title}", *indented]


def _times(count: int) -> str:
    if count <= 1:
        return ""
    return f" (x{count:,})"


def _processes(group: CommandRuns) -> Iterator[str]:
    """Yield a line for `group`, and below it all that it started."""
    if group.command or group.marks:
        indent = "  " * (group.depth - 1)
        line = f"| {indent}{shown(group.command, 140)}{_times(group.runs)}"
        for mark in group.marks:
            line += f" [{shown(mark)}]"
        yield line
    for child in group.children.values():
        yield from _processes(child)


def _missing_programs(digest: Digest) -> Iterator[str]:
    names = [name for name, is_missing in digest.missing_programs.items() if is_missing]
    if names:
        yield f"not found: {listed(names, most=10)}"


def _files(digest: Digest, area: str) -> Iterator[str]:
    uses = [use for use in digest.files if use.area == area]
    for use in sorted(uses, key=_denied_first_reads_last):
        label = use.verb
        if use.failure is not None:
            label = f"[{use.failure}] {_ATTEMPTS[use.verb]}"
        yield from _folders(label, digest.files[use])


def _denied_first_reads_last(use: FileUse) -> tuple[bool, bool, str, bool]:
    return (use.failure != "DENIED", use.verb == "read", use.verb, use.failure is not None)


def _folders(label: str, counts: UseCounts[str]) -> Iterator[str]:
    """Yield a line for each of the outermost folders, with its first files, and one for all the other folders."""
    folders = [folder for folder in counts.by_key if folder]
    others = counts.total
    for folder in sorted(folders, key=_outermost_first)[:_MOST_FOLDERS]:
        use = counts.by_key[folder]
        others -= use.count
        line = f"{label} {shown(folder, 80)}: {listed(use.names[:MOST_NAMES], limit=40)}"
        if len(use.names) > MOST_NAMES:
            line += f", ...{_times(use.count)}"
        yield line
    if others:
        yield f"{label} in other folders{_times(others)}"


def _outermost_first(folder: str) -> tuple[int, str]:
    return (folder.count("/"), folder)


def _network(counts: UseCounts[NetworkUse]) -> Iterator[str]:
    others = counts.total
    # Raw connections come last: behind a name they only repeat, as an address, what the gateway saw.
    for call in sorted(counts.by_key, key=_is_raw_connection)[:_MOST_ADDRESSES]:
        use = counts.by_key[call]
        others -= use.count
        line = shown(call.text) + _times(use.count)
        if call.op == "relay":
            line += f": sent {use.sent:,} bytes, received {use.received:,}"
        yield line
    if others:
        yield f"other addresses{_times(others)}"


def _is_raw_connection(call: NetworkUse) -> bool:
    return call.op == "connect"


def _findings(findings: Sequence[Finding], title: str) -> Iterator[str]:
    """Yield `findings` below a title, grouped by action and rule, or nothing if there are none."""
    if not findings:
        return
    yield title
    groups: dict[tuple[str, str], list[Finding]] = {}
    for finding in findings:
        groups.setdefault((finding.action, finding.rule), []).append(finding)
    for (action, rule), group in groups.items():
        yield f"    {action} [{shown(rule)}] {describe(rule)}".rstrip()
        yield from _findings_of_one_rule(group)


def _findings_of_one_rule(findings: Sequence[Finding]) -> Iterator[str]:
    for finding in findings[:_MOST_OF_A_RULE]:
        yield f"      - {shown(sentence(finding), 1000)}"
        for depth, command in enumerate(finding.chain[-_MOST_CHAIN_LINES:]):
            yield f"        | {'  ' * depth}{shown(command, 300)}"
    if len(findings) > _MOST_OF_A_RULE:
        yield f"      and {len(findings) - _MOST_OF_A_RULE:,} more, which --report lists"
    for remedy in distinct_remedies(findings)[:_MOST_REMEDIES]:
        yield f"      next: {shown(remedy, 600)}"
