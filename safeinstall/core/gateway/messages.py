"""HTTP/1.1 messages over a link."""

import asyncio

import h11

from safeinstall.core.gateway.links import TcpLink

Headers = list[tuple[bytes, bytes]]

# The headers that say where a body ends.
FRAMING_HEADERS = frozenset({b"content-length", b"transfer-encoding"})
# The headers that concern one connection, or that we write ourselves.
_HOP_BY_HOP_HEADERS = frozenset(
    {
        b"connection",
        b"expect",
        b"host",
        b"keep-alive",
        b"proxy-authenticate",
        b"proxy-authorization",
        b"proxy-connection",
        b"te",
        b"upgrade",
    }
)
_MAX_HEAD_SIZE = 128 * 1024


class HttpChannel:
    """Our end of an HTTP conversation, in the `role` of its client or its server."""

    def __init__(self, link: TcpLink, role: type[h11.CLIENT] | type[h11.SERVER]) -> None:
        self.link = link
        self.state = h11.Connection(role, _MAX_HEAD_SIZE)

    async def send(self, event: h11.Event) -> None:
        """Send a message's head, a piece of its body, or its end."""
        data = self.state.send(event)
        if data:
            await self.link.write(data)

    async def receive(self) -> object:
        """Return h11's next event, reading as much as that takes."""
        while True:
            event = self.state.next_event()
            if event is not h11.NEED_DATA:
                return event
            self.state.receive_data(await self.link.read())

    async def receive_response(self) -> h11.Response:
        """Return the head of the final response, skipping any interim ones."""
        while True:
            event = await self.receive()
            if isinstance(event, h11.Response):
                return event
            if not isinstance(event, h11.InformationalResponse):
                raise h11.RemoteProtocolError("no response")
            await asyncio.sleep(0)  # A server that sends these without end must not hold up the loop.

    async def copy_body_to(self, sink: "HttpChannel") -> None:
        """Pass on the body of the message that is being received, and end the message there."""
        while True:
            event = await self.receive()
            if not isinstance(event, h11.Data):
                break
            await sink.send(event)
        await sink.send(h11.EndOfMessage())

    def start_next_exchange(self) -> bool:
        """Get ready for another request, and return whether the connection can carry one."""
        if self.state.our_state is not h11.DONE or self.state.their_state is not h11.DONE:
            return False
        self.state.start_next_cycle()
        return True

    def switch_to_tunnel(self) -> None:
        """Stop speaking HTTP, and give the link back whatever has already been read of the tunnel."""
        early_bytes, _ = self.state.trailing_data
        self.link.put_back(early_bytes)


def authority(host: str, port: int | None) -> bytes:
    """Return the host, and the port if there is one, as a URL spells them."""
    if ":" in host:
        host = f"[{host}]"
    if port is None:
        return host.encode()
    return f"{host}:{port}".encode()


def end_to_end_headers(message: h11.Request | h11.Response) -> Headers:
    """Return the headers to pass on to the next hop."""
    dropped = set(_HOP_BY_HOP_HEADERS)
    for name, value in message.headers:
        if name == b"connection":
            dropped |= _listed_names(value) - FRAMING_HEADERS
        elif name == b"transfer-encoding":
            dropped.add(b"content-length")  # With both, the next hop might see the message end elsewhere.

    kept = []
    for name, value in message.headers.raw_items():
        if name.lower() not in dropped:
            kept.append((name, value))
    return kept


def _listed_names(value: bytes) -> set[bytes]:
    """Return the header names in a list that is separated by commas, in lower case."""
    return {name.strip() for name in value.lower().split(b",")}


async def request_tunnel(link: TcpLink, host: str, port: int, headers: Headers) -> int | None:
    """Ask the proxy on `link` for a tunnel. Return its status, or None if it does not speak HTTP."""
    channel = HttpChannel(link, h11.CLIENT)
    target = authority(host, port)
    await channel.send(h11.Request(method="CONNECT", target=target, headers=[(b"Host", target), *headers]))
    await channel.send(h11.EndOfMessage())
    try:
        response = await channel.receive_response()
    except h11.RemoteProtocolError:
        return None
    channel.switch_to_tunnel()
    return response.status_code
