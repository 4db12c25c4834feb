"""Authenticating what we store where others may write: the script cache, and the record in node_modules."""

import contextlib
import hashlib
import hmac
import json
import os
from pathlib import Path
from typing import Any

from safeinstall.dirs import state_dir
from safeinstall.errors import StorageError
from safeinstall.files import write_atomically

KEY_VARIABLE = "SAFEINSTALL_KEY"
_KEY_BYTES = 32


def load_key() -> bytes:
    """Return SAFEINSTALL_KEY, for machines that share a cache, or else this user's own key, made on first use."""
    shared = os.environ.get(KEY_VARIABLE)
    if shared:
        return os.fsencode(shared)
    path = state_dir() / "key"
    if not path.exists():
        _make_key(path)
    key = path.read_bytes().strip()
    if len(key) < _KEY_BYTES:
        raise StorageError(
            f"The key in {path} is damaged.", "Delete it. A new one is made, and cached scripts run again."
        )
    return key


def _make_key(path: Path) -> None:
    """Put a random key at `path`, whole or not at all, unless there is one by then."""
    key = os.urandom(_KEY_BYTES).hex().encode()
    fresh = path.with_name(f"key.{os.urandom(8).hex()}")  # Threads share a process id, and so may containers.
    write_atomically(fresh, key, mode=0o600, durable=True)
    try:
        with contextlib.suppress(FileExistsError):  # Of all who found no key, one wins.
            os.link(fresh, path)
    finally:
        fresh.unlink()


def _signature(key: bytes, purpose: str, body: bytes) -> bytes:
    message = purpose.encode() + b"\0" + body
    return hmac.new(key, message, hashlib.sha256).hexdigest().encode()


def keyed_name(key: bytes, purpose: str, text: str) -> str:
    """Return a name for `text` that nobody without the key can work out, or test a guess against."""
    return _signature(key, purpose, text.encode()).decode()[:32]


def seal(key: bytes, purpose: str, content: Any) -> bytes:
    """Return `content` signed: a line with the signature, then a line of JSON.

    One purpose's document is no good for another.
    """
    body = json.dumps(content, separators=(",", ":"), sort_keys=True).encode() + b"\n"
    return _signature(key, purpose, body) + b"\n" + body


def unseal(key: bytes, purpose: str, sealed: bytes) -> Any:
    """Return the content of `sealed`, or None unless this key sealed it for this purpose."""
    signature, _, body = sealed.partition(b"\n")
    if not hmac.compare_digest(signature, _signature(key, purpose, body)):
        return None
    return json.loads(body)
