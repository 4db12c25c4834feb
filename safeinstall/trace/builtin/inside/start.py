"""Starting a command under the tracer, and ending as it did. The launcher calls `trace`."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _socket
import os
import sys

from . import filters, kernel
from .listener import Listener
from .lookups import Lookups
from .records import RecordWriter
from .supervisor import Supervisor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import NoReturn

_NEW_LISTENER = 8
_DESCRIPTOR_SIZE = 4
# Mark the stops at calls; follow fork, vfork, clone and exec; stop for the filter; kill every task if we die.
_PTRACE_OPTIONS = 0x1 | 0x2 | 0x4 | 0x8 | 0x10 | 0x80 | 0x100000


def trace(become_command: Callable[[], object], pipe: int, changeable: tuple[bytes, ...]) -> NoReturn:
    """Run `become_command` in a child, and write the records of the program that it starts to the pipe.

    See `Lookups` for `changeable`.
    """
    end_with(supervise(become_command, pipe, changeable, from_exec=True))


def end_with(status: int) -> NoReturn:
    """End this process as the one with this wait status did."""
    if os.WIFEXITED(status):
        os._exit(os.WEXITSTATUS(status))
    signal = os.WTERMSIG(status)
    if signal in _signal.valid_signals() - {_signal.SIGKILL}:
        _signal.signal(signal, _signal.SIG_DFL)
    _signal.pthread_sigmask(_signal.SIG_SETMASK, ())
    os.kill(os.getpid(), signal)
    os._exit(1)


def supervise(in_child: Callable[[], object], pipe: int, changeable: tuple[bytes, ...], *, from_exec: bool) -> int:
    """Run a function in a traced child, and return that one's wait status once all that it has started has ended."""
    child, listener = start_child(in_child, filters.notifying(), filters.stopping())
    writer = RecordWriter(pipe)
    lookups = Lookups(listener, writer, changeable)
    return Supervisor(child, listener, lookups, writer, from_exec=from_exec).run()


def start_child(in_child: Callable[[], object], notifying: bytes, stopping: bytes) -> tuple[int, Listener]:
    """Run a function in a child that we are attached to, under these two filters. Return its pid and its listener."""
    ours, theirs = _socket.socketpair()
    _signal.pthread_sigmask(_signal.SIG_BLOCK, [_signal.SIGCHLD])
    child = os.fork()
    if child == 0:
        ours.close()
        _be_traced(theirs, in_child, notifying, stopping)
    theirs.close()
    listener = Listener(_receive_listener(ours))
    kernel.ptrace(kernel.PTRACE_SEIZE, child, _PTRACE_OPTIONS)
    ours.send(b"attached")
    ours.close()
    return child, listener


def _be_traced(tracer: _socket.socket, then: Callable[[], object], notifying: bytes, stopping: bytes) -> NoReturn:
    """Load the filters and call `then`. The listener goes to the tracer, and none stays here to answer with."""
    try:
        kernel.become_dumpable()
        listener = kernel.add_filter(notifying, _NEW_LISTENER)
        packed = listener.to_bytes(_DESCRIPTOR_SIZE, sys.byteorder)
        tracer.sendmsg([b"listener"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, packed)])
        os.close(listener)
        if tracer.recv(16):
            kernel.add_filter(stopping)
            then()
            os._exit(0)
    except OSError as error:
        tracer.send(b"%d" % (error.errno or 0))
    finally:
        os._exit(1)


def _receive_listener(child: _socket.socket) -> int:
    message, ancillary, _, _ = child.recvmsg(16, _socket.CMSG_SPACE(_DESCRIPTOR_SIZE), _socket.MSG_CMSG_CLOEXEC)
    if not ancillary:
        errno = int(message or 0)
        raise OSError(errno, f"no seccomp listener can be had ({os.strerror(errno)})")
    _, _, packed = ancillary[0]
    return int.from_bytes(packed, sys.byteorder)
