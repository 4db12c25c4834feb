"""The HTTP proxy: CONNECT tunnels, and plain requests with the host of each one checked."""

import asyncio
import re
from contextlib import suppress
from typing import NamedTuple

import h11

from safeinstall.core.gateway.dial import (
    CANCELLED,
    OK,
    Destination,
    Dialer,
    DialError,
    Route,
    errno_name,
)
from safeinstall.core.gateway.links import TcpLink, copy_both_ways
from safeinstall.core.gateway.messages import FRAMING_HEADERS, HttpChannel, authority, end_to_end_headers
from safeinstall.trace.events import DENIED, FORBIDDEN_ADDRESS

# example.test:443, or [2001:db8::1]:443
_AUTHORITY = r"(?:\[(?P<address>[0-9a-f:.]+)\]|(?P<name>[^\[\]:/?#@]{1,255}))(?::(?P<port>\d{1,5}))?"
_TUNNEL_TARGET = re.compile(_AUTHORITY, re.IGNORECASE)
# http://user@example.test:8080/path?query
_URL_TARGET = re.compile(rf"http://(?:[^/?#@]*@)?{_AUTHORITY}(?P<path>[/?].*)?", re.IGNORECASE)

_HTTP_PORT = 80
_HTTPS_PORT = 443
_MAX_PORT = 65535
_MAX_DISCARDED_READS = 64
_DISCARD_PATIENCE = 1.0


class RequestTarget(NamedTuple):
    """Where a request line points."""

    destination: Destination
    path: str


class OriginConnection(NamedTuple):
    """An open route, and our HTTP conversation over it. A tunnel leaves the conversation unused."""

    route: Route
    channel: HttpChannel


class ProxySession:
    """Serves one client's connection to the proxy, and keeps at most one route open for it.

    If `pinned`, the client believes that it talks to that host. Its requests are ordinary ones, and all go there.
    """

    def __init__(self, client: TcpLink, dialer: Dialer, *, pinned: Destination | None = None) -> None:
        self._client = HttpChannel(client, h11.SERVER)
        self._dialer = dialer
        self._pinned = pinned
        self._origin: OriginConnection | None = None
        self._has_dialled = False

    async def run(self) -> None:
        """Serve requests until the connection ends. However it ends, it leaves at least one event."""
        result_if_never_dialled = "ENODATA"
        try:
            await self._serve_requests()
        except DialError as error:
            status = 403 if error.result in (DENIED, FORBIDDEN_ADDRESS) else 502
            await self._refuse(status, str(error))
        except h11.ProtocolError:
            result_if_never_dialled = "EPROTO"
            await self._refuse(400, "expected CONNECT, or a well-formed request for an http:// URL")
        except OSError as error:
            result_if_never_dialled = errno_name(error)
            self._client.link.reset_on_close()
        except asyncio.CancelledError:
            result_if_never_dialled = CANCELLED
            self._client.link.reset_on_close()
            raise
        finally:
            self._hang_up()
            if not self._has_dialled:
                self._dialer.record(self._pinned, result_if_never_dialled)

    async def _serve_requests(self) -> None:
        while True:
            request = await self._client.receive()
            if not isinstance(request, h11.Request):
                return
            target = self._target_of(request)
            if target is None:
                raise h11.RemoteProtocolError("no target")
            if request.method == b"CONNECT":
                await self._tunnel(target.destination)
            else:
                await self._forward(request, target)
            if not self._client.start_next_exchange():
                return

    def _target_of(self, request: h11.Request) -> RequestTarget | None:
        """Return where `request` is to go, or None if it is not one that we serve."""
        tunnel = request.method == b"CONNECT"
        text = request.target.decode("latin-1")
        claimed = parse_target(text, tunnel=tunnel)
        if self._pinned is None:
            return claimed
        if tunnel:
            return None
        if claimed is not None:
            return RequestTarget(self._pinned, claimed.path)
        if text.startswith("/"):
            return RequestTarget(self._pinned, text)
        return None

    async def _tunnel(self, destination: Destination) -> None:
        """Answer a CONNECT, then carry bytes both ways until they end."""
        origin = await self._dial(destination, tunnel=True)
        after_head = await self._client.receive()
        if not isinstance(after_head, h11.EndOfMessage):
            raise h11.RemoteProtocolError("CONNECT with a body")
        await self._client.send(h11.Response(status_code=200, headers=[], reason="Connection established"))
        self._client.switch_to_tunnel()
        await copy_both_ways(self._client.link, origin.route.link)

    async def _forward(self, request: h11.Request, target: RequestTarget) -> None:
        """Pass a plain request on, over the last connection if that still serves, and pass its response back."""
        origin = self._reusable_origin(target.destination)
        is_reused = origin is not None
        if origin is None:
            origin = await self._dial(target.destination, tunnel=False)

        received_before = origin.route.link.received
        try:
            await self._send_request(request, target, origin)
            response = await origin.channel.receive_response()
        except (OSError, h11.RemoteProtocolError) as error:
            if self._client.state.their_state is h11.ERROR:
                raise  # The fault is in the client's request.
            # A server may close an idle connection just as we use it, and npm waits ten seconds to retry.
            closed_while_idle = is_reused and origin.route.link.received == received_before
            if not (closed_while_idle and _is_repeatable(request)):
                failure = _no_proper_answer(target.destination, error)
                self._hang_up(failure.result)
                raise failure from error
            self._hang_up()
            await self._forward(request, target)  # This dials afresh, so it is not repeated again.
            return
        await self._send_response(response, origin)

    def _reusable_origin(self, destination: Destination) -> OriginConnection | None:
        """Return the open connection, if it leads to `destination` and is ready for a request."""
        if self._origin is None:
            return None
        route = self._origin.route
        if route.destination == destination and route.link.is_idle():
            return self._origin
        return None

    async def _send_request(self, request: h11.Request, target: RequestTarget, origin: OriginConnection) -> None:
        """Send the client's request, with its body, to the origin."""
        await origin.channel.send(_outgoing_request(request, target, origin.route))
        if self._client.state.they_are_waiting_for_100_continue:
            await self._client.send(h11.InformationalResponse(status_code=100, headers=[]))
        if self._client.state.their_state is h11.SEND_BODY:
            await self._client.copy_body_to(origin.channel)
        else:  # A second attempt: the first one read the request to its end.
            await origin.channel.send(h11.EndOfMessage())

    async def _send_response(self, response: h11.Response, origin: OriginConnection) -> None:
        """Send the origin's response, with its body, to the client."""
        headers = end_to_end_headers(response)
        await self._client.send(h11.Response(status_code=response.status_code, headers=headers, reason=response.reason))
        await origin.channel.copy_body_to(self._client)
        if not origin.channel.start_next_exchange():
            self._hang_up()

    async def _dial(self, destination: Destination, *, tunnel: bool) -> OriginConnection:
        """Open a route to `destination`, in place of any that is open."""
        self._hang_up()
        self._has_dialled = True
        route = await self._dialer.open(destination, tunnel=tunnel)
        self._origin = OriginConnection(route, HttpChannel(route.link, h11.CLIENT))
        return self._origin

    def _hang_up(self, result: str = OK) -> None:
        """Close and record the open route, if there is one."""
        if self._origin is None:
            return
        route = self._origin.route
        self._origin = None
        self._dialer.close(route, result)

    async def _refuse(self, status: int, reason: str) -> None:
        """Answer the client with an error or, if a response has already begun, reset it."""
        link = self._client.link
        if self._client.state.our_state not in (h11.IDLE, h11.SEND_RESPONSE):
            link.reset_on_close()
            return
        phrase = f"safeinstall: {reason}".encode("ascii", "replace")  # npm shows the status line, and not the body.
        headers = [("Content-Length", "0"), ("Connection", "close")]
        with suppress(OSError):
            await self._client.send(h11.Response(status_code=status, headers=headers, reason=phrase))
            link.end_writing()
            await _discard_input(link)


def parse_target(text: str, *, tunnel: bool) -> RequestTarget | None:
    """Return where a request line points, or None unless it is `host:port` for a tunnel, or else an http:// URL."""
    if tunnel:
        match = _TUNNEL_TARGET.fullmatch(text)
        port = _HTTPS_PORT
    else:
        match = _URL_TARGET.fullmatch(text)
        port = _HTTP_PORT
    if match is None:
        return None

    if match["port"] is not None:
        port = int(match["port"])
    if not 1 <= port <= _MAX_PORT:
        return None

    host = match["address"] or match["name"]
    host = host.lower().removesuffix(".")
    path = match.groupdict().get("path") or "/"
    if not path.startswith("/"):
        path = f"/{path}"
    return RequestTarget(Destination(host, port), path)


def _outgoing_request(request: h11.Request, target: RequestTarget, route: Route) -> h11.Request:
    """Return the head to send over `route`. It names the host that was checked, whatever the client claimed."""
    host, port = target.destination
    host_header = authority(host, None if port == _HTTP_PORT else port)
    headers = [(b"Host", host_header), *end_to_end_headers(request)]
    path = target.path.encode("latin-1")
    if route.proxy is None:
        return h11.Request(method=request.method, target=path, headers=headers)
    url = b"http://" + host_header + path
    return h11.Request(method=request.method, target=url, headers=headers + route.proxy.headers())


def _is_repeatable(request: h11.Request) -> bool:
    """Return whether `request` can be sent twice: it changes nothing, and has no body that we would have to keep."""
    if request.method not in (b"GET", b"HEAD"):
        return False
    return not any(name in FRAMING_HEADERS for name, _ in request.headers)


def _no_proper_answer(destination: Destination, error: OSError | h11.RemoteProtocolError) -> DialError:
    """Return the error to report when a request got no response, or one that is not HTTP."""
    result = errno_name(error) if isinstance(error, OSError) else "EPROTO"
    return DialError(result, f"no proper answer from {destination.host}:{destination.port}: {result}")


async def _discard_input(link: TcpLink) -> None:
    """Read and drop what the client still sends, within limits.

    Closing with a request body unread resets the connection, and the client might miss our answer.
    """
    for _ in range(_MAX_DISCARDED_READS):
        async with asyncio.timeout(_DISCARD_PATIENCE):
            data = await link.read()
        if not data:
            return
