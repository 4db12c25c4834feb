"""A policy's grants, denials and settings one by one, as reports name them."""

from collections.abc import Iterator
from dataclasses import fields
from typing import Any

from safeinstall.policy.findings import PROJECT_KEY
from safeinstall.policy.layers import PolicyLayer
from safeinstall.policy.model import Deny, Grants, LayerName, PolicyGrant

_DURATIONS = ("cooldown", "time", "linger")
_SIZES = ("cache_size", "memory", "disk", "output")
_SECONDS_PER_UNIT = {"d": 86400, "h": 3600, "m": 60}
_BYTES_PER_UNIT = {"TB": 1024**4, "GB": 1024**3, "MB": 1024**2, "KB": 1024}


def grants_in(layer: PolicyLayer, name: LayerName) -> Iterator[PolicyGrant]:
    """Yield each grant of a layer, in the file's order."""
    for entry in layer.packages:
        for kind, value in items_of(entry.grants):
            yield PolicyGrant(name, entry.selector, kind, value)
    for kind, value in items_of(layer.project):
        yield PolicyGrant(name, PROJECT_KEY, kind, value)
    for host in layer.fetch.hosts:
        yield PolicyGrant(name, None, "fetch-host", host)
    for source in layer.fetch.sources:
        yield PolicyGrant(name, None, "fetch-source", source)
    for code in layer.fetch.code:
        yield PolicyGrant(name, None, "manager-code", code)


def items_of(section: Grants | Deny) -> Iterator[tuple[str, str | None]]:
    """Yield each item with its kind, which is spelt as the option of `safeinstall allow`. A flag has no value."""
    for field in fields(section):
        kind = "host" if field.name == "hosts" else field.name
        content = getattr(section, field.name)
        if isinstance(content, bool):
            if content:
                yield kind, None
            continue
        if isinstance(content, frozenset):
            content = sorted(content)
        for value in content:
            yield kind, value


def settings_in(layer: PolicyLayer) -> dict[str, str]:
    """Return each setting and limit that the layer makes, spelt as a policy could."""
    settings = {}
    if layer.profile:
        settings["profile"] = layer.profile
    for key, value in layer.settings.items():
        settings[key] = _spelt(key, value)
    for key, value in layer.limits.items():
        settings[f"limits.{key}"] = _spelt(key, value)
    return settings


def _spelt(key: str, value: Any) -> str:
    if key in _DURATIONS:
        return _with_unit(value, _SECONDS_PER_UNIT, "s")
    if key in _SIZES:
        return _with_unit(value, _BYTES_PER_UNIT, "B")
    return str(value).lower()


def _with_unit(amount: float, units: dict[str, int], smallest: str) -> str:
    """Return an amount in the largest unit that divides it."""
    if amount == 0:
        return "0"
    for unit, size in units.items():
        if amount % size == 0:
            return f"{int(amount // size)}{unit}"
    return f"{amount:.15g}{smallest}"
