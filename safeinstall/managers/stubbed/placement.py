"""Which of a lockfile's packages lies in which folder. These managers do not say, so the stage is looked at."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from safeinstall.core.identity.naming import folder_name, self_named
from safeinstall.core.manifest import MANIFEST, Manifest, read_manifest
from safeinstall.core.tree import is_folder, is_plain_folder, status_of
from safeinstall.managers.stubbed.dialect import OnHost
from safeinstall.managers.stubbed.lockfile import LockedPackage

VIRTUAL_STORE = ".pnpm"

_AMBIGUOUS = "the lockfile has packages from different places under that name"


class PackageFolder(NamedTuple):
    """A real folder in a node_modules, as opposed to a link."""

    path: str
    holder: str | None  # The package in whose own node_modules it lies.
    manifest: Manifest
    stamp: tuple[int, int, str] | None  # It changes when the manager puts a package there.


class Placed(NamedTuple):
    package: LockedPackage
    doubt: str | None = None


def package_folders(projects: Iterable[str], on_host: OnHost) -> dict[str, PackageFolder]:
    """Return each package in these projects' node_modules, by its path, with holders before what they hold."""
    folders = {}
    pending: list[tuple[str, str | None]] = []
    for project in projects:
        modules = f"{project}/node_modules"
        if is_plain_folder(on_host(modules)):
            pending.append((modules, None))
            pending += [(f"{slot}/node_modules", None) for slot in _subfolders(f"{modules}/{VIRTUAL_STORE}", on_host)]
    while pending:
        modules, holder = pending.pop()
        for path in _packages_in(modules, on_host):
            folders[path] = _look_at(path, holder, on_host)
            pending.append((f"{path}/node_modules", path))
    return folders


def _packages_in(modules: str, on_host: OnHost) -> Iterator[str]:
    for path in _subfolders(modules, on_host):
        if os.path.basename(path).startswith("@"):
            yield from _subfolders(path, on_host)
        else:
            yield path


def _subfolders(folder: str, on_host: OnHost) -> list[str]:
    if not is_folder(on_host(folder)):
        return []
    with os.scandir(on_host(folder)) as entries:
        names = [entry.name for entry in entries if entry.is_dir(follow_symlinks=False)]
    return [f"{folder}/{name}" for name in sorted(names) if not name.startswith(".")]


def _look_at(path: str, holder: str | None, on_host: OnHost) -> PackageFolder:
    status = status_of(on_host(f"{path}/{MANIFEST}"))
    manifest = read_manifest(on_host(path))
    # Yarn gives every file one time, and a new file may get the inode of the one that it replaces.
    stamp = (status.st_ino, status.st_mtime_ns, f"{manifest.get('name')} {manifest.get('version')}") if status else None
    return PackageFolder(path, holder, manifest, stamp)


def is_in_virtual_store(path: str) -> bool:
    return f"/node_modules/{VIRTUAL_STORE}/" in path


class Placement:
    """A manager puts a package under one of its names. A manifest only tells the versions of one package apart."""

    def __init__(self, packages: Iterable[LockedPackage]) -> None:
        self._by_folder_name: dict[str, list[LockedPackage]] = defaultdict(list)
        for package in packages:
            for name in package.folder_names:
                self._by_folder_name[name].append(package)

    def package_in(self, folder: PackageFolder, *, must_match: bool) -> Placed | None:
        """Return the package that the manager would have put there. With `must_match`, its version must agree."""
        candidates = self._by_folder_name.get(folder_name(folder.path), [])
        candidates = _named_by_slot(candidates, folder.path) or candidates
        version = self_named(folder.manifest, "").version
        matching = [package for package in candidates if package.version in (version, "")]
        if not matching and (must_match or not candidates):
            return None
        chosen = sorted(matching or candidates, key=lambda package: not package.is_patched)
        is_one_package = len({package.origin for package in candidates}) == 1
        is_one_release = len({package.content for package in chosen}) == 1
        return Placed(chosen[0], None if is_one_package and is_one_release else _AMBIGUOUS)


def _named_by_slot(candidates: Sequence[LockedPackage], path: str) -> list[LockedPackage]:
    """Return the registry's packages after which this folder of the virtual store is named."""
    slot = path.partition(f"/node_modules/{VIRTUAL_STORE}/")[2].partition("/")[0]
    named = []
    for package in candidates:
        start = f"{package.name}@{package.version}".replace("/", "+")
        is_release = package.source is None or package.origin[1].endswith(f"/{package.name}")
        if is_release and (slot == start or slot.startswith(f"{start}_")):
            named.append(package)
    return named
