"""pnpm's settings, read from its files and flags by us, since pnpm must not be run on the host."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from safeinstall.core.manifest import MANIFEST, read_json, table
from safeinstall.errors import ManagerError
from safeinstall.managers.npm.probe import OtherReader
from safeinstall.managers.pnpm.commands import OPTIONS
from safeinstall.managers.pnpm.known_settings import HANDLED, HARMLESS, RESTRICTED
from safeinstall.managers.pnpm.workspace import WORKSPACE_FILE, dashed
from safeinstall.managers.stubbed.documents import Table, read_table, texts_in
from safeinstall.managers.stubbed.npmrc import Npmrc
from safeinstall.managers.stubbed.release import users_folder
from safeinstall.managers.stubbed.routing import CommandContext

VARIABLE_PREFIX = "pnpm_config_"

_STOPS_FILLING_VARIABLES = (10, 34, 2)  # From here on, a project's .npmrc can take no address or login from one.
# npm's name for each setting that says how to reach a registry, or that scripts are to get.
_FOR_NPM = {
    "registry": "registry",
    "proxy": "proxy",
    "http-proxy": "proxy",
    "https-proxy": "https-proxy",
    "no-proxy": "noproxy",
    "noproxy": "noproxy",
    "strict-ssl": "strict-ssl",
    "cafile": "cafile",
    "userconfig": "userconfig",
    "npmrc-auth-file": "userconfig",
    "node-options": "node-options",
    "script-shell": "script-shell",
}
_OF_A_PLACE = frozenset({*_FOR_NPM, "registries", "named-registries", "store-dir", "cache-dir"})


class PnpmSettings:
    """All layers, by dashed keys. A project that is not trusted has no say in hosts, programs and stores."""

    def __init__(self, context: CommandContext, args: Sequence[str], *, is_trusted: bool) -> None:
        numbers = context.release.numbers if context.release else ()
        self._reads_npmrc = numbers < (11,)
        self._root = context.root
        self.is_trusted = is_trusted
        self.config_folder = f"{users_folder(context.env, 'XDG_CONFIG_HOME', '.config')}/pnpm"
        self.workspace = read_table(f"{context.root}/{WORKSPACE_FILE}", shown_as=WORKSPACE_FILE)
        self.project = _by_dashed_key(self.workspace)
        if self._reads_npmrc:
            self.project = _by_dashed_key(table(read_json(f"{context.root}/{MANIFEST}"), "pnpm")) | self.project
        self.ignored = [] if is_trusted else sorted(_OF_A_PLACE.intersection(self.project))
        for key in self.ignored:
            del self.project[key]

        global_file = f"{self.config_folder}/config.yaml"
        self._users = _by_dashed_key(read_table(global_file, shown_as=global_file))
        self._given = _from_variables(context.env) | _from_flags(args)
        reader = OtherReader(tuple(sorted(HARMLESS)), fills_variables=numbers < _STOPS_FILLING_VARIABLES)
        self.npmrc = Npmrc(context, self._for_npm(), reader, is_trusted=is_trusted)

    def get(self, key: str) -> Any:
        """Return a setting, or None."""
        for layer in (self._given, self.project):
            if key in layer:
                return layer[key]
        from_npmrc = self.npmrc.value(key) if self._reads_npmrc else None
        return from_npmrc or self._users.get(key)

    def path(self, key: str) -> str | None:
        value = self.get(key)
        if value is not None and (not isinstance(value, str) or "\0" in value):
            raise ManagerError(f"pnpm's setting `{key}` is not a path.", "Correct it, and try again.")
        return value

    def is_on(self, key: str) -> bool:
        return self.get(key) in ("true", True)

    def is_users(self, key: str) -> bool:
        """Whether a setting is the user's own, or not set."""
        if key in self._given:
            return True
        return key not in self.project and not (self.get(key) and os.path.exists(f"{self._root}/.npmrc"))

    def named_registries(self) -> tuple[str, ...]:
        """Return the addresses for which a spec has a prefix."""
        declared = table({**self._users, **self.project}, "registries")
        named = texts_in(self.get("named-registries"))
        return tuple(address for address in (*declared, *named) if address.startswith(("http://", "https://")))

    def check(self, workspace: Table) -> None:
        """Raise ManagerError unless an install can be gated with these settings, and this workspace file."""
        in_file = _by_dashed_key(workspace)
        for key in workspace:
            if dashed(key) not in HARMLESS | HANDLED | RESTRICTED.keys():
                raise ManagerError(
                    f"{WORKSPACE_FILE} has the setting `{key}`, and safeinstall does not know what it makes pnpm do.",
                    "If pnpm has no such setting, take it out. Otherwise upgrade safeinstall.",
                )
        for key, (values, why) in RESTRICTED.items():
            value = self._given.get(key) or in_file.get(key) or self.get(key)
            if value and value not in values:
                remedy = f"Set it to {' or '.join(values)}." if values else "Take that setting out."
                raise ManagerError(f"safeinstall cannot gate pnpm with this `{key}`: {why}.", remedy)
        if self.get("global-pnpmfile"):
            cause = "safeinstall cannot gate pnpm with a `global-pnpmfile`, which the sandbox would not have."
            raise ManagerError(cause, "Move its hooks to the project's .pnpmfile.cjs.")

    def _for_npm(self) -> dict[str, str]:
        """Return the settings that npm would not find by itself, under its own keys."""
        given = {}
        logins = f"{self.config_folder}/{'rc' if self._reads_npmrc else 'auth.ini'}"
        if os.path.isfile(logins):
            given["globalconfig"] = logins
        for layer in (self._users, self.project, self._given):
            given |= _registries_in(table(layer, "registries"))
            for key, value in layer.items():
                if isinstance(value, str) and "${" not in value and (key in _FOR_NPM or key.startswith(("@", "//"))):
                    given[_FOR_NPM.get(key, key)] = value
        return given


def _by_dashed_key(settings: Mapping[str, Any]) -> Table:
    return {key if key.startswith(("@", "//")) else dashed(key): value for key, value in settings.items()}


def _from_variables(env: Mapping[str, str]) -> Table:
    settings = {}
    for name, value in env.items():
        if name.lower().startswith(VARIABLE_PREFIX) and value:
            key = name[len(VARIABLE_PREFIX) :]
            settings[key if key.startswith(("@", "//")) else key.lower()] = value
    return _by_dashed_key(settings)


def key_of_flag(flag: str) -> str | None:
    """Return the setting that a long option sets."""
    if not flag.startswith("--"):
        return None
    key = flag.partition("=")[0].removeprefix("--").removeprefix("config.")
    if key.startswith(("@", "//")):
        return key
    return dashed(key if key == "no-proxy" else key.removeprefix("no-"))


def _from_flags(args: Sequence[str]) -> Table:
    settings = {}
    for flag, *rest in OPTIONS.grouped(args):
        key = key_of_flag(flag)
        _, equals, value = flag.partition("=")
        if key and (equals or rest):
            settings[key] = value if equals else rest[0]
        elif key:
            settings[key] = "false" if flag.startswith("--no-") else "true"
    return settings


def _registries_in(registries: Table) -> dict[str, str]:
    """Return `registries` under npm's keys. It has an address for each scope, or the scopes for each address."""
    by_scope = {}
    for key, value in registries.items():
        if isinstance(value, str):
            by_scope[key] = value
        elif isinstance(value, dict):
            by_scope |= dict.fromkeys(texts_in(value.get("scopes")), key)
    plain = {scope: address for scope, address in by_scope.items() if "${" not in address}
    return {"registry" if scope in ("default", "@") else f"{scope}:registry": plain[scope] for scope in plain}
