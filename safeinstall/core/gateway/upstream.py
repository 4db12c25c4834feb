"""The user's own proxies, through which the gateway reaches the world."""

from dataclasses import dataclass, field
from urllib.parse import SplitResult, unquote_to_bytes, urlsplit

from safeinstall.errors import ManagerError

_DEFAULT_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True, slots=True)
class UpstreamProxy:
    """One of the user's proxies: where it is, and how to log in."""

    host: str
    port: int
    tls: bool
    credentials: bytes | None = field(repr=False)  # As `user:password`.

    def headers(self) -> list[tuple[bytes, bytes]]:
        """Return the headers to add to each request that this proxy is sent."""
        from base64 import b64encode

        if self.credentials is None:
            return []
        return [(b"Proxy-Authorization", b"Basic " + b64encode(self.credentials))]


@dataclass(frozen=True, slots=True)
class Upstream:
    """The user's proxy settings: a URL for plain HTTP and one for tunnels. An empty one means a direct connection."""

    http: str = field(default="", repr=False)
    https: str = field(default="", repr=False)
    no_proxy: str = ""
    # Who vouches for an https:// proxy: `cafile`, or else `authorities`, or else the system and `extra_cafile`.
    cafile: str = ""
    authorities: str = field(default="", repr=False)  # As PEM text.
    extra_cafile: str = ""
    checks_certificate: bool = True  # False only if the user has turned that off for the package manager.

    def __post_init__(self) -> None:
        """Refuse an unusable URL at once, rather than at the first connection."""
        for url in (self.http, self.https):
            if url:
                _parse_proxy(url)

    def proxy_for(self, host: str, *, tunnel: bool) -> UpstreamProxy | None:
        """Return the proxy through which to reach `host`, or None to connect directly."""
        url = self.https if tunnel else self.http
        if not url:
            return None
        if self._is_exempt(host):
            return None
        return _parse_proxy(url)

    def _is_exempt(self, host: str) -> bool:
        """Return whether `no_proxy` covers `host`.

        As in npm, an entry is a run of whole labels at the end of the name. It has no ports or wildcards.
        """
        for entry in self.no_proxy.split(","):
            labels = entry.strip().strip(".[]").lower()
            if not labels:
                continue
            if f".{host}".endswith(f".{labels}"):
                return True
        return False


def _parse_proxy(url: str) -> UpstreamProxy:
    """Return the proxy at `url`, or raise an error that does not quote the URL, which may hold a password."""
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        parts = None  # This exception quotes the URL, so ours is raised outside the handler and not chained to it.
    if parts is None or parts.scheme not in _DEFAULT_PORTS or not parts.hostname:
        raise ManagerError(
            "The configured proxy is not an http:// or https:// URL, and no other kind is supported.",
            "Correct npm's `proxy` and `https-proxy` settings, or HTTP_PROXY and HTTPS_PROXY. "
            "Percent-encode any special characters in the password.",
        )
    return UpstreamProxy(
        host=parts.hostname,
        port=_DEFAULT_PORTS[parts.scheme] if port is None else port,
        tls=parts.scheme == "https",
        credentials=_credentials(parts),
    )


def _credentials(url: SplitResult) -> bytes | None:
    """Return the URL's `user:password`, decoded, or None if it has neither."""
    user = url.username or ""
    password = url.password or ""
    if not user and not password:
        return None
    return unquote_to_bytes(f"{user}:{password}")
