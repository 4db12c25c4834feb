"""Handing a command that installs nothing to the real npm, in place of this process."""

from __future__ import annotations

import os

from safeinstall.errors import ManagerError
from safeinstall.launch import LAUNCHER, is_shim, on_path
from safeinstall.managers.npm.locate import JS_DIR, Npm
from safeinstall.managers.tools import MANAGER_OF

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import NoReturn

# First words that mean the same in every npm and can never install, so need no parsing.
_EVERYDAY = frozenset(
    {"run", "run-script", "test", "t", "start", "stop", "restart", "ls", "config", "get", "prefix", "root"}
)
INSTALLING = frozenset({
    "ci", "dedupe", "find-dupes", "install", "install-ci-test", "install-test", "link", "prune", "rebuild",
    "uninstall", "update",
})  # fmt: skip


def is_everyday(args: Sequence[str]) -> bool:
    if list(args) in (["-v"], ["--version"]):
        return True
    return bool(args) and args[0] in _EVERYDAY


def run_plain(npm: Npm, args: Sequence[str]) -> NoReturn:
    _become([npm.node, npm.cli(), *args], npm.env)


class GuardedCommand:
    """npm or npx on the host with js/guard.js, which hands any install back to us, or refuses it.

    With `may_install` it resolves a program, so the policy applies there too.
    With `installed`, the install of `install-test` is done and only the tests are left to run.
    """

    root = "."

    def __init__(self, npm: Npm, argv: Sequence[str], *, may_install: bool = False, installed: bool = False) -> None:
        self.may_install = may_install
        self._npm = npm
        self._argv = argv
        self._installed = installed

    def code(self) -> tuple[()]:
        return ()

    def run(self, options: Sequence[str]) -> NoReturn:
        import json

        from safeinstall.dirs import home_dir

        # An install needs a home folder. With none at all npm fails to load, which would look like an unknown npm.
        if self.may_install or "HOME" not in self._npm.env:
            home_dir()
        job = {
            "safeinstall": [*LAUNCHER, "safeinstall", *options],
            "installing": sorted(INSTALLING),
            "program": self.may_install,
            "installed": self._installed,
            "shims": _shims_folder(self._npm.env),
        }
        npm = self._npm
        tool, *args = self._argv
        argv = [npm.node, f"{JS_DIR}/start.js", "guard.js", npm.cli(tool), *args]
        _become(argv, {**npm.env, "SAFEINSTALL_GUARD": json.dumps(job)})


def _shims_folder(env: Mapping[str, str]) -> str | None:
    """Return a folder that holds the shims which are on PATH, and nothing else, or None if there are none.

    It goes first on a program's PATH, where anything else in it would take the place of the program that was asked for.
    """
    shims: dict[str, str] = {}
    for tool in MANAGER_OF:
        for path in on_path(tool, env):
            if is_shim(path):
                shims.setdefault(tool, path)
    for path in shims.values():
        folder = os.path.dirname(path)
        if set(os.listdir(folder)) == set(shims):
            return folder
    return _copy_of(shims) if shims else None


def _copy_of(shims: Mapping[str, str]) -> str:
    """Return a folder of our own that holds these shims, given by name."""
    from pathlib import Path

    from safeinstall.dirs import state_dir
    from safeinstall.files import write_atomically

    folder = state_dir() / "shims"
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    for tool, path in shims.items():
        write_atomically(folder / tool, Path(path).read_bytes(), mode=0o700)
    return str(folder)


def _become(argv: list[str], env: Mapping[str, str]) -> NoReturn:
    # Node resets the signals that Python ignores, so there are none to restore.
    try:
        os.execve(argv[0], argv, env)
    except OSError as error:
        raise ManagerError(f"Cannot start {argv[0]}: {error.strerror}.", "Check your Node.js installation.") from error
