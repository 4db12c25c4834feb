"""What a script's result depends on, for the script cache.

The key holds what is known before the script runs. The inputs are what its trace then shows it looking at.
"""

import hashlib
import json
import os
import re
import stat
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Self

from safeinstall import __version__
from safeinstall.core.stage.tree import describe, is_folder, status_of
from safeinstall.files import is_within
from safeinstall.install.context import Context
from safeinstall.install.script_types import Request
from safeinstall.policy.knowledge import matches
from safeinstall.rules.facts import ScriptFacts
from safeinstall.trace.events import Event

# How npm was asked, such as `ci` or `install --offline`, seldom matters to a script. Each of these counts only
# if the script's command or a file that it read names it.
_INCIDENTAL = (
    "npm_command", "npm_package_resolved", "npm_package_integrity", "npm_config_audit", "npm_config_fund",
    "npm_config_offline", "npm_config_prefer_o*", "npm_config_save*", "npm_config_progress", "npm_config_color",
    "npm_config_loglevel", "npm_config_foreground_scripts", "npm_config_json", "COLOR",
)  # fmt: skip
_NPM_VARIABLE = re.compile(rb"npm_\w+")
_MOST_REMEMBERED = 16 << 20  # Bytes, roughly, of what one script looked at.
_OVERHEAD = 200  # Of remembering one path.
_LARGEST_SEARCHED = 16 << 20
_HOW = {"read": "content", "exec": "program", "list": "names", "stat": "kind"}
_MADE_UP = ("/run/", "/sys/", "/etc/")  # What a sandbox has there is not the host's.


class Dependence:
    """An input is named by how it was looked at and its path, such as `content /app/package.json`."""

    def __init__(self, context: Context, request: Request, scene: ScriptFacts, env: Mapping[str, str]) -> None:
        self._context = context
        self._request = request
        self._scene = scene
        self._env = env
        self._seen: set[tuple[str, str, str]] = set()  # How, the path, and the call's result.
        self._size = 0
        self.key = hashlib.sha256(json.dumps(self._known_beforehand(), sort_keys=True).encode()).hexdigest()

    @classmethod
    def of(cls, context: Context, request: Request, scene: ScriptFacts, env: Mapping[str, str]) -> Self | None:
        """Only a package that has just been unpacked from a known tarball starts from a known state."""
        packages, folder = context.packages, request.folder
        pinned = folder in packages.nodes and packages.nodes[folder].integrity and not packages.checkout_of(folder)
        pristine = pinned and request.is_unpacked and folder in packages.unpacked
        usable = pristine and context.options.use_cache and not request.is_probe
        return cls(context, request, scene, env) if usable else None

    def _known_beforehand(self) -> dict[str, object]:
        context, request, grants = self._context, self._request, self._scene.grants
        invocation, folder = context.invocation, request.folder
        earlier = [path for path in list(context.touched) if is_within(path, folder)]
        return {
            "tools": [__version__, context.backend.fingerprint(), repr(invocation.node), invocation.version],
            "tarball": [context.packages.nodes[folder].integrity, describe(context.on_host(f"{folder}/package.json"))],
            "earlier scripts": {path: describe(context.on_host(path)) for path in earlier},
            "command": [invocation.settings["script-shell"], request.event, request.command],
            "place": [folder, self._scene.places.git, is_folder(context.on_host(f"{folder}/node_modules"))],
            "user": [os.getuid(), _umask()],
            "environment": {name: value for name, value in self._env.items() if not matches(name, _INCIDENTAL)},
            # These shape the sandbox, or a check that needs the run itself. The rest of the policy judges the trace.
            "policy": [grants.hosts, grants.read, grants.write, grants.ignore, "contents" in grants.trust],
            "limits": repr(context.policy.limits),
        }

    def see(self, events: Iterable[Event]) -> None:
        for event in events:
            if how := _HOW.get(event.op):
                self._remember(how, event.path, event.result)
                if event.target and event.target != event.path:
                    self._remember("route", event.target)
            elif event.op == "link":
                self._remember("content", event.target)

    def _remember(self, how: str, path: str, result: str = "") -> None:
        if self._size <= _MOST_REMEMBERED and (how, path, result) not in self._seen:
            self._seen.add((how, path, result))
            self._size += len(path) + _OVERHEAD

    def inputs(self, changed: Iterable[str], began: int) -> dict[str, str] | None:
        """None if they cannot be pinned down: too many, or changed by another script since `began`."""
        if self._size > _MOST_REMEMBERED:
            return None
        made = set(changed)
        names = _variables_in(self._request.command.encode(errors="replace"))
        for how, path, result in self._seen:
            area = self._scene.area(os.path.normpath(path))
            is_code = how in ("content", "program") and area in ("own", "modules")
            if is_code and result == "ok":
                names |= self._variables_named_by(path)
            if area == "modules" and how != "route" and self._moved_on(how, path, result, began):
                return None
            if self._counts(how, path, area) and path not in made:
                names.add(f"{how} {path}")
        return {name: self.look(name) for name in names}

    @staticmethod
    def _counts(how: str, path: str, area: str) -> bool:
        """The key settles what its own folder held. Its home and /tmp start the same every time."""
        if how == "route":
            return area == "modules"
        if area == "system":
            return not path.startswith(_MADE_UP)
        return area in ("modules", "project", "git") or (area, how) == ("home", "program")

    def _moved_on(self, how: str, path: str, result: str, began: int) -> bool:
        """Scripts run side by side, so another package may no longer be as this script found it."""
        status = status_of(self._context.on_host(path))
        if status is None:
            return result == "ok"
        is_recent = status.st_ctime_ns >= began
        return is_recent and (result == "ENOENT" or how == "names" or not stat.S_ISDIR(status.st_mode))

    def _variables_named_by(self, path: str) -> set[str]:
        host = self._context.on_host(path)
        status = status_of(host)
        if not status or not stat.S_ISREG(status.st_mode) or status.st_size > _LARGEST_SEARCHED:
            return set()
        # node-gyp reads npm's log level, and builds the same whatever it is.
        return set() if "/node-gyp/" in path else _variables_in(Path(host).read_bytes())

    def look(self, name: str) -> str:
        """How an input looks now."""
        how, _, path = name.partition(" ")
        if how == "variable":
            return self._env.get(path, "")
        context, scene = self._context, self._scene
        area = scene.area(os.path.normpath(path))
        try:
            if how == "route":
                return os.path.realpath(context.on_host(path)).removeprefix(context.stage.path(""))
            if area == "modules" or path == f"{scene.places.project}/package.json":
                return _in_full(how, context.on_host(path))
            if area == "git" or scene.is_granted_to_read(path):
                return _in_full(how, path)
            # The toolchain is too large to hash. Of the project's other files, the script was shown no content.
            return _in_outline(path) if area != "project" else _in_full("kind", path)
        except OSError:
            return "unreadable"


def _variables_in(text: bytes) -> set[str]:
    named = {name.decode() for name in _NPM_VARIABLE.findall(text)}
    return {f"variable {name}" for name in named if matches(name, _INCIDENTAL)}


def _in_full(how: str, host: str) -> str:
    status = status_of(host)
    if status and how == "kind" and not stat.S_ISLNK(status.st_mode):
        return f"{status.st_mode:o} {status.st_size if stat.S_ISREG(status.st_mode) else ''}"
    if how == "names" and is_folder(host):
        # npm's own files come and go in a node_modules, as do the old packages that it has set aside.
        by_npm = host.endswith("/node_modules") or os.path.basename(host).startswith("@")
        return "/".join(sorted(name for name in os.listdir(host) if not (by_npm and name.startswith("."))))
    return describe(host)


def _in_outline(path: str) -> str:
    status = status_of(path)
    if status and stat.S_ISREG(status.st_mode):
        return f"{status.st_mode:o} {status.st_size} {status.st_mtime_ns}"
    return describe(path)


def _umask() -> str:
    with open("/proc/self/status") as status:
        return next((line for line in status if line.startswith("Umask")), "")
