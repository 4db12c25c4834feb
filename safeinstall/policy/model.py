"""A policy, with all of its layers merged."""

from dataclasses import dataclass, field
from typing import Literal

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
