"""The event loop that hands each packet to the name stub, and each connection to the relay or the proxy."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from safeinstall.core.gateway.dial import Destination, Dialer
from safeinstall.core.gateway.links import TcpLink
from safeinstall.core.gateway.names import NameStub
from safeinstall.core.gateway.relay import relay
from safeinstall.trace.events import DENIED

MAX_CONNECTIONS = 256  # Each has two descriptors.
_MAX_PACKET = 4096
_MAX_QUEUED = 4096  # More than the kernel queues on one socket.


class GatewayServer:
    """Serves a sandbox's sockets, with one task for each connection.

    `on_failure` is told of any unexpected error, since an event may have been lost with it.
    """

    def __init__(
        self, names: NameStub, dialer: Dialer, *, proxy_port: int, on_failure: Callable[[BaseException], None]
    ) -> None:
        self._names = names
        self._dialer = dialer
        self._proxy_port = proxy_port
        self._on_failure = on_failure
        self._connections: set[asyncio.Task[None]] = set()
        self._stop_listening = asyncio.Event()

    def run(self, sockets: list[socket.socket], *, until_readable: int) -> None:
        """Serve until the descriptor `until_readable` is, then end and record whatever is open or queued."""
        asyncio.run(self._serve(sockets, until_readable), debug=False)

    async def _serve(self, sockets: list[socket.socket], wake_fd: int) -> None:
        asyncio.get_running_loop().set_exception_handler(self._on_loop_error)
        await self._listen(sockets, wake_fd)
        await self._end_connections()
        for sock in sockets:
            await self._record_queued(sock)

    def _on_loop_error(self, _loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        """Report an error that asyncio would only log, and stop listening, or a failing socket would be tried again."""
        self._on_failure(context.get("exception", RuntimeError(context["message"])))
        self._stop_listening.set()

    async def _listen(self, sockets: list[socket.socket], wake_fd: int) -> None:
        """Take packets and connections as they come, until `wake_fd` is readable."""
        loop = asyncio.get_running_loop()
        for sock in sockets:
            loop.add_reader(sock, self._take_one, sock)
        loop.add_reader(wake_fd, self._stop_listening.set)

        await self._stop_listening.wait()

        loop.remove_reader(wake_fd)
        for sock in sockets:
            loop.remove_reader(sock)

    async def _end_connections(self) -> None:
        """Cancel every connection's task, and wait until each has recorded its event."""
        # A task that is cancelled before it has started records nothing. One turn of the loop starts each, and
        # lets it read a request that has already arrived.
        await asyncio.sleep(0)
        for task in self._connections:
            task.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    async def _record_queued(self, sock: socket.socket) -> None:
        """Record what still waits on `sock`. A script may send and exit at once, and that is evidence too."""
        for _ in range(_MAX_QUEUED):
            if not self._take_one(sock):
                return
            await self._end_connections()

    def _take_one(self, sock: socket.socket) -> bool:
        """Deal with one packet or connection, and return whether there was one."""
        try:
            if sock.type == socket.SOCK_DGRAM:
                self._answer_lookup(sock)
            else:
                self._accept(sock)
        except (BlockingIOError, ConnectionAbortedError):
            return False
        return True

    def _answer_lookup(self, sock: socket.socket) -> None:
        packet, asker = sock.recvfrom(_MAX_PACKET)
        reply = self._names.answer(packet)
        if reply is None:
            return
        with suppress(OSError):
            sock.sendto(reply, asker)

    def _accept(self, listener: socket.socket) -> None:
        sock, _ = listener.accept()
        client = TcpLink(sock)
        destination = self._destination_of(sock)
        if len(self._connections) >= MAX_CONNECTIONS:
            self._turn_away(client, destination)
            return
        task = asyncio.create_task(self._serve_client(client, destination))
        self._connections.add(task)
        task.add_done_callback(self._connections.discard)

    def _destination_of(self, sock: socket.socket) -> Destination | None:
        """Return where the client believes that it has connected, or None if it came to the proxy."""
        address, port = _dialled_address(sock)
        if port == self._proxy_port:
            return None
        name = self._names.host_at(address)
        return Destination(name or address, port)

    def _turn_away(self, client: TcpLink, destination: Destination | None) -> None:
        """Record and reset a connection for which there is no room."""
        result = "EMFILE"
        if destination is not None and not self._dialer.permits(destination):
            result = DENIED
        try:
            self._dialer.record(destination, result)
            client.reset_on_close()
        finally:
            client.close()

    async def _serve_client(self, client: TcpLink, destination: Destination | None) -> None:
        try:
            if destination is None:
                from safeinstall.core.gateway.proxy import ProxySession  # Only HTTP pays for importing h11.

                await ProxySession(client, self._dialer).run()
            else:
                await relay(client, self._dialer, destination)
        except Exception as error:
            self._on_failure(error)
        finally:
            client.close()


def _dialled_address(sock: socket.socket) -> tuple[str, int]:
    """Return the address that a client has connected to. A sandbox with no network names its client after that."""
    if sock.family == socket.AF_UNIX:
        _, address, port = sock.getpeername().decode().split()
        return address, int(port)
    address, port = sock.getsockname()[:2]
    return address, port
