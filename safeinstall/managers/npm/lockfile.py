"""Reading npm's lockfiles. One that is missing or damaged reads as empty: npm will say what is wrong."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

from safeinstall.core.identity.sources import Locked
from safeinstall.core.manifest import ALIAS_PREFIX, read_json, table
from safeinstall.policy.findings import Package

LOCKFILES = ("npm-shrinkwrap.json", "package-lock.json")  # In npm's order of preference.
HIDDEN_LOCKFILE = "node_modules/.package-lock.json"  # npm's own account of node_modules.

Entry = Mapping[str, Any]


def read_lockfile(root: str) -> dict[str, Any]:
    """Return the project's lockfile or, failing that, the one that npm keeps in node_modules."""
    for name in (*LOCKFILES, HIDDEN_LOCKFILE):
        lockfile = read_json(f"{root}/{name}")
        if lockfile:
            return lockfile
    return {}


def read_locked(root: str) -> Locked:
    return parse_locked(read_lockfile(root))


def parse_locked(lockfile: Mapping[str, Any]) -> Locked:
    """Return what a lockfile of any version pins."""
    is_version_1 = "packages" not in lockfile
    versions = set()
    commits = set()
    tarballs = set()
    for name, entry in _version_1_entries(lockfile) if is_version_1 else _entries(lockfile):
        versions.add(_release_of(name, str(entry.get("version"))))
        resolved = str(entry.get("resolved", ""))
        # Version 1 keeps a git dependency's address where the version would be.
        addresses = (resolved, str(entry.get("version"))) if is_version_1 else (resolved,)
        for address in addresses:
            repository, _, commit = address.partition("#")
            if commit:
                commits.add((repository, commit))
        if is_version_1:
            tarballs.add(resolved)  # npm asks for each tarball's manifest when it upgrades such a lockfile.
    return Locked(frozenset(versions), frozenset(commits), frozenset(tarballs))


def _release_of(name: str, version: str) -> tuple[str, str]:
    """Return an entry's real name and version. Version 1 keeps an alias where the version would be."""
    if not version.startswith(ALIAS_PREFIX):
        return name, version
    real_name, _, real_version = version.removeprefix(ALIAS_PREFIX).rpartition("@")
    return real_name, real_version


def _entries(lockfile: Mapping[str, Any]) -> Iterator[tuple[str, Entry]]:
    """Yield the name and entry of each installed package."""
    for location, entry in table(lockfile, "packages").items():
        if "node_modules/" in location and isinstance(entry, dict):
            yield str(entry.get("name") or location.rpartition("node_modules/")[2]), entry


def _version_1_entries(holder: Mapping[str, Any]) -> Iterator[tuple[str, Entry]]:
    for name, entry in table(holder, "dependencies").items():
        if isinstance(entry, dict):
            yield name, entry
            yield from _version_1_entries(entry)


def entries_for(project: str, package: Package) -> list[tuple[str, tuple[str, ...]]]:
    """Return the project's lockfile, with the keys of the package's entry, for each version of the format."""
    shrinkwrap, lockfile = LOCKFILES
    if os.path.isfile(f"{project}/{shrinkwrap}"):
        lockfile = shrinkwrap
    location = package.location or f"node_modules/{package.name}"
    if package.subproject:
        return [(lockfile, ("packages", location))]  # Version 1 has no entry outside the root's node_modules.
    version_1_keys: list[str] = []
    for name in f"/{location}".split("/node_modules/")[1:] or [package.name]:
        version_1_keys += ["dependencies", name]
    return [(lockfile, ("packages", location)), (lockfile, tuple(version_1_keys))]


def bin_names(folder: str, file: str) -> set[str]:
    """Return the names under which the manifest in `folder` offers `file` as a program."""
    manifest = read_json(f"{folder}/package.json")
    bins = table(manifest, "bin")
    if isinstance(manifest.get("bin"), str):
        bins = {str(manifest.get("name")): manifest["bin"]}
    return {os.path.basename(key) for key, path in bins.items() if os.path.normpath(str(path)) == file}
