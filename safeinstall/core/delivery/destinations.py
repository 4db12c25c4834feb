"""The one decision on whether a change may reach the path that it is really bound for.

A file is judged under every name by which a tool would find it: its real path, and each path that leads there through
a link. The review of each script and the final review both ask here.
"""

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Literal

from safeinstall.core.access.grants import DeniedPaths
from safeinstall.core.delivery.guarded import delivery_lists, known_root, lends_name
from safeinstall.core.delivery.hooks.exception import HookException
from safeinstall.core.delivery.in_use import Alias, InUse, find_in_use
from safeinstall.core.delivery.routes import AfterCommit, Arrival
from safeinstall.core.delivery.shared_folders import ungranted_deletion
from safeinstall.core.delivery.trees import WorkingTrees
from safeinstall.core.identity.index import PackageIndex
from safeinstall.core.layout import Layout
from safeinstall.core.manifest import MANIFEST
from safeinstall.core.script import Script
from safeinstall.core.stage.stage import Stage
from safeinstall.core.tree import describe, is_plain_file
from safeinstall.dirs import OUR_PREFIX, POLICY_AND_LOCK, our_folders
from safeinstall.files import is_within
from safeinstall.policy.findings import Finding, Package, grant_for
from safeinstall.policy.model import Deny, Policy

Guard = Literal["denied", "ours", "git", "hook settings", "autorun", "configuration", "link"]

_REASONS: dict[Guard, str] = {
    "denied": "which no grant can allow",
    "ours": "which is safeinstall's own",
    "git": "which git runs or obeys",
    "hook settings": "with new commands for git's hooks",
    "autorun": "which later runs by itself",
    "configuration": "which a tool may take for its configuration",
    "link": "which is a further link to a folder",
}
_BLOCKING_RULES: dict[Guard, str] = {"denied": "denied", "ours": "policy-tampering"}
_BEFORE_DELETING = "With `--ignore` it stays. Only if nothing else needs it, put `--write` in that option's place."
_ENV_EXAMPLES = (".env.example", ".env.sample", ".env.template", ".env.dist")


@dataclass(frozen=True, slots=True)
class _Objection:
    """One reason to guard a real path."""

    guard: Guard
    name: str  # The path under which it is guarded.
    root: str  # The real path that a grant should name.


class Destinations:
    """Judges changes. The checkout is searched only once one needs it, and scripts that can cause that run alone."""

    def __init__(
        self, layout: Layout, policy: Policy, packages: PackageIndex, stage: Stage, managers_files: Collection[str] = ()
    ) -> None:
        self._managers_files = managers_files
        self.hooks = HookException(layout, stage)
        self._layout = layout
        self._policy = policy
        self._packages = packages
        self._stage = stage
        self._searches_whole = False
        self._search = cache(self._search_checkout)
        self._granted_to = cache(self._resolve_grants)

    def search_whole_checkout(self) -> None:
        """Leave no folder out of the search from now on, since a script has had all of a working tree to write."""
        self._searches_whole = True

    @property
    def in_use(self) -> InUse:
        return self._search(self._searches_whole)[0]

    @property
    def trees(self) -> WorkingTrees:
        return self._search(self._searches_whole)[1]

    def _search_checkout(self, whole: bool) -> tuple[InUse, WorkingTrees]:
        in_use = find_in_use(self._layout, self._policy.files, whole=whole)
        return in_use, WorkingTrees(self._layout, in_use)

    # The decision

    def judge(self, arrival: Arrival, script: Script | None) -> list[Finding]:
        """Return what stands against a change by `script`, or with None by the manager or inside a fetched package."""
        return [*self._judge_destination(arrival, script), *self._judge_deletion(arrival, script)]

    def _judge_deletion(self, arrival: Arrival, script: Script | None) -> Iterator[Finding]:
        """Hold the removal of a file that was already in a granted folder outside the project."""
        real = arrival.real
        if script is None or arrival.staged is not None or arrival.is_only_folder():
            return
        if self.trees.top_of(real) or self._layout.is_in_git_folder(real) or self._is_installed_here(real):
            return
        deleted = ungranted_deletion(arrival, self._granted_to(script.package), self._stage.path)
        if deleted is None:
            return
        subject = self._layout.places.short(deleted)
        message = f"deleted {subject}, which was there before, and which other projects may use"
        grant = grant_for("write", subject)
        finding = Finding("shared-delete", "hold", message, subject=subject, grant=grant, remedy=_BEFORE_DELETING)
        yield replace(finding, package=script.package, event=script.event, command=script.command)

    def _is_installed_here(self, real: str) -> bool:
        return any(is_within(real, f"{folder}/node_modules") for folder in self._layout.install_folders)

    def _judge_destination(self, arrival: Arrival, script: Script | None) -> list[Finding]:
        objections = list(self._objections_to(arrival, script))
        if not objections or not arrival.is_change():
            return []
        blocking = [objection for objection in objections if objection.guard in _BLOCKING_RULES]
        if blocking:
            return [self._finding(blocking[0], arrival, script)]
        if arrival.is_only_folder():
            return []  # It counts by what is in it.
        if script and self.hooks.covers_file(arrival, script):
            return []
        package = self._answerable(script)
        ungranted: dict[str, _Objection] = {}
        for objection in objections:
            if not self._is_granted(objection, arrival.real, package):
                ungranted.setdefault(objection.root, objection)
        return [self._finding(objection, arrival, script) for objection in ungranted.values()]

    def judge_behind_link(self, arrival: Arrival, script: Script | None, after: AfterCommit) -> Iterator[Finding]:
        """Yield what stands against making, changing or removing a link to a folder, for the files that it names."""
        real = arrival.real
        if not (arrival.is_link() or os.path.islink(real)) or not arrival.is_change():
            return
        names = [alias.path for alias in self.in_use.links.aliases_of(real) if not self.trees.is_installed(alias.path)]
        if not names:
            return
        for below, leads_on in self._files_behind(arrival, after):
            for name in names:
                objection = self._by_real_name(name + below)
                if objection is None and leads_on:  # A chain of links can give a file any number of names.
                    objection = _Objection("link", name + below, real)
                if objection is None:
                    continue
                objection = replace(objection, root=real)
                if objection.guard == "ours" or not self._is_granted(objection, real, self._answerable(script)):
                    yield self._finding(objection, arrival, script)

    def _files_behind(self, link: Arrival, after: AfterCommit) -> Iterator[tuple[str, bool]]:
        """Yield the end of the path of each file that the link leads to, now or after the commit.

        With each comes whether it is itself a link to a folder.
        """
        is_replacement = os.path.lexists(link.real)
        for view in (AfterCommit([]), after):
            folder = view.follow(link.real).destination
            if self.trees.top_of(folder) is None or folder == link.real:
                continue
            for below in view.files_below(folder):
                if folder + below == link.real or not lends_name(link.real, folder, below):
                    continue
                # A second name for what is guarded where it lies changes nothing, unless that name was another's.
                leads_on = view.is_link_to_folder(folder + below)
                if is_replacement or leads_on or not self._by_real_name(folder + below):
                    yield below, leads_on

    def is_of_no_concern(self, real: str) -> bool:
        """Whether it is installed in a node_modules, and nothing that is in use lies at, above or below it."""
        if not self.trees.is_installed(real):
            return False
        in_use = self.in_use
        for routes in (in_use.policies, in_use.git, self.hooks.new_hooks, in_use.links.routes):
            if real in routes.steps or routes.root_of(real):
                return False
        return True

    def is_hook(self, real: str) -> bool:
        """Whether it has the name of one of git's hooks, and lies where git looks for those."""
        if not delivery_lists().git_hooks.has_file(real):
            return False
        return bool(self.in_use.git.root_of(real) or self.hooks.new_hooks.root_of(real))

    # Reasons to guard a path

    def _objections_to(self, arrival: Arrival, script: Script | None) -> Iterator[_Objection]:
        real = arrival.real
        in_use = self.in_use
        # Making a folder on the way to a guarded path does no harm. A link there would take the path elsewhere.
        if real in in_use.policies.steps and not arrival.is_only_folder():
            yield _Objection("ours", real, real)
        obeyed_by_git = (in_use.git, self.hooks.new_hooks)
        if any(real in routes.steps for routes in obeyed_by_git) and not arrival.is_only_folder():
            yield _Objection("git", real, real)
        if script and self.hooks.changes_settings(arrival):
            yield _Objection("hook settings", real, real)
        if script and f"/node_modules/{OUR_PREFIX}" in real and arrival.staged:
            yield _Objection("ours", real, real)

        for alias in in_use.links.aliases_of(real):
            if self._is_denied(alias.path, script):
                yield _Objection("denied", alias.path, real)
            if in_use.policies.root_of(alias.path):
                yield _Objection("ours", alias.path, real)
            git_root = in_use.git.root_of(alias.path) or self.hooks.new_hooks.root_of(alias.path)
            if git_root:
                yield _Objection("git", alias.path, self._real_root(git_root, alias, real))
            objection = self._by_name(alias, real)
            if objection and not _is_copy_of_example(objection, arrival) and not self._is_managers(objection, script):
                yield objection

    def _is_managers(self, objection: _Objection, script: Script | None) -> bool:
        """Whether the manager has changed a file of its own, which has only the shape of configuration."""
        if script or objection.guard != "configuration":
            return False
        return any(is_within(objection.name, path) for path in self._managers_files)

    def _is_denied(self, path: str, script: Script | None) -> bool:
        """Whether no grant can open it. That binds scripts, and leaves the manager the files that are its job."""
        if not self._denied.is_unwritable(path):
            return False
        if script:
            return True
        if self.trees.top_of(path) is None or self.trees.is_installed(path):
            return False
        return os.path.basename(path) != MANIFEST and not delivery_lists().lockfiles.has_file(path)

    def _by_real_name(self, real: str) -> _Objection | None:
        return self._by_name(Alias(real, len(real)), real)

    def _by_name(self, alias: Alias, real: str) -> _Objection | None:
        path = alias.path
        if os.path.basename(path) in POLICY_AND_LOCK and not self.trees.is_installed(path):
            return _Objection("ours", path, real)
        top = self.trees.top_of(path)
        if top is None or path == top:
            return None  # Only a grant reaches there.
        known = known_root(path[len(top) :])
        if known:
            return _Objection("autorun", path, self._real_root(top + known, alias, real))
        shaped = self.trees.configuration_root(path, top)
        # Below a link of the user's, shapes count under the real name: a link to build output leaves it build output.
        if shaped and (path == real or len(path) - len(shaped) >= alias.shared):
            return _Objection("configuration", path, self._real_root(shaped, alias, real))
        return None

    def _real_root(self, guarded: str, alias: Alias, real: str) -> str:
        """Return the part of `real` that stands for `guarded`, which is a part of the alias."""
        below = min(len(alias.path) - len(guarded), alias.shared)
        root = real[: len(real) - below]
        is_too_wide = is_within(self._layout.root, root) or is_within(self._layout.home, root)
        return real if is_too_wide else root

    @cached_property
    def _denied(self) -> DeniedPaths:
        """The denied paths, each as it is written and as it is really reached."""
        deny = self._policy.deny
        patterns = [*deny.read, *deny.write]
        for pattern in (*deny.read, *deny.write):
            plain, star, rest = pattern.partition("*")
            folder, slash, start = plain.rpartition("/") if star else (plain, "", "")
            written = self._layout.places.expand(folder)
            if folder and written:
                patterns.append(os.path.realpath(written) + slash + start + star + rest)
        return DeniedPaths(self._layout.places, Deny(write=tuple(patterns)), our_folders())

    # Grants

    def _answerable(self, script: Script | None) -> Package | None:
        """Return whose grants count. The project answers for what the manager does with its links."""
        if script:
            return script.package
        return self._packages.local(self._layout.project) if self._layout.project else None

    def _resolve_grants(self, package: Package) -> list[str]:
        """Return each path that the package may write, as it is written and as it is really reached."""
        paths = []
        for granted in self._policy.grants_for(package).write:
            path = self._layout.places.expand(granted)
            if path:
                paths += [path, os.path.realpath(path)]
        return paths

    def is_granted_to(self, package: Package, path: str) -> bool:
        """Whether the policy itself lets the package write there, whatever its script was lent."""
        return any(is_within(path, granted) for granted in self._granted_to(package))

    def _is_granted(self, objection: _Objection, real: str, package: Package | None) -> bool:
        """Whether a grant covers the change, and whoever made it could tell that it would."""
        for granted in self._granted_to(package) if package else ():
            covers_name = is_within(objection.name, granted)
            if covers_name and objection.guard != "git":
                return True
            if not covers_name and not is_within(real, granted):
                continue
            # A grant of `tools` does not say that git's hooks are there, or that `.vscode` leads there.
            if is_within(granted, objection.root) or known_root(f"/{os.path.basename(granted)}"):
                return True
        return False

    # Findings

    def _finding(self, objection: _Objection, arrival: Arrival, script: Script | None) -> Finding:
        short = self._layout.places.short
        what = short(arrival.real)
        if objection.name != arrival.real:
            what += f", and so {short(objection.name)}"
        if script:
            did = "wrote" if arrival.staged else "removed"
        else:
            did = "the install would write" if arrival.staged else "the install would remove"
        message = f"{did} {what}, {_REASONS[objection.guard]}"
        subject = short(objection.root)
        if objection.guard in _BLOCKING_RULES:
            finding = Finding(_BLOCKING_RULES[objection.guard], "block", message, subject=subject)
        else:
            finding = Finding("persistence", "hold", message, subject=subject, grant=grant_for("write", subject))
        if script:
            return replace(finding, package=script.package, event=script.event, command=script.command)
        if finding.action == "block":
            return replace(finding, package=self._packages.owner(arrival.real))
        return replace(finding, package=self._answerable(None))


def _is_copy_of_example(objection: _Objection, arrival: Arrival) -> bool:
    """Whether it is a new `.env` with just what the user's example beside it has."""
    folder, name = os.path.split(arrival.real)
    if name not in (".env", ".env.local") or objection.root != arrival.real or objection.name != arrival.real:
        return False
    if arrival.staged is None or os.path.lexists(arrival.real) or not is_plain_file(arrival.staged):
        return False
    content = describe(arrival.staged)
    return any(describe(f"{folder}/{example}") == content for example in _ENV_EXAMPLES)
