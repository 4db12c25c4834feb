"""What a tracer is: a program that runs around a command in its sandbox, and a reader of its output on the host."""

from collections.abc import Mapping
from typing import Protocol

from safeinstall.errors import TraceError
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

    It runs as the launcher's child, with CAP_SYS_PTRACE. It must:

    - start the command as its own child, since the command's filter protects its parent from signals;
    - write the trace to its standard output, and any complaint to its standard error;
    - outlive all that it traces, and then end as the command did, with the same code or by the same signal.
    """

    name: str  # For messages and the report.
    moves_folders: bool  # It completes the rename of a folder that an overlay refuses, so scripts can have one.
    own_tasks: int  # How many processes and threads it needs, which do not count against the command's limit.

    def command_prefix(self, env: Mapping[str, str]) -> list[str] | None:
        """Return the arguments that, put before a command, run it traced and with `env` as its environment.

        None is for the built-in tracer, which is no program: the launcher calls it.
        """

    def open_reader(self, resolver: PathResolver, *, cwd: str) -> TraceReader:
        """Return a reader for one command that starts in `cwd`. Its events begin with that command's exec."""


def unreadable(what: str) -> TraceError:
    """Return the error for a trace that makes no sense."""
    return TraceError(
        f"The trace cannot be read, so the script cannot be judged: {what[:300]!a}.",
        "Retry; if this repeats, report it with the output of `safeinstall doctor`.",
    )


def incomplete(problem: str) -> TraceError:
    return TraceError(f"{problem}, so it cannot be judged.", "Retry; if this repeats, run `safeinstall doctor`.")


def hidden_call() -> TraceError:
    """Return the error for a call whose arguments the kernel could read, and the tracer could not."""
    return TraceError(
        "The tracer could not read what a call named, so the script cannot be judged.",
        "Skip the script with `safeinstall allow PACKAGE --skip`.",
    )
