"""Running one command in its sandbox, with its gateway, and feeding every event to the trace and the judge."""

import queue
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from safeinstall.cancel import Cancel
from safeinstall.core.gateway.access import HostAccess
from safeinstall.core.gateway.service import DNS_PORT, Gateway, transparent_ports
from safeinstall.core.sandbox.run import SandboxResult, run
from safeinstall.core.sandbox.spec import Spec
from safeinstall.install.context import Context
from safeinstall.managers.npm import config
from safeinstall.rules.judge import Judge
from safeinstall.text import InertStream
from safeinstall.trace.events import Event
from safeinstall.trace.store import TraceWriter

_OUTPUT_KEPT = 1 << 20


class Output:
    """The end of what a script printed."""

    def __init__(self) -> None:
        self._streams = {1: bytearray(), 2: bytearray()}
        self._cut: set[int] = set()

    def add(self, stream: int, data: bytes) -> None:
        kept = self._streams[stream]
        kept += data
        if len(kept) > 2 * _OUTPUT_KEPT:
            del kept[:-_OUTPUT_KEPT]
            self._cut.add(stream)

    def text(self, stream: int, prefix: str) -> str:
        inert = InertStream(prefix)
        note = b"[safeinstall: earlier output left out]\n" if stream in self._cut else b""
        return (inert.feed(note + self._streams[stream]) + inert.close()).decode()


def watch(
    context: Context,
    spec: Spec,
    *,
    hosts: Sequence[str],
    judge: Judge,
    trace: Path,
    output: Output,
    also: Callable[[list[Event]], None],
    abandoned: threading.Event,
) -> SandboxResult:
    access = HostAccess(allow=tuple(hosts), deny=context.policy.deny.hosts)
    if hosts:
        access = replace(access, upstream=config.upstream(context.invocation))
    spec = replace(spec, tcp_ports=transparent_ports(access) if hosts else (), udp_ports=(DNS_PORT,))
    cancel = Cancel()
    from_gateway: queue.Queue[Event] = queue.Queue()
    due = 0

    with TraceWriter(trace) as writer:

        def record(events: list[Event]) -> None:
            writer.write(events)
            judge.see(events)
            also(events)

        def on_events(events: list[Event]) -> None:
            if hosts:
                events = [
                    each._replace(host=gateway.host_at(each.host) or each.host) if each.op == "connect" else each
                    for each in events
                ]
            record(events)

        def on_tick() -> None:
            # What was queued before the trace was last drained follows the `connect` that names its process.
            nonlocal due
            if due:
                record([from_gateway.get() for _ in range(due)])
            due = from_gateway.qsize()
            if judge.blocked or abandoned.is_set() or context.ledger.stop.is_set():
                cancel.set()

        with Gateway(access, from_gateway.put) as gateway:
            result = run(
                context.backend,
                spec,
                on_output=output.add,
                on_events=on_events,
                on_sockets=gateway.serve,
                on_tick=on_tick,
                cancel=cancel,
            )
        record([from_gateway.get() for _ in range(from_gateway.qsize())])
    return result
