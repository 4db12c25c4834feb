"""What a tracer is: a program that runs around a command in its sandbox, and a reader of its output on the host."""

from collections.abc import Mapping
from typing import Protocol

from safeinstall.trace.events import Event
from safeinstall.trace.paths import PathResolver


class TraceReader(Protocol):
    """Turns the trace of one command into events, as it arrives."""

    @property
    def live_tasks(self) -> int:
        """How many of the command's processes and threads are alive, as far as the trace has been read."""

    @property
    def return_code(self) -> int | None:
        """How the trace says that the first process ended: its exit code, or minus the number of a signal.

        None until its `exit` event. The sandbox checks this against the wait status that the kernel gives it.
        """

    def feed(self, data: bytes) -> list[Event]:
        """Return the events that these bytes complete. Raise TraceError if they cannot be understood."""

    def close(self) -> None:
        """Raise TraceError unless the trace is whole: the command started, and every task was seen to end."""


class Tracer(Protocol):
    """A program that watches one command, and all that it starts, from inside the sandbox.

    The launcher starts it with no environment and with CAP_SYS_PTRACE. It must:

    - start the command as its own child, since the command's filter protects its parent from signals;
    - write the trace to its standard output, and any complaint to its standard error;
    - outlive all that it traces, and then end as the command did, with the same code or by the same signal.
    """

    name: str  # For messages.
    program: str  # Its path inside.
    own_tasks: int  # How many processes and threads it needs, which do not count against the command's limit.

    def command_prefix(self, env: Mapping[str, str]) -> list[str]:
        """Return the arguments that, put before a command, run it traced and with `env` as its environment."""

    def open_reader(self, resolver: PathResolver, *, cwd: str, skip_execs: int = 0) -> TraceReader:
        """Return a reader for one command that starts in `cwd`.

        The first `skip_execs` programs of the first process only prepare for it: events begin with the next exec.
        """
