"""Which of the policy's grants bore on a run.

A grant counts once a script has it. A trace cannot show that a script read a variable, so nothing waits for that.
"""

import threading
from collections.abc import Collection, Iterable

from safeinstall.core.identity.manager_code import ManagerCode
from safeinstall.core.identity.sources import Source, endpoint_of
from safeinstall.install.outcome import SkippedScript, UsedGrant
from safeinstall.policy.findings import PROJECT_KEY, Package
from safeinstall.policy.items import items_of
from safeinstall.policy.knowledge import matches
from safeinstall.policy.match import host_matches, source_matches, spell_host, split_host
from safeinstall.policy.model import Policy, PolicyGrant
from safeinstall.scripts.results import ScriptRun

RELEASE_CHECKS = ("cooldown", "anomalies", "advisories")
_FOR_PROBES = ("read", "exec", "env", "offline", "ignore")
_FOR_SCRIPTS = (*_FOR_PROBES, "host", "write")


class GrantUse:
    """Gathers the grants of one install, its nested ones included. Any thread may call it."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._lock = threading.Lock()
        self._users: dict[PolicyGrant, set[str]] = {}

    def used(self) -> tuple[UsedGrant, ...]:
        """Return them in the policy's order."""
        used = {}
        with self._lock:
            for grants in self._policy.written.values():
                for grant in grants:
                    if grant in self._users:
                        used[grant] = UsedGrant(grant, tuple(sorted(self._users[grant])))
        return tuple(used.values())

    def note_scripts(self, runs: Iterable[ScriptRun], skipped: Iterable[SkippedScript]) -> None:
        """Note the grants of scripts that ran or came from the cache, and those that left a script out."""
        for run in runs:
            kinds = _FOR_PROBES if run.event == "import" else _FOR_SCRIPTS
            self._note_kinds(run.package, kinds)
            self.note_exemptions([run.package], ["contents"])
        for script in skipped:
            if script.reason == "policy":
                self._note_kinds(script.package, ["skip"])

    def note_exemptions(self, packages: Iterable[Package], checks: Collection[str]) -> None:
        """Note each `trust` grant that keeps one of these checks from one of these packages."""
        for package in packages:
            if package.source == "project":
                continue
            for grant in self._in_force_for(package):
                if grant.kind == "trust" and grant.value in checks:
                    self._note(grant, str(package))

    def note_sources(self, sources: Iterable[Source], local_folders: Iterable[str]) -> None:
        """Note the grants that cover where packages come from."""
        local_paths = set(local_folders)
        for source in set(sources):
            if source.is_local:
                local_paths.add(source.place)
            elif source.is_remote:
                self._note_source(source.place)
                endpoint = endpoint_of(source.place)
                if endpoint:
                    self.note_host(*split_host(endpoint))
        for path in local_paths:
            self._note_source(f"file:{path}")
        if local_paths:  # The project's `read` grants let such a package come from a path that holds secrets.
            for grant in self._policy.written.get(PROJECT_KEY, ()):
                if grant.kind == "read":
                    self._note(grant, PROJECT_KEY)

    def note_host(self, host: str, port: int | None) -> None:
        """Note the grants that cover a host which the package manager takes packages from."""
        for grant in self._policy.written.get(None, ()):
            if grant.kind == "fetch-host" and grant.value and host_matches([grant.value], host, port):
                self._note(grant, spell_host(host, port))

    def note_code(self, code: Iterable[ManagerCode]) -> None:
        """Note the grants that approve a project's code inside the package manager."""
        names = {each.as_grant: each.name for each in code}
        for grant in self._policy.written.get(None, ()):
            if grant.kind == "manager-code" and grant.value in names:
                self._note(grant, names[grant.value])

    def _note_source(self, place: str) -> None:
        for grant in self._policy.written.get(None, ()):
            if grant.kind == "fetch-source" and grant.value and source_matches([grant.value], place):
                self._note(grant, place)

    def _note_kinds(self, package: Package, kinds: Collection[str]) -> None:
        user = PROJECT_KEY if package.source == "project" else str(package)
        for grant in self._in_force_for(package):
            if grant.kind in kinds:
                self._note(grant, user)

    def _in_force_for(self, package: Package) -> list[PolicyGrant]:
        """Return what is written for the package, less denied variables and what it loses by being in doubt."""
        written = self._policy.written_for(package)
        if not written:
            return []
        in_force = set(items_of(self._policy.grants_for(package)))
        for kind, value in list(in_force):
            # A wildcard may cover more than `deny` does.
            if kind == "env" and value and "*" not in value and matches(value, self._policy.deny.env):
                in_force.remove((kind, value))
        return [grant for grant in written if (grant.kind, grant.value) in in_force]

    def _note(self, grant: PolicyGrant, user: str) -> None:
        with self._lock:
            self._users.setdefault(grant, set()).add(user)
