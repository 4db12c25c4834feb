"""Ctrl-C and its kin end an install cleanly: the first raises, and later ones wait for the tidying up."""

import signal
from types import FrameType
from typing import Self

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Interrupts:
    """Within its `with` block, turns the first ending signal into KeyboardInterrupt."""

    def __init__(self) -> None:
        self.received = signal.SIGINT
        self._armed = True
        self._raised = False

    def __enter__(self) -> Self:
        self._before = {number: signal.getsignal(number) for number in _SIGNALS}
        for number, handler in self._before.items():
            if handler != signal.SIG_IGN or number == signal.SIGINT:  # `nohup` means it.
                signal.signal(number, self._handle)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._before.items():
            # People press Ctrl-C more than once, which must not keep the first from being logged.
            if not self._raised or number != signal.SIGINT:
                signal.signal(number, handler)

    def hold_off(self) -> None:
        """Ignore signals from here on, where finishing is quicker and safer than stopping."""
        self._armed = False

    def last_chance(self) -> None:
        """Hold off, unless a signal has come: Python drops an exception that is raised inside a finaliser."""
        self.hold_off()
        if self._raised:
            raise KeyboardInterrupt

    def _handle(self, number: int, _: FrameType | None) -> None:
        if self._armed:
            self._armed = False
            self._raised = True
            self.received = signal.Signals(number)
            raise KeyboardInterrupt
