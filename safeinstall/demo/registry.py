"""A small npm registry on loopback, serving packages that are made up on the spot."""

import base64
import gzip
import hashlib
import io
import json
import tarfile
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import unquote, urlsplit

from safeinstall.core.manifest import install_scripts

_POLL_SECONDS = 0.05  # How soon the server notices that it should stop.


@dataclass(frozen=True, slots=True)
class RegistryRequest:
    """An HTTP request that the registry has received."""

    method: str
    path: str  # Decoded, and without the query.
    headers: Mapping[str, str]  # Names are in lower case.
    body: bytes


@dataclass(frozen=True, slots=True)
class RegistryResponse:
    """The registry's answer to a request."""

    status: int
    body: bytes = b""
    headers: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of_json(cls, value: object, status: int = 200) -> Self:
        return cls(status, json.dumps(value).encode(), {"Content-Type": "application/json"})


@dataclass(frozen=True, slots=True)
class PublishedVersion:
    """One version of a package, as the registry serves it."""

    name: str
    version: str
    url: str  # Of the tarball.
    integrity: str
    tarball: bytes = field(repr=False)


def pack(files: Mapping[str, str | bytes]) -> bytes:
    """Return a package tarball that depends on `files` alone. A file that starts with `#!` is executable."""
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, content in sorted(files.items()):
            data = content.encode() if isinstance(content, str) else content
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(data)
            entry.mode = 0o755 if data.startswith(b"#!") else 0o644
            tar.addfile(entry, io.BytesIO(data))
    return gzip.compress(archive.getvalue(), compresslevel=6, mtime=0)


def _default_files(manifest: Mapping[str, Any], exported: str) -> dict[str, str | bytes]:
    """Return what every made-up package has: its manifest, and a main file that exports one string."""
    return {
        "package.json": json.dumps(manifest, indent=2),
        "index.js": f"module.exports = {json.dumps(exported)};\n",
    }


class Registry:
    """A registry that serves from a thread while its `with` block runs."""

    def __init__(self) -> None:
        self._server = _RegistryServer(self.respond)
        self.port = self._server.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}/"
        self.packuments: dict[str, dict[str, Any]] = {}
        self._tarballs: dict[str, bytes] = {}

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(_POLL_SECONDS,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def publish(
        self,
        name: str,
        version: str = "1.0.0",
        *,
        scripts: Mapping[str, str] | None = None,
        files: Mapping[str, str | bytes] | None = None,
        manifest: Mapping[str, Any] | None = None,
        metadata: Mapping[str, Any] | None = None,
        age: timedelta | None = timedelta(days=30),
        publisher: str = "maintainer",
    ) -> PublishedVersion:
        """Add a version and tag it `latest`.

        `manifest` adds fields to package.json. `metadata` overrides fields in the registry's copy only; its
        `dist` is merged with the real one. With `age=None` the version has no publish time.
        """
        package: dict[str, Any] = {"name": name, "version": version}
        if manifest:
            package.update(manifest)
        if scripts:
            package["scripts"] = dict(scripts)
        contents = _default_files(package, f"{name}@{version}")
        if files:
            contents.update(files)
        published = self._add_tarball(name, version, pack(contents))

        entry = {**package, "_npmUser": {"name": publisher, "email": f"{publisher}@users.example"}}
        if install_scripts(package) or "binding.gyp" in contents:
            entry["hasInstallScript"] = True
        if metadata:
            entry.update(metadata)
        entry["dist"] = {"tarball": published.url, "integrity": published.integrity, **entry.get("dist", {})}
        self._add_to_packument(published, entry, age)
        return published

    def _add_tarball(self, name: str, version: str, tarball: bytes) -> PublishedVersion:
        unscoped_name = name.rpartition("/")[2]
        path = f"{name}/-/{unscoped_name}-{version}.tgz"
        self._tarballs[path] = tarball
        integrity = "sha512-" + base64.b64encode(hashlib.sha512(tarball).digest()).decode()
        return PublishedVersion(name, version, self.url + path, integrity, tarball)

    def _add_to_packument(self, published: PublishedVersion, entry: dict[str, Any], age: timedelta | None) -> None:
        packument = self.packuments.setdefault(published.name, {"name": published.name, "versions": {}, "time": {}})
        packument["versions"][published.version] = entry
        packument["dist-tags"] = {"latest": published.version}
        if age is not None:
            packument["time"][published.version] = f"{datetime.now(UTC) - age:%Y-%m-%dT%H:%M:%S}.000Z"

    def respond(self, request: RegistryRequest) -> RegistryResponse:
        """Return the tarball or the packument that `request` asks for."""
        path = request.path.removeprefix(urlsplit(self.url).path)
        if path in self._tarballs:
            return RegistryResponse(200, self._tarballs[path], {"Content-Type": "application/octet-stream"})
        if path in self.packuments:
            return RegistryResponse.of_json(self.packuments[path])
        return RegistryResponse.of_json({"error": "Not found"}, 404)


class _RegistryServer(ThreadingHTTPServer):
    """An HTTP server on a free loopback port, whose answers come from `respond`."""

    request_queue_size = 128  # npm opens many connections at once.

    def __init__(self, respond: Callable[[RegistryRequest], RegistryResponse]) -> None:
        super().__init__(("127.0.0.1", 0), _RegistryHandler)
        self.respond = respond


class _RegistryHandler(BaseHTTPRequestHandler):
    """Carries one connection's requests to the server's `respond`, whatever their method."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _RegistryServer

    def handle(self) -> None:
        try:
            super().handle()
        except OSError:  # A client that is killed half-way is no fault of the registry.
            self.close_connection = True

    def do_GET(self) -> None:
        self._send(self.server.respond(self._read_request()))

    do_HEAD = do_POST = do_PUT = do_GET

    def _read_request(self) -> RegistryRequest:
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        path = unquote(urlsplit(self.path).path)
        return RegistryRequest(self.command, path, headers, body)

    def _send(self, response: RegistryResponse) -> None:
        self.send_response(response.status)
        headers = {**response.headers, "Content-Length": str(len(response.body))}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(response.body)

    def log_message(self, format: str, *args: Any) -> None:
        """Stay quiet."""
