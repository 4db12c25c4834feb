"""A sandbox's ports are socket files in a folder that is closed to other users, and that the command does not see."""

from __future__ import annotations

import _socket
import errno

_BACKLOG = 1024


def file_name(protocol: bytes, port: int) -> bytes:
    return b"%s-%d" % (protocol, port)


def path_in(folder: int, name: bytes) -> bytes:
    """Return a short path to a socket file. An address holds 108 bytes, and the folder's own path may be longer."""
    return b"/proc/self/fd/%d/%s" % (folder, name)


def open_for_host(folder: int, protocol: bytes, port: int) -> int:
    """Return a socket on which the host is to serve a port."""
    is_stream = protocol == b"tcp"
    server = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM if is_stream else _socket.SOCK_DGRAM)
    server.bind(path_in(folder, file_name(protocol, port)))
    if is_stream:
        server.listen(_BACKLOG)
    return server.detach()


def is_served(folder: int, name: bytes) -> bool:
    """Return whether a stream socket that is still open is bound to the name."""
    # A socket of another type never connects, so the server sees nothing of this.
    probe = _socket.socket(_socket.AF_UNIX, _socket.SOCK_DGRAM)
    try:
        return probe.connect_ex(path_in(folder, name)) == errno.EPROTOTYPE
    finally:
        probe.close()
