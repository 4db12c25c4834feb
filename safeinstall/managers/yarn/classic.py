"""One install by Yarn 1. It starts every script with /bin/sh, so it needs no pin."""

import contextlib
import json
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from safeinstall.core.gateway.service import PROXY_URL
from safeinstall.core.identity.sources import Registries
from safeinstall.core.manifest import MANIFEST, read_json, table
from safeinstall.errors import ManagerError
from safeinstall.managers.interface import Ended
from safeinstall.managers.npm.probe import OtherReader
from safeinstall.managers.stubbed.dialect import Cooldown, Launch, OnHost, ProjectFiles
from safeinstall.managers.stubbed.lockfile import LockedPackage
from safeinstall.managers.stubbed.npmrc import Npmrc
from safeinstall.managers.stubbed.own_cache import project_cache
from safeinstall.managers.stubbed.release import users_folder
from safeinstall.managers.yarn.cache import CACHE_FOLDER, ClassicCache
from safeinstall.managers.yarn.commands import OPTIONS
from safeinstall.managers.yarn.common import YarnDialect
from safeinstall.managers.yarn.lockfile import LOCKFILE, parse_classic
from safeinstall.managers.yarn.rc_files import CLASSIC_RC, rc_files

# These shape the tree, and name no host, file or program. A .yarnrc may also give each as a flag, `--install.NAME`.
_HARMLESS = (
    "always-auth", "bin-links", "check-files", "child-concurrency", "emoji", "exact", "flat", "frozen-lockfile",
    "ignore-engines", "ignore-optional", "ignore-platform", "ignore-scripts", "ignore-workspace-root-check",
    "network-concurrency", "network-timeout", "no-lockfile", "no-progress", "non-interactive", "offline",
    "prefer-offline", "production", "pure-lockfile", "save-exact", "save-prefix", "silent", "tilde",
    "unsafe-disable-integrity-migration", "workspaces-experimental", "workspaces-nohoist-experimental",
    "yarn-offline-mirror-pruning",
)  # fmt: skip
_FOR_NPM = ("proxy", "https-proxy", "strict-ssl", "cafile")
_PATHS = ("cafile", "cache-folder", "yarn-offline-mirror")
_NOT_FOR_THE_SANDBOX = (*_FOR_NPM, "cache-folder", "yarn-path", "global-folder", "prefix", "registry", "script-shell")
_READ_BY_US = ("--cache-folder", "--preferred-cache-folder", "--proxy", "--https-proxy", "--registry", "--mutex")
_ONLY_MODULES = "Leave it out: safeinstall checks packages in node_modules alone."
_REFUSED = {
    **dict.fromkeys(("--modules-folder", "--pnp", "--enable-pnp"), _ONLY_MODULES),
    **dict.fromkeys(("--use-yarnrc", "--no-default-rc"), "Put those settings in the project's .yarnrc."),
}
_WRITE_NO_LOCKFILE = ("pure-lockfile", "no-lockfile")
_SHAPING_OPTIONS = (
    "--prod", "--production", "--offline", "--ignore-scripts", "--ignore-optional", "--ignore-engines", "-s",
    "--silent",
)  # fmt: skip


class ClassicDialect(YarnDialect):
    """A `Dialect`."""

    greets = False
    secrets: frozenset[str] = frozenset()

    def read_settings(self) -> None:
        self._settings: dict[str, str] = {}
        self._ignored: list[str] = []
        for file in reversed(rc_files(CLASSIC_RC, self.context.start)):
            for key, value in file.settings.items():
                if not isinstance(value, str) or key == "yarn-path":
                    continue  # Such as `env`, which no script is given.
                if file.is_projects and not self.is_trusted and _plain_name(key) not in _HARMLESS:
                    self._ignored.append(key if key in _NOT_FOR_THE_SANDBOX else "one that Yarn does not define")
                else:
                    self._settings[key] = file.place_of(value) if key in _PATHS and value != "false" else value
        chosen = {}
        for name, value in self.context.env.items():
            if name.lower().startswith("yarn_"):
                chosen[name[len("yarn_") :].lower().replace("_", "-")] = value
        for option in _READ_BY_US:
            given = OPTIONS.value(self.args, option)
            if given:
                chosen[option.removeprefix("--")] = given
        self._settings |= chosen

        for_npm = {
            key: value for key, value in self._settings.items() if key in _FOR_NPM or key.startswith(("@", "//"))
        }
        for_npm |= {key: value for key, value in chosen.items() if key == "registry"}
        self.npmrc = Npmrc(self.context, for_npm, OtherReader(_HARMLESS, True), is_trusted=self.is_trusted)

    # What the command and the settings come to

    def _is_on(self, name: str) -> bool:
        """Whether a switch is given as a flag, in a file of settings or in a variable."""
        keys = (name, f"--{name}", f"--{self.routed.command}.{name}", f"--*.{name}")
        in_settings = any(self._settings.get(key) == "true" for key in keys)
        return in_settings or OPTIONS.is_on(self.args, f"--{name}")

    @cached_property
    def cache(self) -> ClassicCache:
        default = f"{users_folder(self.context.env, 'XDG_CACHE_HOME', '.cache')}/yarn"
        users = [self._settings.get("cache-folder") or default]
        if os.getuid() == 0:
            users.append("/usr/local/share/.cache/yarn")
        own = f"{project_cache('yarn', self.root)}/v6"
        prefers_cache = self.is_offline or self._is_on("prefer-offline")
        return ClassicCache(own, [os.path.abspath(f"{folder}/v6") for folder in users], prefers_cache=prefers_cache)

    @cached_property
    def files(self) -> ProjectFiles:
        mirror = self.in_project(self._settings.get("yarn-offline-mirror"))
        return ProjectFiles(LOCKFILE, (), read=(".yarnclean", *self.in_project(self.custom_release)), state=mirror)

    @property
    def ignored_settings(self) -> Mapping[str, Sequence[str]]:
        in_yarnrc = {CLASSIC_RC: sorted(set(self._ignored))} if self._ignored else {}
        return {**self.npm.ignored_settings, **in_yarnrc}

    @property
    def is_offline(self) -> bool:
        return self._is_on("offline")

    @property
    def is_frozen(self) -> bool:
        has_lockfile = os.path.isfile(f"{self.root}/{LOCKFILE}")
        return self.routed.command == "install" and has_lockfile and self._is_on("frozen-lockfile")

    @property
    def omits_packages(self) -> bool:
        is_production = self.context.env.get("NODE_ENV") == "production" or OPTIONS.is_on(self.args, "--prod")
        return is_production or any(map(self._is_on, ("production", "ignore-optional", "focus")))

    @property
    def skip_reason(self) -> str | None:
        return "ignore-scripts" if self._is_on("ignore-scripts") or self.npm.settings["ignore-scripts"] else None

    @property
    def script_variables(self) -> Mapping[str, str]:
        return {"YARN_IGNORE_PATH": "1", "YARN_CACHE_FOLDER": "{home}/.cache/yarn", "YARN_WRAP_OUTPUT": "false"}

    def registries(self) -> Registries:
        return self._registries

    @cached_property
    def _registries(self) -> Registries:
        """An .npmrc beats a .yarnrc. A lockfile may name either manager's default, and Yarn goes there."""
        npms = self.npm.config.registries()
        yarns = self.default_registry("lib/cli.js", rb"YARN_REGISTRY = '([^']+)'")
        is_set_for_npm = npms.default != npms.built_in or self.npmrc.value("registry")
        default = npms.default if is_set_for_npm else self._settings.get("registry", yarns)
        return replace(npms, default=default, others=(yarns, npms.built_in))

    def npmrc_for(self, endpoints: Collection[str]) -> bytes:
        return self.npmrc.for_sandbox(endpoints, _HARMLESS, self._registries.default)

    def check_settings(self, on_host: OnHost) -> None:
        OPTIONS.refuse(self.args, _REFUSED)
        for key, value in self._settings.items():
            if key.startswith("--"):
                OPTIONS.refuse([f"--{_plain_name(key)}={value}"], _REFUSED)
        if table(read_json(on_host(f"{self.root}/{MANIFEST}")), "installConfig").get("pnp"):
            raise ManagerError("safeinstall cannot gate Plug'n'Play, which `installConfig` turns on.", _ONLY_MODULES)

    def parse_lockfile(self, text: str) -> list[LockedPackage]:
        return parse_classic(text, self.root)

    # Starting it

    def resolving(self, cooldown: Cooldown | None, *, with_code: bool) -> Launch | None:
        """Yarn 1 can neither pass over a young version nor stop at the lockfile. What it unpacks is thrown away."""
        if cooldown:
            return None
        left_out = (*_WRITE_NO_LOCKFILE, "frozen-lockfile") if self.routed.command == "install" else _WRITE_NO_LOCKFILE
        args = [*OPTIONS.without(self.args, [f"--{name}" for name in left_out]), "--ignore-scripts"]
        return self._launch(args, left_out)._replace(entry=self.custom_release if with_code else None)

    def building(self, *, as_resolved: bool) -> Launch:
        if as_resolved:
            return self._launch(["install", "--frozen-lockfile", *OPTIONS.only(self.args, _SHAPING_OPTIONS)])
        return self._launch(self.args)

    def _launch(self, args: Sequence[str], left_out: Collection[str] = ()) -> Launch:
        settings = {}
        for key, value in self._settings.items():
            is_known_flag = not key.startswith("--") or _plain_name(key) in _HARMLESS
            is_login = key.startswith(("//", "_"))  # Those are in the .npmrc, if their host is in reach.
            if is_known_flag and not is_login and key not in _NOT_FOR_THE_SANDBOX and _plain_name(key) not in left_out:
                settings[key] = value
        if not self.files.state:
            settings.pop("yarn-offline-mirror", None)
        settings |= {"disable-self-update-check": "true", "proxy": PROXY_URL, "https-proxy": PROXY_URL}
        settings["prefix"] = "/tmp"  # Yarn warns before each script unless it can write its global folder.
        settings["strict-ssl"] = json.dumps(self.npm.settings["strict-ssl"] is not False)
        lines = [f"{json.dumps(key)} {_as_written(value)}\n" for key, value in settings.items()]
        variables = {**self.npmrc.variables(), "YARN_IGNORE_PATH": "1", "YARN_CACHE_FOLDER": CACHE_FOLDER}
        args = [*OPTIONS.without(args, _READ_BY_US), "--non-interactive"]
        return Launch(args, variables, {CLASSIC_RC: "".join(lines).encode()})

    def confirm_pins(self, run: Callable[[Launch], Ended]) -> None:
        """There are none."""

    def confirm_greeting(self, settings: Sequence[str]) -> None:
        """Yarn 1 sends none."""

    def while_building(self, on_host: OnHost) -> contextlib.nullcontext[None]:
        return contextlib.nullcontext()


def _plain_name(key: str) -> str:
    """Return the setting or flag that a key is about: `exact` for `--add.exact`."""
    return key.removeprefix("--").rpartition(".")[2] if key.startswith("--") else key


def _as_written(value: str) -> str:
    return value if value in ("true", "false") or value.isdigit() else json.dumps(value)
