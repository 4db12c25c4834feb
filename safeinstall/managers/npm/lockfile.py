"""Reading manifests and lockfiles. One that is missing or damaged reads as empty: npm will say what is wrong."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

from safeinstall.core.manifest import read_json, table

LOCKFILES = ("npm-shrinkwrap.json", "package-lock.json")
HIDDEN_LOCKFILE = "node_modules/.package-lock.json"


def read_lockfile(root: str) -> dict[str, Any]:
    """The project's lockfile or, failing that, the one that npm keeps in node_modules."""
    names = (*LOCKFILES, HIDDEN_LOCKFILE)
    return next(filter(None, (read_json(f"{root}/{name}") for name in names)), {})


def locked_versions(lock: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    if "packages" in lock:
        for location, entry in table(lock, "packages").items():
            if "node_modules/" in location and isinstance(entry, dict):
                yield (str(entry.get("name") or location.rpartition("node_modules/")[2]), str(entry.get("version")))
        return
    for name, entry in table(lock, "dependencies").items():
        if isinstance(entry, dict):
            yield name, str(entry.get("version"))
            yield from locked_versions(entry)


def declares_bin(folder: str, name: str, file: str) -> bool:
    manifest = read_json(f"{folder}/package.json")
    bins = manifest.get("bin")
    named = {str(manifest.get("name")): bins} if isinstance(bins, str) else table(manifest, "bin")
    return any((os.path.basename(key), os.path.normpath(str(path))) == (name, file) for key, path in named.items())
