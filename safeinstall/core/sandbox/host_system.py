"""What is common to the backends whose system is part of the host's."""

import glob
import hashlib
import os
import subprocess
from collections.abc import Collection, Mapping
from functools import cached_property
from pathlib import Path

from safeinstall.core.access.plan import AccessPlan
from safeinstall.core.file_changes import ProjectWatch
from safeinstall.core.sandbox import system
from safeinstall.core.sandbox.spec import Node
from safeinstall.core.sandbox.system_files import ProgramNames, content_mark
from safeinstall.core.sandbox.view import MountedView
from safeinstall.files import is_within

DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")
# The script cache compares each file that a trace shows. The kernel loads these for a `#!` line, unseen.
_INTERPRETERS = ("sh", "bash", "env", "perl", "python3")
_BUILD_TOOLS = ("cc", "c++", "ld", "make")
# The C library, its loader, and what tells that where the other libraries are.
_LIBRARY_FILES = (
    "/etc/ld.so.cache",
    "/etc/ld-musl-*.path",
    "/etc/os-release",
    "/lib*/ld-*.so*",
    "/lib*/libc.so.6",
    "/lib/*-linux-*/libc.so.6",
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
        """No time counts, since each job on a CI runner unpacks Node and installs packages anew."""
        paths = [self.node, self._system.python]
        for tool in (*_INTERPRETERS, *_BUILD_TOOLS):
            program = system.find_program(tool, self._system.search_path)
            if program:
                paths.append(program)
        for pattern in _LIBRARY_FILES:
            paths += sorted(glob.glob(pattern))
        marks = [(path, content_mark(os.path.realpath(path))) for path in paths]
        description = ascii((self.name, self.path, marks))
        return hashlib.sha256(description.encode()).hexdigest()

    def shown_paths(self) -> list[str]:
        return [mount.target for mount in self.mounts if str(mount.source) == mount.target]

    def carry_out(self, plan: AccessPlan, folder: Path, watch: ProjectWatch | None) -> MountedView:
        return MountedView(plan, folder, watch)

    def program_names(self, file: str) -> Collection[str]:
        return self._program_names.of(file)

    @cached_property
    def _program_names(self) -> ProgramNames:
        """The names in those folders of PATH that are shown whole. Of Node's folder, scripts may see only Node."""
        shown_paths = self.shown_paths()
        folders = set()
        for folder in map(os.path.realpath, self._system.search_path):
            if any(is_within(folder, shown) for shown in shown_paths):
                folders.add(folder)
        return ProgramNames(folders)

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
