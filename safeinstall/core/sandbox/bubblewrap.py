"""The default backend. It needs no daemon, image or root."""

import contextlib
import glob
import hashlib
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from safeinstall.core.sandbox import system
from safeinstall.core.sandbox.backend import HOSTNAME, LAUNCHER_ARGS
from safeinstall.core.sandbox.host import require
from safeinstall.core.sandbox.spec import Mount, Node
from safeinstall.errors import SandboxError
from safeinstall.policy.model import Limits

_ISOLATION = (
    *("--unshare-all", "--unshare-user", "--die-with-parent", "--as-pid-1", "--hostname", HOSTNAME),
    *("--cap-drop", "ALL", "--cap-add", "CAP_NET_BIND_SERVICE"),
    *("--cap-add", "CAP_SETPCAP", "--cap-add", "CAP_SYS_PTRACE"),
)
# A root caller owns the host-wide files in /proc, and needs no capability to write or chmod them.
_PROC = ("--proc", "/proc", "--remount-ro", "/proc")
# `--dev` would add a second user namespace, in which the launcher could not bind low ports.
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")
_FOR_TRUE = {f"{prefix}/{name}" for prefix in ("", "/usr") for name in ("bin", "lib", "lib64")}
_TOOLS = ("cc", "c++", "ld", "make", "python3")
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


class Bubblewrap:
    name = "bubblewrap"
    strace = system.STRACE

    def __init__(self, node: Node) -> None:
        self._bwrap = require("bwrap", "bubblewrap")
        self._system = system.survey(node, require("strace", "strace"))
        self.node = node.path
        self.headers = node.headers
        self.path = ":".join(self._system.path)
        self.user = (os.getuid(), os.getgid())
        self.mounts = self._system.mounts
        self._check()

    def _check(self) -> None:
        """Raise SandboxError unless this machine lets bubblewrap make its namespaces."""
        if os.path.exists("/bin/true") and not apparmor_restricts():
            # Mounts are most of the cost, and `true` needs few.
            few = [mount for mount in self.mounts if mount.target in _FOR_TRUE]
            command = self._command(few, "/bin/true")
        else:
            # One of Ubuntu's profiles allows the namespaces, then withholds the capabilities in them.
            probe = "import _socket; _socket.socket().bind(('', 53))"
            command = self._command(self.mounts, system.PYTHON, "-ISc", probe)
        trial = subprocess.run(command, env={}, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        if trial.returncode != 0:
            reason = trial.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise SandboxError(
                f"bubblewrap cannot make a sandbox here ({reason or f'exit code {trial.returncode}'}).",
                remedy(self._bwrap, apparmor=apparmor_restricts()),
            )

    def fingerprint(self) -> str:
        state = [path for pattern in _TOOLCHAIN_STATE for path in sorted(glob.glob(pattern))]
        python = next(str(mount.source) for mount in self.mounts if mount.target == system.PYTHON)
        identities = []
        for path in (self.node, python, *map(system.find, _TOOLS), *state):
            with contextlib.suppress(OSError):
                status = os.stat(path)
                identities.append((path, status.st_size, status.st_mtime_ns))
        return hashlib.sha256(ascii((self.name, self.path, identities)).encode()).hexdigest()

    def readlink(self, path: str) -> str | None:
        if path in self._system.links:
            return self._system.links[path]
        with contextlib.suppress(OSError, ValueError):
            if any(path.startswith(f"{mount.target}/") for mount in self.mounts):
                return os.readlink(path)
        return None

    def start(self, mounts: Sequence[Mount], limits: Limits | None, scratch: Path) -> "_Process":
        return _Process(self._command(mounts, system.PYTHON, *LAUNCHER_ARGS), scratch / "bwrap.log")

    def _command(self, mounts: Sequence[Mount], *argv: str) -> list[str]:
        command = [self._bwrap, *_ISOLATION, *_PROC]
        env = dict(self._system.python_env)
        devices = list(_DEVICES)
        for device in _DEVICES:
            command += ["--dev-bind", device, device]
        targets = {mount.target for mount in mounts}
        for path, text in self._system.links.items():
            if path not in targets:
                command += ["--symlink", text, path]
        for mount in mounts:
            if str(mount.source) == os.devnull:
                devices.append(mount.target)
                command += ["--dev-bind", os.devnull, mount.target]
            else:
                command += ["--bind" if mount.writable else "--ro-bind", str(mount.source), mount.target]
        if os.stat(os.devnull).st_uid == os.getuid():
            # Their owner could chmod the host's nodes, and bubblewrap's read-only mounts disable devices.
            command += ["--cap-add", "CAP_SYS_ADMIN"]
            env["READ_ONLY"] = "\n".join(devices)
        for name, value in env.items():
            command += ["--setenv", name, value]
        return [*command, "--remount-ro", "/", "--chdir", "/", *argv]


class _Process:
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


def apparmor_restricts() -> bool:
    try:
        return Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns").read_text().strip() == "1"
    except OSError:
        return False


def remedy(bwrap: str, *, apparmor: bool) -> str:
    if apparmor:
        return (
            "AppArmor restricts user namespaces on this machine. Allow them for bubblewrap alone: write "
            f"`abi <abi/4.0>, profile bwrap {bwrap} flags=(unconfined) {{ userns, }}` to "
            "/etc/apparmor.d/bwrap and run `sudo apparmor_parser -r /etc/apparmor.d/bwrap`."
        )
    return (
        "It needs unprivileged user namespaces: check that the sysctls user.max_user_namespaces and "
        "kernel.unprivileged_userns_clone are not 0. Most containers forbid them."
    )
