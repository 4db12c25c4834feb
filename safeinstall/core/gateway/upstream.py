"""The user's own proxies, through which the gateway reaches the world."""

from dataclasses import dataclass, field
from urllib.parse import unquote_to_bytes, urlsplit

from safeinstall.errors import ManagerError

_DEFAULT_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True, slots=True)
class Proxy:
    host: str
    port: int
    tls: bool
    credentials: bytes = field(repr=False)

    def headers(self) -> list[tuple[bytes, bytes]]:
        """What to add to each request that this proxy is sent."""
        from base64 import b64encode

        return [(b"Proxy-Authorization", b"Basic " + b64encode(self.credentials))] if self.credentials else []


@dataclass(frozen=True, slots=True)
class Upstream:
    """Proxy URLs for plain HTTP and for tunnels. An empty one means a direct connection."""

    http: str = field(default="", repr=False)
    https: str = field(default="", repr=False)
    no_proxy: str = ""
    cafile: str = ""  # The authorities that vouch for an https:// proxy, in place of the system's.

    def __post_init__(self) -> None:
        for url in filter(None, (self.http, self.https)):
            _parse(url)

    def proxy_for(self, host: str, *, tunnel: bool) -> Proxy | None:
        url = self.https if tunnel else self.http
        return _parse(url) if url and not self._bypasses(host) else None

    def _bypasses(self, host: str) -> bool:
        # As in npm: an entry is a run of whole labels at the end of the name. It has no ports or wildcards.
        entries = (entry.strip().strip(".[]").lower() for entry in self.no_proxy.split(","))
        return any(f".{host}".endswith(f".{entry}") for entry in entries if entry)


def _parse(url: str) -> Proxy:
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        parts = None  # The exception quotes the URL, which may hold a password, so it is not chained.
    if parts is None or parts.scheme not in _DEFAULT_PORTS or not parts.hostname:
        raise ManagerError(
            "The configured proxy is not an http:// or https:// URL, and no other kind is supported.",
            "Correct npm's `proxy` and `https-proxy` settings, or HTTP_PROXY and HTTPS_PROXY. "
            "Percent-encode any special characters in the password.",
        )
    login = f"{parts.username or ''}:{parts.password or ''}"
    return Proxy(
        host=parts.hostname,
        port=port or _DEFAULT_PORTS[parts.scheme],
        tls=parts.scheme == "https",
        credentials=b"" if login == ":" else unquote_to_bytes(login),
    )
