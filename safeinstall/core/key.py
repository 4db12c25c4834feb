"""Authenticating what we store where others may write: the script cache, and the record in node_modules."""

import contextlib
import hashlib
import hmac
import json
import os
from typing import Any

from safeinstall.dirs import state_dir
from safeinstall.errors import StorageError
from safeinstall.files import write_atomically

_KEY_BYTES = 32


def load_key() -> bytes:
    """SAFEINSTALL_KEY, for machines that share a cache, or else this user's own."""
    if shared := os.environ.get("SAFEINSTALL_KEY"):
        return os.fsencode(shared)
    path = state_dir() / "key"
    if not path.exists():
        fresh = path.with_name(f"key.{os.getpid()}")
        write_atomically(fresh, os.urandom(_KEY_BYTES).hex().encode(), mode=0o600, durable=True)
        with contextlib.suppress(FileExistsError):  # Of two first runs, one wins.
            os.link(fresh, path)
        fresh.unlink()
    key = path.read_bytes().strip()
    if len(key) < _KEY_BYTES:
        raise StorageError(
            f"The key in {path} is damaged.", "Delete it. A new one is made, and cached scripts run again."
        )
    return key


def _signature(key: bytes, purpose: str, body: bytes) -> bytes:
    return hmac.new(key, purpose.encode() + b"\0" + body, hashlib.sha256).hexdigest().encode()


def seal(key: bytes, purpose: str, content: Any) -> bytes:
    """A line with the signature, then a line of JSON. One purpose's document is no good for another."""
    body = json.dumps(content, separators=(",", ":"), sort_keys=True).encode() + b"\n"
    return _signature(key, purpose, body) + b"\n" + body


def unseal(key: bytes, purpose: str, sealed: bytes) -> Any:
    """The content, or None unless this key sealed it for this purpose."""
    signature, _, body = sealed.partition(b"\n")
    return json.loads(body) if hmac.compare_digest(signature, _signature(key, purpose, body)) else None
