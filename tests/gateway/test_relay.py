import os
import socket
import subprocess
import sys
import threading

import pytest

from safeinstall.core.gateway import service
from safeinstall.core.gateway.access import HostAccess
from safeinstall.errors import TraceError


def test_a_name_reaches_its_host_and_bytes_are_counted(inside, origin):
    box = inside(trusted=(f"a.test:{origin.port}",))
    body = os.urandom(5_000_000)
    client = box.connect(box.address_of("a.test"), origin.port)
    assert box.get(client, "/", "POST", body=body).body == body
    assert box.relays() == [("a.test", origin.port, "ok")]
    assert 0 < box.events[-1].sent - len(body) < 200
    assert 0 < box.events[-1].received - len(body) < 200


def test_a_granted_name_may_not_lead_to_loopback(inside, origin):
    box = inside(allow=(f"a.test:{origin.port}",))
    with pytest.raises(ConnectionError):
        box.get(box.connect(box.address_of("a.test"), origin.port), "/")
    assert box.relays() == [("a.test", origin.port, "forbidden-address")]
    assert origin.requests == []


@pytest.mark.parametrize(("grant", "result"), [("localhost", "ok"), ("127.0.0.1", "ok"), ("a.test", "denied")])
def test_the_users_loopback_needs_its_own_grant(inside, origin, grant, result):
    box = inside(allow=(f"{grant}:{origin.port}",))
    client = box.connect("127.0.0.1", origin.port)
    if result == "ok":
        assert box.get(client, "/hello").body == b"/hello"
    assert box.relays() == [("127.0.0.1", origin.port, result)]


def test_a_name_is_confined_to_its_own_ports(inside, origin):
    box = inside(trusted=("a.test:81", f"b.test:{origin.port}"))
    box.connect(box.address_of("a.test"), origin.port)
    assert box.relays() == [("a.test", origin.port, "denied")]


def test_the_answer_outlives_a_half_close(inside, origin):
    client = inside(allow=(f"localhost:{origin.port}",)).connect("127.0.0.1", origin.port)
    client.sendall(b"GET /last HTTP/1.1\r\n\r\n")
    client.shutdown(socket.SHUT_WR)
    assert client.makefile("rb").read().endswith(b"/last")


def test_connections_are_bounded(inside, origin, monkeypatch):
    monkeypatch.setattr("safeinstall.core.gateway.server.MAX_CONNECTIONS", 2)
    box = inside(allow=(f"localhost:{origin.port}",))
    for _ in range(2):
        assert box.get(box.connect("127.0.0.1", origin.port), "/").status == 200
    with pytest.raises(ConnectionError):
        box.get(box.connect("127.0.0.1", origin.port), "/")
    assert [result for *_, result in box.relays()] == ["EMFILE", "ok", "ok"]


def test_close_does_not_wait_for_a_stuck_resolver(inside, monkeypatch):
    asked, release = threading.Event(), threading.Event()

    def stuck(*args, **options):
        asked.set()
        release.wait()
        return []

    monkeypatch.setattr(socket, "getaddrinfo", stuck)
    box = inside(allow=("a.test",))
    box.connect(box.address_of("a.test"), 443)
    assert asked.wait(20)
    assert box.relays() == [("a.test", 443, "ECANCELED")]
    release.set()


def test_a_lost_event_is_an_error():
    def full(event):
        raise OSError("no space")

    stub = socket.socket(type=socket.SOCK_DGRAM)
    stub.bind(("127.0.0.1", 0))
    stub.sendto(b"junk", stub.getsockname())
    with pytest.raises(TraceError, match="unrecorded"), service.Gateway(HostAccess(), full) as gateway:
        gateway.serve([stub])


def test_an_unused_gateway_imports_nothing_heavy():
    program = """
import socket, sys
from safeinstall.core.gateway.access import HostAccess
from safeinstall.core.gateway.service import Gateway
with Gateway(HostAccess(), print) as gateway:
    gateway.serve([socket.create_server(("127.0.0.1", 0))])
print(*{"asyncio", "dnslib", "h11", "ssl", "nodesemver", "yaml"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program]).split() == []


def test_connections_share_a_recent_look_up(inside, origin, resolved):
    box = inside(trusted=(f"a.test:{origin.port}", f"b.test:{origin.port}"))
    for name in ("a.test", "a.test", "b.test"):
        assert box.get(box.connect(box.address_of(name), origin.port), "/hello").body == b"/hello"
    assert resolved == ["a.test", "b.test"]
