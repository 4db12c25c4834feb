"""Locks between processes, on a file or a folder. The kernel releases them however their holder ends."""

import contextlib
import fcntl
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Self

_POLL_SECONDS = 0.005


class LockBusy(OSError):
    """Another process holds the lock, and our patience has run out."""


class FileLock:
    """A lock that is taken when it is made, and held until `release` or the end of a `with` block.

    `create` makes `path` as a private file if it is missing, and its holder may delete it. Without `create`, `path`
    is an existing file or folder.
    `patience` is how many seconds to wait before raising LockBusy; None waits for ever.
    `on_wait` is called before each wait.
    Some network file systems cannot lock a folder, which raises another OSError.
    """

    def __init__(
        self,
        path: str | Path,
        *,
        shared: bool = False,
        create: bool = False,
        patience: float | None = None,
        on_wait: Callable[[], None] | None = None,
    ) -> None:
        flags = os.O_RDWR | os.O_CREAT if create else os.O_RDONLY
        self._operation = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        while True:
            self.descriptor = os.open(path, flags, 0o600)  # A child process that inherits it holds the lock too.
            try:
                self._take(patience, on_wait)
                if not create or self._is_named(path):
                    return
            except BaseException:
                self.release()
                raise
            self.release()  # The last holder deleted the file, so others will lock a new one.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def release(self) -> None:
        os.close(self.descriptor)

    def _is_named(self, path: str | Path) -> bool:
        """Whether `path` still names the file that we have open."""
        try:
            return os.path.samestat(os.stat(path), os.fstat(self.descriptor))
        except FileNotFoundError:
            return False

    def _take(self, patience: float | None, on_wait: Callable[[], None] | None) -> None:
        if self._take_if_free():
            return
        if on_wait:
            on_wait()
        if patience is None:
            fcntl.flock(self.descriptor, self._operation)
            return
        deadline = time.monotonic() + patience
        while time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            if self._take_if_free():
                return
        raise LockBusy("another process holds the lock")

    def _take_if_free(self) -> bool:
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(self.descriptor, self._operation | fcntl.LOCK_NB)
            return True
        return False
