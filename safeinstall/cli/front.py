"""Reading our own options, and sending a command line on its way. Only what that command needs is loaded."""

from __future__ import annotations

import os

from safeinstall.cli.options import SWITCHES, VALUED, GlobalOptions
from safeinstall.errors import UsageError
from safeinstall.launch import original_environment
from safeinstall.managers.known import run_if_everyday
from safeinstall.managers.tools import MANAGER_OF

# Not for users. With these, a package manager that runs on the host calls us back.
_HANDED_OVER = "handed-over"  # Its account of an install that it has found necessary.
_QUESTION = "--ask"


def dispatch(args: list[str], env: dict[str, str] | None) -> int:
    """Run one command line. `env` is the environment for the package manager, if a shim has kept it."""
    flags, rest = _split_options(args)
    options = GlobalOptions(flags, os.environ)
    if env is None:
        env = original_environment()
    if rest == [_QUESTION]:
        from safeinstall.cli.guard import answer_guard

        return answer_guard(options, env)
    if rest and rest[0] in MANAGER_OF:
        run_if_everyday(rest, env, options.profile)
        from safeinstall.cli.tool import run_tool

        return run_tool(rest, options, env, flags.get(_HANDED_OVER))
    from safeinstall.cli.app import run

    return run(rest, options)


def _split_options(args: list[str]) -> tuple[dict[str, str], list[str]]:
    """Return our options by name, and all that follows them."""
    flags = {}
    rest = list(args)
    while rest and rest[0].startswith("--"):
        name, equals, value = rest[0].removeprefix("--").partition("=")
        if name in SWITCHES and not equals:
            value = "1"
        elif name not in (*VALUED, _HANDED_OVER):
            break
        elif not equals:
            if len(rest) < 2:
                raise UsageError(f"--{name} needs a value.", "See `safeinstall --help`.")
            value = rest.pop(1)
        flags[name] = value
        del rest[0]
    return flags, rest
