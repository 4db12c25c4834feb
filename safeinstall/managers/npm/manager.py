"""npm as a `Manager`. Each method loads what it needs, so that npx and the probe start without delay."""

from __future__ import annotations

import importlib
import json
import os
from typing import TYPE_CHECKING

from safeinstall.managers.command import Classified
from safeinstall.managers.npm.locate import Npm
from safeinstall.managers.npm.passthrough import GuardedCommand
from safeinstall.managers.npm.probe import ConfigError, Probe

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from safeinstall.core.stage.record import Record
    from safeinstall.managers.command import Command
    from safeinstall.managers.interface import Exit, Gate, Inputs, Installed, NestedRequest, Project, StagedProject
    from safeinstall.managers.npm.invocation import Invocation
    from safeinstall.policy.findings import Package

# First words whose meaning is plain without asking npm.
_PROGRAM_WORDS = ("exec", "x", "create", "init")
_INSTALL_WORDS = ("install", "i", "ci", "add", "update", "uninstall", "rebuild")


class NpmManager:
    name = "npm"

    def __init__(self, npm: Npm) -> None:
        self._npm = npm

    def classify(
        self, argv: Sequence[str], *, handed_over: str | None = None, meanwhile: Callable[[], None] | None = None
    ) -> Classified:
        npm = self._npm
        tool, *args = argv
        first = args[0] if args else None
        if not handed_over and (tool == "npx" or first in _PROGRAM_WORDS):
            npm.supported_version()
            return Classified(None, GuardedCommand(npm, argv, may_install=True))
        probe = Probe(npm, args, npx_target=json.loads(handed_over) if handed_over else None)
        is_plainly_install = bool(handed_over) or first in _INSTALL_WORDS
        if is_plainly_install and meanwhile:
            meanwhile()
            _load_own_modules()
        try:
            invocation = probe.answer()
        except ConfigError:
            if is_plainly_install:
                raise
            return Classified(None, GuardedCommand(npm, argv))  # npm will fail too, in its own words.
        route = invocation.route()
        if route != "sandbox":
            return Classified(None, GuardedCommand(npm, argv, may_install=route == "program"))
        if invocation.runs_tests:
            return Classified(invocation, GuardedCommand(npm, argv, installed=True))
        return Classified(invocation, None)

    def reread(self, command: Command, *, trust_project: bool) -> Command:
        from dataclasses import replace

        before = _invocation(command)
        now = _ask_again(before, distrust=not trust_project)
        return replace(
            before,
            workspaces=now.workspaces,
            workspaces_problem=now.workspaces_problem,
            folders=now.folders,
            sources=now.sources,
        )

    def distrust(self, command: Command) -> Command:
        if not os.path.exists(f"{command.root}/.npmrc"):
            return command
        return _ask_again(_invocation(command), distrust=True)

    def read_nested(self, line: bytes) -> NestedRequest:
        from safeinstall.managers.npm.nested_request import NpmRequest

        return NpmRequest.parse(line)

    def inputs(self, command: Command) -> Inputs:
        from safeinstall.managers.npm.inputs import inputs_of

        return inputs_of(_invocation(command))

    def install(self, command: Command, stage: StagedProject, gate: Gate) -> Exit:
        from safeinstall.managers.npm.sandboxed import run_npm

        return run_npm(_invocation(command), stage, gate)

    def record(self, command: Command, installed: Installed, earlier: Callable[[], Record | None]) -> Record | None:
        from safeinstall.managers.npm.recording import updated_record

        return updated_record(_invocation(command), installed, earlier)

    def project(self, folder: str | None = None) -> Project:
        probe = Probe(self._npm, [], cwd=folder)
        from safeinstall.managers.npm.project import NpmProject

        return NpmProject(probe.answer())

    def installed_in(self, folder: str) -> list[Package]:
        from safeinstall.managers.npm.lockfile import read_locked
        from safeinstall.policy.findings import Package

        return [Package(name, version) for name, version in sorted(read_locked(folder).versions)]


def _load_own_modules() -> None:
    for name in ("inputs", "sandboxed"):
        importlib.import_module(f"safeinstall.managers.npm.{name}")


def _invocation(command: Command) -> Invocation:
    """Return one of our own commands as what it is."""
    from safeinstall.managers.npm.invocation import Invocation

    assert isinstance(command, Invocation)
    return command


def _ask_again(invocation: Invocation, *, distrust: bool) -> Invocation:
    probe = Probe(
        invocation.npm, invocation.args, cwd=invocation.cwd, npx_target=invocation.npx_target, distrust=distrust
    )
    return probe.answer()
