"""Sums up a script's behaviour, leaving out all that varies with the run, the machine or the version."""

import posixpath
import re

from safeinstall.policy.knowledge import knowledge, matches
from safeinstall.rules.behaviour import Behaviour
from safeinstall.rules.facts import ScriptFacts
from safeinstall.rules.processes import Program
from safeinstall.rules.program_rules import is_ordinary
from safeinstall.rules.write_rules import group_of
from safeinstall.trace.events import Event

_MOST_LISTED = 500
_VERSION = re.compile(r"(?<![0-9])[0-9]+(\.[0-9]+)+")
# A UUID, a hash, a time or a process's number.
_RANDOM = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?<![0-9a-z])[0-9a-f]{8,}(?![0-9a-z])|[0-9]{4,}")


class Tally:
    def __init__(self, scene: ScriptFacts) -> None:
        self._scene = scene
        self._seen: dict[str, set[str]] = {"programs": set(), "hosts": set(), "reads": set(), "writes": set()}
        self._created: set[str] = set()

    def ran(self, event: Event, program: Program, *, made_here: bool) -> None:
        scene, parent = self._scene, program.parent
        if scene.area(event.path) == "system":
            # Which ordinary helpers a build or a system program runs depends on the machine, not on the package.
            is_helper = parent and (parent.building or scene.is_system(parent, "git", "ldd", "lsb_release"))
            if is_helper and (is_ordinary(event) or matches(posixpath.basename(event.path), knowledge().loaders)):
                return
        elif scene.area(event.path) == "tmp" or (made_here and scene.area(event.path) == "own" and program.building):
            self._note("programs", "<generated>")
            return
        self._note("programs", self._steady(re.sub(r"^(python|node)(js|[\d.]*)$", r"\1", program.name)))

    def reached(self, host: str) -> None:
        self._note("hosts", host)

    def read(self, path: str) -> None:
        self._note("reads", self._spelled(path))

    def changed(self, op: str, path: str) -> None:
        group = group_of(self._scene, path, is_folder=op == "mkdir")
        if group.endswith("/.husky/_"):
            return  # Built in, and it may lie above the project.
        is_new = self._spelled(group) not in self._seen["writes"]
        if is_new and len(self._created) < _MOST_LISTED and op in ("create", "mkdir"):
            self._created.add(group)
        self._note("writes", self._spelled(group))
        if op == "delete":
            self.gone(path)

    def gone(self, path: str) -> None:
        """A temporary file or folder, whose name may be anything, is not behaviour."""
        if path in self._created and path not in self._scene.paths["writable"]:
            self._created.remove(path)
            self._seen["writes"].discard(self._spelled(path))

    def behaviour(self) -> Behaviour:
        return Behaviour(**{name: tuple(sorted(values)) for name, values in self._seen.items()})

    def _spelled(self, path: str) -> str:
        places = self._scene.places
        short = places.short(path)
        if short.startswith("/") and places.git and path.startswith(f"{posixpath.dirname(places.git)}/"):
            short = posixpath.relpath(path, places.project or "/")  # Above the project, in its repository.
        return self._steady(short)

    def _steady(self, text: str) -> str:
        version = self._scene.package.version
        text = text.replace(version, "<version>") if "." in version else text
        return _RANDOM.sub("<id>", _VERSION.sub("<version>", text))

    def _note(self, kind: str, value: str) -> None:
        if len(self._seen[kind]) < _MOST_LISTED:
            self._seen[kind].add(value)
