"""The certificate authorities that the user has set up, for sandboxes that cannot see the files.

Only certificates are taken from those files, and never a key that is kept beside them.
"""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from safeinstall.core.access.certificates import AUTHORITY_VARIABLES

_CERTIFICATE = re.compile(
    rb"-----BEGIN ((?:TRUSTED |X509 )?CERTIFICATE)-----[A-Za-z0-9+/=\s]+-----END \1-----",
)
_HASHED_NAME = re.compile(r"[0-9a-f]{8}\.\d+")  # OpenSSL looks for no other in a folder.
_STORE_FLAG = re.compile(r"--use[-_](openssl|system)[-_]ca\b")
_SYSTEM_FLAG = re.compile(r"--use[-_]system[-_]ca\b")
# Where distributions keep the bundle that OpenSSL reads unless SSL_CERT_FILE names another.
_SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)


@dataclass(frozen=True)
class Authorities:
    """Each way in which the user can tell npm, Node or OpenSSL whom to trust."""

    env: Mapping[str, str]
    cafile: str | None  # npm's setting.
    inline: str  # npm's `ca` setting.
    script_options: str  # npm's `node-options`, which only scripts get.
    node_prefix: str
    store_is_default: bool  # This Node was built to use OpenSSL's store, as distributions build it.

    def uses_store(self) -> bool:
        """Whether npm or a script may read OpenSSL's store, which SSL_CERT_FILE and SSL_CERT_DIR replace."""
        if self.store_is_default or self._uses_system_store():
            return True
        if self.env.get("SSL_CERT_FILE") or self.env.get("SSL_CERT_DIR"):
            return True
        return _STORE_FLAG.search(self._node_options()) is not None

    def store(self) -> bytes:
        """Return OpenSSL's store as one bundle. A container has a store of its own, so the system's is part of it."""
        files = [self.env.get("SSL_CERT_FILE") or self._system_bundle()]
        for folder in self.env.get("SSL_CERT_DIR", "").split(":"):
            files += self._files_in(folder)
        return _bundle(_read(path) for path in files)

    def configured(self) -> bytes:
        """Return the authorities that npm's own settings put in the place of Node's."""
        return _bundle([_read(self.cafile) or self.inline.encode(errors="replace")])

    def for_scripts(self) -> bytes:
        """Return one bundle of all that a script would trust under plain npm, beyond Node's own authorities."""
        named = [self.cafile, self.env.get("NODE_EXTRA_CA_CERTS")]
        named += [self.env.get(name) for name in AUTHORITY_VARIABLES]
        texts = [_read(path) for path in named]
        texts.append(self.inline.encode(errors="replace"))
        if self.uses_store():
            texts.append(self.store())
        return _bundle(texts)

    def _node_options(self) -> str:
        return f"{self.env.get('NODE_OPTIONS', '')} {self.script_options}"

    def _uses_system_store(self) -> bool:
        return self.env.get("NODE_USE_SYSTEM_CA") == "1" or _SYSTEM_FLAG.search(self._node_options()) is not None

    def _system_bundle(self) -> str | None:
        beside_node = f"{self.node_prefix}/ssl/cert.pem"  # conda's Node has an OpenSSL of its own.
        for path in (beside_node, *_SYSTEM_BUNDLES):
            if os.path.isfile(path):
                return path
        return None

    def _files_in(self, folder: str) -> list[str]:
        try:
            names = sorted(os.listdir(folder))
        except OSError:
            return []
        if not self._uses_system_store():  # In that mode Node reads the folder itself, and takes every file.
            names = [name for name in names if _HASHED_NAME.fullmatch(name)]
        return [f"{folder}/{name}" for name in names]


def _read(path: str | None) -> bytes:
    """Return a plain file's content. Node, too, does without one that it cannot read."""
    if not path or not os.path.isfile(path):
        return b""
    try:
        return Path(path).read_bytes()
    except OSError:
        return b""


def _bundle(texts: Iterable[bytes]) -> bytes:
    """Return the certificates in these texts, each once."""
    certificates = []
    for text in texts:
        certificates += [match[0] + b"\n" for match in _CERTIFICATE.finditer(text)]
    return b"".join(dict.fromkeys(certificates))
