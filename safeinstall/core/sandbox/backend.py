"""What a backend is: a system to show, and a way to start and kill a box around the launcher."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from safeinstall.core.sandbox.spec import Mount
from safeinstall.policy.model import Limits

OWN = "/run/safeinstall/sandbox"  # The sandbox's own files, as seen from inside.
LAUNCHER_ARGS = ("-ISB", f"{OWN}/launcher.py")
HOSTNAME = "localhost"
STANDARD_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")


class Box(Protocol):
    """A started sandbox."""

    def running(self) -> bool: ...

    def last_words(self) -> str:
        """What it printed before the launcher reached the host."""

    def remove(self) -> None:
        """Kill whatever still runs, and wait for that. Raises SandboxError if the engine has gone."""


class Backend(Protocol):
    name: str
    node: str  # Node's path inside.
    headers: str  # The folder above `include/node` inside, or "".
    path: str  # The system's part of PATH inside.

    def fingerprint(self) -> str:
        """Changes when the toolchain that scripts see changes."""

    def readlink(self, path: str) -> str | None:
        """The text of the link at a path of the system part, if there is one."""

    # The rest is for this room alone.

    strace: str  # Its path inside.
    user: tuple[int, int]  # The caller's uid and gid inside.
    mounts: tuple[Mount, ...]  # The parts of the system that come from the host.

    def start(self, mounts: Sequence[Mount], limits: Limits | None, scratch: Path) -> Box:
        """Start the launcher under these mounts, which are in order and have their mount points."""
