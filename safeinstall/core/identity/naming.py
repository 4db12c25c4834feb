"""Naming a package by where it came from, never by an alias or the name that it gives itself."""

import os
import re
from collections.abc import Callable, Container
from dataclasses import dataclass, replace
from urllib.parse import unquote, urlsplit

from safeinstall.core.identity.sources import Source
from safeinstall.core.manifest import Manifest
from safeinstall.policy.findings import Package

# <registry>/<name>/-/<file>-<version>.tgz, where some registries repeat the scope before the file.
_TARBALL = re.compile(r"/(?P<name>(?:@[^/]+/)?(?P<base>[^/]+))/-/(?:@[^/]+/)?(?P=base)-(?P<version>\d[^/]*)\.tgz$")
# One step of a path. A scope and what follows it are one name.
_NAME_IN_PATH = re.compile(r"(?:@[^/]+/)?[^/]+")


@dataclass(frozen=True, slots=True)
class Planned:
    """One package of the tree, as the package manager describes it. The name and version are only claims."""

    path: str
    name: str
    version: str
    integrity: str
    source: Source | None  # None where the lockfile leaves download addresses out.
    wanted: tuple[Source, ...]  # What its dependents asked for.
    bundler: str | None  # The folder of the package in whose tarball it came.
    has_scripts: bool
    is_pinned_by_a_dependency: bool = False  # A dependency's own lockfile chose it.
    is_patched: bool = False  # The project has the manager change its files.
    asked_for_by: tuple[str, ...] = ()  # The project's folders that ask the registry for it under this folder's name.
    doubt: str | None = None  # Why the manager cannot tell that this is the package in the folder, if it cannot.


def folder_name(path: str) -> str:
    """Return the name under which the package in this folder is imported, with its scope."""
    if "/node_modules/" in path:
        return path.rpartition("/node_modules/")[2]
    return os.path.basename(path)


def is_package_folder(path: str) -> bool:
    """Whether `path` is a package's own place in a node_modules, and not a folder within one."""
    if "/node_modules/" not in path:
        return False
    name = folder_name(path)
    slashes = 1 if name.startswith("@") else 0
    return name.count("/") == slashes


def is_release_address(source: Source) -> bool:
    """Whether it is laid out as a registry's tarballs are."""
    return source.type == "url" and _TARBALL.search(unquote(urlsplit(source.place).path)) is not None


def identify(planned: Planned, *, root: str, is_registry: Callable[[str], bool], from_disk: bool = False) -> Package:
    """Return the name that policies know the package by.

    `from_disk` is for a package that the manager found installed, whose name and address may be its own claims.
    That one is believed only if it is what a dependent asked for.
    """
    source = _source_of(planned)
    package = _name_by_source(planned, source, root, is_registry)
    if planned.doubt:
        package = replace(package, doubt=planned.doubt)
    if not from_disk:
        return package
    alias = folder_name(planned.path)
    asked_for = {wanted.place for wanted in planned.wanted} or {alias}
    if package.key in asked_for or (source and source.place in asked_for):
        return package
    return Package(alias, planned.version, "file", f"file:{package.location}", package.location)


def identify_unpacked(
    planned: Planned, manifest: Manifest, *, root: str, is_registry: Callable[[str], bool], asked: Container[str]
) -> Package:
    """Return the name of a package whose tarball is at hand, and whose `source` is what was really fetched.

    Where that source does not tell which release it is, the tarball's manifest says which to check it against.
    `asked` are the addresses that some manifest asks for.
    """
    own = self_named(manifest, _location_of(planned.path, root))
    package = identify(replace(planned, version=own.version or planned.version), root=root, is_registry=is_registry)
    is_odd_address_on_a_registry = package.source == "url" and is_registry(package.origin)
    if is_odd_address_on_a_registry and package.origin not in asked:
        return replace(own, name=own.name or package.name)
    return package


def self_named(manifest: Manifest, location: str) -> Package:
    """Return the release that a manifest says it is. That may count against a package, but never for it."""
    name, version = manifest.get("name"), manifest.get("version")
    if not isinstance(name, str):
        return Package("", "", location=location)
    as_published = str(version or "").lstrip("=v \t").partition("+")[0].strip()
    return Package(name.strip(), as_published, location=location)


def _source_of(planned: Planned) -> Source | None:
    """Return its address or, where the lockfile has none, the git, URL or file source that was asked for."""
    if planned.source or not planned.wanted:
        return planned.source
    if any(wanted.type == "registry" for wanted in planned.wanted):
        return None
    return planned.wanted[0]


def _name_by_source(planned: Planned, source: Source | None, root: str, is_registry: Callable[[str], bool]) -> Package:
    location = _location_of(planned.path, root)
    if source is None:
        return Package(planned.name, planned.version, location=location)
    if source.type == "registry":
        return Package(source.place, source.ref or planned.version, location=location)
    if source.type == "url" and is_registry(source.place):
        release = _release_at(source.place, planned, location)
        if release:
            return release
    alias = folder_name(planned.path)
    if source.type == "git":
        return Package(alias, planned.version, "git", source.place, location)
    if source.type == "url":
        return Package(alias, planned.version, "url", source.place, location)
    return Package(alias, planned.version, "file", f"file:{os.path.relpath(source.place, root)}", location)


def _location_of(path: str, root: str) -> str:
    if path.startswith(f"{root}/"):
        return path[len(root) + 1 :]  # Nearly all are, and `relpath` is slow.
    return os.path.relpath(path, root)


def _release_at(url: str, planned: Planned, location: str) -> Package | None:
    """Return the package that a registry serves at `url`, if the address tells."""
    path = os.path.normpath(unquote(urlsplit(url).path))
    tarball = _TARBALL.search(path)
    if tarball:
        return Package(tarball["name"], tarball["version"], location=location)
    # A registry with a layout of its own.
    names_in_address = _NAME_IN_PATH.findall(os.path.dirname(path))
    for wanted in planned.wanted:
        if wanted.type == "registry" and wanted.place in names_in_address:
            return Package(wanted.place, planned.version, location=location)
    return None
