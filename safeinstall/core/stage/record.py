"""The record, kept in node_modules, of how it differs from the tarballs that the lockfile pins.

An install of no package leaves no node_modules, and we add none. Its record is kept aside, in our cache.
"""

import os
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from safeinstall.core.key import seal, unseal
from safeinstall.core.stage.provenance import Provenance
from safeinstall.core.stage.workspace import short_hash
from safeinstall.core.tree import SET_ID_BITS, describe, status_of
from safeinstall.dirs import OUR_PREFIX, cache_dir
from safeinstall.errors import StorageError

RECORD_PATH = f"node_modules/{OUR_PREFIX}-record"
RECORD_VERSION = 3  # Version 2 lacks `untidy_bins` and `nested`, and version 1 also `proved` and `provenance`.
FORGED = "changed by a script"  # In `found`, for a file that only the package manager may write.
_PURPOSE = "install record"


@dataclass(frozen=True)
class Record:
    """What a passing install left in node_modules. The fields are a stored format.

    Paths are relative to the project, and files are as `describe_with_set_id` puts them.
    """

    # Each installed package's folder, and its version.
    packages: Mapping[str, str] = field(default_factory=dict)
    # Those in the lockfile that npm left out: omitted, for another platform, or optional and failed.
    left_out: Sequence[str] = ()
    # Those that were packed here, from a folder or a git commit (given). `changes` has all their files.
    packed: Mapping[str, str] = field(default_factory=dict)
    # Those with scripts that were installed with no record, so that nothing says what the scripts made.
    inherited: Sequence[str] = ()
    # The bin links that npm made. Some lead to files that no tarball has.
    bins: Sequence[str] = ()
    # Those that it has since removed, as with a name that two packages shared, or left to a package that it removed.
    untidy_bins: Mapping[str, str] = field(default_factory=dict)
    # What scripts added, changed or removed in node_modules.
    changes: Mapping[str, str] = field(default_factory=dict)
    # How a file that an earlier install left looked before a script changed it. Unless that is how its tarball
    # has it, the script built on something that never passed.
    found: Mapping[str, str] = field(default_factory=dict)
    # The settings that shape the tree, such as `--install-links`.
    flags: Sequence[str] = ()
    # The packages within others that safeinstall itself unpacked and proved. Any other there may be its holder's work.
    proved: Sequence[str] = ()
    # The other projects in which this one's scripts have installed. Each has a record of its own.
    nested: Sequence[str] = ()
    # The project that it was made for.
    provenance: Provenance | None = None

    def sealed(self, key: bytes) -> bytes:
        """Return the content of the record's file, signed with `key`."""
        provenance = vars(self.provenance) if self.provenance else None
        return seal(key, _PURPOSE, {"version": RECORD_VERSION, **vars(self), "provenance": provenance})


@dataclass(frozen=True, order=True)
class Difference:
    """One way in which node_modules is not what passed."""

    path: str  # Relative to the project.
    how: Literal["changed", "missing", "added", "unrecorded"]
    kind: Literal["file", "folder", "package", "bin link", "cache"]  # A cache stands for the files that a tool added.


def record_aside(project: str) -> Path:
    """Return where the record of a project with no node_modules is kept. It is pruned with the project's caches."""
    return cache_dir() / "records" / short_hash(project)


def read_record(project: str, key: bytes) -> Record | None:
    """Return the project's record, or None if it is missing, was altered or was made with another key."""
    path = Path(project, RECORD_PATH)
    if not os.path.lexists(path):
        path = record_aside(project)
    if not path.is_file():
        return None
    content = unseal(key, _PURPOSE, path.read_bytes())
    if content is None:
        return None
    version = content.pop("version")
    if version > RECORD_VERSION:
        raise StorageError(f"{path} was written by a newer safeinstall.", "Upgrade safeinstall, or run `npm ci`.")
    provenance = content.pop("provenance", None)
    return Record(**content, provenance=Provenance.from_json(provenance) if provenance else None)


def proved_folders(project: str, record: Record | None) -> set[str]:
    """Return the record's `proved` as absolute paths."""
    if record is None:
        return set()
    return {f"{project}/{name}" for name in record.proved}


def describe_with_set_id(path: str) -> str:
    """Return an entry as `tree.describe` does, followed by its setuid and setgid bits if it has any."""
    status = status_of(path)
    bits = status.st_mode & SET_ID_BITS if status else 0
    if not bits:
        return describe(path)
    return f"{describe(path)} {bits:o}"


def is_file_or_link(description: str) -> bool:
    return description.partition(" ")[0] not in ("absent", "folder")


def package_of(path: str) -> str:
    """Return the folder of the innermost package that holds `path`, or the dot entry of node_modules that does."""
    outer, marker, inner = path.rpartition("node_modules/")
    parts_in_name = 2 if inner.startswith("@") else 1
    name = "/".join(inner.split("/")[:parts_in_name])
    return outer + marker + name


def holder_of(path: str, packages: Container[str]) -> str:
    """Return the innermost of `packages` that holds the relative `path`, or "", the project's root, if none does.

    Unlike `package_of`, this is not misled by a tarball that has a node_modules of test data.
    """
    while path and path not in packages:
        path = os.path.dirname(path)
    return path
