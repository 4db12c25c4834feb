"""pnpm or Yarn as a `Manager`. An install that a script asks npm for is left to npm."""

from __future__ import annotations

import os
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING

from safeinstall.managers.command import Classified
from safeinstall.managers.npm.locate import find_npm
from safeinstall.managers.stubbed.on_host import PassedThrough

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

    from safeinstall.core.stage.record import Record
    from safeinstall.managers.command import Command
    from safeinstall.managers.interface import (
        Exit,
        Gate,
        Inputs,
        Installed,
        Manager,
        NestedRequest,
        Project,
        StagedProject,
    )
    from safeinstall.managers.stubbed.command import StubbedCommand
    from safeinstall.managers.stubbed.family import ManagerFamily
    from safeinstall.managers.stubbed.routing import CommandContext, Routed
    from safeinstall.policy.findings import Package


class StubbedManager:
    def __init__(self, family: ManagerFamily, env: Mapping[str, str], *, from_outside: bool) -> None:
        self.name = family.name
        self._family = family
        self._env = env
        self._npm = cache(partial(find_npm, env, from_outside=from_outside))

    def classify(
        self, argv: Sequence[str], *, handed_over: str | None = None, meanwhile: Callable[[], None] | None = None
    ) -> Classified:
        context = self._context_for(argv[1:], ".")
        routed = self._family.route(argv, context)
        if routed.kind != "install":
            return Classified(None, PassedThrough(self._family, context, routed))
        command = self._command(replace(context, start=routed.folder or context.start), routed, is_trusted=True)
        if meanwhile:
            meanwhile()
        command.dialect.npm  # noqa: B018  # Here an error in the settings is still a refusal.
        return Classified(command, None)

    def reread(self, command: Command, *, trust_project: bool) -> Command:
        if not self._is_own(command):
            return self._npm_manager().reread(command, trust_project=trust_project)
        dialect = _own(command).dialect
        return self._command(dialect.context, dialect.routed, is_trusted=trust_project)

    def distrust(self, command: Command) -> Command:
        return self.reread(command, trust_project=False)

    def read_nested(self, line: bytes) -> NestedRequest:
        from safeinstall.managers.stubbed.nested import RequestForNpm

        return RequestForNpm.parse(line)

    def inputs(self, command: Command) -> Inputs:
        from safeinstall.managers.stubbed.inputs import inputs_of

        return inputs_of(_own(command)) if self._is_own(command) else self._npm_manager().inputs(command)

    def install(self, command: Command, stage: StagedProject, gate: Gate) -> Exit:
        from safeinstall.managers.stubbed.install import StubbedInstall

        if not self._is_own(command):
            return self._npm_manager().install(command, stage, gate)
        return StubbedInstall(_own(command), stage, gate).run()

    def record(self, command: Command, installed: Installed, earlier: Callable[[], Record | None]) -> Record | None:
        return None if self._is_own(command) else self._npm_manager().record(command, installed, earlier)

    def project(self, folder: str | None = None) -> Project:
        from safeinstall.managers.stubbed.project import StubbedProject

        context = self._context_for([], folder or ".")
        return StubbedProject(self._family, context, self._npm_manager())

    def installed_in(self, folder: str) -> list[Package]:
        """Only npx's folders, and projects with a record, are asked for. Both are npm's."""
        return self._npm_manager().installed_in(folder)

    def _context_for(self, args: Sequence[str], folder: str) -> CommandContext:
        return self._family.context_for(args, self._env, os.path.realpath(folder), self._npm)

    def _command(self, context: CommandContext, routed: Routed, *, is_trusted: bool) -> StubbedCommand:
        dialect = self._family.dialect(context, routed, is_trusted=is_trusted)
        from safeinstall.managers.stubbed.command import StubbedCommand

        return StubbedCommand(self._family, dialect)

    def _is_own(self, command: Command) -> bool:
        return command.words[0] == self.name

    def _npm_manager(self) -> Manager:
        from safeinstall.managers.npm.manager import NpmManager

        return NpmManager(self._npm())


def _own(command: Command) -> StubbedCommand:
    """Return one of our own commands as what it is."""
    from safeinstall.managers.stubbed.command import StubbedCommand

    assert isinstance(command, StubbedCommand)
    return command
