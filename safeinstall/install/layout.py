"""Which real folders an install concerns, and getting them into the stage."""

import os
import threading
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from safeinstall.errors import NpmError, StorageError
from safeinstall.files import is_within
from safeinstall.install.global_links import LINK_PREFIX, GlobalLinks
from safeinstall.npm.invocation import Invocation
from safeinstall.npm.lockfile import LOCKFILES
from safeinstall.policy.knowledge import knowledge, matches
from safeinstall.policy.model import Policy
from safeinstall.policy.places import Places
from safeinstall.project.modules import Modules
from safeinstall.project.repository import Repository, find_repository
from safeinstall.project.stage import Stage, Treatment
from safeinstall.project.tree import is_plain_path
from safeinstall.sandbox.spec import Mount

_MANIFESTS = ("package.json", *LOCKFILES, "yarn.lock", "binding.gyp")
_SYSTEM = ("/", "/usr", "/usr/local", "/etc", "/bin", "/sbin", "/lib", "/lib64", "/run")
_SYSTEM_TREES = ("/proc", "/dev", "/sys", "/etc", "/usr/bin", "/usr/sbin", "/usr/lib", "/usr/local/bin")


def is_system(folder: str) -> bool:
    """Whether a mount there would take away what a sandbox needs to run."""
    return folder in _SYSTEM or (any(is_within(folder, top) for top in _SYSTEM_TREES) and "/node_modules" not in folder)


class Layout:
    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation
        is_global = invocation.is_global
        self.global_lib = (
            os.path.realpath(f"{invocation.global_prefix}/lib") if is_global or invocation.command == "link" else ""
        )
        self.root: str = (
            invocation.into["path"] if invocation.into else self.global_lib if is_global else invocation.root
        )
        # A global install has a project only when it installs the one that it was started in.
        self.project = self.root if not is_global else invocation.root if invocation.root in invocation.folders else ""
        self.own_folders = {self.project, *invocation.workspaces} - {""} if not invocation.into else set()
        self.externals = [each for each in invocation.folders if not (self.project and is_within(each, self.project))]
        if unusable := [folder for folder in (self.project, *self.externals) if is_system(folder)]:
            raise NpmError(
                f"{unusable[0]} is a system folder, and cannot be a project.", "Work in a folder of its own."
            )
        home = os.path.realpath(Path.home())
        self.home = "/home/user" if is_system(home) else home

    @cached_property
    def repository(self) -> Repository | None:
        found = find_repository(self.project) if self.own_folders else None
        return None if found is None or is_system(found.top) else found

    @cached_property
    def places(self) -> Places:
        return Places(self.project, self.home, self.repository.common if self.repository else "")

    @property
    def locks(self) -> list[str]:
        return [self.root, *filter(None, [self.global_lib])]


class Staging:
    """Manifests first, so that npm can start; node_modules while it does; sources only if a script needs them."""

    def __init__(self, layout: Layout, invocation: Invocation, stage: Stage, policy: Policy, *, fresh: bool) -> None:
        self._layout = layout
        self._invocation = invocation
        self._stage = stage
        self._policy = policy
        self._fresh = fresh
        self._modules: list[Modules] = []
        self._with_sources: set[str] = set()
        self._lock = threading.Lock()
        self.links = GlobalLinks(stage, invocation.global_prefix) if layout.global_lib else None

    def add_manifests(self) -> list[Mount]:
        """Returns the mounts that show the stage to npm."""
        layout, invocation, stage = self._layout, self._invocation, self._stage
        tops = [*filter(None, [layout.project]), *layout.externals]
        for folder in tops:
            stage.add_root(folder)
        for folder, needs in {**dict.fromkeys(tops, ()), **invocation.folders}.items():
            for name in _MANIFESTS:
                self._add_manifest(f"{folder}/{name}")
            for name in needs:
                if is_within(path := os.path.normpath(f"{folder}/{name}"), folder) and is_plain_path(
                    os.path.dirname(path)
                ):
                    stage.add(path, self.treat)
            # npm reads a linked folder's node_modules too, and may list what it finds in the lockfile.
            if not invocation.is_global and (folder == layout.root or not invocation.into):
                self._add_modules(f"{folder}/node_modules")
        mounts = [Mount(Path(stage.path(folder)), folder, writable=True) for folder in tops]
        if self.links:
            mounts += self._add_global()
        mounts += self._tarballs()
        if any(is_within(invocation.cwd, folder) for folder in tops) and "/node_modules/" not in invocation.cwd + "/":
            stage.add_folder(invocation.cwd)
        return mounts

    def _add_manifest(self, path: str) -> None:
        if not os.path.islink(path):
            self._stage.add(path)
        elif os.path.isfile(target := os.path.realpath(path)):
            if os.path.basename(target) != os.path.basename(path) and not is_within(target, os.path.dirname(path)):
                raise NpmError(
                    f"{path} is a link to {target}, which npm would read and overwrite.",
                    "Replace the link with a file.",
                )
            self._stage.add_through_link(path)

    def _add_modules(self, path: str) -> None:
        if modules := self._stage.add_modules(path):
            self._modules.append(modules)

    def _add_global(self) -> Iterator[Mount]:
        assert self.links
        modules = f"{self._layout.global_lib}/node_modules"
        nearest = next(folder for folder in (Path(modules), *Path(modules).parents) if folder.exists())
        wants_change = self._invocation.is_global or not self._invocation.positional
        if wants_change and not os.access(nearest, os.W_OK) and not self._invocation.settings["dry-run"]:
            raise StorageError(
                f"You cannot write {nearest}.", "Use a prefix of your own: `npm config set prefix ~/.local`."
            )
        self._add_modules(modules)
        self._stage.add_root(modules)
        yield Mount(Path(self._stage.path(modules)), modules, writable=True)
        for name, staged in self.links.stage_folders():
            yield Mount(Path(staged), f"{LINK_PREFIX}/{name}", writable=True)

    def _tarballs(self) -> Iterator[Mount]:
        """Also the links on the way to a `file:` folder, since npm follows the path as it is written."""
        for source in self._invocation.sources:
            real = os.path.realpath(source.place)
            staged = any(
                is_within(source.place, folder) for folder in (self._layout.project or "\0", *self._layout.externals)
            )
            if source.type == "file" and os.path.isfile(real):
                if staged and real == source.place:
                    self._stage.add(real)
                elif not staged:
                    yield Mount(Path(real), source.place)
            if source.type in ("file", "directory") and staged and real != source.place:
                first = next(
                    path for path in reversed((Path(source.place), *Path(source.place).parents)) if path.is_symlink()
                )
                self._stage.add(str(first))
                if source.type == "file" and os.path.isfile(real):
                    yield Mount(Path(real), real)
            elif source.type == "directory" and real != source.place and real in self._invocation.folders:
                yield Mount(Path(self._stage.path(real)), source.place, writable=True)

    def fill_modules(self) -> None:
        # `rebuild` changes the mode of every bin, and runs scripts all over the tree.
        private = self._invocation.command == "rebuild"
        for modules in self._modules:
            emptied = self._fresh and os.path.dirname(modules.real) in self._layout.own_folders
            modules.fill(empty=emptied, private=private)
        if "/node_modules/" in self._invocation.cwd + "/" and is_within(self._invocation.cwd, self._layout.root):
            os.makedirs(self._stage.path(self._invocation.cwd), exist_ok=True)

    def add_sources(self, folder: str) -> None:
        with self._lock:
            if not any(is_within(folder, done) for done in self._with_sources):
                self._stage.add(folder, self.treat)
                self._with_sources.add(folder)

    def treat(self, path: str) -> Treatment:
        name = os.path.basename(path)
        places = self._layout.places
        if (
            (name == ".git" and os.path.isdir(path))
            or path == self._stage.folder
            or is_within(path, places.git or "\0")
        ):
            return "omit"
        if path in places.patterns(self._policy.deny.read):
            return "blank"
        known = knowledge()
        is_secret = (
            name.startswith((".", "id_")) and matches(name, known.project_secrets) and not matches(name, known.examples)
        ) or (places.project == places.home and path in places.patterns(known.credentials))
        granted = (*self._policy.project.read, *self._policy.project.write)
        return "blank" if is_secret and path not in places.patterns(granted) else "copy"
