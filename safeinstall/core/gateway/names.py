"""The name stub: the DNS server that a sandbox sees."""

import threading
from collections.abc import Callable
from ipaddress import IPv4Address
from typing import TYPE_CHECKING

from safeinstall.core.gateway.access import HostAccess
from safeinstall.trace.events import Event

if TYPE_CHECKING:
    import dnslib  # Slow to import, and most sandboxes look nothing up.

MAX_NAMES = 4096
_FIRST_ADDRESS = IPv4Address("127.77.0.1")  # Clear of the loopback addresses that have customary uses.
_TTL = 3600

_HEADER_SIZE = 12
_REPLY_FLAG = 0x80  # In the header's third byte.
_FORMAT_ERROR_CODE = 1  # In its fourth.


class NameStub:
    """Answers look-ups by giving each allowed name a loopback address of its own. It forwards nothing.

    The address on which a connection then arrives tells the relay which name the client meant.
    """

    def __init__(self, access: HostAccess, emit: Callable[[Event], None]) -> None:
        self._access = access
        self._emit = emit
        self._lock = threading.Lock()
        self._address_by_name: dict[str, str] = {}
        self._name_by_address: dict[str, str] = {}

    def host_at(self, address: str) -> str | None:
        """Return the name that was given `address`, if any was."""
        return self._name_by_address.get(address)

    def answer(self, packet: bytes) -> bytes | None:
        """Record what `packet` asks, then return the reply, if it can have one."""
        query = _parse(packet)
        if query is None or not query.questions:
            self._record("", "denied")
            return _format_error(packet)

        names = _names_in(query)
        if not _is_ordinary(query):
            for name in names:
                self._record(name, "denied")
            return _format_error(packet)

        name = names[0]
        address = self._address_for(name)
        self._record(name, "denied" if address is None else "ok")
        reply = _reply(query, address)
        if reply is None:
            return _format_error(packet)
        return reply

    def _record(self, name: str, result: str) -> None:
        self._emit(Event("lookup", 0, result, host=name))

    def _address_for(self, name: str) -> str | None:
        """Return the address that stands for `name`, or None if the name is not allowed or the table is full."""
        if not self._access.permits(name):
            return None
        if name == "localhost":
            return "127.0.0.1"
        with self._lock:
            if name in self._address_by_name:
                return self._address_by_name[name]
            taken = len(self._address_by_name)
            if taken >= MAX_NAMES:
                return None
            address = str(_FIRST_ADDRESS + taken)
            self._address_by_name[name] = address
            self._name_by_address[address] = name
            return address


def _parse(packet: bytes) -> "dnslib.DNSRecord | None":
    """Return the DNS message in `packet`, or None if it holds none."""
    import dnslib

    try:
        return dnslib.DNSRecord.parse(packet)
    except (dnslib.DNSError, RecursionError):
        return None


def _names_in(query: "dnslib.DNSRecord") -> list[str]:
    """Return the names that `query` asks about, in lower case and without the final dot."""
    names = []
    for question in query.questions:
        printed = str(question.qname)  # Printing a name escapes its odd bytes, and `permits` refuses the escapes.
        names.append(printed.lower().removesuffix("."))
    return names


def _is_ordinary(query: "dnslib.DNSRecord") -> bool:
    """Return whether `query` is a standard look-up of exactly one name."""
    import dnslib

    is_reply = query.header.qr
    if is_reply or query.header.opcode != dnslib.OPCODE.QUERY:
        return False
    return len(query.questions) == 1


def _reply(query: "dnslib.DNSRecord", address: str | None) -> bytes | None:
    """Return the packet that gives `address` or, without one, says "no such name". None if it cannot be written."""
    import dnslib

    reply = query.reply()
    if address is None:
        reply.header.rcode = dnslib.RCODE.NXDOMAIN
    elif query.q.qtype == dnslib.QTYPE.A:
        reply.add_answer(dnslib.RR(query.q.qname, rdata=dnslib.A(address), ttl=_TTL))
    try:
        return bytes(reply.pack())
    except (dnslib.DNSError, dnslib.DNSLabelError):  # dnslib reads names that are too long for it to write.
        return None


def _format_error(packet: bytes) -> bytes | None:
    """Return a bare FORMERR header with the packet's id, so that the asker does not wait.

    A packet that is too short to have an id, or is itself a reply, gets None.
    """
    if len(packet) < _HEADER_SIZE:
        return None
    if packet[2] & _REPLY_FLAG:
        return None
    query_id = packet[:2]
    header = query_id + bytes([_REPLY_FLAG, _FORMAT_ERROR_CODE])
    return header.ljust(_HEADER_SIZE, b"\0")
