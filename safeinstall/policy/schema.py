"""The keys that a policy file may hold, and the parser of each one's value."""

import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from safeinstall.policy import values
from safeinstall.policy.layers import PolicyLayer
from safeinstall.policy.model import Deny, Fetch, Grants, PackageEntry
from safeinstall.policy.text import error_at
from safeinstall.policy.values import InvalidValue

if TYPE_CHECKING:
    from safeinstall.policy.document import YamlDocument

VERSION = 1
PROFILES = ("standard", "strict")

LayerOwner = Literal["profile", "machine", "user", "project"]
ValueParser = Callable[[Any], Any]  # Returns the value in the form that we use, or raises InvalidValue.
_Parsed = TypeVar("_Parsed")


def parse_text(path: Path, text: str, owner: LayerOwner) -> PolicyLayer:
    """Return the layer that a policy's text describes. Raises PolicyError, with the line, at a mistake."""
    from safeinstall.policy.document import parse_document

    return layer_of(path, parse_document(path, text), owner)


def layer_of(path: Path, document: "YamlDocument", owner: LayerOwner) -> PolicyLayer:
    """Like `parse_text`, for a text that has been parsed as YAML."""
    try:
        return parse_layer(document.data, owner)
    except InvalidValue as error:
        raise error_at(path, document.line_at(error.where), error.cause, error.remedy) from None


def parse_layer(data: object, owner: LayerOwner) -> PolicyLayer:
    """Return the layer that `data` describes. Its `owner` decides which keys it may hold."""
    # A newer file's unknown keys would only mislead, so its version is looked at first.
    if isinstance(data, dict) and "version" in data:
        _parse_under("version", _check_version, data["version"])

    parsers = dict(_TOP_LEVEL_KEYS)
    parsers["webhook"] = _parse_webhook if owner in ("machine", "user") else _refuse_webhook
    if owner == "profile":
        parsers["trust_project"] = values.flag
    fields = _parse_fields(data, parsers)

    fields.pop("version", None)
    settings = {}
    for name in (*_SETTING_KEYS, "trust_project"):
        if name in fields:
            settings[name] = fields.pop(name)
    return PolicyLayer(settings=settings, **fields)


def parse_knowledge(data: object) -> tuple[PackageEntry, ...]:
    """Return the entries that we ship for popular packages."""
    fields = _parse_fields(data, {"version": _check_version, "packages": _parse_known_packages})
    return tuple(fields.get("packages", ()))


# Mappings and lists.


def _parse_under(key: str | int, parse: Callable[[Any], _Parsed], value: object) -> _Parsed:
    """Return `parse(value)`. If that fails, note in the error that the value lies under `key`."""
    try:
        return parse(value)
    except InvalidValue as error:
        error.where = (key, *error.where)
        raise


def _as_mapping(value: object) -> dict[str, object]:
    """Return `value` as a mapping. Nothing, or an empty list, stands for an empty one."""
    if value in (None, []):
        return {}
    if not isinstance(value, dict):
        remedy = "Write `key: value` lines, with a space after each colon and no dash before them."
        raise InvalidValue(f"expected keys and values, but found {values.describe(value)}.", remedy)
    return value


def _parse_fields(value: object, parsers: Mapping[str, ValueParser]) -> dict[str, Any]:
    """Return a mapping with each value parsed by its key's parser. A key that has none is an error."""
    fields = {}
    for key, item in _as_mapping(value).items():
        if key not in parsers:
            raise _unknown_key(key, parsers)
        try:
            fields[key] = _parse_under(key, parsers[key], item)
        except InvalidValue:
            if item is None:
                raise InvalidValue(f"{key!r} has no value.", "Give it one, or remove the line.", (key,)) from None
            raise
    return fields


def _unknown_key(key: str, known: Collection[str]) -> InvalidValue:
    """Return the error for a key. If its value has run into it, that is not repeated, since it may be a secret."""
    run_together = re.match(r"(\w+)[:=\s]", key)
    if run_together and run_together[1] in known:
        name = run_together[1]
        return InvalidValue(f"{name!r} runs into its value.", f"Write `{name}: `, with a colon and a space.")
    return InvalidValue(f"unknown key {key!r}.", values.suggest_choice(key, known), (key,))


def _list_of(parse_item: Callable[[object], str]) -> ValueParser:
    """Return a parser for a list of such items, which drops repeats."""

    def parse_list(value: object) -> tuple[str, ...]:
        if isinstance(value, str) and re.search(r",\s|\s-\s", value):
            raise InvalidValue("this looks like several values in one.", "Write a list: [first, second].")
        items = []
        for index, item in enumerate(values.as_list(value)):
            items.append(_parse_under(index, parse_item, item))
        return tuple(dict.fromkeys(items))

    return parse_list


def _choice_of(choices: Collection[str]) -> ValueParser:
    """Return a parser for a word that is one of `choices`."""

    def parse_choice(value: object) -> str:
        return values.one_of(value, choices)

    return parse_choice


def _positive(parse_amount: Callable[[object], float]) -> ValueParser:
    """Return a parser like `parse_amount` that refuses zero."""

    def parse_limit(value: object) -> float:
        amount = parse_amount(value)
        if amount <= 0:
            raise InvalidValue("a limit cannot be zero or switched off.", "Raise it instead.")
        return amount

    return parse_limit


# The sections of a policy.


def _check_version(value: object) -> None:
    number = str(value).strip().removesuffix(".0")
    if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", number) and float(number) > VERSION:
        raise InvalidValue(f"version {number} is newer than this safeinstall reads.", "Upgrade safeinstall.")
    if number != str(VERSION):
        raise InvalidValue(f"{value!r} is not a version of this format.", f"Write `version: {VERSION}`.")


def _parse_packages(value: object) -> tuple[PackageEntry, ...]:
    entries = []
    for key, item in _as_mapping(value).items():
        selector = _parse_under(key, values.selector, key)
        grants = _parse_under(key, _parse_grants, item)
        entries.append(PackageEntry(selector, grants))
    return tuple(entries)


def _parse_grants(value: object) -> Grants:
    fields = _parse_fields(value, _GRANT_KEYS)
    trust = set(fields.pop("trust", ()))
    if "cooldown" in fields:  # `cooldown: 0` is another way to write `trust: [cooldown]`.
        del fields["cooldown"]
        trust.add("cooldown")
    return Grants(**fields, trust=frozenset(trust))


def _check_cooldown_is_off(value: object) -> None:
    if value is True or values.duration(value) > 0:
        raise InvalidValue("a package has no cooldown of its own.", "Write `trust: [cooldown]` to exempt it.")


def _parse_known_packages(value: object) -> tuple[PackageEntry, ...]:
    entries = []
    for key, item in _as_mapping(value).items():
        selector = _parse_under(key, values.selector, key)
        fields = _parse_under(key, _parse_known_fields, item)
        suggest = fields.pop("suggest", Grants())
        entries.append(PackageEntry(selector, Grants(**fields), suggest, is_built_in=True))
    return tuple(entries)


def _parse_known_fields(value: object) -> dict[str, Any]:
    return _parse_fields(value, _KNOWLEDGE_KEYS)


def _parse_suggestions(value: object) -> Grants:
    return Grants(**_parse_fields(value, _SUGGESTION_KEYS))


def _parse_deny(value: object) -> Deny:
    return Deny(**_parse_fields(value, _DENY_KEYS))


def _parse_fetch(value: object) -> Fetch:
    return Fetch(**_parse_fields(value, _FETCH_KEYS))


def _parse_limits(value: object) -> dict[str, Any]:
    return _parse_fields(value, _LIMIT_KEYS)


def _parse_webhook(value: object) -> dict[str, str] | None:
    fields = _parse_fields(value, _WEBHOOK_KEYS)
    if not fields:
        return None
    if set(fields) not in ({"url", "secret"}, {"url", "secret_env"}):
        raise InvalidValue("the webhook is incomplete.", "Give it `url`, and one of `secret` and `secret_env`.")
    return fields


def _refuse_webhook(_: object) -> None:
    remedy = "Move it to policy.yaml in $XDG_CONFIG_HOME/safeinstall (usually ~/.config/safeinstall)."
    raise InvalidValue("a webhook can be set only in your own policy, or in the machine's.", remedy)


# The keys of each section, in the order in which an error lists them.

_ACCESS_KEYS: dict[str, ValueParser] = {
    "hosts": _list_of(values.host),
    "read": _list_of(values.path),
    "write": _list_of(values.writable_path),
    "exec": _list_of(values.program),
    "env": _list_of(values.variable),
}
_GRANT_KEYS: dict[str, ValueParser] = {
    **_ACCESS_KEYS,
    "offline": values.flag,
    "skip": values.flag,
    "ignore": _list_of(values.path),
    "trust": _list_of(values.trust_check),
    "cooldown": _check_cooldown_is_off,
}
# Built-in knowledge has no `hosts` key, so it cannot open the network.
_KNOWLEDGE_KEYS: dict[str, ValueParser] = {
    "read": _GRANT_KEYS["read"],
    "write": _GRANT_KEYS["write"],
    "exec": _GRANT_KEYS["exec"],
    "env": _GRANT_KEYS["env"],
    "ignore": _GRANT_KEYS["ignore"],
    "offline": _GRANT_KEYS["offline"],
    "suggest": _parse_suggestions,
}
_SUGGESTION_KEYS: dict[str, ValueParser] = {
    "hosts": _GRANT_KEYS["hosts"],
    "read": _GRANT_KEYS["read"],
    "write": _GRANT_KEYS["write"],
}
_DENY_KEYS: dict[str, ValueParser] = {
    **_ACCESS_KEYS,
    "write": _list_of(values.path),  # Unlike a grant, it may hold a wildcard or cover the home folder.
    "packages": _list_of(values.selector),
}
_FETCH_KEYS: dict[str, ValueParser] = {
    "hosts": _list_of(values.host),
    "sources": _list_of(values.source),
    "code": _list_of(values.manager_code),
}
_LIMIT_KEYS: dict[str, ValueParser] = {
    "time": _positive(values.duration),
    "linger": values.duration,
    "processes": _positive(values.count),
    "memory": _positive(values.size),
    "disk": _positive(values.size),
    "output": _positive(values.size),
    "events": _positive(values.count),
}
_WEBHOOK_KEYS: dict[str, ValueParser] = {
    "url": values.webhook_url,
    "secret": values.webhook_secret,
    "secret_env": values.variable,
}
_SETTING_KEYS: dict[str, ValueParser] = {
    "cooldown": values.duration,
    "cooldown_locked": _choice_of(("scripts", "all")),
    "unknown_age": _choice_of(("warn", "hold")),
    "probe_imports": values.flag,
    "cache_size": values.size,
}
_TOP_LEVEL_KEYS: dict[str, ValueParser] = {
    "version": _check_version,
    "profile": _choice_of(PROFILES),
    "packages": _parse_packages,
    "project": _parse_grants,
    "deny": _parse_deny,
    "fetch": _parse_fetch,
    "limits": _parse_limits,
    **_SETTING_KEYS,
}
