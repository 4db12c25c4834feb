"""The demo's registry, plus what only tests need. It doubles as any loopback web server."""

import ssl
import threading
from pathlib import Path

from safeinstall.demo import registry
from safeinstall.demo.registry import RegistryRequest, RegistryResponse


class Registry(registry.Registry):
    """Every request needs `token`. `host` and `prefix` (a path such as `/npm/private`) go into its URLs.

    With `certificate`, a PEM file that holds both key and chain, it speaks HTTPS.
    """

    def __init__(self, *, token=None, prefix="", host="127.0.0.1", certificate: Path | None = None):
        super().__init__()
        self.token = token
        self.origin = f"{'https' if certificate else 'http'}://{host}:{self.port}"
        self.url = f"{self.origin}{prefix.rstrip('/')}/"
        self.requests: list[RegistryRequest] = []
        self.advisories: dict[str, list[dict]] = {}
        self.stalled = threading.Event()  # Set once a request hangs.
        self._stall_on = None
        self._resumed = threading.Event()
        self._routes: dict[str, RegistryResponse] = {}
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self._server.socket = context.wrap_socket(
                self._server.socket, server_side=True, do_handshake_on_connect=False
            )

    def __exit__(self, *details):
        self.resume()
        super().__exit__(*details)

    @property
    def paths(self) -> list[str]:
        return [request.path for request in self.requests]

    @property
    def token_key(self) -> str:
        """The .npmrc key under which npm looks for this registry's token."""
        return f"{self.url.partition(':')[2]}:_authToken"

    def serve(self, path: str, content: str | bytes, *, status=200, headers=None) -> str:
        """Answer `path` with `content`, and return its URL."""
        body = content.encode() if isinstance(content, str) else content
        self._routes[path] = RegistryResponse(status, body, headers or {})
        return self.origin + path

    def redirect(self, path: str, location: str) -> str:
        """`path` may also be one of our own URLs, such as a release's."""
        return self.serve(path.removeprefix(self.origin), b"", status=302, headers={"Location": location})

    def stall(self, part: str = "") -> None:
        """Leave requests whose path contains `part` unanswered until `resume`."""
        self._resumed.clear()
        self._stall_on = part

    def resume(self) -> None:
        self._resumed.set()

    def advise(self, name: str, vulnerable: str, *, severity="high") -> None:
        """Make `npm audit` report the range `vulnerable` of a package."""
        number = 1 + sum(map(len, self.advisories.values()))
        self.advisories.setdefault(name, []).append(
            {
                "id": number,
                "url": f"https://advisories.example/{number}",
                "title": "A made-up flaw",
                "severity": severity,
                "vulnerable_versions": vulnerable,
            }
        )

    def respond(self, request: RegistryRequest) -> RegistryResponse:
        self.requests.append(request)
        if self._stall_on is not None and self._stall_on in request.path:
            self.stalled.set()
            self._resumed.wait()
        if self.token and request.headers.get("authorization") != f"Bearer {self.token}":
            return RegistryResponse.of_json({"error": "A token is required"}, 401)
        if request.path in self._routes:
            return self._routes[request.path]
        if request.path.endswith("/-/npm/v1/security/advisories/bulk"):
            return RegistryResponse.of_json(self.advisories)
        return super().respond(request)
