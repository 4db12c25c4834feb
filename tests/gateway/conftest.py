"""A real, empty network namespace on one side of the gateway, and loopback servers on the other."""

import http.client
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import dnslib
import pytest

from safeinstall.core.gateway.access import HostAccess
from safeinstall.core.gateway.service import PROXY_PORT, Gateway, transparent_ports

# A socket stays in the namespace where it was made, so this hands out fresh ones on request.
SOCKET_MAKER = """
import fcntl, socket, struct
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))  # SIOCSIFFLAGS: up.
channel = socket.socket(fileno=0)
while kind := channel.recv(1):
    with socket.socket(type=kind[0]) as made:
        socket.send_fds(channel, [kind], [made.fileno()])
"""


class Inside:
    """A gateway, and the clients that a sandboxed script would have."""

    def __init__(self, access, channel, stack):
        self._channel = channel
        self._stack = stack
        self.events = []
        self.gateway = stack.enter_context(Gateway(access, self.events.append))
        self.sockets = [self._bound(socket.SOCK_DGRAM, 53)]
        self.sockets += [self._bound(socket.SOCK_STREAM, port) for port in transparent_ports(access)]
        self.gateway.serve(self.sockets)

    def socket(self, kind=socket.SOCK_STREAM):
        self._channel.send(bytes([kind]))
        made = socket.socket(fileno=socket.recv_fds(self._channel, 1, 1)[1][0])
        made.settimeout(20)
        return self._stack.enter_context(made)

    def _bound(self, kind, port):
        made = self.socket(kind)
        self._stack.callback(self.gateway.close)  # The gateway must let go of a socket before it is closed.
        made.bind(("0.0.0.0", port))
        return made

    def ask(self, name, kind="A"):
        asker = self.socket(socket.SOCK_DGRAM)
        asker.sendto(dnslib.DNSRecord.question(name, kind).pack(), ("127.0.0.1", 53))
        return dnslib.DNSRecord.parse(asker.recv(512))

    def address_of(self, name):
        return str(self.ask(name).a.rdata)

    def connect(self, address="127.0.0.1", port=PROXY_PORT):
        client = self.socket()
        with suppress(ConnectionResetError):  # A refusal can arrive before `connect` has returned.
            client.connect((address, port))
        return client

    def get(self, client, target, method="GET", **request):
        """One exchange on `client`, which stays open. The response's `body` has been read."""
        connection = http.client.HTTPConnection("claimed.test")
        connection.sock = client.dup()
        try:
            connection.request(method, target, **request)
            response = connection.getresponse()
            response.body = b"" if method == "CONNECT" else response.read()
            return response
        finally:
            connection.close()

    def relays(self):
        """Close the gateway, and list its connections."""
        self.gateway.close()
        return [(event.host, event.port, event.result) for event in self.events if event.op == "relay"]


@pytest.fixture
def inside():
    with ExitStack() as stack:

        def start(**access):
            ours, theirs = socket.socketpair()
            command = ["unshare", "--map-root-user", "--net", sys.executable, "-ISc", SOCKET_MAKER]
            with theirs:
                stack.enter_context(subprocess.Popen(command, stdin=theirs))
            return Inside(HostAccess(**access), stack.enter_context(ours), stack)

        yield start


@pytest.fixture(autouse=True)
def resolved(monkeypatch):
    """Stands in for DNS, so that nothing leaves the machine. Lists the names that the host looked up."""
    names = []
    real = socket.getaddrinfo

    def getaddrinfo(host, port, *args, **options):
        if host in ("127.0.0.1", "::1"):
            return real(host, port, *args, **options)
        names.append(host)
        if host.startswith("missing."):
            raise socket.gaierror(socket.EAI_NONAME, "no such name")
        return real("127.0.0.1", port, *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    return names


class Echo(BaseHTTPRequestHandler):
    """Answers with the request's body, or else its target. As a proxy, it answers for every host itself."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.server.requests.append((self.requestline, self.headers))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))) or self.path.encode()
        self.close_connection = self.path == "/cut" or len(self.server.requests) == self.server.drop
        if len(self.server.requests) != self.server.drop:
            self.send_response(200)
            self.send_header("Content-Length", str(len(body) + (self.path == "/cut")))
            self.end_headers()
            self.wfile.write(body)

    do_POST = do_GET

    def do_CONNECT(self):
        self.server.requests.append((self.requestline, self.headers))
        self.send_response(self.server.tunnel_status)
        self.end_headers()
        self.close_connection = False

    def log_message(self, *args):
        pass


@pytest.fixture
def server():
    with ExitStack() as stack:

        def start(tls=None):
            made = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Echo))
            made.socket.listen(128)
            if tls:
                made.socket = tls.wrap_socket(made.socket, server_side=True)
            made.requests, made.drop, made.tunnel_status, made.port = [], None, 200, made.server_address[1]
            threading.Thread(target=made.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(made.shutdown)
            return made

        yield start


@pytest.fixture
def origin(server):
    return server()


@pytest.fixture(autouse=True)
def asyncio_logs_nothing(caplog):
    """Fails a test in which asyncio logged anything, which a user would see on stderr."""
    yield
    assert [record.getMessage() for record in caplog.get_records("call") if record.name == "asyncio"] == []
