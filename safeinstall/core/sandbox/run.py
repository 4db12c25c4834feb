"""Run one command in one throwaway sandbox, streaming its output and its trace, within its limits."""

import socket
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from safeinstall.cancel import Cancel
from safeinstall.core.sandbox.backend import Backend
from safeinstall.core.sandbox.meters import DiskMeter
from safeinstall.core.sandbox.monitor import CommandMonitor
from safeinstall.core.sandbox.mounts import link_reader, prepare_mounts, private_folders
from safeinstall.core.sandbox.questions import ScriptQuestions
from safeinstall.core.sandbox.session import SandboxSession, as_sandbox_error
from safeinstall.core.sandbox.spec import Mount, Spec
from safeinstall.trace.events import Event, signal_name
from safeinstall.trace.paths import PathResolver
from safeinstall.trace.tracer import Tracer, TraceReader


@dataclass(frozen=True, slots=True)
class SandboxResult:
    """How a command ended."""

    exit_code: int | None  # None if we ended the command. 128 plus the number if a signal did.
    signal: str | None = None  # The name of the signal by which the command died.
    limit: str | None = None  # The field of Limits that was met. If the command had ended, there is an exit code too.
    cancelled: bool = False


def run(
    backend: Backend,
    spec: Spec,
    *,
    on_output: Callable[[int, bytes], None],
    on_events: Callable[[list[Event]], None] | None = None,
    on_sockets: Callable[[list[socket.socket]], None] | None = None,
    on_tick: Callable[[], None] | None = None,
    questions: ScriptQuestions | None = None,
    cancel: Cancel | None = None,
) -> SandboxResult:
    """Run the spec's command, and block until its sandbox has ended.

    Callbacks run on this thread, and their errors pass through. `on_output` gets 1 or 2 for the stream.
    `on_sockets` gets the sockets of the spec's TCP ports, then those of its UDP ports, before the command
    starts, and owns them. `on_tick` follows each draining of the trace. A traced command is paused while one of its
    `questions` is answered. However this returns or raises, no process of the sandbox is left.
    """
    if cancel is None:
        cancel = Cancel()
    with SandboxSession(backend, spec, cancel) as session:
        with as_sandbox_error():
            mounts = prepare_mounts(backend, spec)
            launcher = session.start(mounts)
            if launcher is None:
                return SandboxResult(None, cancelled=True)
            disk = _disk_meter(spec)
            sandbox = session.hand_over(launcher, mounts)

        if on_sockets:
            on_sockets(sandbox.sockets)
        else:
            for unwanted in sandbox.sockets:
                unwanted.close()
        if cancel.is_set():
            return SandboxResult(None, cancelled=True)

        monitor = CommandMonitor(
            backend=backend,
            sandbox=sandbox,
            limits=spec.limits,
            reader=_trace_reader(sandbox.tracer, backend, spec, mounts),
            disk=disk,
            cancel=cancel,
            on_output=on_output,
            on_events=on_events,
            on_tick=on_tick,
            questions=questions,
        )
        monitor.start_and_follow()
        session.stop()
        monitor.finish()
        return _result(monitor.return_code(), monitor.limit, cancelled=cancel.is_set())


def _disk_meter(spec: Spec) -> DiskMeter | None:
    """Return a meter for the folders that the command can fill, if it has limits."""
    if spec.limits is None:
        return None
    return DiskMeter([*spec.metered, *private_folders(spec).values()], spec.known_sizes)


def _trace_reader(
    tracer: Tracer | None, backend: Backend, spec: Spec, mounts: Mapping[str, Mount]
) -> TraceReader | None:
    """Return a reader for the command's trace, if it has one."""
    if tracer is None:
        return None
    resolver = PathResolver(link_reader(backend, mounts))
    return tracer.open_reader(resolver, cwd=spec.cwd)


def _result(return_code: int | None, limit: str | None, *, cancelled: bool) -> SandboxResult:
    """Return the result for an exit code, for minus the number of a signal, or for None."""
    if return_code is None or return_code >= 0:
        return SandboxResult(return_code, None, limit, cancelled)
    number = -return_code
    return SandboxResult(128 + number, signal_name(number), limit, cancelled)
