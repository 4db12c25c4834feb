"""What the `npm` and `npx` shims run, as `python -IS shim.py TOOL ARGS...`. With `safeinstall` as TOOL, any command.

Leaving out `site` halves Python's start, which is most of what `npm run` pays for the shim.
"""

import binascii
import os
import sys

ENVIRONMENT_FD = 7

# The shell comes first because, were our interpreter gone, a `#!` naming it would make PATH's search move on
# to the real npm without a word. It passes its own environment, as it drops names like npm_config_@scope:registry.
TEMPLATE = """#!/bin/sh
# safeinstall shim
[ -x {python} ] && [ -r {entry} ] && exec {python} -IS {entry} {tool} "$@" {fd}<<END
$(/usr/bin/base64 </proc/$$/environ 2>/dev/null)
END
echo "safeinstall: this {tool} is a shim, and the safeinstall behind it is gone, so nothing was run." >&2
echo "  Install safeinstall again and run 'safeinstall shim install', or delete $0." >&2
exit 69
"""


def _start() -> None:
    sys.path.append(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    from safeinstall.errors import SafeinstallError
    from safeinstall.managers.npm.locate import find_npm
    from safeinstall.managers.npm.passthrough import is_everyday, original_environment, run_plain

    tool, *args = sys.argv[1:]
    env = None
    if tool != "safeinstall":
        with open(ENVIRONMENT_FD, "rb") as handed:
            env = original_environment(binascii.a2b_base64(handed.read()))
    try:
        if env and tool == "npm" and is_everyday(args):
            run_plain(find_npm(env), args)
    except SafeinstallError:
        pass  # The long way meets it again, and reports it.

    import site

    site.main()
    from safeinstall.__main__ import main

    main(args if env is None else [tool, *args], env)


if __name__ == "__main__":
    _start()
