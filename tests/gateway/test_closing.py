"""How connections end, and what is left on record when the gateway closes."""

import asyncio
import socket
import subprocess
import sys

import pytest

from safeinstall.core.gateway import service
from safeinstall.core.gateway.access import HostAccess
from safeinstall.core.gateway.links import TcpLink, copy_both_ways
from safeinstall.errors import TraceError


def tcp_pair():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        near = socket.create_connection(listener.getsockname(), timeout=20)
        return near, listener.accept()[0]


def test_the_last_words_of_an_origin_that_stops_listening_arrive():
    client, from_client = tcp_pair()
    origin, to_origin = tcp_pair()

    async def copy():
        await copy_both_ways(TcpLink(from_client), TcpLink(to_origin))

    with client, from_client, to_origin:
        to_origin.sendall(b"an upload")
        origin.recv(1)
        origin.sendall(b"too large")
        origin.close()  # With input unread, this is a reset.
        client.sendall(b"more of the upload")
        asyncio.run(copy())
        assert client.recv(100) == b"too large"


def test_a_tunnel_that_is_cut_off_is_reset(inside, origin):
    box = inside(allow=(f"localhost:{origin.port}",))
    whole = box.connect("127.0.0.1", origin.port)
    box.get(whole, "/", headers={"Connection": "close"})
    cut = box.connect("127.0.0.1", origin.port)
    box.get(cut, "/")
    whole.shutdown(socket.SHUT_WR)
    assert whole.recv(1) == b""
    box.gateway.close()
    with pytest.raises(ConnectionResetError):
        cut.recv(1)


@pytest.fixture
def proxy_socket(monkeypatch):
    """A listening socket that a gateway takes for its proxy's, so that clients can queue before it serves."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        monkeypatch.setattr(service, "PROXY_PORT", listener.getsockname()[1])
        yield listener


def send_and_leave(listener, host):
    with socket.create_connection(listener.getsockname()) as client:
        client.sendall(f"CONNECT {host}:443 HTTP/1.0\r\n\r\n".encode())


def test_requests_left_in_the_queue_are_recorded_with_their_hosts(proxy_socket):
    hosts = [f"n{number}.test" for number in range(50)]
    for host in hosts:
        send_and_leave(proxy_socket, host)
    events = []
    with service.Gateway(HostAccess(), events.append) as gateway:
        gateway.serve([proxy_socket])
    assert [(event.host, event.result) for event in events] == [(host, "denied") for host in hosts]


def test_a_lost_event_of_the_proxy_is_an_error(proxy_socket):
    def full(event):
        raise OSError("no space")

    send_and_leave(proxy_socket, "a.test")
    with pytest.raises(TraceError, match="unrecorded"), service.Gateway(HostAccess(), full) as gateway:
        gateway.serve([proxy_socket])


def test_a_stuck_resolver_neither_delays_the_exit_nor_prints_anything():
    program = """
import socket, threading
from safeinstall.core.gateway.access import HostAccess
from safeinstall.core.gateway.service import Gateway

asked = threading.Event()
def stuck(*args, **options):
    asked.set()
    threading.Event().wait()

listener = socket.create_server(("127.0.0.1", 0))
client = socket.create_connection(listener.getsockname())
socket.getaddrinfo = stuck
access = HostAccess(allow=(f"localhost:{listener.getsockname()[1]}",))
with Gateway(access, lambda event: print(event.result)) as gateway:
    gateway.serve([listener])
    asked.wait()
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60, check=True)
    assert (done.stdout, done.stderr) == ("ECANCELED\n", "")
