"""strace as a Tracer. Its parser is loaded only when a script runs under it."""

import re
from collections.abc import Mapping

from safeinstall.trace.paths import PathResolver
from safeinstall.trace.tracer import TraceReader

# When it stops only at traced calls, strace drops the first of those after an exec from a second thread. Before this
# version it shows which call that was, so that the parser can tell a harmless loss from one that counts.
_FIRST_TO_HIDE_A_LOSS = (6, 12)


class Strace:
    """The Tracer that runs the strace at `program`, which must share the command's pid and mount namespaces.

    `banner` is what it prints for `-V`.
    """

    name = "strace"
    moves_folders = False
    own_tasks = 1

    def __init__(self, program: str, banner: str) -> None:
        self._program = program
        version = re.search(r"version (\d+)\.(\d+)", banner)
        self._may_skip_calls = version is not None and (int(version[1]), int(version[2])) < _FIRST_TO_HIDE_A_LOSS

    def command_prefix(self, env: Mapping[str, str]) -> list[str]:
        from safeinstall.trace.strace.options import OPTIONS, STOP_ONLY_AT_TRACED_CALLS

        prefix = [self._program, *OPTIONS]
        if self._may_skip_calls:
            prefix.append(STOP_ONLY_AT_TRACED_CALLS)
        for name, value in env.items():
            prefix.append(f"-E{name}={value}")
        return prefix

    def open_reader(self, resolver: PathResolver, *, cwd: str) -> TraceReader:
        from safeinstall.trace.strace.parser import StraceParser

        return StraceParser(resolver, cwd=cwd, skip_execs=1)  # The one is the dropper's.
