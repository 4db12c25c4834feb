"""Getting the real files that an install needs into the stage."""

import os
import threading
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from safeinstall.core.manifest import INSTALL_EVENTS, read_json, table
from safeinstall.core.sandbox.spec import Mount
from safeinstall.core.stage.modules import Modules
from safeinstall.core.stage.stage import Stage, Treatment
from safeinstall.core.stage.tree import is_plain_path
from safeinstall.errors import ManagerError, StorageError
from safeinstall.files import is_within
from safeinstall.install.global_links import LINK_PREFIX, GlobalLinks
from safeinstall.install.layout import MANIFESTS, Layout
from safeinstall.install.packages import Packages
from safeinstall.managers.npm.invocation import Invocation
from safeinstall.policy.knowledge import knowledge, matches
from safeinstall.policy.model import Policy


class Staging:
    """Manifests first, so that npm can start; node_modules while it does; sources only if a script needs them."""

    def __init__(
        self, layout: Layout, invocation: Invocation, stage: Stage, policy: Policy, packages: Packages, *, fresh: bool
    ) -> None:
        self._packages = packages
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
            for name in MANIFESTS:
                self._add_manifest(f"{folder}/{name}")
            for path in (os.path.normpath(f"{folder}/{name}") for name in needs):
                is_source = is_within(path, folder) and not is_within(path, f"{folder}/node_modules")
                if is_source and is_plain_path(os.path.dirname(path)):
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
                raise ManagerError(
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
            staged = self._is_staged(source.place)
            if source.type == "file" and os.path.isfile(real):
                if staged and real == source.place:
                    self._stage.add(real)
                elif not staged:
                    yield Mount(Path(real), source.place)
            if source.type in ("file", "directory") and staged and real != source.place:
                for link in filter(self._is_staged, _links_on_the_way(source.place)):
                    self._stage.add(link)
                if source.type == "file" and os.path.isfile(real):
                    yield Mount(Path(real), real)
            elif source.type == "directory" and real != source.place and real in self._invocation.folders:
                yield Mount(Path(self._stage.path(real)), source.place, writable=True)

    def _is_staged(self, path: str) -> bool:
        return any(is_within(path, folder) for folder in (self._layout.project or "\0", *self._layout.externals))

    def make_room(self, mounts: Iterable[Mount]) -> None:
        """Our cache or the toolchain may lie in the project. A place to mount it must not count as a change."""
        for mount in mounts:
            path = mount.target
            is_own_path = str(mount.source) == path and is_plain_path(path)
            if is_own_path and self._is_staged(path) and not self._is_in_modules(path):
                (self._stage.add_folder if os.path.isdir(path) else self._stage.add)(path)

    def _is_in_modules(self, path: str) -> bool:
        return any(is_within(path, modules.real) for modules in self._modules)

    def fill_modules(self) -> None:
        # `rebuild` changes the mode of every bin, and runs scripts all over the tree.
        private = self._invocation.command == "rebuild" or self._expects_project_script()
        for modules in self._modules:
            emptied = self._fresh and os.path.dirname(modules.real) in self._layout.own_folders
            modules.fill(empty=emptied, private=private)
        if "/node_modules/" in self._invocation.cwd + "/" and is_within(self._invocation.cwd, self._layout.root):
            os.makedirs(self._stage.path(self._invocation.cwd), exist_ok=True)

    def _expects_project_script(self) -> bool:
        """Those may write all of node_modules. A wrong guess only costs time: links are replaced before any runs."""
        invocation, layout = self._invocation, self._layout
        if invocation.settings["ignore-scripts"] or invocation.is_global or self._policy.project.skip:
            return False
        is_bare = invocation.command == "install" and not invocation.positional
        folders = layout.own_folders - (set() if is_bare else {layout.project})
        scripts = (table(read_json(f"{folder}/package.json"), "scripts") for folder in folders)
        return any(each.get(event) for each in scripts for event in (*INSTALL_EVENTS, "prepare"))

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
        is_secret = self._is_secret(path) or path in self._behind_secret_links
        return "blank" if is_secret and not self._is_granted(path) else "copy"

    def _is_secret(self, path: str) -> bool:
        name, places, known = os.path.basename(path), self._layout.places, knowledge()
        if places.project == places.home and path in places.patterns(known.credentials):
            return True
        return (
            name.startswith((".", "id_")) and matches(name, known.project_secrets) and not matches(name, known.examples)
        )

    def _is_granted(self, path: str) -> bool:
        """To the project, or to the `file:` package that holds it."""
        holders = (self._packages.local(folder) for folder in self._invocation.folders if is_within(path, folder))
        grants = [self._policy.project, *map(self._policy.grants_for, filter(None, holders))]
        return any(path in self._layout.places.patterns((*each.read, *each.write)) for each in grants)

    @cached_property
    def _behind_secret_links(self) -> set[str]:
        """Such as the file that `.env` is a link to, whatever its own name."""
        beside_manifests = (str(path) for folder in self._invocation.folders for path in Path(folder).glob(".*"))
        links = (path for path in beside_manifests if os.path.islink(path) and self._is_secret(path))
        targets = (os.path.realpath(link) for link in links if not self._is_granted(link))
        return {path for path in targets if not matches(os.path.basename(path), knowledge().examples)}


def _links_on_the_way(path: str) -> Iterator[str]:
    """Each link that resolving `path` follows."""
    seen = set()
    while link := next((each for each in reversed((Path(path), *Path(path).parents)) if each.is_symlink()), None):
        if link in seen:
            return
        seen.add(link)
        yield str(link)
        path = os.path.normpath(link.parent / os.readlink(link) / Path(path).relative_to(link))
