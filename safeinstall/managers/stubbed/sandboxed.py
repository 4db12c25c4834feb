"""Starting pnpm or Yarn in its sandbox, where the stub is the only shell and the only program on PATH."""

import os
from functools import cached_property
from pathlib import Path

from safeinstall.core.access.manager import JOB_FOLDER, ManagerNeeds
from safeinstall.core.access.plan import PathRule
from safeinstall.files import write_atomically
from safeinstall.managers.interface import Ended, Gate, StagedProject
from safeinstall.managers.line_server import LineServer
from safeinstall.managers.npm.certificates import certificates_for_sandbox
from safeinstall.managers.npm.sandboxed import node_flags_for
from safeinstall.managers.stubbed.broker import STAND_IN, StubBroker
from safeinstall.managers.stubbed.command import StubbedCommand
from safeinstall.managers.stubbed.dialect import PROGRAM_FOLDER, SCRIPT_SHELL, STUBS_FOLDER, Launch
from safeinstall.managers.stubbed.inside import stub

_HOME = "/run/safeinstall/home"  # It has the settings, as we have put them together.
_PRELOAD = "only-stub.js"
_STUB_NAMES = (STAND_IN, os.path.basename(SCRIPT_SHELL), "sh", "git", "node", "npm", "pnpm", "yarn")


class StubbedSandbox:
    """Makes the sandboxes of one install."""

    def __init__(self, command: StubbedCommand, stage: StagedProject, gate: Gate) -> None:
        self._command = command
        self._stage = stage
        self._gate = gate

    def run(self, launch: Launch, broker: StubBroker) -> Ended:
        """Run the manager on the stage."""
        with LineServer(broker.answer, self._gate.fail, self._stage.cancel) as server:
            return self._stage.run(self._argv(launch), self._needs(launch), server.serve)

    def run_on_copy(self, launch: Launch, broker: StubBroker, copy: str) -> Ended:
        with LineServer(broker.answer, self._gate.fail, self._stage.cancel) as server:
            return self._stage.run_aside(self._argv(launch), self._needs(launch), server.serve, copy=copy)

    def _argv(self, launch: Launch) -> list[str]:
        program = self._command.program
        argv = [launch.entry or f"{PROGRAM_FOLDER}/{program.entry}", *launch.args]
        return argv if program.is_native else [*self.node, *argv]

    @property
    def node(self) -> list[str]:
        """The command for a Node in this sandbox, which starts the stub in place of any program."""
        flags = node_flags_for(self._command.dialect.npm)
        return [self._stage.system.node, *flags, f"--require={JOB_FOLDER}/{_PRELOAD}"]

    def _needs(self, launch: Launch) -> ManagerNeeds:
        system = self._stage.system
        certificates = certificates_for_sandbox(self._command.dialect.npm)
        home = self._stage.new_folder()
        npmrc = self._command.dialect.npmrc_for({*self._stage.hosts.allow, *self._stage.hosts.trusted})
        for name, content in {**launch.home_files, ".npmrc": npmrc}.items():
            write_atomically(Path(home, name), content, mode=0o600)
        rules = [
            PathRule(PROGRAM_FOLDER, "readable", self._command.program.folder),
            PathRule(STUBS_FOLDER, "readable", self._stubs),
            PathRule(_HOME, "writable", home),
            *(PathRule(shell, "readable", f"{self._stubs}/sh") for shell in system.shells),
            *launch.rules,
        ]
        variables = {**launch.variables, **certificates.variables, **system.python_env}
        variables |= {"HOME": _HOME, "PATH": STUBS_FOLDER}
        if self._stage.wants_colour:
            variables["FORCE_COLOR"] = "1"
        files = {**certificates.files, _PRELOAD: Path(stub.__file__).with_name(_PRELOAD).read_bytes()}
        return ManagerNeeds(tuple(rules), files, variables, stub.BROKER_PORT, has_own_path=True)

    @cached_property
    def _stubs(self) -> str:
        """The folder that has the stub under each of its names."""
        folder = self._stage.new_folder()
        program = os.fsencode(f"#!{self._stage.system.python} -IS\n") + Path(stub.__file__).read_bytes()
        for name in _STUB_NAMES:
            write_atomically(Path(folder, name), program, mode=0o755)
        return folder
