"""The keys that a policy file may hold, and one file's worth of policy."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeVar

from safeinstall.policy import values
from safeinstall.policy.model import Deny, Entry, Fetch, Grants
from safeinstall.policy.text import error_at
from safeinstall.policy.values import Invalid

VERSION = 1
PROFILES = ("standard", "strict")

Owner = Literal["profile", "user", "project"]
Parser = Callable[[Any], Any]
_T = TypeVar("_T")


@dataclass(frozen=True, slots=True)
class Layer:
    profile: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)  # Named as in Policy.
    limits: Mapping[str, Any] = field(default_factory=dict)  # Named as in Limits.
    packages: tuple[Entry, ...] = ()
    project: Grants = field(default_factory=Grants)
    deny: Deny = field(default_factory=Deny)
    fetch: Fetch = field(default_factory=Fetch)
    webhook: Mapping[str, str] | None = field(default=None, repr=False)


def parse_text(path: Path, text: str, owner: Owner) -> Layer:
    from safeinstall.policy.document import parse_document

    document = parse_document(path, text)
    try:
        return parse_layer(document.data, owner)
    except Invalid as error:
        places = (error.where[:end] for end in range(len(error.where), -1, -1))
        line = next((document.lines[place] for place in places if place in document.lines), None)
        raise error_at(path, line, error.cause, error.remedy) from None


def parse_layer(data: object, owner: Owner) -> Layer:
    # A newer file's unknown keys would only mislead, so its version is looked at first.
    if isinstance(data, dict) and "version" in data:
        _at("version", _version, data["version"])
    keys = _TOP | {"webhook": _webhook if owner == "user" else _misplaced_webhook}
    if owner == "profile":
        keys["trust_project"] = values.flag
    found = _record(data, keys)
    found.pop("version", None)
    settings = {name: found.pop(name) for name in (*_SETTINGS, "trust_project") if name in found}
    return Layer(settings=settings, **found)


def parse_knowledge(data: object) -> tuple[Entry, ...]:
    """What we ship about popular packages. It has no `hosts` key, so it cannot open the network."""
    keys = {name: _GRANTS[name] for name in ("read", "write", "env", "ignore", "offline")}
    keys["suggest"] = lambda value: Grants(**_record(value, _SUGGESTIONS))

    def entry(selector: str, value: object) -> Entry:
        found = _record(value, keys)
        return Entry(selector, suggest=found.pop("suggest", Grants()), grants=Grants(**found))

    found = _record(data, {"version": _version, "packages": lambda value: _entries(value, entry)})
    return tuple(found.get("packages", ()))


def _at(key: str | int, parse: Callable[..., _T], *arguments: object) -> _T:
    try:
        return parse(*arguments)
    except Invalid as error:
        error.where = (key, *error.where)
        raise


def _mapping(value: object) -> dict[str, object]:
    if value is None or value == []:
        return {}
    if not isinstance(value, dict):
        remedy = "Write `key: value` lines, with a space after each colon and no dash before them."
        raise Invalid(f"expected keys and values, but found {values.describe(value)}.", remedy)
    return value


def _record(value: object, keys: Mapping[str, Parser]) -> dict[str, Any]:
    found = {}
    for key, item in _mapping(value).items():
        if key not in keys:
            raise Invalid(f"unknown key {key!r}.", values.nearest(key, keys), (key,))
        try:
            found[key] = _at(key, keys[key], item)
        except Invalid:
            if item is not None:
                raise
            raise Invalid(f"{key!r} has no value.", "Give it one, or remove the line.", (key,)) from None
    return found


def _list_of(parse: Callable[[object], str]) -> Callable[[object], tuple[str, ...]]:
    def parse_list(value: object) -> tuple[str, ...]:
        if isinstance(value, str) and re.search(r",\s|\s-\s", value):
            raise Invalid("this looks like several values in one.", "Write a list: [first, second].")
        items = value if isinstance(value, list) else [] if value is None else [value]
        return tuple(dict.fromkeys(_at(index, parse, item) for index, item in enumerate(items)))

    return parse_list


def _choice(choices: Collection[str]) -> Parser:
    return lambda value: values.one_of(value, choices)


def _positive(parse: Callable[[object], float]) -> Parser:
    def parse_limit(value: object) -> float:
        if (amount := parse(value)) <= 0:
            raise Invalid("a limit cannot be zero or switched off.", "Raise it instead.")
        return amount

    return parse_limit


def _version(value: object) -> None:
    number = str(value).strip().removesuffix(".0")
    if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", number) and float(number) > VERSION:
        raise Invalid(f"version {number} is newer than this safeinstall reads.", "Upgrade safeinstall.")
    if number != str(VERSION):
        raise Invalid(f"{value!r} is not a version of this format.", f"Write `version: {VERSION}`.")


def _exemption(value: object) -> None:
    if value is True or values.duration(value):
        raise Invalid("a package has no cooldown of its own.", "Write `trust: [cooldown]` to exempt it.")


def _grants(value: object) -> Grants:
    found = _record(value, _GRANTS)
    trust = set(found.pop("trust", ()))
    if "cooldown" in found:
        del found["cooldown"]
        trust.add("cooldown")
    return Grants(**found, trust=frozenset(trust))


def _entries(value: object, parse: Callable[[str, object], Entry]) -> tuple[Entry, ...]:
    return tuple(_at(key, parse, _at(key, values.selector, key), item) for key, item in _mapping(value).items())


def _webhook(value: object) -> dict[str, str] | None:
    found = _record(value, {"url": _url, "secret": _secret, "secret_env": values.variable})
    if found and set(found) not in ({"url", "secret"}, {"url", "secret_env"}):
        raise Invalid("the webhook is incomplete.", "Give it `url`, and one of `secret` and `secret_env`.")
    return found or None


# Neither of these two repeats the value, which may be secret.
def _url(value: object) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"(?i)https?://(?![/:?#])[!-~]+", value.strip()):
        raise Invalid("the webhook's url is not a web address.", "Write it as https://example.org/path.")
    return value.strip()


def _secret(value: object) -> str:
    if not isinstance(value, str) or not value:
        raise Invalid("the webhook's secret is not text.", "Put it in quotes.")
    return value


def _misplaced_webhook(_: object) -> None:
    remedy = "Move it to policy.yaml in $XDG_CONFIG_HOME/safeinstall (usually ~/.config/safeinstall)."
    raise Invalid("a webhook can be set only in your own policy.", remedy)


_ACCESS: dict[str, Parser] = {
    "hosts": _list_of(values.host),
    "read": _list_of(values.path),
    "write": _list_of(values.writable),
    "exec": _list_of(values.program),
    "env": _list_of(values.variable),
}
_SUGGESTIONS = {name: _ACCESS[name] for name in ("hosts", "read", "write")}
_GRANTS: dict[str, Parser] = _ACCESS | {
    "offline": values.flag,
    "skip": values.flag,
    "ignore": _list_of(values.path),
    "trust": _list_of(values.check),
    "cooldown": _exemption,
}
_DENY = _ACCESS | {"write": _list_of(values.path), "packages": _list_of(values.selector)}
_FETCH: dict[str, Parser] = {"hosts": _list_of(values.host), "sources": _list_of(values.source)}
_LIMITS: dict[str, Parser] = {
    "time": _positive(values.duration),
    "linger": values.duration,
    "processes": _positive(values.count),
    "memory": _positive(values.size),
    "disk": _positive(values.size),
    "output": _positive(values.size),
    "events": _positive(values.count),
}
_SETTINGS: dict[str, Parser] = {
    "cooldown": values.duration,
    "cooldown_locked": _choice(("scripts", "all")),
    "unknown_age": _choice(("warn", "hold")),
    "probe_imports": values.flag,
    "cache_size": values.size,
}
_TOP: dict[str, Parser] = {
    "version": _version,
    "profile": _choice(PROFILES),
    "packages": lambda value: _entries(value, lambda selector, item: Entry(selector, _grants(item))),
    "project": _grants,
    "deny": lambda value: Deny(**_record(value, _DENY)),
    "fetch": lambda value: Fetch(**_record(value, _FETCH)),
    "limits": lambda value: _record(value, _LIMITS),
    **_SETTINGS,
}
