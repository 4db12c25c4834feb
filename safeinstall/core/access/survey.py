"""Looking at the disk, to gather the facts from which a script's plan is made. Nothing is decided or changed here."""

import glob
import os
from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache
from typing import NamedTuple

from safeinstall.checkout import checkouts_around, first_link_in
from safeinstall.core.access.facts import GitFacts, LinkProblem, ProjectFacts, ResolvedPath
from safeinstall.core.access.script import searched_modules
from safeinstall.core.layout import Layout
from safeinstall.core.manifest import read_manifest
from safeinstall.core.readable_manifests import read_manifests
from safeinstall.core.repository import Repository, read_settings
from safeinstall.core.script import Script
from safeinstall.core.stage.git_status import submodule_with_status, with_status
from safeinstall.core.stage.staging import Staging
from safeinstall.core.tree import is_plain_file, is_plain_folder, is_plain_path, walk
from safeinstall.dirs import our_folders
from safeinstall.files import is_within
from safeinstall.policy.model import Deny, Grants
from safeinstall.policy.places import Places

_GIT_POINTERS = ("HEAD", "commondir", "gitdir")
_GIT_HISTORY = ("objects", "refs", "reftable", "packed-refs", "shallow")


class _WorkingTreeView(NamedTuple):
    """The part of the working tree that the project's scripts see in the stage, where they may change it."""

    folders: tuple[str, ...]
    withheld: frozenset[str]

    def shows(self, path: str) -> bool:
        while path and path not in self.withheld:
            if path in self.folders:
                return True
            path = path.rpartition("/")[0]
        return False


class Survey:
    """Gathers the ProjectFacts for each script of an install. The repository is looked at only once."""

    def __init__(self, layout: Layout, staging: Staging, deny: Deny, manager_name: str) -> None:
        self._manager_name = manager_name
        self._layout = layout
        self._staging = staging
        self._deny = deny
        self._our_folders = our_folders()
        self._manifests_for_probes = lru_cache(maxsize=16)(read_manifests)  # They run last, and change nothing.
        self._git_by_view: dict[_WorkingTreeView, tuple[GitFacts, tuple[GitFacts, ...]]] = {}

    def facts_for(
        self, script: Script, grants: Grants, *, checkout: str | None, git_changes: Mapping[str, list[str]]
    ) -> ProjectFacts:
        """Return the project as this script will find it."""
        places = self._layout.places
        reads = _resolve_grants(grants.read, places)
        writes = _resolve_grants(grants.write, places)
        misleading_links = {}
        for grant in (*reads, *writes):
            problem = self._problem_with_link(grant, is_read=grant in reads)
            if problem:
                misleading_links[grant.path] = problem
        modules = self._existing(searched_modules(script, self._layout, checkout))
        own_manifests = self._own_manifests()
        git, submodules = self._git_for_project(writes) if script.is_project else (self._git, ())
        return ProjectFacts(
            layout=self._layout,
            stage_prefix=self._staging.stage.path(""),
            manifest=read_manifest(self._staging.on_host(script.folder)),
            checkout=checkout,
            module_folders=modules,
            own_manifests=own_manifests,
            brings_manager=self._brings_manager(script),
            manifests=self._readable_manifests(script, own_manifests, modules),
            withheld=frozenset(self._staging.stage.withheld),
            git=git,
            submodules=submodules,
            git_changes=git_changes,
            granted_reads=reads,
            granted_writes=writes,
            misleading_links=misleading_links,
            missing_reads=frozenset(read.path for read in reads if not os.path.exists(read.real)),
            denied_reads=self._denied_reads() if reads or grants.exec else (),
            our_folders=self._our_folders,
        )

    def _readable_manifests(self, script: Script, own: tuple[str, ...], modules: frozenset[str]) -> dict[str, bytes]:
        if script.is_project:
            return {}
        if script.is_probe:
            return self._manifests_for_probes(own, modules, self._staging.on_host)
        return read_manifests(own, modules, self._staging.on_host)

    def _brings_manager(self, script: Script) -> bool:
        programs = [f"{folder}/{self._manager_name}" for folder in script.variables.path]
        return any(os.path.lexists(self._staging.on_host(program)) for program in programs)

    def _problem_with_link(self, grant: ResolvedPath, *, is_read: bool) -> LinkProblem | None:
        """Return what is wrong with the checkout's link on the way to a granted path, if it has one."""
        layout = self._layout
        if grant.real == grant.path or layout.project is None or not layout.own_folders:
            return None
        link = first_link_in({*checkouts_around(layout.project), layout.places.git} - {""}, grant.path)
        if link is None:
            return None
        if not layout.is_in_project(link) and not layout.is_in_git_folder(link):
            return "above the project"
        protected = self._staging.protected
        protection = protected.protection_of(grant.real)
        if protection:
            is_told_by_name = protection != "git" and protection == protected.protection_of(grant.path)
            return None if is_told_by_name else "to a protected path"
        # What is read is shown as it is on the disk. What is written goes through the stage, which has no secrets.
        if is_read and layout.is_in_project(grant.real) and self._holds_protected(grant.real):
            return "to a protected path"
        return None

    def _holds_protected(self, folder: str) -> bool:
        protected = self._staging.protected
        return is_plain_folder(folder) and any(protected.protection_of(entry.path) for entry in walk(folder))

    def _existing(self, folders: Iterable[str]) -> frozenset[str]:
        """Return those that are real folders in the stage. Scripts shape it, so no link there is followed."""
        found = set()
        for folder in folders:
            staged = self._staging.on_host(folder)
            if is_plain_folder(staged):
                found.add(folder)
        return frozenset(found)

    def _own_manifests(self) -> tuple[str, ...]:
        layout = self._layout
        folders = [layout.project] if layout.project else []
        if layout.outer_root and layout.root != layout.project:
            folders.append(layout.root)
        paths = [f"{folder}/package.json" for folder in folders]
        return tuple(path for path in paths if is_plain_file(self._staging.on_host(path)))

    def _denied_reads(self) -> tuple[str, ...]:
        paths = []
        for pattern in self._deny.read:
            paths += _matching_paths(pattern, self._layout.places)
        return tuple(paths)

    def _git_for_project(self, writes: Iterable[ResolvedPath]) -> tuple[GitFacts | None, tuple[GitFacts, ...]]:
        """Return the repository and its submodules as the project's own scripts are to find them."""
        layout, git = self._layout, self._git
        if git is None or layout.project is None:
            return git, ()
        folders = (*layout.staged_folders, *(grant.real for grant in writes))
        view = _WorkingTreeView(folders, frozenset(self._staging.stage.withheld))
        if view not in self._git_by_view:
            top = git.repository.top
            submodules = tuple(submodule_with_status(submodule, top, view.shows) for submodule in self._submodules)
            git = with_status(git, layout.project, layout.home, view.shows, self._staging.protected)
            self._git_by_view[view] = (git, submodules)
        return self._git_by_view[view]

    @cached_property
    def _git(self) -> GitFacts | None:
        repository = self._layout.repository
        return _survey_git(repository) if repository else None

    @cached_property
    def _submodules(self) -> tuple[GitFacts, ...]:
        repository = self._layout.repository
        if repository is None:
            return ()
        return tuple(_survey_git(submodule) for submodule in repository.submodules())


def _survey_git(repository: Repository) -> GitFacts:
    pointers = {f"{repository.top}/.git", f"{repository.common}/HEAD"}
    pointers.update(f"{repository.own}/{name}" for name in _GIT_POINTERS)
    index = f"{repository.own}/index"
    history = []
    for name in _GIT_HISTORY:
        path = f"{repository.common}/{name}"
        if os.path.exists(path) and is_plain_path(path):  # A link may lead to any file.
            history.append(ResolvedPath(path, path))
    return GitFacts(
        repository=repository,
        settings=read_settings(repository.config),
        pointers=tuple(path for path in sorted(pointers) if is_plain_file(path)),
        index=index if is_plain_file(index) else None,
        history=tuple(history),
    )


def _resolve_grants(patterns: Iterable[str], places: Places) -> tuple[ResolvedPath, ...]:
    """Return each path that the grants name, outermost first, with the real path that it leads to."""
    paths = set()
    for pattern in patterns:
        if is_within(pattern, ".git") and not places.git:
            continue  # Hook installers must find no repository where there is none.
        paths.update(_matching_paths(pattern, places))
    if places.git in paths:
        paths.update((f"{places.git}/hooks", f"{places.git}/info"))
    if places.git:
        paths -= {places.git, f"{places.git}/config"}  # These two are always stand-ins: see `git`.
    return tuple(ResolvedPath(path, os.path.realpath(path)) for path in sorted(paths))


def _matching_paths(pattern: str, places: Places) -> list[str]:
    """Return the path that a policy's pattern names or, if it has a `*`, those that exist and match."""
    if "*" not in pattern:
        path = places.expand(pattern)
        return [path] if path else []
    # Only the pattern's own `*` is special, not a `[` in it, nor anything in the names of our folders.
    escaped_places = Places(glob.escape(places.project), glob.escape(places.home), glob.escape(places.git))
    wanted = escaped_places.expand(glob.escape(pattern).replace("[*]", "*"))
    return [os.path.normpath(path) for path in glob.glob(wanted, recursive=True, include_hidden=True)]
