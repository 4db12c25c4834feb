"""How to start strace around a command."""

from collections.abc import Iterable, Mapping

from safeinstall.trace.paths import PathResolver
from safeinstall.trace.strace.calls import MEANINGS
from safeinstall.trace.strace.family import CLONE_CALLS
from safeinstall.trace.strace.parser import FIRST_CALL_OF_A_THREAD, StraceParser

# The calls whose structures and arrays we read. For the rest, strace shows only a pointer.
_CALLS_WITH_STRUCTURES = (
    "execve",
    "execveat",
    "clone3",
    "openat2",
    "connect",
    "bind",
    "getsockname",
    "sendto",
    "sendmsg",
    "sendmmsg",
)


def _call_set(names: Iterable[str]) -> str:
    """Return calls as strace's options list them. `?` excuses one that this CPU, or this strace, lacks."""
    return ",".join(f"?{name}" for name in names)


_OPTIONS = (
    "-f",  # Follow children and threads.
    "--seccomp-bpf",  # Stop only at the calls that are traced.
    "-y",  # Annotate each descriptor with its path.
    "-q",  # Say nothing of attaching.
    "-a0",  # Do not align results.
    "-s4096",  # Show this much of each string.
    "--trace=" + _call_set([*MEANINGS, *CLONE_CALLS, FIRST_CALL_OF_A_THREAD]),
    "--verbose=" + _call_set(_CALLS_WITH_STRUCTURES),
    # Leaving out a signal also leaves out the exit line of a task that it kills. These kill nothing.
    "--signal=!SIGCHLD,SIGCONT,SIGURG,SIGWINCH",
    "-o/proc/self/fd/1",  # Otherwise the trace would be mixed with strace's complaints.
)


class Strace:
    """The Tracer that runs the strace at `program`, which must share the command's pid and mount namespaces."""

    name = "strace"
    own_tasks = 1

    def __init__(self, program: str) -> None:
        self.program = program

    def command_prefix(self, env: Mapping[str, str]) -> list[str]:
        prefix = [self.program, *_OPTIONS]
        for name, value in env.items():
            prefix.append(f"-E{name}={value}")
        return prefix

    def open_reader(self, resolver: PathResolver, *, cwd: str, skip_execs: int = 0) -> StraceParser:
        return StraceParser(resolver, cwd=cwd, skip_execs=skip_execs)
