"""The host's side of the control socket, whose other end inside/launcher.py holds.

    host                          launcher
    job, with five descriptors
                                  proc, then a socket for each port, then ready
    go, with how to start the tracer
    an order, at any time
                                  obeyed
                                  ended, then empty
    hangs up

The launcher may say `failed` at any point.
"""

import enum
import marshal
import os
import socket
from collections.abc import Sequence
from dataclasses import dataclass

from safeinstall.core.sandbox.host import socket_peer
from safeinstall.errors import SandboxError

RETRY = "Run `safeinstall doctor`, or try another --backend."

MARSHAL_VERSION = 4  # An image's Python may be older than ours.

_LONGEST_MESSAGE = 8192
_DETAIL_KEPT = 600


class CommandNotStarted(SandboxError):
    """The sandbox started, and its command did not."""


class NoOverlay(SandboxError):
    """The sandbox cannot show the layers that it was given. Its command has not started."""


class LauncherNews(enum.Enum):
    """What a message of the launcher is about. The value is its first word."""

    PROC = "proc"  # With a descriptor for the sandbox's /proc.
    SOCKET = "socket"  # With a descriptor for a bound socket.
    READY = "ready"  # It waits for `go`. With what is wrong with the built-in tracer, if it has tested that.
    OBEYED = "obeyed"  # It has sent the signals of an order.
    ENDED = "ended"  # Its child has ended: the tracer if there is one, or else the command.
    EMPTY = "empty"  # No process is left but the launcher.
    NO_OVERLAY = "no-overlay"  # In place of all the above.
    FAILED = "failed"  # The command could not be started.


class LauncherOrder(enum.Enum):
    """What the launcher of a traced command can be told while that runs. See `pause`."""

    STOP_COMMAND = b"stop-command"  # Every process but the tracer.
    STOP_TRACER = b"stop-tracer"
    CONTINUE = b"continue"


@dataclass(frozen=True, slots=True)
class LauncherMessage:
    """One message from the launcher."""

    kind: LauncherNews
    descriptor: int | None = None
    return_code: int | None = None  # With ENDED: the exit code, or minus the number of a signal.
    text: str = ""


def sandbox_failure(backend_name: str, what: str, detail: str = "") -> SandboxError:
    """Return the error for a sandbox that did `what`, with the end of what it said about it."""
    cause = f"The {backend_name} sandbox {what}"
    detail = " ".join(detail.split())[-_DETAIL_KEPT:]
    if detail:
        cause += f" ({detail})"
    return SandboxError(f"{cause}.", RETRY)


class LauncherChannel:
    """The connection to one sandbox's launcher."""

    def __init__(self, connection: socket.socket, backend_name: str) -> None:
        self._connection = connection
        self._backend_name = backend_name
        self.pid = socket_peer(connection).pid  # The launcher's, on the host.

    def fileno(self) -> int:
        return self._connection.fileno()

    def send_job(self, descriptors: Sequence[int]) -> None:
        """Send the job's file, and then the writing end of each of its pipes."""
        socket.send_fds(self._connection, [b"job"], descriptors)

    def send_go(self, tracer_prefix: list[str] | None) -> None:
        self._connection.send(marshal.dumps(tracer_prefix, MARSHAL_VERSION))

    def send_order(self, order: LauncherOrder) -> None:
        self._connection.send(order.value)

    def hang_up(self) -> None:
        """End the sandbox: the launcher exits, and the kernel kills the rest."""
        self._connection.close()

    def receive(self) -> LauncherMessage:
        """Wait for the next message. Raise SandboxError if the launcher has failed or died."""
        data, descriptors, _, _ = socket.recv_fds(self._connection, _LONGEST_MESSAGE, 1)
        if not data:
            raise sandbox_failure(self._backend_name, "died")
        word, _, rest = data.decode(errors="replace").partition(" ")
        kind = LauncherNews(word)
        if kind is LauncherNews.FAILED:
            failure = sandbox_failure(self._backend_name, "could not run its command", rest)
            raise CommandNotStarted(failure.cause, failure.remedy)
        if kind is LauncherNews.NO_OVERLAY:
            raise NoOverlay(f"The kernel has refused an overlay ({rest}).", RETRY)
        if kind is LauncherNews.ENDED:
            return LauncherMessage(kind, return_code=os.waitstatus_to_exitcode(int(rest)))
        if descriptors:
            os.set_inheritable(descriptors[0], False)
            return LauncherMessage(kind, descriptor=descriptors[0])
        return LauncherMessage(kind, text=rest)

    def receive_descriptor(self, kind: LauncherNews) -> int:
        """Wait for a message of this kind, and return the descriptor that came with it."""
        message = self.receive()
        if message.kind is not kind or message.descriptor is None:
            raise sandbox_failure(self._backend_name, f"did not hand over its {kind.value}")
        return message.descriptor

    def wait_until_ready(self) -> str:
        """Return what the built-in tracer's self-test has found wrong, if anything."""
        message = self.receive()
        if message.kind is not LauncherNews.READY:
            raise sandbox_failure(self._backend_name, "did not get ready")
        return message.text
