"""Handing a command that installs nothing to the real npm, in place of this process."""

from __future__ import annotations

import os
import sys

from safeinstall.errors import ManagerError
from safeinstall.managers.npm.locate import JS_DIR, Npm

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import NoReturn

# First words that mean the same in every npm and can never install, so need no parsing.
EVERYDAY = frozenset(
    {"run", "run-script", "test", "t", "start", "stop", "restart", "ls", "config", "get", "prefix", "root"}
)
INSTALLING = frozenset({
    "ci", "dedupe", "find-dupes", "install", "install-ci-test", "install-test", "link", "prune", "rebuild",
    "uninstall", "update",
})  # fmt: skip
# Starts safeinstall with no help from the current folder or PYTHON* variables, which a project can set.
LAUNCHER = (sys.executable, "-IS", os.path.join(os.path.dirname(os.path.dirname(os.path.dirname(JS_DIR))), "shim.py"))


def is_everyday(args: Sequence[str]) -> bool:
    return bool(args) and (args[0] in EVERYDAY or list(args) in (["-v"], ["--version"]))


def original_environment(raw: bytes = b"") -> dict[str, str]:
    """The environment that we were started with. Python adds LC_CTYPE to `os.environ` in the C locale."""
    try:
        if not raw:
            with open("/proc/self/environ", "rb") as file:
                raw = file.read()
    except OSError:
        return dict(os.environ)
    pairs = (os.fsdecode(entry).partition("=") for entry in raw.split(b"\0"))
    return {name: value for name, equals, value in pairs if name and equals}


def run_plain(npm: Npm, args: Sequence[str]) -> NoReturn:
    _become([npm.node, npm.cli(), *args], npm.env)


def run_guarded(
    npm: Npm,
    tool: str,
    args: Sequence[str],
    *,
    options: Sequence[str],
    program: bool = False,
    installed: bool = False,
) -> NoReturn:
    """Run npm with js/guard.js, which hands any install back to us with these `options` as flags.

    A `program` is resolved on the host, so the policy applies there. With `installed`, only the tests are left to run.
    """
    import json

    job = {
        "safeinstall": [*LAUNCHER, "safeinstall", *options],
        "installing": sorted(INSTALLING),
        "program": program,
        "installed": installed,
    }
    argv = [npm.node, f"{JS_DIR}/start.js", "guard.js", npm.cli(tool), *args]
    _become(argv, {**npm.env, "SAFEINSTALL_GUARD": json.dumps(job)})


def _become(argv: list[str], env: Mapping[str, str]) -> NoReturn:
    # Node resets the signals that Python ignores, so there are none to restore.
    try:
        os.execve(argv[0], argv, env)
    except OSError as error:
        raise ManagerError(f"Cannot start {argv[0]}: {error.strerror}.", "Check your Node.js installation.") from error
