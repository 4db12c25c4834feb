"""Small questions to the host that both backends ask."""

import os
import shutil
import socket
import struct

from safeinstall.errors import SandboxError


def require(program: str, package: str) -> str:
    # `npm run` puts the project's own node_modules/.bin on PATH, and packages choose what is in there.
    folders = [path for path in os.get_exec_path() if os.path.isabs(path) and "/node_modules/" not in path]
    path = shutil.which(program, path=os.pathsep.join(folders))
    if path is None:
        raise SandboxError(
            f"{program} is not installed.",
            f"Install it: `sudo apt install {package}`, or your distribution's {package} package.",
        )
    return os.path.realpath(path)


def peer(connection: socket.socket) -> tuple[int, int]:
    """The pid and uid at the other end of a unix socket."""
    pid, uid, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return pid, uid
