"""Reading the command line of an npm that a script started.

This only names what was tried. The sandbox is what stops it, so an odd spelling gains a script nothing.
"""

import re
from collections.abc import Sequence

from safeinstall.managers.npm.invocation import Invocation

_GLOBAL = re.compile(r"--global(=true)?|--location=global|-[a-zA-Z]{0,2}g[a-zA-Z]?")


def nested_command(invocation: Invocation, args: Sequence[str]) -> tuple[str, bool]:
    """The command's full name, and whether it is global."""
    is_global = any(_GLOBAL.fullmatch(word) for word in args) or "--location global" in " ".join(args)
    for before, word in zip(("", *args), args, strict=False):
        takes_value = before in ("-C", "-w") or (before.startswith("--") and before[2:] in invocation.valued_options)
        if not word.startswith("-") and not takes_value and word not in ("true", "false"):
            name = re.sub(r"[A-Z]", lambda letter: f"-{letter[0].lower()}", word)
            meant = {command for alias, command in invocation.words.items() if alias.startswith(name)}
            return invocation.words.get(name) or (meant.pop() if len(meant) == 1 else ""), is_global
    return "", is_global
