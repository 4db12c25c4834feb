"""The socket addresses that calls name. The host makes sense of all but a unix socket's path."""

from __future__ import annotations

import os
from _struct import Struct

from . import names
from .kernel import AT_FDCWD
from .records import Touch
from .tracee import Tracee, UnreadableArgument

_AF_UNIX = 1
_INTERNET_FAMILIES = (2, 10)
# AF_UNSPEC dissolves a connection, and AF_NETLINK talks to the kernel alone.
_FAMILIES_WITHOUT_PEER = (0, 16)
_FAMILY_SIZE = 2
_LONGEST_ADDRESS = 128
_MOST_MESSAGES = 1024  # The kernel sends no more at once.
_MESSAGE_SIZE = 64
_RECIPIENT = Struct("QI")  # A message starts with the place and the size of its address.
_MOST_AWAITING = 256

_awaiting_port: list[bytes] = []  # The sockets that were bound to port 0, each by the kernel's name for it.


def read_address(tracee: Tracee, place: int, size: int) -> bytes:
    """Return a socket address, or nothing if the call was given none."""
    if not place:
        return b""
    return tracee.read(place, min(size & 0xFFFFFFFF, _LONGEST_ADDRESS))


def read_recipients(tracee: Tracee, place: int, count: int) -> list[bytes]:
    """Return the address of each of some messages."""
    addresses = []
    for index in range(min(count & 0xFFFFFFFF, _MOST_MESSAGES)):
        header = tracee.read(place + index * _MESSAGE_SIZE, _RECIPIENT.size)
        addresses.append(read_address(tracee, *_RECIPIENT.unpack(header)))
    return addresses


def touches(op: bytes, addresses: list[bytes], tracee: Tracee) -> list[Touch]:
    """Return an event for each distinct address that has a peer."""
    found = []
    for address in dict.fromkeys(addresses):
        if len(address) < _FAMILY_SIZE or family_of(address) in _FAMILIES_WITHOUT_PEER:
            continue
        path = b""
        if family_of(address) == _AF_UNIX:
            path = _socket_file(address, tracee, follow=op == b"connect")
        found.append(Touch(op, path, details=(address.hex().encode(),)))
    return found


def family_of(address: bytes) -> int:
    return int.from_bytes(address[:_FAMILY_SIZE], "little")


def _socket_file(address: bytes, tracee: Tracee, *, follow: bool) -> bytes:
    """Return the path of a unix socket, or nothing for an abstract one."""
    path, _, _ = address[_FAMILY_SIZE:].partition(b"\0")
    if not path:
        return b""
    if not path.startswith(b"/"):
        path = names.joined(tracee.path_of(AT_FDCWD), path)
    return names.resolve(path, tracee, follow=follow)


def leaves_port_open(address: bytes) -> bool:
    """Whether binding to this address has the kernel choose a port."""
    return family_of(address) in _INTERNET_FAMILIES and address[2:4] == b"\0\0"


def await_port(tracee: Tracee, descriptor: int) -> None:
    _awaiting_port.append(socket_name(tracee, descriptor))
    del _awaiting_port[:-_MOST_AWAITING]


def stop_awaiting_port(tracee: Tracee, descriptor: int) -> bool:
    """Return whether the socket's port was still unknown."""
    if not _awaiting_port:
        return False
    name = socket_name(tracee, descriptor)
    if name not in _awaiting_port:
        return False
    _awaiting_port.remove(name)
    return True


def socket_name(tracee: Tracee, descriptor: int) -> bytes:
    try:
        return os.readlink(tracee.link_to(descriptor))
    except OSError:
        raise UnreadableArgument from None
