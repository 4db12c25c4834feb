"""What the machine's policy fixes, and how a later layer is kept from loosening that."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from safeinstall.policy.items import grants_in, settings_in
from safeinstall.policy.layers import PolicyLayer, is_no_looser
from safeinstall.policy.model import Grants, LayerName, TrustCheck


@dataclass(frozen=True)
class MachineFloor:
    """The settings, limits and denials that no later layer may go below."""

    fixed: PolicyLayer

    @property
    def closed_checks(self) -> frozenset[TrustCheck]:
        """The checks from which only the machine's policy can exempt a package."""
        checks: set[TrustCheck] = set()
        if self.fixed.settings.get("cooldown"):
            checks.add("cooldown")
        if self.fixed.settings.get("probe_imports"):
            checks.add("imports")
        return frozenset(checks)

    def enforced_on(self, layer: PolicyLayer) -> PolicyLayer:
        """Return a later layer without what would loosen the floor. Its grants stay, since `deny` beats them."""
        settings = {}
        for key, value in layer.settings.items():
            if self._permits(key, value):
                settings[key] = value
        limits = {}
        for key, value in layer.limits.items():
            if value <= self.fixed.limits.get(key, value):
                limits[key] = value
        packages = []
        for entry in layer.packages:
            packages.append(replace(entry, grants=self._without_exemptions(entry.grants)))
        profile = layer.profile
        if self.fixed.profile == "strict" and profile != "strict":
            profile = None
        project = self._without_exemptions(layer.project)
        return replace(
            layer, profile=profile, settings=settings, limits=limits, packages=tuple(packages), project=project
        )

    def attempts_in(self, layer: PolicyLayer, name: LayerName) -> Iterator[str]:
        """Yield a few words for each thing in a later layer that the floor makes void."""
        kept = settings_in(self.enforced_on(layer))
        fixed = settings_in(self.fixed)
        for key, value in settings_in(layer).items():
            if key not in kept:
                yield f"{key} {value} (the machine's is {fixed[key]})"
        closed = self.closed_checks
        for grant in grants_in(layer, name):
            if grant.kind == "trust" and grant.value in closed:
                yield f"{grant.item} for {grant.holder}"
            elif grant.value and self.fixed.deny.voids(grant.kind, grant.value):
                yield f"{grant.item} for {grant.holder} (the machine denies it)"

    def _permits(self, setting: str, value: Any) -> bool:
        if setting not in self.fixed.settings:
            return True
        if setting == "cache_size":
            return bool(value <= self.fixed.settings[setting])
        return is_no_looser(setting, value, self.fixed.settings[setting])

    def _without_exemptions(self, grants: Grants) -> Grants:
        if not grants.trust:
            return grants
        return replace(grants, trust=grants.trust - self.closed_checks)


def floor_of(machine: PolicyLayer, *, standard: PolicyLayer, strict: PolicyLayer | None) -> MachineFloor:
    """Return what the machine's layer fixes. `strict` is that profile, if the machine's layer names it."""
    settings = dict(machine.settings)
    if strict:
        settings = {**strict.settings, **settings}
    if settings.get("cooldown_locked") == "all" or settings.get("unknown_age") == "hold":
        # With the cooldown off, these two would check nothing.
        settings.setdefault("cooldown", standard.settings["cooldown"])
    return MachineFloor(replace(machine, settings=settings))
