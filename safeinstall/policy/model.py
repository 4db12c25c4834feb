"""A policy, with all of its layers merged."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeVar

from safeinstall.files import is_within
from safeinstall.policy.findings import Grant, Package
from safeinstall.policy.match import (
    host_denied,
    host_matches,
    names_covering,
    package_denied,
    package_matches,
)

# The checks from which a package's `trust` list can exempt it.
Check = Literal["cooldown", "anomalies", "advisories", "imports", "contents"]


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
    trust: frozenset[Check] = frozenset()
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


@dataclass(frozen=True, slots=True)
class Fetch:
    """What npm itself may reach, besides its registries and what the project declares."""

    hosts: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()  # Git and URL dependencies that a dependency may bring in. May hold `*`.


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
    url: str
    secret: str = field(repr=False)


_Lists = TypeVar("_Lists", Grants, Deny, Fetch)


def merged(first: _Lists, *others: _Lists) -> _Lists:
    """All that any of them holds, in order and without repeats."""
    if not others:
        return first
    values = {name: getattr(first, name) for name in first.__slots__}
    for other in others:
        for name, value in values.items():
            more = getattr(other, name)
            values[name] = tuple(dict.fromkeys(value + more)) if isinstance(value, tuple) else value | more
    return type(first)(**values)


@dataclass(frozen=True, slots=True)
class Entry:
    """One item under `packages`."""

    selector: str
    grants: Grants
    suggest: Grants = Grants()  # What it is known to need. Never granted unasked.


@dataclass(frozen=True, slots=True)
class Policy:
    profile: str
    cooldown: float  # Seconds; 0 is off.
    cooldown_locked: Literal["scripts", "all"]  # Which locked versions the cooldown checks.
    unknown_age: Literal["warn", "hold"]
    probe_imports: bool
    trust_project: bool
    limits: Limits
    cache_size: int
    deny: Deny = Deny()
    fetch: Fetch = Fetch()
    webhook: Webhook | None = None
    notes: tuple[str, ...] = ()  # To warn about.
    project: Grants = Grants()
    # By the selector less its range, so that a look-up costs the same however long the policy is.
    entries: Mapping[str, tuple[Entry, ...]] = field(default_factory=dict, repr=False, hash=False)

    def grants_for(self, package: Package) -> Grants:
        """What all layers grant. Whoever acts on it checks `deny` first."""
        if package.source == "project":
            return self.project
        return _together(entry.grants for entry in self._entries_for(package))

    def suggestions_for(self, package: Package) -> tuple[Grant, ...]:
        """What the package is known to need and has not been given."""
        known = _together(entry.suggest for entry in self._entries_for(package))
        granted = self.grants_for(package)
        hosts = [
            host
            for host in known.hosts
            if not host_matches(granted.hosts, host, 443) and not host_denied(self.deny.hosts, host, 443)
        ]
        return (
            *(Grant("host", host) for host in hosts),
            *(Grant("read", path) for path in _outside(known.read, granted.read + granted.write)),
            *(Grant("write", path) for path in _outside(known.write, granted.write)),
        )

    def denies(self, package: Package) -> bool:
        return any(package_denied(selector, package) for selector in self.deny.packages)

    def _entries_for(self, package: Package) -> list[Entry]:
        return [
            entry
            for name in names_covering(package.key)
            for entry in self.entries.get(name, ())
            if package_matches(entry.selector, package)
        ]


_NOTHING = Grants()


def _together(grants: Iterable[Grants]) -> Grants:
    return merged(*(list(grants) or [_NOTHING]))


def _outside(paths: tuple[str, ...], folders: tuple[str, ...]) -> list[str]:
    return [path for path in paths if not any(is_within(path, folder) for folder in folders)]
