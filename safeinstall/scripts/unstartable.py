"""Why a script could not be started in a sandbox that works."""

from collections.abc import Sequence

from safeinstall.core.access.toolchain import DEFAULT_SHELL
from safeinstall.core.script import Script
from safeinstall.errors import ManagerError, SafeinstallError

_LONGEST_STRING = (128 << 10) - 64  # Of an argument or a variable on Linux, less room for a variable's name.


def explained(error: SafeinstallError, script: Script, argv: Sequence[str]) -> SafeinstallError:
    """Return an error with the script's own reason, if it has one, or else `error`."""
    size = len(script.command.encode(errors="replace"))
    if size > _LONGEST_STRING:
        cause = (
            f"The {script.event} script of {script.package} is {size:,} bytes long, and Linux starts none over 128 KB."
        )
        if script.is_project:
            return ManagerError(cause, "Move the command into a file, and have the script run that.")
        return ManagerError(cause, "Choose another version of that package.")
    shell = argv[0]
    if shell != DEFAULT_SHELL:
        return ManagerError(
            f"The script-shell setting names {shell}, which cannot be started in the sandbox.",
            "Scripts get only the system's shells. Change that setting in .npmrc, or add --script-shell=/bin/sh.",
        )
    return error
