"""What earlier installs have found out about a project, for as long as all that it rests on is unchanged."""

import hashlib
import os

from safeinstall import __version__
from safeinstall.core.stage.workspace import short_hash
from safeinstall.core.tree import describe, stamp
from safeinstall.dirs import state_dir
from safeinstall.files import write_atomically
from safeinstall.managers.stubbed.command import StubbedCommand
from safeinstall.managers.stubbed.dialect import OnHost


class KeptFact:
    """One fact about a project's manifests, lockfile and settings, under one copy of its manager.

    It spares a check, so it is not kept in the cache, which CI jobs share.
    """

    def __init__(self, name: str, command: StubbedCommand, on_host: OnHost) -> None:
        self._command = command
        self._on_host = on_host
        self._file = state_dir() / command.family.name / f"{short_hash(command.root)}-{name}"

    def holds(self) -> bool:
        return self._file.is_file() and self._file.read_bytes() == self._digest()

    def write(self) -> None:
        state_dir().mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(self._file, self._digest())

    def forget(self) -> None:
        self._file.unlink(missing_ok=True)

    def _digest(self) -> bytes:
        command = self._command
        paths = [*command.resolved_files, *(f"{command.root}/{name}" for name in command.dialect.files.read)]
        launch = command.dialect.building(as_resolved=True)
        facts = [
            [__version__, command.version, command.program.file, stamp(os.stat(command.program.file))],
            {path: describe(self._on_host(path)) for path in paths},
            [launch.home_files, launch.variables, command.dialect.npm.config.npmrc],
        ]
        return hashlib.sha256(repr(facts).encode()).digest()
