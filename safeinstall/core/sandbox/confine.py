"""Running a command under an access plan. This is the only way into a sandbox."""

import queue
import socket
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from safeinstall.cancel import Cancel
from safeinstall.core.access.plan import AccessPlan
from safeinstall.core.file_changes import FileChanges, ProjectWatch
from safeinstall.core.gateway.service import Gateway
from safeinstall.core.sandbox.backend import Backend
from safeinstall.core.sandbox.questions import ScriptQuestions
from safeinstall.core.sandbox.run import SandboxResult, run
from safeinstall.core.sandbox.spec import Spec
from safeinstall.policy.model import Limits
from safeinstall.trace.events import Event

OnOutput = Callable[[int, bytes], None]  # The stream, 1 or 2, and what was written to it.
OnEvents = Callable[[list[Event]], None]
# Given a line that a paused script has sent, and what the script has changed so far. Returns the line to send back.
OnQuestion = Callable[[bytes, FileChanges], bytes]


class Sandbox:
    """One plan, carried out by a backend, for one command.

    `folder` takes what the plan makes up, and `scratch` the sandbox's own files. The caller removes both.
    A plan that lets a script write the project comes with a `watch`.
    """

    def __init__(
        self, backend: Backend, plan: AccessPlan, *, folder: Path, scratch: Path, watch: ProjectWatch | None = None
    ) -> None:
        folder.mkdir(exist_ok=True)
        scratch.mkdir()
        self._view = backend.carry_out(plan, folder, watch)
        self._watch = watch
        self._backend = backend
        self._plan = plan
        self._scratch = scratch

    def run_traced(
        self,
        argv: Sequence[str],
        cwd: str,
        limits: Limits,
        *,
        on_output: OnOutput,
        on_events: OnEvents,
        on_question: OnQuestion,
        cancel: Cancel,
    ) -> SandboxResult:
        """Run a script. `on_events` gets the tracer's events and the gateway's, in order, on this thread.

        `on_question` hears what it sends to the broker's port, if its plan has one. That may change the stage, and
        those changes do not count as the script's. Raises NoOverlay before the script starts, or not at all.
        """

        def answer(question: bytes, sandbox_root: str) -> bytes:
            with self._view.handed_back(sandbox_root) as changes:
                return on_question(question, changes)

        spec = replace(self._spec(argv, cwd), traced=True, limits=limits, metered=self._view.start_watching())
        watch = self._watch
        if watch:
            spec = replace(spec, layers=watch.layers, known_sizes={Path(watch.growing_folder): watch.known_size})
        if spec.layers:
            # An overlay is a device of its own, and git would not look above it for the repository.
            spec = replace(spec, env={**spec.env, "GIT_DISCOVERY_ACROSS_FILESYSTEM": "1"})
        stream = _EventStream(on_events)
        with Gateway(self._plan.hosts, stream.from_gateway) as gateway, ScriptQuestions(answer) as questions:

            def from_tracer(events: list[Event]) -> None:
                if watch:
                    watch.see(events)
                on_events(_with_host_names(events, gateway) if self._plan.hosts.allow else events)

            result = run(
                self._backend,
                spec,
                on_output=on_output,
                on_events=from_tracer,
                on_sockets=partial(self._share_out, gateway, questions.serve),
                on_tick=stream.pass_on_due,
                questions=questions,
                cancel=cancel,
            )
        stream.pass_on_rest()
        return result

    def run_manager(
        self,
        argv: Sequence[str],
        cwd: str,
        *,
        on_output: OnOutput,
        on_network: Callable[[Event], None],
        on_broker: Callable[[socket.socket], None],
        on_tick: Callable[[], None],
        cancel: Cancel,
    ) -> SandboxResult:
        """Run a package manager, untraced. `on_broker` takes over the socket that listens on the broker's port.

        `on_tick` is called every few hundredths of a second, and once more at the end.
        """
        assert self._plan.broker_port
        spec = replace(self._spec(argv, cwd), is_manager=True)
        with Gateway(self._plan.hosts, on_network) as gateway:
            serve = partial(self._share_out, gateway, on_broker)
            return run(self._backend, spec, on_output=on_output, on_sockets=serve, on_tick=on_tick, cancel=cancel)

    def stand_in_on_host(self, path: str) -> str:
        """Return where the stand-in is that the command saw at `path`, as the command has left it."""
        return self._view.stand_in_on_host(path)

    def close(self) -> FileChanges:
        """Once a script has ended, return what it changed, and give the granted paths back to the stage."""
        return self._view.close()

    def _share_out(
        self, gateway: Gateway, on_broker: Callable[[socket.socket], None], sockets: list[socket.socket]
    ) -> None:
        """Hand over the sandbox's sockets. The broker's is first, if there is one."""
        if self._plan.broker_port is None:
            gateway.serve(sockets)
            return
        broker_socket, *gateway_sockets = sockets
        gateway.serve(gateway_sockets)
        on_broker(broker_socket)

    def _spec(self, argv: Sequence[str], cwd: str) -> Spec:
        tcp_ports = self._plan.tcp_ports
        if self._plan.broker_port is not None:
            tcp_ports = (self._plan.broker_port, *tcp_ports)
        return Spec(
            argv=tuple(argv),
            cwd=cwd,
            env=self._plan.environment,
            home=self._plan.home,
            scratch=self._scratch,
            mounts=self._view.mounts,
            tcp_ports=tcp_ports,
            udp_ports=self._plan.udp_ports,
            traced=False,
        )


def try_tracer(backend: Backend) -> None:
    """Trace a command that does nothing, so that the backend chooses its tracer. Raise if that fails."""
    import tempfile

    with tempfile.TemporaryDirectory(prefix="safeinstall-") as scratch:
        spec = Spec(argv=("/bin/sh", "-c", ":"), cwd="/", env={}, home="/", scratch=Path(scratch))
        run(backend, spec, on_output=lambda _stream, _data: None)


class _EventStream:
    """Holds each of the gateway's events back until the trace has shown the `connect` that names its process."""

    def __init__(self, on_events: OnEvents) -> None:
        self._on_events = on_events
        self._waiting: queue.Queue[Event] = queue.Queue()
        self._due = 0

    def from_gateway(self, event: Event) -> None:
        self._waiting.put(event)

    def pass_on_due(self) -> None:
        """Pass on what was waiting before the trace was last drained."""
        self._pass_on(self._due)
        self._due = self._waiting.qsize()

    def pass_on_rest(self) -> None:
        self._pass_on(self._waiting.qsize())

    def _pass_on(self, count: int) -> None:
        if count:
            self._on_events([self._waiting.get() for _ in range(count)])


def _with_host_names(events: list[Event], gateway: Gateway) -> list[Event]:
    """Return the events with a name in place of each address that the gateway gave out for one."""
    named = []
    for event in events:
        name = gateway.host_at(event.host) if event.op == "connect" else None
        named.append(event._replace(host=name) if name else event)
    return named
