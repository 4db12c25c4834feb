"""Handing a command that installs nothing to the user's own pnpm or Yarn, in place of this process."""

from __future__ import annotations

import errno
import os
import signal
from typing import TYPE_CHECKING, NoReturn

from safeinstall.errors import ManagerError
from safeinstall.managers.stubbed.release import users_command

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from safeinstall.core.identity.manager_code import ManagerCode
    from safeinstall.managers.stubbed.family import ManagerFamily
    from safeinstall.managers.stubbed.routing import CommandContext, Routed


class PassedThrough:
    """A `HostCommand`."""

    may_install = False

    def __init__(self, family: ManagerFamily, context: CommandContext, routed: Routed) -> None:
        self.root = context.root
        self._family = family
        self._context = context
        self._routed = routed

    def code(self) -> Sequence[ManagerCode]:
        if self._routed.kind == "script":
            return ()  # The user has asked to run the project's code.
        return self._family.code_in(self._context, self._routed.args)

    def run(self, options: Sequence[str]) -> NoReturn:
        ours = {name.lower() for name in self._routed.variables}
        env = {name: value for name, value in self._context.env.items() if name.lower() not in ours}
        _become([*self._start(), *self._routed.args], {**env, **self._routed.variables})

    def _start(self) -> list[str]:
        """Return the user's command, which chooses the project's version by itself, or else that version."""
        context = self._context
        if self._routed.entry:
            return [context.npm().node, self._routed.entry]
        command = users_command(self._family.name, context.env, context.root)
        if command:
            return [command]
        program = self._family.program(context)
        return [program.file] if program.is_native else [context.npm().node, program.file]


def _become(argv: list[str], env: Mapping[str, str]) -> NoReturn:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execve(argv[0], argv, env)
    except OSError as error:
        if error.errno == errno.ENOEXEC:  # A shell script with no `#!`, as a shell would run it.
            _become(["/bin/sh", *argv], env)
        raise ManagerError(f"Cannot start {argv[0]}: {error.strerror}.", "Reinstall it.") from error
