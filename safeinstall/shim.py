"""What the shims run, as `python -IS shim.py TOOL ARGS...`. With `safeinstall` as TOOL, any command.

Leaving out `site` halves Python's start, which is most of what `npm run` pays for the shim.
Installed shims name this file by its path, so it must not move.
"""

import binascii
import os
import sys


def _start() -> None:
    sys.path.append(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    args = sys.argv[1:]
    if args[0] == "safeinstall":
        _run_safeinstall(args[1:], None)
        return
    from safeinstall.errors import SafeinstallError
    from safeinstall.managers.known import run_if_everyday

    env = _shells_environment()
    try:  # noqa: SIM105  # Importing contextlib would slow every `npm run`.
        run_if_everyday(args, env, env.get("SAFEINSTALL_PROFILE"))
    except SafeinstallError:
        pass  # The long way meets it again, and reports it.
    _run_safeinstall(args, env)


def _shells_environment() -> dict[str, str]:
    """Return the environment that the shim's shell was given. What it passes on lacks names such as `a@b:c`."""
    from safeinstall.launch import ENVIRONMENT_FD, original_environment, parse_environment

    with open(ENVIRONMENT_FD, "rb") as handed:
        raw = binascii.a2b_base64(handed.read())
    return parse_environment(raw) if raw else original_environment()


def _run_safeinstall(args: list[str], env: dict[str, str] | None) -> None:
    import site

    site.main()
    from safeinstall.__main__ import main

    main(args, env)


if __name__ == "__main__":
    _start()
