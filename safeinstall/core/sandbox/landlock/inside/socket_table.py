"""What the supervisor knows of the command's sockets, and its copies of those that it has yet to connect."""

from __future__ import annotations

import _socket
import errno
import os

from . import addresses, kernel
from .datagrams import DatagramEnd
from .request import Request

_MOST_COPIES = 256
_MOST_KNOWN = 16_384


class CommandSocket:
    """A socket, as the command believes it to be."""

    def __init__(self, family: int) -> None:
        self.family = family
        self.local = addresses.unspecified(family)
        self.peer: bytes | None = None
        self.is_listening = False
        self.datagrams: DatagramEnd | None = None


class SocketTable:
    """What we know of the command's sockets, by the kernel's name for each.

    We are not told when one is closed, so the oldest are dropped.
    """

    def __init__(self) -> None:
        self._known: dict[bytes, CommandSocket] = {}
        self._copies: dict[bytes, _socket.socket] = {}

    def add(self, name: bytes, known: CommandSocket) -> None:
        self._known[name] = known
        if len(self._known) > _MOST_KNOWN:
            del self._known[next(iter(self._known))]

    def find(self, request: Request) -> CommandSocket | None:
        """Return the socket that is a call's first argument, if we made it."""
        return self._known.get(name_of(request, request.integer(0)))

    def require(self, request: Request) -> tuple[bytes, CommandSocket]:
        """Return its name too. Any other socket is one of a pair, and so is connected."""
        name = name_of(request, request.integer(0))
        if name not in self._known:
            raise kernel.failure(errno.EISCONN if name.startswith(b"socket:") else errno.ENOTSOCK)
        return name, self._known[name]

    def keep_copy(self, name: bytes, copy: _socket.socket) -> None:
        self._copies[name] = copy
        if len(self._copies) > _MOST_COPIES:
            del self._copies[next(iter(self._copies))]

    def our_copy(self, name: bytes) -> _socket.socket:
        if name not in self._copies:
            raise kernel.failure(errno.EISCONN if self._known[name].peer else errno.EINVAL)
        return self._copies[name]

    def drop_copy(self, name: bytes) -> None:
        del self._copies[name]

    def drop_copies_of_closed(self, request: Request) -> None:
        """A socket that the command has bound and closed would keep its port for as long as we had a copy."""
        for name in self._copies.keys() - request.tracee.open_in_sandbox():
            self.drop_copy(name)


def name_of(request: Request, descriptor: int) -> bytes:
    try:
        return os.readlink(request.tracee.link_to(descriptor))
    except FileNotFoundError:
        raise kernel.failure(errno.EBADF) from None
