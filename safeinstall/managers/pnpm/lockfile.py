"""Reading pnpm-lock.yaml, of version 9."""

import os
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from safeinstall.core.identity.sources import Source
from safeinstall.core.identity.specs import name_in
from safeinstall.core.manifest import table
from safeinstall.errors import ManagerError
from safeinstall.managers.pnpm.workspace import LOCKFILE
from safeinstall.managers.stubbed.documents import Table, tables_in, unreadable
from safeinstall.managers.stubbed.local_packages import DEPENDENCY_FIELDS
from safeinstall.managers.stubbed.lockfile import LockedPackage, cannot_check
from safeinstall.managers.stubbed.release import is_version
from safeinstall.managers.stubbed.specs import repository_at, source_of

_PLATFORM_FIELDS = ("os", "cpu", "libc")


def parse_lockfile(text: str, root: str, *, with_runtimes: bool) -> list[LockedPackage]:
    """Return the project's packages. A document before the project's has those of pnpm itself."""
    documents = tables_in(text, shown_as=LOCKFILE)
    if not documents:
        return []
    lockfile = documents[-1]
    if not str(lockfile.get("lockfileVersion")).startswith("9"):
        raise unreadable(LOCKFILE, "it is not of version 9, which pnpm 9 to 12 write")
    aliases = _aliases_in(lockfile)
    patched = {_without_peers(key) for key in table(lockfile, "snapshots") if "(patch_hash=" in key}
    packages = []
    for key, entry in table(lockfile, "packages").items():
        if not isinstance(entry, dict):
            raise unreadable(LOCKFILE, "a package has no resolution")
        if with_runtimes or "@runtime:" not in key:
            packages.append(_package(key, entry, root, aliases[key], is_patched=key in patched))
    return packages


def _package(key: str, entry: Table, root: str, aliases: set[str], *, is_patched: bool) -> LockedPackage:
    name = name_in(key)
    reference = key[len(name) + 1 :]
    resolution = table(entry, "resolution")
    source = _source(key, resolution, root)
    version = reference if is_version(reference.partition("+")[0]) else str(entry.get("version", ""))
    # pnpm would take these fields over the key, and so fetch another package than the one that is checked.
    is_contradicted = entry.get("name", name) != name or entry.get("version", version) != version
    if is_contradicted or (source is None and version != reference):
        raise _cannot_check(key)
    return LockedPackage(
        name=name,
        version=version,
        source=source,
        integrity=str(resolution.get("integrity", "")),
        folder_names=frozenset({name, *aliases}),
        is_optional=any(field in entry for field in _PLATFORM_FIELDS),
        is_patched=is_patched,
    )


def _source(key: str, resolution: Table, root: str) -> Source | None:
    kind = resolution.get("type")
    if kind == "git":
        return repository_at(str(resolution.get("repo")))._replace(ref=str(resolution.get("commit")))
    if kind == "directory":
        return Source("directory", os.path.normpath(os.path.join(root, str(resolution.get("directory")))))
    if kind is None and "tarball" not in resolution and "integrity" in resolution:
        return None
    source = source_of(str(resolution.get("tarball")), root) if kind is None else None
    if source is None:
        raise _cannot_check(key)
    return source


def _cannot_check(key: str) -> ManagerError:
    remedy = "Pass --no-runtime, and install it yourself." if "@runtime:" in key else "Take it out, and resolve again."
    return cannot_check(LOCKFILE, key, remedy)


def _aliases_in(lockfile: Table) -> dict[str, set[str]]:
    """Return, by a package's key, the other names under which some package depends on it."""
    aliases = defaultdict(set)
    for dependent in (*table(lockfile, "importers").values(), *table(lockfile, "snapshots").values()):
        for name, reference in _dependencies_of(dependent):
            aliases[_without_peers(reference)].add(name)
    return aliases


def _dependencies_of(dependent: Any) -> Iterator[tuple[str, str]]:
    for field in DEPENDENCY_FIELDS if isinstance(dependent, dict) else ():
        for name, value in table(dependent, field).items():
            yield name, str(value.get("version") if isinstance(value, dict) else value)


def _without_peers(key: str) -> str:
    return key.partition("(")[0]
