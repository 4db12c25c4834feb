"""What is common to the backends whose system is part of the host's."""

import contextlib
import glob
import hashlib
import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from safeinstall.core.access.plan import AccessPlan
from safeinstall.core.file_changes import ProjectWatch
from safeinstall.core.sandbox import system
from safeinstall.core.sandbox.spec import Node
from safeinstall.core.sandbox.view import MountedView

DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")
_TOOLS = ("cc", "c++", "ld", "make", "python3")
# Files that change when a library or a system package does.
_TOOLCHAIN_STATE = (
    "/etc/ld.so.cache",
    "/lib*/libc.so.6",
    "/lib/*-linux-*/libc.so.6",
    "/lib/ld-musl-*",
    "/var/lib/dpkg/status",
    "/var/lib/rpm/rpmdb.sqlite",
    "/var/lib/rpm/Packages*",
    "/var/lib/pacman/local",
    "/lib/apk/db/installed",
)


class HostSystemBackend:
    """The part of a Backend that shows the host's own programs and libraries."""

    name: str
    starts_as_caller = True

    def __init__(self, node: Node, strace: str | None) -> None:
        self._system = system.survey(node, strace)
        self.node = node.path
        self.headers = node.headers
        self.path = ":".join(self._system.search_path)
        self.mounts = self._system.mounts
        self.user = (os.getuid(), os.getgid())
        self.python_env: Mapping[str, str] = self._system.python_env

    def fingerprint(self) -> str:
        paths = [self.node, self._system.python]
        for tool in _TOOLS:
            program = system.find_program(tool)
            if program:
                paths.append(program)
        for pattern in _TOOLCHAIN_STATE:
            paths += sorted(glob.glob(pattern))
        identities = []
        for path in paths:
            with contextlib.suppress(OSError):
                status = os.stat(path)
                identities.append((path, status.st_size, status.st_mtime_ns))
        description = ascii((self.name, self.path, identities))
        return hashlib.sha256(description.encode()).hexdigest()

    def shown_paths(self) -> list[str]:
        return [mount.target for mount in self.mounts if str(mount.source) == mount.target]

    def carry_out(self, plan: AccessPlan, folder: Path, watch: ProjectWatch | None) -> MountedView:
        return MountedView(plan, folder, watch)

    def readlink(self, path: str) -> str | None:
        if path in self._system.links:
            return self._system.links[path]
        if not any(path.startswith(f"{mount.target}/") for mount in self.mounts):
            return None
        try:
            return os.readlink(path)
        except (OSError, ValueError):
            return None


class ProcessBox:
    """A Box that is one process of ours, whose death ends the rest. What it prints goes to the file `log`."""

    def __init__(self, command: list[str], log: Path) -> None:
        self._log = log
        with log.open("wb") as file:
            self._process = subprocess.Popen(
                command, env={}, stdin=subprocess.DEVNULL, stdout=file, stderr=file, start_new_session=True
            )

    def running(self) -> bool:
        return self._process.poll() is None

    def last_words(self) -> str:
        return self._log.read_text(errors="replace")

    def remove(self) -> None:
        self._process.kill()
        self._process.wait()
