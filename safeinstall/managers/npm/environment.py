"""npm's variables: which of the user's it gets, and which of its own are fit for a script."""

import re
from collections.abc import Mapping

from safeinstall.core.access.variables import is_withheld
from safeinstall.core.script import OfferedVariables
from safeinstall.managers.npm.config import NpmConfig
from safeinstall.managers.npm.settings import as_exported, setting_in
from safeinstall.policy.knowledge import matches

# How npm was asked, such as `ci` or `install --offline`.
INCIDENTAL = (
    "npm_command", "npm_package_resolved", "npm_package_integrity", "npm_config_audit", "npm_config_fund",
    "npm_config_offline", "npm_config_prefer_o*", "npm_config_save*", "npm_config_progress", "npm_config_color",
    "npm_config_loglevel", "npm_config_foreground_scripts", "npm_config_json", "COLOR",
)  # fmt: skip
LOCATIONS = {"npm_node_execpath": "{node}", "npm_config_cache": "{home}/.npm", "npm_config_nodedir": "{headers}"}

_FOR_NPM = (
    "LANG", "LC_*", "TZ", "TERM", "NO_COLOR", "NODE_ENV", "NODE_EXTRA_CA_CERTS", "NODE_TLS_REJECT_UNAUTHORIZED",
    "NODE_USE_SYSTEM_CA", "CI", "GITHUB_ACTIONS", "GITLAB_CI", "UV_THREADPOOL_SIZE",
)  # fmt: skip
_SET_BY_NPM = ("npm_package_*", "npm_lifecycle_*", "npm_command", "INIT_CWD", "NODE_PATH", "npm_execpath", "COLOR")
_HARMLESS_NODE_OPTION = re.compile(
    r"--(max-(old|semi)-space-size=\d+|dns-result-order=\w+|(no-)?use-(openssl|system|bundled)-ca"
    r"|tls-(min|max)-v1\.\d|tls-cipher-list=[\w:!+@=.,-]+)"
)
_SWITCHES = ("true", "false", "")  # npm exports a false setting as an empty variable.
# In npm's sandbox these have our values (see `sandboxed`), which mean nothing in a script's.
_OUR_SETTINGS = (
    "script_shell", "git", "userconfig", "globalconfig", "cache", "logs_dir", "logs_max", "proxy", "https_proxy",
    "noproxy", "cafile", "ignore_extension", "color", "node_options",
)  # fmt: skip


def for_npm(user: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that npm gets in its sandbox."""
    variables = {name: value for name, value in user.items() if setting_in(name) or matches(name, _FOR_NPM)}
    variables["NODE_DISABLE_COMPILE_CACHE"] = "1"  # npm would fill it on every run, in a /tmp that is thrown away.
    return variables


def node_flags(user: Mapping[str, str]) -> list[str]:
    """Return those of the user's NODE_OPTIONS that load no code."""
    words = user.get("NODE_OPTIONS", "").replace('"', "").split()
    return [word for word in words if _HARMLESS_NODE_OPTION.fullmatch(word.replace("_", "-"))]  # Node takes either.


def sort_offered(offered: Mapping[str, str], config: NpmConfig) -> OfferedVariables:
    """Sort the environment that npm would have given a script. What is in neither group is dropped."""
    from_variables = {as_exported(key) for key in config.from_variables}
    harmless = {}
    on_request = {}
    for key, text in {**config.kept_from_npm(), **offered}.items():
        name, _, value = f"{key}={text}".partition("=")  # As a program reads it, if a manifest's key has an `=`.
        setting = setting_in(name)
        if not setting:
            if _is_npms_own(name, value):
                harmless[name] = value
        elif setting not in _OUR_SETTINGS:
            on_request[name] = value
            is_known = value in _SWITCHES or config.is_harmless(setting)
            if is_known and setting not in from_variables and not is_withheld(setting, value):
                harmless[name] = value
    path = offered.get("PATH", "").split(":")
    added_by_npm = [folder for folder in path if folder.endswith(("/node_modules/.bin", "/node-gyp-bin"))]
    return OfferedVariables(harmless, on_request, tuple(added_by_npm))


def _is_npms_own(name: str, value: str) -> bool:
    """Whether npm sets this variable itself, to a value that any script may see."""
    if name == "NODE_ENV":
        return value == "production"  # It does so when it omits `dev`.
    if name == "npm_package_resolved":
        return "?" not in value
    return matches(name, _SET_BY_NPM)
