"""Who is who in the tree that is being installed."""

import os
import threading
from collections.abc import Iterable, Sequence
from dataclasses import replace

from safeinstall.core.identity.naming import Planned, folder_name, identify, identify_unpacked, is_package_folder
from safeinstall.core.identity.sources import Registries, endpoint_of
from safeinstall.core.identity.tarballs import Tarball
from safeinstall.core.layout import Layout
from safeinstall.core.manifest import Manifest, install_scripts, read_json
from safeinstall.files import is_within
from safeinstall.policy.findings import PROJECT_KEY, Package
from safeinstall.policy.match import host_matches, split_host


class PackageIndex:
    """The identity of every package of one install, by its folder. Whoever needs a package's name asks here.

    The manager's requests arrive on several threads. Only this class changes the index, under its lock.
    """

    def __init__(self, layout: Layout, registries: Registries, granted_hosts: Sequence[str]) -> None:
        self._layout = layout
        self._registry_endpoints = {*registries.endpoints(), endpoint_of(registries.built_in)}
        self._granted_hosts = granted_hosts
        self._lock = threading.Lock()
        self._planned: dict[str, Planned] = {}
        self._packages: dict[str, Package] = {}
        self._checkouts: dict[str, Package] = {}  # Git dependencies that are being prepared.
        self._unpacked: set[str] = set()
        self._bundled: dict[
            str, set[str]
        ] = {}  # By a package's folder, those of the packages that are said to be in it.
        self._asked_addresses: set[str] = set()  # Those that a manifest asks for, as opposed to a lockfile.
        self._registry_origins: dict[str, bool] = {}

    # Learning of packages

    def add(self, described: Iterable[Planned], *, from_disk: bool) -> list[Package]:
        """Identify these packages. `from_disk` says that the manager read them in node_modules."""
        packages = []
        # Outermost first, since a bundled package is named after the one that carries it.
        outermost_first = sorted(described, key=lambda planned: len(planned.path))
        with self._lock:
            for planned in outermost_first:
                if planned.path in self._unpacked:
                    continue  # Its tarball has said who it is.
                self._asked_addresses.update(wanted.place for wanted in planned.wanted if wanted.is_remote)
                package = self._identify(planned, from_disk=from_disk)
                self._planned[planned.path] = planned
                self._packages[planned.path] = package
                packages.append(package)
        return packages

    def add_unpacked(self, tarball: Tarball, manifest: Manifest) -> Package:
        """Identify a package by the tarball that this install has unpacked, whatever the plan said of its folder."""
        folder = tarball.folder
        with self._lock:
            claimed = self._planned.get(folder) or Planned(folder, "", "", "", None, (), None, has_scripts=False)
            planned = replace(
                claimed,
                source=tarball.source,
                bundler=None,
                integrity=" ".join(sorted(tarball.hashes)),
                has_scripts=claimed.has_scripts or bool(install_scripts(manifest)),
            )
            package = identify_unpacked(
                planned,
                manifest,
                root=self._layout.users_root,
                is_registry=self.is_registry,
                asked=self._asked_addresses,
            )
            self._unpacked.add(folder)
            self._planned[folder] = planned
            self._packages[folder] = package
            self._rename_bundled(folder)
        return package

    def take_over(self, later: "PackageIndex") -> None:
        """Add the packages of an install that was nested in this one, once all have ended."""
        unpacked = later.unpacked()
        planned = later.planned()
        with self._lock:
            for folder, package in later.packages().items():
                if folder in unpacked or folder not in self._packages:
                    self._packages[folder] = package
                    self._planned[folder] = planned[folder]
            self._unpacked |= unpacked

    def cast_doubt(self, folder: str, doubt: str) -> None:
        """Note that the files in this folder cannot be taken for those of the package that they are named after."""
        with self._lock:
            self._packages[folder] = replace(self._packages[folder], doubt=doubt)

    def _rename_bundled(self, carrier: str) -> None:
        for folder in sorted(self._bundled.get(carrier, ())):
            if folder not in self._unpacked:
                self._packages[folder] = self._identify_bundled(self._planned[folder])
                self._rename_bundled(folder)

    def add_checkout(self, folder: str, package: Package) -> None:
        with self._lock:
            self._checkouts = {**self._checkouts, folder: package}  # Replaced, since readers loop over it unlocked.

    def _identify(self, planned: Planned, *, from_disk: bool) -> Package:
        local = self.local(planned.path)
        if local:
            return local
        if planned.bundler or not is_package_folder(planned.path):
            return self._identify_bundled(planned)
        return self.name_of(planned, from_disk=from_disk)

    def _identify_bundled(self, planned: Planned) -> Package:
        """Name a package that came inside another's tarball after that one, which is who vouches for it."""
        carrier = self.folder_of(planned.bundler or os.path.dirname(planned.path))
        carrier_key = "?"
        if carrier:
            carrier_key = self._packages[carrier].key
            self._bundled.setdefault(carrier, set()).add(planned.path)
        name = folder_name(planned.path)
        location = os.path.relpath(planned.path, self._layout.users_root)
        return Package(name, planned.version, "bundled", f"{carrier_key}>{name}", location)

    # Asking about them

    def name_of(self, planned: Planned, *, from_disk: bool = False) -> Package:
        """Return who a fetched package would be, without learning of it."""
        return identify(planned, root=self._layout.users_root, is_registry=self.is_registry, from_disk=from_disk)

    def at(self, folder: str) -> Package | None:
        """Return the package of the tree in exactly this folder."""
        return self._packages.get(folder)

    def planned_at(self, folder: str) -> Planned | None:
        return self._planned.get(folder)

    def owner(self, path: str) -> Package | None:
        """Return the innermost package of the tree that holds `path`."""
        folder = self.folder_of(path)
        return self._packages[folder] if folder else None

    def folder_of(self, path: str) -> str | None:
        """Return the folder of the innermost package of the tree that holds `path`."""
        while len(path) > 1:
            if path in self._packages:
                return path
            path = os.path.dirname(path)
        return None

    def bundler_of(self, folder: str) -> str | None:
        """Return the folder of the package that the one in `folder` is said to have come inside."""
        package, planned = self._packages.get(folder), self._planned.get(folder)
        if package is None or planned is None or package.source != "bundled":
            return None
        return self.folder_of(planned.bundler or os.path.dirname(folder))

    def bundled_in(self, folder: str) -> list[str]:
        """Return the folders of the packages that came inside the one in `folder`."""
        with self._lock:
            return [each for each in self._bundled.get(folder, ()) if self._packages[each].source == "bundled"]

    def local(self, folder: str) -> Package | None:
        """Return the project, workspace, `file:` folder or git checkout that is in this folder."""
        checkout = self.checkout_of(folder)
        if checkout:
            is_its_dependency = "/node_modules/" in folder[len(checkout) :]
            return None if is_its_dependency else self._checkouts[checkout]
        layout = self._layout
        if folder not in layout.own_folders and folder not in layout.local_folders:
            return None
        manifest = read_json(f"{folder}/package.json")
        name = str(manifest.get("name") or os.path.basename(folder))
        version = str(manifest.get("version") or "")
        location = "" if folder == layout.users_root else os.path.relpath(folder, layout.users_root)
        if folder in layout.own_folders:
            return Package(name, version, "project", PROJECT_KEY, location)
        place = location if layout.own_folders else folder  # Without a project, nothing is relative.
        return Package(name, version, "file", f"file:{place}", location)

    def checkout_of(self, path: str) -> str | None:
        """Return the folder of the git checkout that holds `path`."""
        for folder in self._checkouts:
            if is_within(path, folder):
                return folder
        return None

    def is_unpacked(self, folder: str) -> bool:
        """Whether this install put the package there, as opposed to finding it installed."""
        return folder in self._unpacked

    def packages(self) -> dict[str, Package]:
        with self._lock:
            return dict(self._packages)

    def planned(self) -> dict[str, Planned]:
        with self._lock:
            return dict(self._planned)

    def unpacked(self) -> frozenset[str]:
        with self._lock:
            return frozenset(self._unpacked)

    def is_registry(self, url: str) -> bool:
        """Whether the address is on a configured registry, or on a host that the policy adds to those."""
        origin = "/".join(url.split("/", 3)[:3])  # Its scheme, host and port.
        if origin not in self._registry_origins:
            self._registry_origins[origin] = self._is_registry_origin(origin)
        return self._registry_origins[origin]

    def _is_registry_origin(self, origin: str) -> bool:
        endpoint = endpoint_of(origin)
        if endpoint is None:
            return False
        return endpoint in self._registry_endpoints or host_matches(self._granted_hosts, *split_host(endpoint))
