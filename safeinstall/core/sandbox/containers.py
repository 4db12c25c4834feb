"""One throwaway container: how each engine is asked for it, and how leftovers are found."""

import contextlib
import os
import resource
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import docker.errors

from safeinstall.core.sandbox import seccomp
from safeinstall.core.sandbox.backend import HOSTNAME
from safeinstall.core.sandbox.engine import Engine, asking
from safeinstall.core.sandbox.spec import Mount
from safeinstall.policy.model import Limits

LABEL = "safeinstall.owner"

# For the launcher and strace. The command gets none.
_CAPABILITIES = ["NET_BIND_SERVICE", "SETGID", "SETPCAP", "SETUID", "SYS_PTRACE"]
_OOM_SCORE = 1000
_MOST_FILES = 1 << 20
_ABANDONED_AFTER = 3600  # Seconds, for a stopped container whose owner we cannot look for.
_PROBE_TIMEOUT = 300


@dataclass(frozen=True, slots=True)
class Request:
    image: str
    argv: tuple[str, ...]
    env: Mapping[str, str] = field(default_factory=dict)
    mounts: Sequence[Mount] = ()
    limits: Limits | None = None


class Container:
    """Created and started at once. It is not removed automatically, or its last words would go with it."""

    def __init__(self, engine: Engine, request: Request) -> None:
        self._engine = engine
        self._id = ""
        try:
            # Podman takes the profile by path, and reads it when the container starts.
            with asking(engine.name, "start a container"), tempfile.NamedTemporaryFile("w") as profile:
                if engine.podman:
                    profile.write(seccomp.container_profile())
                    profile.flush()
                    self._id = _create(engine, "v4.0.0/libpod", _podman_config(engine, request, profile.name))
                else:
                    self._id = _create(engine, f"v{engine.api.api_version}", _docker_config(engine, request))
                engine.api.start(self._id)
        except BaseException:
            if self._id:
                _try_to_remove(engine, self._id)
            raise

    def running(self) -> bool:
        with asking(self._engine.name, "inspect a container"):
            return bool(self._engine.api.inspect_container(self._id)["State"]["Running"])

    def last_words(self) -> str:
        return self._log(stdout=False)

    def output(self) -> tuple[str, str]:
        """Wait for its end, and return its stdout and its stderr."""
        with asking(self._engine.name, "wait for a container"):
            self._engine.api.wait(self._id, timeout=_PROBE_TIMEOUT)
        return self._log(stdout=True), self._log(stdout=False)

    def remove(self) -> None:
        with asking(self._engine.name, "remove a container"), contextlib.suppress(docker.errors.NotFound):
            self._engine.api.remove_container(self._id, force=True, v=True)

    def _log(self, *, stdout: bool) -> str:
        with asking(self._engine.name, "read a container's log"):
            return self._engine.api.logs(self._id, stdout=stdout, stderr=not stdout).decode(errors="replace")


def _backstops(engine: Engine, limits: Limits | None) -> tuple[int, int] | None:
    """The engine's limits on tasks and memory. They lie above ours, since only ours can say what was met."""
    if limits is None or (engine.rootless and not _delegated()):
        return None
    return 2 * limits.processes + 256, 2 * limits.memory + (512 << 20)


def _delegated() -> bool:
    """Whether a rootless engine has the cgroup controllers for limits. If not, it refuses to be given any."""
    uid = os.getuid()
    controllers = Path(f"/sys/fs/cgroup/user.slice/user-{uid}.slice/user@{uid}.service/cgroup.controllers")
    try:
        return {"pids", "memory"} <= set(controllers.read_text().split())
    except OSError:
        return False


def _docker_config(engine: Engine, request: Request) -> dict[str, Any]:
    host: dict[str, Any] = {
        "NetworkMode": "none",
        "IpcMode": "private",
        "UsernsMode": "host",  # A remapping engine would give the files to another user.
        "ReadonlyRootfs": True,
        # A root caller owns the host-wide files in /proc, and needs no capability to chmod them.
        "ReadonlyPaths": ["/proc", "/dev"],
        "CapDrop": ["ALL"],
        "CapAdd": _CAPABILITIES,
        # SELinux would want the user's own folders relabelled.
        "SecurityOpt": ["no-new-privileges", "label=disable", f"seccomp={seccomp.container_profile()}"],
        "Init": False,
        "OomScoreAdj": _OOM_SCORE,
        "LogConfig": {"Type": "json-file"},
        "Mounts": [
            {"Type": "bind", "Source": str(each.source), "Target": each.target, "ReadOnly": not each.writable}
            for each in request.mounts
        ],
    }
    if backstops := _backstops(engine, request.limits):
        host["PidsLimit"], host["Memory"] = backstops
    return {
        "Image": request.image,
        "Entrypoint": request.argv,
        "Env": [f"{name}={value}" for name, value in request.env.items()],
        "User": "0:0",
        "WorkingDir": "/",
        "Hostname": HOSTNAME,
        "Labels": {LABEL: _owner(os.getpid())},
        "Healthcheck": {"Test": ["NONE"]},
        "StopSignal": "SIGKILL",
        "HostConfig": host,
    }


def _podman_config(engine: Engine, request: Request, profile: str) -> dict[str, Any]:
    """In Podman's own terms: its imitation of Docker's splits a mount's paths at commas."""
    mounts = [
        {"type": "tmpfs", "source": "tmpfs", "destination": "/dev", "options": ["ro", "dev", "mode=755"]},
    ]
    for each in request.mounts:
        options = ["rbind", "rw" if each.writable else "ro", "nosuid", "nodev"]
        mounts.append({"type": "bind", "source": str(each.source), "destination": each.target, "options": options})
    config: dict[str, Any] = {
        "image": request.image.removeprefix("sha256:"),
        "entrypoint": request.argv,
        "env": dict(request.env),
        "httpproxy": False,
        "user": "0:0",
        "work_dir": "/",
        "hostname": HOSTNAME,
        "labels": {LABEL: _owner(os.getpid())},
        "healthconfig": {"Test": ["NONE"]},
        "stop_timeout": 0,
        "systemd": "false",
        "netns": {"nsmode": "none"},
        "pidns": {"nsmode": "private"},
        "ipcns": {"nsmode": "private"},
        "userns": {"nsmode": "host"},
        "read_only_filesystem": True,
        "read_write_tmpfs": False,
        "image_volume_mode": "ignore",
        "cap_drop": ["ALL"],
        "cap_add": _CAPABILITIES,
        "no_new_privileges": True,
        "selinux_opts": ["disable"],
        "seccomp_profile_path": profile,
        "init": False,
        "oom_score_adj": _OOM_SCORE,
        "log_configuration": {"driver": "k8s-file"},
        # Its defaults can exceed the hard limits, and it lowers its own on processes to pid_max.
        "r_limits": [
            _own_limit("NOFILE", _MOST_FILES),
            _own_limit("NPROC", int(Path("/proc/sys/kernel/pid_max").read_text())),
        ],
        "mounts": mounts,
    }
    if request.env.get("SWITCH_USER", "").startswith("0:"):
        # /proc must be read-only to root, as on Docker, but Podman writes sysctls after it mounts.
        # So the launcher remounts it, which AppArmor would forbid, and then gives up the capability.
        config["env"]["READ_ONLY"] = "/proc"
        config |= {"cap_add": [*_CAPABILITIES, "SYS_ADMIN"], "apparmor_profile": "unconfined"}
    if backstops := _backstops(engine, request.limits):
        config["resource_limits"] = {"pids": {"limit": backstops[0]}, "memory": {"limit": backstops[1]}}
    return config


def _own_limit(name: str, most: int) -> dict[str, str | int]:
    soft, hard = (
        most if value == resource.RLIM_INFINITY else min(value, most)
        for value in resource.getrlimit(getattr(resource, f"RLIMIT_{name}"))
    )
    return {"type": name.lower(), "soft": soft, "hard": hard}


def _create(engine: Engine, dialect: str, config: dict[str, Any]) -> str:
    api = engine.api
    response = api.post(f"{api.base_url}/{dialect}/containers/create", json=config, timeout=api.timeout)
    if not response.ok:
        raise docker.errors.APIError("refused", response, explanation=response.text.strip())
    return str(response.json()["Id"])


def _owner(pid: int) -> str:
    """Names one process for all time: the boot, the pid namespace, the pid, and when it started."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    state, *fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    started = "ended" if state == b"Z" else fields[18].decode()
    return f"{boot} {os.stat('/proc/self/ns/pid').st_ino} {pid} {started}"


def sweep(engine: Engine) -> None:
    """Remove the containers of runs that have died."""
    here = _owner(os.getpid()).split()[:2]
    with asking(engine.name, "list containers"):
        containers = engine.api.containers(all=True, filters={"label": LABEL})
    for container in containers:
        owner = container["Labels"][LABEL]
        if owner.split()[:2] == here:
            try:
                abandoned = _owner(int(owner.split()[2])) != owner
            except (FileNotFoundError, ProcessLookupError):
                abandoned = not _exists(int(owner.split()[2]))  # /proc may hide other users' processes.
            except (OSError, ValueError, IndexError):
                abandoned = False
        else:
            abandoned = container["State"] != "running" and time.time() - container["Created"] > _ABANDONED_AFTER
        if abandoned:
            _try_to_remove(engine, container["Id"])


def _exists(pid: int) -> bool:
    try:
        os.getsid(pid)
    except ProcessLookupError:
        return False
    return True


def _try_to_remove(engine: Engine, container: str) -> None:
    """Another run may be removing it too. If both fail, the next sweep tries again."""
    with contextlib.suppress(docker.errors.DockerException, OSError):
        engine.api.remove_container(container, force=True, v=True)
