"""Which git repositories, web addresses and outside folders an install may take packages from."""

import os
from collections.abc import Callable, Collection, Iterable

from safeinstall.core.identity.index import PackageIndex
from safeinstall.core.identity.naming import Planned, is_release_address
from safeinstall.core.identity.sources import Locked, Source, endpoint_of, git_host_of
from safeinstall.core.layout import Layout
from safeinstall.files import is_within
from safeinstall.policy.findings import Finding, Package, grant_for
from safeinstall.policy.knowledge import matches
from safeinstall.policy.match import host_denied, spell_host, split_host
from safeinstall.policy.model import Policy


class SourceChecks:
    """A source is approved if the project declares it, or the policy grants it. A check returns what holds it."""

    def __init__(
        self, policy: Policy, packages: PackageIndex, declared: Collection[Source], locked: Callable[[], Locked]
    ) -> None:
        self._policy = policy
        self._packages = packages
        self._declared = declared
        self._declared_places = {source.place for source in declared}
        self._locked = locked

    def check_resolving(self, source: Source, package: Package) -> Finding | None:
        """Check a source whose manifest the manager is about to read.

        A declared repository does not vouch for its other commits, since a forge serves those of any fork.
        """
        if source in self._declared or self._is_granted(source):
            return None
        if source.place in self._declared_places and self._locked().pins_commit(source):
            return None
        if self._is_locked_release(source):
            return None
        return _undeclared(source, package)

    def check_repository(self, source: Source, package: Package) -> Finding | None:
        """Check a git repository that is about to be listed or fetched."""
        host = git_host_of(source)
        if host and host_denied(self._policy.deny.hosts, host):
            message = f"would be fetched from {host}, which the policy denies"
            return Finding("denied", "block", message, package, subject=host)
        if source.place in self._declared_places or self._is_granted(source):
            return None
        return _undeclared(source, package)

    def check_unpacking(self, planned: Planned) -> Finding | None:
        """Check a package of the plan that is about to be fetched and unpacked."""
        source = self.undeclared_source(planned)
        if source is None or self._is_granted(source):
            return None
        wanted_from_registry = all(wanted.type == "registry" for wanted in planned.wanted)
        endpoint = endpoint_of(source.place)
        if wanted_from_registry and endpoint and is_release_address(source):
            # Granted address by address, they would count as URL dependencies, which no release check covers.
            host = spell_host(*split_host(endpoint))
            message = f"a lockfile takes packages from {host}, which is not one of your registries"
            return Finding("fetch-host", "hold", message, subject=host, grant=grant_for("fetch-host", host))
        return _undeclared(source, self._packages.at(planned.path))

    def undeclared_source(self, planned: Planned) -> Source | None:
        """Return where the package comes from, if that is a repository or URL that the project did not declare."""
        source = planned.source
        if planned.bundler or source is None or not source.is_remote:
            return None
        asked_for = [wanted for wanted in planned.wanted if wanted.is_remote]
        if not asked_for and source.type == "url" and self._packages.is_registry(source.place):
            return None
        for wanted in asked_for:
            if wanted in self._declared and wanted.place == source.place:
                return None
        return source

    def check_reach(self, layout: Layout, manifest_names: Iterable[str], chosen: Iterable[str]) -> list[Finding]:
        """Check that a project that is not trusted brings none of the user's other folders into the stage.

        `chosen` are the paths that the user named, as opposed to the project.
        """
        if self._policy.trust_project:
            return []
        permitted = (layout.root, *chosen)
        findings = []
        for path in sorted(self._named_paths(layout, manifest_names)):
            spec = f"file:{path}"
            if any(is_within(path, folder) for folder in permitted) or matches(spec, self._policy.fetch.sources):
                continue
            message = f"the project would bring in {layout.places.short(path)}, which lies outside it"
            grant = grant_for("fetch-source", spec)
            findings.append(Finding("outside-source", "hold", message, subject=spec, grant=grant))
        return findings

    def _named_paths(self, layout: Layout, manifest_names: Iterable[str]) -> set[str]:
        """Return the real path of each folder and file that the project's own files name."""
        named = list(layout.local_folders)
        named += [source.place for source in self._declared if source.is_local]
        for name in manifest_names:
            for folder in layout.local_folders:
                if os.path.islink(f"{folder}/{name}"):
                    named.append(f"{folder}/{name}")
        return {os.path.realpath(path) for path in named}

    def _is_granted(self, source: Source) -> bool:
        return matches(source.place, self._policy.fetch.sources)

    def _is_locked_release(self, source: Source) -> bool:
        if source.type != "url" or not self._packages.is_registry(source.place):
            return False
        return source.place in self._locked().reread_tarballs


def _undeclared(source: Source, package: Package | None) -> Finding:
    spec = f"{source.place}#{source.ref}" if source.ref else source.place
    message = f"would be fetched from {spec}, which your project does not declare"
    grant = grant_for("fetch-source", source.place)
    return Finding("undeclared-source", "hold", message, package, subject=spec, grant=grant)
