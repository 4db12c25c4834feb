"""Resolving and connecting from the host, as two steps, so that the addresses can be checked in between.

asyncio's `open_connection` races addresses only if it resolves the name itself, which would come after the check.
"""

import asyncio
import errno
import os
import socket
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from safeinstall.core.gateway.links import time_limit

CONNECT_TIMEOUT = 30.0
_HEAD_START = 0.25  # How long an address has before the next is tried beside it (RFC 8305).
_MAX_ATTEMPTS = 8


class Endpoint(NamedTuple):
    """One address and port that a name resolved to."""

    family: socket.AddressFamily
    socket_address: tuple[Any, ...]  # As `socket.connect` takes it.

    @property
    def address(self) -> str:
        return str(self.socket_address[0])


async def resolve(host: str, port: int) -> list[Endpoint]:
    """Return the endpoints of `host`, or raise OSError if it has none.

    A look-up cannot be interrupted, so it gets a thread that can be abandoned. asyncio's own would be waited for,
    both when the loop closes and when the process exits.
    """
    loop = asyncio.get_running_loop()
    finished = asyncio.Event()
    endpoints: list[Endpoint] = []

    def look_up() -> None:
        try:
            with suppress(OSError, UnicodeError):
                for family, _, _, _, socket_address in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM):
                    endpoints.append(Endpoint(family, socket_address))
        finally:
            with suppress(RuntimeError):  # The loop has closed, and nobody is waiting.
                loop.call_soon_threadsafe(finished.set)

    threading.Thread(target=look_up, name="gateway-resolve", daemon=True).start()
    await finished.wait()
    if not endpoints:
        raise OSError(errno.EHOSTUNREACH, f"the name {host} does not resolve")
    return endpoints


async def connect(endpoints: Sequence[Endpoint]) -> socket.socket:
    """Connect to whichever endpoint answers first, so that broken IPv6 costs a moment and not a time-out."""
    untried = _alternate_families(endpoints)[:_MAX_ATTEMPTS]
    attempts: set[asyncio.Task[socket.socket]] = set()
    last_errno = errno.EHOSTUNREACH
    try:
        async with time_limit(CONNECT_TIMEOUT, os.strerror(errno.ETIMEDOUT)):
            while untried or attempts:
                if untried:
                    attempts.add(asyncio.create_task(_connect_to(untried.pop(0))))
                finished, _ = await asyncio.wait(attempts, timeout=_HEAD_START, return_when=asyncio.FIRST_COMPLETED)
                for attempt in finished:
                    attempts.remove(attempt)
                    try:
                        return attempt.result()
                    except OSError as error:
                        last_errno = error.errno or last_errno
    finally:
        for attempt in attempts:
            _abandon(attempt)
    raise OSError(last_errno, os.strerror(last_errno))


async def _connect_to(endpoint: Endpoint) -> socket.socket:
    sock = socket.socket(endpoint.family, socket.SOCK_STREAM)
    try:
        sock.setblocking(False)
        await asyncio.get_running_loop().sock_connect(sock, endpoint.socket_address)
    except BaseException:
        sock.close()
        raise
    return sock


def _abandon(attempt: asyncio.Task[socket.socket]) -> None:
    """Stop an attempt that is not needed, or close its socket if it has already connected."""
    if not attempt.done():
        attempt.cancel()
    elif attempt.exception() is None:
        attempt.result().close()


def _alternate_families(endpoints: Sequence[Endpoint]) -> list[Endpoint]:
    """Return the first endpoint of each address family, then the second of each, and so on."""
    by_family: dict[socket.AddressFamily, list[Endpoint]] = {}
    for endpoint in endpoints:
        by_family.setdefault(endpoint.family, []).append(endpoint)

    alternating = []
    for place in range(len(endpoints)):
        for of_one_family in by_family.values():
            if place < len(of_one_family):
                alternating.append(of_one_family[place])
    return alternating
