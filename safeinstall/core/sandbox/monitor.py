"""Follow one command from its start to its end: pass on its output and events, and hold it to its limits."""

import contextlib
import fcntl
import os
import select
import time
from collections.abc import Callable

from safeinstall.cancel import Cancel
from safeinstall.core.sandbox.backend import LAUNCHER_ARGS, Backend
from safeinstall.core.sandbox.channel import RETRY, LauncherNews, LauncherOrder, sandbox_failure
from safeinstall.core.sandbox.meters import DiskMeter, UsageMeter
from safeinstall.core.sandbox.pause import Pause
from safeinstall.core.sandbox.questions import ScriptQuestions
from safeinstall.core.sandbox.session import ReadySandbox, as_sandbox_error
from safeinstall.core.tree import MOST_LEVELS, too_deep
from safeinstall.errors import TraceError
from safeinstall.policy.model import Limits
from safeinstall.trace.events import Event
from safeinstall.trace.tracer import TraceReader

_STDOUT = 1
_STDERR = 2
_TICK_MS = 25
# A tracer writes call by call. Waking for each one would take a core from the script.
_GATHER_MS = 10
_TRACE_PIPE_BYTES = 1 << 18
_NOTES_KEPT = 2000


class CommandMonitor:
    """Watches one command. Call `start_and_follow`, stop the sandbox, and then call `finish`."""

    def __init__(
        self,
        *,
        backend: Backend,
        sandbox: ReadySandbox,
        limits: Limits | None,
        reader: TraceReader | None,
        disk: DiskMeter | None,
        cancel: Cancel,
        on_output: Callable[[int, bytes], None],
        on_events: Callable[[list[Event]], None] | None,
        on_tick: Callable[[], None] | None,
        questions: ScriptQuestions | None,
    ) -> None:
        self.limit: str | None = None  # The first field of Limits that was met.
        self._backend = backend
        self._sandbox = sandbox
        self._limits = limits
        self._reader = reader
        self._disk = disk
        self._cancel = cancel
        self._on_output = on_output
        self._on_events = on_events
        self._on_tick = on_tick
        self._questions = questions

        self._child_return_code: int | None = None  # Of the launcher's child: the tracer, or else the command.
        self._ended_by_itself = False
        self._lingering_since: float | None = None
        self._output_bytes = 0
        self._event_count = 0
        self._notes = b""

    def start_and_follow(self) -> None:
        """Start the command, and return when it has ended or must be ended."""
        launcher = self._sandbox.launcher
        pipes = self._sandbox.pipes
        usage = self._usage_meter()
        poller = select.poll()
        for fd in (launcher.fileno(), *pipes):
            poller.register(fd, select.POLLIN)
        launcher_alone = select.poll()
        launcher_alone.register(launcher.fileno(), select.POLLIN)
        with as_sandbox_error():
            launcher.send_go(self._tracer_command())
        started = time.monotonic()
        gather_below = _widen(pipes.trace) // 4

        while not self._ended_by_itself and not self._must_stop():
            ready = dict(poller.poll(_TICK_MS))
            if launcher.fileno() in ready:
                self._hear_launcher()
            for pipe in (pipes.stdout, pipes.stderr, pipes.notes):
                if pipe in ready:
                    self._pump(pipe)
            trace_bytes = self._pump(pipes.trace)
            self._tick()
            if self._ended_by_itself:
                return
            self._answer_a_question()
            if self.limit is None:
                self.limit = self._time_limit_met(started)
            if self.limit is None and usage:
                self.limit = usage.limit_met()
            if 0 < trace_bytes < gather_below:
                launcher_alone.poll(_GATHER_MS)

    def finish(self) -> None:
        """Take in what the dead sandbox left behind. If it ended by itself, raise unless its trace is whole."""
        self._drain_pipes()
        if self._reader and self._ended_by_itself:
            self._require_whole_trace(self._reader)
        self._tick()
        if self._limits is None or self._disk is None or self._must_stop():
            return
        if self._disk.final_growth() > self._limits.disk:
            self.limit = "disk"

    def return_code(self) -> int | None:
        """Return the command's exit code, or minus the number of its signal, or None if it has not been seen to end.

        It comes from the launcher's wait status. Only a tracer that we stop, as when children linger, leaves
        none: it has reaped the command and not yet ended like it. Then its trace is the one account there is.
        """
        if self._reader and not self._ended_by_itself:
            return self._reader.return_code
        return self._child_return_code

    def _tracer_command(self) -> list[str] | None:
        """Return what starts the tracer, if that is a program. It starts the dropper, on the launcher's Python."""
        tracer = self._sandbox.tracer
        prefix = tracer.command_prefix(self._backend.python_env) if tracer else None
        if prefix is None:
            return None
        return [*prefix, self._backend.python, *LAUNCHER_ARGS]

    def _must_stop(self) -> bool:
        return self.limit is not None or self._cancel.is_set()

    def _meet_limit(self, name: str) -> None:
        if self.limit is None:
            self.limit = name

    def _tick(self) -> None:
        if self._on_tick:
            self._on_tick()

    def _answer_a_question(self) -> None:
        """If the command has asked for something, hold it still while that is done. Its clock runs on."""
        if self._questions is None:
            return
        self._questions.exchange()
        if not self._questions.has_question or self.return_code() is not None:
            return
        with Pause(self._sandbox.processes, self._give_order, self._pump_all):
            if not self._must_stop() and not self._ended_by_itself:  # What it did before it asked may have ended it.
                self._questions.answer_next(self._sandbox.processes.root())

    def _give_order(self, order: LauncherOrder) -> None:
        """Return once the launcher has obeyed, or the command has ended."""
        if self._ended_by_itself:
            return
        with as_sandbox_error():
            self._sandbox.launcher.send_order(order)
        news = None
        while news is not LauncherNews.OBEYED and not self._ended_by_itself:
            news = self._hear_launcher()

    def _pump_all(self) -> None:
        for pipe in self._sandbox.pipes:
            self._pump(pipe)

    def _usage_meter(self) -> UsageMeter | None:
        if self._limits is None or self._disk is None:
            return None
        tracer_tasks = self._sandbox.tracer.own_tasks if self._sandbox.tracer else 0
        return UsageMeter(self._limits, self._sandbox.processes, self._disk, tracer_tasks)

    def _hear_launcher(self) -> LauncherNews:
        """Take the news that an order was obeyed, that the launcher's child has ended, or that everything has."""
        with as_sandbox_error():
            message = self._sandbox.launcher.receive()
        if message.kind is LauncherNews.OBEYED:
            return message.kind
        if message.kind is LauncherNews.ENDED:
            self._child_return_code = message.return_code
        # A tracer outlives all that it traces. With none, only a limit makes stragglers worth a wait.
        waits_for_stragglers = self._reader is None and self._limits is not None
        if message.kind is LauncherNews.EMPTY or not waits_for_stragglers:
            self._ended_by_itself = True
        return message.kind

    def _time_limit_met(self, started: float) -> str | None:
        """Return "linger" or "time" if that limit has been met."""
        if self._limits is None:
            return None
        now = time.monotonic()
        if self._lingering_since is None and self.return_code() is not None:
            self._lingering_since = now
        if self._lingering_since is not None:
            lingered = now - self._lingering_since
            if lingered > self._limits.linger and self._has_stragglers():
                return "linger"
        if now - started > self._limits.time:
            return "time"
        return None

    def _has_stragglers(self) -> bool:
        if self._reader:
            return self._reader.live_tasks > 0
        return bool(self._sandbox.processes.pids())

    def _drain_pipes(self) -> None:
        pipes = self._sandbox.pipes
        try:
            for pipe in (pipes.stdout, pipes.stderr, pipes.notes, pipes.trace):
                while self._pump(pipe):
                    pass
        except TraceError:
            if self._ended_by_itself:  # A tracer that we killed may have broken off in any way.
                raise

    def _pump(self, pipe: int) -> int:
        """Empty a pipe with one read, pass on what was in it, and return how many bytes that was."""
        try:
            data = os.read(pipe, fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ))
        except BlockingIOError:
            return 0
        pipes = self._sandbox.pipes
        if pipe == pipes.stdout:
            self._take_output(_STDOUT, data)
        elif pipe == pipes.stderr:
            self._take_output(_STDERR, data)
        elif pipe == pipes.notes:
            self._notes = (self._notes + data)[-_NOTES_KEPT:]
        elif self._reader and data:
            self._take_trace(self._reader, data)
        return len(data)

    def _take_output(self, stream: int, data: bytes) -> None:
        """Pass on as much output as the limit allows."""
        if self._limits:
            room = self._limits.output - self._output_bytes
            if len(data) > room:
                data = data[:room]
                self._meet_limit("output")
        self._output_bytes += len(data)
        if data:
            self._on_output(stream, data)

    def _take_trace(self, reader: TraceReader, data: bytes) -> None:
        """Pass on as many events as the limit allows, and check the other limits that a trace shows."""
        events = reader.feed(data)
        if self._limits:
            room = self._limits.events - self._event_count
            if len(events) > room:
                events = events[:room]
                self._meet_limit("events")
            if _met_file_size_limit(events):
                self._meet_limit("disk")
            if reader.live_tasks > self._limits.processes:
                self._meet_limit("processes")
            _refuse_deep_folders(events)
        self._event_count += len(events)
        if events and self._on_events:
            self._on_events(events)

    def _require_whole_trace(self, reader: TraceReader) -> None:
        """Raise unless the trace is whole, and its account of the ending agrees with the wait status."""
        assert self._sandbox.tracer
        tracer = f"tracer ({self._sandbox.tracer.name})"
        notes = " ".join(self._notes.decode(errors="replace").split())
        if notes and not self._event_count:
            raise sandbox_failure(self._backend.name, f"could not start its {tracer}", notes)
        reader.close()
        # A tracer ends as its command did. Any other end is its own, and it may have missed something.
        if self._child_return_code is None or self._child_return_code != reader.return_code:
            raise TraceError(f"The {tracer} ended before its work was done. {notes}".strip(), RETRY)


def _widen(pipe: int) -> int:
    """Make room in a pipe for all that a tracer writes while we wait, and return how many bytes it holds."""
    with contextlib.suppress(PermissionError):  # The user's pipes hold too much already.
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _TRACE_PIPE_BYTES)
    return fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ)


def _refuse_deep_folders(events: list[Event]) -> None:
    """Raise as soon as a folder is made too deep. The disk meter would see that a second later, if it were kept."""
    for event in events:
        if event.op == "mkdir" and event.result == "ok" and event.path.count("/") > MOST_LEVELS:
            raise too_deep(event.path)


def _met_file_size_limit(events: list[Event]) -> bool:
    """Return whether the kernel killed a process for growing a file past RLIMIT_FSIZE."""
    return any(event.op == "exit" and event.result == "SIGXFSZ" for event in events)
