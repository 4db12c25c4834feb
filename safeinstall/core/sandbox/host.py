"""Small questions to the host."""

import os
import shutil
import socket
import struct
from pathlib import Path
from typing import NamedTuple

from safeinstall.errors import SandboxError

_PEER_CREDENTIALS = struct.Struct("iII")  # struct ucred: pid, uid, gid.


class SocketPeer(NamedTuple):
    """The process at the other end of a unix socket."""

    pid: int
    uid: int


def require_program(program: str, *, package: str) -> str:
    """Return the real path of a program on PATH, or raise SandboxError naming the `package` to install."""
    path = program_on_path(program)
    if path is None:
        raise not_installed(program, package=package)
    return path


def program_on_path(program: str) -> str | None:
    folders = []
    for folder in os.get_exec_path():
        # A project's scripts have its node_modules/.bin on PATH, and packages choose what is in there.
        if os.path.isabs(folder) and "/node_modules/" not in folder:
            folders.append(folder)
    path = shutil.which(program, path=os.pathsep.join(folders))
    return os.path.realpath(path) if path else None


def not_installed(program: str, *, package: str) -> SandboxError:
    return SandboxError(
        f"{program} is not installed.",
        f"Install it: `sudo apt install {package}`, or your distribution's {package} package.",
    )


def socket_peer(connection: socket.socket) -> SocketPeer:
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _PEER_CREDENTIALS.size)
    pid, uid, _gid = _PEER_CREDENTIALS.unpack(credentials)
    return SocketPeer(pid, uid)


def umask() -> int:
    """Return this process's umask. os.umask can only read it by changing it, under the feet of other threads."""
    status = Path("/proc/self/status").read_bytes()
    _, _, after_label = status.partition(b"\nUmask:")
    return int(after_label.split()[0], 8)
