"""The access plan: all that one sandbox may see, change and reach. A backend carries it out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from safeinstall.core.gateway.access import HostAccess
from safeinstall.files import is_within

PathAccess = Literal[
    "readable",
    "writable",  # Changes go to the stage, and are delivered on a pass.
    "throwaway",  # Writable, but made for this sandbox and dropped with it.
    "blank",  # There, but without its secret content.
    "decoy",  # There, with a made-up secret in it.
    "hidden",
]


@dataclass(frozen=True, slots=True)
class GrantedPath:
    """What is special about a path that only a grant opens."""

    real: str  # Where it leads on the user's disk.
    is_in_modules: bool = False  # It lies in a node_modules, which the stage has already.
    is_replaceable: bool = False  # The script may create, remove or replace the path itself.
    # It is /tmp, the home or the like. That stays private, with the real entries shown in it.
    is_throwaway: bool = False
    kept_out: tuple[str, ...] = ()  # The real paths in it that the script is not given, so cannot delete.

    @property
    def is_new_entry(self) -> bool:
        """Whether it is a place in a node_modules at which the script may make anything, a link included."""
        return self.is_in_modules and self.is_replaceable


@dataclass(frozen=True, slots=True)
class PathRule:
    """Opens one file, or one folder with all below it. A rule for a deeper path overrides it there."""

    path: str  # As the sandbox sees it.
    access: Literal["readable", "writable", "throwaway"]
    source: str | None = None  # Where the content is on the host. None is an empty folder, or the stand-in there.
    granted: GrantedPath | None = None


@dataclass(frozen=True, slots=True)
class StandIn:
    """Something that is made for one sandbox, inside a rule that has no source."""

    path: str
    kind: Literal["folder", "file", "decoy", "copy", "link"]
    content: bytes = b""  # Of a file or a decoy.
    origin: str = ""  # The host file to copy, or the link's text.


@dataclass(frozen=True)
class AccessPlan:
    """Whatever it does not name is out of reach, bar the backend's read-only system of programs and libraries."""

    home: str
    rules: Mapping[str, PathRule]  # By path.
    stand_ins: tuple[StandIn, ...] = ()
    # Shown without their secrets. A backend has nothing to do for these: `secrets` and `git` have emptied the copies.
    blank: frozenset[str] = frozenset()
    hidden: frozenset[str] = frozenset()  # No granted folder shows these.
    variables: Mapping[str, str] = field(default_factory=dict)
    decoy_variables: Mapping[str, str] = field(default_factory=dict)  # These differ from run to run.
    hosts: HostAccess = field(default_factory=HostAccess)
    tcp_ports: tuple[int, ...] = ()  # Where the gateway listens inside.
    udp_ports: tuple[int, ...] = ()
    broker_port: int | None = None  # For a package manager, and for the project's own scripts.

    @property
    def environment(self) -> dict[str, str]:
        return {**self.decoy_variables, **self.variables}

    def write_grants(self) -> list[PathRule]:
        """Return the rules that write grants have added."""
        return [rule for rule in self.rules.values() if rule.granted and rule.access == "writable"]

    def content_of(self, path: str) -> bytes:
        """Return what the stand-in at `path` holds when the sandbox starts."""
        for stand_in in self.stand_ins:
            if stand_in.path == path:
                return stand_in.content
        raise KeyError(path)

    def access_to(self, path: str) -> PathAccess:
        """Return what the sandbox finds at `path`."""
        if path in self.blank:
            return "blank"
        for stand_in in self.stand_ins:
            if stand_in.path == path and stand_in.kind == "decoy":
                return "decoy"
        rule = rule_around(path, self.rules)
        if rule is None:
            return "hidden"
        if rule.granted and self._is_left_out(path, granted_folder=rule.path):
            return "hidden"
        return rule.access

    def _is_left_out(self, path: str, *, granted_folder: str) -> bool:
        """Whether the folder is shown without `path`. A grant may name a part of what is hidden, as `.git/hooks` is."""
        return any(is_within(path, hidden) and is_within(hidden, granted_folder) for hidden in self.hidden)


def rule_around(path: str, rules: Mapping[str, PathRule]) -> PathRule | None:
    """Return the rule for `path` itself, or else for the nearest folder above it."""
    while path:
        if path in rules:
            return rules[path]
        path = path.rpartition("/")[0]
    return None


class PlanDraft:
    """The rules and stand-ins of a plan that is being drawn up."""

    def __init__(self) -> None:
        self.rules: dict[str, PathRule] = {}
        self.stand_ins: list[StandIn] = []

    def add(self, rule: PathRule) -> None:
        """Add a rule, in place of any for the same path."""
        self.rules[rule.path] = rule

    def add_throwaway(self, folder: str) -> None:
        """Add an empty, writable folder, unless there is a rule for it already."""
        self.rules.setdefault(folder, PathRule(folder, "throwaway"))

    def around(self, path: str) -> PathRule | None:
        return rule_around(path, self.rules)

    def is_throwaway(self, path: str) -> bool:
        rule = self.around(path)
        return rule is not None and rule.access == "throwaway"
