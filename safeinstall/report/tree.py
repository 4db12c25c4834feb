"""A run in full: for each script its processes, files, hosts and findings."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from safeinstall.errors import TraceError, UsageError
from safeinstall.install.outcome import Outcome, ScriptRun
from safeinstall.policy.findings import Finding, Package
from safeinstall.report.digest import AREAS, MOST_NAMES, Digest, Node, Tallies
from safeinstall.report.refusal import project_state
from safeinstall.report.remedies import choices
from safeinstall.report.summary import SKIP_REASONS, activity
from safeinstall.report.terminal import UNTRUSTED, by_severity, counted, listed, sentence, shown
from safeinstall.rules.catalogue import describe
from safeinstall.trace.store import read_trace

_MOST_FOLDERS = 6  # For each area and kind of access.
_MOST_ADDRESSES = 30
_MOST_OF_A_RULE = 100
_ATTEMPTS = {"read": "read", "wrote": "write", "deleted": "delete"}


def render_run(outcome: Outcome, *, only: str | None = None) -> Iterator[str]:
    """Lines that are safe to print, without their newlines. `only` names the one package to show."""
    wanted = _narrowed(outcome, only) if only else outcome
    place = f" in {shown(outcome.project)}" if outcome.project else ""
    yield f"{outcome.verdict}: {shown(' '.join(outcome.command))}{place}"
    facts = {"backend": outcome.backend, "profile": outcome.profile, "npm": outcome.manager_version}
    known = [f"{name} {shown(value)}" for name, value in facts.items() if value]
    yield f"Exit code {outcome.exit_code}{''.join(f', {fact}' for fact in known)}. {project_state(outcome)}"
    yield UNTRUSTED
    yield from _body(wanted)
    commands = [c.allow_command for c in choices(outcome) if c.grants and c.findings[0] in wanted.findings]
    if commands:
        yield from ("", "To allow what was held", *(f"  {command}" for command in commands))


def _narrowed(outcome: Outcome, name: str) -> Outcome:
    def matches(package: Package | None) -> bool:
        return package is not None and name in (package.name, package.key, str(package))

    narrowed = replace(
        outcome,
        scripts=tuple(run for run in outcome.scripts if matches(run.package)),
        skipped=tuple(skip for skip in outcome.skipped if matches(skip.package)),
        findings=tuple(finding for finding in outcome.findings if matches(finding.package)),
    )
    if not (narrowed.scripts or narrowed.skipped or narrowed.findings):
        raise UsageError(
            f"The last run has no script or finding for {shown(name)}.",
            "Leave out the name to see all of it.",
        )
    return narrowed


def _body(outcome: Outcome) -> Iterator[str]:
    by_script: dict[object, list[Finding]] = {}
    for finding in by_severity(outcome.findings):
        by_script.setdefault((finding.package, finding.event), []).append(finding)
    quiet_probes = 0
    for run in outcome.scripts:
        findings = by_script.pop((run.package, run.event), [])
        if run.event == "import" and not findings and len(outcome.scripts) > 10:
            quiet_probes += 1
        else:
            yield from _script(run, outcome.project)
            yield from _findings(findings, "  findings")
    if quiet_probes:
        yield from ("", f"{counted(quiet_probes, 'import')} probed without a finding.")
    if not outcome.scripts:
        yield from ("", "No install scripts ran.")
    for skip in outcome.skipped:
        yield f"Scripts of {shown(skip.package)} were skipped {SKIP_REASONS[skip.reason]}."
    if rest := by_severity(finding for group in by_script.values() for finding in group):
        yield ""
        yield from _findings(rest, "Other findings" if outcome.scripts else "Findings")


def _script(run: ScriptRun, project: str) -> Iterator[str]:
    yield ""
    yield f"{shown(f'{run.package} {run.event}')} ({run.seconds:.1f} s): {activity(run)}"
    yield f"  script | {shown(run.command, 1000)}"
    folder = run.folder or os.path.normpath(os.path.join(project, run.package.location))
    digest = Digest(folder=folder, project=project, home=os.path.expanduser("~"))
    if not os.path.isfile(run.trace):
        yield "  Its trace is no longer kept. Run the install again to record a new one."
        return
    try:
        for event in read_trace(Path(run.trace)):
            digest.add(event)
    except TraceError as error:
        yield f"  What follows is incomplete. {shown(error.cause, 400)}"
    yield from _titled("processes", [*_processes(digest.root), *_missing(digest)])
    for area in AREAS:
        yield from _titled(f"files: {area}", list(_files(digest, area)))
    yield from _titled("network", list(_network(digest.network)))
    if digest.counts:
        yield "  only counted: " + ", ".join(f"{name} x{n:,}" for name, n in sorted(digest.counts.items()))


def _titled(title: str, lines: Sequence[str]) -> Iterator[str]:
    if lines:
        yield f"  {title}"
        yield from (f"    {line}" for line in lines)


def _times(count: int) -> str:
    return f" (x{count:,})" if count > 1 else ""


def _processes(node: Node) -> Iterator[str]:
    marks = "".join(f" [{shown(mark)}]" for mark in node.marks)
    if node.command or marks:
        yield f"| {'  ' * (node.depth - 1)}{shown(node.command, 140)}{_times(node.runs)}{marks}"
    for child in node.children.values():
        yield from _processes(child)


def _missing(digest: Digest) -> Iterator[str]:
    if names := [name for name, missing in digest.missing_programs.items() if missing]:
        yield f"not found: {listed(names, 10)}"


def _files(digest: Digest, area: str) -> Iterator[str]:
    kinds = [(verb, mark) for place, verb, mark in digest.files if place == area]
    for verb, mark in sorted(kinds, key=lambda kind: (kind[1] != "DENIED", kind[0] == "read", kind)):
        folders = digest.files[area, verb, mark]
        label = f"[{mark}] {_ATTEMPTS[verb]}" if mark else verb
        named = sorted((name for name in folders if name), key=lambda name: (name.count("/"), name))
        for folder in named[:_MOST_FOLDERS]:
            tally = folders[folder]
            names = listed(list(tally.names)[:MOST_NAMES], limit=40)
            more = f", ...{_times(tally.count)}" if len(tally.names) > MOST_NAMES else ""
            yield f"{label} {shown(folder, 80)}: {names}{more}"
        if rest := sum(t.count for name, t in folders.items() if name not in named[:_MOST_FOLDERS]):
            yield f"{label} in other folders{_times(rest)}"


def _network(tallies: Tallies) -> Iterator[str]:
    # Raw connections come last: behind a name they only repeat, as an address, what the gateway saw.
    named = sorted(filter(None, tallies), key=lambda text: text.startswith("connect"))[:_MOST_ADDRESSES]
    for text in named:
        tally = tallies[text]
        volume = f": sent {tally.sent:,} bytes, received {tally.received:,}"
        yield shown(text) + _times(tally.count) + (volume if text.startswith("exchange") else "")
    if rest := sum(tally.count for text, tally in tallies.items() if text not in named):
        yield f"other addresses{_times(rest)}"


def _findings(findings: Sequence[Finding], title: str) -> Iterator[str]:
    by_rule: dict[tuple[str, str], list[Finding]] = {}
    for finding in findings:
        by_rule.setdefault((finding.action, finding.rule), []).append(finding)
    if by_rule:
        yield title
    for (action, rule), group in by_rule.items():
        yield f"    {action} [{shown(rule)}] {describe(rule)}".rstrip()
        for finding in group[:_MOST_OF_A_RULE]:
            yield f"      - {shown(sentence(finding), 1000)}"
            for depth, link in enumerate(finding.chain[-16:]):
                yield f"        | {'  ' * depth}{shown(link, 300)}"
        if len(group) > _MOST_OF_A_RULE:
            yield f"      and {len(group) - _MOST_OF_A_RULE:,} more, which --report lists"
        for remedy in list(dict.fromkeys(finding.remedy for finding in group if finding.remedy))[:3]:
            yield f"      next: {shown(remedy, 600)}"
