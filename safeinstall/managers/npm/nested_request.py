"""An install that one of the project's scripts asks for, through js/script/gate.js.

All of it is the script's word, and any dependency's code may run in such a script. So the request says only what to
install, and in what shape. Registries, tokens, programs and declared sources come from the user's real files.
"""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self

from safeinstall.managers.command import Command
from safeinstall.managers.fields import Fields, checked
from safeinstall.managers.interface import NestedRefusal
from safeinstall.managers.npm.invocation import Invocation
from safeinstall.managers.npm.locate import Npm
from safeinstall.managers.npm.probe import ConfigError, Probe
from safeinstall.managers.npm.settings import VARIABLE_PREFIX, as_exported, setting_in
from safeinstall.policy.knowledge import knowledge, matches

_COMMANDS = ("install", "ci", "update", "uninstall", "dedupe", "prune", "rebuild", "exec")
# These say what goes in the tree and what npm prints. None names a host, a file or a program.
_SHAPING = (
    "all", "allow-*", "also", "audit", "audit-level", "before", "bin-links", "cpu", "dangerously-allow-all-scripts",
    "depth", "dev", "dry-run", "engine-strict", "force", "foreground-scripts", "format-package-lock", "fund",
    "global-style", "ignore-scripts", "include", "include-workspace-root", "install-links", "install-strategy", "json",
    "legacy-bundling", "legacy-peer-deps", "libc", "lockfile-version", "loglevel", "long", "min-release-age", "offline",
    "omit", "omit-lockfile-registry-resolved", "only", "optional", "os", "package-lock", "package-lock-only",
    "parseable", "prefer-*", "production", "save", "save-*", "shrinkwrap", "strict-allow-scripts", "strict-peer-deps",
    "tag", "workspace", "workspaces", "workspaces-update",
)  # fmt: skip
# These make no difference to what is installed, or concern only the npm that asked.
_IDLE = (
    "cache", "cache-m*", "call", "color", "fetch-*", "if-present", "init-*", "logs-*", "maxsockets", "package",
    "prefix", "progress", "timing", "unicode", "update-notifier", "yes",
)  # fmt: skip
# An npm that runs a script exports these. They describe its sandbox.
_EXPORTED = (
    "global-prefix", "globalconfig", "local-prefix", "node-gyp", "noproxy", "npm-version", "user-agent", "userconfig",
)  # fmt: skip
# No `$`, which npm would expand, and no dash at the start, which it would take for another flag.
_PLAIN_VALUE = re.compile(r"(?!-)[\w@^~.:/+ ,*-]*")
_ONE_WORD = re.compile(r"(?!-)[\w.-]*")  # It is neither a path nor an address.
_SETTING_NAME = re.compile(r"[a-z][\w-]*", re.ASCII)
_RELEASE = re.compile(r"(?!.*\.(tgz|tar|gz)\Z)(@\w[\w.-]*/)?\w[\w.-]*(@(?!\.)[\w.^~<>=|*+ -]*)?", re.IGNORECASE)
_IN_NPMRC = "Put that setting in the .npmrc beside the package.json that it is for, or in your own."


@dataclass(frozen=True)
class NpmRequest:
    """npm's `NestedRequest`."""

    command_name: str
    args: tuple[str, ...]
    cwd: str
    root: str | None
    flags: Mapping[str, object]
    variables: Mapping[str, str]

    @classmethod
    def parse(cls, line: bytes) -> Self:
        """Raise ValueError unless the line is a request."""
        try:
            document = json.loads(line)
            as_bytes = json.dumps(document, ensure_ascii=False).encode()  # This refuses half a surrogate pair.
        except RecursionError:
            raise ValueError("it is nested too deeply") from None
        if rb"\u0000" in as_bytes:
            raise ValueError("it holds a NUL character")
        fields = Fields(document)
        command = fields.get("command", str)
        root = fields.optional("root", str)
        if command not in _COMMANDS or (root is None) != (command == "exec"):
            raise ValueError("it names no install")
        variables = {name: checked(value, str, name) for name, value in fields.get("variables", dict).items()}
        return cls(
            command, tuple(fields.texts("args")), fields.get("cwd", str), root, fields.get("flags", dict), variables
        )

    @property
    def name(self) -> str:
        return f"npm {self.command_name}"

    @property
    def fetches_nothing(self) -> bool:
        return self.command_name == "rebuild"

    @property
    def names_only_releases(self) -> bool:
        return all(_RELEASE.fullmatch(spec) for spec in self.args)

    def command(
        self,
        outer: Command,
        *,
        root: str,
        cwd: str,
        is_users: bool,
        trust_project: bool,
        changed_variables: Mapping[str, str],
    ) -> Invocation:
        assert isinstance(outer, Invocation)
        settings = dict(self._settings(changed_variables))
        flags = _shaping_flags(settings, outer)
        npm = Npm(outer.npm.root, outer.node.path, _environment(outer, changed_variables, settings))
        # npm is not told of the script's specs here, since they must not count as the project's or the user's.
        settings_root = root if is_users else outer.users_own.root
        asked = [self.command_name, *flags, f"--prefix={settings_root}", f"--globalconfig={outer.config.files[0]}"]
        try:
            answer = Probe(npm, asked, cwd="/", distrust=not trust_project).answer()
        except ConfigError as error:
            raise NestedRefusal(error.cause, error.remedy) from None
        if answer.positional or answer.command != self.command_name or answer.is_global:
            raise NestedRefusal("its settings make it another command, or a global one", "Take them out.")
        _refuse_other_settings(settings, answer)
        if not is_users:
            answer = replace(answer, workspaces=(), workspaces_problem=None, folders={}, sources=frozenset())

        npx_target = None
        global_prefix = outer.global_prefix
        if self.root is None:
            npx_target = {"path": root, "add": list(self.args), "options": {"packageLockOnly": False}}
        elif "prefix" in self.flags:
            flags.append(f"--prefix={root}")
            global_prefix = root
        return replace(
            answer,
            config=replace(answer.config, from_variables=answer.config.from_variables | outer.config.from_variables),
            args=(self.command_name, *flags, "--", *self.args),
            positional=self.args,
            cwd=cwd,
            root=root,
            global_prefix=global_prefix,
            npx_target=npx_target,
            nested_in=outer,
        )

    def _settings(self, changed: Mapping[str, str]) -> Iterator[tuple[str, list[str]]]:
        """Yield each setting that the script has chosen and that matters, with its values. Flags come last, and win."""
        for name, value in changed.items():
            key = (setting_in(name) or "").replace("_", "-")
            if key and value and not matches(key, (*_IDLE, *_EXPORTED)):
                yield key, value.split("\n\n")  # An empty line parts the items of a list.
        for key, given in self.flags.items():
            is_idle = matches(key, _IDLE) or (self.root is None and "workspace" in key)
            if given is not None and not is_idle:
                items = given if isinstance(given, list) else [given]
                yield key, [item if isinstance(item, str) else json.dumps(item) for item in items]


def _is_shaping(key: str, values: list[str], outer: Invocation) -> bool:
    if key not in outer.config.options or not matches(key, _SHAPING):
        return False
    return all(_PLAIN_VALUE.fullmatch(value) for value in values)


def _is_for_builds(key: str, values: list[str], outer: Invocation) -> bool:
    """Whether it is a plain setting that npm only hands on to scripts, such as `build-from-source`."""
    if key in outer.config.options or not _SETTING_NAME.fullmatch(key):
        return False
    return len(values) == 1 and _ONE_WORD.fullmatch(values[0]) is not None


def _shaping_flags(settings: Mapping[str, list[str]], outer: Invocation) -> list[str]:
    flags = []
    for key, values in settings.items():
        if _is_shaping(key, values, outer):
            flags += [f"--{key}={value}" for value in values]
    return flags


def _environment(outer: Invocation, changed: Mapping[str, str], settings: Mapping[str, list[str]]) -> dict[str, str]:
    """Return the user's variables, the settings that the outer npm hands down, and the script's plain switches."""
    env = dict(outer.npm.env)
    for name, value in outer.config.exported.items():
        setting = setting_in(name) or ""
        if setting.replace("_", "-") in outer.config.options or outer.config.is_harmless(setting):
            env[name] = value
    for name, value in changed.items():
        if not setting_in(name) and matches(name, knowledge().passed_variables) and _ONE_WORD.fullmatch(value):
            env[name] = value
    for key, values in settings.items():
        if _is_for_builds(key, values, outer):
            env[VARIABLE_PREFIX + as_exported(key)] = values[0]
    return env


def _refuse_other_settings(settings: Mapping[str, list[str]], answer: Invocation) -> None:
    """Raise unless each setting that was not passed on only repeats what the user's own files say."""
    for key, values in settings.items():
        if _is_shaping(key, values, answer) or _is_for_builds(key, values, answer):
            continue
        if key in ("global", "location") and values not in (["false"], ["project"], ["user"]):
            raise NestedRefusal("its settings make it a global one", "Take that out of the script.")
        configured = answer.settings.get(key) or answer.config.scoped.get(key)
        configured = configured or answer.config.exported.get(VARIABLE_PREFIX + as_exported(key), "")
        # Otherwise a script could try guesses at a token.
        is_public = answer.config.is_harmless(key) or key.endswith(":registry")
        if not is_public or "\n\n".join(values).rstrip("/") != str(configured).rstrip("/"):
            raise NestedRefusal(f"a script may not choose `{key}`", _IN_NPMRC)
