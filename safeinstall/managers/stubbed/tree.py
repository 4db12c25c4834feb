"""Telling the gate what the manager has installed: before each script, and once more at the end."""

import contextlib
import os
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace

from safeinstall.core.identity.naming import Planned, folder_name
from safeinstall.core.identity.sources import Source, without_login
from safeinstall.core.identity.tarballs import Tarball, sole_hash
from safeinstall.core.manifest import MANIFEST, builds_addon, install_scripts
from safeinstall.core.stage.modules import replace_links
from safeinstall.core.tree import is_plain_folder
from safeinstall.errors import ManagerError
from safeinstall.files import is_within
from safeinstall.managers.interface import Build, Gate, StagedProject
from safeinstall.managers.stubbed.dialect import Dialect
from safeinstall.managers.stubbed.lockfile import Describer, LockedPackage
from safeinstall.managers.stubbed.placement import (
    PackageFolder,
    Placed,
    Placement,
    is_in_virtual_store,
    package_folders,
)
from safeinstall.managers.stubbed.registry import RegistryClient
from safeinstall.managers.stubbed.resolution import Resolution


class InstalledTree:
    """Follows node_modules through one build. Make it once the stage is filled, and before the manager starts.

    A package counts as unpacked by this install only if it has appeared while no script could have put it there.
    """

    def __init__(
        self, dialect: Dialect, stage: StagedProject, gate: Gate, client: RegistryClient, resolution: Resolution
    ) -> None:
        self._dialect = dialect
        self._stage = stage
        self._gate = gate
        self._client = client
        self._resolution = resolution
        self._describer: Describer = resolution.describer
        self._placement = Placement(resolution.packages)
        self._registries = dialect.registries()
        self._lock = threading.Lock()  # Guards the rest.
        self._seen = self._look()
        self._told: dict[str, LockedPackage | None] = {}  # By folder. None is for a bundled package.
        self._is_complete = False  # The manager has unpacked all that it will.
        self._running = 0

    @contextlib.contextmanager
    def ready_for_script(self, folder: str) -> Iterator[None]:
        """Have the tree checked, and the script's own folder cut off from every other file."""
        is_projects = folder in self._stage.layout.own_folders
        with self._lock:
            if not self._is_complete and not self._running:
                has_unpacked = self._check()
                self._is_complete = has_unpacked or not is_projects
            self._running += 1
            if not is_projects and is_plain_folder(self._stage.on_host(folder)):
                replace_links(self._stage.on_host(folder), skip=[self._stage.on_host(f"{folder}/node_modules")])
        try:
            yield
        finally:
            with self._lock:
                self._running -= 1
                if not self._is_complete:  # What a `preinstall` has left is not the manager's work.
                    self._seen = self._look()

    def finish(self) -> None:
        """Have all that is left checked, with the packages that are in the lockfile and not installed."""
        with self._lock:
            self._check(is_last=True)
        self._gate.finish_tree(self._stage.layout.root)

    def _look(self) -> dict[str, PackageFolder]:
        return package_folders(sorted(self._stage.layout.own_folders), self._stage.on_host)

    def _check(self, *, is_last: bool = False) -> bool:
        """Tell the gate of each package that it has not heard of. Return whether the manager has unpacked any."""
        folders = self._look()
        planned = []
        unpacked = []
        for folder in folders.values():
            is_new = self._is_new(folder)
            if folder.path in self._told and not is_new:
                continue
            placed = self._place(folder, is_new=is_new)
            if placed:
                self._told[folder.path] = placed.package
                planned.append(self._describe(folder, placed))
                if is_new:
                    unpacked.append(folder)
            elif folder.holder in self._told:
                self._told[folder.path] = None
                planned.append(_as_bundled(folder))
        self._seen = folders
        tarballs = [self._tarball(folder, folders) for folder in unpacked]
        self._tell(planned, tarballs, self._absent() if is_last else [])
        return bool(unpacked)

    def _is_new(self, folder: PackageFolder) -> bool:
        before = self._seen.get(folder.path)
        return not self._is_complete and folder.stamp is not None and (before is None or before.stamp != folder.stamp)

    def _place(self, folder: PackageFolder, *, is_new: bool) -> Placed | None:
        if folder.stamp is None or (folder.holder and is_in_virtual_store(folder.path)):
            return None
        may_be_bundled = folder.holder is not None and self._may_bundle(folder.holder)
        placed = self._placement.package_in(folder, must_match=may_be_bundled or not is_new)
        if placed is None and is_new and not may_be_bundled:
            name = os.path.relpath(folder.path, self._stage.layout.root)
            lockfile = self._dialect.files.lockfile
            cause = f"The package manager has installed {name}, which is not in {lockfile}, so was not checked."
            raise ManagerError(cause, f"Bring {lockfile} up to date, with an install that may change it.")
        return placed

    def _may_bundle(self, holder: str) -> bool:
        package = self._told.get(holder)
        return package is None or is_in_virtual_store(holder) or self._dialect.cache.holds_modules(package)

    def _describe(self, folder: PackageFolder, placed: Placed) -> Planned:
        planned = self._describer.planned(placed.package, folder.path, has_scripts=self._has_scripts(folder))
        return replace(planned, doubt=placed.doubt)

    def _has_scripts(self, folder: PackageFolder) -> bool:
        return bool(install_scripts(folder.manifest)) or builds_addon(self._stage.on_host(folder.path))

    def _tarball(self, folder: PackageFolder, folders: dict[str, PackageFolder]) -> Tarball:
        """Return what was unpacked there. The manager has checked it against the lockfile's hash."""
        package = self._told[folder.path]
        assert package
        source = package.source or Source("registry", package.name, package.version)
        has_scripts = self._has_scripts(folder)  # Only then is it worth reading an archive, for the script cache.
        nested = []
        if os.path.isdir(self._stage.on_host(f"{folder.path}/node_modules")):
            nested = [path for path, inner in folders.items() if inner.holder and is_within(inner.holder, folder.path)]
        return Tarball(
            folder=folder.path,
            source=source,
            address=source.place if source.type == "url" else None,
            registry=without_login(self._registries.for_package(package.name)),
            was_downloaded=self._dialect.cache.vouches_for(package),
            hashes=self._dialect.cache.hashes_of(package) if has_scripts else sole_hash(package.integrity),
            nested_files=tuple(f"{path}/{MANIFEST}" for path in nested if self._may_bundle(folder.path)),
        )

    def _absent(self) -> list[Planned]:
        installed = {package.content for package in self._told.values() if package}
        return [each for package, each in self._resolution.planned() if package.content not in installed]

    def _tell(self, planned: Sequence[Planned], tarballs: Sequence[Tarball], absent: Sequence[Planned]) -> None:
        gate, root = self._gate, self._stage.layout.root
        gate.check_packages([*planned, *absent], tree=root, left_out=[each.path for each in absent])
        scripted = [each.path for each in planned if each.has_scripts]
        unpacked = {tarball.folder for tarball in tarballs}
        build = Build(root, tarballs, (), self._resolution.resolved, scripted, sorted(unpacked.intersection(scripted)))
        query = gate.check_build(build)
        gate.check_releases(query, self._client.answer(query), tree=root)


def _as_bundled(folder: PackageFolder) -> Planned:
    version = str(folder.manifest.get("version") or "")
    return Planned(folder.path, folder_name(folder.path), version, "", None, (), folder.holder, has_scripts=False)
