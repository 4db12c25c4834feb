"""What a backend is: a system to show, a way to carry out a plan, and a box to start and kill around the launcher."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from safeinstall.core.access.plan import AccessPlan
from safeinstall.core.file_changes import ProjectWatch
from safeinstall.core.sandbox.meters import SandboxProcesses
from safeinstall.core.sandbox.spec import Mount, Spec
from safeinstall.core.sandbox.tracers import TracerChoice
from safeinstall.core.sandbox.view import MountedView
from safeinstall.links import follow_texts

OWN_FILES = "/run/safeinstall/sandbox"  # The sandbox's own files, as seen from inside.
LAUNCHER_ARGS = ("-ISBc", f"import sys; sys.path.insert(0, '{OWN_FILES}'); import inside.launcher as it; it.main()")
HOSTNAME = "localhost"
STANDARD_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")
_SHELLS = ("/bin/sh", "/usr/bin/sh", "/bin/bash", "/usr/bin/bash")


class Box(Protocol):
    """A started sandbox."""

    def running(self) -> bool:
        """Return whether it has yet to end."""

    def last_words(self) -> str:
        """Return what it printed before the launcher reached the host."""

    def remove(self) -> None:
        """Kill whatever still runs, and wait for that. Raise SandboxError if the engine has gone."""


class Backend(Protocol):
    """One way to make sandboxes, and the read-only system that they show."""

    name: str
    node: str  # Node's path inside.
    headers: str  # The folder above `include/node` inside, or "".
    path: str  # The system's part of PATH inside.
    tracers: TracerChoice

    def may_overlay(self) -> bool:
        """Return whether a sandbox with `Layers` is worth trying."""

    def fingerprint(self) -> str:
        """Return a text that changes when the toolchain that scripts see changes."""

    def shown_paths(self) -> list[str]:
        """Return the paths of the host that every sandbox sees, read-only, where they are."""

    def program_names(self, file: str) -> Collection[str]:
        """Return the names on the system's PATH that lead to one of its files, by links of either kind."""

    # The rest is for this room alone.

    mounts: tuple[Mount, ...]  # The parts of the system that come from the host.
    user: tuple[int, int]  # The caller's uid and gid inside.
    starts_as_caller: bool  # Otherwise the launcher can read only what anyone may, until it has switched.
    python: str  # The launcher's, by its path inside.
    python_env: Mapping[str, str]  # The variables without which the launcher's Python does not start.

    def carry_out(self, plan: AccessPlan, folder: Path, watch: ProjectWatch | None) -> MountedView:
        """Make the file system that the plan describes. What has to be made up goes in `folder`."""

    def readlink(self, path: str) -> str | None:
        """Return the text of the link at a path of the system, if there is one."""

    def start(self, mounts: Sequence[Mount], spec: Spec) -> Box:
        """Start the launcher under these mounts, which are in order and have their mount points."""

    def processes(self, proc_fd: int, launcher_pid: int) -> SandboxProcesses:
        """Return the processes of a started sandbox, given the /proc that its launcher sees."""


def shell_files(backend: Backend) -> tuple[str, ...]:
    """Return the files of the system that a program starts when it names a shell by its path."""
    files = {follow_texts(path, backend.readlink).destination for path in _SHELLS}
    return tuple(sorted(file for file in files if backend.program_names(file)))


def runs_as_root(backend: Backend) -> bool:
    """Return whether commands see their uid as 0."""
    uid, _ = backend.user
    return uid == 0
