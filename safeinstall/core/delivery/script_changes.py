"""The review of what one script changed, made as it ends so that a refusal names it.

It goes by the files, whatever the trace said: a folder that is moved into place brings files that no event names.
"""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from safeinstall.core.access.facts import ProjectFacts
from safeinstall.core.access.grants import DeniedPaths
from safeinstall.core.access.plan import AccessPlan
from safeinstall.core.access.script import own_folder
from safeinstall.core.decoys import Decoys
from safeinstall.core.delivery.entries import TRUST_CONTENTS
from safeinstall.core.delivery.guarded import GuardedFiles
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

    def check(self, changes: FileChanges) -> list[Finding]:
        findings = [*self._check_granted_links(changes), *self._check_denied(changes), *self._check_ours(changes)]
        trusts_contents = "contents" in self.grants.trust
        if not trusts_contents:
            findings += self._check_leaks(changes)
        if self.script.is_in_modules and changes.kept and not trusts_contents:
            findings += self._check_self_erasing(changes)
        if self._is_in_working_tree:
            findings += self._check_working_tree(changes)
        return findings

    @cached_property
    def _places(self) -> Places:
        return self.project.layout.places

    @property
    def _is_in_working_tree(self) -> bool:
        """Whether the script is the project's or a `file:` folder's, as opposed to a fetched package's."""
        return not self.script.is_in_modules and self.project.checkout is None

    # Grants

    def _check_granted_links(self, changes: FileChanges) -> Iterator[Finding]:
        for path in changes.now_links:
            short = self._places.short(path)
            yield Finding(
                "escaping-link", "hold", f"replaced {short}, which it was granted, with a link", subject=short
            )

    def _check_denied(self, changes: FileChanges) -> Iterator[Finding]:
        """Block the first change to a path of the user's that no grant can open."""
        denied = DeniedPaths(self._places, self.deny, self.project.our_folders)
        for path in changes.kept:
            if self._is_users(path) and denied.is_unwritable(path):
                short = self._places.short(path)
                yield Finding("denied", "block", f"changed {short}, which no grant can allow", subject=short)
                return

    def _is_users(self, path: str) -> bool:
        """Whether a path that the script changed is the user's, as opposed to part of the package that was fetched."""
        if self._is_in_working_tree:
            return True
        return any(is_within(path, rule.path) for rule in self.plan.write_grants())

    def _check_ours(self, changes: FileChanges) -> Iterator[Finding]:
        """Block each change to safeinstall's own files, whoever made it and whatever was granted."""
        guarded = GuardedFiles(self._places)
        for path in changes.kept:
            if guarded.is_ours(path):
                short = self._places.short(path)
                yield Finding("policy-tampering", "block", f"wrote {short}, which is safeinstall's own", subject=short)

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
        yield from self._first_leak(damning, "block")
        yield from self._first_leak(doubtful | changes.dropped, "hold")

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

    # The project, or a `file:` folder

    def _check_working_tree(self, changes: FileChanges) -> Iterator[Finding]:
        places = self._places
        folder = own_folder(self.script, self.project.layout)
        granted = places.patterns(self.grants.write)
        # A `file:` folder is someone's working tree too, with the same files that run by themselves.
        tree = places if self.script.is_project else Places(folder, places.home)
        in_tree = GuardedFiles(tree)
        for path in changes.kept:
            if not is_within(path, folder) or path in granted:
                continue
            if in_tree.runs_by_itself(path):
                subject = places.short(_path_to_grant(path, in_tree, tree.project))
                message = f"wrote {places.short(path)}, which later runs by itself"
                yield Finding("persistence", "hold", message, subject=subject, grant=grant_for("write", subject))


def _self_erasing(action: Action, message: str, subject: str) -> Finding:
    return Finding("self-erasing", action, message, subject=subject, grant=TRUST_CONTENTS)


def _path_to_grant(path: str, guarded: GuardedFiles, top: str) -> str:
    """Return the narrow path that a grant for this file should name."""
    listed = guarded.autorun.root_of(path)
    if listed:
        return listed
    parent = os.path.dirname(path)
    return path if parent == top else parent
