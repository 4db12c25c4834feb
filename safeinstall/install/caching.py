"""What a script's result depends on, for the script cache."""

import hashlib
import json
import os
import stat
from collections.abc import Iterable, Mapping
from pathlib import Path

from safeinstall import __version__
from safeinstall.files import is_within
from safeinstall.install.context import Context
from safeinstall.install.script_types import Request
from safeinstall.policy.knowledge import matches
from safeinstall.policy.scene import Scene
from safeinstall.project.tree import describe, is_folder, status_of
from safeinstall.trace.events import Event

# How npm was asked, such as `ci` or `install --offline`, seldom matters to a script. Each of these counts only
# if the script's command or a file that it read names it.
_INCIDENTAL = (
    "npm_command", "npm_package_resolved", "npm_package_integrity", "npm_config_audit", "npm_config_fund",
    "npm_config_offline", "npm_config_prefer_o*", "npm_config_save*", "npm_config_progress", "npm_config_color",
    "npm_config_loglevel", "npm_config_foreground_scripts", "npm_config_json", "COLOR",
)  # fmt: skip
_MOST_INPUTS = 50_000
_LARGEST_SEARCHED = 16 << 20
_HOW = {"read": "content", "exec": "content", "list": "names", "stat": "kind"}


class Dependence:
    """One script's cache key, and the inputs that its trace reveals."""

    def __init__(
        self, context: Context, request: Request, scene: Scene, env: Mapping[str, str], earlier: Iterable[str]
    ) -> None:
        """`earlier` describes what other scripts have done to its folder since it was unpacked."""
        self._context = context
        self._request = request
        self._scene = scene
        self._env = env
        self._seen: set[tuple[str, str]] = set()
        invocation, grants = context.invocation, scene.grants
        parts = [
            __version__,
            context.backend.fingerprint(),
            repr(invocation.node),
            invocation.version,
            invocation.settings["script-shell"],
            context.packages.nodes[request.folder].integrity,
            describe(context.on_host(f"{request.folder}/package.json")),
            [request.folder, request.event, request.command, scene.places.git, _umask(), os.getuid()],
            [grants.hosts, grants.read, grants.write, grants.ignore],
            {name: value for name, value in env.items() if not matches(name, _INCIDENTAL)},
            sorted(earlier),
        ]
        self.key = hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()

    def see(self, events: Iterable[Event]) -> None:
        for event in events:
            if len(self._seen) <= _MOST_INPUTS:
                if how := _HOW.get(event.op):
                    self._seen.add((how, event.path))
                    if event.target and event.target != event.path:
                        self._seen.add(("route", event.target))
                elif event.op == "link":
                    self._seen.add(("content", event.target))

    def inputs(self, changed: Iterable[str], began: int) -> dict[str, str] | None:
        """None if they cannot be pinned down: too many, or changed by another script since `began`."""
        if len(self._seen) > _MOST_INPUTS:
            return None
        made = set(changed)
        folders = {os.path.dirname(path) for path in made}
        unnamed = {name for name in self._env if matches(name, _INCIDENTAL)} | {"npm_command"}
        named = {name for name in unnamed if name in self._request.command}
        inputs = {}
        for how, path in self._seen:
            area = self._scene.area(os.path.normpath(path))
            own = area == "own"
            if own and how != "route" and (path in made or path in folders or how != "content"):
                continue  # The key's tarball and earlier scripts settle what its own folder held.
            if how == "route" and (area != "modules" or path in made):
                continue
            if area not in ("own", "modules", "project", "system") or path.startswith(("/run/", "/sys/", "/etc/")):
                continue
            host = self._on_host(path)
            status = status_of(host) if host else None
            if status and area == "modules" and stat.S_ISREG(status.st_mode) and status.st_ctime_ns >= began:
                return None
            if (
                status
                and how == "content"
                and area != "system"
                and stat.S_ISREG(status.st_mode)
                and status.st_size < _LARGEST_SEARCHED
                and not _is_builder(path)
            ):
                text = Path(host).read_bytes()
                named |= {
                    name for name in unnamed - named if b"npm_" in text and name.encode() in text and name != "COLOR"
                }
            inputs[f"{how} {path}"] = self.look(f"{how} {path}")
        return inputs | {f"variable {name}": self._env.get(name, "") for name in named}

    def look(self, name: str) -> str:
        how, _, path = name.partition(" ")
        if how == "variable":
            return self._env.get(path, "")
        host = self._on_host(path)
        if how == "route":
            return os.path.realpath(host).removeprefix(self._context.stage.path(""))
        try:
            status = status_of(host) if host else None
        except OSError:
            return "unreadable"
        if status is None:
            return "absent"
        if self._scene.area(path) == "system" or (how == "kind" and not stat.S_ISLNK(status.st_mode)):
            return f"{status.st_mode:o} {status.st_size if stat.S_ISREG(status.st_mode) else ''}"
        if how == "names" and is_folder(host):
            return "/".join(sorted(each for each in os.listdir(host) if not each.startswith(".")))
        return describe(host)

    def _on_host(self, path: str) -> str:
        """Empty for a project file that is hidden from the script, and so cannot matter to it."""
        scene = self._scene
        area = scene.area(os.path.normpath(path))
        if area == "system":
            return path if any(is_within(path, folder) for folder in ("/usr", *scene.toolchain)) else ""
        if area == "project" and path in scene.paths["readable"]:
            return path
        return (
            self._context.on_host(path) if area != "project" or path == f"{scene.places.project}/package.json" else ""
        )


def _is_builder(path: str) -> bool:
    """node-gyp reads npm's log level, and builds the same whatever it is."""
    return "/node-gyp/" in path


def _umask() -> str:
    with open("/proc/self/status") as status:
        return next((line for line in status if line.startswith("Umask")), "")
