"""Socket addresses, as the kernel lays them out."""

from __future__ import annotations

import _socket
import errno

from safeinstall.trace.builtin.inside.sockets import family_of

from . import kernel

_PORT = slice(2, 4)
_HOSTS = {_socket.AF_INET: slice(4, 8), _socket.AF_INET6: slice(8, 24)}
_SIZES = {_socket.AF_INET: 16, _socket.AF_INET6: 28, _socket.AF_NETLINK: 12, _socket.AF_UNIX: 2}
_LOOPBACK = {_socket.AF_INET: bytes([127, 0, 0, 1]), _socket.AF_INET6: bytes(15) + b"\1"}
_IPV4_IN_IPV6 = bytes(10) + b"\xff\xff"

INTERNET_FAMILIES = tuple(_HOSTS)


def unspecified(family: int) -> bytes:
    """Return the address of a socket that has none yet."""
    return family.to_bytes(2, "little").ljust(_SIZES[family], b"\0")


def loopback(family: int, port: int) -> bytes:
    address = bytearray(unspecified(family))
    address[_HOSTS[family]] = _LOOPBACK[family]
    return with_port(bytes(address), port)


def port_of(address: bytes) -> int:
    return int.from_bytes(address[_PORT], "big")


def with_port(address: bytes, port: int) -> bytes:
    changed = bytearray(address)
    changed[_PORT] = port.to_bytes(2, "big")
    return bytes(changed)


def loopback_host(address: bytes) -> bytes | None:
    """Return an internet address's host as IPv4 spells it, or None unless it is on the loopback interface."""
    family = family_of(address)
    if family not in _HOSTS:
        raise kernel.failure(errno.EAFNOSUPPORT)
    if len(address) < _HOSTS[family].stop:
        raise kernel.failure(errno.EINVAL)
    host = address[_HOSTS[family]].removeprefix(_IPV4_IN_IPV6)
    if not any(host) or host == _LOOPBACK[_socket.AF_INET6]:
        return b"127.0.0.1"
    if len(host) == 4 and host[0] == 127:
        return b"%d.%d.%d.%d" % tuple(host)
    return None
