"""The options with which strace writes what the parser reads."""

from collections.abc import Iterable

from safeinstall.trace.strace.calls import MEANINGS
from safeinstall.trace.strace.family import CLONE_CALLS
from safeinstall.trace.strace.parser import FIRST_CALL_OF_A_THREAD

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


STOP_ONLY_AT_TRACED_CALLS = "--seccomp-bpf"
OPTIONS = (
    "-f",  # Follow children and threads.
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
