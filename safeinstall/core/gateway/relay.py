"""The transparent relay, for clients that believe they have reached a host directly."""

from safeinstall.core.gateway.dial import Dialer, DialError
from safeinstall.core.gateway.links import Link, pump


def relay(client: Link, dialer: Dialer, host: str, port: int) -> None:
    plain_http = port == 80
    if plain_http and dialer.access.permits(host, port) and dialer.proxy_for(host, port, tunnel=False):
        from safeinstall.core.gateway.proxy import Session

        Session(client, dialer, pinned=(host, port)).run()  # Few proxies will tunnel to port 80.
        return
    try:
        route = dialer.open(host, port, tunnel=not plain_http)
    except DialError:
        client.reset_on_close()
        return
    try:
        pump(client, route.link)
    finally:
        dialer.close(route)
