"""The connection to an https:// proxy. What a sandbox sends through it is never decrypted."""

import errno
import functools
import select
import ssl

from safeinstall.core.gateway.links import Link, Wait


class TlsLink(Link):
    def blocked_on(self, error: OSError, events: int) -> Wait:
        if isinstance(error, ssl.SSLWantReadError):
            return self.sock.fileno(), select.POLLIN
        if isinstance(error, ssl.SSLWantWriteError):
            return self.sock.fileno(), select.POLLOUT
        if isinstance(error, ssl.SSLError):  # Its `errno` is OpenSSL's, not the system's.
            raise OSError(errno.EPROTO, f"TLS with the upstream proxy failed: {error.reason}")
        return super().blocked_on(error, events)


def secure(plain: Link, host: str, cafile: str) -> Link:
    """Start TLS on `plain`, which is used up, and check that the peer is `host`."""
    with plain.sock:
        sock = _context(cafile).wrap_socket(plain.sock, server_hostname=host, do_handshake_on_connect=False)
    link = TlsLink(sock, plain.stop)
    link.timeout = plain.timeout
    try:
        link.retry(sock.do_handshake, select.POLLIN)
    except OSError:
        sock.close()
        raise
    return link


@functools.cache
def _context(cafile: str) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=cafile or None)
    except OSError as error:
        raise OSError(errno.EINVAL, "npm's cafile cannot be read") from error
