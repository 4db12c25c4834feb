"""What to run and what it may see, in terms that every backend understands."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from safeinstall.core.file_changes import Layers
from safeinstall.policy.model import Limits


@dataclass(frozen=True, slots=True)
class Mount:
    """A host path, and where the sandbox sees it."""

    source: Path  # On the host: a file or a folder.
    target: str
    writable: bool = False


@dataclass(frozen=True, slots=True)
class Node:
    """A Node installation, and what decides whether an addon built for it loads."""

    path: str  # The binary, with links resolved.
    version: str  # Without the `v`.
    abi: str
    platform: str
    arch: str
    glibc: str  # Its version, or "" for another C library.
    headers: str  # The folder above `include/node`, or "" if there is none.


@dataclass(frozen=True, slots=True)
class Spec:
    """One command in one throwaway sandbox.

    The backend supplies the read-only system (`/usr`, Node, a synthetic `/etc`), `/proc` and `/dev`, and a
    private `/tmp` unless a mount covers it. There is no network beyond the ports named here.
    """

    argv: tuple[str, ...]  # The first is an absolute path.
    cwd: str
    env: Mapping[str, str]
    home: str  # For the synthetic `/etc/passwd`.
    scratch: Path  # An empty host folder for the sandbox's own files. The caller removes it.
    mounts: tuple[Mount, ...] = ()  # In any order: a deeper target lies over a shallower one.
    tcp_ports: tuple[int, ...] = ()  # Listened on inside, at every loopback address, for the caller to serve.
    udp_ports: tuple[int, ...] = ()
    traced: bool = True
    is_manager: bool = False  # A package manager, and no script. Under landlock it may open files by itself.
    limits: Limits | None = None
    metered: tuple[Path, ...] = ()  # Host folders whose growth counts against the disk limit.
    # For some of those, what gives the size without a walk, if it can, while the command is not running.
    known_sizes: Mapping[Path, Callable[[], int | None]] = field(default_factory=dict)
    layers: Layers | None = None  # They take the place of the mount at their target, under those that lie in it.
