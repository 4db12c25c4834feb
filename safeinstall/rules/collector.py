"""Keeps one script's findings: merges repeats, bounds their number, and settles those that depend on how it ended.

None gives way to a milder one, and nothing here reads a message. Elsewhere, findings are dropped only by `trust`, and
where `install/imports.py` picks those that count against a probed package.
"""

import posixpath
from dataclasses import dataclass, replace
from typing import NamedTuple

from safeinstall.policy.findings import Action, Finding
from safeinstall.rules.facts import ScriptFacts
from safeinstall.rules.origins import Origins
from safeinstall.rules.processes import Program

_MOST_PER_ACTION = 100  # The trace has them all.
# The holds that are kept may later be excused, so this one stands for the rest.
_OVERFLOW = Finding("limit", "hold", f"did over {_MOST_PER_ACTION} things that need a grant", subject="findings")


class _Topic(NamedTuple):
    """Findings with the same action and topic are repeats of each other."""

    rule: str
    subject: str


@dataclass(slots=True)
class _KeptFinding:
    """A finding, with what decides whether it stands."""

    finding: Finding
    only_folder: bool  # The script only made a folder.
    only_fetchers: bool  # It is about a host that nothing wanted but fetchers of prebuilt addons.


class FindingCollector:
    """The findings of one script so far."""

    def __init__(self, facts: ScriptFacts, origins: Origins) -> None:
        self._facts = facts
        self._origins = origins
        # Each action has its own table and its own room. The order is that of the report.
        self._kept: dict[Action, dict[_Topic, _KeptFinding]] = {"block": {}, "error": {}, "hold": {}, "warn": {}}
        self._has_grantable_drop = False

    @property
    def has_block(self) -> bool:
        return bool(self._kept["block"])

    @property
    def has_hold(self) -> bool:
        return bool(self._kept["hold"])

    def add(
        self, finding: Finding | None, program: Program | None, *, only_folder: bool = False, by_fetcher: bool = False
    ) -> None:
        """Keep a finding, if there is one, and lay it to `program`.

        `only_folder` says that it is about a `mkdir`, and `by_fetcher` that a fetcher of prebuilt addons caused it.
        """
        if finding is None:
            return
        alike = self._kept[finding.action]
        topic = _Topic(finding.rule, finding.subject)
        earlier = alike.get(topic)
        if earlier is not None:
            earlier.only_fetchers &= by_fetcher
            if earlier.only_folder:  # "made public" says less than "wrote public/worker.js".
                earlier.finding = self._attributed(finding, program)
                earlier.only_folder = only_folder
        elif self._has_room_for(finding):
            alike[topic] = _KeptFinding(self._attributed(finding, program), only_folder, by_fetcher)
            self._has_grantable_drop |= _is_grantable_drop(finding)
        elif finding.action == "hold":
            self.add(_OVERFLOW, program)

    def settled(self, *, compiled_addon: bool, lost_download: bool) -> list[Finding]:
        """Return the findings as they stand at the script's end, the most severe first.

        `compiled_addon` says that it built an addon and succeeded, and `lost_download` that it used the network but
        kept no file.
        """
        stray_parents = self._parents_of_stray_writes()
        wants_host = not compiled_addon and any(topic.rule == "network" for topic in self._kept["hold"])
        findings = []
        for alike in self._kept.values():
            for kept in alike.values():
                if _is_only_on_the_way(kept, stray_parents):
                    continue
                if _is_empty_throwaway(kept) and not wants_host:
                    continue  # Nothing is lost. With a host, its download would have gone there.
                finding = kept.finding
                if compiled_addon and _is_excusable_fetch(kept):
                    finding = _as_excused_fetch(finding)
                if lost_download and _is_grantable_drop(finding):
                    finding = _as_lost_download(finding)
                findings.append(finding)
        return findings

    def _has_room_for(self, finding: Finding) -> bool:
        if len(self._kept[finding.action]) < _MOST_PER_ACTION or finding is _OVERFLOW:
            return True
        # Such a warning may end as a hold, so other warnings must not crowd out the only one.
        return _is_grantable_drop(finding) and not self._has_grantable_drop

    def _attributed(self, finding: Finding, program: Program | None) -> Finding:
        """Return the finding with its package, its script and the chain of programs that led to it."""
        facts = self._facts
        if program is None:
            program = self._writer_of(finding.subject)
        chain = program.chain() if program else ()
        return replace(finding, package=facts.package, event=facts.event, command=facts.command, chain=chain)

    def _writer_of(self, subject: str) -> Program | None:
        """Return the program that wrote the file that a finding names, for what is found in the files afterwards."""
        writer = self._origins.writer_of(f"{self._facts.folder}/{subject}")
        if writer is not None:
            return writer
        return self._origins.writer_of(self._facts.places.expand(subject))

    def _parents_of_stray_writes(self) -> set[str]:
        parents = set()
        for topic in self._kept["hold"]:
            if topic.rule == "stray-write":
                parents.add(posixpath.dirname(topic.subject))
        return parents


def _is_only_on_the_way(kept: _KeptFinding, stray_parents: set[str]) -> bool:
    """Whether it is about a folder that was made for a stray write, whose own hold and grant then cover it."""
    if not kept.only_folder or kept.finding.action not in ("hold", "warn"):
        return False
    return kept.finding.subject in stray_parents


def _is_empty_throwaway(kept: _KeptFinding) -> bool:
    """Whether it is about a folder that was made in the throwaway home, and left empty."""
    return kept.only_folder and kept.finding.rule == "dropped-write" and kept.finding.subject.startswith("~/")


def _is_excusable_fetch(kept: _KeptFinding) -> bool:
    if not kept.only_fetchers:
        return False
    return kept.finding.rule == "network" and kept.finding.action == "hold"


def _as_excused_fetch(finding: Finding) -> Finding:
    return replace(finding, action="warn", message=f"{finding.message} for a prebuilt addon, and compiled one instead")


def _is_grantable_drop(finding: Finding) -> bool:
    """Whether it is about files that were thrown away, and that a grant would keep."""
    return finding.rule == "dropped-write" and finding.grant is not None


def _as_lost_download(finding: Finding) -> Finding:
    return replace(finding, action="hold", message=f"{finding.message}; without it, its download is lost")
