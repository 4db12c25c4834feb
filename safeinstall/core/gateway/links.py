"""Connections that count their bytes, and copying between two of them.

They use the event loop's socket calls rather than its streams. A stream that fails to write discards what it has yet
to read, such as a server's reason for refusing an upload, and a TLS stream cannot be half closed.
"""

import asyncio
import errno
import select
import socket
import struct
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

CHUNK_SIZE = 128 * 1024
_LINGER_FOR_NO_TIME = struct.pack("ii", 1, 0)


class TcpLink:
    """One TCP connection, or a unix socket that stands for one. One task may read from it while another writes."""

    def __init__(self, sock: socket.socket) -> None:
        sock.setblocking(False)
        if sock.family != socket.AF_UNIX:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._sock = sock
        self._loop = asyncio.get_running_loop()
        self._put_back = b""
        self.sent = 0
        self.received = 0

    async def read(self) -> bytes:
        """Return the next bytes to arrive, or none once the peer has finished writing."""
        data = self._put_back
        self._put_back = b""
        if not data:
            data = await self._receive()
        self.received += len(data)
        return data

    def put_back(self, data: bytes) -> None:
        """Make the next read return `data`, which was read too early."""
        self._put_back = data

    async def write(self, data: bytes) -> None:
        """Send all of `data`. It counts as sent even if that fails, since part of it may have left."""
        self.sent += len(data)
        await self._send(data)
        await asyncio.sleep(0)  # A link that never has to wait must still let the others run, and be cancelled.

    def is_idle(self) -> bool:
        """Return whether the peer has neither sent anything more nor hung up."""
        poller = select.poll()
        poller.register(self._sock, select.POLLIN)
        return not poller.poll(0)

    def end_writing(self) -> None:
        """Tell the peer that nothing more will come. It can still answer."""
        with suppress(OSError):
            self._sock.shutdown(socket.SHUT_WR)

    def reset_on_close(self) -> None:
        """Make the peer see a failure, so that it cannot take a cut-off stream for a whole one."""
        self._sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _LINGER_FOR_NO_TIME)

    def close(self) -> None:
        self._sock.close()

    async def _receive(self) -> bytes:
        return await self._loop.sock_recv(self._sock, CHUNK_SIZE)

    async def _send(self, data: bytes) -> None:
        await self._loop.sock_sendall(self._sock, data)


async def copy_both_ways(client: TcpLink, origin: TcpLink) -> None:
    """Copy until both directions have ended. If either fails, or the task is cancelled, the client is reset."""
    is_whole = False
    try:
        async with asyncio.TaskGroup() as directions:
            directions.create_task(_copy(client, origin))
            directions.create_task(_copy(origin, client))
        is_whole = True
    except* OSError:
        pass  # The reset is how the client hears of it.
    finally:
        if not is_whole:
            client.reset_on_close()


async def _copy(source: TcpLink, sink: TcpLink) -> None:
    """Copy one direction, and pass its end on."""
    while True:
        data = await source.read()
        if not data:
            sink.end_writing()
            return
        try:
            await sink.write(data)
        except ConnectionError:
            return  # The sink has stopped listening, but its last words may still be on their way.


@asynccontextmanager
async def time_limit(seconds: float, reason: str) -> AsyncIterator[None]:
    """Cut the block short after `seconds` with ETIMEDOUT. asyncio's own error has no errno to record."""
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError as error:
        raise OSError(errno.ETIMEDOUT, reason) from error
