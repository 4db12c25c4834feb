"""Resolving and connecting from the host, in ways that closing the gateway cuts short."""

import errno
import os
import select
import socket
import threading
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from safeinstall.core.gateway.links import Link, Stop

CONNECT_TIMEOUT = 30.0
_HEAD_START = 0.25  # How long an address has before the next is tried beside it (RFC 8305).
_MAX_ATTEMPTS = 8


class Endpoint(NamedTuple):
    family: socket.AddressFamily
    address: tuple[Any, ...]  # As `connect` takes it.


def resolve(host: str, port: int, stop: Stop) -> list[Endpoint]:
    found: list[Endpoint] = []
    finished, signal = os.pipe()

    def look_up() -> None:
        try:
            answers = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
            found.extend(Endpoint(answer[0], answer[4]) for answer in answers)
        except (OSError, UnicodeError):
            found.clear()
        finally:
            os.close(signal)

    try:
        # getaddrinfo cannot be interrupted, so it gets a thread that can be abandoned.
        threading.Thread(target=look_up, name="gateway-resolve", daemon=True).start()
        stop.wait([(finished, select.POLLIN)])
    finally:
        os.close(finished)
    if not found:
        raise OSError(errno.EHOSTUNREACH, f"the name {host} does not resolve")
    return found


def connect(endpoints: Sequence[Endpoint], stop: Stop) -> Link:
    """Connect to whichever answers first, so that broken IPv6 costs a moment and not a time-out."""
    untried = _alternate_families(endpoints)[:_MAX_ATTEMPTS]
    attempts: dict[int, socket.socket] = {}
    deadline = time.monotonic() + CONNECT_TIMEOUT
    code = errno.EHOSTUNREACH
    try:
        while untried or attempts:
            if untried:
                try:
                    sock = _begin(untried.pop(0))
                except OSError as error:
                    code = error.errno or code
                    continue
                attempts[sock.fileno()] = sock
            patience = _HEAD_START if untried else deadline - time.monotonic()
            ready = stop.wait([(fd, select.POLLOUT) for fd in attempts], patience)
            if not ready and not untried:
                code = errno.ETIMEDOUT
                break
            for fd in ready:
                sock = attempts.pop(fd)
                code = sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
                if not code:
                    return Link(sock, stop)
                sock.close()
    finally:
        for sock in attempts.values():
            sock.close()
    raise OSError(code, os.strerror(code))


def _begin(endpoint: Endpoint) -> socket.socket:
    sock = socket.socket(endpoint.family, socket.SOCK_STREAM)
    sock.setblocking(False)
    code = sock.connect_ex(endpoint.address)
    if code not in (0, errno.EINPROGRESS):
        sock.close()
        raise OSError(code, os.strerror(code))
    return sock


def _alternate_families(endpoints: Sequence[Endpoint]) -> list[Endpoint]:
    def rank(index: int) -> int:
        return sum(earlier.family == endpoints[index].family for earlier in endpoints[:index])

    return [endpoints[index] for index in sorted(range(len(endpoints)), key=rank)]
