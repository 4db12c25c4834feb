"""The command's sockets. We make each one, and whatever family it asked for, it gets a unix socket.

So it holds nothing that could reach a network. Its `connect` and `bind` never reach the kernel either: we make them
on our copy of the socket, to one of the sandbox's own `ports` or to a socket file in a writable mount. The rest of
this file makes such a socket look like the one that was asked for.
"""

from __future__ import annotations

import _socket
import errno
import os
import select
from _struct import Struct

from safeinstall.trace.builtin.inside import sockets
from safeinstall.trace.builtin.inside.listener import Listener
from safeinstall.trace.builtin.inside.records import Touch
from safeinstall.trace.builtin.inside.sockets import family_of
from safeinstall.trace.builtin.inside.tracee import UnreadableArgument

from . import addresses, changes, kernel, numbers, ports
from .datagrams import Datagrams
from .request import Request
from .socket_table import CommandSocket, SocketTable, name_of

_TYPE_BITS = 0xF
_CONNECTED_TYPES = (_socket.SOCK_STREAM, _socket.SOCK_SEQPACKET)
_LONGEST_ADDRESS = 128
_SIZE = Struct("I")
_POINTER = Struct("Q")
_FREE_PORTS = range(32768, 61000)
_NO_FILE = b"none"
_LONGEST_QUEUE = 4096


class Network:
    """Each public method deals with one kind of call. It returns the result, or None if the kernel is to make it."""

    def __init__(
        self, listener: Listener, poller: select.poll, ports_folder: int, hosts_ports: tuple[int, ...]
    ) -> None:
        self.datagrams = Datagrams(poller, ports_folder)
        self._listener = listener
        self._ports_folder = ports_folder
        self._hosts_ports = hosts_ports  # The TCP ports that the host serves.
        self._ports_given = 0
        self._abstract_names: dict[bytes, bytes] = {}  # The name in the ports' folder of each.
        self._sockets = SocketTable()

    # Making one

    def socket(self, request: Request, notification: int) -> None:
        family = request.integer(0)
        flags = request.integer(1) & ~_TYPE_BITS
        kind = request.integer(1) & _TYPE_BITS
        if family not in (*addresses.INTERNET_FAMILIES, _socket.AF_UNIX, _socket.AF_NETLINK):
            raise kernel.failure(errno.EAFNOSUPPORT)
        if kind == _socket.SOCK_RAW and family != _socket.AF_NETLINK:
            raise kernel.failure(errno.EPERM)
        known = CommandSocket(family)
        if kind in _CONNECTED_TYPES:
            made = _socket.socket(_socket.AF_UNIX, kind)
        else:
            made, known.datagrams = self.datagrams.open(family)
        os.set_blocking(made.fileno(), not flags & _socket.SOCK_NONBLOCK)
        name = os.readlink(b"/proc/self/fd/%d" % made.fileno())
        self._listener.hand_over(notification, made.fileno(), flags)
        self._sockets.add(name, known)
        if known.datagrams is None:
            self._sockets.keep_copy(name, made)

    def socketpair(self, request: Request) -> None:
        """A pair of datagram sockets could send to others too, so it becomes a pair that cannot."""
        kind = request.integer(1)
        registers = kernel.Registers(request.tracee.tid)
        registers.set_call(request.number, [request.args[0], kind & ~_TYPE_BITS | _socket.SOCK_SEQPACKET])
        registers.store()

    # Connecting it

    def connect(self, request: Request) -> int:
        address = self._read_address(request)
        name, known = self._sockets.require(request)
        if known.datagrams:
            if len(address) >= 2 and family_of(address) != _socket.AF_UNSPEC:
                self._set_recipient(request, known, address)
            return 0
        if known.family == _socket.AF_UNIX:
            path = self._socket_file(request, address)
        else:
            path = self._port_file(request, name, known, address)
        _connect_at_once(self._sockets.our_copy(name), path)
        self._sockets.drop_copy(name)
        known.peer = address
        return 0

    def send(self, request: Request) -> None:
        """Record whom a call sends to. The kernel takes no address on any socket that the command can have."""
        known = self._sockets.find(request)
        if known is None or known.datagrams is None:
            return
        for address in dict.fromkeys(_recipients(request)):
            if len(address) >= 2:
                self._set_recipient(request, known, address)

    def _set_recipient(self, request: Request, known: CommandSocket, address: bytes) -> None:
        assert known.datagrams
        if known.family == _socket.AF_UNIX:
            self._socket_file(request, address)
            raise kernel.failure(errno.ECONNREFUSED)
        if known.family != _socket.AF_NETLINK:
            self._require_loopback(request, known, address)
        known.peer = known.datagrams.recipient = address

    def _require_loopback(self, request: Request, known: CommandSocket, address: bytes) -> bytes:
        """Record an attempt to reach an internet address, give the socket a port, and return the host."""
        request.touches.append(_touch(b"connect", address))
        host = addresses.loopback_host(address)
        if host is None:
            raise kernel.failure(errno.ENETUNREACH)
        known.local = addresses.loopback(known.family, addresses.port_of(known.local) or self._next_port())
        return host

    def _port_file(self, request: Request, name: bytes, known: CommandSocket, address: bytes) -> bytes:
        host = self._require_loopback(request, known, address)
        port = addresses.port_of(address)
        if port in self._hosts_ports and not self._sockets.our_copy(name).getsockname():
            # The gateway learns from this name which address was dialled.
            self._sockets.our_copy(name).bind(b"\0%s %s %d" % (os.urandom(12).hex().encode(), host, port))
        # A server of either family will do, and one of the client's own comes first.
        names = [_port_name(family, port) for family in (known.family, *addresses.INTERNET_FAMILIES)]
        served = [each for each in names if ports.is_served(self._ports_folder, each)]
        return self._own_file(served[0] if served else _NO_FILE)

    def _socket_file(self, request: Request, address: bytes) -> bytes:
        """Record an attempt to reach a unix socket, and return our path to it."""
        spelled = _path_in(address)
        if not spelled:
            request.touches.append(_touch(b"connect", address))
            return self._own_file(self._abstract_names.get(address, _NO_FILE))
        found = request.find(request.absolute(spelled), follow=True)
        request.touches.append(_touch(b"connect", address, request.recorded(found.path)))
        found.require()
        if not found.mount.is_writable:
            raise kernel.failure(errno.EACCES)
        return found.link

    def _own_file(self, name: bytes) -> bytes:
        path = ports.path_in(self._ports_folder, name)
        if not os.path.lexists(path):
            raise kernel.failure(errno.ECONNREFUSED)
        return path

    # Serving on it

    def bind(self, request: Request) -> int:
        address = self._read_address(request)
        name, known = self._sockets.require(request)
        if known.family == _socket.AF_NETLINK:
            return 0
        if known.family == _socket.AF_UNIX:
            self._bind_unix(request, name, address)
        else:
            address = self._bind_port(request, name, known, address)
        known.local = address
        return 0

    def listen(self, request: Request) -> int:
        name, known = self._sockets.require(request)
        if known.is_listening:
            return 0
        if known.datagrams:
            raise kernel.failure(errno.EOPNOTSUPP)
        if known.family != _socket.AF_UNIX and not addresses.port_of(known.local):
            known.local = self._bind_port(request, name, known, known.local)
        self._sockets.our_copy(name).listen(_LONGEST_QUEUE)  # We cannot wait for room in it on a client's behalf.
        known.is_listening = True
        self._sockets.drop_copy(name)
        return 0

    def accept(self, request: Request) -> None:
        server = self._sockets.find(request)
        if server is None or server.family == _socket.AF_UNIX:
            return
        place, size_place = request.args[1:3]
        room = _room_at(request, size_place) if place else 0

        def take_in(descriptor: int) -> None:
            if descriptor < 0:
                return
            accepted = CommandSocket(server.family)
            accepted.local = addresses.loopback(server.family, addresses.port_of(server.local))
            accepted.peer = addresses.loopback(server.family, self._next_port())
            self._sockets.add(name_of(request, descriptor), accepted)
            if place:
                _write_address(request, accepted.peer, place, size_place, room)

        request.on_exit = take_in

    def _bind_port(self, request: Request, name: bytes, known: CommandSocket, address: bytes) -> bytes:
        """Return the address with the port that it has been given."""
        if len(address) >= 4 and not addresses.port_of(address):
            address = addresses.with_port(address, self._next_port())
        request.touches.append(_touch(b"listen", address))
        if addresses.loopback_host(address) is None:
            raise kernel.failure(errno.EADDRNOTAVAIL)
        port = addresses.port_of(address)
        if known.datagrams is None:
            if port in self._hosts_ports:
                raise kernel.failure(errno.EADDRINUSE)
            self._bind_own_file(request, name, _port_name(known.family, port))
        return address

    def _bind_unix(self, request: Request, name: bytes, address: bytes) -> None:
        spelled = _path_in(address)
        if not spelled:
            request.touches.append(_touch(b"listen", address))
            own_name = self._abstract_names.setdefault(address, b"abstract-%d" % len(self._abstract_names))
            self._bind_own_file(request, name, own_name)
            return
        entry = request.entry(request.absolute(spelled))
        request.touches.append(_touch(b"listen", address, request.recorded(entry.path)))
        os.fchdir(changes.folder_for_new(request, entry))
        self._sockets.our_copy(name).bind(entry.name)

    def _bind_own_file(self, request: Request, name: bytes, file_name: bytes) -> None:
        if os.path.lexists(ports.path_in(self._ports_folder, file_name)):
            self._sockets.drop_copies_of_closed(request)
            if not ports.is_served(self._ports_folder, file_name):
                os.unlink(file_name, dir_fd=self._ports_folder)
        os.umask(0o077)
        self._sockets.our_copy(name).bind(ports.path_in(self._ports_folder, file_name))

    # Telling its addresses

    def tell_address(self, request: Request) -> int | None:
        """Answer `getsockname` or `getpeername`."""
        known = self._sockets.find(request)
        if known is None:
            return None
        address = known.peer if request.number == numbers.GETPEERNAME else known.local
        if address is None:
            raise kernel.failure(errno.ENOTCONN)
        place, size_place = request.args[1:3]
        _write_address(request, address, place, size_place, _room_at(request, size_place))
        return 0

    def receive(self, request: Request) -> None:
        """Have a datagram come from the address that the socket has last sent to. Resolvers check that."""
        known = self._sockets.find(request)
        if known is None or known.datagrams is None:
            return
        place, size_place = request.args[4:6]
        if request.number == numbers.RECVMSG:
            (place,) = _POINTER.unpack(request.read(request.args[1], _POINTER.size))
            size_place = request.args[1] + _POINTER.size
        if not place:
            return
        room = _room_at(request, size_place)

        def name_sender(result: int) -> None:
            if result >= 0:
                _write_address(request, known.peer or addresses.unspecified(known.family), place, size_place, room)

        request.on_exit = name_sender

    # Shared steps

    def _read_address(self, request: Request) -> bytes:
        size = request.integer(2)
        if not 2 <= size <= _LONGEST_ADDRESS:
            raise kernel.failure(errno.EINVAL)
        return request.read(request.args[1], size)

    def _next_port(self) -> int:
        self._ports_given += 1
        port = _FREE_PORTS[self._ports_given % len(_FREE_PORTS)]
        return self._next_port() if port in self._hosts_ports else port


def _port_name(family: int, port: int) -> bytes:
    return ports.file_name(b"tcp" if family == _socket.AF_INET else b"tcp6", port)


def _touch(op: bytes, address: bytes, path: bytes = b"") -> Touch:
    return Touch(op, path, details=(address.hex().encode(),))


def _path_in(address: bytes) -> bytes:
    """Return the path in a unix socket's address, or nothing if it is abstract."""
    if family_of(address) != _socket.AF_UNIX:
        raise kernel.failure(errno.EINVAL)
    return address[2:].partition(b"\0")[0]


def _recipients(request: Request) -> list[bytes]:
    args = request.args
    try:
        if request.number == numbers.SENDMSG:
            return sockets.read_recipients(request.tracee, args[1], 1)
        if request.number == numbers.SENDMMSG:
            return sockets.read_recipients(request.tracee, args[1], args[2])
        return [sockets.read_address(request.tracee, args[4], args[5])]
    except UnreadableArgument:
        raise kernel.failure(errno.EFAULT) from None


def _connect_at_once(sock: _socket.socket, path: bytes) -> None:
    """Connect without waiting for a server whose queue is full. The command shares the socket's mode."""
    was_blocking = os.get_blocking(sock.fileno())
    os.set_blocking(sock.fileno(), False)
    try:
        sock.connect(path)
    finally:
        os.set_blocking(sock.fileno(), was_blocking)


def _room_at(request: Request, size_place: int) -> int:
    return int(_SIZE.unpack(request.read(size_place, _SIZE.size))[0])


def _write_address(request: Request, address: bytes, place: int, size_place: int, room: int) -> None:
    request.write(place, address[:room])
    request.write(size_place, _SIZE.pack(len(address)))
