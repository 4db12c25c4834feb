"""The checks that need no script to run: the deny list, known malware, the cooldown and release anomalies."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from safeinstall.core.manifest import builds_addon, install_scripts, read_json
from safeinstall.core.redactor import scrub
from safeinstall.install.context import Context
from safeinstall.managers.npm.config import registry_for
from safeinstall.managers.npm.lockfile import locked_versions
from safeinstall.policy.findings import Finding, Grant, Package
from safeinstall.policy.model import Policy
from safeinstall.releases.advisories import Advisories
from safeinstall.releases.anomalies import check_release
from safeinstall.releases.cooldown import check_age
from safeinstall.releases.history import History, HistoryCache, history_from_json


def too_young(policy: Policy, name: str, times: Mapping[str, float], locked: Iterable[tuple[str, str]]) -> list[str]:
    """The versions that resolution should pass over. One that is locked already is not, or `update` would downgrade."""
    cutoff = time.time() - policy.cooldown
    kept = {version for locked_name, version in locked if locked_name == name}
    young = [
        version
        for version, published in times.items()
        if policy.cooldown and published > cutoff and version not in kept
    ]
    return [version for version in young if "cooldown" not in policy.grants_for(Package(name, version)).trust]


def forbidden(policy: Policy, packages: Sequence[Package]) -> Iterator[Finding]:
    """For each package that is denied, or known to be malware."""
    if policy.deny.packages:
        denied = (each for each in packages if each.source != "project" and policy.denies(each))
        yield from (Finding("denied", "block", "is on the policy's deny list", each) for each in denied)
    if packages and (advisories := Advisories.open()):
        for finding in advisories.check(packages):
            if not (finding.package and "advisories" in policy.grants_for(finding.package).trust):
                yield finding


@dataclass(frozen=True)
class _Subject:
    path: str
    package: Package
    is_new: bool  # The lockfile did not have this version.
    has_scripts: bool
    arriving: bool


class ReleaseChecks:
    """One per install. A git dependency's nested npm asks too; a package is judged again only if more is known."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._cache = HistoryCache()
        self._judged: set[_Subject] = set()

    def check_names(self, paths: Sequence[str]) -> None:
        """Before anything is fetched."""
        context = self._context
        if context.options.check_releases:
            context.ledger.add(forbidden(context.policy, [context.packages.by_path[path] for path in paths]))

    def subjects(self, picked: Sequence[Mapping[str, Any]]) -> list[_Subject]:
        context, packages = self._context, self._context.packages
        if not context.options.check_releases:
            return []
        resolved = {(each["name"], each["version"]) for each in picked}
        new = resolved - set(locked_versions(packages.lock)) if resolved else set()
        if deferred := [each for each in picked if each["passedOver"]]:
            # npm also resolves versions that it then has no use for.
            used = {(each.name, each.version) for each in list(packages.by_path.values())}
            context.ledger.add(_deferred(each) for each in deferred if (each["name"], each["version"]) in used)
        policy = context.policy
        subjects = []
        for path, package in list(packages.by_path.items()):
            if package.source != "registry":
                continue
            unpacked = path in packages.unpacked
            is_new = (package.name, package.version) in new
            builds = unpacked and builds_addon(context.on_host(path))
            has_scripts = packages.nodes[path].scripts or builds
            for_age = policy.cooldown and (has_scripts or policy.cooldown_locked == "all")
            if is_new or (has_scripts and unpacked) or for_age:
                subjects.append(_Subject(path, package, is_new, has_scripts, arriving=unpacked or is_new))
        subjects = [each for each in subjects if each not in self._judged]
        self._judged.update(subjects)
        return subjects

    def known(self, subjects: Sequence[_Subject]) -> dict[tuple[str, str], History]:
        """For a new version, npm has just fetched the metadata, which is fresher than ours."""
        keys = [self._key(each.package.name, each.package.version) for each in subjects if not each.is_new]
        return {key[1:]: history for key, history in self._cache.get_many(keys).items()}

    def judge(
        self, subjects: Sequence[_Subject], known: Mapping[tuple[str, str], History], fetched: Iterable[Any]
    ) -> None:
        fresh = {(each.name, each.release.version): each for each in map(history_from_json, fetched)}
        worth_keeping = {
            (each.package.name, each.package.version) for each in subjects if each.has_scripts or not each.is_new
        }
        self._cache.put_many({self._key(*key): history for key, history in fresh.items() if key in worth_keeping})
        histories = {**known, **fresh}
        for subject in subjects:
            self._context.ledger.add(
                self._check(subject, histories.get((subject.package.name, subject.package.version)))
            )

    def _key(self, name: str, version: str) -> tuple[str, str, str]:
        return scrub(registry_for(self._context.invocation, name)), name, version

    def _check(self, subject: _Subject, history: History | None) -> Iterator[Finding | None]:
        context, package, now = self._context, subject.package, time.time()
        policy = context.policy
        trust = policy.grants_for(package).trust
        published = history.release.published if history else None
        worth_saying = published is not None or subject.arriving or policy.unknown_age == "hold"
        if policy.cooldown and "cooldown" not in trust and worth_saying:
            yield check_age(package, published, now=now, cooldown=policy.cooldown, unknown_age=policy.unknown_age)
        if history and "anomalies" not in trust and (subject.is_new or (subject.has_scripts and subject.arriving)):
            folder = context.on_host(subject.path)
            unpacked = subject.path in context.packages.unpacked
            manifest = read_json(f"{folder}/package.json", follow=False) if unpacked else {}
            yield check_release(
                package,
                history,
                tarball_scripts=install_scripts(manifest) if unpacked else None,
                tarball_gyp=unpacked and builds_addon(folder),
                now=now,
            )


def _deferred(pick: Mapping[str, Any]) -> Finding:
    message = f"is still in its cooldown, so {pick['version']} was taken instead"
    return Finding(
        "cooldown-deferred",
        "warn",
        message,
        Package(pick["name"], pick["passedOver"]),
        grant=Grant("trust", "cooldown"),
    )
