"""One file's worth of policy, and how several of them combine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from safeinstall.policy.model import Deny, Fetch, Grants, PackageEntry, merged


@dataclass(frozen=True, slots=True)
class PolicyLayer:
    """What one file says: a profile, or the machine's, the user's or the project's policy."""

    profile: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)  # Named as in Policy.
    limits: Mapping[str, Any] = field(default_factory=dict)  # Named as in Limits.
    packages: tuple[PackageEntry, ...] = ()
    project: Grants = field(default_factory=Grants)
    deny: Deny = field(default_factory=Deny)
    fetch: Fetch = field(default_factory=Fetch)
    webhook: Mapping[str, str] | None = field(default=None, repr=False)


def combine(layers: Sequence[PolicyLayer]) -> PolicyLayer:
    """Return the layers as one, in which a later setting wins and lists only grow."""
    combined = PolicyLayer()
    for layer in layers:
        combined = PolicyLayer(
            settings={**combined.settings, **layer.settings},
            limits={**combined.limits, **layer.limits},
            packages=combined.packages + layer.packages,
            project=merged(combined.project, layer.project),
            deny=merged(combined.deny, layer.deny),
            fetch=merged(combined.fetch, layer.fetch),
        )
    return combined


def without_loosening(layer: PolicyLayer, earlier: PolicyLayer) -> PolicyLayer:
    """Return `layer` without anything that would allow more than `earlier` does."""
    settings = {}
    for key, value in layer.settings.items():
        if is_no_looser(key, value, earlier.settings[key]):
            settings[key] = value
    limits = {}
    for key, value in layer.limits.items():
        if value <= earlier.limits[key]:
            limits[key] = value
    packages = []
    for entry in layer.packages:
        packages.append(replace(entry, grants=Grants(skip=entry.grants.skip)))
    return PolicyLayer(
        settings=settings,
        limits=limits,
        packages=tuple(packages),
        project=Grants(skip=layer.project.skip),
        deny=layer.deny,
    )


def dropped_keys(layer: PolicyLayer, kept: PolicyLayer) -> list[str]:
    """Return the keys of `layer` that `without_loosening` changed or left out of `kept`."""
    keys = []
    for key in layer.settings:
        if key not in kept.settings:
            keys.append(key)
    for key in layer.limits:
        if key not in kept.limits:
            keys.append(f"limits.{key}")
    for entry, kept_entry in zip(layer.packages, kept.packages, strict=True):
        if entry != kept_entry:
            keys.append(f"packages.{entry.selector}")
    if layer.project != kept.project:
        keys.append("project")
    if layer.fetch != kept.fetch:
        keys.append("fetch")
    return keys


def is_no_looser(setting: str, new: Any, old: Any) -> bool:
    """Whether changing `setting` from `old` to `new` leaves the policy at least as strict."""
    if setting == "cooldown":
        return bool(new >= old)
    if setting == "cooldown_locked":
        return new in (old, "all")
    if setting == "unknown_age":
        return new in (old, "hold")
    if setting == "probe_imports":
        return new in (old, True)
    # That leaves `cache_size`. The cache is the user's, shared by all projects.
    return bool(new == old)
