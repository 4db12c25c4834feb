"""A lock that many may share, or one may hold alone."""

import contextlib
import threading
from collections.abc import Iterator


class ReadWriteLock:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._sharers = 0
        self._is_held_alone = False

    @contextlib.contextmanager
    def shared(self) -> Iterator[None]:
        with self._changed:
            while self._is_held_alone:
                self._changed.wait()
            self._sharers += 1
        try:
            yield
        finally:
            with self._changed:
                self._sharers -= 1
                self._changed.notify_all()

    @contextlib.contextmanager
    def alone(self) -> Iterator[None]:
        with self._changed:
            while self._is_held_alone or self._sharers:
                self._changed.wait()
            self._is_held_alone = True
        try:
            yield
        finally:
            with self._changed:
                self._is_held_alone = False
                self._changed.notify_all()
