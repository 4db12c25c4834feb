"""Opening a named pipe, which waits for its other end. Each such open has a thread, so that other calls go on."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _thread
import errno
import os
import time

from safeinstall.trace.builtin.inside.listener import Listener, Withdrawn

from . import kernel, numbers

_MOST_WAITING = 64
_INTERRUPT = _signal.SIGUSR1
_RETRY_SECONDS = 0.001


class PipeOpens:
    """The opens that wait. Each is recorded as soon as it begins."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._threads: dict[int, int] = {}  # By notification.
        self._lock = _thread.allocate_lock()  # No thread ends while we signal it.
        _signal.signal(_INTERRUPT, lambda *_: None)

    def open_later(self, notification: int, pipe: int, flags: int) -> None:
        with self._lock:
            if len(self._threads) >= _MOST_WAITING:
                raise kernel.failure(errno.ENFILE)
            self._threads[notification] = _thread.start_new_thread(self._wait, (notification, os.dup(pipe), flags))

    def end_abandoned_waits(self) -> None:
        """End each wait whose task has been killed or interrupted. It would pass for the other end of the next open."""
        while True:
            with self._lock:
                abandoned = [thread for key, thread in self._threads.items() if not self._listener.is_waiting(key)]
                for thread in abandoned:
                    _signal.pthread_kill(thread, _INTERRUPT)
            if not abandoned:
                return
            time.sleep(_RETRY_SECONDS)

    def _wait(self, notification: int, pipe: int, flags: int) -> None:
        try:
            self._open_and_answer(notification, pipe, flags)
        except Withdrawn:
            return
        finally:
            os.close(pipe)
            with self._lock:
                del self._threads[notification]

    def _open_and_answer(self, notification: int, pipe: int, flags: int) -> None:
        try:
            opened = kernel.call(numbers.OPEN, b"/proc/self/fd/%d" % pipe, flags)  # `os.open` would not be interrupted.
            self._listener.give_away(notification, opened, flags)
        except OSError as error:
            self._listener.refuse(notification, error.errno or errno.EIO)
