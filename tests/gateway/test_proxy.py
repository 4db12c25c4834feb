import http.client
import os
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from safeinstall.core.gateway.proxy import parse_target


@pytest.fixture
def host(origin):
    return f"a.test:{origin.port}"


def test_requests_share_a_connection_and_each_host_is_checked(inside, origin, host, resolved):
    box = inside(trusted=(host,))
    client = box.connect()
    headers = {"Host": "other.test", "Proxy-Authorization": "x", "Authorization": "Bearer made-up"}
    assert box.get(client, f"http://{host}/a%2fb?q=1", headers=headers).body == b"/a%2fb?q=1"
    body = os.urandom(3_000_000)
    assert box.get(client, f"http://{host}", "POST", body=body).body == body
    assert box.get(client, f"http://b.test:{origin.port}/").status == 403
    assert box.relays() == [("a.test", origin.port, "ok"), ("b.test", origin.port, "denied")]
    assert [origin.requests[0][1][name] for name in headers] == [host, None, "Bearer made-up"]
    assert resolved == ["a.test"]


def test_many_tunnels_at_once(inside, origin, host):
    box = inside(trusted=(host,))

    def fetch(client):
        body = os.urandom(200_000)
        assert box.get(client, host, "CONNECT").status == 200
        return all(box.get(client, "/", "POST", body=body).body == body for _ in range(3))

    with ThreadPoolExecutor(30) as pool:
        assert all(pool.map(fetch, [box.connect() for _ in range(30)]))
    assert box.relays() == [("a.test", origin.port, "ok")] * 30


def test_bytes_sent_with_the_connect_are_kept(inside, host):
    client = inside(trusted=(host,)).connect()
    client.sendall(f"CONNECT {host} HTTP/1.0\r\n\r\nGET /early HTTP/1.0\r\n\r\n".encode())
    client.shutdown(socket.SHUT_WR)
    assert client.makefile("rb").read().endswith(b"/early")


@pytest.mark.parametrize("denied", ["a.test", "127.0.0.1"])
def test_deny_beats_trust(inside, origin, host, denied):
    box = inside(trusted=(host,), deny=(denied,))
    assert box.get(box.connect(), host, "CONNECT").status == 403
    assert box.relays() == [("a.test", origin.port, "denied")]


def test_an_unreachable_origin_is_a_502_that_names_the_cause(inside):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        box = inside(trusted=(f"a.test:{port}", "missing.test"))
        refused = box.get(box.connect(), f"http://a.test:{port}/")
    assert (refused.status, "ECONNREFUSED" in refused.reason) == (502, True)
    assert "does not resolve" in box.get(box.connect(), "missing.test:443", "CONNECT").reason
    assert [result for *_, result in box.relays()] == ["ECONNREFUSED", "EHOSTUNREACH"]


@pytest.mark.parametrize(("method", "status"), [("GET", 200), ("POST", 502)])
def test_only_a_safe_request_is_repeated_when_an_idle_connection_dies(inside, origin, host, method, status):
    origin.drop = 2
    box = inside(trusted=(host,))
    client = box.connect()
    assert box.get(client, f"http://{host}/").status == 200
    assert box.get(client, f"http://{host}/", method).status == status


def test_a_cut_response_does_not_look_whole(inside, host):
    box = inside(trusted=(host,))
    with pytest.raises((ConnectionError, http.client.IncompleteRead)):
        box.get(box.connect(), f"http://{host}/cut")


@pytest.mark.parametrize("junk", [b"\x16\x03\x01", b"GET /relative HTTP/1.1\r\nHost: a.test\r\n\r\n"])
def test_junk_is_refused_and_recorded(inside, junk):
    box = inside(allow=("a.test",))
    client = box.connect()
    client.sendall(junk)
    assert client.recv(100).startswith(b"HTTP/1.1 400")
    assert box.relays() == [("", 0, "EPROTO")]


def test_targets():
    assert parse_target("HTTP://a.test@B.test.?x", tunnel=False) == (("b.test", 80), "/?x")
    assert parse_target("[2001:db8::1]:8443", tunnel=True) == (("2001:db8::1", 8443), "/")
    assert parse_target("a.test:65536", tunnel=True) is None


@settings(derandomize=True, deadline=None)
@given(st.text("a.:/@?#[]09", max_size=12))
def test_a_host_holds_no_other_part_of_the_url(text):
    target = parse_target(f"http://{text}", tunnel=False)
    assert target is None or (not set(target.destination.host) & set("/@?#[]") and target.path.startswith("/"))
