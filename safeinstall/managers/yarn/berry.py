"""One install by Berry. It reads no file of the project's settings: it gets one that we write, with our plugin."""

import contextlib
import json
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from safeinstall.core.access.plan import PathRule
from safeinstall.core.gateway.service import PROXY_URL
from safeinstall.core.identity.sources import Registries
from safeinstall.core.manifest import MANIFEST, read_json
from safeinstall.dirs import OUR_PREFIX, home_dir
from safeinstall.errors import ManagerError
from safeinstall.managers.interface import Ended
from safeinstall.managers.npm.certificates import certificates_for_sandbox
from safeinstall.managers.npm.probe import OtherReader
from safeinstall.managers.stubbed.dialect import Cooldown, Launch, OnHost, ProjectFiles
from safeinstall.managers.stubbed.documents import Table, read_text, texts_in
from safeinstall.managers.stubbed.lockfile import LockedPackage
from safeinstall.managers.stubbed.npmrc import Npmrc
from safeinstall.managers.stubbed.own_cache import names_in, project_cache
from safeinstall.managers.yarn.berry_settings import HARMLESS, OF_REGISTRIES, BerrySettings, variable_for
from safeinstall.managers.yarn.cache import CACHE_FOLDER, BerryCache
from safeinstall.managers.yarn.commands import OPTIONS
from safeinstall.managers.yarn.common import YarnDialect
from safeinstall.managers.yarn.lockfile import LOCKFILE, parse_berry
from safeinstall.managers.yarn.rc_files import BERRY_RC

_RC_NAME = f"{OUR_PREFIX}-yarnrc.yml"  # What Yarn looks for in a project. No file of such a name is ever staged.
_PLUGIN_FOLDER = "/run/safeinstall/plugin"
_JS_FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "js")
_INSTALL_STATE = ".yarn/install-state.gz"
_PROJECT_CACHE = ".yarn/cache"
_MODULES_STATE = "node_modules/.yarn-state.yml"
_PINS: Table = {
    "globalFolder": CACHE_FOLDER,
    "httpProxy": PROXY_URL,
    "httpsProxy": PROXY_URL,
    "enableConstraintsChecks": False,  # They are the project's code.
    "enableTelemetry": False,
    "injectEnvironmentFiles": [],
    "ignorePath": True,
}
_GREETING = ["node-modules", "false", "safeinstall"]  # See js/plugin.js.
_IMMUTABLE = ("--immutable", "--frozen-lockfile")
_AGE_GATE_SINCE = (4, 10)
_PATCH_FILES = re.compile(r"patch:[^#]*#(?P<files>[^:]*)")


class BerryDialect(YarnDialect):
    """A `Dialect`."""

    greets = True

    def read_settings(self) -> None:
        self._settings = BerrySettings(self.context, is_trusted=self.is_trusted)
        self.npmrc = Npmrc(self.context, self._settings.for_npm(), OtherReader((), False), is_trusted=False)

    # What the command and the settings come to

    @cached_property
    def cache(self) -> BerryCache:
        data_home = self.context.env.get("XDG_DATA_HOME")
        default = f"{data_home}/yarn/berry" if data_home else f"{home_dir()}/.yarn/berry"
        users = [f"{self._settings.values.get('globalFolder', default)}/cache"]
        if self._project_cache:
            users.append(f"{self.root}/{self._project_cache}")
        return BerryCache(
            f"{project_cache('yarn', self.root)}/berry",
            users if self.is_trusted else users[:1],
            prefers_cache=self.is_offline,
            has_strangers_archives=not self.is_trusted and bool(self._project_cache and names_in(users[-1])),
        )

    @cached_property
    def _project_cache(self) -> str | None:
        """The folder in which the project keeps its own archives, if it does."""
        if self._settings.is_on("enableGlobalCache", default=True):
            return None
        chosen = self.in_project(self._settings.values.get("cacheFolder", f"{self.root}/{_PROJECT_CACHE}"))
        return chosen[0] if chosen else None

    @cached_property
    def files(self) -> ProjectFiles:
        read = (*self.in_project(self.custom_release, *self._settings.plugins, *self._patch_files()), ".yarn/patches")
        state = (_INSTALL_STATE, self._project_cache) if self._project_cache else (_INSTALL_STATE,)
        return ProjectFiles(LOCKFILE, (), read, state)

    def _patch_files(self) -> Iterator[str]:
        """Yield each file that a manifest's `patch:` names: from the project's root after `~/`, or else beside it."""
        for folder in (self.root, *self.workspaces()):
            for spec in texts_in(read_json(f"{folder}/{MANIFEST}")):
                for patch in _PATCH_FILES.finditer(spec):
                    for name in unquote(patch["files"]).split("&"):
                        path = name.rpartition("!")[2]
                        base = self.root if path.startswith("~/") else folder
                        yield os.path.normpath(os.path.join(base, path.removeprefix("~/")))

    @property
    def secrets(self) -> frozenset[str]:
        return self._settings.secrets()

    @property
    def ignored_settings(self) -> Mapping[str, Sequence[str]]:
        return {BERRY_RC: sorted(set(self._settings.ignored))} if self._settings.ignored else {}

    @property
    def is_offline(self) -> bool:
        return self._settings.is_on("enableOfflineMode") or not self._settings.is_on("enableNetwork", default=True)

    @property
    def is_frozen(self) -> bool:
        if self.routed.command in ("rebuild", "focus") or OPTIONS.is_on(self.args, *_IMMUTABLE):
            return True
        if self.routed.command != "install" or OPTIONS.is_on(self.args, "--no-immutable", "--mode"):
            return False
        return self._settings.is_on("enableImmutableInstalls", default=self.context.is_in_ci)

    @property
    def omits_packages(self) -> bool:
        return self.routed.command == "focus"

    @property
    def skip_reason(self) -> str:
        return "--mode" if OPTIONS.is_on(self.args, "--mode") else "enableScripts"

    @property
    def script_variables(self) -> Mapping[str, str]:
        settings = {"rcFilename": _RC_NAME, "nodeLinker": "node-modules", "ignorePath": "1", "enableTelemetry": "0"}
        return {variable_for(key): value for key, value in settings.items()}

    def registries(self) -> Registries:
        return self._registries

    @cached_property
    def _registries(self) -> Registries:
        default = self._settings.values.get("npmRegistryServer")
        default = default or self.default_registry("", rb'npmRegistryServer:\{[^{}]*default:"([^"]+)"')
        built_in = self.npm.config.default_registry
        return Registries(str(default), self._settings.scoped_registries(), built_in)

    def npmrc_for(self, endpoints: Collection[str]) -> bytes:
        return b""

    def further_specs(self) -> list[str]:
        places = [self._settings.values.get(key) for key in ("catalog", "catalogs", "packageExtensions")]
        return [*super().further_specs(), *texts_in(places)]

    def check_settings(self, on_host: OnHost) -> None:
        values = self._settings.values
        if values.get("nodeLinker") != "node-modules":
            raise ManagerError(
                f"safeinstall cannot gate Yarn's {values.get('nodeLinker', 'pnp')} linker. With Plug'n'Play, packages "
                "stay in a shared cache and Yarn loads the project's .pnp.cjs; only a plain node_modules is checked.",
                f"Put `nodeLinker: node-modules` in {BERRY_RC}.",
            )
        if "\n<<<<<<< " in (read_text(on_host(f"{self.root}/{LOCKFILE}"), shown_as=LOCKFILE) or ""):
            raise ManagerError(
                f"{LOCKFILE} has a merge conflict. Yarn would mend it from git's history, which its sandbox lacks.",
                f"Take one side, with `git checkout --ours {LOCKFILE}`, and install again.",
            )
        state = values.get("installStatePath", f"{self.root}/{_INSTALL_STATE}")
        if state != f"{self.root}/{_INSTALL_STATE}" or values.get("httpsCertFilePath"):
            cause = "safeinstall cannot gate Yarn with `installStatePath` or `httpsCertFilePath`."
            raise ManagerError(cause, "Take that setting out.")

    def parse_lockfile(self, text: str) -> list[LockedPackage]:
        return parse_berry(text, self.root)

    # Starting it

    def resolving(self, cooldown: Cooldown | None, *, with_code: bool) -> Launch | None:
        settings: Table = {"enableImmutableInstalls": False}
        if cooldown and self.context.release and self.context.release.numbers < _AGE_GATE_SINCE:
            return None
        if cooldown:
            own = self._settings.values
            cooldown = cooldown.merged_with(own.get("npmMinimalAgeGate"), own.get("npmPreapprovedPackages"))
            settings |= {"npmMinimalAgeGate": cooldown.minutes, "npmPreapprovedPackages": cooldown.exempt}
        if with_code:
            settings["plugins"] = [f"{self.root}/{name}" for name in self.in_project(*self._settings.plugins)]
        args = [*OPTIONS.without(self.args, ["--mode"]), "--mode=update-lockfile"]
        return self._launch(args, settings)._replace(entry=self.custom_release if with_code else None)

    def building(self, *, as_resolved: bool) -> Launch:
        args = ["install", "--immutable", *OPTIONS.only(self.args, ["--mode"])] if as_resolved else self.args
        if as_resolved and OPTIONS.value(self.args, "--mode") == "update-lockfile":
            args = ["install", "--mode=update-lockfile"]
        return self._launch(args, {"plugins": [f"{_PLUGIN_FOLDER}/plugin.js"]})

    def _launch(self, args: Sequence[str], further: Table) -> Launch:
        values = self._settings.values
        settings = {key: values[key] for key in (*HARMLESS, *OF_REGISTRIES) if key in values} | _PINS | further
        if self._project_cache:
            settings["cacheFolder"] = f"{self.root}/{self._project_cache}"
        else:
            settings["enableGlobalCache"] = True
        if self._links_to_global_store:
            settings["nmMode"] = "classic"
        cafile = certificates_for_sandbox(self.npm).settings.get("cafile")
        if cafile:
            settings["httpsCaFilePath"] = cafile
        variables = {**self.npmrc.variables(), variable_for("rcFilename"): _RC_NAME, variable_for("ignorePath"): "1"}
        rules = [PathRule(_PLUGIN_FOLDER, "readable", _JS_FOLDER), PathRule(CACHE_FOLDER, "throwaway")]
        return Launch(args, variables, {BERRY_RC: json.dumps(settings, indent=2).encode()}, rules)

    @property
    def _links_to_global_store(self) -> bool:
        """Whether Yarn would make hard links to files that all projects share. It is made to copy them."""
        return self._settings.values.get("nmMode") == "hardlinks-global"

    def confirm_pins(self, run: Callable[[Launch], Ended]) -> None:
        """The plugin tells of them as Yarn starts."""

    def confirm_greeting(self, settings: Sequence[str]) -> None:
        if list(settings) != _GREETING:
            raise ManagerError(
                "This Yarn does not heed safeinstall's settings, so its scripts cannot be gated.",
                "Switch to another version of Yarn, or upgrade safeinstall.",
            )

    @contextlib.contextmanager
    def while_building(self, on_host: OnHost) -> Iterator[None]:
        state = f"{self.root}/{_MODULES_STATE}"
        if self._links_to_global_store:  # With another mode on record, Yarn would install everything anew.
            _replace_in(on_host(state), "nmMode: hardlinks-global", "nmMode: classic")
        yield
        if self._links_to_global_store:
            _replace_in(on_host(state), "nmMode: classic", "nmMode: hardlinks-global")
        migrated = Path(on_host(f"{self.root}/{_RC_NAME}"))
        if migrated.is_file():
            lines = " ".join(migrated.read_text(errors="replace").split())
            raise ManagerError(
                f"{LOCKFILE} is from an older Yarn, and this one would keep its ways by changing {BERRY_RC}.",
                f"Put these settings there yourself, or newer values of them: {lines}",
            )


def _replace_in(path: str, old: str, new: str) -> None:
    if os.path.isfile(path):
        Path(path).write_bytes(Path(path).read_bytes().replace(old.encode(), new.encode(), 1))
