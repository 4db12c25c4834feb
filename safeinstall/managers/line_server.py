"""The transport between a package manager's sandbox and its broker: a connection carries one line of JSON each way."""

import contextlib
import json
import socket
import threading
from collections.abc import Callable, Mapping
from typing import Self

from safeinstall.cancel import Cancel
from safeinstall.errors import Refused

Answer = Mapping[str, object]

_LONGEST_QUESTION = 64 << 20


class LineServer:
    """Answers each connection on a thread of its own. Leaving the `with` block waits for them all.

    Whatever goes wrong is passed to `on_error`, which must end the install. After that no answer is sent.
    """

    def __init__(
        self, answer: Callable[[bytes], Answer], on_error: Callable[[Exception], None], cancel: Cancel
    ) -> None:
        self._answer = answer
        self._on_error = on_error
        self._cancel = cancel
        self._threads: list[threading.Thread] = []
        self._listener: socket.socket | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._listener:
            with contextlib.suppress(OSError):
                self._listener.shutdown(socket.SHUT_RDWR)
        while self._threads:
            self._threads.pop(0).join()  # The accepting thread is first, so no more are added behind us.

    def serve(self, listener: socket.socket) -> None:
        """Take over a listening socket."""
        self._listener = listener
        self._start(self._accept, listener)

    def _start(self, work: Callable[[socket.socket], None], sock: socket.socket) -> None:
        def guarded() -> None:
            try:
                with sock:
                    work(sock)
            except Exception as error:
                self._on_error(error)

        thread = threading.Thread(target=guarded, name="broker", daemon=True)
        self._threads.append(thread)
        thread.start()

    def _accept(self, listener: socket.socket) -> None:
        listener.setblocking(True)
        while True:
            try:
                connection, _ = listener.accept()
            except OSError:
                return  # We shut it down. If not, the manager's next question fails, and the manager with it.
            self._start(self._converse, connection)

    def _converse(self, connection: socket.socket) -> None:
        question = b""
        with contextlib.suppress(OSError), connection.makefile("rb") as reader:
            question = reader.readline(_LONGEST_QUESTION)
        if not question.endswith(b"\n"):
            return  # The manager died as it asked, so nothing follows from the question.
        try:
            answer = self._answer(question)
        except Refused as refusal:
            answer = {"refused": str(refusal)}
        except Exception as error:
            self._on_error(error)  # Before the connection closes, so that the manager's complaint is not shown.
            return
        if not self._cancel.is_set():
            with contextlib.suppress(OSError):
                connection.sendall(json.dumps(answer).encode() + b"\n")
