"""Adding grants to a policy file that its owner has laid out and commented."""

import contextlib
import itertools
import os
import stat
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safeinstall.dirs import MACHINE_POLICY
from safeinstall.errors import PolicyError, StorageError, UsageError
from safeinstall.files import lasting_attributes, set_attributes, write_atomically
from safeinstall.locks import FileLock
from safeinstall.policy import values
from safeinstall.policy.amendment import Amendment
from safeinstall.policy.document import YamlDocument, parse_document
from safeinstall.policy.findings import FETCH_KINDS, PROJECT_KEY
from safeinstall.policy.grantable import ITEM_PARSERS
from safeinstall.policy.layers import PolicyLayer
from safeinstall.policy.load import owner_of, refuse_misnamed
from safeinstall.policy.model import Fetch, Grants
from safeinstall.policy.schema import VERSION, layer_of
from safeinstall.policy.splice import splice
from safeinstall.policy.text import MEGABYTE, POLICY_MEGABYTES, decode, encode_like, error_at, read_bytes

# The key of the list that each kind of item joins, where that is not the kind's own name.
_LIST_KEYS = {"host": "hosts", "fetch-host": "hosts", "fetch-source": "sources", "manager-code": "code"}


@dataclass(frozen=True, slots=True)
class _Addition:
    """One item to append to a list, or one flag to turn on."""

    label: str  # As the user is told of it.
    keys: tuple[str, ...]  # From the top of the file down to the list or flag.
    item: str | None  # None for a flag.


def amend(path: Path, amendments: Sequence[Amendment]) -> list[list[str]]:
    """Add what the file lacks, all or nothing.

    Returns for each amendment a label for each thing added, such as `host example.org` or `offline`.
    """
    try:
        wanted = [_additions_in(amendment) for amendment in amendments]
    except values.InvalidValue as error:
        raise UsageError(f"Nothing was added: {error.cause}", error.remedy) from None

    refuse_misnamed(path)
    real_path = Path(os.path.realpath(path))
    if str(real_path) == os.path.realpath(MACHINE_POLICY):
        cause = f"Nothing was added: {MACHINE_POLICY} is the machine's policy, which safeinstall never edits."
        raise UsageError(cause, "Whoever looks after this machine can change it in an editor.")
    try:
        real_path.parent.mkdir(parents=True, exist_ok=True)
        with _lock_folder(real_path.parent):
            added = _add_missing(path, real_path, list(dict.fromkeys(itertools.chain(*wanted))))
    except OSError as error:
        remedy = "It is unchanged. Check its permissions and the free space."
        raise StorageError(f"Cannot write {path}: {error.strerror}.", remedy) from error
    labels = []
    for additions in wanted:
        labels.append([addition.label for addition in additions if addition in added])
    return labels


def _additions_in(amendment: Amendment) -> list[_Addition]:
    key = amendment.key
    additions = [_item_addition(key, grant.kind, grant.value) for grant in amendment.grants]
    additions += [_item_addition(key, "ignore", place) for place in amendment.ignore]
    if amendment.offline:
        additions.append(_flag_addition(key, "offline"))
    if amendment.skip:
        additions.append(_flag_addition(key, "skip"))
    return list(dict.fromkeys(additions))


def _item_addition(key: str, kind: str, value: str) -> _Addition:
    section = ("fetch",) if kind in FETCH_KINDS else _section_of(key)
    item = ITEM_PARSERS[kind](value)
    return _Addition(label=f"{kind} {item}", keys=(*section, _LIST_KEYS.get(kind, kind)), item=item)


def _flag_addition(key: str, flag: str) -> _Addition:
    return _Addition(label=flag, keys=(*_section_of(key), flag), item=None)


def _section_of(key: str) -> tuple[str, ...]:
    """Return the keys that lead to the grants of the package `key`."""
    if key == PROJECT_KEY:
        return ("project",)
    return ("packages", values.selector(key))


def _lock_folder(folder: Path) -> contextlib.AbstractContextManager[object]:
    """Lock the policy's folder, so that two edits at once both land.

    The file itself is replaced, so cannot carry the lock.
    """
    try:
        return FileLock(folder)
    except OSError:  # NFS cannot lock a folder.
        return contextlib.nullcontext()


def _add_missing(path: Path, real_path: Path, additions: list[_Addition]) -> list[_Addition]:
    """Write those additions that the file lacks, and return them."""
    owner = owner_of(path)
    original = read_bytes(path) or b""
    text = decode(path, original)
    document = parse_document(path, text)
    layer = layer_of(path, document, owner)
    missing = [addition for addition in additions if not _is_present(layer, addition)]
    if not missing:
        return []

    data = document.data
    if not isinstance(data, dict):  # The file is empty, or holds only `null` or `[]`.
        data = {"version": VERSION}
    for addition in missing:
        data = _with_item(data, addition.keys, addition.item)
        text = splice(text, addition.keys, data)
        document = _parse_edited(path, text, data, addition)
    layer_of(path, document, owner)  # Never write a policy that would not load.
    content = encode_like(original, text)
    if len(content) > POLICY_MEGABYTES * MEGABYTE:
        cause = f"adding to this would make it larger than {POLICY_MEGABYTES} MB, which is the limit."
        raise error_at(path, None, cause, "It is unchanged. Remove the entries that are not needed.")
    _write_keeping_permissions(real_path, content, private=owner == "user")
    return missing


def _is_present(layer: PolicyLayer, addition: _Addition) -> bool:
    section = _section_in(layer, addition.keys)
    current = getattr(section, addition.keys[-1])
    if addition.item is None:
        return bool(current)
    return addition.item in current


def _section_in(layer: PolicyLayer, keys: tuple[str, ...]) -> Grants | Fetch:
    """Return the part of `layer` that holds the list or flag at `keys`."""
    if keys[0] == "fetch":
        return layer.fetch
    if keys[0] == "project":
        return layer.project
    for entry in layer.packages:
        if entry.selector == keys[1]:
            return entry.grants
    return Grants()


def _with_item(old: Any, keys: tuple[str, ...], item: str | None) -> Any:
    """Return a copy of `old` with `item` appended to the list at `keys`. With no item, set the flag there."""
    if keys:
        mapping = dict(old or {})
        mapping[keys[0]] = _with_item(mapping.get(keys[0]), keys[1:], item)
        return mapping
    if item is None:
        return True
    return [*values.as_list(old), item]


def _parse_edited(path: Path, text: str, wanted: object, addition: _Addition) -> YamlDocument:
    """Return the document that `text` is after an addition. Raise unless it means just what was `wanted`."""
    with contextlib.suppress(PolicyError):
        document = parse_document(path, text)
        if document.data == wanted:
            return document
    raise _needs_manual_edit(path, addition)


def _needs_manual_edit(path: Path, addition: _Addition) -> PolicyError:
    value = addition.item or "true"
    place = ".".join(addition.keys)
    cause = "adding to this would change more than you asked for, as when an anchor is shared."
    return error_at(path, None, cause, f"It is unchanged. Add {value} under {place} by hand.")


def _write_keeping_permissions(path: Path, data: bytes, *, private: bool) -> None:
    """Replace the file, keeping its owner, mode and ACL. A new file that is `private` is for its owner alone."""
    if not path.exists():
        mode = 0o600 if private else 0o666
        write_atomically(path, data, mode=mode, durable=True)
        return
    path.open("ab").close()  # Replacing it would get round its being read-only.
    before = path.stat()
    attributes = lasting_attributes(str(path))
    write_atomically(path, data, mode=0o600, durable=True)
    with contextlib.suppress(PermissionError):
        os.chown(path, before.st_uid, before.st_gid)
    set_attributes(str(path), attributes)
    path.chmod(stat.S_IMODE(before.st_mode))
