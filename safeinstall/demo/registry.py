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


@dataclass(frozen=True, slots=True)
class Request:
    method: str
    path: str  # Decoded, and without the query.
    headers: Mapping[str, str]  # Names are in lower case.
    body: bytes


@dataclass(frozen=True, slots=True)
class Response:
    status: int
    body: bytes = b""
    headers: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of_json(cls, value: object, status: int = 200) -> Self:
        return cls(status, json.dumps(value).encode(), {"Content-Type": "application/json"})


@dataclass(frozen=True, slots=True)
class Release:
    name: str
    version: str
    url: str  # Of the tarball.
    integrity: str
    tarball: bytes = field(repr=False)


def pack(files: Mapping[str, str | bytes]) -> bytes:
    """A package tarball that depends on `files` alone. A file that starts with `#!` is executable."""
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, content in sorted(files.items()):
            data = content.encode() if isinstance(content, str) else content
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(data)
            entry.mode = 0o755 if data.startswith(b"#!") else 0o644
            tar.addfile(entry, io.BytesIO(data))
    return gzip.compress(archive.getvalue(), compresslevel=6, mtime=0)


class Registry:
    """Serves from a thread while its `with` block runs."""

    def __init__(self) -> None:
        self._server = _Server(self.respond)
        self.port = self._server.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}/"
        self.packuments: dict[str, dict[str, Any]] = {}
        self._tarballs: dict[str, bytes] = {}

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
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
    ) -> Release:
        """Add a version and tag it `latest`.

        `manifest` adds fields to package.json. `metadata` overrides fields in the registry's copy only; its
        `dist` is merged with the real one. With `age=None` the version has no publish time.
        """
        package: dict[str, Any] = {"name": name, "version": version, **(manifest or {})}
        if scripts:
            package["scripts"] = dict(scripts)
        index = f"module.exports = {json.dumps(f'{name}@{version}')};\n"
        tarball = pack({"package.json": json.dumps(package, indent=2), "index.js": index, **(files or {})})
        path = f"{name}/-/{name.rpartition('/')[2]}-{version}.tgz"
        integrity = "sha512-" + base64.b64encode(hashlib.sha512(tarball).digest()).decode()
        release = Release(name, version, self.url + path, integrity, tarball)

        entry = {**package, "_npmUser": {"name": publisher, "email": f"{publisher}@users.example"}}
        if install_scripts(package) or "binding.gyp" in (files or {}):
            entry["hasInstallScript"] = True
        entry.update(metadata or {})
        entry["dist"] = {"tarball": release.url, "integrity": integrity, **entry.get("dist", {})}

        self._tarballs[path] = tarball
        packument = self.packuments.setdefault(name, {"name": name, "versions": {}, "time": {}})
        packument["versions"][version] = entry
        packument["dist-tags"] = {"latest": version}
        if age is not None:
            packument["time"][version] = f"{datetime.now(UTC) - age:%Y-%m-%dT%H:%M:%S}.000Z"
        return release

    def respond(self, request: Request) -> Response:
        path = request.path.removeprefix(urlsplit(self.url).path)
        if path in self._tarballs:
            return Response(200, self._tarballs[path], {"Content-Type": "application/octet-stream"})
        if path in self.packuments:
            return Response.of_json(self.packuments[path])
        return Response.of_json({"error": "Not found"}, 404)


class _Server(ThreadingHTTPServer):
    request_queue_size = 128  # npm opens many connections at once.

    def __init__(self, respond: Callable[[Request], Response]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond = respond


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        try:
            super().handle()
        except OSError:  # A client that is killed half-way is no fault of the registry.
            self.close_connection = True

    def do_GET(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        path = unquote(urlsplit(self.path).path)
        response = self.server.respond(Request(self.command, path, headers, body))
        self.send_response(response.status)
        for name, value in {**response.headers, "Content-Length": str(len(response.body))}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(response.body)

    do_HEAD = do_POST = do_PUT = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """Stay quiet."""
