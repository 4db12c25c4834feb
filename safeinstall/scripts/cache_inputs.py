"""What a script's result depends on, for the script cache.

The key holds what is known before the script runs. The inputs are what its trace then shows it looking at.
"""

import hashlib
import json
import os
import re
import stat
from collections.abc import Callable, Iterable
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from safeinstall import __version__
from safeinstall.core.access.toolchain import Toolchain
from safeinstall.core.access.tools import GRANTED_FOLDER
from safeinstall.core.sandbox.host import umask
from safeinstall.core.sandbox.system_files import content_mark
from safeinstall.core.tree import describe, is_folder, status_of
from safeinstall.files import is_within
from safeinstall.policy.knowledge import matches
from safeinstall.policy.model import Deny, Grants, Limits
from safeinstall.scripts.planner import PreparedScript
from safeinstall.trace.events import Event

_MOST_REMEMBERED = 16 << 20  # Bytes, roughly, of what one script looked at.
_OVERHEAD = 200  # Of remembering one path.
_LARGEST_SEARCHED = 16 << 20
_ASPECTS = {"read": "content", "exec": "program", "list": "names", "stat": "kind"}
_MADE_UP = ("/run/", "/sys/", "/etc/")  # What a sandbox has there is not the host's.


class _Look(NamedTuple):
    """One thing that a script looked at."""

    aspect: str  # One of _ASPECTS, or `route` for where a path with links in it led.
    path: str
    result: str


class FileLooks:
    """Looks at each file once. So it serves only for as long as no script can change one, bar `in_toolchain`.

    No script can change the toolchain, so those looks may be taken over from `earlier`.
    """

    def __init__(self, earlier: "FileLooks | None" = None) -> None:
        self.in_full = cache(_in_full)
        self.in_toolchain: Callable[[str, str], str] = earlier.in_toolchain if earlier else cache(_in_toolchain)
        self.real_path: Callable[[str], str] = cache(os.path.realpath)
        self.names_in_code = cache(_names_in_file)


class CacheInputs:
    """An input is named by the aspect that was looked at and its path, such as `content /app/package.json`."""

    def __init__(self, prepared: PreparedScript, toolchain: Toolchain, files: FileLooks) -> None:
        self._files = files
        self._prepared = prepared
        self._facts = prepared.facts
        self._on_host = prepared.project.on_host
        self._toolchain = toolchain
        self._settings = toolchain.settings
        self._seen: set[_Look] = set()
        self._size = 0

    def key(self, *, integrity: str, changed_earlier: Iterable[str], limits: Limits) -> str:
        """Return the hash of all that is known before the script runs.

        `changed_earlier` are the paths in its package that earlier scripts changed.
        """
        script, grants = self._prepared.script, self._prepared.grants
        folder = self._on_host(script.folder)
        variables = self._prepared.plan.variables
        known = {
            "tools": [__version__, *self._toolchain.fingerprint],
            "tarball": [integrity, describe(f"{folder}/package.json")],
            "earlier scripts": {path: describe(self._on_host(path)) for path in changed_earlier},
            "command": [script.event, script.command],
            "place": [script.folder, self._facts.places.git, is_folder(f"{folder}/node_modules")],
            "user": [os.getuid(), umask()],
            # An incidental variable counts only if the script's command, or a file that it read, names it.
            "environment": {name: value for name, value in variables.items() if not self._is_incidental(name)},
            "grants": _every_field(grants),
            "deny": _every_field(replace(self._facts.deny, packages=())),  # That list shapes no sandbox.
            "granted paths": self._granted_paths(),
            "visible": [sorted(script.visible.folders), script.visible.links] if script.visible else None,
            "stand-ins": self._stand_ins(),
            "limits": repr(limits),
        }
        return hashlib.sha256(json.dumps(known, sort_keys=True).encode()).hexdigest()

    def _granted_paths(self) -> list[object]:
        """Return where the path grants lead today. A wildcard or a link can change that while the grant stays."""
        project = self._prepared.project
        return [project.granted_reads, project.granted_writes, sorted(project.missing_reads)]

    def _stand_ins(self) -> dict[str, str]:
        """Return what is behind each granted program, and the certificates that come with a host grant."""
        found = {}
        for stand_in in self._prepared.plan.stand_ins:
            if not is_within(stand_in.path, GRANTED_FOLDER):
                continue
            if stand_in.kind == "link":
                found[stand_in.path] = f"{stand_in.origin} {self._files.in_toolchain('program', stand_in.origin)}"
            else:
                found[stand_in.path] = hashlib.sha256(stand_in.content).hexdigest()
        return found

    # While the script runs

    def see(self, events: Iterable[Event]) -> None:
        for event in events:
            aspect = _ASPECTS.get(event.op)
            if aspect:
                self._remember(_Look(aspect, event.path, event.result))
                if event.target and event.target != event.path:
                    self._remember(_Look("route", event.target, ""))
            elif event.op == "link":
                self._remember(_Look("content", event.target, ""))

    def _remember(self, look: _Look) -> None:
        if self._size <= _MOST_REMEMBERED and look not in self._seen:
            self._seen.add(look)
            self._size += len(look.path) + _OVERHEAD

    # Once it has ended

    def inputs(self, changed: Iterable[str], began: int) -> dict[str, str] | None:
        """Return how each input looks. None if there are too many, or another script has changed one since `began`."""
        if self._size > _MOST_REMEMBERED:
            return None
        if not self._prepared.script.is_probe:
            self._files = FileLooks(self._files)
        made = set(changed)
        command = self._prepared.script.command.encode(errors="replace")
        names = self._as_inputs(_names_starting(self._settings.variable_prefix, command))
        for look in self._seen:
            area = self._facts.area(os.path.normpath(look.path))
            is_code = look.aspect in ("content", "program") and area in ("own", "modules")
            if is_code and look.result == "ok":
                names |= self._variables_in_file(look.path)
            if area == "modules" and look.aspect != "route" and self._has_moved_on(look, began):
                return None
            if _counts(look, area) and look.path not in made:
                names.add(f"{look.aspect} {look.path}")
        return {name: self.look(name) for name in names}

    def _has_moved_on(self, look: _Look, began: int) -> bool:
        """Whether another package is no longer as this script found it, as happens when scripts run side by side."""
        status = status_of(self._on_host(look.path))
        if status is None:
            return look.result == "ok"
        if status.st_ctime_ns < began:
            return False
        return look.result == "ENOENT" or look.aspect == "names" or not stat.S_ISDIR(status.st_mode)

    def _variables_in_file(self, path: str) -> set[str]:
        if "/node-gyp/" in path:
            return set()  # It reads the manager's log level, and builds the same whatever that is.
        return self._as_inputs(self._files.names_in_code(self._on_host(path), self._settings.variable_prefix))

    def _as_inputs(self, variables: Iterable[str]) -> set[str]:
        """Return the inputs for those of the manager's variables that are incidental."""
        return {f"variable {name}" for name in variables if self._is_incidental(name)}

    def _is_incidental(self, variable: str) -> bool:
        return matches(variable, self._settings.incidental_variables)

    # Comparing

    def look(self, name: str) -> str:
        """Return how an input looks now."""
        aspect, _, path = name.partition(" ")
        if aspect == "variable":
            return self._prepared.plan.variables.get(path, "")
        try:
            return self._look_at(aspect, path)
        except OSError:
            return "unreadable"

    def _look_at(self, aspect: str, path: str) -> str:
        area = self._facts.area(os.path.normpath(path))
        if aspect == "route" and area == "system":
            return self._files.real_path(path)
        if aspect == "route":
            return self._files.real_path(self._on_host(path)).removeprefix(self._prepared.project.stage_prefix)
        if area == "modules" or path == f"{self._facts.places.project}/package.json":
            return self._files.in_full(aspect, self._on_host(path))
        if area == "git" or self._facts.is_granted_to_read(path):
            return self._files.in_full(aspect, path)
        if area == "project":
            return self._files.in_full("kind", path)  # The script was shown none of its content.
        if any(is_within(path, shown) for shown in self._facts.toolchain):
            return self._files.in_toolchain(aspect, path)
        return _in_outline(aspect, path)  # It is the image's, or hidden from the script, so the host's is not read.


def _every_field(section: Grants | Deny) -> dict[str, object]:
    """Return a part of the policy as JSON can hold it. No field is named, so that a new one is covered too."""
    fields = asdict(section)
    for name, value in fields.items():
        if isinstance(value, frozenset):
            fields[name] = sorted(value)
    return fields


def _counts(look: _Look, area: str) -> bool:
    """Whether it is an input. The key settles what its own folder held, and its home and /tmp always start the same."""
    if area == "system":
        return not look.path.startswith(_MADE_UP)
    if look.aspect == "route":
        return area == "modules"
    if area == "home":
        return look.aspect == "program"
    return area in ("modules", "project", "git")


def _names_starting(prefix: str, text: bytes) -> set[str]:
    return {name.decode() for name in re.findall(re.escape(prefix.encode()) + rb"\w+", text)}


def _names_in_file(on_host: str, prefix: str) -> set[str]:
    status = status_of(on_host)
    if not status or not stat.S_ISREG(status.st_mode) or status.st_size > _LARGEST_SEARCHED:
        return set()
    return _names_starting(prefix, Path(on_host).read_bytes())


def _in_full(aspect: str, on_host: str) -> str:
    status = status_of(on_host)
    if status and aspect == "kind" and not stat.S_ISLNK(status.st_mode):
        size = status.st_size if stat.S_ISREG(status.st_mode) else ""
        return f"{status.st_mode:o} {size}"
    if aspect == "names" and is_folder(on_host):
        return "/".join(sorted(_names_in(on_host)))
    return describe(on_host)


def _names_in(folder: str) -> list[str]:
    names = os.listdir(folder)
    if folder.endswith("/node_modules") or os.path.basename(folder).startswith("@"):
        # The manager's own files come and go there, as do the old packages that it has set aside.
        return [name for name in names if not name.startswith(".")]
    return names


def _in_toolchain(aspect: str, path: str) -> str:
    """Return how a part of the system looks. Its time does not count, since a CI job unpacks its Node anew."""
    if aspect in ("kind", "names"):
        return _in_full(aspect, path)
    return content_mark(path)


def _in_outline(aspect: str, path: str) -> str:
    status = status_of(path)
    if status and stat.S_ISREG(status.st_mode) and aspect != "kind":
        return f"{status.st_mode:o} {status.st_size} {status.st_mtime_ns}"
    return _in_full("kind", path)
