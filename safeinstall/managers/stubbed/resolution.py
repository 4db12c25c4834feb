"""The first phase of an install: which packages the command comes to, found on a copy of the manifests.

The project's code runs here and nowhere else. All that leaves this phase is the lockfile and the manifests.
"""

import math
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from safeinstall.core.identity.naming import Planned
from safeinstall.core.identity.sources import Source
from safeinstall.managers.interface import Ended, Gate, StagedProject
from safeinstall.managers.stubbed.dialect import Cooldown, Dialect, Launch, OnHost
from safeinstall.managers.stubbed.lockfile import Describer, LockedPackage
from safeinstall.managers.stubbed.registry import RegistryClient
from safeinstall.managers.stubbed.staged_files import locked_so_far, plain_files, read_lockfile
from safeinstall.releases.checks import WantedHistory
from safeinstall.releases.cooldown import Resolved

RunOnCopy = Callable[[Launch, str], Ended]


@dataclass(frozen=True)
class Resolution:
    """The lockfile that the build must keep to."""

    root: str
    packages: Sequence[LockedPackage]
    declared: Collection[Source]
    resolved: Sequence[Resolved] = ()  # The releases that the project's lockfile lacked.
    # The manifests that the build must start from, if the user's command would not come to the same packages there.
    to_adopt: OnHost | None = None

    @cached_property
    def describer(self) -> Describer:
        return Describer(self.packages, self.declared)

    def planned(self) -> Iterator[tuple[LockedPackage, Planned]]:
        """Yield each package as if it had a folder of its own. No such folder exists."""
        for number, package in enumerate(self.packages):
            folder = f"{self.root}/node_modules/.locked/{number}/node_modules/{package.name}"
            yield package, self.describer.planned(package, folder)


class ResolvingFailed(Exception):
    """The manager has failed for reasons of its own."""

    def __init__(self, ended: Ended) -> None:
        super().__init__(f"exit code {ended.code}")
        self.ended = ended


@dataclass(frozen=True)
class Resolver:
    dialect: Dialect
    stage: StagedProject
    gate: Gate
    client: RegistryClient
    run: RunOnCopy
    declared: Collection[Source]
    with_code: bool

    def as_locked(self) -> Resolution:
        """Return the lockfile as it is."""
        return Resolution(self.stage.layout.root, read_lockfile(self.dialect, self.stage.on_host), self.declared)

    def resolve(self) -> Resolution:
        """Run the command for its lockfile alone, and again if it has chosen a version that is too young."""
        launch = self.dialect.resolving(None, with_code=self.with_code)
        assert launch
        packages, files = self._rehearse(launch)
        first_choice = self._new_releases(packages)
        young, cooldown = self._too_young(first_choice)
        aged_launch = self.dialect.resolving(cooldown, with_code=self.with_code) if young else None
        if aged_launch:
            try:
                packages, files = self._rehearse(aged_launch)
            except ResolvingFailed:
                aged_launch = None  # Only a young version fits. The gate holds the install with its age.
        releases = self._new_releases(packages)
        passed_over = {name: version for name, version in young if (name, version) not in releases}
        resolved = [Resolved(name, version, passed_over.get(name)) for name, version in releases]
        resolved += self._kept(packages, passed_over.keys() - {name for name, _ in releases}, passed_over)
        to_adopt = files if aged_launch or self.with_code else None
        return Resolution(self.stage.layout.root, packages, self.declared, resolved, to_adopt)

    def _rehearse(self, launch: Launch) -> tuple[list[LockedPackage], OnHost]:
        copy = self.stage.copy_manifests()
        ended = self.run(launch, copy)
        if ended.code:
            raise ResolvingFailed(ended)
        files = plain_files(lambda path: copy + path)
        return read_lockfile(self.dialect, files), files

    def _new_releases(self, packages: Sequence[LockedPackage]) -> list[tuple[str, str]]:
        """Return the name and version of each package from a registry that the project's lockfile lacks."""
        releases = {_release(package) for package in packages if package.source is None or package.origin[0] == "url"}
        return sorted(releases - {_release(package) for package in locked_so_far(self.dialect)})

    def _kept(self, packages: Sequence[LockedPackage], names: Collection[str], young: dict[str, str]) -> list[Resolved]:
        """Return the versions that the project had already, and keeps because the newer ones are too young."""
        return [Resolved(*_release(package), young[package.name]) for package in packages if package.name in names]

    def _too_young(self, releases: Sequence[tuple[str, str]]) -> tuple[list[tuple[str, str]], Cooldown | None]:
        """Return the releases to pass over, and the manager's own setting that would do so."""
        cutoff = self.gate.cooldown_cutoff()
        if cutoff is None or not releases:
            return [], None
        registries = self.dialect.registries()
        wanted = [WantedHistory(name, version, registries.for_package(name), False) for name, version in releases]
        young = []
        exempt = []
        for history in self.client.histories(wanted):
            name, version, published = history.name, history.release.version, history.release.published
            if published is None or published <= cutoff:
                continue
            if version in self.gate.choices(name, {version: published}).too_young:
                young.append((name, version))
            else:
                exempt.append(name)
        return young, Cooldown(math.ceil((time.time() - cutoff) / 60), tuple(exempt))


def _release(package: LockedPackage) -> tuple[str, str]:
    return package.name, package.version
