"""The project's manifest and the manager's lockfiles, as a dependency may read them: without logins."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from safeinstall.core.access.plan import PathRule, PlanDraft, StandIn
from safeinstall.core.redactor import MASK, Redactor
from safeinstall.core.secret_values import is_secret_name


def hide_logins(draft: PlanDraft, manifests: Mapping[str, bytes], redactor: Redactor) -> None:
    """Show a copy in place of each file that has a login. One that is granted, or the script's own, stays as it is."""
    for path, content in manifests.items():
        rule = draft.around(path)
        if rule is None or rule.granted or rule.access == "writable":
            continue
        shown = redacted_manifest(content, redactor)
        if shown == content:
            continue
        copy = StandIn(path, "file", shown)
        if rule.source:
            draft.add(PathRule(path, "readable"))  # It covers the real one.
            draft.stand_ins.append(copy)
        else:
            draft.stand_ins = [copy if stand_in.path == path else stand_in for stand_in in draft.stand_ins]


@lru_cache(maxsize=8)  # Every script of an install is shown the same few files, and a lockfile is large.
def redacted_manifest(content: bytes, redactor: Redactor) -> bytes:
    """Return the file without its logins and the run's secrets. One that has none is returned as it is."""
    text = content.decode("utf-8-sig", errors="replace")
    redacted = redactor.text(text)
    has_escapes = "\\/" in text or "\\u" in text  # JSON may spell an address with them.
    if redacted == text and not has_escapes:
        return content
    try:
        document = json.loads(text)
        cleaned = _cleaned(document, redactor)
    except (ValueError, RecursionError):
        return redacted.encode()
    if cleaned == document:
        return content
    return json.dumps(cleaned, indent=2).encode() + b"\n"


def _cleaned(value: Any, redactor: Redactor) -> Any:
    """Return JSON data with each string redacted on its own, so that it stays JSON."""
    if isinstance(value, str):
        return redactor.text(value)
    if isinstance(value, list):
        return [_cleaned(item, redactor) for item in value]
    if not isinstance(value, dict):
        return value
    members = {}
    for key, item in value.items():
        members[redactor.text(key)] = MASK if _is_login_setting(key) else _cleaned(item, redactor)
    return members


def _is_login_setting(key: str) -> bool:
    """Whether it is one such as `//host/:_authToken`. No package's name starts with an underscore."""
    name = key.rpartition(":")[2]
    return name.startswith("_") and is_secret_name(name)
