"""Holding every process of a traced sandbox still, so that the host can work on the files that they may write.

Stopping the script's processes is not enough, since a timer of their own can continue them. But a traced task that
has stopped goes on only when its tracer lets it, and seccomp keeps the script from signalling the tracer. So we stop
the script, then the tracer, and then check that the script has not stirred in between.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass

from safeinstall.core.sandbox.channel import LauncherOrder
from safeinstall.core.sandbox.meters import SandboxProcesses
from safeinstall.errors import SandboxError

_PATIENCE_SECONDS = 30
_STEP_SECONDS = 0.5
_POLL_SECONDS = 0.002
_BREATH_SECONDS = 0.05  # A process that waits for its new child to exec cannot stop until that has gone on.


@dataclass(frozen=True)
class Pause:
    """Within its `with` block no process of the sandbox runs. After an error they stay still, until they are killed."""

    processes: SandboxProcesses
    order: Callable[[LauncherOrder], None]  # Returns once the launcher has obeyed.
    drain: Callable[[], None]  # Empties the sandbox's pipes. A tracer that is waiting to write can stop nothing.

    def __enter__(self) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not self._try_to_stop():
            if time.monotonic() > deadline:
                raise SandboxError(
                    "A script asked for a nested install, but could not be held still while that runs.",
                    "Have it wait for its other programs to end before it installs.",
                )
            self.order(LauncherOrder.CONTINUE)
            time.sleep(_BREATH_SECONDS)
        self.drain()

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if error is None:
            self.order(LauncherOrder.CONTINUE)

    def _try_to_stop(self) -> bool:
        if not self._order_until(LauncherOrder.STOP_COMMAND, self.processes.is_command_stopped):
            return False
        if not self._order_until(LauncherOrder.STOP_TRACER, self.processes.is_tracer_stopped):
            return False
        return self._order_until(LauncherOrder.STOP_COMMAND, self.processes.is_command_stopped)

    def _order_until(self, order: LauncherOrder, is_done: Callable[[], bool]) -> bool:
        """Repeat the order, since a process may have been born after it. Return whether it has had its effect."""
        deadline = time.monotonic() + _STEP_SECONDS
        while not is_done():
            if time.monotonic() > deadline:
                return False
            self.order(order)
            self.drain()
            time.sleep(_POLL_SECONDS)
        return True
