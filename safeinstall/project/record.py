"""The record, kept in node_modules, of how it differs from the tarballs that the lockfile pins."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from safeinstall.errors import StorageError
from safeinstall.files import is_within
from safeinstall.project.key import seal, unseal
from safeinstall.project.modules import OUR_PREFIX
from safeinstall.project.tree import describe, is_plain_path

RECORD_PATH = f"node_modules/{OUR_PREFIX}-record"
RECORD_VERSION = 1
_PURPOSE = "install record"


@dataclass(frozen=True)
class Record:
    """Paths are relative to the project."""

    # Each installed package's folder, and its version.
    packages: Mapping[str, str] = field(default_factory=dict)
    # Those in the lockfile that npm left out: omitted, for another platform, or optional and failed.
    left_out: tuple[str, ...] = ()
    # What scripts added, changed or removed in node_modules, as `tree.describe` puts it.
    changes: Mapping[str, str] = field(default_factory=dict)
    # The settings that shape the tree, such as `--install-links`.
    flags: tuple[str, ...] = ()

    def sealed(self, key: bytes) -> bytes:
        return seal(key, _PURPOSE, {"version": RECORD_VERSION, **vars(self)})


def read_record(project: str, key: bytes) -> Record | None:
    """None if there is none, or if it was altered or made with another key."""
    path = Path(project, RECORD_PATH)
    content = unseal(key, _PURPOSE, path.read_bytes()) if path.is_file() else None
    if content is None:
        return None
    if content["version"] != RECORD_VERSION:
        raise StorageError(f"{path} was written by a newer safeinstall.", "Upgrade safeinstall, or run `npm ci`.")
    return Record(content["packages"], tuple(content["left_out"]), content["changes"], tuple(content["flags"]))


def package_of(path: str) -> str:
    """The folder of the innermost package that holds `path`, or the dot entry of node_modules that does."""
    outer, marker, inner = path.rpartition("node_modules/")
    parts = inner.split("/")
    return outer + marker + "/".join(parts[: 2 if inner.startswith("@") else 1])


def updated_changes(
    earlier: Mapping[str, str], *, staged_root: str, replaced: Iterable[str], touched: Iterable[str]
) -> dict[str, str]:
    """Only what scripts touched in this install is looked at, so nothing else can slip into the record."""
    gone = set(replaced)
    changes = {path: seen for path, seen in earlier.items() if not _lies_in(path, gone)}
    for path in touched:
        staged = f"{staged_root}/{path}"
        changes[path] = describe(staged) if is_plain_path(os.path.dirname(staged)) else "absent"
    return changes


def _lies_in(path: str, packages: set[str]) -> bool:
    package = package_of(path)
    if package.rpartition("/")[2].startswith(".") and "/node_modules/" in package:
        package = package_of(package.rpartition("/node_modules/")[0])
    return package in packages and is_within(path, package)
