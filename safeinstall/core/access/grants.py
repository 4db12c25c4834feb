"""What `read` and `write` grants add to a script's plan, and what no grant can open."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from safeinstall.core.access.facts import ProjectFacts, ResolvedPath
from safeinstall.core.access.plan import GrantedPath, PathRule, PlanDraft
from safeinstall.core.delivery.guarded import autorun_patterns, delivery_lists
from safeinstall.core.layout import Layout, is_system
from safeinstall.core.script import Script
from safeinstall.errors import PolicyError
from safeinstall.files import is_within
from safeinstall.policy.findings import Package
from safeinstall.policy.knowledge import knowledge
from safeinstall.policy.model import Deny, Grants
from safeinstall.policy.places import Patterns, Places


@dataclass(frozen=True)
class DeniedPaths:
    """What no grant reaches: the policy's `deny` lists, and safeinstall's own folders."""

    places: Places
    deny: Deny
    our_folders: Sequence[str]

    def is_unreadable(self, path: str) -> bool:
        return path in self._denied_reads or any(is_within(path, folder) for folder in self.our_folders)

    def is_unwritable(self, path: str) -> bool:
        return self.is_unreadable(path) or path in self._denied_writes

    @cached_property
    def _denied_reads(self) -> Patterns:
        return self.places.patterns(self.deny.read)

    @cached_property
    def _denied_writes(self) -> Patterns:
        return self.places.patterns(self.deny.write)


def grants_in_force(script: Script, granted: Grants, layout: Layout) -> Grants:
    """Return the grants that apply to this script, given those of its package."""
    if script.is_probe:
        # A probe only looks. What its package may reach or write, it may try without being held.
        offline = granted.offline or bool(granted.hosts)
        return replace(granted, hosts=(), write=(), offline=offline, ignore=granted.ignore + granted.write)
    reads = list(script.lent_reads)
    writes = [*script.build_folders, *script.lent_writes]
    if script.hooks:
        reads += script.hooks.reads
        writes += script.hooks.writes
    repository = layout.repository
    if script.is_project and repository and repository.top != layout.project:
        # A project in a subfolder may keep its hooks at the top of the repository.
        writes.append(f"{repository.top}/.husky/_")
    places = layout.places
    return replace(
        granted, read=granted.read + _as_grants(reads, places), write=granted.write + _as_grants(writes, places)
    )


def _as_grants(paths: Sequence[str], places: Places) -> tuple[str, ...]:
    """Return real paths as a policy would spell them, so that the behaviour lock is the same in every clone."""
    spellings = []
    for path in paths:
        short = places.short(path)
        spellings.append(short if places.expand(short) == path else path)  # A folder may be called `~`.
    return tuple(spellings)


def may_write_elsewhere(package: Package, folder: str, grants: Grants) -> bool:
    """Whether a script may write more than its own unpacked package. If so, it must have the stage to itself."""
    if package.source == "project" or "/node_modules/" not in folder:
        return True
    return bool(grants.write) or package.key in delivery_lists().hook_installers


def add_write_grants(
    draft: PlanDraft,
    project: ProjectFacts,
    denied: DeniedPaths,
    *,
    own_folder: str,
    modules: Collection[str],
    ignored: Sequence[str] = (),
) -> None:
    """Make each granted path writable, through the stage. `modules` are the node_modules that the script sees."""
    for wanted in project.granted_writes:
        _refuse_misleading_link(wanted, project, denied)
        if denied.is_unwritable(wanted.path) or denied.is_unwritable(wanted.real):
            continue
        if _is_writable_already(draft, wanted.path, own_folder):
            continue
        is_in_modules = any(is_within(wanted.path, folder) for folder in modules)
        if not is_in_modules:
            _refuse_covering(draft, wanted.path, denied.places)
        real = wanted.path if is_in_modules else wanted.real
        _refuse_overlap(draft, wanted.path, real, denied.places)
        parent = os.path.dirname(wanted.path)
        if draft.around(wanted.path) is None and not is_system(parent):
            draft.add_throwaway(parent)
        granted = GrantedPath(
            real,
            is_in_modules=is_in_modules,
            is_replaceable=draft.is_throwaway(wanted.path),
            kept_out=_ignored_within(wanted, ignored, project.layout),
        )
        draft.add(PathRule(wanted.path, "writable", project.on_host(real), granted))
        if is_in_modules and os.path.basename(wanted.path).startswith("@"):
            _uncover_packages_in(draft, wanted.path, project)


def _uncover_packages_in(draft: PlanDraft, scope: str, project: ProjectFacts) -> None:
    """Drop the read-only mounts of the packages in a granted scope, which would lie over the grant."""
    for path, rule in list(draft.rules.items()):
        is_shown_package = rule.access == "readable" and rule.source == project.on_host(path)
        if is_shown_package and os.path.dirname(path) == scope:
            del draft.rules[path]


def _ignored_within(granted: ResolvedPath, ignored: Sequence[str], layout: Layout) -> tuple[str, ...]:
    """Return the real paths that `ignore` names inside a granted folder outside the project."""
    if layout.is_in_project(granted.real) or layout.is_in_git_folder(granted.real):
        return ()
    paths = []
    for path in map(layout.places.expand, ignored):
        for folder in granted:
            if path != folder and is_within(path, folder):
                paths.append(granted.real + path.removeprefix(folder))
    return tuple(dict.fromkeys(paths))


def add_read_grants(draft: PlanDraft, project: ProjectFacts, denied: DeniedPaths, hidden: Collection[str]) -> None:
    """Make each granted path readable, as it is on the user's disk."""
    for wanted in project.granted_reads:
        _refuse_misleading_link(wanted, project, denied)
        if wanted.path in project.missing_reads or denied.is_unreadable(wanted.path):
            continue
        if wanted.path in hidden or wanted.real in hidden:
            continue
        around = draft.around(wanted.path)
        if around and around.access != "throwaway":
            continue
        if is_system(wanted.path) and holds_any(wanted, [*hidden, *draft.rules]):
            continue  # It could be shown only in part, and the sandbox needs all of it.
        is_throwaway_folder = around is not None and around.path == wanted.path  # Such as /tmp, or the home.
        granted = GrantedPath(wanted.real, is_throwaway=is_throwaway_folder)
        draft.add(PathRule(wanted.path, "readable", wanted.real, granted))


def holds_any(folder: ResolvedPath, paths: Collection[str]) -> bool:
    """Whether one of `paths` lies in the folder, by either of its names."""
    return any(is_within(path, folder.path) or is_within(path, folder.real) for path in paths)


def _is_writable_already(draft: PlanDraft, path: str, own_folder: str) -> bool:
    around = draft.around(path)
    if around and around.path == own_folder:
        return True
    return any(rule.granted and is_within(path, rule.path) for rule in draft.rules.values())


def _refuse_covering(draft: PlanDraft, path: str, places: Places) -> None:
    for needed in (places.home, *draft.rules):
        if is_within(needed, path):
            raise PolicyError(
                f"The write grant {places.short(path)} covers {needed}, which cannot be handed over whole.",
                "Grant the paths that the script needs.",
            )


def _refuse_overlap(draft: PlanDraft, path: str, real: str, places: Places) -> None:
    for rule in draft.rules.values():
        if rule.granted and (is_within(real, rule.granted.real) or is_within(rule.granted.real, real)):
            raise PolicyError(
                f"{places.short(path)} is granted, but leads into another granted path.", "Keep one of the two grants."
            )


def _refuse_misleading_link(wanted: ResolvedPath, project: ProjectFacts, denied: DeniedPaths) -> None:
    """A link may be the user's, as a cache on another disk is. It may also be a repository's or a script's."""
    if wanted.real == wanted.path:
        return
    problem = _problem_with_link(wanted, project, denied)
    if problem:
        short = denied.places.short
        raise PolicyError(
            f"{short(wanted.path)} is granted, but is reached through a link that {problem}.",
            f"Remove the link or the grant. If you mean it, grant {short(wanted.real)} itself.",
        )


def _problem_with_link(link: ResolvedPath, project: ProjectFacts, denied: DeniedPaths) -> str | None:
    places = denied.places
    project_folders = [folder for folder in (places.project, places.git) if folder]
    starts_inside = any(is_within(link.path, folder) for folder in project_folders)
    ends_inside = any(is_within(link.real, folder) for folder in project_folders)
    if starts_inside and not ends_inside and places.project != places.home:
        return "leaves the project"
    ends_above = any(is_within(folder, link.real) for folder in (*project_folders, places.home))
    if ends_above or (ends_inside and not starts_inside):
        return "leads to the project or the home folder"
    sensitive = _sensitive_paths(places, in_project=ends_inside)
    starts_in_git_folder = bool(places.git) and is_within(link.path, places.git)
    is_told_by_name = link.path in sensitive and not starts_in_git_folder
    is_protected = denied.is_unreadable(link.real) or project.misleading_links.get(link.path) == "to a protected path"
    if is_protected or (link.real in sensitive and not is_told_by_name):
        return "leads to a secret, a denied path or something that runs by itself"
    if link.path in project.misleading_links:
        return "the repository around the project has chosen"
    return None


def _sensitive_paths(places: Places, *, in_project: bool) -> Patterns:
    known = knowledge()
    everywhere = [*known.settings_with_tokens, "safeinstall.*", ".git"]
    if in_project:
        return places.patterns([*everywhere, *autorun_patterns()])
    return places.patterns([*everywhere, *known.credentials, *known.startup])
