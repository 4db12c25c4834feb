"""A sandbox's only way out: we serve, from the host, sockets that were bound inside it."""

import os
import select
import socket
import threading
from collections.abc import Callable
from typing import Self

from safeinstall.cancel import Cancel
from safeinstall.core.gateway.access import HostAccess
from safeinstall.core.gateway.names import NameStub
from safeinstall.errors import TraceError
from safeinstall.policy.match import split_host
from safeinstall.trace.events import Event

DNS_PORT = 53
PROXY_PORT = 29517  # Below the ephemeral range, so that no outgoing connection takes it.
PROXY_URL = f"http://127.0.0.1:{PROXY_PORT}"
_WEB_PORTS = (80, 443)
_BACKLOG = 1024


def transparent_ports(access: HostAccess) -> tuple[int, ...]:
    """Return the TCP ports to listen on inside a script's sandbox."""
    ports = {PROXY_PORT}
    for pattern in access.allow + access.trusted:
        _, port = split_host(pattern)
        if port:
            ports.add(port)
        else:
            ports.update(_WEB_PORTS)  # The other ports of `host:*` need the proxy.
    return tuple(sorted(ports))


class Gateway:
    """Serves one sandbox's sockets in the background, and reports each look-up and connection to `on_event`.

    `on_event` is called from a thread of the gateway's, one call at a time.
    """

    def __init__(self, access: HostAccess, on_event: Callable[[Event], None]) -> None:
        self._access = access
        self._on_event = on_event
        self._emit_lock = threading.Lock()
        self._names = NameStub(access, self._emit)
        self._closing = Cancel()
        self._wake_fd = os.eventfd(0)  # Becomes readable once `_closing` is set.
        self._threads: list[threading.Thread] = []
        self._failure: BaseException | None = None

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
        thread = threading.Thread(target=self._serve_until_closed, args=(list(sockets),), name="gateway", daemon=True)
        thread.start()
        self._threads.append(thread)

    def host_at(self, address: str) -> str | None:
        """Return the name for which the stub gave out `address`, if it did."""
        return self._names.host_at(address)

    def close(self) -> None:
        """End every connection and emit its event. Raises TraceError if any event was lost."""
        if self._closing.is_set():
            return
        self._closing.set()
        os.eventfd_write(self._wake_fd, 1)
        for thread in self._threads:
            thread.join()
        os.close(self._wake_fd)
        if self._failure is not None:
            raise TraceError(
                f"The gateway failed ({type(self._failure).__name__}), so network activity went unrecorded.",
                "Your project is unchanged. Retry; if this repeats, report it.",
            ) from self._failure

    def _serve_until_closed(self, sockets: list[socket.socket]) -> None:
        try:
            if self._wait_for_first_use(sockets):
                self._run_server(sockets)
        except Exception as error:
            self._note_failure(error)
        finally:
            for sock in sockets:
                sock.close()

    def _wait_for_first_use(self, sockets: list[socket.socket]) -> bool:
        """Wait until something arrives or the gateway closes, and return whether anything has arrived."""
        poller = select.poll()
        for sock in sockets:
            poller.register(sock, select.POLLIN)
        poller.register(self._wake_fd, select.POLLIN)
        poller.poll()

        poller.unregister(self._wake_fd)
        return bool(poller.poll(0))

    def _run_server(self, sockets: list[socket.socket]) -> None:
        # The server needs asyncio, which takes about 30 ms to import, and most sandboxes never send a packet.
        from safeinstall.core.gateway.dial import Dialer
        from safeinstall.core.gateway.server import GatewayServer

        dialer = Dialer(self._access, self._closing, self._emit)
        server = GatewayServer(self._names, dialer, proxy_port=PROXY_PORT, on_failure=self._note_failure)
        server.run(sockets, until_readable=self._wake_fd)

    def _emit(self, event: Event) -> None:
        """Pass an event on. A failure is noted here, since a caller would take an OSError for the network's."""
        with self._emit_lock:
            try:
                self._on_event(event)
            except Exception as error:
                self._note_failure(error)

    def _note_failure(self, error: BaseException) -> None:
        self._failure = error
