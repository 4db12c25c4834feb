"""Reading our own options, and sending a command line on its way."""

from __future__ import annotations

import os

from safeinstall.errors import UsageError
from safeinstall.managers.npm.locate import find_npm
from safeinstall.managers.npm.passthrough import is_everyday, original_environment, run_plain

VALUED = ("backend", "profile", "policy", "report", "sarif")
SWITCHES = ("no-cache", "probe-imports")
_PATHS = ("policy", "report", "sarif")


def variable(option: str) -> str:
    return "SAFEINSTALL_" + option.upper().replace("-", "_")


def dispatch(args: list[str], env: dict[str, str] | None) -> int:
    """Each option becomes its SAFEINSTALL_* variable, which is where every command looks."""
    env = original_environment() if env is None else env
    rest, into = list(args), None
    while rest and rest[0].startswith("--"):
        name, equals, value = rest[0][2:].partition("=")
        if name in SWITCHES and not equals:
            value = "1"
        elif name not in (*VALUED, "into"):
            break
        elif not equals:
            if len(rest) < 2:
                raise UsageError(f"--{name} needs a value.", "See `safeinstall --help`.")
            value = rest.pop(1)
        del rest[0]
        if name == "into":  # From js/guard.js: the packages that npx found missing.
            into = value
        else:
            os.environ[variable(name)] = value
    if rest == ["--ask"]:
        from safeinstall.cli.gate import answer_guard

        return answer_guard()
    if rest[:1] not in (["npm"], ["npx"]):
        from safeinstall.cli.app import run

        return run(rest)
    tool, *npm_args = rest
    if tool == "npm" and is_everyday(npm_args):
        run_plain(find_npm(env), npm_args)
    from safeinstall.cli.gate import gate

    return gate(tool, npm_args, env, into)


def chosen_options() -> list[str]:
    """Our options as flags, for a second safeinstall that may start in another folder."""
    # A switch with any other value came from the environment, which the second safeinstall inherits.
    flags = [f"--{name}" for name in SWITCHES if os.environ.get(variable(name)) == "1"]
    for name in VALUED:
        if value := os.environ.get(variable(name)):
            flags.append(f"--{name}={os.path.abspath(value) if name in _PATHS else value}")
    return flags
