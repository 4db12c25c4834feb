"""Which of npm's settings are known to hold no secret. Names are in the form that npm exports: `target_arch`."""

from collections.abc import Collection

from safeinstall.core.secret_values import is_secret_name, tokens_in
from safeinstall.policy.knowledge import knowledge, matches

VARIABLE_PREFIX = "npm_config_"

# npm defines these, but they say who the user is, or how to reach the user's network.
_PERSONAL = ("ca", "cafile", "cert", "*proxy", "init_author_*", "init.author.*", "call", "token_description")
# npm exports these without defining them.
_EXPORTED = ("global_prefix", "local_prefix", "node_gyp", "npm_version")
_OF_BUILD_TOOLS = (
    # node-gyp
    "arch", "clang", "debug", "devdir", "directory", "dist_url", "disturl", "enable_lto", "ensure",
    "force_process_config", "jobs", "make", "node_engine", "nodedir", "openssl_fips", "python", "release",
    "tarball", "target", "thin", "unsafe_perm",
    # node-pre-gyp, prebuild-install and cmake-js
    "build_from_source", "compile", "download", "fallback_to_build", "platform", "runtime", "tag_prefix",
    "target_*", "toolset", "update_binary", "*local_prebuilds", "cmake_*",
)  # fmt: skip
# Packages that download a binary name their settings alike. Those that they share with variables are in rules.yaml.
_OF_DOWNLOADERS = (
    "*_binary_*", "*_download*", "*_cdn_url", "*_libvips_*", "*_version", "skip_*", "*_skip_*",
    "electron_*", "onnxruntime_*", "sharp_*", "sqlite", "sqlite_*",
)  # fmt: skip


def as_exported(key: str) -> str:
    return key.lower().replace("-", "_")


def setting_in(variable: str) -> str | None:
    """Return the setting that a variable names, if any."""
    if not variable.lower().startswith(VARIABLE_PREFIX):
        return None
    return as_exported(variable[len(VARIABLE_PREFIX) :])


def is_harmless(setting: str, defined: Collection[str]) -> bool:
    """Whether a setting of this name holds no secret as a rule. `defined` are the options of this npm."""
    if setting in defined:
        return not is_secret_name(setting) and not matches(setting, _PERSONAL)
    if is_secret_name(setting) or tokens_in(setting):
        return False
    if matches(setting, (*_EXPORTED, *_OF_BUILD_TOOLS, *_OF_DOWNLOADERS)):
        return True
    return matches(setting.upper(), knowledge().passed_variables)
