"""One npm command line, as npm itself understands it."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

from safeinstall.core.identity.sources import Source
from safeinstall.core.manifest import read_json
from safeinstall.core.sandbox.spec import Node
from safeinstall.core.secret_values import argument_secrets, logins_in, tokens_in
from safeinstall.errors import ManagerError
from safeinstall.managers.npm.authorities import Authorities
from safeinstall.managers.npm.config import NpmConfig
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


@dataclass(frozen=True)
class Invocation:
    """The answer of js/probe.js. To the rest of safeinstall it is a `Command`."""

    npm: Npm
    version: str
    node: Node
    uses_openssl_store: bool  # Whether that Node was built to.
    config: NpmConfig

    # The command line
    args: tuple[str, ...]
    cwd: str
    word: str | None  # The command as typed.
    command: str | None  # Its full name, if npm knows it.
    positional: tuple[str, ...]
    only_prints: bool  # Its usage or its version, whatever the command.
    npx_target: Mapping[str, Any] | None  # For npx: the cache folder to fill, and the specs to add to it.

    # The project
    root: str
    global_prefix: str
    workspaces: tuple[str, ...]
    workspaces_problem: str | None  # Why npm cannot list them, if it cannot.
    chosen: tuple[str, ...]  # The folders and tarballs that the user named or linked, as opposed to the project.
    folders: Mapping[str, list[str]]  # Each local package, with the files beside its manifest that npm reads.
    sources: frozenset[Source]  # What the project or the command line names, registries aside.
    ignored: tuple[str, ...]  # Keys of a distrusted project's .npmrc.

    # This npm's grammar
    aliases: Mapping[str, str]  # Every command and alias, with the command that it means.
    valued_options: frozenset[str]  # The flags that take the next word as their value.

    nested_in: "Invocation | None" = None  # The install whose script asked for this one.

    @classmethod
    def parse(
        cls,
        data: Any,
        *,
        npm: Npm,
        version: str,
        args: tuple[str, ...],
        cwd: str | None,
        npx_target: Mapping[str, Any] | None,
    ) -> Self:
        config = NpmConfig(
            settings=data["settings"],
            scoped=data["scoped"],
            default_registry=data["defaultRegistry"],
            files=tuple(data["files"]),
            npmrc=data["npmrc"]["lines"],
            from_variables=frozenset(data["npmrc"]["fromVariables"]),
            bare_keys=frozenset(data["npmrc"]["bareKeys"]),
            variables_used=frozenset(data["npmrc"]["variablesUsed"]),
            given=data["given"],
            exported=data["exported"],
            options=frozenset(data["options"]),
            env=npm.env,
        )
        return cls(
            npm=npm,
            version=version,
            node=Node(**data["node"]),
            uses_openssl_store=data["usesOpensslStore"],
            config=config,
            args=args,
            cwd=os.path.realpath(cwd or "."),
            word=data["word"],
            command=data["command"],
            positional=tuple(data["positional"]),
            only_prints=data["onlyPrints"],
            npx_target=npx_target,
            root=data["root"],
            global_prefix=data["globalPrefix"],
            workspaces=tuple(data["workspaces"]),
            workspaces_problem=data["broken"] or None,
            chosen=tuple(data["chosen"]),
            folders=data["folders"],
            sources=frozenset(Source(**source) for source in data["sources"]),
            ignored=tuple(data["ignored"]),
            aliases=data["words"],
            valued_options=frozenset(data["options"]) - frozenset(data["switches"]),
        )

    # As a Command

    @property
    def words(self) -> tuple[str, ...]:
        return ("npm", *self.args)

    @property
    def installs_project(self) -> bool:
        return not self.is_global and not self.npx_target

    @property
    def is_silent(self) -> bool:
        """A project can silence its manager, but not our account of the grants that it has given."""
        return bool(self.settings["loglevel"] == "silent" and self.settings["loglevelLayer"] != "project")

    @property
    def forces_colour(self) -> bool:
        return bool(self.settings["color"] == "always")

    @cached_property
    def secrets(self) -> frozenset[str]:
        return self.config.secrets() | argument_secrets(self.args) | self._manifest_tokens()

    def _manifest_tokens(self) -> set[str]:
        """Return the tokens in the manifests' addresses. A plainer login is known only by its place in an address.

        Otherwise a checkout could have any word masked in our reports, such as the name of a file that it changes.
        """
        logins: set[str] = set()
        if any(source.is_remote for source in self.sources):
            for folder in self.folders:
                logins |= logins_in(json.dumps(read_json(f"{folder}/package.json")))
        return set(filter(tokens_in, logins))

    @property
    def variables(self) -> Mapping[str, str]:
        return {**self.config.exported, **self.npm.env}

    @property
    def build_settings(self) -> Mapping[str, bool]:
        return self.config.build_settings

    @property
    def ignored_settings(self) -> Mapping[str, Sequence[str]]:
        return {".npmrc": self.config.names_to_show(self.ignored)} if self.ignored else {}

    # What only npm has

    @property
    def settings(self) -> Mapping[str, Any]:
        return self.config.settings

    @property
    def users_own(self) -> "Invocation":
        """The command that the user gave: this one, or the one that it is nested in."""
        return self.nested_in.users_own if self.nested_in else self

    @property
    def depth(self) -> int:
        return self.nested_in.depth + 1 if self.nested_in else 0

    @property
    def authorities(self) -> Authorities:
        return Authorities(
            env=self.npm.env,
            cafile=self.settings["cafile"],
            inline=self.config.inline_authorities(),
            script_options=self.settings["node-options"] or "",
            node_prefix=os.path.dirname(os.path.dirname(self.node.path)),
            store_is_default=self.uses_openssl_store,
        )

    @property
    def is_global(self) -> bool:
        if self.npx_target:
            return False
        return bool(self.settings["global"] or self.settings["location"] == "global")

    @property
    def is_clean_install(self) -> bool:
        """Whether npm starts by emptying node_modules."""
        if self.settings["dry-run"] or self.settings["package-lock-only"]:
            return False
        return self.command in ("ci", "install-ci-test")

    @property
    def runs_tests(self) -> bool:
        return self.command in ("install-test", "install-ci-test")

    @property
    def knows_allow_scripts(self) -> bool:
        return self.settings["allow-scripts"] is not None

    def route(self) -> Literal["sandbox", "program", "host"]:
        """Return where this runs. `program` is on the host too, but may hand an install back to us."""
        if self.npx_target:
            return "sandbox"
        if self.word is None or self.only_prints:
            return "host"
        is_audit_fix = self.command == "audit" and self.positional[:1] == ("fix",)
        if self.command in INSTALLING or is_audit_fix:
            return "sandbox"
        if self.command in _MAY_FETCH_A_PROGRAM:
            return "program"
        if self.command in _NOT_INSTALLING:
            return "host"
        raise self._refusal()

    def _refusal(self) -> ManagerError:
        if self.command in _REFUSED:
            return ManagerError(
                f"`npm {self.command}` installs in the middle of other work, where safeinstall cannot gate it.",
                _REFUSED[self.command],
            )
        if self.command:
            reason = "safeinstall does not know whether it installs"
        else:
            reason = f"npm {self.version} has none by that name"
        return ManagerError(
            f"Unknown command `npm {self.word}`: {reason}.",
            f"See `npm help`. For a script of your project, use `npm run {self.word}`.",
        )
