import socket

import dnslib
from hypothesis import given, settings
from hypothesis import strategies as st

from safeinstall.core.gateway import names
from safeinstall.core.gateway.access import HostAccess
from safeinstall.trace.events import Event


def test_each_allowed_name_gets_its_own_address(inside, resolved):
    box = inside(allow=("*.cdn.test",))
    first, second = box.address_of("a.cdn.test"), box.address_of("b.cdn.test")
    assert box.address_of("A.CDN.test") == first != second
    assert [box.gateway.host_at(address) for address in (first, "127.0.0.1")] == ["a.cdn.test", None]
    other_type = box.ask("a.cdn.test", "AAAA")
    assert (other_type.header.rcode, other_type.rr) == (dnslib.RCODE.NOERROR, [])
    assert [event.result for event in box.events] == ["ok"] * 4
    assert resolved == []


def test_other_names_are_recorded_and_refused(inside):
    box = inside(allow=("*.cdn.test",), deny=("bad.cdn.test",))
    for name in ("elsewhere.test", "bad.cdn.test"):
        assert box.ask(name, "TXT").header.rcode == dnslib.RCODE.NXDOMAIN
        assert box.events[-1] == Event("lookup", 0, "denied", host=name)


def test_queries_left_in_the_queue_are_recorded_at_close(inside):
    box = inside()
    asker = box.socket(socket.SOCK_DGRAM)
    for number in range(50):
        asker.sendto(dnslib.DNSRecord.question(f"n{number}.test").pack(), ("127.0.0.1", 53))
    box.gateway.close()
    assert len(box.events) == 50


def test_the_table_is_bounded(inside, monkeypatch):
    monkeypatch.setattr(names, "MAX_NAMES", 2)
    box = inside(allow=("*.cdn.test",))
    assert [bool(box.ask(f"{label}.cdn.test").rr) for label in "abca"] == [True, True, False, True]


QUERY = bytes(dnslib.DNSRecord.question("a.cdn.test").pack())
LABELS = st.lists(st.binary(min_size=1, max_size=190), max_size=6)
PACKETS = (
    st.binary(max_size=40)
    | st.builds(lambda at, junk: QUERY[:at] + junk + QUERY[at + len(junk) :], st.integers(0, 30), st.binary())
    | LABELS.map(lambda parts: QUERY[:12] + b"".join(bytes([len(p)]) + p for p in parts) + QUERY[-5:])
)


@settings(derandomize=True, max_examples=400, deadline=None)
@given(PACKETS)
def test_every_packet_leaves_an_event(packet):
    events = []
    reply = names.NameStub(HostAccess(allow=("*.cdn.test",)), events.append).answer(packet)
    assert events
    assert reply is None or reply[:2] == packet[:2]
