"""Telling a private key from a certificate, a public key or any other file, by its content."""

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
# A document that only quotes a key starts otherwise.
_KEY_FILE_START = rb"(#.*\n|\s)*+(-+ ?BEGIN |Bag Attributes|Certificate:|PuTTY-User-Key-File-|AGE-SECRET-KEY-)"
# In binary, every format of private key starts with a sequence that holds a small version number.
_PRIVATE_DER = rb"(?s)\x30(\x82..|\x81.|[\x00-\x7f])\x02\x01[\x00\x01\x03]"
# A service account's file or a saved login, and a JSON Web Key with its private part.
_PRIVATE_JSON = (
    rb'"private_?[kK]ey"\s*:\s*"-+BEGIN|"type"\s*:\s*"(service_account|authorized_user)"'
    rb'|"kty"\s*:[^{}]*"[dk]"\s*:|"[dk]"\s*:[^{}]*"kty"\s*:'
)


def key_content(path: str) -> KeyContent:
    """Return what kind of key the file holds. No link is followed, and no pipe is waited for."""
    try:
        if not stat.S_ISREG(os.lstat(path).st_mode):
            return "harmless"
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb", buffering=0) as file:
            content = file.read(_START_BYTES)
            if re.match(_KEY_FILE_START, content) or re.search(_PUBLIC_BLOCK, content):
                content += file.read(_LARGEST_BUNDLE)  # A key may follow its certificates.
    except OSError:
        return "unknown"
    return _kind_of(content)


def _kind_of(content: bytes) -> KeyContent:
    if re.match(_PRIVATE_DER, content):
        return "private"
    if content.lstrip().startswith(b"{") and re.search(_PRIVATE_JSON, content[:_START_BYTES]):
        return "private"
    if re.search(_PRIVATE_BLOCK, content):
        return "private" if re.match(_KEY_FILE_START, content) else "unknown"
    was_read_whole = len(content) < _LARGEST_BUNDLE
    if was_read_whole and re.search(_PUBLIC_BLOCK, content):
        return "harmless"
    return "unknown"
