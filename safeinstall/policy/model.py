"""A policy, with all of its layers merged."""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, Literal, TypeVar

from safeinstall.files import is_within
from safeinstall.policy.findings import PROJECT_KEY, Grant, Package
from safeinstall.policy.match import (
    host_denied,
    host_matches,
    names_covering,
    package_denied,
    package_matches,
    split_host,
)

# The checks from which a package's `trust` list can exempt it.
TrustCheck = Literal["cooldown", "anomalies", "advisories", "imports", "contents"]
# The layers that people write. `chosen` is a file given to --policy, which takes the project's place.
LayerName = Literal["machine", "user", "project", "chosen"]


@dataclass(frozen=True, slots=True)
class Grants:
    """What one package's scripts may do beyond the default.

    A path starts with `~/` or `/`, or is relative to the project, and covers all that lies below it.
    """

    hosts: tuple[str, ...] = ()  # `host`, `*.host` or `host:port`. Without a port: 80 and 443.
    read: tuple[str, ...] = ()  # May hold `*`.
    write: tuple[str, ...] = ()
    exec: tuple[str, ...] = ()  # A program's name or path. May hold `*`.
    env: tuple[str, ...] = ()  # Variables passed on from the user's environment. May hold `*`.
    offline: bool = False  # Network attempts stay denied, and don't hold.
    skip: bool = False
    trust: frozenset[TrustCheck] = frozenset()
    ignore: tuple[str, ...] = ()  # Paths that stay hidden or unwritten, and don't hold. May hold `*`.


@dataclass(frozen=True, slots=True)
class Deny:
    """What no grant can allow. An attempt on any of it blocks."""

    hosts: tuple[str, ...] = ()
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    exec: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()  # `name` or `name@range`.

    def voids(self, kind: str, value: str) -> bool:
        """Whether these lists plainly cover all of a grant. This is for warnings: it knows no links or folders."""
        if kind in ("host", "fetch-host"):
            host, port = split_host(value)
            return host_denied(self.hosts, host, port or 443)
        lists = {"read": self.read, "write": self.write, "exec": self.exec, "env": self.env}
        names = [posixpath.normpath(value)]
        if kind == "exec":
            names.append(posixpath.basename(names[0]))
        for pattern in lists.get(kind, ()):
            if any(fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}/*") for name in names):
                return True
        return False


@dataclass(frozen=True, slots=True)
class Fetch:
    """What the package manager itself may reach, besides its registries and what the project declares, and load."""

    hosts: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()  # Git and URL dependencies that a dependency may bring in. May hold `*`.
    code: tuple[str, ...] = ()  # A project's code that may run inside the manager, as `name@sha256-digest`.


@dataclass(frozen=True, slots=True)
class Limits:
    """The most that one script may use. Sizes are in bytes."""

    time: float  # Seconds.
    linger: float  # Seconds for which a child may outlive its script.
    processes: int  # Processes and threads alive at once.
    memory: int
    disk: int
    output: int
    events: int


@dataclass(frozen=True, slots=True)
class Webhook:
    """Where alerts are sent, and the secret that signs them."""

    url: str
    secret: str | None = field(repr=False)  # Only the machine's webhook is called without one.


_Section = TypeVar("_Section", Grants, Deny, Fetch)
_NO_GRANTS = Grants()


def merged(first: _Section, second: _Section) -> _Section:
    """Return all that either holds. Lists keep their order and have no repeats."""
    fields = {}
    for name in first.__slots__:
        fields[name] = _union(getattr(first, name), getattr(second, name))
    return type(first)(**fields)


def _union(first: Any, second: Any) -> Any:
    """Return two tuples joined without repeats, two sets joined, or whether either of two flags is on."""
    if isinstance(first, tuple):
        return tuple(dict.fromkeys(first + second))
    return first | second


@dataclass(frozen=True, slots=True)
class PackageEntry:
    """One item under `packages`."""

    selector: str
    grants: Grants
    suggest: Grants = _NO_GRANTS  # What it is known to need. Never granted unasked.
    is_built_in: bool = False


@dataclass(frozen=True, slots=True)
class PolicyGrant:
    """One grant, as one layer makes it."""

    layer: LayerName
    selector: str | None  # PROJECT_KEY for the project's own scripts, and None under `fetch`.
    kind: str  # As the option of `safeinstall allow`, such as `host` or `fetch-source`.
    value: str | None  # None for `offline` and `skip`.

    @property
    def item(self) -> str:
        return describe_item(self.kind, self.value)

    @property
    def holder(self) -> str:
        return describe_holder(self.selector)


def describe_item(kind: str, value: str | None) -> str:
    """Return words such as `host example.org` or `offline`."""
    return kind if value is None else f"{kind} {value}"


def describe_holder(selector: str | None) -> str:
    """Return whom a grant under this selector is for."""
    if selector is None:
        return "the package manager"
    return "the project" if selector == PROJECT_KEY else selector


@dataclass(frozen=True, slots=True)
class PolicyChange:
    """One thing that the working copy's policy or behaviour lock has and the ref's lacks, or the reverse."""

    section: Literal["grant", "deny", "setting", "lock"]
    how: Literal["added", "removed"]
    selector: str | None  # Whom a grant or an item of the lock is for.
    kind: str
    value: str | None


@dataclass(frozen=True, slots=True)
class PolicyRef:
    """The commit from which the project's policy and behaviour lock were taken, and how the working copy differs."""

    name: str  # As the user gave it.
    commit: str
    has_policy: bool
    has_lock: bool
    changes: tuple[PolicyChange, ...] = ()
    problems: tuple[str, ...] = ()  # Why a file of the working copy could not be compared.


@dataclass(frozen=True, slots=True)
class Policy:
    """The settings, grants and denials in force for one command."""

    profile: str
    cooldown: float  # Seconds; 0 is off.
    cooldown_locked: Literal["scripts", "all"]  # Which locked versions the cooldown checks.
    unknown_age: Literal["warn", "hold"]
    probe_imports: bool
    trust_project: bool  # Whether the project's file may loosen the layers before it.
    limits: Limits
    cache_size: int
    deny: Deny = Deny()
    fetch: Fetch = Fetch()
    webhook: Webhook | None = None  # The user's.
    machine_webhook: Webhook | None = None
    notes: tuple[str, ...] = ()  # To warn about.
    overruled: tuple[str, ...] = ()  # Each attempt of a later layer to loosen the machine's, to warn about.
    closed_checks: frozenset[TrustCheck] = frozenset()  # Only the machine's layer can exempt a package from these.
    machine_deny: Deny = Deny()  # The machine's part of `deny`.
    ref: PolicyRef | None = None
    lock_at_ref: bytes | None = field(default=None, repr=False)  # With a ref, this stands for the project's lock.
    # The absolute path of each file that a layer was looked for in, with its links unresolved.
    files: tuple[str, ...] = field(default=(), compare=False)
    project: Grants = _NO_GRANTS
    # By the selector less its range, so that a look-up costs the same however long the policy is.
    entries: Mapping[str, tuple[PackageEntry, ...]] = field(default_factory=dict, repr=False, hash=False)
    # The same grants one by one, bar built-in ones, for reports. They are indexed alike, with `fetch` under None.
    written: Mapping[str | None, tuple[PolicyGrant, ...]] = field(default_factory=dict, repr=False, compare=False)

    @property
    def webhooks(self) -> list[Webhook]:
        """Each webhook that is to hear of an alert."""
        return [webhook for webhook in dict.fromkeys((self.machine_webhook, self.webhook)) if webhook]

    def written_for(self, package: Package) -> list[PolicyGrant]:
        """Return each grant that a layer has written for the package, whether or not it is proved to be that one."""
        if package.source == "project":
            return list(self.written.get(PROJECT_KEY, ()))
        matching = []
        for name in names_covering(package.key):
            for grant in self.written.get(name, ()):
                if grant.selector and package_matches(grant.selector, package):
                    matching.append(grant)
        return matching

    def grants_for(self, package: Package) -> Grants:
        """Return what all layers grant the package. Whoever acts on it checks `deny` first."""
        if package.source == "project":
            return self.project
        entries = self._entries_for(package)
        if not entries:
            return _NO_GRANTS
        grants = _NO_GRANTS
        for entry in entries:
            grants = merged(grants, entry.grants)
            if entry.is_built_in:
                grants = merged(grants, _in_subproject(entry.grants, package))
        if package.doubt:
            # What is left opens nothing. The checks on a release concern its name, whatever is in the folder.
            return Grants(skip=grants.skip, trust=grants.trust & {"cooldown", "anomalies", "advisories"})
        return grants

    def suggestions_for(self, package: Package) -> tuple[Grant, ...]:
        """Return what the package is known to need and has not been given."""
        needed = _NO_GRANTS
        for entry in self._entries_for(package):
            needed = merged(needed, entry.suggest)
        granted = self.grants_for(package)

        suggestions = []
        for host in needed.hosts:
            if not host_matches(granted.hosts, host, 443) and not host_denied(self.deny.hosts, host, 443):
                suggestions.append(Grant("host", host))
        for path in needed.read:
            if not _is_within_any(path, granted.read + granted.write):
                suggestions.append(Grant("read", path))
        for path in needed.write:
            if not _is_within_any(path, granted.write):
                suggestions.append(Grant("write", path))
        return tuple(suggestions)

    def denies(self, package: Package) -> bool:
        """Whether `deny.packages` covers the package."""
        return any(package_denied(selector, package) for selector in self.deny.packages)

    def _entries_for(self, package: Package) -> list[PackageEntry]:
        matching = []
        for name in names_covering(package.key):
            for entry in self.entries.get(name, ()):
                if package_matches(entry.selector, package):
                    matching.append(entry)
        return matching


def _in_subproject(grants: Grants, package: Package) -> Grants:
    """Return the relative paths of these grants, moved to the subfolder in whose node_modules the package lies."""
    folder = package.subproject
    if not folder or "*" in folder or folder.startswith((".", "~", "/")):
        return _NO_GRANTS

    def moved(paths: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(f"{folder}/{path}" for path in paths if not path.startswith(("~", "/")))

    return Grants(read=moved(grants.read), write=moved(grants.write), ignore=moved(grants.ignore))


def _is_within_any(path: str, folders: tuple[str, ...]) -> bool:
    return any(is_within(path, folder) for folder in folders)
