"""The checks that need no script to run: the deny list, the cooldown and release anomalies."""

import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

from safeinstall.core.identity.index import PackageIndex
from safeinstall.core.identity.naming import self_named
from safeinstall.core.identity.sources import Locked, Registries
from safeinstall.core.manifest import builds_addon, install_scripts, read_manifest
from safeinstall.core.redactor import scrub
from safeinstall.policy.findings import Action, Finding, Package
from safeinstall.policy.model import Policy
from safeinstall.releases.advisories import Advisories
from safeinstall.releases.anomalies import check_release
from safeinstall.releases.cooldown import Resolved, check_age, deferral
from safeinstall.releases.history import History, HistoryCache
from safeinstall.releases.installed import NameAndVersion, installed_releases


class WantedHistory(NamedTuple):
    """A release whose history the package manager is to fetch, so that its tokens, proxies and cache apply."""

    name: str
    version: str
    registry: str
    thorough: bool  # Also find out how old its new dependencies are.


@dataclass(frozen=True)
class _Subject:
    """A registry package whose release is to be checked."""

    folder: str
    package: Package
    registry: str
    is_new: bool  # The user did not have this version, locked or installed.
    is_unpacked: bool
    has_scripts: bool

    @property
    def release(self) -> NameAndVersion:
        return self.package.name, self.package.version


@dataclass(frozen=True)
class ReleaseQuery:
    """The releases to check before scripts run, and what is known of them already."""

    subjects: Sequence[_Subject] = ()
    known: Mapping[NameAndVersion, History] | None = None

    def wanted(self) -> list[WantedHistory]:
        missing = {}
        for subject in self.subjects:
            if subject.release not in (self.known or {}):
                missing[subject.release] = WantedHistory(*subject.release, subject.registry, subject.has_scripts)
        return list(missing.values())


class VersionChoices(NamedTuple):
    """What the cooldown tells the package manager about the versions of one package."""

    too_young: list[str]  # To be passed over.
    present: list[str]  # Locked or installed. Passing over a version must not lead to one below these.


def choices(
    policy: Policy, name: str, times: Mapping[str, float], present: Callable[[], Collection[NameAndVersion]]
) -> VersionChoices:
    """Sort the versions that were published at these times. `present` is called only if one is in its cooldown."""
    if not policy.cooldown:
        return VersionChoices([], [])
    cutoff = time.time() - policy.cooldown
    young = []
    for version, published in times.items():
        if published <= cutoff:
            continue
        if "cooldown" not in policy.grants_for(Package(name, version)).trust:
            young.append(version)
    if not young:
        return VersionChoices([], [])
    kept = sorted(version for its_name, version in present() if its_name == name)
    return VersionChoices([version for version in young if version not in kept], kept)


def denied(policy: Policy, packages: Sequence[Package]) -> list[Finding]:
    """Return a finding for each package that is on the deny list."""
    findings = []
    if policy.deny.packages:
        for package in packages:
            if package.source != "project" and policy.denies(package):
                findings.append(Finding("denied", "block", "is on the policy's deny list", package))
    return findings


def denied_by_own_name(policy: Policy, package: Package, folder_on_host: str) -> list[Finding]:
    """Return a block if a package from outside the registry calls itself by a denied name."""
    if not policy.deny.packages or package.source in ("registry", "project"):
        return []
    own = self_named(read_manifest(folder_on_host), package.location)
    return denied(policy, [replace(package, name=own.name, version=own.version)]) if own.name else []


def judges_every_name(policy: Policy) -> bool:
    """Whether the verdict can turn on the name of any package, even one that has no script and no grant."""
    if policy.deny.packages or policy.cooldown_locked == "all" or not policy.trust_project:
        return True
    return Advisories.open() is not None


def unchecked_tarballs(policy: Policy, packages: Sequence[Package]) -> list[Finding]:
    """Return one finding for all the packages whose tarballs could not be compared with their registry's."""
    if not packages:
        return []
    first, *others = packages
    message = "could not be checked against the hash in its registry, so is known only by what it calls itself"
    if others:
        message += f", as are {len(others):,} more"
    action: Action = "warn" if policy.trust_project else "hold"
    return [Finding("unproved-identity", action, message, first, remedy="Install once with the registry in reach.")]


class ReleaseChecks:
    """One for each install. A git dependency's nested install asks too; a package is judged again if more is known."""

    def __init__(
        self,
        policy: Policy,
        packages: PackageIndex,
        registries: Registries,
        locked: Callable[[], Locked],
        on_host: Callable[[str], str],
        root: str,
    ) -> None:
        self._policy = policy
        self._packages = packages
        self._registries = registries
        self._locked = locked
        self._on_host = on_host
        self._installed = cache(partial(installed_releases, root))
        self._cache = HistoryCache()
        self._lock = threading.Lock()
        self._asked_about: set[_Subject] = set()
        self._kept: set[NameAndVersion] = set()  # Too young, but offered to the manager since the user has them.

    def choices(self, name: str, times: Mapping[str, float]) -> VersionChoices:
        answer = choices(self._policy, name, times, lambda: self._locked().versions | self._installed())
        with self._lock:
            self._kept.update((name, version) for version in answer.present if version in times)
        return answer

    def deferred(self, resolved: Iterable[Resolved]) -> list[Finding]:
        """Return a warning for each version that was passed over for one that is now in the tree."""
        deferrals = [choice for choice in resolved if choice.passed_over]
        if not deferrals:
            return []
        # The manager also resolves versions that it then has no use for.
        used = {(package.name, package.version) for package in self._packages.packages().values()}
        return [deferral(choice) for choice in deferrals if (choice.name, choice.version) in used]

    def query(self, resolved: Iterable[Resolved], tree: str) -> ReleaseQuery:
        """Return the releases that are yet to be checked before the scripts of this tree run."""
        chosen = {(choice.name, choice.version) for choice in resolved}
        with self._lock:
            subjects = [subject for subject in self._subjects(chosen, tree) if subject not in self._asked_about]
            self._asked_about.update(subjects)
        # For a new version, the manager has just fetched the metadata, which is fresher than ours.
        keys = [self._cache_key(subject.release) for subject in subjects if not subject.is_new]
        known = {(name, version): history for (_, name, version), history in self._cache.get_many(keys).items()}
        return ReleaseQuery(subjects, known)

    def judge(self, query: ReleaseQuery, fetched: Iterable[History]) -> list[Finding]:
        """Return the findings about those releases, given the histories that the manager has fetched."""
        fresh = {(history.name, history.release.version): history for history in fetched}
        self._remember(query, fresh)
        histories = {**(query.known or {}), **fresh}
        findings = []
        for subject in query.subjects:
            history = histories.get(subject.release)
            for finding in (self._check_age(subject, history), self._check_anomalies(subject, history)):
                if finding:
                    findings.append(finding)
        return findings

    def _subjects(self, chosen: Collection[NameAndVersion], tree: str) -> Iterator[_Subject]:
        checkout = self._packages.checkout_of(tree)
        for folder, package in self._packages.packages().items():
            planned = self._packages.planned_at(folder)
            if package.source != "registry" or planned is None:
                continue
            if self._packages.checkout_of(folder) != checkout:
                continue  # A git dependency's packages are checked with its own tree, and deleted once it is packed.
            is_unpacked = self._packages.is_unpacked(folder)
            has_scripts = planned.has_scripts or (is_unpacked and builds_addon(self._on_host(folder)))
            release = (package.name, package.version)
            # A dependency's own lockfile brings in versions that the manager never chose.
            is_arriving = release in chosen or planned.is_pinned_by_a_dependency
            if is_unpacked and not checkout:
                is_arriving = True
            is_new = is_arriving and release not in self._locked().versions and release not in self._kept
            age_matters = self._policy.cooldown and (has_scripts or self._policy.cooldown_locked == "all")
            if is_new or (has_scripts and is_unpacked) or age_matters:
                yield _Subject(
                    folder, package, self._registries.for_package(package.name), is_new, is_unpacked, has_scripts
                )

    def _remember(self, query: ReleaseQuery, fresh: Mapping[NameAndVersion, History]) -> None:
        """Cache the histories that a later install will ask for again."""
        worth_keeping = {}
        for subject in query.subjects:
            if subject.release in fresh and (subject.has_scripts or not subject.is_new):
                worth_keeping[self._cache_key(subject.release)] = fresh[subject.release]
        self._cache.put_many(worth_keeping)

    def _cache_key(self, release: NameAndVersion) -> tuple[str, str, str]:
        name, version = release
        return scrub(self._registries.for_package(name)), name, version

    def _check_age(self, subject: _Subject, history: History | None) -> Finding | None:
        policy = self._policy
        if not policy.cooldown or "cooldown" in policy.grants_for(subject.package).trust:
            return None
        published = history.release.published if history else None
        is_arriving = subject.is_new or subject.is_unpacked
        if published is None and not is_arriving and policy.unknown_age != "hold":
            return None  # It was said when the package arrived.
        return check_age(
            subject.package, published, now=time.time(), cooldown=policy.cooldown, unknown_age=policy.unknown_age
        )

    def _check_anomalies(self, subject: _Subject, history: History | None) -> Finding | None:
        if history is None or "anomalies" in self._policy.grants_for(subject.package).trust:
            return None
        if not subject.is_new and not (subject.has_scripts and subject.is_unpacked):
            return None
        if not subject.is_unpacked:
            return check_release(subject.package, history, tarball_scripts=None, tarball_gyp=False, now=time.time())
        folder = self._on_host(subject.folder)
        scripts = install_scripts(read_manifest(folder))
        return check_release(
            subject.package, history, tarball_scripts=scripts, tarball_gyp=builds_addon(folder), now=time.time()
        )
