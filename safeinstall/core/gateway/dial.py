"""The one place where a connection leaves: judged, checked, made and recorded."""

import asyncio
import errno
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from safeinstall.cancel import Cancel
from safeinstall.core.gateway.access import LOOPBACK_ADDRESSES, LOOPBACK_HOSTS, HostAccess
from safeinstall.core.gateway.connect import CONNECT_TIMEOUT, Endpoint, connect, resolve
from safeinstall.core.gateway.guard import is_forbidden, parse_address
from safeinstall.core.gateway.links import TcpLink, time_limit
from safeinstall.core.gateway.tls import TlsLink
from safeinstall.core.gateway.upstream import UpstreamProxy
from safeinstall.trace.events import DENIED, FORBIDDEN_ADDRESS, Event

# A connection's result is one of these, DENIED, FORBIDDEN_ADDRESS or the name of an errno.
OK = "ok"
CANCELLED = "ECANCELED"

_ANSWER_LASTS = 30.0  # Seconds.


class Destination(NamedTuple):
    """The host and port that a client asks for."""

    host: str
    port: int


class DialError(Exception):
    """A destination was refused or could not be reached. The text is fit to show to the client."""

    def __init__(self, result: str, reason: str) -> None:
        super().__init__(reason)
        self.result = result


@dataclass(frozen=True, slots=True)
class Route:
    """An open way to a destination, direct or through one of the user's proxies."""

    destination: Destination
    link: TcpLink
    proxy: UpstreamProxy | None


class Dialer:
    """Opens the routes that `access` allows, and emits one event for each attempt."""

    def __init__(self, access: HostAccess, closing: Cancel, emit: Callable[[Event], None]) -> None:
        self._access = access
        self._closing = closing
        self._emit = emit
        self._answers: dict[Destination, tuple[float, list[Endpoint]]] = {}  # Each with the time of its look-up.

    async def open(self, destination: Destination, *, tunnel: bool) -> Route:
        """Return a route, which `close` will record, or record the failure and raise DialError.

        Without `tunnel`, a route through a proxy takes requests in absolute form.
        """
        try:
            return await self._check_and_connect(destination, tunnel=tunnel)
        except DialError as error:
            self.record(destination, error.result)
            raise
        except OSError as error:
            result = errno_name(error)
            self.record(destination, result)
            reason = f"cannot reach {destination.host}:{destination.port}: {result}, {error.strerror}"
            raise DialError(result, reason) from error
        except asyncio.CancelledError:
            self.record(destination, CANCELLED)
            raise

    def close(self, route: Route, result: str = OK) -> None:
        """Close a route, and record it with the bytes that it carried."""
        route.link.close()
        self.record(route.destination, result, sent=route.link.sent, received=route.link.received)

    def record(self, destination: Destination | None, result: str, *, sent: int = 0, received: int = 0) -> None:
        """Emit a connection's event. `destination` is None if a client of the proxy never named one."""
        if destination is None:
            destination = Destination("", 0)
        host, port = destination
        self._emit(Event("relay", 0, result, host=host, port=port, sent=sent, received=received))

    def permits(self, destination: Destination) -> bool:
        """Return whether the host and port are allowed. The addresses behind them may still be refused."""
        return self._access.permits(destination.host, destination.port)

    def proxy_for(self, destination: Destination, *, tunnel: bool) -> UpstreamProxy | None:
        """Return the proxy through which to reach `destination`, or None to connect directly."""
        host, port = destination
        if host in LOOPBACK_HOSTS and not self._access.trusts(host, port):
            return None  # The grant means this machine, not the proxy's. A registry goes as npm would go.
        return self._access.upstream.proxy_for(host, tunnel=tunnel)

    async def _check_and_connect(self, destination: Destination, *, tunnel: bool) -> Route:
        if not self.permits(destination):
            raise DialError(DENIED, f"the policy does not allow port {destination.port} of this host")
        if self._closing.is_set():
            raise OSError(errno.ECANCELED, "the gateway is closing")
        proxy = self.proxy_for(destination, tunnel=tunnel)
        if proxy is None:
            link = await self._connect_directly(destination)
        else:
            link = await self._connect_through(proxy, destination, tunnel=tunnel)
        return Route(destination, link, proxy)

    async def _connect_directly(self, destination: Destination) -> TcpLink:
        """Resolve the host once, check every address, and connect to one of those very addresses."""
        endpoints = await self._look_up(destination)
        for endpoint in endpoints:
            self._check_address(endpoint.address, destination)
        return TcpLink(await connect(endpoints))

    async def _look_up(self, destination: Destination) -> list[Endpoint]:
        """Reuse a recent answer. Some managers connect anew for each package, which floods a resolver."""
        if not self._has_recent_answer(destination):
            try:
                self._answers[destination] = (time.monotonic(), await _endpoints_of(destination))
            except OSError:
                if not self._has_recent_answer(destination):  # Another connection may have got one meanwhile.
                    raise
        return self._answers[destination][1]

    def _has_recent_answer(self, destination: Destination) -> bool:
        return destination in self._answers and time.monotonic() - self._answers[destination][0] < _ANSWER_LASTS

    async def _connect_through(self, proxy: UpstreamProxy, destination: Destination, *, tunnel: bool) -> TcpLink:
        """Return a link to `proxy` that is ready for the client's bytes, and has counted none of ours."""
        # The proxy does the resolving, so only what the name itself gives away can be checked.
        address = _evident_address(destination.host)
        if address is not None:
            self._check_address(address, destination)

        sock = await _connect_to_proxy(proxy)
        try:
            async with time_limit(CONNECT_TIMEOUT, "no answer"):
                link = await self._link_to_proxy(sock, proxy)
                if tunnel:
                    await _open_tunnel(link, proxy, destination)
        except BaseException:
            sock.close()
            raise
        link.sent = 0
        link.received = 0
        return link

    async def _link_to_proxy(self, sock: socket.socket, proxy: UpstreamProxy) -> TcpLink:
        if not proxy.tls:
            return TcpLink(sock)
        link = TlsLink(sock)
        await link.handshake(proxy.host, self._access.upstream)
        return link

    def _check_address(self, address: str, destination: Destination) -> None:
        """Raise DialError unless `destination` may lead to `address`."""
        host, port = destination
        named = self._access.named_hosts(port)
        trusted = self._access.trusts(host, port)
        if is_forbidden(address, named=named, trusted=trusted):
            raise DialError(FORBIDDEN_ADDRESS, f"{host} leads to {address}, which needs a grant of its own")
        usual_spelling = str(parse_address(address))
        if self._access.denies(usual_spelling, port):
            raise DialError(DENIED, f"{host} leads to {address}, which the policy denies")


def errno_name(error: OSError) -> str:
    """Return the name of the error's errno, such as ECONNREFUSED, or EIO if it has none."""
    if error.errno is None:
        return "EIO"
    return errno.errorcode.get(error.errno, "EIO")


async def _endpoints_of(destination: Destination) -> list[Endpoint]:
    """Resolve `destination`. Each spelling of loopback stands for both of its addresses, its own first."""
    if destination.host not in LOOPBACK_HOSTS:
        return await resolve(destination.host, destination.port)
    endpoints = []
    for address in sorted(LOOPBACK_ADDRESSES, key=lambda address: address != destination.host):
        endpoints += await resolve(address, destination.port)
    return endpoints


def _evident_address(host: str) -> str | None:
    """Return the address that `host` leads to, if that is plain without a look-up."""
    if host in LOOPBACK_HOSTS or host.endswith(".localhost"):
        return "127.0.0.1"
    if parse_address(host) is not None:
        return host
    return None


async def _connect_to_proxy(proxy: UpstreamProxy) -> socket.socket:
    """Connect to a proxy. The user chose it, so its addresses are not checked."""
    try:
        endpoints = await resolve(proxy.host, proxy.port)
        return await connect(endpoints)
    except OSError as error:
        raise OSError(error.errno, "no connection to the upstream proxy") from error


async def _open_tunnel(link: TcpLink, proxy: UpstreamProxy, destination: Destination) -> None:
    """Have the proxy on `link` connect it to `destination`, or raise OSError."""
    from safeinstall.core.gateway.messages import request_tunnel  # Only HTTP pays for importing h11.

    status = await request_tunnel(link, destination.host, destination.port, proxy.headers())
    if status is None:
        raise OSError(errno.EHOSTUNREACH, "the upstream proxy answered with something other than HTTP")
    if status in (401, 403, 407):
        raise OSError(errno.EACCES, f"the upstream proxy answered {status}")
    if not 200 <= status < 300:
        raise OSError(errno.EHOSTUNREACH, f"the upstream proxy answered {status}")
