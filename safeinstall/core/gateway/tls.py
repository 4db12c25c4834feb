"""The connection to an https:// proxy. What a sandbox sends through it is never decrypted."""

import errno
import functools
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from safeinstall.core.gateway.links import CHUNK_SIZE, TcpLink
from safeinstall.core.gateway.upstream import Upstream


class TlsLink(TcpLink):
    """A TCP connection that is encrypted from `handshake` on. Its counts are of the plain bytes."""

    def __init__(self, sock: socket.socket) -> None:
        super().__init__(sock)
        self._incoming = ssl.MemoryBIO()
        self._outgoing = ssl.MemoryBIO()

    async def handshake(self, host: str, upstream: Upstream) -> None:
        """Start TLS, and check that the peer is `host`."""
        self._tls = _client_context(upstream).wrap_bio(self._incoming, self._outgoing, server_hostname=host)
        with _tls_errors_as_eproto():
            while True:
                try:
                    self._tls.do_handshake()
                    break
                except ssl.SSLWantReadError:
                    await self._flush_outgoing()
                    await self._fill_incoming()
        await self._flush_outgoing()

    async def _receive(self) -> bytes:
        with _tls_errors_as_eproto():
            while True:
                try:
                    return self._tls.read(CHUNK_SIZE)
                except ssl.SSLWantReadError:
                    await self._fill_incoming()
                except ssl.SSLEOFError:
                    return b""  # Many proxies hang up without ending TLS first.

    async def _send(self, data: bytes) -> None:
        with _tls_errors_as_eproto():
            self._tls.write(data)
        await self._flush_outgoing()

    async def _fill_incoming(self) -> None:
        encrypted = await super()._receive()
        if encrypted:
            self._incoming.write(encrypted)
        else:
            self._incoming.write_eof()

    async def _flush_outgoing(self) -> None:
        await super()._send(self._outgoing.read())


@contextmanager
def _tls_errors_as_eproto() -> Iterator[None]:
    """Turn a TLS error into EPROTO. Its own `errno` is OpenSSL's, not the system's."""
    try:
        yield
    except ssl.SSLError as error:
        raise OSError(errno.EPROTO, f"TLS with the upstream proxy failed: {error.reason}") from error


@functools.cache
def _client_context(upstream: Upstream) -> ssl.SSLContext:
    """Return settings that trust whom the package manager would."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.options |= ssl.OP_NO_RENEGOTIATION  # So that a read never has to write, nor a write to read.
    if not upstream.checks_certificate:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
        return context
    try:
        _load_authorities(context, upstream)
    except (OSError, TypeError) as error:  # The second is for text that is not ASCII.
        raise OSError(errno.EINVAL, "npm's cafile or ca cannot be read") from error
    return context


def _load_authorities(context: ssl.SSLContext, upstream: Upstream) -> None:
    if upstream.cafile:
        context.load_verify_locations(cafile=upstream.cafile)
    elif upstream.authorities:
        context.load_verify_locations(cadata=upstream.authorities)
    else:
        context.load_default_certs()
        if upstream.extra_cafile:
            with suppress(OSError):  # Node does without one that it cannot read.
                context.load_verify_locations(cafile=upstream.extra_cafile)
