"""The default backend. It needs no daemon, image or root."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from safeinstall.core.sandbox import system
from safeinstall.core.sandbox.backend import HOSTNAME, LAUNCHER_ARGS
from safeinstall.core.sandbox.bubblewrap_obstacles import APPARMOR_COPY, apparmor_restricts, find_obstacles, remedy
from safeinstall.core.sandbox.host import not_installed, program_on_path, require_program
from safeinstall.core.sandbox.host_system import DEVICES, HostSystemBackend, ProcessBox
from safeinstall.core.sandbox.meters import SandboxProcesses
from safeinstall.core.sandbox.spec import Mount, Node, Spec
from safeinstall.core.sandbox.tracers import TracerChoice
from safeinstall.errors import SandboxError

_ISOLATION = ("--unshare-all", "--unshare-user", "--die-with-parent", "--as-pid-1", "--hostname", HOSTNAME)
# For the launcher and the tracer. The command gets none.
_CAPABILITIES = ("CAP_NET_BIND_SERVICE", "CAP_SETPCAP", "CAP_SYS_PTRACE")
# The launcher gives these up once it has mounted one. The overlay keeps them, to copy a file to its upper layer.
_FOR_AN_OVERLAY = ("CAP_SYS_ADMIN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID", "CAP_CHOWN")
# A root caller owns the host-wide files in /proc, and needs no capability to write or chmod them.
_PROC = ("--proc", "/proc", "--remount-ro", "/proc")
_NEEDED_BY_TRUE = {"/bin", "/lib", "/lib64", "/usr/bin", "/usr/lib", "/usr/lib64"}
_BIND_A_LOW_PORT = "import _socket; _socket.socket().bind(('', 53))"


class Bubblewrap(HostSystemBackend):
    """The Backend whose sandboxes are namespaces made by bubblewrap, and whose system is part of the host's."""

    name = "bubblewrap"
    python = system.PYTHON

    def __init__(self, node: Node) -> None:
        self._bwrap = require_program("bwrap", package="bubblewrap")
        self._strace = program_on_path("strace")
        super().__init__(node, self._strace)
        self.tracers = TracerChoice(self._find_strace)
        self._require_namespaces()

    def may_overlay(self) -> bool:
        return self.tracers.chosen is None or self.tracers.chosen.moves_folders

    def processes(self, proc_fd: int, launcher_pid: int) -> SandboxProcesses:
        return SandboxProcesses(proc_fd)

    def start(self, mounts: Sequence[Mount], spec: Spec) -> ProcessBox:
        capabilities = _FOR_AN_OVERLAY if spec.layers else ()
        command = self._command(mounts, system.PYTHON, *LAUNCHER_ARGS, capabilities=capabilities)
        return ProcessBox(command, spec.scratch / "bwrap.log")

    def _find_strace(self) -> tuple[str, str]:
        if self._strace is None:
            raise not_installed("strace", package="strace")
        asked = subprocess.run([self._strace, "-V"], env={}, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        return system.STRACE, asked.stdout.decode(errors="replace")

    def _require_namespaces(self) -> None:
        """Settle on a bubblewrap that this machine lets make its namespaces, or raise SandboxError."""
        installed = self._bwrap
        # The copy counts only while it is up to date: an older one would lack the fixes of an upgrade.
        if os.access(APPARMOR_COPY, os.X_OK) and _has_same_content(APPARMOR_COPY, installed):
            self._bwrap = APPARMOR_COPY
            if self._why_no_sandbox() is None:
                return
            self._bwrap = installed
        reason = self._why_no_sandbox()
        if reason is not None:
            raise SandboxError(
                f"bubblewrap cannot make a sandbox here ({reason}).", remedy(installed, find_obstacles())
            )

    def _why_no_sandbox(self) -> str | None:
        """Try the namespaces, a new /proc and if need be a capability. Return the complaint, or None if they work."""
        # Ubuntu's profile allows the namespaces, then withholds the capabilities in them. `true` would not notice.
        if not apparmor_restricts():
            # Mounts are most of the cost, and `true` needs few, unless it lies in a package store.
            few = [mount for mount in self.mounts if mount.target in _NEEDED_BY_TRUE]
            if _complaint_of(self._command(few, "/bin/true")) is None:
                return None
        return _complaint_of(self._command(self.mounts, system.PYTHON, "-ISc", _BIND_A_LOW_PORT))

    def _command(self, mounts: Sequence[Mount], *argv: str, capabilities: Sequence[str] = ()) -> list[str]:
        """Return the bubblewrap command that runs `argv` under these mounts, with these further capabilities."""
        command = [self._bwrap, *_ISOLATION, "--cap-drop", "ALL"]
        for capability in (*_CAPABILITIES, *capabilities):
            command += ["--cap-add", capability]
        command += _PROC
        command += self._file_options(mounts)
        for name, value in self.python_env.items():
            command += ["--setenv", name, value]
        if os.stat(os.devnull).st_uid == os.getuid():
            # The owner of the host's devices could chmod them, and bubblewrap's read-only mounts disable devices.
            # So the launcher remounts them, and then gives up the capability.
            blanks = [mount.target for mount in mounts if _is_blank(mount)]
            command += ["--cap-add", "CAP_SYS_ADMIN"]
            command += ["--setenv", "READ_ONLY", "\n".join([*DEVICES, *blanks])]
        return [*command, "--remount-ro", "/", "--chdir", "/", *argv]

    def _file_options(self, mounts: Sequence[Mount]) -> list[str]:
        """Return the options that fill the empty root with the devices, the system's links and these mounts."""
        options = []
        for device in DEVICES:  # `--dev` would add a second user namespace, where the launcher could bind no low port.
            options += ["--dev-bind", device, device]
        targets = {mount.target for mount in mounts}
        for path, text in self._system.links.items():
            if path not in targets:
                options += ["--symlink", text, path]
        for mount in mounts:
            if _is_blank(mount):
                kind = "--dev-bind"
            elif mount.writable:
                kind = "--bind"
            else:
                kind = "--ro-bind"
            options += [kind, str(mount.source), mount.target]
        return options


def _has_same_content(first: str, second: str) -> bool:
    try:
        return Path(first).read_bytes() == Path(second).read_bytes()
    except OSError:
        return False


def _complaint_of(command: list[str]) -> str | None:
    """Run a command, and return its last words if it fails."""
    trial = subprocess.run(command, env={}, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if trial.returncode == 0:
        return None
    _, _, last_line = trial.stderr.decode(errors="replace").strip().rpartition("\n")
    return last_line or f"exit code {trial.returncode}"


def _is_blank(mount: Mount) -> bool:
    """Return whether a mount covers a file with /dev/null."""
    return str(mount.source) == os.devnull
