"""One throwaway container: how each engine is asked for it, and how leftovers are found."""

import contextlib
import os
import resource
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import docker.errors

from safeinstall.core.sandbox import seccomp
from safeinstall.core.sandbox.backend import HOSTNAME
from safeinstall.core.sandbox.engine import Engine, asking
from safeinstall.core.sandbox.spec import Mount
from safeinstall.policy.model import Limits

LABEL = "safeinstall.owner"

# For the launcher and the tracer. The command gets none.
_CAPABILITIES = ["NET_BIND_SERVICE", "SETGID", "SETPCAP", "SETUID", "SYS_PTRACE"]
_OOM_SCORE = 1000
_MOST_FILES = 1 << 20
_ABANDONED_AFTER = 3600  # Seconds, for a stopped container whose owner we cannot look for.
_PROBE_TIMEOUT = 300
_START_TIME_FIELD = 19  # In /proc/PID/stat, counting from 0 after the program's name.


@dataclass(frozen=True, slots=True)
class ContainerRequest:
    """What to run in a container, in terms that both engines understand."""

    image: str
    argv: tuple[str, ...]
    switch_user: tuple[int, int] | None = None  # The uid and gid for the launcher to become.
    mounts: Sequence[Mount] = ()
    limits: Limits | None = None


class _EngineLimits(NamedTuple):
    """The limits that an engine itself enforces on a container."""

    tasks: int
    memory: int


class Container:
    """A container, created and started at once. It is not removed automatically, or its last words would go too."""

    def __init__(self, engine: Engine, request: ContainerRequest) -> None:
        self._engine = engine
        # Podman takes the profile by path, and reads it when the container starts.
        with asking(engine.name, "start a container"), tempfile.NamedTemporaryFile("w") as profile:
            if engine.podman:
                profile.write(seccomp.container_profile())
                profile.flush()
                self._id = _create(engine, "v4.0.0/libpod", _podman_config(engine, request, profile.name))
            else:
                self._id = _create(engine, f"v{engine.api.api_version}", _docker_config(engine, request))
            try:
                engine.api.start(self._id)
            except BaseException:
                _try_to_remove(engine, self._id)
                raise

    def running(self) -> bool:
        with asking(self._engine.name, "inspect a container"):
            return bool(self._engine.api.inspect_container(self._id)["State"]["Running"])

    def last_words(self) -> str:
        return self._log(stdout=False)

    def wait_for_output(self) -> tuple[str, str]:
        """Wait for its end, and return its stdout and its stderr."""
        with asking(self._engine.name, "wait for a container"):
            self._engine.api.wait(self._id, timeout=_PROBE_TIMEOUT)
        return self._log(stdout=True), self._log(stdout=False)

    def remove(self) -> None:
        with asking(self._engine.name, "remove a container"), contextlib.suppress(docker.errors.NotFound):
            self._engine.api.remove_container(self._id, force=True, v=True)

    def _log(self, *, stdout: bool) -> str:
        """Return what it wrote to stdout, or else to stderr."""
        with asking(self._engine.name, "read a container's log"):
            log = self._engine.api.logs(self._id, stdout=stdout, stderr=not stdout)
        return log.decode(errors="replace")


def _engine_limits(engine: Engine, limits: Limits | None) -> _EngineLimits | None:
    """Return the limits for the engine to enforce. They lie above ours, since only ours can say what was met."""
    if limits is None:
        return None
    if engine.rootless and not _has_cgroup_controllers():
        return None
    return _EngineLimits(tasks=2 * limits.processes + 256, memory=2 * limits.memory + (512 << 20))


def _has_cgroup_controllers() -> bool:
    """Return whether a rootless engine has the controllers for limits. If not, it refuses to be given any."""
    uid = os.getuid()
    controllers = Path(f"/sys/fs/cgroup/user.slice/user-{uid}.slice/user@{uid}.service/cgroup.controllers")
    try:
        return {"pids", "memory"} <= set(controllers.read_text().split())
    except OSError:
        return False


def _launcher_env(request: ContainerRequest) -> dict[str, str]:
    if request.switch_user is None:
        return {}
    uid, gid = request.switch_user
    return {"SWITCH_USER": f"{uid}:{gid}"}


def _docker_config(engine: Engine, request: ContainerRequest) -> dict[str, Any]:
    """Return the request in the terms of Docker's API."""
    mounts = []
    for mount in request.mounts:
        source = str(mount.source)
        mounts.append({"Type": "bind", "Source": source, "Target": mount.target, "ReadOnly": not mount.writable})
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
        "Mounts": mounts,
    }
    limits = _engine_limits(engine, request.limits)
    if limits:
        host["PidsLimit"] = limits.tasks
        host["Memory"] = limits.memory
    return {
        "Image": request.image,
        "Entrypoint": request.argv,
        "Env": [f"{name}={value}" for name, value in _launcher_env(request).items()],
        "User": "0:0",
        "WorkingDir": "/",
        "Hostname": HOSTNAME,
        "Labels": {LABEL: _owner_label(os.getpid())},
        "Healthcheck": {"Test": ["NONE"]},
        "StopSignal": "SIGKILL",
        "HostConfig": host,
    }


def _podman_config(engine: Engine, request: ContainerRequest, profile: str) -> dict[str, Any]:
    """Return the request in Podman's own terms. Its imitation of Docker's splits a mount's paths at commas."""
    mounts = [
        {"type": "tmpfs", "source": "tmpfs", "destination": "/dev", "options": ["ro", "dev", "mode=755"]},
    ]
    for mount in request.mounts:
        access = "rw" if mount.writable else "ro"
        options = ["rbind", access, "nosuid", "nodev"]
        mounts.append({"type": "bind", "source": str(mount.source), "destination": mount.target, "options": options})
    pid_max = int(Path("/proc/sys/kernel/pid_max").read_text())
    config: dict[str, Any] = {
        "image": request.image.removeprefix("sha256:"),
        "entrypoint": request.argv,
        "env": _launcher_env(request),
        "httpproxy": False,
        "user": "0:0",
        "work_dir": "/",
        "hostname": HOSTNAME,
        "labels": {LABEL: _owner_label(os.getpid())},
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
        "r_limits": [_our_rlimit("NOFILE", _MOST_FILES), _our_rlimit("NPROC", pid_max)],
        "mounts": mounts,
    }
    if request.switch_user and request.switch_user[0] == 0:
        # /proc must be read-only to root, as on Docker, but Podman writes sysctls after it mounts.
        # So the launcher remounts it, which AppArmor would forbid, and then gives up the capability.
        config["env"]["READ_ONLY"] = "/proc"
        config["cap_add"] = [*_CAPABILITIES, "SYS_ADMIN"]
        config["apparmor_profile"] = "unconfined"
    limits = _engine_limits(engine, request.limits)
    if limits:
        config["resource_limits"] = {"pids": {"limit": limits.tasks}, "memory": {"limit": limits.memory}}
    return config


def _our_rlimit(name: str, most: int) -> dict[str, str | int]:
    """Return one of our own resource limits as Podman takes it, lowered to `most`."""
    soft, hard = resource.getrlimit(getattr(resource, f"RLIMIT_{name}"))
    return {"type": name.lower(), "soft": _at_most(soft, most), "hard": _at_most(hard, most)}


def _at_most(rlimit: int, most: int) -> int:
    if rlimit == resource.RLIM_INFINITY:
        return most
    return min(rlimit, most)


def _create(engine: Engine, dialect: str, config: dict[str, Any]) -> str:
    """Create a container through the API at the path `dialect`, and return its id."""
    api = engine.api
    response = api.post(f"{api.base_url}/{dialect}/containers/create", json=config, timeout=api.timeout)
    if not response.ok:
        raise docker.errors.APIError("refused", response, explanation=response.text.strip())
    return str(response.json()["Id"])


def remove_abandoned(engine: Engine) -> None:
    """Remove the containers of runs that have died."""
    our_prefix = f"{_pid_scope()} "
    with asking(engine.name, "list containers"):
        containers = engine.api.containers(all=True, filters={"label": LABEL})
    for container in containers:
        label = container["Labels"][LABEL]
        if label.startswith(our_prefix):
            abandoned = _owner_has_died(label)
        else:
            age = time.time() - container["Created"]
            abandoned = container["State"] != "running" and age > _ABANDONED_AFTER
        if abandoned:
            _try_to_remove(engine, container["Id"])


def _pid_scope() -> str:
    """Return the boot and the pid namespace, within which a pid means what it means to us."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    namespace = os.stat("/proc/self/ns/pid").st_ino
    return f"{boot} {namespace}"


def _owner_label(pid: int) -> str:
    """Return a name for one process for all time: the boot, the pid namespace, the pid, and when it started."""
    _, _, after_name = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")
    fields = after_name.decode().split()
    is_zombie = fields[0] == "Z"
    started = "ended" if is_zombie else fields[_START_TIME_FIELD]
    return f"{_pid_scope()} {pid} {started}"


def _owner_has_died(label: str) -> bool:
    """Return whether the process that a label from our own pid scope names is sure to have ended."""
    try:
        _boot, _namespace, pid, _started = label.split()
        return _owner_label(int(pid)) != label
    except (FileNotFoundError, ProcessLookupError):
        return not _process_exists(int(pid))  # /proc may hide other users' processes.
    except (OSError, ValueError, IndexError):
        return False


def _process_exists(pid: int) -> bool:
    try:
        os.getsid(pid)
    except ProcessLookupError:
        return False
    return True


def _try_to_remove(engine: Engine, container: str) -> None:
    """Remove a container if we can. Another run may be removing it too; if both fail, the next run tries again."""
    with contextlib.suppress(docker.errors.DockerException, OSError):
        engine.api.remove_container(container, force=True, v=True)
