"""strace as a Tracer. Every install names it, but its parser is loaded only when a script runs."""

from collections.abc import Mapping

from safeinstall.trace.paths import PathResolver
from safeinstall.trace.tracer import TraceReader


class Strace:
    """The Tracer that runs the strace at `program`, which must share the command's pid and mount namespaces."""

    name = "strace"
    own_tasks = 1

    def __init__(self, program: str) -> None:
        self.program = program

    def command_prefix(self, env: Mapping[str, str]) -> list[str]:
        from safeinstall.trace.strace.options import OPTIONS

        prefix = [self.program, *OPTIONS]
        for name, value in env.items():
            prefix.append(f"-E{name}={value}")
        return prefix

    def open_reader(self, resolver: PathResolver, *, cwd: str, skip_execs: int = 0) -> TraceReader:
        from safeinstall.trace.strace.parser import StraceParser

        return StraceParser(resolver, cwd=cwd, skip_execs=skip_execs)
