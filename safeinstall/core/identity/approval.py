"""Which git repositories, web addresses and outside folders an install may take packages from."""

import os
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from urllib.parse import unquote

from safeinstall.core.identity.index import PackageIndex
from safeinstall.core.identity.naming import Planned, is_release_address
from safeinstall.core.identity.sources import Locked, Source, endpoint_of, forge_of, git_host_of
from safeinstall.core.layout import Layout
from safeinstall.core.redactor import without_query_tokens
from safeinstall.files import is_within
from safeinstall.policy.findings import Finding, Package, grant_for
from safeinstall.policy.match import host_denied, source_matches, spell_host, split_host
from safeinstall.policy.model import Policy

# A URL of a protocol that leaves this machine, or `host:path`, which git reads as such if no slash comes first.
_REMOTE_ADDRESS = re.compile(r"(https?|ssh|git)://|[^/]+:(?!//)")
_FILE_URL = re.compile(r"file:(//[^/]*)?", re.IGNORECASE)  # git pays no heed to its host.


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
        if self._is_projects_commit(source) or self._is_granted(source):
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
        if source.is_local:
            return self._check_outside(os.path.realpath(source.place), shown_as=source.place)
        wanted_from_registry = all(wanted.type == "registry" for wanted in planned.wanted)
        endpoint = endpoint_of(source.place)
        if wanted_from_registry and endpoint and is_release_address(source):
            # Granted address by address, they would count as URL dependencies, which no release check covers.
            host = spell_host(*split_host(endpoint))
            message = f"a lockfile takes packages from {host}, which is not one of your registries"
            return Finding("fetch-host", "hold", message, subject=host, grant=grant_for("fetch-host", host))
        return _undeclared(source, self._packages.at(planned.path) or self._packages.name_of(planned))

    def undeclared_source(self, planned: Planned) -> Source | None:
        """Return where the package comes from, if that needs approval and the project did not declare it."""
        source = planned.source
        if planned.bundler or source is None:
            return None
        if not source.is_remote:
            return source if source.is_local and self._is_stray_path(source, planned) else None
        asked_for = [wanted for wanted in planned.wanted if wanted.is_remote]
        if not asked_for and source.type == "url" and self._packages.is_registry(source.place):
            return None
        if source.type == "git" and planned.is_pinned_by_a_dependency and not self._is_projects_commit(source):
            return source
        for wanted in asked_for:
            if wanted in self._declared and wanted.place == source.place:
                return None
        return source

    def _is_projects_commit(self, source: Source) -> bool:
        """Whether the project itself names or locks this commit. A forge serves those of any fork."""
        return source in self._declared or (
            source.place in self._declared_places and self._locked().pins_commit(source)
        )

    def _is_stray_path(self, source: Source, planned: Planned) -> bool:
        """Whether a lockfile or a dependency leads a project that is not trusted to a path outside its tree."""
        if self._policy.trust_project or source.place in self._declared_places:
            return False  # `check_reach` has seen those that are declared.
        tree = self._packages.checkout_of(planned.path) or planned.path.partition("/node_modules/")[0]
        return not is_within(os.path.realpath(source.place), tree)

    def check_reach(self, layout: Layout, manifest_names: Iterable[str], chosen: Collection[str]) -> list[Finding]:
        """Check that a project that is not trusted brings in none of the user's other folders or repositories.

        `chosen` are the real paths and the repositories that the user named, as opposed to the project.
        """
        if self._policy.trust_project:
            return []
        permitted = (layout.root, *chosen)
        findings = []
        for path in sorted(self._named_paths(layout, manifest_names)):
            if not any(is_within(path, folder) for folder in permitted):
                findings.append(self._check_outside(path, shown_as=layout.places.short(path)))
        for source in sorted(self._declared):
            if source.place not in chosen:
                findings.append(self._check_local_repository(source))
        return [finding for finding in findings if finding]

    def _check_outside(self, path: str, *, shown_as: str) -> Finding | None:
        spec = f"file:{path}"
        if source_matches(self._policy.fetch.sources, spec):
            return None
        return _outside(spec, f"the project would bring in {shown_as}, which lies outside it")

    def _check_local_repository(self, source: Source) -> Finding | None:
        """Hold even one inside the project: git runs on the host, and a repository's own files can send it anywhere."""
        if local_repository_of(source) is None or self._is_granted(source):
            return None
        return _outside(source.place, f"the project would bring in {source.place}, a repository on this machine")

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
        return source_matches(self._policy.fetch.sources, source.place)

    def _is_locked_release(self, source: Source) -> bool:
        if source.type != "url" or not self._packages.is_registry(source.place):
            return False
        return source.place in self._locked().reread_tarballs


def local_repository_of(source: Source) -> str | None:
    """Return the path of a git dependency, unless its address is plainly that of another machine."""
    if source.type != "git" or forge_of(source.place):
        return None
    address = source.place.removeprefix("git+")
    file_url = _FILE_URL.match(address)
    if file_url:
        return unquote(address[file_url.end() :], errors="surrogateescape").partition("\0")[0]
    return None if _REMOTE_ADDRESS.match(address) else address


def _outside(spec: str, message: str) -> Finding:
    return Finding("outside-source", "hold", message, subject=spec, grant=grant_for("fetch-source", spec))


def _undeclared(source: Source, package: Package | None) -> Finding:
    spec = f"{source.place}#{source.ref}" if source.ref else source.place
    message = f"would be fetched from {spec}, which your project does not declare"
    grant = grant_for("fetch-source", source.place)
    if grant:
        grant = replace(grant, value=without_query_tokens(grant.value))  # The mask stands for just that one value.
    return Finding("undeclared-source", "hold", message, package, subject=spec, grant=grant)
