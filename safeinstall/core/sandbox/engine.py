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

from safeinstall.core.sandbox.host import require_program, socket_peer
from safeinstall.errors import SandboxError

_HOST_VARIABLES = {"docker": "DOCKER_HOST", "podman": "CONTAINER_HOST"}
_DOCKER_SOCKET = "/var/run/docker.sock"
_TIMEOUT = 60
_COMPLAINT_KEPT = 300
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
    """A connection to Docker or Podman."""

    name: str
    api: docker.APIClient
    podman: bool  # Podman also answers on Docker's socket, if asked to.
    rootless: bool  # Then its containers' root is the caller.


@contextlib.contextmanager
def asking(name: str, task: str) -> Iterator[None]:
    """Report the failure of any call to the engine `name` as a SandboxError about `task`."""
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
    """Connect to "docker" or "podman", wherever the user's own commands would."""
    path = find_socket(name)
    if not path:
        path = start_podman()
    return connect_to(name, path)


def connect_to(name: str, path: str) -> Engine:
    """Connect to the engine at the unix socket `path`."""
    engine_uid = _engine_uid(name, path)
    with asking(name, "name its version"):
        # Asking for the version outright makes Podman query the package manager, which is slow.
        with docker.APIClient(f"unix://{path}", version="1.40", timeout=_TIMEOUT) as first:
            headers = first.get(f"{first.base_url}/_ping", timeout=_TIMEOUT).headers
        api = docker.APIClient(f"unix://{path}", version=headers.get("Api-Version"), timeout=_TIMEOUT)
    rootless = engine_uid != 0 and engine_uid == os.getuid()
    return Engine(name, api, podman="Libpod-Api-Version" in headers, rootless=rootless)


def find_socket(name: str) -> str | None:
    """Return where the engine should be listening, or None for a Podman that has to be started."""
    address = os.environ.get(_HOST_VARIABLES[name])
    if not address and name == "docker":
        address = _docker_context_address()
    if address:
        return _socket_path(name, address)
    for path in _usual_sockets(name):
        if listening(path):
            return path
    if name == "docker":
        return _DOCKER_SOCKET  # Connecting to it will say what is wrong.
    return None


def _socket_path(name: str, address: str) -> str:
    """Return the path in a unix:// address. Raise SandboxError for any other kind."""
    if not address.startswith("unix://"):
        scheme, _, _ = address.partition(":")
        raise SandboxError(
            f"The {name} engine is reached by {scheme}, so it may not see your files.",
            f"Point {_HOST_VARIABLES[name]} at a unix:// socket on this machine.",
        )
    return address.removeprefix("unix://")


def _usual_sockets(name: str) -> list[str]:
    runtime = os.environ.get("XDG_RUNTIME_DIR") or f"/run/user/{os.getuid()}"
    if name == "docker":
        return [_DOCKER_SOCKET, f"{runtime}/docker.sock"]
    if os.getuid() == 0:
        return ["/run/podman/podman.sock"]
    return [f"{runtime}/podman/podman.sock"]


def listening(path: str) -> bool:
    """Return whether the unix socket at `path` accepts a connection from us."""
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(_TIMEOUT)
        return probe.connect_ex(path) == 0


def _docker_context_address() -> str | None:
    """Return the address of the context that the `docker` command would use, unless that is the default one."""
    with contextlib.suppress(docker.errors.DockerException, ValueError, LookupError, OSError):
        context = docker.context.ContextAPI.get_context(os.environ.get("DOCKER_CONTEXT"))
        if context is None or context.name == "default":
            return None
        if context.Host:
            return str(context.Host)
    return None


def _engine_uid(name: str, path: str) -> int:
    """Return the uid of the engine at `path`. Raise SandboxError if there is none, or it is closed to us."""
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
        return socket_peer(probe).uid


def start_podman() -> str:
    """Serve Podman's API for as long as we run, since it has no daemon. Return the socket's path."""
    podman = require_program("podman", package="podman")
    folder = tempfile.mkdtemp(prefix="safeinstall-podman-", dir="/tmp")  # TMPDIR may be too long for a socket.
    path = f"{folder}/sock"
    env = dict(os.environ)
    env.pop(_HOST_VARIABLES["podman"], None)  # Even when empty, it would turn podman into a client.
    with tempfile.TemporaryFile() as log:
        service = subprocess.Popen(
            ["/bin/sh", "-c", _SERVICE, podman, folder],
            env=env,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        atexit.register(service.communicate)
        deadline = time.monotonic() + _TIMEOUT
        while not listening(path):
            if service.poll() is not None or time.monotonic() > deadline:
                log.seek(0)
                complaint = " ".join(log.read().decode(errors="replace").split())
                raise SandboxError(
                    f"`podman system service` did not start ({complaint[-_COMPLAINT_KEPT:]}).", "Check `podman info`."
                )
            time.sleep(0.02)
    return path
