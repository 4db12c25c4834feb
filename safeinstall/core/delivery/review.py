"""The review of the final set of changes, just before the commit. Nothing is committed that has not been through it."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from safeinstall.core.delivery.entries import EntryChecks
from safeinstall.core.identity.index import PackageIndex
from safeinstall.core.identity.sources import Source
from safeinstall.core.layout import Layout
from safeinstall.core.stage.stage import Change
from safeinstall.core.stage.staging import Staging
from safeinstall.files import is_within
from safeinstall.policy.findings import Finding, Package, grant_for
from safeinstall.policy.model import Policy


@dataclass(frozen=True)
class DeliveryReview:
    """Returns the findings about an install's changes. What one script alone answers for is in `script_changes`."""

    staging: Staging
    layout: Layout
    packages: PackageIndex
    policy: Policy
    declared: Iterable[Source]  # The sources that the project or the command line names.
    scripted: Iterable[Package]  # The packages whose scripts ran.

    def check(self, changes: Sequence[Change]) -> list[Finding]:
        return [*self._check_entries(changes), *self._check_losses(changes), *self._check_packed_blanks()]

    def _check_entries(self, changes: Sequence[Change]) -> Iterator[Finding]:
        links = self.staging.global_links
        global_bin = links.bin if links else None
        checks = EntryChecks(self.staging.stage, self.layout, self.packages, self._link_targets(), global_bin)
        for change in changes:
            for finding in checks.check(change):
                if not self._trusts_contents(finding.package):
                    yield finding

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
