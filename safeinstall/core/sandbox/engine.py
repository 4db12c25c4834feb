"""Finding a Docker or Podman engine, and turning its failures into ours."""

import atexit
import contextlib
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass

import docker
import docker.context
import docker.errors
import urllib3.exceptions

from safeinstall.core.sandbox.host import peer, require
from safeinstall.errors import SandboxError

_HOST_VARIABLES = {"docker": "DOCKER_HOST", "podman": "CONTAINER_HOST"}
_TIMEOUT = 60
# The shell outlives a SIGKILL of ours, sees its input end, and stops the service.
_SERVICE = """
exec 3<&0
"$0" system service --time=0 "unix://$1/sock" & service=$!
(read _ <&3; kill $service) & lifeline=$!
wait $service
kill $lifeline 2>/dev/null
rm -rf "$1"
"""


@dataclass(frozen=True, slots=True)
class Engine:
    name: str
    api: docker.APIClient
    podman: bool  # Podman also answers on Docker's socket, if asked to.
    rootless: bool  # Then its containers' root is the caller.


@contextlib.contextmanager
def asking(name: str, task: str) -> Iterator[None]:
    """Around any call to an engine."""
    try:
        yield
    except docker.errors.APIError as error:
        raise SandboxError(
            f"{name} could not {task} ({error.explanation or error}).", f"Check `{name} info`, and retry."
        ) from error
    except (docker.errors.DockerException, urllib3.exceptions.HTTPError, OSError) as error:
        raise SandboxError(
            f"The {name} engine stopped answering when asked to {task}.", "Start it again, and retry."
        ) from error


def connect(name: str) -> Engine:
    return connect_to(name, find_socket(name) or start_podman())


def connect_to(name: str, path: str) -> Engine:
    uid = _engine_uid(name, path)
    with asking(name, "name its version"):
        # Asking for the version outright makes Podman query the package manager, which is slow.
        with docker.APIClient(f"unix://{path}", version="1.40", timeout=_TIMEOUT) as first:
            headers = first.get(f"{first.base_url}/_ping", timeout=_TIMEOUT).headers
        api = docker.APIClient(f"unix://{path}", version=headers.get("Api-Version"), timeout=_TIMEOUT)
    return Engine(name, api, "Libpod-Api-Version" in headers, rootless=uid == os.getuid() != 0)


def find_socket(name: str) -> str:
    """Where the engine should be listening. For Podman "" is no failure: it can be started."""
    address = os.environ.get(_HOST_VARIABLES[name]) or (_docker_context() if name == "docker" else "")
    if address:
        if not address.startswith("unix://"):
            raise SandboxError(
                f"The {name} engine is reached by {address.partition(':')[0]}, so it may not see your files.",
                f"Point {_HOST_VARIABLES[name]} at a unix:// socket on this machine.",
            )
        return address.removeprefix("unix://")
    runtime = os.environ.get("XDG_RUNTIME_DIR") or f"/run/user/{os.getuid()}"
    if name == "docker":
        paths = ["/var/run/docker.sock", f"{runtime}/docker.sock"]
    else:
        paths = [f"{runtime if os.getuid() else '/run'}/podman/podman.sock"]
    return next(filter(listening, paths), paths[0] if name == "docker" else "")


def listening(path: str) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(_TIMEOUT)
        return probe.connect_ex(path) == 0


def _docker_context() -> str:
    """The address of the context that the `docker` command would use, unless that is the default one."""
    with contextlib.suppress(docker.errors.DockerException, ValueError, LookupError, OSError):
        context = docker.context.ContextAPI.get_context(os.environ.get("DOCKER_CONTEXT"))
        if context and context.name != "default":
            return str(context.Host or "")
    return ""


def _engine_uid(name: str, path: str) -> int:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(_TIMEOUT)
        try:
            probe.connect(path)
        except PermissionError as error:
            raise SandboxError(
                f"You may not use the {name} engine at {path}.",
                f"Join the group that owns that socket and log in again, or set up rootless {name}.",
            ) from error
        except OSError as error:
            raise SandboxError(
                f"No {name} engine is running at {path}.",
                f"Start it (`sudo systemctl start {name}`), or set {_HOST_VARIABLES[name]}.",
            ) from error
        return peer(probe)[1]


def start_podman() -> str:
    """Podman has no daemon, so serve its API for as long as we run."""
    podman = require("podman", "podman")
    folder = tempfile.mkdtemp(prefix="safeinstall-podman-", dir="/tmp")  # TMPDIR may be too long for a socket.
    with tempfile.TemporaryFile() as log:
        service = subprocess.Popen(
            ["/bin/sh", "-c", _SERVICE, podman, folder],
            # Even when empty, this variable would turn podman into a client.
            env={name: value for name, value in os.environ.items() if name != _HOST_VARIABLES["podman"]},
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        atexit.register(service.communicate)
        deadline = time.monotonic() + _TIMEOUT
        while not listening(f"{folder}/sock"):
            if service.poll() is not None or time.monotonic() > deadline:
                log.seek(0)
                said = log.read().decode(errors="replace")
                raise SandboxError(
                    f"`podman system service` did not start ({' '.join(said.split())[-300:]}).",
                    "Check `podman info`.",
                )
            time.sleep(0.02)
    return f"{folder}/sock"
