"""The HTTP proxy: CONNECT tunnels, and plain requests with the host of each one checked."""

import re
import select
from contextlib import suppress
from typing import NamedTuple

import h11

from safeinstall.core.gateway.dial import DENIED, FORBIDDEN, Dialer, DialError, Route, errno_name
from safeinstall.core.gateway.links import Link, pump
from safeinstall.core.gateway.messages import Channel, authority, end_to_end

_AUTHORITY = r"(?:\[(?P<address>[0-9a-f:.]+)\]|(?P<name>[^\[\]:/?#@]{1,255}))(?::(?P<port>\d{1,5}))?"
_TUNNEL = re.compile(_AUTHORITY, re.IGNORECASE)
_ABSOLUTE = re.compile(rf"http://(?:[^/?#@]*@)?{_AUTHORITY}(?P<path>[/?].*)?", re.IGNORECASE)
_DRAIN_READS = 64
_DRAIN_PATIENCE = 1.0


class Target(NamedTuple):
    host: str
    port: int
    path: str


def parse_target(text: str, *, tunnel: bool) -> Target | None:
    """Where a request line points: `host:port` for a tunnel, otherwise an http:// URL."""
    match = (_TUNNEL if tunnel else _ABSOLUTE).fullmatch(text)
    if match is None:
        return None
    port = int(match["port"] or (443 if tunnel else 80))
    host = (match["address"] or match["name"]).lower().removesuffix(".")
    path = match.groupdict().get("path") or ""
    return Target(host, port, path if path.startswith("/") else f"/{path}") if 0 < port < 65536 else None


class Session:
    """One client's connection. If `pinned`, its requests are ordinary ones, and all go to that host."""

    def __init__(self, client: Link, dialer: Dialer, *, pinned: tuple[str, int] | None = None) -> None:
        self._client = Channel(client, server=True)
        self._dialer = dialer
        self._pinned = pinned
        self._route: Route | None = None
        self._origin: Channel | None = None
        self._dialled = False

    def run(self) -> None:
        result = "ENODATA"
        try:
            while isinstance(request := self._client.receive(), h11.Request):
                self._serve(request)
                if not self._client.next_cycle():
                    break
        except DialError as error:
            self._fail(403 if error.result in (DENIED, FORBIDDEN) else 502, str(error))
        except h11.ProtocolError:
            result = "EPROTO"
            self._fail(400, "expected CONNECT, or a well-formed request for an http:// URL")
        except OSError as error:
            result = errno_name(error)
            self._client.link.reset_on_close()
        finally:
            self._hang_up()
        if not self._dialled:
            self._dialer.record(*(self._pinned or ("", 0)), result)

    def _serve(self, request: h11.Request) -> None:
        tunnel = request.method == b"CONNECT"
        text = request.target.decode("latin-1")
        target = parse_target(text, tunnel=tunnel)
        if self._pinned:
            path = target.path if target else text
            target = Target(*self._pinned, path) if path.startswith("/") and not tunnel else None
        if target is None:
            raise h11.RemoteProtocolError("no target")
        if tunnel:
            self._tunnel(target)
        else:
            self._forward(request, target)

    def _tunnel(self, target: Target) -> None:
        route = self._dial(target, tunnel=True)
        if not isinstance(self._client.receive(), h11.EndOfMessage):
            raise h11.RemoteProtocolError("CONNECT with a body")
        self._client.send(h11.Response(status_code=200, headers=[], reason="Connection established"))
        self._client.detach()
        pump(self._client.link, route.link)

    def _forward(self, request: h11.Request, target: Target) -> None:
        origin, response = self._ask(request, target)
        headers = end_to_end(response)
        self._client.send(h11.Response(status_code=response.status_code, headers=headers, reason=response.reason))
        origin.copy_body_to(self._client)
        if not origin.next_cycle():
            self._hang_up()

    def _ask(self, request: h11.Request, target: Target) -> tuple[Channel, h11.Response]:
        """Pass the request on, over the last connection if that still serves, and wait for the answer."""
        route, origin = self._route, self._origin
        reused = bool(route and origin and (route.host, route.port) == target[:2] and _is_idle(route.link))
        if not (reused and route and origin):
            route = self._dial(target, tunnel=False)
            origin = self._origin = Channel(route.link, server=False)
        received = route.link.received
        try:
            self._send_request(request, target, route, origin)
            return origin, origin.receive_response()
        except (OSError, h11.RemoteProtocolError) as error:
            self._dialer.stop.check()
            if self._client.state.their_state is h11.ERROR:
                raise
            # A server may close an idle connection just as we use it, and npm waits ten seconds to retry.
            again = reused and route.link.received == received and _is_repeatable(request)
            result = errno_name(error) if isinstance(error, OSError) else "EPROTO"
        self._hang_up("ok" if again else result)
        if not again:
            raise DialError(result, f"no proper answer from {target.host}:{target.port}: {result}")
        return self._ask(request, target)

    def _send_request(self, request: h11.Request, target: Target, route: Route, origin: Channel) -> None:
        host = authority(target.host, None if target.port == 80 else target.port)
        path = target.path.encode("latin-1")
        headers = [(b"Host", host), *end_to_end(request)]
        if route.proxy:
            path = b"http://" + host + path
            headers += route.proxy.headers()
        origin.send(h11.Request(method=request.method, target=path, headers=headers))
        if self._client.state.they_are_waiting_for_100_continue:
            self._client.send(h11.InformationalResponse(status_code=100, headers=[]))
        if self._client.state.their_state is h11.SEND_BODY:
            self._client.copy_body_to(origin)
        else:  # A second attempt.
            origin.send(h11.EndOfMessage())

    def _dial(self, target: Target, *, tunnel: bool) -> Route:
        self._hang_up()
        self._dialled = True
        self._route = self._dialer.open(target.host, target.port, tunnel=tunnel)
        return self._route

    def _hang_up(self, result: str = "ok") -> None:
        route, self._route, self._origin = self._route, None, None
        if route:
            self._dialer.close(route, result)

    def _fail(self, status: int, reason: str) -> None:
        link = self._client.link
        if self._client.state.our_state not in (h11.IDLE, h11.SEND_RESPONSE):
            link.reset_on_close()
            return
        # npm shows the status line, and not the body.
        phrase = f"safeinstall: {reason}".encode("ascii", "replace")
        headers = [("Content-Length", "0"), ("Connection", "close")]
        with suppress(OSError):
            self._client.send(h11.Response(status_code=status, headers=headers, reason=phrase))
            # Closing with a request body unread resets the connection, and the client might miss the answer.
            link.end_writing()
            link.timeout = _DRAIN_PATIENCE
            for _ in range(_DRAIN_READS):
                if not link.read():
                    break


def _is_idle(link: Link) -> bool:
    return not link.stop.wait([(link.sock.fileno(), select.POLLIN)], 0)


def _is_repeatable(request: h11.Request) -> bool:
    has_body = any(name in (b"content-length", b"transfer-encoding") for name, _ in request.headers)
    return request.method in (b"GET", b"HEAD") and not has_body
