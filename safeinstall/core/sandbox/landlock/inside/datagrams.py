"""The command's datagram sockets. Each is one end of a connected pair, and we hold the other.

The kernel ignores the address on a packet of such a pair, so whatever the command sends comes to us. Look-ups go on
to the gateway's name stub, a question about the interfaces is told that there are none, and the rest is dropped.
"""

from __future__ import annotations

import _socket
import select
from _struct import Struct

from safeinstall.trace.builtin.inside.sockets import family_of

from . import addresses, ports

_LONGEST_PACKET = 1 << 16
_NETLINK_HEADER = Struct("IHHII")  # The length, the kind, flags, the request's number and its sender.
_NETLINK_DONE = 3
_NO_ERROR = bytes(4)


class DatagramEnd:
    """Our end of one socket."""

    def __init__(self, end: _socket.socket, family: int) -> None:
        self.end = end
        self.family = family
        self.recipient = b""  # The address that the command has last named.
        self.to_gateway: _socket.socket | None = None


class Datagrams:
    """Moves packets. The supervisor polls the descriptors that this registers, and calls `take` with each."""

    def __init__(self, poller: select.poll, ports_folder: int) -> None:
        self._poller = poller
        self._ports_folder = ports_folder
        self._by_descriptor: dict[int, DatagramEnd] = {}

    def open(self, family: int) -> tuple[_socket.socket, DatagramEnd]:
        """Return a new socket for the command, and our end of it."""
        theirs, ours = _socket.socketpair(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
        # Each packet then has credentials, for which we leave no room. That tells an empty one from the socket's end.
        ours.setsockopt(_socket.SOL_SOCKET, _socket.SO_PASSCRED, 1)
        end = DatagramEnd(ours, family)
        self._watch(ours, end)
        return theirs, end

    def take(self, descriptor: int) -> bool:
        """Pass on one packet, and return whether there was one."""
        end = self._by_descriptor.get(descriptor)
        if end is None:
            return False
        is_from_command = descriptor == end.end.fileno()
        sock = end.end if is_from_command else end.to_gateway
        assert sock
        try:
            packet, _, flags, _ = sock.recvmsg(_LONGEST_PACKET)
        except BlockingIOError:
            return False
        except ConnectionError:  # The command has closed it with a reply unread. What it sent before still follows.
            return True
        if not is_from_command:
            _send(end.end, packet)
        elif not flags & _socket.MSG_CTRUNC:
            self._close(end)
        elif end.family == _socket.AF_NETLINK:
            _send(end.end, _empty_list_for(packet))
        else:
            self._send_to_gateway(end, packet)
        return True

    def pass_on_rest(self) -> None:
        """A script may send and exit at once, and that is evidence too."""
        for descriptor in list(self._by_descriptor):
            while self.take(descriptor):
                pass

    def _send_to_gateway(self, end: DatagramEnd, packet: bytes) -> None:
        if family_of(end.recipient) not in addresses.INTERNET_FAMILIES:
            return
        name = ports.file_name(b"udp", addresses.port_of(end.recipient))
        try:
            if end.to_gateway is None:
                end.to_gateway = _socket.socket(_socket.AF_UNIX, _socket.SOCK_DGRAM)
                self._watch(end.to_gateway, end)
                end.to_gateway.bind(b"")  # The kernel makes up a name, to which the stub can reply.
            end.to_gateway.connect(ports.path_in(self._ports_folder, name))
            end.to_gateway.setblocking(True)  # The stub's queue is short, and it must hear of every look-up.
            try:
                end.to_gateway.send(packet)
            finally:
                end.to_gateway.setblocking(False)
        except (FileNotFoundError, ConnectionRefusedError):
            return  # Nothing listens on that port.

    def _watch(self, sock: _socket.socket, end: DatagramEnd) -> None:
        sock.setblocking(False)
        self._by_descriptor[sock.fileno()] = end
        self._poller.register(sock.fileno(), select.POLLIN)

    def _close(self, end: DatagramEnd) -> None:
        for sock in filter(None, (end.end, end.to_gateway)):
            self._poller.unregister(sock.fileno())
            del self._by_descriptor[sock.fileno()]
            sock.close()


def _send(sock: _socket.socket, packet: bytes) -> None:
    try:
        sock.send(packet)
    except OSError:
        return  # Datagrams may be lost.


def _empty_list_for(request: bytes) -> bytes:
    _, _, _, number, _ = _NETLINK_HEADER.unpack_from(request.ljust(_NETLINK_HEADER.size, b"\0"))
    return _NETLINK_HEADER.pack(_NETLINK_HEADER.size + len(_NO_ERROR), _NETLINK_DONE, 0, number, 0) + _NO_ERROR
