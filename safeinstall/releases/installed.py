"""The releases that are in a node_modules already, which the cooldown must not replace with older ones.

A package can say anything in its manifest, and carry anything in its own node_modules. So a folder counts only under
the name that a dependent asks for there, and never if it is bundled.
"""

import os
from collections.abc import Iterator

from safeinstall.core.identity.specs import name_in
from safeinstall.core.manifest import ALIAS_PREFIX, MANIFEST, Manifest, read_json, table
from safeinstall.files import is_within

NameAndVersion = tuple[str, str]

_FIELDS = ("dependencies", "optionalDependencies", "peerDependencies")


def installed_releases(root: str) -> frozenset[NameAndVersion]:
    """Return the releases at the top of the node_modules in `root`, and all that they depend on."""
    root = os.path.realpath(root)
    at_the_top = {name: name for name in _names_in(f"{root}/node_modules")}
    at_the_top |= _dependencies(read_json(f"{root}/{MANIFEST}"), is_source=True)
    waiting = [(root, at_the_top)]
    visited = set()
    releases = set()
    while waiting:
        dependent, dependencies = waiting.pop()
        for imported_as, name in dependencies.items():
            folder = _find(imported_as, dependent, root)
            if folder is None or (folder, name) in visited:
                continue
            visited.add((folder, name))
            manifest = read_json(f"{folder}/{MANIFEST}")
            is_source = "/node_modules/" not in folder.removeprefix(root)  # A workspace or a linked folder.
            if not is_source and manifest.get("name") == name:
                releases.add((name, str(manifest.get("version"))))
            waiting.append((folder, _dependencies(manifest, is_source=is_source)))
    return frozenset(releases)


def _names_in(modules: str) -> Iterator[str]:
    for entry in _entries(modules):
        if entry.startswith("@"):
            yield from (f"{entry}/{name}" for name in _entries(f"{modules}/{entry}"))
        else:
            yield entry


def _entries(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _dependencies(manifest: Manifest, *, is_source: bool) -> dict[str, str]:
    """Return the registry's name for each dependency, by the name that it is imported as."""
    fields = (*_FIELDS, "devDependencies") if is_source else _FIELDS
    dependencies = {}
    for field in fields:
        for imported_as, spec in table(manifest, field).items():
            if is_source or not _is_bundled(imported_as, manifest):
                dependencies[imported_as] = _registry_name(imported_as, str(spec))
    return dependencies


def _is_bundled(name: str, manifest: Manifest) -> bool:
    bundled = manifest.get("bundleDependencies", manifest.get("bundledDependencies"))
    if isinstance(bundled, list | dict):
        return name in bundled
    return bool(bundled)


def _registry_name(imported_as: str, spec: str) -> str:
    if not spec.startswith(ALIAS_PREFIX):
        return imported_as
    return name_in(spec.removeprefix(ALIAS_PREFIX))


def _find(name: str, dependent: str, root: str) -> str | None:
    """Return the real folder, within `root`, that Node would take for `name` when `dependent` imports it."""
    parent = dependent
    while True:
        candidate = f"{parent}/node_modules/{name}"
        if os.path.isdir(candidate):
            folder = os.path.realpath(candidate)
            return folder if is_within(folder, root) else None
        if parent == root:
            return None
        parent = os.path.dirname(parent)
