"""The environments of npm's sandbox and of each script. Both start empty."""

import os
import re
from collections.abc import Mapping, Sequence

from safeinstall.core.redactor import scrub
from safeinstall.managers.npm import config
from safeinstall.managers.npm.invocation import Invocation
from safeinstall.policy.knowledge import knowledge, matches

_FOR_NPM = (
    "LANG", "LC_*", "TZ", "TERM", "NO_COLOR", "NODE_ENV", "NODE_EXTRA_CA_CERTS", "NODE_TLS_REJECT_UNAUTHORIZED",
    "CI", "GITHUB_ACTIONS", "GITLAB_CI", "UV_THREADPOOL_SIZE",
)  # fmt: skip
_SET_BY_NPM = ("npm_package_*", "npm_lifecycle_*", "npm_command", "INIT_CWD", "NODE_PATH", "npm_execpath", "COLOR")
_SECRET_NAME = re.compile(
    r"auth|token|passw|secret|credential|(^|_)(key|otp|cert|ca|cafile|username|email)($|_)|proxy|[/:]"
)
_HARMLESS_NODE_OPTION = re.compile(
    r"--(max[-_](old|semi)[-_]space[-_]size=\d+|use-(openssl|system)-ca|dns-result-order=\w+)"
)
_MEMORY_PER_JOB = 700 << 20  # What a large C++ file takes to compile.
_CONFIG = "npm_config_"
# In npm's sandbox these have our values, which mean nothing in a script's.
OUR_SETTINGS = (
    "script-shell", "git", "userconfig", "globalconfig", "cache", "logs-dir", "logs-max", "proxy", "https-proxy",
    "noproxy", "cafile", "ignore-extension", "color", "node-options",
)  # fmt: skip


def _exported(key: str) -> str:
    return key.lower().replace("-", "_")


def _setting(variable: str) -> str:
    """The setting that a variable names, in the form that npm exports, or nothing."""
    return _exported(variable[len(_CONFIG) :]) if variable.lower().startswith(_CONFIG) else ""


def for_npm(invocation: Invocation, *, home: str, path: str) -> dict[str, str]:
    user = invocation.npm.env
    return {name: value for name, value in user.items() if _setting(name) or matches(name, _FOR_NPM)} | {
        "HOME": home,
        "PATH": path,
        "NODE_DISABLE_COMPILE_CACHE": "1",  # npm would fill it on every run, in a /tmp that is thrown away.
    }


def node_flags(invocation: Invocation) -> list[str]:
    """Those of the user's NODE_OPTIONS that load no code."""
    return [
        word for word in invocation.npm.env.get("NODE_OPTIONS", "").split() if _HARMLESS_NODE_OPTION.fullmatch(word)
    ]


def for_script(
    invocation: Invocation, offered: Mapping[str, str], *, granted: Sequence[str], denied: Sequence[str]
) -> dict[str, str]:
    """`offered` is what npm would have given it."""
    user = invocation.npm.env
    ours = set(map(_exported, OUR_SETTINGS))
    withheld = ours | set(map(_exported, invocation.from_variables))
    secrets = config.secrets(invocation)

    def is_safe(name: str) -> bool:
        setting = _setting(name)
        return setting not in withheld and not _SECRET_NAME.search(setting) if setting else matches(name, _SET_BY_NPM)

    env = {name: value for name, value in user.items() if matches(name, knowledge().passed_variables)}
    env |= {name: value for name, value in offered.items() if is_safe(name)}
    env = {
        name: scrub(value) if "://" in value and name != "npm_lifecycle_script" else value
        for name, value in env.items()
    }
    env = {name: value for name, value in env.items() if not any(secret in value for secret in secrets)}
    if options := invocation.settings["node-options"] or " ".join(node_flags(invocation)):
        env["NODE_OPTIONS"] = options
    settings = {name: value for name, value in offered.items() if _setting(name) and _setting(name) not in ours}
    env |= {name: value for name, value in (settings | user).items() if granted and matches(name, granted)}
    return {name: value for name, value in env.items() if not matches(name, denied) and "\0" not in name + value}


def parallel_jobs(memory: int) -> str:
    """node-gyp compiles one file at a time unless told otherwise."""
    memory = min(memory, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2)
    return str(max(1, min(len(os.sched_getaffinity(0)), memory // _MEMORY_PER_JOB)))
