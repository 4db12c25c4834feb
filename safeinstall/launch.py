"""How safeinstall is started from a shim or by a package manager, and what it was started with.

Every command passes through here, so this loads nothing at import beyond `os` and `sys`.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping

SHIM_MARK = b"# safeinstall shim"
ENVIRONMENT_FD = 7  # On which a shim hands over its environment.
# Starts safeinstall with no help from the current folder or PYTHON* variables, which a project can set.
# Installed shims name this file by its path, so it must not move.
ENTRY_FILE = os.path.join(os.path.dirname(os.path.abspath(__file__)), "shim.py")
LAUNCHER = (sys.executable, "-IS", ENTRY_FILE)


def is_shim(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            return SHIM_MARK in file.read(128)
    except OSError:
        return False


def on_path(name: str, env: Mapping[str, str]) -> Iterator[str]:
    """Yield the absolute path of each program called `name` on the PATH of `env`, in order."""
    for folder in env.get("PATH", os.defpath).split(os.pathsep):
        candidate = os.path.abspath(os.path.join(folder, name))
        if os.access(candidate, os.X_OK) and os.path.isfile(candidate):
            yield candidate


def original_environment() -> dict[str, str]:
    """Return the environment that we were started with. Python adds LC_CTYPE to `os.environ` in the C locale."""
    try:
        with open("/proc/self/environ", "rb") as file:
            return parse_environment(file.read())
    except OSError:
        return dict(os.environ)


def parse_environment(raw: bytes) -> dict[str, str]:
    """Return the variables in the content of a /proc/PID/environ."""
    variables = {}
    for entry in raw.split(b"\0"):
        name, equals, value = os.fsdecode(entry).partition("=")
        if name and equals:
            variables[name] = value
    return variables
