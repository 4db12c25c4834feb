"""HTTP/1.1 messages over a link."""

import h11

from safeinstall.core.gateway.links import Link

Headers = list[tuple[bytes, bytes]]

_MAX_HEAD = 128 * 1024
_HOP_BY_HOP = frozenset(
    {b"connection", b"keep-alive", b"te", b"upgrade", b"expect", b"host"}
    | {b"proxy-authenticate", b"proxy-authorization", b"proxy-connection"}
)
_FRAMING = frozenset({b"content-length", b"transfer-encoding"})


class Channel:
    """Our end of a conversation, as its client or its server."""

    def __init__(self, link: Link, *, server: bool) -> None:
        self.link = link
        self.state = h11.Connection(h11.SERVER if server else h11.CLIENT, _MAX_HEAD)

    def send(self, event: h11.Event) -> None:
        self.link.write(self.state.send(event) or b"")

    def receive(self) -> object:
        while (event := self.state.next_event()) is h11.NEED_DATA:
            self.state.receive_data(self.link.read())
        return event

    def receive_response(self) -> h11.Response:
        while isinstance(event := self.receive(), h11.InformationalResponse):
            self.link.stop.check()
        if not isinstance(event, h11.Response):
            raise h11.RemoteProtocolError("no response")
        return event

    def copy_body_to(self, sink: "Channel") -> None:
        while isinstance(event := self.receive(), h11.Data):
            sink.send(event)
        sink.send(h11.EndOfMessage())

    def next_cycle(self) -> bool:
        """Get ready for another request, if the connection can carry one."""
        if self.state.our_state is not h11.DONE or self.state.their_state is not h11.DONE:
            return False
        self.state.start_next_cycle()
        return True

    def detach(self) -> None:
        """Leave the link to a tunnel, with whatever has been read of that."""
        self.link.unread = self.state.trailing_data[0]


def authority(host: str, port: int | None) -> bytes:
    return ((f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")).encode()


def end_to_end(message: h11.Request | h11.Response) -> Headers:
    """The headers to pass on."""
    options = b",".join(value for name, value in message.headers if name == b"connection")
    dropped = _HOP_BY_HOP | ({option.strip() for option in options.lower().split(b",")} - _FRAMING)
    if any(name == b"transfer-encoding" for name, _ in message.headers):
        dropped |= {b"content-length"}  # With both, the next hop might see the message end elsewhere.
    return [(name, value) for name, value in message.headers.raw_items() if name.lower() not in dropped]


def request_tunnel(link: Link, host: str, port: int, headers: Headers) -> int:
    """Ask the proxy on `link` for a tunnel. Returns its status, or 0 if it does not speak HTTP."""
    channel = Channel(link, server=False)
    target = authority(host, port)
    channel.send(h11.Request(method="CONNECT", target=target, headers=[(b"Host", target), *headers]))
    channel.send(h11.EndOfMessage())
    try:
        status = channel.receive_response().status_code
    except h11.RemoteProtocolError:
        return 0
    channel.detach()
    return status
