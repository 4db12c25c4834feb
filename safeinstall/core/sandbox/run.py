"""Run one command in one throwaway sandbox, streaming its output and its trace, within its limits."""

import contextlib
import fcntl
import os
import select
import signal
import socket
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from safeinstall.core.sandbox.backend import Backend
from safeinstall.core.sandbox.layout import lay_out, link_reader, private_folders
from safeinstall.core.sandbox.meters import Disk, Meter
from safeinstall.core.sandbox.session import NOTES, RETRY, STDERR, STDOUT, TRACE, Session
from safeinstall.core.sandbox.spec import Spec
from safeinstall.errors import SandboxError, TraceError
from safeinstall.trace.events import Event
from safeinstall.trace.paths import Resolver
from safeinstall.trace.strace import Parser

_TICK_MS = 25
# strace writes line by line. Waking for each one would take a core from the script.
_GATHER_SECONDS = 0.002
_GATHER_BELOW = 8192
_NOTES_KEPT = 2000


@dataclass(frozen=True, slots=True)
class Result:
    exit_code: int | None  # None if we ended the command. 128 plus the number if a signal did.
    signal: str = ""  # The name of the signal by which the command died.
    limit: str = ""  # The field of Limits that was met. With "linger" or "disk" there may be an exit code too.
    cancelled: bool = False


def run(
    backend: Backend,
    spec: Spec,
    *,
    on_output: Callable[[int, bytes], None],
    on_events: Callable[[list[Event]], None] | None = None,
    on_sockets: Callable[[list[socket.socket]], None] | None = None,
    on_tick: Callable[[], None] | None = None,
    cancel: threading.Event | None = None,
) -> Result:
    """Block until the sandbox has ended. Callbacks run on this thread, and their errors pass through.

    `on_sockets` gets the sockets of the spec's TCP ports, then those of its UDP ports, before the command
    starts, and owns them. `on_tick` follows each draining of the trace. However this returns or raises, no
    process of the sandbox is left.
    """
    cancel = cancel or threading.Event()
    with Session(backend, spec) as session:
        with _AsSandboxError():
            mounts = lay_out(backend, spec)
            if cancel.is_set() or not session.start(mounts, cancel):
                return Result(None, cancelled=True)
            disk = Disk([*spec.metered, *private_folders(spec).values()]) if spec.limits else None
            sockets = session.hand_over()
        if on_sockets:
            on_sockets(sockets)
        else:
            for unwanted in sockets:
                unwanted.close()
        if cancel.is_set():
            return Result(None, cancelled=True)
        parser = None
        if spec.traced:
            parser = Parser(Resolver(link_reader(backend, mounts)), cwd=spec.cwd, skip_execs=1)
        watch = _Watch(session, spec, parser, disk, cancel, on_output, on_events, on_tick)
        watch.follow()
        session.stop()
        return watch.finish()


class _AsSandboxError(contextlib.AbstractContextManager[None]):
    """Around our own system calls only: an OSError from a callback is the caller's."""

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, OSError):
            raise SandboxError(f"The sandbox failed ({error}).", RETRY) from error


@dataclass
class _Watch:
    """One command, from its start to its result."""

    session: Session
    spec: Spec
    parser: Parser | None
    disk: Disk | None
    cancel: threading.Event
    on_output: Callable[[int, bytes], None]
    on_events: Callable[[list[Event]], None] | None
    on_tick: Callable[[], None] | None

    limit: str = ""
    status: int | None = None  # The wait status of the launcher's child: strace, or else the command.
    complete: bool = False  # It ended by itself.
    exited_at: float | None = None
    output: int = 0
    events: int = 0
    notes: bytes = b""

    def follow(self) -> None:
        """Until the command has ended, or must be ended."""
        session, limits = self.session, self.spec.limits
        meter = None
        if limits and self.disk:
            meter = Meter(limits, session.processes, self.disk, supervisors=int(self.spec.traced))
        waiting = select.poll()
        for fd in (session.control.fileno(), *session.pipes.values()):
            waiting.register(fd, select.POLLIN)
        with _AsSandboxError():
            session.go()
        started = time.monotonic()
        while not (self.complete or self.limit or self.cancel.is_set()):
            ready = dict(waiting.poll(_TICK_MS))
            if session.control.fileno() in ready:
                self._hear_launcher()
            for stream in (STDOUT, STDERR, NOTES):
                if session.pipes[stream] in ready:
                    self._pump(stream)
            traced = self._pump(TRACE)
            if self.on_tick:
                self.on_tick()
            if not self.complete:
                self.limit = self.limit or self._overdue(started) or (meter.exceeded() if meter else "")
                if 0 < traced < _GATHER_BELOW:
                    time.sleep(_GATHER_SECONDS)

    def finish(self) -> Result:
        """Take in what the dead sandbox left in the pipes."""
        # A tracer that we killed may have broken off in any way.
        with contextlib.suppress(*([] if self.complete else [TraceError])):
            for stream in (STDOUT, STDERR, NOTES, TRACE):
                while self._pump(stream):
                    pass
        if self.parser and self.complete:
            self._close_trace(self.parser)
        if self.on_tick:
            self.on_tick()
        limits = self.spec.limits
        stopped = self.limit or self.cancel.is_set()
        if limits and self.disk and not stopped and self.disk.final_growth() > limits.disk:
            self.limit = "disk"
        exit_code, name = self._ending()
        return Result(exit_code, name, self.limit, self.cancel.is_set())

    def _hear_launcher(self) -> None:
        with _AsSandboxError():
            word, rest, _ = self.session.receive()
        if word == "ended":
            self.status = int(rest)
        # strace outlives all that it traces. With no tracer, only a limit makes stragglers worth a wait.
        self.complete = word == "empty" or self.spec.traced or not self.spec.limits

    def _overdue(self, started: float) -> str:
        limits, now = self.spec.limits, time.monotonic()
        if limits is None:
            return ""
        if self.exited_at is None and self._ending()[0] is not None:
            self.exited_at = now
        if self.exited_at is not None and now - self.exited_at > limits.linger and self._stragglers():
            return "linger"
        return "time" if now - started > limits.time else ""

    def _stragglers(self) -> bool:
        return bool(self.parser.tasks if self.parser else self.session.processes.pids())

    def _pump(self, stream: int) -> int:
        """Empty a pipe with one read, and return how much was in it."""
        fd = self.session.pipes[stream]
        try:
            data = os.read(fd, fcntl.fcntl(fd, fcntl.F_GETPIPE_SZ))
        except BlockingIOError:
            return 0
        if stream == NOTES:
            self.notes = (self.notes + data)[-_NOTES_KEPT:]
        elif stream != TRACE:
            self._take_output(stream, data)
        elif self.parser and data:
            self._take_events(self.parser.feed(data))
            if self.spec.limits and self.parser.tasks > self.spec.limits.processes:
                self.limit = self.limit or "processes"
        return len(data)

    def _take_output(self, stream: int, data: bytes) -> None:
        if self.spec.limits and len(data) > (room := self.spec.limits.output - self.output):
            data, self.limit = data[:room], self.limit or "output"
        self.output += len(data)
        if data:
            self.on_output(stream, data)

    def _take_events(self, events: list[Event]) -> None:
        if limits := self.spec.limits:
            if len(events) > (room := limits.events - self.events):
                events, self.limit = events[:room], self.limit or "events"
            if any(event.op == "exit" and event.result == "SIGXFSZ" for event in events):
                self.limit = self.limit or "disk"
        self.events += len(events)
        if events and self.on_events:
            self.on_events(events)

    def _close_trace(self, parser: Parser) -> None:
        notes = " ".join(self.notes.decode(errors="replace").split())
        if not self.events and notes:
            raise self.session.failure("could not start strace", notes)
        parser.close()
        # strace ends as its command did. Any other end is its own, and it may have missed something.
        if self.status is None or _ending_of(self.status) != self._ending():
            raise TraceError(f"strace ended before its work was done. {notes}".strip(), RETRY)

    def _ending(self) -> tuple[int | None, str]:
        if not self.parser:
            return (None, "") if self.status is None else _ending_of(self.status)
        result = self.parser.root_result
        if not result:
            return None, ""
        if result.startswith("SIG"):
            return _killed_by(_signal_number(result))
        return (0 if result == "ok" else int(result)), ""


def _ending_of(status: int) -> tuple[int, str]:
    code = os.waitstatus_to_exitcode(status)
    return (code, "") if code >= 0 else _killed_by(-code)


def _killed_by(number: int) -> tuple[int, str]:
    name = signal.Signals(number).name if number < 32 else f"SIGRT_{number - 32}"
    return 128 + number, name


def _signal_number(name: str) -> int:
    """strace counts real-time signals from the kernel's first, which is 32."""
    if name.startswith("SIGRT"):
        return 32 + int(name.partition("_")[2] or 0)
    return signal.Signals[name]
