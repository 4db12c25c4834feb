"""Adding grants to a policy file that its owner has laid out and commented."""

import contextlib
import fcntl
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safeinstall.errors import PolicyError, StorageError, UsageError
from safeinstall.files import write_atomically
from safeinstall.policy import values
from safeinstall.policy.document import parse_document
from safeinstall.policy.findings import PROJECT_KEY, Grant
from safeinstall.policy.load import owner_of, refuse_misnamed
from safeinstall.policy.model import Grants
from safeinstall.policy.schema import VERSION, Layer, parse_text
from safeinstall.policy.splice import splice
from safeinstall.policy.text import decode, encoding_of, error_at, read_bytes

# For each kind of addition, the list that it joins and the check of its value.
_LISTS: dict[str, tuple[str, Callable[[object], str]]] = {
    "host": ("hosts", values.host),
    "read": ("read", values.path),
    "write": ("write", values.writable),
    "exec": ("exec", values.program),
    "env": ("env", values.variable),
    "trust": ("trust", values.check),
    "ignore": ("ignore", values.path),
    "fetch-host": ("hosts", values.host),
    "fetch-source": ("sources", values.source),
}


@dataclass(frozen=True, slots=True)
class _Addition:
    label: str
    keys: tuple[str, ...]
    item: str | None  # None sets a flag.


def add_grants(
    path: Path,
    key: str,
    grants: Iterable[Grant],
    *,
    offline: bool = False,
    skip: bool = False,
    ignore: Iterable[str] = (),
) -> list[str]:
    """Add what the file lacks, all or nothing, and return it: `host example.org`, `offline`."""
    wanted: list[tuple[str, str]] = [(grant.kind, grant.value) for grant in grants]
    wanted += [("ignore", place) for place in ignore]
    flags = [name for name, chosen in (("offline", offline), ("skip", skip)) if chosen]
    try:
        additions = [_list_item(key, kind, value) for kind, value in wanted]
        additions += [_Addition(name, (*_section(key), name), None) for name in flags]
    except values.Invalid as error:
        raise UsageError(f"Nothing was added: {error.cause}", error.remedy) from None
    refuse_misnamed(path)
    target = Path(os.path.realpath(path))
    try:
        with _locked(target.parent):
            return _add(path, target, list(dict.fromkeys(additions)))
    except OSError as error:
        remedy = "It is unchanged. Check its permissions and the free space."
        raise StorageError(f"Cannot write {path}: {error.strerror}.", remedy) from error


def _section(key: str) -> tuple[str, ...]:
    return ("project",) if key == PROJECT_KEY else ("packages", values.selector(key))


def _list_item(key: str, kind: str, value: str) -> _Addition:
    name, check = _LISTS[kind]
    section = ("fetch",) if kind.startswith("fetch-") else _section(key)
    item = check(value)
    return _Addition(f"{kind} {item}", (*section, name), item)


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """So that two edits at once both land. The file itself is replaced, so cannot carry the lock."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):  # NFS cannot lock a folder.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _add(path: Path, target: Path, additions: list[_Addition]) -> list[str]:
    raw = read_bytes(path) or b""
    text = decode(path, raw)
    layer = parse_text(path, text, owner_of(path))
    missing = [addition for addition in additions if not _has(layer, addition)]
    if not missing:
        return []
    data = parse_document(path, text).data or {"version": VERSION}
    for addition in missing:
        data = _with(data, addition.keys, addition.item)
        text = splice(text, addition.keys, data)
        if not _means(path, text, data):
            cause = "adding to this would change more than you asked for, as when an anchor is shared."
            remedy = f"It is unchanged. Add {addition.item or 'true'} under {'.'.join(addition.keys)} by hand."
            raise error_at(path, None, cause, remedy)
    parse_text(path, text, owner_of(path))
    mark, encoding = encoding_of(raw)
    _write(target, mark + text.encode(encoding), private=owner_of(path) == "user")
    return [addition.label for addition in missing]


def _has(layer: Layer, addition: _Addition) -> bool:
    section, *_, name = addition.keys
    if section == "packages":
        record = next((e.grants for e in layer.packages if e.selector == addition.keys[1]), Grants())
    else:
        record = getattr(layer, section)
    present = getattr(record, name)
    return bool(present) if addition.item is None else addition.item in present


def _with(old: Any, keys: tuple[str, ...], item: str | None) -> Any:
    if keys:
        mapping = old or {}
        return {**mapping, keys[0]: _with(mapping.get(keys[0]), keys[1:], item)}
    if item is None:
        return True
    return [*(old if isinstance(old, list) else [] if old is None else [old]), item]


def _means(path: Path, text: str, data: object) -> bool:
    try:
        return parse_document(path, text).data == data
    except PolicyError:
        return False


def _write(target: Path, data: bytes, *, private: bool) -> None:
    if not target.exists():
        write_atomically(target, data, mode=0o600 if private else 0o666, durable=True)
        return
    target.open("ab").close()  # Replacing it would get round its being read-only.
    before = target.stat()
    write_atomically(target, data, mode=0o600, durable=True)
    with contextlib.suppress(PermissionError):
        os.chown(target, before.st_uid, before.st_gid)
    target.chmod(stat.S_IMODE(before.st_mode))
