"""The name stub. It gives each allowed name a loopback address of its own, and forwards nothing."""

import socket
import threading
from collections.abc import Callable

from safeinstall.core.gateway.access import HostAccess
from safeinstall.trace.events import Event

MAX_NAMES = 4096
_FIRST_ADDRESS = 0x7F4D0001  # 127.77.0.1, clear of the loopback addresses that have customary uses.
_HEADER_SIZE = 12
_TTL = 3600


class NameStub:
    def __init__(self, access: HostAccess, emit: Callable[[Event], None]) -> None:
        self._access = access
        self._emit = emit
        self._lock = threading.Lock()
        self._addresses: dict[str, str] = {}
        self._names: dict[str, str] = {}

    def host_at(self, address: str) -> str | None:
        return self._names.get(address)

    def answer(self, packet: bytes) -> bytes | None:
        """Record what `packet` asks, then return the reply, if it can have one."""
        import dnslib

        try:
            query = dnslib.DNSRecord.parse(packet)
        except (dnslib.DNSError, RecursionError):
            query = dnslib.DNSRecord()
        # Printing a name escapes its odd bytes, and `permits` refuses the escapes.
        names = [str(question.qname).lower().removesuffix(".") for question in query.questions]
        if len(names) != 1 or query.header.qr or query.header.opcode != dnslib.OPCODE.QUERY:
            for name in names or [""]:
                self._emit(Event("lookup", 0, "denied", host=name))
            return _format_error(packet)

        address = self._address_of(names[0])
        self._emit(Event("lookup", 0, "ok" if address else "denied", host=names[0]))
        reply = query.reply()
        if address is None:
            reply.header.rcode = dnslib.RCODE.NXDOMAIN
        elif query.q.qtype == dnslib.QTYPE.A:
            reply.add_answer(dnslib.RR(query.q.qname, rdata=dnslib.A(address), ttl=_TTL))
        try:
            return bytes(reply.pack())
        except (dnslib.DNSError, dnslib.DNSLabelError):  # It reads names that are too long to write.
            return _format_error(packet)

    def _address_of(self, name: str) -> str | None:
        if not self._access.permits(name):
            return None
        if name == "localhost":
            return "127.0.0.1"
        with self._lock:
            if name not in self._addresses and len(self._addresses) < MAX_NAMES:
                address = socket.inet_ntoa((_FIRST_ADDRESS + len(self._addresses)).to_bytes(4))
                self._addresses[name] = address
                self._names[address] = name
            return self._addresses.get(name)


def _format_error(packet: bytes) -> bytes | None:
    """A bare FORMERR header with the packet's id, so that the asker does not wait."""
    if len(packet) < _HEADER_SIZE or packet[2] & 0x80:  # Too short to have an id, or itself a reply.
        return None
    return packet[:2] + b"\x80\x01" + bytes(8)
