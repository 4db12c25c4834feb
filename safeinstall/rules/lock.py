"""The behaviour lock: what each package's scripts were seen to do, and what is new since."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from safeinstall.core.redactor import scrub
from safeinstall.policy.findings import Finding, Package
from safeinstall.policy.text import decode, error_at, read_bytes
from safeinstall.rules.behaviour import Behaviour

FILE_NAME = "safeinstall.lock"
VERSION = 1
RULE = "new-behaviour"

_KINDS = {"commands": "command", "programs": "program", "hosts": "host", "reads": "read", "writes": "write"}
_SHOWN = 8
_RESTORE = "Restore it from version control, or delete it and run `safeinstall lock`."


@dataclass(frozen=True, slots=True)
class LockedScript:
    """One lifecycle script, over all installed versions of its package."""

    commands: tuple[str, ...] = ()
    programs: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class BehaviourLock:
    packages: Mapping[str, Mapping[str, LockedScript]]  # By Package.key, then by event.

    def check(self, package: Package, event: str, command: str, behaviour: Behaviour) -> Finding | None:
        events = self.packages.get(package.key, {})
        locked = events.get(event, LockedScript())
        seen = _seen(package, command, behaviour)
        added = [
            f"+ {label} {item}"
            for kind, label in _KINDS.items()
            for item in sorted(set(getattr(seen, kind)) - set(getattr(locked, kind)))
        ]
        if event not in events:
            what = f"has a new {event} script" if events else "has a script, and had none"
            added.insert(0, f"+ script {event}")
        elif added:
            what = "did something new"
        else:
            return None
        diff = ", ".join(added[:_SHOWN]) + (f" and {len(added) - _SHOWN} more" if added[_SHOWN:] else "")
        return Finding(
            rule=RULE,
            action="hold",
            message=f"{what} since {FILE_NAME} was written: {diff}",
            package=package,
            event=event,
            command=command,
            remedy=f"If that is expected, run `safeinstall lock --accept` and review the change to {FILE_NAME}.",
        )


def _seen(package: Package, command: str, behaviour: Behaviour) -> LockedScript:
    """The lock is committed, so holds no login. It outlasts upgrades, so holds no version."""
    command = command.replace(package.version, "<version>") if "." in package.version else command
    return LockedScript(commands=(scrub(command),), **asdict(behaviour))


def lock_of(scripts: Iterable[tuple[Package, str, str, Behaviour]], base: BehaviourLock | None = None) -> BehaviourLock:
    """From each script's package, event, command and behaviour, added to what `base` has."""
    packages = {key: dict(events) for key, events in base.packages.items()} if base else {}
    for package, event, command, behaviour in scripts:
        events = packages.setdefault(package.key, {})
        seen = asdict(_seen(package, command, behaviour))
        before = asdict(events.get(event, LockedScript()))
        events[event] = _script({name: (*items, *seen[name]) for name, items in before.items()})
    return BehaviourLock(packages)


def _script(lists: Mapping[str, Iterable[str]]) -> LockedScript:
    return LockedScript(**{name: tuple(sorted(set(items))) for name, items in lists.items()})


def render_lock(lock: BehaviourLock) -> bytes:
    """JSON with one item to a line. It is ASCII, so a package's text cannot disguise itself in a diff."""
    packages = {
        key: {
            event: {name: items for name, items in asdict(script).items() if items}
            for event, script in sorted(events.items())
        }
        for key, events in sorted(lock.packages.items())
    }
    return (json.dumps({"version": VERSION, "packages": packages}, indent=2) + "\n").encode()


def read_lock(path: Path) -> BehaviourLock | None:
    """None if there is no such file. An empty one is damaged: it must not switch the lock off."""
    if (raw := read_bytes(path)) is None:
        return None
    try:
        data = _object(json.loads(decode(path, raw), object_pairs_hook=_without_repeats), "the lock")
        version = data.get("version")
        if isinstance(version, int) and version > VERSION:
            cause = f"version {version} is newer than this safeinstall reads."
            raise error_at(path, None, cause, "Upgrade safeinstall.")
        if version != VERSION or set(data) != {"version", "packages"}:
            raise ValueError(f'expected just "version": {VERSION} and "packages"')
        packages = _object(data["packages"], '"packages"')
        return BehaviourLock({key: _events(key, events) for key, events in packages.items()})
    except json.JSONDecodeError as error:
        raise error_at(path, error.lineno, f"this is not valid JSON ({error.msg}).", _RESTORE) from None
    except (ValueError, RecursionError) as error:
        raise error_at(path, None, f"this is damaged: {error}.", _RESTORE) from None


def _events(key: str, value: object) -> dict[str, LockedScript]:
    names = [field.name for field in fields(LockedScript)]
    events = {}
    for event, script in _object(value, repr(key)).items():
        where = f"{event!r} of {key!r}"
        lists = {}
        for name, items in _object(script, where).items():
            if name not in names:
                raise ValueError(f"{where} has the unknown key {name!r}")
            if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
                raise ValueError(f"{name!r} in {where} is not a list of strings")
            lists[name] = items
        events[event] = _script(lists)
    return events


def _object(value: object, what: str) -> dict[str, object]:
    if not isinstance(value, dict):
        raise ValueError(f"{what} is not an object")
    return value


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    found: dict[str, object] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"{key!r} appears twice")
        found[key] = value
    return found
