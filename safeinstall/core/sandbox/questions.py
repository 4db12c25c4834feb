"""The line on which one of the project's scripts asks for a nested install: a connection carries one line each way.

Whatever runs in the script's sandbox can connect, so nothing here waits for it, and all that it sends is bounded.
"""

import socket
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

_LONGEST_QUESTION = 1 << 20
_MOST_CALLERS = 32  # Further ones wait to be accepted.


@dataclass
class _Caller:
    """One connection from the sandbox."""

    connection: socket.socket
    question: bytearray = field(default_factory=bytearray)
    unsent_answer: bytes | None = None  # None until it is answered.

    @property
    def is_waiting(self) -> bool:
        return self.unsent_answer is None and self.question.endswith(b"\n")


class ScriptQuestions:
    """Takes questions in and sends answers out, a little at each call of `exchange`. Use it from one thread."""

    def __init__(self, answer: Callable[[bytes, str], bytes]) -> None:
        self._answer = answer
        self._listener: socket.socket | None = None
        self._callers: list[_Caller] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for caller in self._callers:
            caller.connection.close()
        if self._listener:
            self._listener.close()

    def serve(self, listener: socket.socket) -> None:
        """Take over a listening socket."""
        listener.setblocking(False)
        self._listener = listener

    def exchange(self) -> None:
        """Accept, receive and send whatever can be without waiting."""
        self._accept()
        for caller in list(self._callers):
            if not _carry_on_with(caller):
                caller.connection.close()
                self._callers.remove(caller)

    @property
    def has_question(self) -> bool:
        return any(caller.is_waiting for caller in self._callers)

    def answer_next(self, sandbox_root: str) -> None:
        """Answer the oldest whole question. The script must be paused. `sandbox_root` leads to what it sees."""
        caller = next(caller for caller in self._callers if caller.is_waiting)
        caller.unsent_answer = self._answer(bytes(caller.question), sandbox_root) + b"\n"

    def _accept(self) -> None:
        while self._listener and len(self._callers) < _MOST_CALLERS:
            try:
                connection, _ = self._listener.accept()
            except OSError:
                return
            connection.setblocking(False)
            self._callers.append(_Caller(connection))


def _carry_on_with(caller: _Caller) -> bool:
    """Receive more of the question, or send more of the answer. Return whether the connection is to stay open."""
    try:
        if caller.unsent_answer is not None:
            sent = caller.connection.send(caller.unsent_answer)
            caller.unsent_answer = caller.unsent_answer[sent:]
            return bool(caller.unsent_answer)
        if caller.is_waiting:
            return True
        received = caller.connection.recv(_LONGEST_QUESTION)
    except BlockingIOError:
        return True
    except OSError:
        return False
    caller.question += received
    return bool(received) and len(caller.question) <= _LONGEST_QUESTION
