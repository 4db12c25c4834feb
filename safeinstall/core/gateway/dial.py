"""The one place where a connection leaves: judged, checked, made and recorded."""

import errno
from collections.abc import Callable
from dataclasses import dataclass

from safeinstall.core.gateway.access import LOOPBACK, HostAccess
from safeinstall.core.gateway.connect import CONNECT_TIMEOUT, Endpoint, connect, resolve
from safeinstall.core.gateway.guard import is_forbidden, parse_address
from safeinstall.core.gateway.links import Link, Stop
from safeinstall.core.gateway.upstream import Proxy
from safeinstall.trace.events import Event

DENIED = "denied"
FORBIDDEN = "forbidden-address"


class DialError(Exception):
    """No connection was made, and that has been recorded. The text is fit to show to the client."""

    def __init__(self, result: str, reason: str) -> None:
        super().__init__(reason)
        self.result = result


@dataclass(frozen=True, slots=True)
class Route:
    """An open way to a host."""

    host: str
    port: int
    link: Link
    proxy: Proxy | None


@dataclass(frozen=True, slots=True)
class Dialer:
    access: HostAccess
    stop: Stop
    emit: Callable[[Event], None]

    def open(self, host: str, port: int, *, tunnel: bool) -> Route:
        """Reach `host`. Without `tunnel`, a route through a proxy takes requests in absolute form."""
        try:
            if not self.access.permits(host, port):
                raise DialError(DENIED, f"the policy does not allow port {port} of this host")
            self.stop.check()
            proxy = self.proxy_for(host, port, tunnel=tunnel)
            if proxy is None:
                return Route(host, port, connect(self._checked_endpoints(host, port), self.stop), None)
            # The proxy does the resolving, so only what the name itself gives away can be checked.
            if host in LOOPBACK or host.endswith(".localhost"):
                self._check("127.0.0.1", host, port)
            elif parse_address(host):
                self._check(host, host, port)
            return Route(host, port, self._through(proxy, host, port, tunnel=tunnel), proxy)
        except DialError as error:
            failure = error
        except OSError as error:
            result = errno_name(error)
            failure = DialError(result, f"cannot reach {host}:{port}: {result}, {error.strerror}")
        self.record(host, port, failure.result)
        raise failure

    def close(self, route: Route, result: str = "ok") -> None:
        link = route.link
        link.sock.close()
        self.record(route.host, route.port, result, link.sent, link.received)

    def record(self, host: str, port: int, result: str, sent: int = 0, received: int = 0) -> None:
        self.emit(Event("relay", 0, result, host=host, port=port, sent=sent, received=received))

    def proxy_for(self, host: str, port: int, *, tunnel: bool) -> Proxy | None:
        if host in LOOPBACK and not self.access.trusts(host, port):
            return None  # The grant means this machine, not the proxy's. A registry goes as npm would go.
        return self.access.upstream.proxy_for(host, tunnel=tunnel)

    def _checked_endpoints(self, host: str, port: int) -> list[Endpoint]:
        names = LOOPBACK[1:] if host in LOOPBACK else (host,)
        endpoints = [endpoint for name in names for endpoint in resolve(name, port, self.stop)]
        for endpoint in endpoints:
            self._check(endpoint.address[0], host, port)
        return endpoints

    def _check(self, address: str, host: str, port: int) -> None:
        if is_forbidden(address, named=self.access.named(port), trusted=self.access.trusts(host, port)):
            raise DialError(FORBIDDEN, f"{host} leads to {address}, which needs a grant of its own")
        if self.access.denies(str(parse_address(address)), port):
            raise DialError(DENIED, f"{host} leads to {address}, which the policy denies")

    def _through(self, proxy: Proxy, host: str, port: int, *, tunnel: bool) -> Link:
        try:
            link = connect(resolve(proxy.host, proxy.port, self.stop), self.stop)
        except OSError as error:
            raise OSError(error.errno, "no connection to the upstream proxy") from error
        link.timeout = CONNECT_TIMEOUT
        try:
            if proxy.tls:
                from safeinstall.core.gateway.tls import secure

                link = secure(link, proxy.host, self.access.upstream.cafile)
            if tunnel:
                _open_tunnel(link, proxy, host, port)
        except OSError:
            link.sock.close()
            raise
        link.timeout = None
        link.sent = link.received = 0
        return link


def _open_tunnel(link: Link, proxy: Proxy, host: str, port: int) -> None:
    from safeinstall.core.gateway.messages import request_tunnel

    status = request_tunnel(link, host, port, proxy.headers())
    if not 200 <= status < 300:
        code = errno.EACCES if status in (401, 403, 407) else errno.EHOSTUNREACH
        raise OSError(code, f"the upstream proxy answered {status or 'with something other than HTTP'}")


def errno_name(error: OSError) -> str:
    return errno.errorcode.get(error.errno or 0, "EIO")
