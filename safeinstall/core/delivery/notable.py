"""The changes by a script that a user must hear of: to manifests, lockfiles, git's hooks and files that git tracks."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from safeinstall.core.delivery.guarded import delivery_lists
from safeinstall.core.manifest import MANIFEST, read_json, table
from safeinstall.policy.places import Places

if TYPE_CHECKING:
    from safeinstall.core.delivery.destinations import Destinations
    from safeinstall.core.delivery.routes import Arrival

NotableKind = Literal["scripts", "lockfile", "manifest", "tracked", "hook", "hooks-path"]
GRAVEST_FIRST: tuple[NotableKind, ...] = ("scripts", "lockfile", "manifest", "tracked", "hook", "hooks-path")


@dataclass(frozen=True, slots=True)
class NotableChange:
    """One file that a script has left different from the user's."""

    path: str  # Relative to the project or `~/`.
    kind: NotableKind  # `scripts` is a manifest whose scripts differ.
    how: Literal["added", "changed", "removed"]
    scripts: tuple[str, ...] = ()  # The names of those that differ. For `hooks-path`, the hooks that now run.


def notable_among(arrivals: Iterable[Arrival], destinations: Destinations, places: Places) -> list[NotableChange]:
    """Return the notable ones, gravest first."""
    notable = []
    for arrival in arrivals:
        kind = _kind_of(arrival.real, destinations)
        if kind and not arrival.is_only_folder() and arrival.is_change():
            notable.append(_describe(arrival, kind, places.short(arrival.real)))
    return sorted(notable, key=lambda change: GRAVEST_FIRST.index(change.kind))


def _kind_of(real: str, destinations: Destinations) -> NotableKind | None:
    is_tracked = destinations.in_use.is_tracked(real)
    for alias in destinations.in_use.links.aliases_of(real):
        is_manifest = os.path.basename(alias.path) == MANIFEST
        if not is_manifest and not delivery_lists().lockfiles.has_file(alias.path):
            continue
        if is_tracked or destinations.trees.is_source(alias.path):
            return "manifest" if is_manifest else "lockfile"
    if is_tracked:
        return "tracked"
    return "hook" if destinations.is_hook(real) else None


def _describe(arrival: Arrival, kind: NotableKind, short: str) -> NotableChange:
    if arrival.staged is None:
        return NotableChange(short, kind, "removed")
    how: Literal["added", "changed"] = "changed" if os.path.lexists(arrival.real) else "added"
    scripts = _differing_scripts(arrival.real, arrival.staged) if kind == "manifest" else ()
    return NotableChange(short, "scripts" if scripts else kind, how, scripts)


def _differing_scripts(real: str, staged: str) -> tuple[str, ...]:
    """Return the names of the scripts that one manifest has and the other has not, or has otherwise."""
    before = table(read_json(real), "scripts")
    after = table(read_json(staged, follow=False), "scripts")
    return tuple(sorted(name for name in {*before, *after} if before.get(name) != after.get(name)))
