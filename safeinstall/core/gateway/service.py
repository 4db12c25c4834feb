"""A sandbox's only way out: we serve, from the host, sockets that were bound inside it."""

import errno
import select
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Self

from safeinstall.core.gateway.access import HostAccess
from safeinstall.core.gateway.links import Link, Stop
from safeinstall.core.gateway.names import NameStub
from safeinstall.errors import TraceError
from safeinstall.policy.match import split_host
from safeinstall.trace.events import Event

__all__ = ["PROXY_PORT", "HostAccess", "Gateway", "transparent_ports"]

DNS_PORT = 53
PROXY_PORT = 29517  # Below the ephemeral range, so that no outgoing connection takes it.
MAX_CONNECTIONS = 256  # Each has a thread and two descriptors.
_BACKLOG = 1024
_MAX_PACKET = 4096
_LAST_ROUNDS = 4096  # More than the kernel queues on one socket.


def transparent_ports(access: HostAccess) -> tuple[int, ...]:
    """The TCP ports to listen on inside a script's sandbox."""
    ports = {PROXY_PORT}
    for pattern in access.allow + access.trusted:
        port = split_host(pattern)[1]
        ports.update((port,) if port else (80, 443))  # The other ports of `host:*` need the proxy.
    return tuple(sorted(ports))


class Gateway:
    """Serves in background threads. `on_event` is called from them, one call at a time."""

    def __init__(self, access: HostAccess, on_event: Callable[[Event], None]) -> None:
        self._access = access
        self._on_event = on_event
        self._emitting = threading.Lock()
        self._names = NameStub(access, self._emit)
        self._stop = Stop()
        self._listeners: list[threading.Thread] = []
        self._connections: set[threading.Thread] = set()
        self._failure: Exception | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def serve(self, sockets: list[socket.socket]) -> None:
        """Take over bound sockets: UDP for names, TCP PROXY_PORT for the proxy, other TCP ports to relay."""
        for sock in sockets:
            sock.setblocking(False)
            if sock.type == socket.SOCK_STREAM:
                sock.listen(_BACKLOG)
        thread = threading.Thread(target=self._listen, args=(list(sockets),), name="gateway", daemon=True)
        thread.start()
        self._listeners.append(thread)

    def host_at(self, address: str) -> str | None:
        """The name for which the stub gave out `address`."""
        return self._names.host_at(address)

    def close(self) -> None:
        """End every connection and emit its event. Raises if any event was lost."""
        if self._stop.fired:
            return
        self._stop.fire()
        for thread in self._listeners:
            thread.join()
        for thread in self._connections.copy():
            thread.join()
        self._stop.close()
        if self._failure:
            raise TraceError(
                f"The gateway failed ({type(self._failure).__name__}), so network activity went unrecorded.",
                "Your project is unchanged. Retry; if this repeats, report it.",
            ) from self._failure

    def _emit(self, event: Event) -> None:
        with self._emitting:
            self._on_event(event)

    def _listen(self, sockets: list[socket.socket]) -> None:
        by_fd = {sock.fileno(): sock for sock in sockets}
        try:
            for fd in self._ready(list(by_fd)):
                self._take(by_fd[fd])
            # A script may send and exit at once. What it left queued is evidence too.
            for sock in sockets:
                for _ in range(_LAST_ROUNDS):
                    if not self._take(sock):
                        break
        except Exception as error:
            self._failure = error
        finally:
            for sock in sockets:
                sock.close()

    def _ready(self, fds: list[int]) -> Iterator[int]:
        """Each descriptor whenever it has something, until the gateway closes."""
        try:
            while True:
                yield from self._stop.wait((fd, select.POLLIN) for fd in fds)
        except OSError as error:
            if error.errno != errno.ECANCELED:
                raise

    def _take(self, sock: socket.socket) -> bool:
        """Deal with one packet or connection, if there is one."""
        try:
            if sock.type == socket.SOCK_DGRAM:
                self._answer(sock)
            else:
                self._admit(sock.accept()[0])
        except (BlockingIOError, ConnectionAbortedError):
            return False
        return True

    def _answer(self, sock: socket.socket) -> None:
        packet, asker = sock.recvfrom(_MAX_PACKET)
        if reply := self._names.answer(packet):
            with suppress(OSError):
                sock.sendto(reply, asker)

    def _admit(self, sock: socket.socket) -> None:
        client = Link(sock, self._stop)
        address, port = sock.getsockname()[:2]
        host, port = ("", 0) if port == PROXY_PORT else (self.host_at(address) or address, port)
        if self._stop.fired:
            self._converse(client, host, port)  # Nothing waits any more, so it needs no thread.
        elif len(self._connections) < MAX_CONNECTIONS:
            thread = threading.Thread(target=self._converse, args=(client, host, port), daemon=True)
            self._connections.add(thread)
            thread.start()
        else:
            with sock:
                result = "denied" if host and not self._access.permits(host, port) else "EMFILE"
                self._emit(Event("relay", 0, result, host=host, port=port))
                client.reset_on_close()

    def _converse(self, client: Link, host: str, port: int) -> None:
        """Serve a connection to `host` or, without one, to the proxy."""
        try:
            from safeinstall.core.gateway.dial import Dialer
            from safeinstall.core.gateway.relay import relay

            dialer = Dialer(self._access, self._stop, self._emit)
            if host:
                relay(client, dialer, host, port)
            else:
                from safeinstall.core.gateway.proxy import Session

                Session(client, dialer).run()
        except Exception as error:
            self._failure = error
        finally:
            client.sock.close()
            self._connections.discard(threading.current_thread())
