"""Who is who in the tree that npm is installing, and which sources the project vouches for."""

import os
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

from safeinstall.core.manifest import read_json
from safeinstall.files import is_within
from safeinstall.install.layout import Layout
from safeinstall.managers.npm import config
from safeinstall.managers.npm.identity import TreeNode, folder_name, identify, is_release_address
from safeinstall.managers.npm.invocation import Invocation, Source
from safeinstall.managers.npm.lockfile import read_lockfile
from safeinstall.policy.findings import PROJECT_KEY, Finding, Package, grant_for
from safeinstall.policy.knowledge import matches
from safeinstall.policy.match import host_matches, spell_host, split_host
from safeinstall.policy.model import Policy


class Packages:
    def __init__(self, invocation: Invocation, layout: Layout, policy: Policy) -> None:
        self.nodes: dict[str, TreeNode] = {}
        self.by_path: dict[str, Package] = {}
        self.checkouts: dict[str, Package] = {}  # Git dependencies being prepared, by folder.
        self.unpacked: set[str] = set()
        self.building: set[str] = set()
        self._invocation = invocation
        self._layout = layout
        self._policy = policy
        self._endpoints = {*config.registry_endpoints(invocation), config.endpoint(invocation.default_registry)}
        self._approved = {source.place for source in invocation.sources}
        self._origins: dict[str, bool] = {}

    def add(self, described: Iterable[Mapping[str, Any]], *, from_disk: bool) -> list[str]:
        nodes = sorted(map(TreeNode.parse, described), key=lambda node: len(node.path))
        for node in nodes:
            self.nodes[node.path] = node
            self.by_path[node.path] = self._identify(node, from_disk=from_disk and node.path not in self.unpacked)
        return [node.path for node in nodes]

    def _identify(self, node: TreeNode, *, from_disk: bool) -> Package:
        if local := self.local(node.path):
            return local
        if node.bundler or not self.is_installed(node.path):
            # It came inside another package's tarball, so that is who vouches for it.
            carrier = self.owner(node.bundler or os.path.dirname(node.path))
            name, location = folder_name(node.path), os.path.relpath(node.path, self._layout.root)
            return Package(name, node.version, "bundled", f"{carrier.key if carrier else '?'}>{name}", location)
        return identify(node, root=self._layout.root, is_registry=self.is_registry, unpacked=not from_disk)

    @staticmethod
    def is_installed(path: str) -> bool:
        """Whether `path` is a package's own place in a node_modules, and not a folder within one."""
        name = path.rpartition("/node_modules/")[2]
        return name != path and name.count("/") == int(name.startswith("@"))

    def local(self, path: str) -> Package | None:
        """The project, a workspace, a `file:` folder or a git checkout."""
        layout = self._layout
        if checkout := self.checkout_of(path):
            return self.checkouts[checkout] if "/node_modules/" not in path[len(checkout) :] else None
        if path not in layout.own_folders and path not in self._invocation.folders:
            return None
        manifest = read_json(f"{path}/package.json")
        name, version = (str(manifest.get("name") or os.path.basename(path)), str(manifest.get("version") or ""))
        location = "" if path == layout.root else os.path.relpath(path, layout.root)
        if path in layout.own_folders:
            return Package(name, version, "project", PROJECT_KEY, location)
        return Package(name, version, "file", f"file:{location if layout.own_folders else path}", location)

    def checkout_of(self, path: str) -> str:
        return next((folder for folder in list(self.checkouts) if is_within(path, folder)), "")

    def owner(self, path: str) -> Package | None:
        """The innermost package that holds `path`."""
        while len(path) > 1:
            if package := self.by_path.get(path):
                return package
            path = os.path.dirname(path)
        return None

    def is_registry(self, url: str) -> bool:
        origin = "/".join(url.split("/", 3)[:3])
        if origin not in self._origins:
            endpoint = config.endpoint(origin)
            granted = bool(endpoint) and host_matches(self._policy.fetch.hosts, *split_host(endpoint))
            self._origins[origin] = granted or endpoint in self._endpoints
        return self._origins[origin]

    # Git and URL dependencies

    def foreign_source(self, path: str) -> Source | None:
        """Where the package comes from, if that is a git repository or a URL that the project did not declare."""
        node = self.nodes[path]
        asked = [wanted for wanted in node.wanted if wanted.type in ("git", "url")]
        source = node.source
        if node.bundler or source is None or source.type not in ("git", "url"):
            return None
        if not asked and source.type == "url" and self.is_registry(source.place):
            return None
        declared = any(wanted in self._invocation.sources and wanted.place == source.place for wanted in asked)
        return None if declared else source

    def check_unpacking(self, path: str) -> Finding | None:
        source = self.foreign_source(path)
        finding = source and self.check_source(source, self.by_path[path], resolving=False)
        wanted_from_registry = all(wanted.type == "registry" for wanted in self.nodes[path].wanted)
        if source and finding and wanted_from_registry and is_release_address(source):
            # Granted address by address, they would count as URL dependencies, which no release check covers.
            host = spell_host(*split_host(config.endpoint(source.place)))
            message = f"a lockfile takes packages from {host}, which is not one of your registries"
            return Finding("fetch-host", "hold", message, subject=host, grant=grant_for("fetch-host", host))
        return finding or None

    def check_reach(self) -> Iterator[Finding]:
        """A project that is not trusted must not bring the user's other folders into the stage."""
        for path in () if self._policy.trust_project else self._layout.reached_outside():
            if not matches(spec := f"file:{path}", self._policy.fetch.sources):
                message = f"the project would bring in {self._layout.places.short(path)}, which lies outside it"
                grant = grant_for("fetch-source", spec)
                yield Finding("outside-source", "hold", message, subject=spec, grant=grant)

    def check_source(self, source: Source, package: Package | None, *, resolving: bool) -> Finding | None:
        """A declared repository does not vouch for its other commits: a forge serves those of any fork."""
        declared = self._invocation.sources
        pinned = (
            resolving and source.place in self._approved and bool(source.ref) and f"#{source.ref}" in self._lock_text
        )
        locked_tarball = (
            resolving and source.type == "url" and self.is_registry(source.place) and self._is_old_lock_entry(source)
        )
        if (
            (resolving and source in declared)
            or pinned
            or locked_tarball
            or matches(source.place, self._policy.fetch.sources)
        ):
            self._approved.add(source.place)
            return None
        spec = source.place + (f"#{source.ref}" if source.ref else "")
        message = f"would be fetched from {spec}, which your project does not declare"
        return Finding(
            "undeclared-source", "hold", message, package, subject=spec, grant=grant_for("fetch-source", source.place)
        )

    def is_approved(self, source: Source) -> bool:
        return source.place in self._approved

    def _is_old_lock_entry(self, source: Source) -> bool:
        """npm asks for each tarball's manifest when it upgrades a version 1 lockfile."""
        return "packages" not in self.lock and f"'resolved': '{source.place}'" in self._lock_text

    @cached_property
    def lock(self) -> dict[str, Any]:
        return read_lockfile(self._layout.root)

    @cached_property
    def _lock_text(self) -> str:
        return repr(self.lock)
