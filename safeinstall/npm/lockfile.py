"""Reading manifests and lockfiles. One that is missing or damaged reads as empty: npm will say what is wrong."""

import json
import os
import stat
from collections.abc import Iterator, Mapping
from typing import Any

from safeinstall.registry.releases import INSTALL_EVENTS

LOCKFILES = ("npm-shrinkwrap.json", "package-lock.json")
_LARGEST = 256 << 20


def read_json(path: str, *, follow: bool = True) -> dict[str, Any]:
    """With `follow` off, for a file that a script could have swapped for a link or a pipe."""
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | (0 if follow else os.O_NOFOLLOW)), "rb") as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode) or status.st_size > _LARGEST:
                return {}
            data = json.loads(file.read().decode("utf-8-sig", errors="replace"))
    except (OSError, ValueError, RecursionError):
        return {}
    return data if isinstance(data, dict) else {}


def table(manifest: Mapping[str, Any], field: str) -> dict[str, Any]:
    value = manifest.get(field)
    return value if isinstance(value, dict) else {}


def install_scripts(manifest: Mapping[str, Any]) -> dict[str, str]:
    scripts = table(manifest, "scripts")
    return {event: scripts[event] for event in INSTALL_EVENTS if scripts.get(event) and isinstance(scripts[event], str)}


def builds_addon(folder: str) -> bool:
    """Whether npm counts the package's binding.gyp as an install script."""
    has_file = os.path.exists(f"{folder}/binding.gyp")
    return has_file and read_json(f"{folder}/package.json", follow=False).get("gypfile") is not False


def read_lockfile(root: str) -> dict[str, Any]:
    """The project's lockfile or, failing that, the one that npm keeps in node_modules."""
    names = (*LOCKFILES, "node_modules/.package-lock.json")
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
