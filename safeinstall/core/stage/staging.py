"""Getting the real files that an install needs into the stage."""

import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from safeinstall.core.access.plan import PathRule
from safeinstall.core.identity.index import PackageIndex
from safeinstall.core.identity.sources import Source
from safeinstall.core.layout import Layout
from safeinstall.core.protected import ProtectedPaths, unfit_link
from safeinstall.core.stage.global_links import GlobalLinks
from safeinstall.core.stage.modules import Modules
from safeinstall.core.stage.stage import Stage, Treatment
from safeinstall.core.tree import is_folder, is_plain_folder, is_plain_path
from safeinstall.dirs import MACHINE_POLICY, USER_POLICY, config_dir
from safeinstall.files import is_in_modules, is_within
from safeinstall.links import links_on_the_way
from safeinstall.policy.knowledge import knowledge
from safeinstall.policy.model import Policy

if TYPE_CHECKING:
    from safeinstall.core.stage.project_for_scripts import ProjectForScripts


@dataclass(frozen=True)
class ManagerFiles:
    """The user's files that the package manager reads or writes for one command."""

    manifest_names: tuple[str, ...]  # What it looks for in each local package, lockfiles included.
    beside_manifests: Mapping[str, Sequence[str]]  # By local package, the further files that its manifest names.
    with_modules: frozenset[str]  # The folders whose node_modules it reads.
    local_sources: tuple[Source, ...]  # Tarballs and folders, by the path that names them.
    cwd: str
    global_prefix: str
    starts_empty: bool  # It empties the project's node_modules first, so there is no use in staging those.
    edits_modules: bool  # It changes installed files in place.
    runs_project_scripts: bool  # A guess, which only costs time if it is wrong.
    local_repositories: tuple[str, ...] = ()  # The paths of the git dependencies that are on this machine.
    chosen: tuple[str, ...] = ()  # The real paths that the user named, as opposed to the project.
    with_tokens: tuple[str, ...] = ()  # Its files of settings, which may lie in the project under any name.
    own_files: tuple[str, ...] = ()  # The real paths of its state and settings in the project, which it may change.


class Staging:
    """Manifests first, so that the manager can start; node_modules while it does; sources if a script needs them."""

    def __init__(
        self,
        stage: Stage,
        layout: Layout,
        files: ManagerFiles,
        policy: Policy,
        packages: PackageIndex,
        *,
        may_overlay: bool = False,
    ) -> None:
        self.stage = stage
        self._may_overlay = may_overlay
        self._project_for_scripts: ProjectForScripts | None = None
        self.global_links = GlobalLinks(stage, files.global_prefix) if layout.global_lib else None
        self.own_folders = layout.own_folders
        self.local_folders = layout.local_folders  # Those of the user's own install, whose manifests are staged.
        self._layout = layout
        self._files = files
        self._policy = policy
        self._packages = packages
        self._modules: list[Modules] = []
        self.left_out: set[str] = set()  # Granted paths that start empty, in a trial that is never committed.
        self._lock = threading.Lock()

    def on_host(self, path: str) -> str:
        """Return where the files are that a sandbox sees at `path`. A git checkout is not in the stage."""
        if self._packages.checkout_of(path):
            return path
        return self.stage.path(path)

    def locate(self, path: str) -> str:
        """The same for the project's own scripts, which see a real file wherever the stage does not answer."""
        if self._layout.is_in_project(path):
            return self.stage.locate(path)
        return self.on_host(path)

    # What the manager needs to start

    def add_manifests(self) -> list[PathRule]:
        """Stage what the manager reads first, and return the rules that show the stage to it."""
        self._refuse_protected_packages()
        rules = []
        for folder in self._layout.staged_folders:
            self.stage.add_root(folder)
            rules.append(PathRule(folder, "writable", self.stage.path(folder)))
        for folder in dict.fromkeys([*self._layout.staged_folders, *sorted(self._files.beside_manifests)]):
            if not self._comes_with_modules(folder):
                self._add_package(folder)
        for path in self._files.own_files:  # It may be about to make one, in a folder that the project has.
            if is_plain_folder(os.path.dirname(path)):
                self.stage.add_folder(os.path.dirname(path))
        rules += self._add_global()
        for source in self._files.local_sources:
            rules += self._add_local_source(source)
        cwd = self._files.cwd
        if self._is_staged(cwd) and not is_in_modules(cwd):
            self.stage.add_folder(cwd)
        return rules

    def _refuse_protected_packages(self) -> None:
        files = self._files
        named = {*self._layout.staged_folders, *files.beside_manifests, *files.local_repositories}
        named.update(source.place for source in files.local_sources)
        named.discard(self._layout.root)
        for path in sorted(named):
            self.protected.check_source(path)

    def _add_package(self, folder: str) -> None:
        for name in self._files.manifest_names:
            self._add_manifest(f"{folder}/{name}")
        for name in self._files.beside_manifests.get(folder, ()):
            self._add_named_file(folder, name)
        if folder in self._files.with_modules:
            self._add_modules(f"{folder}/node_modules")

    def _add_named_file(self, folder: str, name: str) -> None:
        """Stage what a field of the manifest names, if the package's sources would show it too."""
        if "\0" in name:
            return
        path = os.path.normpath(f"{folder}/{name}")
        if not is_within(path, folder) or is_within(path, f"{folder}/node_modules"):
            return
        self._add_like_a_source(path)
        if os.path.islink(path) and os.path.isfile(path):  # The manager makes a bin executable through its link.
            for step in (*links_on_the_way(path), os.path.realpath(path)):
                if self._is_staged(step) and not is_in_modules(step):
                    self._add_like_a_source(step)

    def _add_like_a_source(self, path: str) -> None:
        parent = os.path.dirname(path)
        is_hidden_by_parent = self.protected.protection_of(parent) and self.protected.protection_of(path)
        if is_plain_path(parent) and not is_hidden_by_parent:
            self.stage.add(path, self.treatment_of)

    def _add_manifest(self, path: str) -> None:
        if os.path.islink(path):
            self._add_linked_manifest(path)
        elif is_folder(path):
            self.stage.add(path, self.treatment_of)
        else:
            self.stage.add(path)

    def _add_linked_manifest(self, path: str) -> None:
        """Stage the file that a manifest is a link to. The manager and scripts can then read and overwrite it."""
        if not os.path.isfile(path):
            return
        target = self.protected.check_link(path)
        target_name = os.path.basename(target)
        if target_name != os.path.basename(path):
            is_beside_it = is_within(target, os.path.dirname(path))
            may_be_any_name = self._policy.trust_project or target_name in self._files.manifest_names
            if not is_beside_it or not may_be_any_name:
                raise unfit_link(path, "the package manager would read and overwrite")
        unwritable = self._layout.places.patterns(self._policy.deny.write)
        if target in unwritable and path not in unwritable:
            raise unfit_link(path, "the policy denies")
        self.stage.add_through_link(path)

    def _add_modules(self, path: str) -> None:
        modules = self.stage.add_modules(path)
        if modules:
            self._modules.append(modules)

    def _add_global(self) -> list[PathRule]:
        if self.global_links is None:
            return []
        modules = f"{self._layout.global_lib}/node_modules"
        self._add_modules(modules)
        self.stage.add_root(modules)
        return [PathRule(modules, "writable", self.stage.path(modules)), *self.global_links.add_folders()]

    def _add_local_source(self, source: Source) -> list[PathRule]:
        """Make a tarball or folder reachable by its path as written, which is what the manager follows."""
        written = source.place
        real = os.path.realpath(written)
        is_tarball = source.type == "file" and os.path.isfile(real)
        if not self._is_staged(written):
            if is_tarball:
                return [PathRule(written, "readable", real)]
            if source.type == "directory" and real != written and real in self._layout.local_folders:
                return [PathRule(written, "writable", self.stage.path(real))]
            return []
        if real == written:
            if is_tarball and not self._comes_with_modules(real):
                self.stage.add(real)
            return []
        for link in links_on_the_way(written):
            if self._is_staged(link) and not self._comes_with_modules(link):
                self.stage.add(link)
        return [PathRule(real, "readable", real)] if is_tarball else []

    def make_room(self, host_paths: Iterable[str], *, covered: Iterable[str] = ()) -> None:
        """Stage a place for each of the host's paths that is shown over the stage, so that it counts as no change.

        Our cache or the toolchain may lie in the project. The `covered` ones are folders, even if there is none yet.
        """
        folders = set(covered)
        for path in (*host_paths, *sorted(folders)):
            if not self._is_staged(path) or not is_plain_path(path):
                continue
            if self._comes_with_modules(path):
                continue
            if os.path.isdir(path) or (path in folders and not os.path.lexists(path)):
                self.stage.add_folder(path)
            else:
                self.stage.add(path, self.treatment_of)

    def _is_staged(self, path: str) -> bool:
        return any(is_within(path, folder) for folder in self._layout.staged_folders)

    # node_modules

    def _comes_with_modules(self, path: str) -> bool:
        return any(is_within(path, modules.real) for modules in self._modules)

    def prefer_sketches(self) -> None:
        """Start each node_modules as a sketch, unless a local dependency lies in one: a sketch would lack it."""
        local = [*self._files.beside_manifests, *(source.place for source in self._files.local_sources)]
        if not any(self._comes_with_modules(path) for path in local):
            self.stage.prefer_sketches(self._files.manifest_names)

    def fill_modules(self, *, from_nothing: bool) -> None:
        """Bring the installed packages in. With `from_nothing`, those of the project itself stay out."""
        # With no overlay, the project's scripts write the stage itself. Copying at once is quicker than linking first.
        needs_copies = self._expects_project_script and not self.project_for_scripts().is_overlaid
        private = self._files.edits_modules or needs_copies
        starts_empty = from_nothing or self._files.starts_empty
        for modules in self._modules:
            is_own = os.path.dirname(modules.real) in self._layout.own_folders
            modules.fill(empty=starts_empty and is_own, private=private)
        cwd = self._files.cwd
        if is_in_modules(cwd) and is_within(cwd, self._layout.root):
            os.makedirs(self.stage.path(cwd), exist_ok=True)

    # Sources

    @property
    def _expects_project_script(self) -> bool:
        return self._files.runs_project_scripts and not self._policy.project.skip and self._layout.project is not None

    def project_for_scripts(self) -> "ProjectForScripts":
        from safeinstall.core.stage.project_for_scripts import ProjectForScripts

        assert self._layout.project
        with self._lock:
            if self._project_for_scripts is None:
                self._project_for_scripts = ProjectForScripts(
                    self.stage,
                    self._layout.project,
                    self.treatment_of,
                    self.protected.is_plain_source,
                    may_overlay=self._may_overlay,
                )
            return self._project_for_scripts

    def survey_sources_early(self) -> None:
        """If a script of the project's is likely to run, look for its secrets while the manager is busy."""
        if self._expects_project_script:
            self.project_for_scripts().survey_early()

    def add_sources(self, folder: str) -> None:
        """Copy all of a local package in, less its secrets."""
        with self._lock:
            if not self.stage.answers_for(folder):
                self.stage.add(folder, self.treatment_of)

    def treatment_of(self, path: str) -> Treatment:
        """Return what becomes of one of the project's files on its way into the stage."""
        if path == self.stage.folder or self._layout.is_in_git_folder(path):
            return "omit"
        protection = self.protected.protection_of(path)
        if protection == "ours" or (protection == "git" and not self._is_git_pointer(path)):
            return "omit"
        if protection in ("denied", "secret") or self.protected.is_denied(path):
            return "blank"
        return "copy"

    def _is_git_pointer(self, path: str) -> bool:
        """Whether it is the `.git` file of a worktree or submodule, which only says where the git folder is."""
        is_named_so = path.endswith("/.git") and not os.path.isdir(path)
        return is_named_so and self.protected.protection_of(os.path.dirname(path)) is None

    @cached_property
    def protected(self) -> ProtectedPaths:
        """What no name or link of this project may lead to."""
        layout = self._layout
        local_grants = {}
        links = {}
        for folder in layout.local_folders:
            package = self._packages.local(folder)
            if package and package.source != "project":
                local_grants[folder] = self._policy.grants_for(package)
            links.update(_links_in(folder))
        chosen = {layout.root, layout.project or layout.root, *self._files.chosen}
        return ProtectedPaths(
            layout.places,
            self._policy,
            chosen=chosen,
            local_grants=local_grants,
            links=links,
            with_tokens=self._files_with_tokens(),
        )

    def _files_with_tokens(self) -> frozenset[str]:
        """Return where the user's settings really are. A link or a variable can put them in the project."""
        paths = list(self._files.with_tokens)
        for pattern in knowledge().settings_with_tokens:
            if pattern.startswith("~"):
                paths.append(self._layout.places.expand(pattern))
        if self._policy.webhook:
            paths.append(str(config_dir() / USER_POLICY))
        if self._policy.machine_webhook:
            paths.append(str(MACHINE_POLICY))
        return frozenset(os.path.realpath(path) for path in paths if os.path.isfile(path))


def _links_in(folder: str) -> dict[str, str]:
    """Return the links directly in a folder, each with the path that it leads to."""
    with os.scandir(folder) as entries:
        return {entry.path: os.path.realpath(entry.path) for entry in entries if entry.is_symlink()}
