"""The backend for Docker and Podman."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

from safeinstall.core.access.plan import AccessPlan
from safeinstall.core.file_changes import ProjectWatch
from safeinstall.core.sandbox import images
from safeinstall.core.sandbox.backend import LAUNCHER_ARGS
from safeinstall.core.sandbox.containers import Container, ContainerRequest, remove_abandoned
from safeinstall.core.sandbox.engine import connect
from safeinstall.core.sandbox.meters import SandboxProcesses
from safeinstall.core.sandbox.spec import Mount, Node, Spec
from safeinstall.core.sandbox.tracers import TracerChoice
from safeinstall.core.sandbox.view import MountedView
from safeinstall.errors import SandboxError
from safeinstall.files import is_within


class ContainerBackend:
    """The Backend whose sandboxes are containers, and whose system is an image."""

    mounts: tuple[Mount, ...] = ()
    starts_as_caller = False

    def __init__(self, name: str, node: Node, notice: Callable[[str], None]) -> None:
        self._engine = connect(name)
        remove_abandoned(self._engine)
        self._image = images.obtain(self._engine, node, notice)
        self.name = name
        self.node = self._image.node.path
        self.headers = self._image.node.headers
        self.path = self._image.path
        self.tracers = TracerChoice(self._find_strace)
        self.python = self._image.python
        self.python_env: Mapping[str, str] = self._image.python_env
        self.user = (os.getuid(), os.getgid())
        if self._engine.rootless:
            self.user = (0, 0)

    def may_overlay(self) -> bool:
        return False  # A container would need CAP_SYS_ADMIN over the host for that.

    def fingerprint(self) -> str:
        return self._image.id

    def shown_paths(self) -> list[str]:
        return []

    def program_names(self, file: str) -> Collection[str]:
        return self._image.program_names.get(file, ())

    def carry_out(self, plan: AccessPlan, folder: Path, watch: ProjectWatch | None) -> MountedView:
        return MountedView(plan, folder, watch)

    def readlink(self, path: str) -> str | None:
        return self._image.links.get(path)

    def processes(self, proc_fd: int, launcher_pid: int) -> SandboxProcesses:
        return SandboxProcesses(proc_fd)

    def start(self, mounts: Sequence[Mount], spec: Spec) -> Container:
        self._require_uncovered(self._image.python, mounts)
        if self._image.strace:
            self._require_uncovered(self._image.strace, mounts)
        request = ContainerRequest(
            image=self._image.id,
            argv=(self._image.python, *LAUNCHER_ARGS),
            switch_user=None if self._engine.rootless else self.user,
            mounts=mounts,
            limits=spec.limits,
        )
        return Container(self._engine, request)

    def _find_strace(self) -> tuple[str, str]:
        if self._image.strace is None:
            raise SandboxError(
                f"The {self.name} image has no strace.",
                "Build one on a base that has it: `safeinstall image build --base IMAGE`.",
            )
        return self._image.strace, self._image.strace_banner

    def _require_uncovered(self, program: str, mounts: Sequence[Mount]) -> None:
        """Raise SandboxError if a mount would replace a program that runs with capabilities."""
        for mount in mounts:
            if is_within(program, mount.target):
                raise SandboxError(
                    f"Mounting {mount.target} would cover the image's {program}, which confines scripts.",
                    "Use another folder, or the bubblewrap backend.",
                )
