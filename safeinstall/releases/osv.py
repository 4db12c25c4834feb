"""OSV's record format, as far as malware in npm packages needs it."""

import functools
from typing import Any, NamedTuple

_BOUNDS = ("introduced", "fixed", "last_affected", "limit")


class Affected(NamedTuple):
    """The versions of one package that a record names."""

    versions: list[str]
    ranges: list[list[list[str]]]  # Each range is a list of [kind of bound, version].

    def covers(self, version: str) -> bool:
        return _plain(version) in self.versions or any(_in_range(version, events) for events in self.ranges)


class Record(NamedTuple):
    id: str
    summary: str
    withdrawn: bool
    packages: dict[str, Affected]


def read_record(data: object) -> Record | None:
    """None unless `data` is a record of malware for npm. Raises ValueError if it is one, but malformed."""
    if not isinstance(data, dict) or not str(data.get("id")).startswith("MAL-"):
        return None
    packages: dict[str, Affected] = {}
    for entry in _items(data, "affected", dict):
        package = entry.get("package")
        if not isinstance(package, dict) or package.get("ecosystem") != "npm":
            continue
        if not isinstance(package.get("name"), str):
            raise ValueError("a package has no name")
        affected = packages.setdefault(package["name"], Affected([], []))
        affected.versions.extend(map(_plain, _items(entry, "versions", str)))
        for span in _items(entry, "ranges", dict):
            if span.get("type") in ("SEMVER", "ECOSYSTEM"):
                events = _items(span, "events", dict)
                affected.ranges.append([[kind, str(e[kind])] for e in events for kind in _BOUNDS if kind in e])
    withdrawn = bool(data.get("withdrawn"))
    if not packages and not withdrawn:
        return None
    return Record(data["id"], str(data.get("summary") or ""), withdrawn, packages)


def _items(parent: dict[str, Any], key: str, kind: type) -> list[Any]:
    items = parent.get(key) or []
    if not isinstance(items, list) or not all(isinstance(item, kind) for item in items):
        raise ValueError(f"`{key}` is malformed")
    return items


def _plain(version: str) -> str:
    return version.strip().lstrip("=v").partition("+")[0]


def _in_range(version: str, events: list[list[str]]) -> bool:
    """The bound nearest below `version` decides. What cannot be compared errs on the side of a match."""
    if events == [["introduced", "0"]]:  # Nearly every record, and it needs no semver library.
        return True
    current = _parse(version)
    if current is None:
        return True
    limits = [_parse(text) for kind, text in events if kind == "limit"]
    if limits and all(limit and current.compare(limit) >= 0 for limit in limits):
        return False

    passed = []  # Each bound at or below the version, with +1 if it opens the range and -1 if it closes it.
    for kind, text in events:
        bound = None if text == "0" else _parse(text)
        if kind == "introduced":
            bound = bound or _parse("0.0.0-0")
        if bound and kind != "limit" and current.compare(bound) >= (1 if kind == "last_affected" else 0):
            passed.append((bound, 1 if kind == "introduced" else -1))
    if not passed:
        return False
    nearest = functools.reduce(lambda a, b: a if a.compare(b) >= 0 else b, (bound for bound, _ in passed))
    steps = {step for bound, step in passed if bound.compare(nearest) == 0}
    # One version may both close a span and open one. The events come in no order, so count them.
    return steps == {1} or (len(steps) == 2 and sum(step for _, step in passed) > 0)


@functools.lru_cache(maxsize=1024)
def _parse(version: str) -> Any:
    import nodesemver

    plain = _plain(version)
    for padding in ("", ".0", ".0.0"):
        try:
            return nodesemver.make_semver(plain + padding, False)
        except ValueError:
            continue
    return None
