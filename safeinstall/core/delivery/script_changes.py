"""The review of what one script changed, made as it ends so that a refusal names it.

It goes by the files, whatever the trace said: a folder that is moved into place brings files that no event names.
Where they may go is for `Destinations` to say, which the final review asks again.
"""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property, partial

from safeinstall.core.access.facts import ProjectFacts
from safeinstall.core.access.plan import AccessPlan
from safeinstall.core.decoys import Decoys
from safeinstall.core.delivery.destinations import Destinations
from safeinstall.core.delivery.entries import TRUST_CONTENTS
from safeinstall.core.delivery.git_settings import GitChanges, GitVerdict, review_git_settings
from safeinstall.core.delivery.gyp_output import may_stay
from safeinstall.core.delivery.notable import NotableChange, notable_among
from safeinstall.core.delivery.routes import Arrival
from safeinstall.core.delivery.stage_paths import first_to_name
from safeinstall.core.file_changes import FileChanges
from safeinstall.core.manifest import bins_of, read_manifest, scripts_named_in
from safeinstall.core.script import Script
from safeinstall.core.tree import is_plain_path
from safeinstall.files import is_within
from safeinstall.policy.findings import NEEDS_VARIABLE, Action, Finding, grant_for
from safeinstall.policy.model import Deny, Grants
from safeinstall.policy.places import Places

_IDENTITY_FIELDS = ("name", "version", "scripts", "gypfile")


@dataclass(frozen=True)
class ScriptReview:
    """Returns the findings about one script's changes. `project` is from before the script ran."""

    script: Script
    grants: Grants
    deny: Deny
    plan: AccessPlan
    project: ProjectFacts
    decoys: Decoys
    destinations: Destinations

    def check(self, changes: FileChanges) -> list[Finding]:
        findings = [*self._check_granted_links(changes), *self._check_destinations(changes)]
        findings += self._check_build_folders(changes)
        findings += self._check_stage_paths(changes)
        trusts_contents = "contents" in self.grants.trust
        if not trusts_contents:
            findings += self._check_leaks(changes)
        if self.script.is_in_modules and changes.kept and not trusts_contents:
            findings += self._check_self_erasing(changes)
        return findings

    def check_git(self, changes: GitChanges) -> GitVerdict:
        """Judge the script's changes to git's settings, once its files are back in the stage."""
        accept_as_huskys = partial(self.destinations.hooks.accept_hooks_path, script=self.script)
        return review_git_settings(changes, self.grants, self.deny, self._places, accept_as_huskys)

    def notable(self, arrivals: list[Arrival]) -> list[NotableChange]:
        notable = notable_among(arrivals, self.destinations, self._places)
        turned_on = self.destinations.hooks.hooks_turned_on_by(self.script)
        if turned_on:
            hooks = tuple(map(self._places.short, turned_on))
            notable.append(NotableChange(".git/config", "hooks-path", "changed", hooks))
        return notable

    def arrivals(self, changes: FileChanges) -> list[Arrival]:
        """Return the script's changes to the user's files, by real destination. Its own package is not the user's."""
        prefix = self.project.stage_prefix
        is_plain_folder = cache(is_plain_path)
        arrivals = []
        for path, on_host in changes.kept.items():
            if self._is_users(path) and is_within(on_host, prefix):
                is_there = is_plain_folder(os.path.dirname(on_host)) and os.path.lexists(on_host)
                arrivals.append(Arrival(on_host[len(prefix) :], on_host if is_there else None))
        return arrivals

    @cached_property
    def _places(self) -> Places:
        return self.project.layout.places

    @property
    def _is_in_working_tree(self) -> bool:
        """Whether the script is the project's or a `file:` folder's, as opposed to a fetched package's."""
        return not self.script.is_in_modules and self.project.checkout is None

    # Destinations

    def _check_granted_links(self, changes: FileChanges) -> Iterator[Finding]:
        for path in changes.now_links:
            short = self._places.short(path)
            yield Finding(
                "escaping-link", "hold", f"replaced {short}, which it was granted, with a link", subject=short
            )

    def _check_destinations(self, changes: FileChanges) -> Iterator[Finding]:
        arrivals = self.arrivals(changes)
        if arrivals and self._is_in_working_tree:
            self.destinations.search_whole_checkout()
        for arrival in arrivals:
            yield from self.destinations.judge(arrival, self.script)

    def _check_build_folders(self, changes: FileChanges) -> Iterator[Finding]:
        """Hold whatever is not gyp's in a folder that was lent for that: it could make a package there."""
        for path, on_host in changes.kept.items():
            folders = [folder for folder in self.script.build_folders if is_within(path, folder)]
            if not folders or not os.path.lexists(on_host) or may_stay(on_host):
                continue
            if self.destinations.is_granted_to(self.script.package, path):
                continue
            subject = self._places.short(folders[0])
            message = f"wrote {self._places.short(path)}, outside its own folder"
            yield Finding("stray-write", "hold", message, subject=subject, grant=grant_for("write", subject))

    def _check_stage_paths(self, changes: FileChanges) -> Iterator[Finding]:
        path = first_to_name(self.project.stage_prefix, changes.kept)
        if path is not None:
            short = self._places.short(path)
            message = f"wrote the path of safeinstall's stage into {short}, where it will lead nowhere"
            yield Finding("stage-path", "warn", message, subject=short)

    def _is_users(self, path: str) -> bool:
        """Whether a path that the script changed is the user's, as opposed to part of the package that was fetched."""
        if self._is_in_working_tree:
            return True
        return any(is_within(path, rule.path) for rule in self.plan.write_grants())

    # Made-up secrets

    def _check_leaks(self, changes: FileChanges) -> Iterator[Finding]:
        damning = {}
        doubtful = {}
        for path, on_host in changes.kept.items():
            # An honest build may log its environment, and the project's own script may want a real token in a file.
            if self.script.is_project or path.endswith(".log"):
                doubtful[path] = on_host
            else:
                damning[path] = on_host
        decoy_files = {stand_in.path for stand_in in self.plan.stand_ins if stand_in.kind == "decoy"}
        for path, on_host in changes.dropped.items():
            if path not in decoy_files:  # One that is edited still has its own secret.
                doubtful[path] = on_host
        yield from self._first_leak(damning, "block")
        yield from self._first_leak(doubtful, "hold")

    def _first_leak(self, files: Mapping[str, str], action: Action) -> Iterator[Finding]:
        for path, on_host in files.items():
            if self.decoys.in_text(path) or self._holds_decoy(on_host):
                short = self._places.short(path)
                message = f"wrote a made-up secret, from its environment or a decoy file, into {short}"
                remedy = NEEDS_VARIABLE if self.script.is_project else ""
                yield Finding("decoy-leak", action, message, subject=short, grant=TRUST_CONTENTS, remedy=remedy)
                return

    def _holds_decoy(self, on_host: str) -> bool:
        return os.path.lexists(on_host) and is_plain_path(os.path.dirname(on_host)) and self.decoys.in_file(on_host)

    # A dependency that covers its tracks

    def _check_self_erasing(self, changes: FileChanges) -> Iterator[Finding]:
        on_host = self.project.on_host(self.script.folder)
        before = self.project.manifest
        after = read_manifest(on_host)
        if any(before.get(field) != after.get(field) for field in _IDENTITY_FIELDS):
            yield _self_erasing("block", "rewrote the name, version or scripts in its own package.json", "package.json")
            return
        # Replacing a bin stub with the real binary is honest.
        for name in sorted(scripts_named_in(self.script.command) - bins_of(before)):
            if f"{self.script.folder}/{name}" in changes.kept and not os.path.lexists(f"{on_host}/{name}"):
                yield _self_erasing("block", f"deleted {name}, its own install script", name)
                return
        if before != after:
            yield _self_erasing("hold", "rewrote its own package.json", "package.json")


def _self_erasing(action: Action, message: str, subject: str) -> Finding:
    return Finding("self-erasing", action, message, subject=subject, grant=TRUST_CONTENTS)
