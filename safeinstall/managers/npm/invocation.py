"""One npm command line, as npm itself understands it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

from safeinstall.core.sandbox.spec import Node
from safeinstall.errors import ManagerError
from safeinstall.managers.npm.locate import Npm
from safeinstall.managers.npm.passthrough import INSTALLING

_MAY_FETCH_A_PROGRAM = frozenset({"exec", "init"})
_NOT_INSTALLING = frozenset({
    "access", "adduser", "approve-scripts", "audit", "bugs", "cache", "completion", "config", "deny-scripts",
    "deprecate", "diff", "dist-tag", "docs", "doctor", "explain", "explore", "fund", "get", "help", "help-search",
    "hook", "install-scripts", "ll", "login", "logout", "ls", "org", "outdated", "owner", "pack", "ping", "pkg",
    "prefix", "profile", "publish", "query", "repo", "restart", "root", "run", "run-script", "sbom", "search", "set",
    "shrinkwrap", "stage", "star", "stars", "start", "stop", "team", "test", "token", "trust", "undeprecate",
    "unpublish", "unstar", "version", "view", "whoami",
})  # fmt: skip
_REFUSED = {
    "edit": "Edit the package's files yourself, then run `npm rebuild`.",
    "patch": "Write the patch file and `patchedDependencies` yourself, then run `npm install`.",
}


class Source(NamedTuple):
    """Where a dependency comes from: see js/specs.js."""

    type: Literal["registry", "git", "url", "file", "directory"]
    place: str
    ref: str = ""


@dataclass(frozen=True)
class Invocation:
    npm: Npm
    version: str
    node: Node
    args: tuple[str, ...]
    cwd: str
    word: str | None  # The command as typed.
    command: str | None  # Its full name, if npm knows it.
    positional: tuple[str, ...]
    only_prints: bool  # Its usage or its version, whatever the command.
    root: str
    global_prefix: str
    workspaces: tuple[str, ...]
    broken: str  # Why npm cannot list the workspaces, if it cannot.
    chosen: tuple[str, ...]  # The folders and tarballs that the user named or linked, as opposed to the project.
    folders: Mapping[str, list[str]]  # Each local package, with the files beside its manifest that npm reads.
    sources: frozenset[Source]  # What the project or the command line names, registries aside.
    settings: Mapping[str, Any]
    scoped: Mapping[str, Any]  # Scoped registries and credentials, from every layer.
    default_registry: str
    npmrc: Mapping[str, str]  # By key, the lines of all config files merged.
    from_variables: frozenset[str]  # The keys among them that `${VAR}` filled in.
    ignored: tuple[str, ...]  # Keys of a distrusted project's .npmrc.
    words: Mapping[str, str]  # Every command and alias.
    valued_options: frozenset[str]  # The flags that take the next word as their value.
    into: Mapping[str, Any] | None  # For npx: the cache folder to fill, and the specs to add to it.

    @classmethod
    def parse(
        cls,
        data: Any,
        *,
        npm: Npm,
        version: str,
        args: tuple[str, ...],
        cwd: str | None,
        into: Mapping[str, Any] | None,
    ) -> Self:
        return cls(
            npm=npm,
            version=version,
            node=Node(**data["node"]),
            args=args,
            cwd=os.path.realpath(cwd or "."),
            word=data["word"],
            command=data["command"],
            positional=tuple(data["positional"]),
            only_prints=data["onlyPrints"],
            root=data["root"],
            global_prefix=data["globalPrefix"],
            workspaces=tuple(data["workspaces"]),
            broken=data["broken"],
            chosen=tuple(data["chosen"]),
            folders=data["folders"],
            sources=frozenset(Source(**source) for source in data["sources"]),
            settings=data["settings"],
            scoped=data["scoped"],
            default_registry=data["defaultRegistry"],
            npmrc=data["npmrc"]["lines"],
            from_variables=frozenset(data["npmrc"]["fromVariables"]),
            ignored=tuple(data["ignored"]),
            words=data["words"],
            valued_options=frozenset(data["options"]) - frozenset(data["switches"]),
            into=into,
        )

    @property
    def is_global(self) -> bool:
        return not self.into and bool(self.settings["global"] or self.settings["location"] == "global")

    @property
    def silent(self) -> bool:
        return bool(self.settings["loglevel"] == "silent")

    @property
    def is_clean_install(self) -> bool:
        """Whether npm starts by emptying node_modules, so there is no use in staging it."""
        dry = self.settings["dry-run"] or self.settings["package-lock-only"]
        return self.command in ("ci", "install-ci-test") and not dry

    @property
    def runs_tests(self) -> bool:
        return self.command in ("install-test", "install-ci-test")

    def route(self) -> Literal["sandbox", "program", "host"]:
        """Where this runs. `program` is on the host too, but may hand an install back to us."""
        if self.into:
            return "sandbox"
        if self.word is None or self.only_prints:
            return "host"
        if self.command in INSTALLING or (self.command == "audit" and self.positional[:1] == ("fix",)):
            return "sandbox"
        if self.command in _MAY_FETCH_A_PROGRAM:
            return "program"
        if self.command in _NOT_INSTALLING:
            return "host"
        if self.command in _REFUSED:
            raise ManagerError(
                f"`npm {self.command}` installs in the middle of other work, where safeinstall cannot gate it.",
                _REFUSED[self.command],
            )
        known = (
            "safeinstall does not know whether it installs"
            if self.command
            else f"npm {self.version} has none by that name"
        )
        raise ManagerError(
            f"Unknown command `npm {self.word}`: {known}.",
            f"See `npm help`. For a script of your project, use `npm run {self.word}`.",
        )
