"""One install by pnpm: its flags in each phase, and the pins that send every script to the stub."""

import contextlib
import json
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from safeinstall.core.gateway.service import PROXY_URL
from safeinstall.core.identity.sources import Registries
from safeinstall.core.manifest import MANIFEST, read_json, table
from safeinstall.core.tree import stamp, status_of
from safeinstall.errors import ManagerError
from safeinstall.managers.interface import Ended
from safeinstall.managers.npm.invocation import Invocation
from safeinstall.managers.pnpm import records
from safeinstall.managers.pnpm.commands import FILTER_OPTIONS, FOLDER_OPTIONS, OPTIONS
from safeinstall.managers.pnpm.known_settings import HARMLESS
from safeinstall.managers.pnpm.lockfile import parse_lockfile
from safeinstall.managers.pnpm.settings import VARIABLE_PREFIX, PnpmSettings, key_of_flag
from safeinstall.managers.pnpm.store import METADATA_FOLDER, PnpmStore
from safeinstall.managers.pnpm.workspace import LOCKFILE, WORKSPACE_FILE, dashed, pnpmfiles, workspaces_of
from safeinstall.managers.stubbed.dialect import SCRIPT_SHELL, Cooldown, Launch, OnHost, ProjectFiles
from safeinstall.managers.stubbed.documents import read_table, texts_in
from safeinstall.managers.stubbed.lockfile import LockedPackage
from safeinstall.managers.stubbed.routing import CommandContext, Routed

# Without these a script, or the project's code, would run in pnpm's sandbox, or leave its output in the store.
_VITAL_PINS = {"script-shell": SCRIPT_SHELL, "shell-emulator": "false", "side-effects-cache": "false"}
_PINS = {
    **_VITAL_PINS,
    "side-effects-cache-readonly": "false",
    "package-import-method": "clone-or-copy",  # A script could write through a hard link.
    "verify-store-integrity": "true",
    "cache-dir": METADATA_FOLDER,
    "proxy": PROXY_URL,
    "https-proxy": PROXY_URL,
    "update-notifier": "false",
}
_OWN_VERSION_ONLY = {"pm-on-fail": "ignore", "manage-package-manager-versions": "false"}
_READ_BY_US = ("userconfig", "npmrc-auth-file", "http-proxy", "no-proxy", "state-dir", "cafile")
_OMITTING = ("-P", "--prod", "--production", "-D", "--dev", "--no-optional")  # To `add`, some say where to save.
# What a frozen install keeps of the command in whose place it runs.
_SHAPING_SETTINGS = (
    "filter", "filter-prod", "optional", "offline", "ignore-scripts", "ignore-workspace", "cpu", "os", "libc",
    "node-linker", "shamefully-hoist", "runtime", "lockfile-only", "silent", "reporter", "loglevel",
)  # fmt: skip
_NEVER_RESOLVING = ("rebuild", "ci", "prune", "approve-builds")


class PnpmDialect:
    """A `Dialect`."""

    greets = False
    secrets: frozenset[str] = frozenset()

    def __init__(self, context: CommandContext, routed: Routed, settings: PnpmSettings) -> None:
        self.context = context
        self.routed = routed
        self._settings = settings
        self._root = context.root
        self._major = context.release.major if context.release else 0
        self._has_written_modules = False

    # What the command and the settings come to

    @property
    def npm(self) -> Invocation:
        return self._settings.npmrc.npm

    @cached_property
    def cache(self) -> PnpmStore:
        prefers_cache = self.is_offline or self._settings.is_on("prefer-offline")
        return PnpmStore(self.context, self._settings, prefers_cache=prefers_cache)

    @cached_property
    def files(self) -> ProjectFiles:
        settings = self._settings
        read = [
            *texts_in(settings.get("patched-dependencies")),
            *texts_in(settings.get("only-built-dependencies-file")),
        ]
        read += [os.path.relpath(path, self._root) for path in self._pnpmfiles]
        return ProjectFiles(LOCKFILE, settings=(WORKSPACE_FILE,), read=tuple(read))

    @cached_property
    def _pnpmfiles(self) -> list[str]:
        if self._settings.is_on("ignore-pnpmfile"):
            return []
        return pnpmfiles(self._root, self._settings.get("pnpmfile"))

    @property
    def ignored_settings(self) -> Mapping[str, Sequence[str]]:
        in_workspace = {WORKSPACE_FILE: self._settings.ignored} if self._settings.ignored else {}
        return {**self.npm.ignored_settings, **in_workspace}

    @property
    def is_silent(self) -> bool:
        args = self.routed.args
        return OPTIONS.is_on(args, "-s", "--silent") or OPTIONS.value(args, "--reporter", "--loglevel") == "silent"

    @property
    def is_offline(self) -> bool:
        return self._settings.is_on("offline")

    @property
    def is_frozen(self) -> bool:
        if self.routed.command in _NEVER_RESOLVING:
            return True
        if self.routed.command != "install" or self.added_specs():
            return False
        chosen = self._settings.get("frozen-lockfile")
        if chosen is not None:
            return bool(chosen == "true")
        in_ci = self.context.is_in_ci and not self._settings.is_on("lockfile-only")
        return in_ci and os.path.isfile(f"{self._root}/{LOCKFILE}")

    @property
    def omits_packages(self) -> bool:
        return OPTIONS.is_on(self.routed.args, *FILTER_OPTIONS, *self._omitting_options())

    def _omitting_options(self) -> Sequence[str]:
        return () if self.added_specs() or self.routed.command == "remove" else _OMITTING

    @property
    def skip_reason(self) -> str:
        return "ignore-scripts" if self._settings.is_on("ignore-scripts") else "allowBuilds"

    @property
    def script_variables(self) -> Mapping[str, str]:
        settings = {**_OWN_VERSION_ONLY, "verify-deps-before-run": "false", "update-notifier": "false"}
        prefix = "npm_config_" if self._major == 10 else VARIABLE_PREFIX
        return {prefix + key.replace("-", "_"): value for key, value in settings.items()}

    def registries(self) -> Registries:
        return replace(self.npm.config.registries(), others=self._settings.named_registries())

    def npmrc_for(self, endpoints: Collection[str]) -> bytes:
        return self._settings.npmrc.for_sandbox(endpoints, {*HARMLESS, "pnpmfile"}, self.registries().default)

    def workspaces(self) -> list[str]:
        if OPTIONS.is_on(self.routed.args, "--ignore-workspace"):
            return []
        return workspaces_of(self._root, self._settings.workspace)

    def further_specs(self) -> list[str]:
        places = [self._settings.get(key) for key in ("overrides", "catalog", "catalogs", "package-extensions")]
        return list(texts_in([*places, table(read_json(f"{self._root}/{MANIFEST}"), "resolutions")]))

    def added_specs(self) -> list[str]:
        words = OPTIONS.words(self.routed.args)
        if self.routed.command not in ("add", "install") or self.routed.word not in words:
            return []
        return words[words.index(self.routed.word) + 1 :]

    def check_settings(self, on_host: OnHost) -> None:
        self._settings.check(read_table(on_host(f"{self._root}/{WORKSPACE_FILE}"), shown_as=WORKSPACE_FILE))

    def parse_lockfile(self, text: str) -> list[LockedPackage]:
        return parse_lockfile(text, self._root, with_runtimes=self._settings.get("runtime") != "false")

    # Starting it

    def resolving(self, cooldown: Cooldown | None, *, with_code: bool) -> Launch:
        pins = {"ignore-scripts": "true", "lockfile": "true"}
        flags = ["--lockfile-only"] if self._major >= 12 else ["--config.lockfile-only=true"]
        if not with_code:
            pins["ignore-pnpmfile"] = "true"
        if cooldown:
            own = "minimum-release-age"
            cooldown = cooldown.merged_with(self._settings.get(own), self._settings.get(f"{own}-exclude"))
            pins[own] = str(cooldown.minutes)
            flags += [f"--config.minimum-release-age-exclude={name}" for name in cooldown.exempt]
        return self._launch([*_without_settings(self.routed.args, {"lockfile-only"}), *flags], pins)

    def building(self, *, as_resolved: bool) -> Launch:
        args = list(self.routed.args)
        pins = {"ignore-pnpmfile": "true"}
        if as_resolved:
            args = ["install", "--frozen-lockfile", *self._shaping_arguments()]
        elif not self.is_frozen and not self.is_offline:
            pins["prefer-offline"] = "true"  # So it chooses from the same metadata as when it resolved.
        return self._launch(args, pins)

    def _shaping_arguments(self) -> list[str]:
        kept: list[str] = []
        for group in OPTIONS.grouped(self.routed.args):
            option = group[0].partition("=")[0]
            if key_of_flag(option) in _SHAPING_SETTINGS or option in ("-F", "-s", *self._omitting_options()):
                kept += group
        return kept

    def _launch(self, args: Sequence[str], further_pins: Mapping[str, str]) -> Launch:
        """Return a start with our pins. Only a flag beats every file, and a repeated one can crash pnpm."""
        pins = {**_PINS, **_OWN_VERSION_ONLY, "store-dir": self.cache.path, **further_pins}
        users = _without_settings(OPTIONS.without(args, FOLDER_OPTIONS), {*pins, *_READ_BY_US})
        variables = self._settings.npmrc.variables()
        variables["PNPM_MAX_WORKERS"] = str(len(os.sched_getaffinity(0)))  # They copy, where pnpm alone would link.
        for name, value in self.context.env.items():
            if name.lower().startswith(VARIABLE_PREFIX) and dashed(name[len(VARIABLE_PREFIX) :].lower()) in HARMLESS:
                variables[name] = value
        users_file = Path(self._settings.config_folder, "config.yaml")
        home_files = {".config/pnpm/config.yaml": users_file.read_bytes()} if users_file.is_file() else {}
        return Launch([*(f"--config.{key}={value}" for key, value in pins.items()), *users], variables, home_files)

    def confirm_pins(self, run: Callable[[Launch], Ended]) -> None:
        expected = {**_VITAL_PINS, "ignore-pnpmfile": "true"}
        ended = run(self._launch(["config", "list", "--json"], {"ignore-pnpmfile": "true"}))
        try:
            in_force = {dashed(key): json.dumps(value).strip('"') for key, value in json.loads(ended.stdout).items()}
        except (ValueError, AttributeError):
            complaint = (ended.stderr or ended.stdout).decode(errors="replace").strip()[-400:]
            cause = f"pnpm does not start in its sandbox, or cannot read its settings: {complaint}"
            raise ManagerError(cause, "Check the settings, and that this Node.js suits this pnpm.") from None
        loose = sorted(key for key, value in expected.items() if in_force.get(key) != value)
        if loose:
            raise ManagerError(
                f"This pnpm does not heed safeinstall's {', '.join(loose)}, so its scripts cannot be gated.",
                "Switch to another version of pnpm, or upgrade safeinstall.",
            )

    def confirm_greeting(self, settings: Sequence[str]) -> None:
        """pnpm sends none."""

    @contextlib.contextmanager
    def while_building(self, on_host: OnHost) -> Iterator[None]:
        modules_file = f"{self._root}/{records.MODULES_FILE}"
        before = status_of(on_host(modules_file))
        with contextlib.ExitStack() as hidden:
            if self._pnpmfiles or self._settings.get("config-dependencies"):
                hidden.enter_context(records.without_pnpmfile_checksum(self._root, on_host))
            yield
        after = status_of(on_host(modules_file))
        self._has_written_modules = after is not None and (before is None or stamp(before) != stamp(after))
        records.remove_links_into_store(self._root, on_host)
        names_store = self._settings.get("store-dir") is not None
        records.restore_users_settings(self._root, on_host, self._pnpmfiles, names_store=names_store)

    def has_installed_despite_failing(self, ended: Ended, on_host: OnHost) -> bool:
        """Under `strictDepBuilds`, a whole install fails if it has left out a script that nobody has decided on."""
        says_so = b"ERR_PNPM_IGNORED_BUILDS" in ended.stdout + ended.stderr
        return says_so and self._has_written_modules and records.has_unapproved_builds(self._root, on_host)


def _without_settings(args: Sequence[str], keys: Collection[str]) -> list[str]:
    return [word for group in OPTIONS.grouped(args) if key_of_flag(group[0]) not in keys for word in group]
