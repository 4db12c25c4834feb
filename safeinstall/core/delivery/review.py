"""The review of the final set of changes, just before the commit. Nothing is committed that has not been through it."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from safeinstall.core.delivery.bins import BinChecks, bin_folders_at
from safeinstall.core.delivery.destinations import Destinations
from safeinstall.core.delivery.entries import EntryChecks, unusual_arrivals
from safeinstall.core.delivery.routes import AfterCommit, Arrival, arrivals_in, upwards
from safeinstall.core.identity.index import PackageIndex
from safeinstall.core.identity.sources import Source
from safeinstall.core.layout import Layout
from safeinstall.core.script import Script
from safeinstall.core.stage.changes import Change
from safeinstall.core.stage.staging import Staging
from safeinstall.files import is_within
from safeinstall.policy.findings import Finding, Package, grant_for
from safeinstall.policy.model import Policy

_MOST_PER_ACTION = 100


@dataclass(frozen=True)
class DeliveryReview:
    """Returns the findings about an install's changes. What one script alone answers for is in `script_changes`."""

    staging: Staging
    layout: Layout
    packages: PackageIndex
    policy: Policy
    declared: Iterable[Source]  # The sources that the project or the command line names.
    scripted: Iterable[Package]  # The packages whose scripts ran.
    destinations: Destinations
    authors: Mapping[str, Sequence[Script]]  # The scripts that changed each real path of the user's.

    def check(self, changes: Sequence[Change], reported: Iterable[Finding] = ()) -> list[Finding]:
        """Return the findings, bar those about a destination that a `reported` one refuses already."""
        findings = [*self._check_losses(changes), *self._check_packed_blanks()]
        changes = [change for change in _by_real_destination(changes) if _may_differ(change)]
        if not changes:
            return findings  # So an install with nothing to do does not search the checkout.

        after = AfterCommit(changes)
        unusual: list[Arrival] = []
        for change in changes:
            unusual += unusual_arrivals(change)
        by_destination = self._check_destinations(changes, after)
        by_kind = [*self._check_entries(unusual, after), *self._check_bins(unusual, after)]
        untrusted = [finding for finding in by_kind if not self._trusts_contents(finding.package)]
        return [*_without_repeats(by_destination, reported), *untrusted, *findings]

    # Where things go

    def _check_destinations(self, changes: Sequence[Change], after: AfterCommit) -> Iterator[Finding]:
        with_authors: set[str] = set()
        for path in self.authors:
            with_authors.update(upwards(path))

        def is_wanted(real: str) -> bool:
            return real in with_authors or not self.destinations.is_of_no_concern(real)

        for change in changes:
            if self._is_git_settings(change):
                continue
            for arrival in arrivals_in(change, is_wanted):
                if arrival.staged is None and not self.staging.left_out.isdisjoint(upwards(arrival.real)):
                    continue  # Nothing has removed it. It was never staged.
                for script in self._authors_of(arrival):
                    yield from self.destinations.judge(arrival, script)
                    yield from self.destinations.judge_behind_link(arrival, script, after)

    def _is_git_settings(self, change: Change) -> bool:
        """Whether it is git's configuration, to which we have carried over the settings that were accepted."""
        repository = self.layout.repository
        if repository is None or change.real != repository.config or change.real in self.authors:
            return False
        return change.staged == self.staging.stage.path(repository.config)

    def _authors_of(self, arrival: Arrival) -> Sequence[Script | None]:
        """Return the scripts that made a change, or else None for the manager."""
        if arrival.staged is None:
            return self.authors.get(arrival.real) or [None]
        # A manifest that is a link is staged under the link's name.
        twin_of = arrival.staged.removeprefix(self.staging.stage.path(""))
        return self.authors.get(arrival.real) or self.authors.get(twin_of) or [None]

    # What they are

    def _check_entries(self, unusual: Iterable[Arrival], after: AfterCommit) -> Iterator[Finding]:
        checks = EntryChecks(after, self.layout, self.packages, self._link_targets())
        for arrival in unusual:
            yield from checks.check(arrival)

    def _check_bins(self, unusual: Iterable[Arrival], after: AfterCommit) -> Iterator[Finding]:
        checks = BinChecks(after, self.layout.places, self.packages, self.authors)
        paths = [*self.destinations.in_use.module_folders, *(arrival.real for arrival in unusual)]
        paths += [f"{folder}/node_modules" for folder in (self.layout.root, *self.layout.local_folders)]
        for folder in sorted(bin_folders_at(paths)):
            yield from checks.check(folder)
        if self.staging.global_links:
            yield from checks.check(self.staging.global_links.bin, is_global=True)

    def _trusts_contents(self, package: Package | None) -> bool:
        return package is not None and "contents" in self.policy.grants_for(package).trust

    def _link_targets(self) -> list[str]:
        """Return the folders that a link may lead into: the install's own, and those that scripts were granted."""
        folders = [*self.layout.staged_folders]
        if self.layout.global_lib:
            folders.append(f"{self.layout.global_lib}/node_modules")
        for source in self.declared:
            if source.type == "directory":
                # One that is yet to be built has no manifest, and the manager links to it all the same.
                folders.append(os.path.realpath(source.place))
        for package in self.scripted:
            for granted in self.policy.grants_for(package).write:
                path = self.layout.places.expand(granted)
                if path:
                    folders.append(os.path.realpath(path))
        return folders

    # What scripts were not shown

    def _check_losses(self, changes: Sequence[Change]) -> Iterator[Finding]:
        """Hold a change to a file that scripts saw empty, or not at all: their version must not replace the user's."""
        replaced = {change.real for change in changes}
        for path in sorted(self.staging.stage.withheld):
            if replaced.isdisjoint([path, *map(str, Path(path).parents)]):
                continue
            short = self.layout.places.short(path)
            package = self.packages.local(self.layout.project) if self.layout.project else None
            message = f"a script would replace or remove {short}, whose content it was not shown"
            yield Finding("stray-write", "hold", message, package, subject=short, grant=grant_for("write", short))

    def _check_packed_blanks(self) -> Iterator[Finding]:
        """Warn where the manager copied a local folder, and so took its secret files as the stage shows them."""
        withheld = sorted(self.staging.stage.withheld)
        if not withheld:
            return
        for folder in sorted(self.packages.unpacked()):
            origin = self._copied_from(folder)
            if origin is None:
                continue
            for path in withheld:
                if is_within(path, origin) and os.path.isfile(self.staging.on_host(folder + path[len(origin) :])):
                    short = self.layout.places.short(path)
                    message = f"is installed with an empty copy of {short}"
                    grant = grant_for("read", short)
                    yield Finding(
                        "blanked-secret", "warn", message, self.packages.at(folder), subject=short, grant=grant
                    )

    def _copied_from(self, folder: str) -> str | None:
        """Return the local folder that the package in `folder` was packed from."""
        planned = self.packages.planned_at(folder)
        if planned and planned.source and planned.source.type == "directory":
            return os.path.realpath(planned.source.place)
        return None


def _by_real_destination(changes: Iterable[Change]) -> Iterator[Change]:
    """Yield each change under the path that the commit's rename would reach."""
    real_folder = cache(os.path.realpath)
    for change in changes:
        folder, name = os.path.split(change.real)
        yield replace(change, real=os.path.join(real_folder(folder), name))


def _may_differ(change: Change) -> bool:
    """Whether it is anything but a file or link that was written anew as it was."""
    arrival = Arrival(change.real, change.staged)
    return arrival.is_only_folder() or arrival.is_change()


def _without_repeats(findings: Iterable[Finding], reported: Iterable[Finding]) -> list[Finding]:
    """Return the first finding about each subject, and no more than anyone would read. One is enough to refuse."""
    seen = {(finding.action, finding.rule, finding.subject) for finding in reported}
    counts: Counter[str] = Counter()
    kept = []
    for finding in findings:
        topic = (finding.action, finding.rule, finding.subject)
        if topic not in seen and counts[finding.action] < _MOST_PER_ACTION:
            seen.add(topic)
            counts[finding.action] += 1
            kept.append(finding)
    return kept
