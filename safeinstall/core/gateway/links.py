"""Sockets that count their bytes, and whose every wait ends the moment the gateway closes."""

import errno
import os
import select
import socket
import struct
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TypeVar

CHUNK = 128 * 1024
Wait = tuple[int, int]  # A descriptor, and the poll events to wait for.
T = TypeVar("T")


class Stop:
    """The signal that the gateway is closing."""

    def __init__(self) -> None:
        self._fd = os.eventfd(0)
        self.fired = False

    def fire(self) -> None:
        self.fired = True
        os.eventfd_write(self._fd, 1)

    def close(self) -> None:
        os.close(self._fd)

    def check(self) -> None:
        if self.fired:
            raise OSError(errno.ECANCELED, "the gateway is closing")

    def wait(self, waits: Iterable[Wait], timeout: float | None = None) -> set[int]:
        """The descriptors that are ready, or none once `timeout` has passed."""
        masks = {self._fd: select.POLLIN}
        for fd, events in waits:
            masks[fd] = masks.get(fd, 0) | events
        poll = select.poll()
        for fd, events in masks.items():
            poll.register(fd, events)
        ready = poll.poll(None if timeout is None else max(timeout, 0) * 1000)
        self.check()
        return {fd for fd, _ in ready}


class Link:
    """One TCP connection."""

    def __init__(self, sock: socket.socket, stop: Stop) -> None:
        sock.setblocking(False)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.sock = sock
        self.stop = stop
        self.timeout: float | None = None  # For each wait.
        self.unread = b""  # Read too early, along with a message's head.
        self.sent = 0
        self.received = 0

    def blocked_on(self, error: OSError, events: int) -> Wait:
        """What to wait for, if `error` only says to try again. Otherwise raise it."""
        if not isinstance(error, BlockingIOError):
            raise error
        return self.sock.fileno(), events

    def read_now(self) -> bytes:
        data, self.unread = self.unread or self.sock.recv(CHUNK), b""
        self.received += len(data)
        return data

    def write_now(self, data: memoryview) -> memoryview:
        """Send what fits, and return the rest."""
        count = self.sock.send(data)
        self.sent += count
        return data[count:]

    def read(self) -> bytes:
        return self.retry(self.read_now, select.POLLIN)

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            rest = self.retry(self.write_now, select.POLLOUT, rest)
            self.stop.check()

    def retry(self, attempt: Callable[..., T], events: int, *args: object) -> T:
        while True:
            try:
                return attempt(*args)
            except OSError as error:
                wait = self.blocked_on(error, events)
            if not self.stop.wait([wait], self.timeout):
                raise TimeoutError(errno.ETIMEDOUT, "no answer")

    def end_writing(self) -> None:
        with suppress(OSError):
            socket.socket.shutdown(self.sock, socket.SHUT_WR)  # A TLS socket's own would drop its session.

    def reset_on_close(self) -> None:
        """Make the peer see a failure, so that it cannot take a cut-off stream for a whole one."""
        self.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


class _Flow:
    """One direction of a tunnel."""

    def __init__(self, source: Link, sink: Link) -> None:
        self._source = source
        self._sink = sink
        self._pending = memoryview(b"")
        self.done = False

    def step(self) -> Wait | None:
        """Move one chunk, or say what stands in the way."""
        if not self._pending:
            try:
                self._pending = memoryview(self._source.read_now())
            except OSError as error:
                return self._source.blocked_on(error, select.POLLIN)
        if not self._pending:
            self._sink.end_writing()
            self.done = True
            return None
        try:
            self._pending = self._sink.write_now(self._pending)
        except ConnectionError:
            self.done = True  # The sink has stopped listening, but its last words may still be on their way.
        except OSError as error:
            return self._sink.blocked_on(error, select.POLLOUT)
        return None


def pump(client: Link, origin: Link) -> None:
    """Copy both ways until both have ended, or one side fails."""
    flows = [_Flow(client, origin), _Flow(origin, client)]
    try:
        while flows:
            waits = [wait for flow in flows if (wait := flow.step())]
            if len(waits) == len(flows):
                client.stop.wait(waits)
            client.stop.check()
            flows = [flow for flow in flows if not flow.done]
    except OSError:
        client.reset_on_close()
