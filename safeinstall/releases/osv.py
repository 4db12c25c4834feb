"""OSV's record format, as far as malware in npm packages needs it."""

import functools
from typing import Any, NamedTuple

ECOSYSTEM = "npm"  # OSV's name for the registry's packages, whichever manager installs them.

_BOUND_KINDS = ("introduced", "fixed", "last_affected", "limit")
_RANGES_OF_VERSIONS = ("SEMVER", "ECOSYSTEM")  # The other type of range is of git commits.
_LOWEST_VERSION = "0.0.0-0"

VersionRange = list[list[str]]  # Each item is [kind of bound, version], as the index stores it.
_SemVer = Any  # nodesemver has no types.


class Affected(NamedTuple):
    """The versions of one package that a record names."""

    versions: list[str]
    ranges: list[VersionRange]

    def covers(self, version: str) -> bool:
        if _plain_version(version) in self.versions:
            return True
        return any(_in_range(version, bounds) for bounds in self.ranges)


class Advisory(NamedTuple):
    """One of OSV's records of malware."""

    id: str
    summary: str
    withdrawn: bool
    packages: dict[str, Affected]  # By name.


class _Boundary(NamedTuple):
    """A version at which a span of affected versions opens or closes."""

    version: _SemVer
    opens: bool


def read_record(data: object) -> Advisory | None:
    """Return the advisory in `data`, or None unless it is a record of malware in our ecosystem.

    Raises ValueError if it is one, but malformed.
    """
    if not isinstance(data, dict) or not str(data.get("id")).startswith("MAL-"):
        return None
    packages = _affected_packages(data)
    withdrawn = bool(data.get("withdrawn"))
    if not packages and not withdrawn:
        return None
    summary = str(data.get("summary") or "")
    return Advisory(data["id"], summary, withdrawn, packages)


def _affected_packages(record: dict[str, Any]) -> dict[str, Affected]:
    packages: dict[str, Affected] = {}
    for entry in _list_at(record, "affected", dict):
        package = entry.get("package")
        if not isinstance(package, dict) or package.get("ecosystem") != ECOSYSTEM:
            continue
        if not isinstance(package.get("name"), str):
            raise ValueError("a package has no name")
        affected = packages.setdefault(package["name"], Affected([], []))
        for version in _list_at(entry, "versions", str):
            affected.versions.append(_plain_version(version))
        for osv_range in _list_at(entry, "ranges", dict):
            if osv_range.get("type") in _RANGES_OF_VERSIONS:
                affected.ranges.append(_bounds_of(osv_range))
    return packages


def _bounds_of(osv_range: dict[str, Any]) -> VersionRange:
    bounds = []
    for event in _list_at(osv_range, "events", dict):
        for kind in _BOUND_KINDS:
            if kind in event:
                bounds.append([kind, str(event[kind])])
    return bounds


def _list_at(parent: dict[str, Any], key: str, item_type: type) -> list[Any]:
    """Return the list under `key`, which may be absent. Raises ValueError unless it holds only `item_type`."""
    items = parent.get(key) or []
    if not isinstance(items, list) or not all(isinstance(item, item_type) for item in items):
        raise ValueError(f"`{key}` is malformed")
    return items


def _plain_version(version: str) -> str:
    """Return the version without a leading `v` or `=`, and without build metadata."""
    without_prefix = version.strip().lstrip("=v")
    return without_prefix.partition("+")[0]


def _in_range(version: str, bounds: VersionRange) -> bool:
    """Whether the range covers `version`.

    The bound nearest below the version decides. What cannot be compared errs on the side of a match.
    """
    if bounds == [["introduced", "0"]]:  # Nearly every record, and it needs no semver library.
        return True
    current = _parse_version(version)
    if current is None:
        return True
    if _is_past_every_limit(current, bounds):
        return False
    passed = _boundaries_passed(current, bounds)
    if not passed:
        return False

    nearest = _highest(passed)
    if _count_opening(nearest) == 0:
        return False
    if _count_opening(nearest) == len(nearest):
        return True
    # One version may both close a span and open one. The bounds come in no order, so count them.
    opened = _count_opening(passed)
    closed = len(passed) - opened
    return opened > closed


def _is_past_every_limit(current: _SemVer, bounds: VersionRange) -> bool:
    """Whether the range has limits, and `current` is at or above all of them."""
    has_limit = False
    for kind, text in bounds:
        if kind != "limit":
            continue
        has_limit = True
        limit = _parse_version(text)
        if limit is None or current.compare(limit) < 0:
            return False
    return has_limit


def _boundaries_passed(current: _SemVer, bounds: VersionRange) -> list[_Boundary]:
    """Return the boundaries that have taken effect by `current`."""
    passed = []
    for kind, text in bounds:
        version = _version_of_bound(kind, text)
        if version is None or kind == "limit":
            continue
        order = current.compare(version)
        if order == 0 and kind == "last_affected":  # That version is itself still inside the span.
            continue
        if order >= 0:
            passed.append(_Boundary(version, opens=kind == "introduced"))
    return passed


def _version_of_bound(kind: str, text: str) -> _SemVer | None:
    """Return where a bound lies. If it is "0" or unreadable, a span opens at the very start, and never closes."""
    version = None if text == "0" else _parse_version(text)
    if version is None and kind == "introduced":
        return _parse_version(_LOWEST_VERSION)
    return version


def _highest(boundaries: list[_Boundary]) -> list[_Boundary]:
    """Return the boundaries that share the highest version."""
    highest = boundaries[:1]
    for boundary in boundaries[1:]:
        order = boundary.version.compare(highest[0].version)
        if order > 0:
            highest = [boundary]
        elif order == 0:
            highest.append(boundary)
    return highest


def _count_opening(boundaries: list[_Boundary]) -> int:
    return sum(boundary.opens for boundary in boundaries)


@functools.lru_cache(maxsize=1024)
def _parse_version(version: str) -> _SemVer | None:
    """Return a version that can be compared, or None if it is unreadable. `1` and `1.2` are padded with zeros."""
    import nodesemver

    plain = _plain_version(version)
    for padding in ("", ".0", ".0.0"):
        try:
            return nodesemver.make_semver(plain + padding, loose=False)
        except ValueError:
            continue
    return None
