"""Getting the real files that an install needs into the stage."""

import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from safeinstall.core.access.plan import PathRule
from safeinstall.core.access.secrets import ProjectSecrets
from safeinstall.core.identity.index import PackageIndex
from safeinstall.core.identity.sources import Source
from safeinstall.core.key_files import key_content
from safeinstall.core.layout import Layout
from safeinstall.core.stage.global_links import GlobalLinks
from safeinstall.core.stage.modules import Modules
from safeinstall.core.stage.stage import Stage, Treatment
from safeinstall.core.tree import is_plain_path
from safeinstall.errors import ManagerError
from safeinstall.files import is_within
from safeinstall.policy.model import Policy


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


class Staging:
    """Manifests first, so that the manager can start; node_modules while it does; sources if a script needs them."""

    def __init__(
        self, stage: Stage, layout: Layout, files: ManagerFiles, policy: Policy, packages: PackageIndex
    ) -> None:
        self.stage = stage
        self.global_links = GlobalLinks(stage, files.global_prefix) if layout.global_lib else None
        self._layout = layout
        self._files = files
        self._policy = policy
        self._packages = packages
        self._modules: list[Modules] = []
        self._with_sources: set[str] = set()
        self._lock = threading.Lock()

    def on_host(self, path: str) -> str:
        """Return where the files are that a sandbox sees at `path`. A git checkout is not in the stage."""
        if self._packages.checkout_of(path):
            return path
        return self.stage.path(path)

    # What the manager needs to start

    def add_manifests(self) -> list[PathRule]:
        """Stage what the manager reads first, and return the rules that show the stage to it."""
        rules = []
        for folder in self._layout.staged_folders:
            self.stage.add_root(folder)
            rules.append(PathRule(folder, "writable", self.stage.path(folder)))
        for folder in dict.fromkeys([*self._layout.staged_folders, *self._files.beside_manifests]):
            self._add_package(folder)
        rules += self._add_global()
        for source in self._files.local_sources:
            rules += self._add_local_source(source)
        cwd = self._files.cwd
        if self._is_staged(cwd) and "/node_modules/" not in f"{cwd}/":
            self.stage.add_folder(cwd)
        return rules

    def _add_package(self, folder: str) -> None:
        for name in self._files.manifest_names:
            self._add_manifest(f"{folder}/{name}")
        for name in self._files.beside_manifests.get(folder, ()):
            path = os.path.normpath(f"{folder}/{name}")
            is_source = is_within(path, folder) and not is_within(path, f"{folder}/node_modules")
            if is_source and is_plain_path(os.path.dirname(path)):
                self.stage.add(path, self.treatment_of)
        if folder in self._files.with_modules:
            self._add_modules(f"{folder}/node_modules")

    def _add_manifest(self, path: str) -> None:
        if not os.path.islink(path):
            self.stage.add(path)
            return
        target = os.path.realpath(path)
        if not os.path.isfile(target):
            return
        has_same_name = os.path.basename(target) == os.path.basename(path)
        if not has_same_name and not is_within(target, os.path.dirname(path)):
            raise ManagerError(
                f"{path} is a link to {target}, which the package manager would read and overwrite.",
                "Replace the link with a file.",
            )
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
            if is_tarball:
                self.stage.add(real)
            return []
        for link in _links_on_the_way(written):
            if self._is_staged(link):
                self.stage.add(link)
        return [PathRule(real, "readable", real)] if is_tarball else []

    def make_room(self, host_paths: Iterable[str]) -> None:
        """Stage a place for each of the host's paths that is shown over the stage, so that it counts as no change.

        Our cache or the toolchain may lie in the project.
        """
        for path in host_paths:
            if not self._is_staged(path) or not is_plain_path(path):
                continue
            if any(is_within(path, modules.real) for modules in self._modules):
                continue
            if os.path.isdir(path):
                self.stage.add_folder(path)
            else:
                self.stage.add(path)

    def _is_staged(self, path: str) -> bool:
        return any(is_within(path, folder) for folder in self._layout.staged_folders)

    # node_modules

    def fill_modules(self, *, from_nothing: bool) -> None:
        """Bring the installed packages in. With `from_nothing`, those of the project itself stay out."""
        # The project's scripts may write all of node_modules. Copying at once is quicker than linking first.
        expects_script = self._files.runs_project_scripts and not self._policy.project.skip
        private = self._files.edits_modules or expects_script
        starts_empty = from_nothing or self._files.starts_empty
        for modules in self._modules:
            is_own = os.path.dirname(modules.real) in self._layout.own_folders
            modules.fill(empty=starts_empty and is_own, private=private)
        cwd = self._files.cwd
        if "/node_modules/" in f"{cwd}/" and is_within(cwd, self._layout.root):
            os.makedirs(self.stage.path(cwd), exist_ok=True)

    # Sources

    def add_sources(self, folder: str) -> None:
        """Copy all of a local package in, less its secrets."""
        with self._lock:
            if not any(is_within(folder, done) for done in self._with_sources):
                self.stage.add(folder, self.treatment_of)
                self._with_sources.add(folder)

    def treatment_of(self, path: str) -> Treatment:
        """Return what becomes of one of the project's files on its way into the stage."""
        if path == self.stage.folder or self._layout.is_in_git_folder(path):
            return "omit"
        if path.endswith("/.git") and os.path.isdir(path):
            return "omit"
        return "blank" if self._secrets.is_blank(path) else "copy"

    @cached_property
    def _secrets(self) -> ProjectSecrets:
        local_grants = {}
        links = {}
        for folder in self._layout.local_folders:
            package = self._packages.local(folder)
            if package and package.source != "project":
                local_grants[folder] = self._policy.grants_for(package)
            for path in Path(folder).glob(".*"):
                if path.is_symlink():
                    links[str(path)] = os.path.realpath(path)
        return ProjectSecrets(self._layout.places, self._policy, local_grants, links, key_content)


def _links_on_the_way(path: str) -> list[str]:
    """Return each link that resolving `path` follows."""
    links: list[str] = []
    remaining = Path(path)
    while True:
        link = _first_link(remaining)
        if link is None or str(link) in links:
            return links
        links.append(str(link))
        remaining = Path(os.path.normpath(link.parent / os.readlink(link) / remaining.relative_to(link)))


def _first_link(path: Path) -> Path | None:
    for step in reversed((path, *path.parents)):
        if step.is_symlink():
            return step
    return None
