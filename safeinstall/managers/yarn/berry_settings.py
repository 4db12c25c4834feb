"""Berry's settings, put together by us from its files and variables. Yarn gets only those that are listed here."""

import base64
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from safeinstall.core.key import KEY_VARIABLE
from safeinstall.core.manifest import table
from safeinstall.errors import ManagerError
from safeinstall.managers.stubbed.documents import Table, read_text, texts_in
from safeinstall.managers.stubbed.routing import CommandContext
from safeinstall.managers.yarn.rc_files import BERRY_RC, RcFile, plugins_in, rc_files

# These shape the tree or the output, and name no host, file or program.
HARMLESS = (
    "approvedGitRepositories", "cacheMigrationMode", "catalog", "catalogs", "checksumBehavior", "compressionLevel",
    "defaultLanguageName", "defaultProtocol", "defaultSemverRangePrefix", "enableColors", "enableGlobalCache",
    "enableHardenedMode", "enableHyperlinks", "enableImmutableCache", "enableImmutableInstalls", "enableInlineBuilds",
    "enableInlineHunks", "enableMessageNames", "enableNetwork", "enableOfflineMode", "enableProgressBars",
    "enableScripts", "enableTimers", "enableTips", "enableTransparentWorkspaces", "httpRetry", "httpTimeout",
    "immutablePatterns", "logFilters", "minizip", "networkConcurrency", "nmHoistingLimits", "nmMode",
    "nmSelfReferences", "nodeExperimentalPackageMap", "nodeLinker", "nodePackageMapType", "npmMinimalAgeGate",
    "npmPreapprovedPackages", "packageExtensions", "preferReuse", "preferTruncatedLines", "supportedArchitectures",
    "taskPoolConcurrency", "taskPoolMode", "tsEnableAutoTypes",
)  # fmt: skip
OF_REGISTRIES = (
    "enableStrictSsl", "npmAlwaysAuth", "npmAuthIdent", "npmAuthToken", "npmRegistries", "npmRegistryServer",
    "npmScopes", "unsafeHttpWhitelist",
)  # fmt: skip
_PATHS = ("cacheFolder", "globalFolder", "httpsCaFilePath", "httpsCertFilePath", "installStatePath")
_KNOWN = (*HARMLESS, *OF_REGISTRIES, *_PATHS, "httpProxy", "httpsProxy")
_FOR_NPM = {
    "httpProxy": "proxy",
    "httpsProxy": "https-proxy",
    "httpsCaFilePath": "cafile",
    "enableStrictSsl": "strict-ssl",
}
_VARIABLES_FILE = ".env.yarn"
_ASSIGNMENT = re.compile(r"""^ *(?:export +)?(\w+) *= *(?:"([^"]*)"|'([^']*)'|([^#\n]*))""", re.MULTILINE)
_VARIABLE = re.compile(r"\$\{(?P<name>\w+)(?:(?P<if_empty>:)?-(?P<default>[^{}]*))?\}")


class BerrySettings:
    """A project that is not trusted has no say in hosts and paths, and can take nothing from a variable."""

    def __init__(self, context: CommandContext, *, is_trusted: bool) -> None:
        self.values: Table = {}
        self.ignored: list[str] = []
        self.plugins: list[str] = []  # The project's.
        self._env = {name: value for name, value in context.env.items() if name != KEY_VARIABLE}
        if is_trusted:
            self._env |= _variables_in(f"{context.root}/{_VARIABLES_FILE}")
        for file in reversed(rc_files(BERRY_RC, context.start)):
            self._add_file(file, is_trusted=is_trusted or not file.is_projects)
        by_variable = {variable_for(key): key for key in _KNOWN}
        for name, value in context.env.items():
            if name.upper() in by_variable:
                self.values[by_variable[name.upper()]] = value

    def _add_file(self, file: RcFile, *, is_trusted: bool) -> None:
        if file.is_projects:
            self.plugins += plugins_in(file)
        for key, written in file.settings.items():
            if key not in _KNOWN or written == "":
                continue
            if not is_trusted and (key not in HARMLESS or any("${" in text for text in texts_in(written))):
                self.ignored.append(key)
                continue
            value = self._filled_in(written, file)
            self.values[key] = file.place_of(str(value)) if key in _PATHS else _merged(self.values.get(key), value)

    def _filled_in(self, value: Any, file: RcFile) -> Any:
        def replacement(variable: re.Match[str]) -> str:
            found = self._env.get(variable["name"])
            if found or (found is not None and not (variable["if_empty"] and variable["default"] is not None)):
                return found
            if variable["default"] is None:
                cause = f"{file.path} uses the variable {variable['name']}, which is not set."
                raise ManagerError(cause, f"Set it, or write ${{{variable['name']}:-}} there.")
            return variable["default"]

        if isinstance(value, dict):
            return {key: self._filled_in(item, file) for key, item in value.items() if item != ""}
        if isinstance(value, list):
            return [self._filled_in(item, file) for item in value]
        return _VARIABLE.sub(replacement, value)

    def is_on(self, key: str, *, default: bool = False) -> bool:
        value = self.values.get(key)
        return default if value is None else value in ("true", "1")

    def scoped_registries(self) -> dict[str, str]:
        scopes = table(self.values, "npmScopes")
        addresses = {f"@{scope}": table(scopes, scope).get("npmRegistryServer") for scope in scopes}
        return {scope: str(address) for scope, address in addresses.items() if address}

    def secrets(self) -> frozenset[str]:
        found: set[str] = set()
        for _, login in self._logins():
            found.update(str(login[key]) for key in ("npmAuthToken", "npmAuthIdent") if login.get(key))
        return frozenset(found | {secret.partition(":")[2] for secret in found if ":" in secret})

    def for_npm(self) -> dict[str, str]:
        """Return the settings that say how to reach the registries, under npm's keys."""
        given = {name: str(self.values[key]) for key, name in _FOR_NPM.items() if self.values.get(key)}
        given |= {f"{scope}:registry": address for scope, address in self.scoped_registries().items()}
        if self.values.get("npmRegistryServer"):
            given["registry"] = str(self.values["npmRegistryServer"])
        for address, login in self._logins():
            place = f"//{address.partition('//')[2].rstrip('/')}/"
            ident = str(login.get("npmAuthIdent") or "")
            if address and login.get("npmAuthToken"):
                given[f"{place}:_authToken"] = str(login["npmAuthToken"])
            elif address and ident:
                given[f"{place}:_auth"] = base64.b64encode(ident.encode()).decode() if ":" in ident else ident
        return given

    def _logins(self) -> Iterator[tuple[str, Mapping[str, Any]]]:
        """Yield each table that may hold a login, the weakest first, with its registry's address if that is given."""
        default = str(self.values.get("npmRegistryServer", ""))
        yield default, self.values
        registries = table(self.values, "npmRegistries")
        for address in registries:
            yield address, table(registries, address)
        scopes = table(self.values, "npmScopes")
        for scope in scopes:
            yield str(table(scopes, scope).get("npmRegistryServer", default)), table(scopes, scope)


def _variables_in(path: str) -> dict[str, str]:
    """Return those that the project defines for its settings. A link is not followed: it could lead to any secret."""
    text = None if os.path.islink(path) else read_text(path, shown_as=_VARIABLES_FILE)
    return {name: double or single or bare.strip() for name, double, single, bare in _ASSIGNMENT.findall(text or "")}


def variable_for(key: str) -> str:
    """Return the variable that gives a setting: YARN_NODE_LINKER for `nodeLinker`."""
    return "YARN_" + re.sub(r"(?=[A-Z])", "_", key).upper()


def _merged(weaker: Any, stronger: Any) -> Any:
    """Return what Yarn makes of a setting that two files have."""
    if isinstance(weaker, dict) and isinstance(stronger, dict):
        return weaker | {key: _merged(weaker.get(key), value) for key, value in stronger.items()}
    if isinstance(weaker, list) and isinstance(stronger, list):
        return weaker + stronger
    return stronger
