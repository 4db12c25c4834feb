"""Telling a private key from a certificate, a public key or any other file, by its content."""

import codecs
import os
import re
import stat
from typing import Literal

# `harmless` is a certificate, a public key, or no plain file at all. Of an `unknown` one, only its name can tell.
KeyContent = Literal["private", "harmless", "unknown"]

_START_BYTES = 8 << 10  # Enough for all of a service account's file.
_LARGEST_BUNDLE = 4 << 20

# Patterns stay bytes: `re` compiles each on first use, which keeps them out of start-up.
_PRIVATE_BLOCK = rb"(?m)^\s{0,8}(-+ ?BEGIN [A-Z0-9 ]*PRIVATE KEY|PuTTY-User-Key-File-|AGE-SECRET-KEY-)"
_PUBLIC_BLOCK = rb"(?m)^(-+ ?BEGIN [A-Z0-9 ]*(CERTIFICATE|PUBLIC KEY|PARAMETERS|CRL)|ssh-\w+ AAAA|ecdsa-sha2-)"
_BLOCK_WORDS = (b"BEGIN ", b"PuTTY-", b"AGE-SECRET-KEY-", b"ssh-", b"ecdsa-sha2-")  # Each of those two has one.
# A document that only quotes a key starts otherwise.
_KEY_FILE_START = (
    rb"(#.*\n|\s)*+(-+ ?BEGIN |PuTTY-User-Key-File-|AGE-SECRET-KEY-"
    rb"|Bag Attributes|Certificate:|subject=|issuer=|(\w+ )?Private-Key:)"  # What OpenSSL prints before one.
)
_SEQUENCE = rb"\x30(\x82..|\x81.|[\x00-\x7f])"
_PRIVATE_BINARY = (
    rb"(?s)" + _SEQUENCE + rb"\x02\x01[\x00\x01\x03]"  # DER that starts with a small version number.
    rb"|" + _SEQUENCE * 2 + rb"\x06.\x2a\x86\x48\x86\xf7\x0d\x01[\x05\x0c]"  # DER, encrypted with a password.
    rb"|(\x94.|\x95..|\xc5..?)[\x04-\x06]"  # PGP.
)
_PUBLIC_BINARY = (
    rb"(?s)" + _SEQUENCE * 2 + rb"(\x06|\xa0\x03)"  # DER: a public key, or a certificate.
    rb"|(\x98.|\x99..|\xc6..?)[\x04-\x06]"  # PGP.
)
# A service account's file or a saved login, and a JSON Web Key with its private part.
_PRIVATE_JSON = (
    rb'"private_?[kK]ey"\s*:\s*"-+BEGIN|"type"\s*:\s*"(service_account|authorized_user)"'
    rb'|"kty"\s*:[^{}]*"[dk]"\s*:|"[dk]"\s*:[^{}]*"kty"\s*:'
)
_JSON_WORDS = (b"BEGIN", b"service_account", b"authorized_user", b'"kty"')


def key_content(path: str) -> KeyContent:
    """Return what kind of key the file holds. No link is followed, and no pipe is waited for."""
    try:
        if not stat.S_ISREG(os.lstat(path).st_mode):
            return "harmless"
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb", buffering=0) as file:
            content = file.read(_START_BYTES).removeprefix(codecs.BOM_UTF8)
            if re.match(_KEY_FILE_START, content) or _has_block(_PUBLIC_BLOCK, content):
                content += file.read(_LARGEST_BUNDLE)  # A key may follow its certificates.
    except OSError:
        return "unknown"
    return _kind_of(content)


def _has_block(pattern: bytes, content: bytes) -> bool:
    """Most files have none of these words, and that is far quicker to find than that a pattern does not match."""
    return any(word in content for word in _BLOCK_WORDS) and re.search(pattern, content) is not None


def _has_private_field(content: bytes) -> bool:
    return any(word in content for word in _JSON_WORDS) and re.search(_PRIVATE_JSON, content) is not None


def _kind_of(content: bytes) -> KeyContent:
    if re.match(_PRIVATE_BINARY, content):
        return "private"
    if content.lstrip().startswith(b"{") and _has_private_field(content[:_START_BYTES]):
        return "private"
    if _has_block(_PRIVATE_BLOCK, content):
        return "private" if re.match(_KEY_FILE_START, content) else "unknown"
    was_read_whole = len(content) < _LARGEST_BUNDLE
    if re.match(_PUBLIC_BINARY, content) or (was_read_whole and _has_block(_PUBLIC_BLOCK, content)):
        return "harmless"
    return "unknown"
