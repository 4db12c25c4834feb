"""Remembering that a lockfile fits its manifests, so that a plain install need not resolve them again.

Being wrong costs one failed run: the build's own lockfile is always compared with the one that was checked.
"""

import hashlib
from pathlib import Path

from safeinstall.core.manifest import MANIFEST
from safeinstall.core.tree import describe
from safeinstall.files import write_atomically
from safeinstall.managers.stubbed.command import StubbedCommand
from safeinstall.managers.stubbed.dialect import OnHost
from safeinstall.managers.stubbed.own_cache import project_cache


class Settled:
    """One project's note."""

    def __init__(self, command: StubbedCommand) -> None:
        self._command = command
        self._note = Path(project_cache(command.family.name, command.root), "settled")

    def holds(self, on_host: OnHost) -> bool:
        """Whether the command is a plain install, of files that are as the last install which resolved left them."""
        command = self._command
        dialect = command.dialect
        is_plain = dialect.routed.command == "install" and set(dialect.routed.args) <= {"install", "i", "--offline"}
        if not is_plain or any(source.is_local for source in command.surveyed.local.sources):
            return False
        return self._note.is_file() and self._note.read_text() == self._digest(on_host)

    def note(self, on_host: OnHost) -> None:
        write_atomically(self._note, self._digest(on_host).encode())

    def forget(self) -> None:
        self._note.unlink(missing_ok=True)

    def _digest(self, on_host: OnHost) -> str:
        command = self._command
        files = command.dialect.files
        paths = [f"{folder}/{MANIFEST}" for folder in command.surveyed.own_folders]
        paths += [f"{command.root}/{name}" for name in (files.lockfile, *files.settings, *files.read)]
        facts = [command.version, *paths, *(describe(on_host(path)) for path in paths)]
        launch = command.dialect.building(as_resolved=True)
        facts += [repr((launch.home_files, launch.variables, command.dialect.npm.config.npmrc))]
        return hashlib.sha256(repr(facts).encode()).hexdigest()
