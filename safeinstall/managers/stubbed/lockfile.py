"""A lockfile's packages, in terms that are the same for pnpm and Yarn."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from safeinstall.core.identity.naming import Planned
from safeinstall.core.identity.sources import Locked, Source
from safeinstall.errors import ManagerError


@dataclass(frozen=True, slots=True)
class LockedPackage:
    """One package that the manager may fetch. Workspaces and links are none."""

    name: str
    version: str
    source: Source | None  # None for the release at its registry's usual address.
    integrity: str
    folder_names: frozenset[str]  # The names that it may have in a node_modules.
    is_optional: bool = False  # It is only for some machines.
    is_patched: bool = False

    @property
    def origin(self) -> tuple[str, str]:
        """What all versions of one package have in common."""
        if self.source is None:
            return "registry", self.name
        if self.source.type == "url" and "/-/" in self.source.place:
            return "url", self.source.place.partition("/-/")[0]
        return self.source.type, self.source.place

    @property
    def content(self) -> tuple[str, str, Source | None, str]:
        """All that decides which files it has."""
        return self.name, self.version, self.source, self.integrity


def as_locked(packages: Iterable[LockedPackage]) -> Locked:
    versions = set()
    commits = set()
    for package in packages:
        versions.add((package.name, package.version))
        if package.source and package.source.type == "git":
            commits.add((package.source.place, package.source.ref))
    return Locked(frozenset(versions), frozenset(commits), frozenset())


class Describer:
    """Describes the packages of one lockfile to the gate. `declared` are the sources that the project names."""

    def __init__(self, packages: Iterable[LockedPackage], declared: Collection[Source]) -> None:
        self._declared: dict[str, list[Source]] = defaultdict(list)
        self._locked: dict[str, set[Source]] = defaultdict(set)
        for source in sorted(declared):
            self._declared[source.place].append(source)
        for package in packages:
            if package.source:
                self._locked[package.source.place].add(package.source)

    def planned(self, package: LockedPackage, folder: str, *, has_scripts: bool = False) -> Planned:
        source = package.source
        declared = self._declared[source.place] if source else []
        return Planned(
            path=folder,
            name=package.name,
            version=package.version,
            integrity=package.integrity,
            source=source,
            wanted=tuple(declared) or (Source("registry", package.name),),
            bundler=None,
            has_scripts=has_scripts,
            # A declaration answers for one commit of its repository. A dependency has chosen any further one.
            is_pinned_by_a_dependency=source is not None and 0 < len(declared) < len(self._locked[source.place]),
            is_patched=package.is_patched,
        )


def cannot_check(lockfile: str, key: str, remedy: str) -> ManagerError:
    return ManagerError(f"{lockfile} has {key}, which is of no kind that safeinstall can check.", remedy)
