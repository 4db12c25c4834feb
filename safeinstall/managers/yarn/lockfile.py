"""Reading yarn.lock, in Yarn 1's form and in Berry's."""

import base64
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from urllib.parse import parse_qs, unquote

from safeinstall.core.identity.sources import Source, without_login
from safeinstall.core.identity.specs import name_in
from safeinstall.core.manifest import ALIAS_PREFIX, table
from safeinstall.errors import ManagerError
from safeinstall.managers.stubbed.documents import Table, tables_in, unreadable
from safeinstall.managers.stubbed.lockfile import LockedPackage, cannot_check
from safeinstall.managers.stubbed.specs import LINK_PROTOCOLS, source_of
from safeinstall.managers.yarn.syntax import parse_blocks

LOCKFILE = "yarn.lock"

_SHA1 = re.compile(r"[0-9a-f]{40}")
_MOST_PATCHES = 8


def _split(descriptor: str) -> tuple[str, str]:
    """Return the name and the rest of `name@range`."""
    name = name_in(descriptor)
    return name, descriptor[len(name) + 1 :]


def _cannot_check(key: str) -> ManagerError:
    return cannot_check(LOCKFILE, key, "Depend on a release, a tarball or a folder in its place.")


# Yarn 1


def parse_classic(text: str, root: str) -> list[LockedPackage]:
    entries: dict[int, Table] = {}
    patterns: dict[int, list[str]] = defaultdict(list)
    for pattern, entry in parse_blocks(text, shown_as=LOCKFILE).items():
        if not isinstance(entry, dict) or pattern == "__metadata":
            raise unreadable(LOCKFILE, "it is not a lockfile of Yarn 1")
        entries[id(entry)] = entry
        patterns[id(entry)].append(pattern)
    optional = {name for entry in entries.values() for name in table(entry, "optionalDependencies")}
    packages = [_classic_package(patterns[key], entry, root, optional) for key, entry in entries.items()]
    return [package for package in packages if package]


def _classic_package(patterns: list[str], entry: Table, root: str, optional: set[str]) -> LockedPackage | None:
    folder_names = {name_in(pattern) for pattern in patterns}
    name, spec = _split(patterns[0])
    resolved = str(entry.get("resolved", ""))
    if not resolved and spec.startswith(LINK_PROTOCOLS):
        return None
    if spec.startswith(ALIAS_PREFIX):
        name = name_in(spec.removeprefix(ALIAS_PREFIX))
    address, _, fragment = resolved.partition("#")
    source = source_of(resolved or spec, root)
    if source and source.type != "git":
        source = source_of(address or spec, root)
    if source is None and resolved:
        raise _cannot_check(patterns[0])
    integrity = str(entry.get("integrity", ""))
    if not integrity and source and source.type != "git" and _SHA1.fullmatch(fragment):
        integrity = f"sha1-{base64.b64encode(bytes.fromhex(fragment)).decode()}"
    if "name" in entry:
        folder_names.add(str(entry["name"]))
    is_optional = not optional.isdisjoint(folder_names)
    return LockedPackage(name, str(entry.get("version", "")), source, integrity, frozenset(folder_names), is_optional)


# Berry


def parse_berry(text: str, root: str) -> list[LockedPackage]:
    """Its checksums are of Yarn's own archives, which no registry lists. So no package has an `integrity`."""
    documents = tables_in(text, shown_as=LOCKFILE)
    if not documents:
        return []
    if "__metadata" not in documents[0] or len(documents) > 1:
        raise unreadable(LOCKFILE, "it is not a lockfile of Yarn 2 or later")
    packages = []
    for key, entry in documents[0].items():
        if key == "__metadata":
            continue
        if not isinstance(entry, dict):
            raise _cannot_check(key)
        package = _berry_package(str(entry.get("resolution")), str(entry.get("version", "")), root)
        if package:
            names = frozenset(_names_in(key.split(",")))
            packages.append(replace(package, folder_names=names, is_optional="conditions" in entry))
    return packages


def _names_in(descriptors: Iterable[str]) -> set[str]:
    return {name_in(descriptor.strip()) for descriptor in descriptors}


def _berry_package(locator: str, version: str, root: str, patches: int = 0) -> LockedPackage | None:
    name, reference = _split(locator)
    place, _, query = reference.partition("::")
    parameters = {key: values[0] for key, values in parse_qs(query).items()}
    if place.startswith(("workspace:", *LINK_PROTOCOLS)):
        return None
    if place.startswith("patch:") and patches < _MOST_PATCHES:
        inner, _, files = place.removeprefix("patch:").partition("#")
        package = _berry_package(unquote(inner), version, root, patches + 1)
        is_yarns_own = all(re.fullmatch(r"(optional!|~)?builtin<[\w/]+>", file) for file in files.split("&"))
        return package and replace(package, is_patched=package.is_patched or not is_yarns_own)

    source: Source | None
    if place.startswith(ALIAS_PREFIX) and "@" not in place:
        version = place.removeprefix(ALIAS_PREFIX)
        address = parameters.get("__archiveUrl")
        source = Source("url", without_login(address)) if address else None
    elif place.startswith("file:"):
        workspace = _split(parameters.get("locator", ""))[1]
        folder = (
            os.path.join(root, workspace.removeprefix("workspace:")) if workspace.startswith("workspace:") else root
        )
        source = source_of(place.partition("#")[0], folder)
    else:
        source = source_of(place, root)
        if source is None:
            raise _cannot_check(locator)
    return LockedPackage(name, version, source, "", frozenset())
