"""The behaviour lock: what each package's scripts were seen to do, and what is new since."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from safeinstall.core.delivery.guarded import HUSKY_FOLDER
from safeinstall.core.redactor import scrub
from safeinstall.dirs import BEHAVIOUR_LOCK
from safeinstall.policy.findings import Finding, Package
from safeinstall.policy.model import PolicyChange
from safeinstall.policy.text import decode, error_at, read_bytes
from safeinstall.rules.behaviour import Behaviour

FILE_NAME = BEHAVIOUR_LOCK
VERSION = 2  # Version 1 has the same fields. Its lists leave out the programs under a build, and each hook's name.
RULE = "new-behaviour"
MOST_MEGABYTES = 16  # A script takes a few hundred bytes.

# Each list of a LockedScript, and what a message calls one of its items.
_LABELS = {"commands": "command", "programs": "program", "hosts": "host", "reads": "read", "writes": "write"}
_MOST_SHOWN = 8
_RESTORE = "Restore it from version control, or delete it and run `safeinstall lock`."


@dataclass(frozen=True, slots=True)
class LockedScript:
    """What one lifecycle script did, over all installed versions of its package."""

    commands: tuple[str, ...] = ()
    programs: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    partial: bool = False  # It comes from a lock of version 1, and has not been locked or accepted since.

    def lists(self) -> dict[str, tuple[str, ...]]:
        return {field: getattr(self, field) for field in _LABELS}


@dataclass(frozen=True, slots=True)
class BehaviourLock:
    """The content of a safeinstall.lock."""

    packages: Mapping[str, Mapping[str, LockedScript]]  # By Package.key, then by event.

    def check(self, package: Package, event: str, command: str, behaviour: Behaviour) -> Finding | None:
        """Return a hold if the script is new, or did something that the lock does not list."""
        scripts = self.packages.get(package.key, {})
        locked = _with_standard_names(scripts.get(event, LockedScript()), behaviour)
        if locked.partial:
            behaviour = _as_version_1_saw_it(behaviour)
        if event in scripts:
            writes = set(behaviour.writes) - set(_unlisted_husky_files(package, locked, behaviour))
            behaviour = replace(behaviour, writes=_sorted_once(writes))
        additions = _additions(locked, _as_locked(package, command, behaviour))
        if event not in scripts:
            what = f"has a new {event} script" if scripts else "has a script, and had none"
            additions.insert(0, f"+ script {event}")
        elif additions:
            what = "did something new"
        else:
            return None
        return Finding(
            rule=RULE,
            action="hold",
            message=f"{what} since {FILE_NAME} was written: {_first_few(additions)}",
            package=package,
            event=event,
            command=command,
            remedy=f"If that is expected, run `safeinstall lock --accept` and review the change to {FILE_NAME}.",
        )

    def unchecked(self, package: Package, event: str, behaviour: Behaviour) -> Finding | None:
        """Return a warning if the script did things of which its older entry cannot say whether they are new."""
        locked = self.packages.get(package.key, {}).get(event, LockedScript())
        unlisted = LockedScript(writes=_unlisted_husky_files(package, locked, behaviour))
        if locked.partial:
            unlisted = LockedScript(programs=behaviour.indirect_programs, writes=behaviour.hooks + unlisted.writes)
        unknown = _additions(locked, unlisted)
        if not locked.commands or not unknown:
            return None
        message = f"did what {FILE_NAME} is too old to list: {_first_few(unknown)}"
        remedy = f"Run `safeinstall lock`, and review the change to {FILE_NAME}."
        return Finding("old-lock", "warn", message, package, event, remedy=remedy)


def _with_standard_names(locked: LockedScript, behaviour: Behaviour) -> LockedScript:
    """Return the entry with `node` added, if it lists the `node-22` that this machine's `node` is."""
    programs = list(locked.programs)
    for names in behaviour.local_names:
        standard, _, local = names.partition("/")
        if local in locked.programs:
            programs.append(standard)
    return replace(locked, programs=_sorted_once(programs))


def _unlisted_husky_files(package: Package, locked: LockedScript, behaviour: Behaviour) -> tuple[str, ...]:
    """Return what the project's script wrote in `.husky/_`, if its entry is from before locks listed that."""

    def is_huskys(path: str) -> bool:
        return f"{HUSKY_FOLDER}/" in f"/{path}/"

    if package.source != "project" or any(map(is_huskys, locked.writes)):
        return ()
    return tuple(filter(is_huskys, behaviour.writes))


def _as_version_1_saw_it(behaviour: Behaviour) -> Behaviour:
    programs = set(behaviour.programs) - set(behaviour.indirect_programs)
    writes = set(behaviour.writes) - set(behaviour.hooks)
    return replace(behaviour, programs=_sorted_once(programs), writes=_sorted_once(writes))


def _as_locked(package: Package, command: str, behaviour: Behaviour) -> LockedScript:
    """Return one run of a script as the lock would list it.

    The lock is committed, so holds no login. It outlasts upgrades, so holds no version.
    """
    if "." in package.version:
        command = command.replace(package.version, "<version>")
    return LockedScript((scrub(command),), behaviour.programs, behaviour.hosts, behaviour.reads, behaviour.writes)


def _additions(locked: LockedScript, seen: LockedScript) -> list[str]:
    """Return a line such as `+ host example.org` for each item that was seen and is not locked."""
    return [f"+ {label} {item}" for label, item in _new_items(locked, seen)]


def _new_items(locked: LockedScript, seen: LockedScript) -> Iterator[tuple[str, str]]:
    """Yield the label and the text of each item that only `seen` lists."""
    known = locked.lists()
    for field, items in seen.lists().items():
        for item in sorted(set(items) - set(known[field])):
            yield _LABELS[field], item


def _first_few(lines: list[str]) -> str:
    shown = ", ".join(lines[:_MOST_SHOWN])
    if len(lines) <= _MOST_SHOWN:
        return shown
    return f"{shown} and {len(lines) - _MOST_SHOWN} more"


# Comparing


def lock_changes(before: BehaviourLock | None, after: BehaviourLock | None) -> Iterator[PolicyChange]:
    """Yield what `after` lets pass and `before` does not, or that only one of them is there."""
    if before is None and after is None:
        return
    if before is None or after is None:
        yield PolicyChange("lock", "added" if before is None else "removed", None, "file", FILE_NAME)
        return
    for key, scripts in sorted(after.packages.items()):
        for event, script in sorted(scripts.items()):
            locked = before.packages.get(key, {}).get(event)
            if locked is None:
                yield PolicyChange("lock", "added", key, "script", event)
                locked = LockedScript()
            if script.partial and not locked.partial:
                yield PolicyChange("lock", "added", key, f"{event} partial", None)
            for label, item in _new_items(locked, script):
                yield PolicyChange("lock", "added", key, f"{event} {label}", item)


# Writing


def lock_of(scripts: Iterable[tuple[Package, str, str, Behaviour]], base: BehaviourLock | None = None) -> BehaviourLock:
    """Return a lock that lists all that `base` does, and each script's package, event, command and behaviour."""
    packages = {}
    if base is not None:
        for key, locked_scripts in base.packages.items():
            packages[key] = dict(locked_scripts)
    for package, event, command, behaviour in scripts:
        by_event = packages.setdefault(package.key, {})
        before = by_event.get(event, LockedScript())
        by_event[event] = _merged(before, _as_locked(package, command, behaviour))
    return BehaviourLock(packages)


def _merged(before: LockedScript, seen: LockedScript) -> LockedScript:
    """Return all that either lists. It is not partial, since `seen` is the whole of a run."""
    lists = before.lists()
    for field, items in seen.lists().items():
        lists[field] = _sorted_once(lists[field] + items)
    return LockedScript(**lists, partial=False)


def _sorted_once(items: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(items)))


def render_lock(lock: BehaviourLock) -> bytes:
    """Return the lock as JSON, one item to a line. It is ASCII, so a package's text cannot hide in a diff."""
    packages = {}
    for key, scripts in sorted(lock.packages.items()):
        by_event = {}
        for event, script in sorted(scripts.items()):
            by_event[event] = {field: value for field, value in asdict(script).items() if value}
        packages[key] = by_event
    text = json.dumps({"version": VERSION, "packages": packages}, indent=2)
    return f"{text}\n".encode()


# Reading. The steps below `lock_in` raise ValueError for damage.


def read_lock(path: Path) -> BehaviourLock | None:
    """Return the lock in a file, or None if there is no such file."""
    return lock_in(path, read_bytes(path, megabytes=MOST_MEGABYTES))


def lock_in(path: Path, raw: bytes | None) -> BehaviourLock | None:
    """Return the lock in the content of a file, which is None if there is no such file.

    An empty file is damaged: it must not switch the lock off.
    """
    if raw is None:
        return None
    try:
        data = json.loads(decode(path, raw), object_pairs_hook=_without_repeats)
        return _parse_lock(path, data)
    except json.JSONDecodeError as error:
        raise error_at(path, error.lineno, f"this is not valid JSON ({error.msg}).", _RESTORE) from None
    except (ValueError, RecursionError) as error:
        raise error_at(path, None, f"this is damaged: {error}.", _RESTORE) from None


def _parse_lock(path: Path, data: object) -> BehaviourLock:
    document = _as_object(data, "the lock")
    version = document.get("version")
    if isinstance(version, int) and version > VERSION:
        raise error_at(path, None, f"version {version} is newer than this safeinstall reads.", "Upgrade safeinstall.")
    if version not in (1, VERSION) or set(document) != {"version", "packages"}:
        raise ValueError(f'expected just "version": {VERSION} and "packages"')

    packages = {}
    for key, scripts in _as_object(document["packages"], '"packages"').items():
        by_event = {}
        for event, script in _as_object(scripts, repr(key)).items():
            by_event[event] = _parse_script(script, f"{event!r} of {key!r}", partial=version == 1)
        packages[key] = by_event
    return BehaviourLock(packages)


def _parse_script(data: object, where: str, *, partial: bool) -> LockedScript:
    lists = {}
    for field, items in _as_object(data, where).items():
        if field == "partial" and items is True:
            partial = True
            continue
        if field not in _LABELS:
            raise ValueError(f"{where} has the unknown key {field!r}")
        if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
            raise ValueError(f"{field!r} in {where} is not a list of strings")
        lists[field] = _sorted_once(items)
    return LockedScript(**lists, partial=partial)


def _as_object(value: object, what: str) -> dict[str, object]:
    if not isinstance(value, dict):
        raise ValueError(f"{what} is not an object")
    return value


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """Return a JSON object's members. `json` alone would let the last of two equal keys win."""
    members: dict[str, object] = {}
    for key, value in pairs:
        if key in members:
            raise ValueError(f"{key!r} appears twice")
        members[key] = value
    return members
