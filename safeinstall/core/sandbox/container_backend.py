"""The backend for Docker and Podman."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from safeinstall.core.sandbox import images
from safeinstall.core.sandbox.backend import LAUNCHER_ARGS
from safeinstall.core.sandbox.containers import Container, Request, sweep
from safeinstall.core.sandbox.engine import connect
from safeinstall.core.sandbox.spec import Mount, Node
from safeinstall.errors import SandboxError
from safeinstall.files import is_within
from safeinstall.policy.model import Limits


class ContainerBackend:
    mounts: tuple[Mount, ...] = ()

    def __init__(self, name: str, node: Node, notice: Callable[[str], None]) -> None:
        self._engine = connect(name)
        sweep(self._engine)
        self._image = images.obtain(self._engine, node, notice)
        self.name = name
        self.node = self._image.node.path
        self.headers = self._image.node.headers
        self.path = self._image.path
        self.strace = self._image.strace
        self.user = (0, 0) if self._engine.rootless else (os.getuid(), os.getgid())

    def fingerprint(self) -> str:
        return self._image.id

    def readlink(self, path: str) -> str | None:
        return self._image.links.get(path)

    def start(self, mounts: Sequence[Mount], limits: Limits | None, scratch: Path) -> Container:
        for mount in mounts:
            for program in (self._image.python, self.strace):
                if is_within(program, mount.target):
                    raise SandboxError(
                        f"Mounting {mount.target} would cover the image's {program}, which confines scripts.",
                        "Use another folder, or the bubblewrap backend.",
                    )
        env = {} if self._engine.rootless else {"SWITCH_USER": "{}:{}".format(*self.user)}
        argv = (self._image.python, *LAUNCHER_ARGS)
        return Container(self._engine, Request(self._image.id, argv, env, mounts, limits))
