"""The transparent relay, for clients that believe they have reached a host directly."""

import asyncio

from safeinstall.core.gateway.dial import Destination, Dialer, DialError
from safeinstall.core.gateway.links import TcpLink, copy_both_ways

_HTTP_PORT = 80


async def relay(client: TcpLink, dialer: Dialer, destination: Destination) -> None:
    """Carry the client's bytes to `destination` and back, or reset the client if that is refused or fails."""
    if _must_speak_http(dialer, destination):
        from safeinstall.core.gateway.proxy import ProxySession  # Only HTTP pays for importing h11.

        await ProxySession(client, dialer, pinned=destination).run()
        return
    try:
        route = await dialer.open(destination, tunnel=destination.port != _HTTP_PORT)
    except DialError:
        client.reset_on_close()
        return
    except asyncio.CancelledError:
        client.reset_on_close()
        raise
    try:
        await copy_both_ways(client, route.link)
    finally:
        dialer.close(route)


def _must_speak_http(dialer: Dialer, destination: Destination) -> bool:
    """Return whether this is plain HTTP that goes through the user's proxy. Few proxies will tunnel to port 80."""
    if destination.port != _HTTP_PORT:
        return False
    if not dialer.permits(destination):
        return False
    return dialer.proxy_for(destination, tunnel=False) is not None
