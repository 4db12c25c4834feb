"""Following a process and all that it starts with ptrace: new tasks, signals and exits.

One thread does all of it. So the records are in order, and the command's filter has one id to keep signals from.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import errno
import os
import select

from . import kernel, records
from .listener import Listener
from .records import RecordWriter, Touch
from .tracee import Tracee

_ALL_CHILDREN = 0x40000000  # __WALL: threads too.
_CALL_STOP = _signal.SIGTRAP | 0x80
_NEW_TASK_EVENTS = (1, 2, 3)  # fork, vfork and clone.
_EXEC_EVENT = 4
_FILTER_EVENT = 7
_PLAIN_STOP_EVENT = 128
_STOPPING_SIGNALS = (_signal.SIGSTOP, _signal.SIGTSTP, _signal.SIGTTIN, _signal.SIGTTOU)

# Results that no program sees. A signal's handler turns the first into EINTR, and never the second.
RESTART_IF_ALLOWED = -512
_RESTART_ALWAYS = -513
RESTART_RESULTS = range(-516, -511)


class Follower:
    """Follows the process `first`, which is attached and has the filters. A subclass deals with the calls."""

    tracee_class = Tracee

    def __init__(self, first: int, listener: Listener, writer: RecordWriter) -> None:
        self._first = first
        self._first_status: int | None = None
        self._listener = listener
        self._writer = writer
        self._poller = select.poll()
        self._tracees: dict[int, Tracee] = {}
        self._tracees[first] = self.tracee_class(first, first, self._tracees)

    def run(self) -> int:
        """Return the wait status of the first process, once no task is left. SIGCHLD must be blocked."""
        changed = kernel.signal_descriptor(_signal.SIGCHLD)
        self._poller.register(changed, select.POLLIN)
        self._poller.register(self._listener.descriptor, select.POLLIN)
        has_tasks = self._take_stops()
        while has_tasks:
            for descriptor, state in self._poller.poll():
                if descriptor == changed:
                    os.read(changed, kernel.PAGE_SIZE)
                    has_tasks = self._take_stops()
                elif descriptor != self._listener.descriptor:
                    self._take_other_input(descriptor)
                elif state & select.POLLIN:
                    self._take_notification()
                elif state & select.POLLHUP:
                    self._poller.unregister(descriptor)
        assert self._first_status is not None
        self._writer.write(Touch(records.END), 0)
        return self._first_status

    # For a subclass

    def _take_notification(self) -> None:
        """Receive one notification, and answer it."""
        raise NotImplementedError

    def _take_other_input(self, descriptor: int) -> None:
        """Read from a descriptor that the subclass has added to the poller."""
        raise NotImplementedError

    def _enter_call(self, tracee: Tracee) -> None:
        """Deal with the call at which the filter has stopped a task."""
        raise NotImplementedError

    def _stops_at_calls(self, tid: int) -> bool:
        """Return whether a task is to stop when it next enters or leaves a call."""
        raise NotImplementedError

    def _enter_or_leave_call(self, tracee: Tracee) -> None:
        """Deal with such a stop."""
        raise NotImplementedError

    def _finish_exec(self, tracee: Tracee, former_tid: int) -> None:
        """Deal with an exec that has worked. It was entered under `former_tid`."""
        raise NotImplementedError

    def _cut_off_call(self, tid: int) -> None:
        """Deal with the call that a task has died in, if any."""
        raise NotImplementedError

    def _was_waiting_for_us(self, tid: int, number: int) -> bool:
        """Return whether the call that a signal has interrupted was waiting for the answer to a notification."""
        raise NotImplementedError

    # Stops

    def _take_stops(self) -> bool:
        """Deal with each task that has stopped or ended by now, and return whether any task is left."""
        statuses = []
        has_tasks = True
        try:
            # None goes on before all are in, so that a busy task cannot keep us from the lookups of others.
            while True:
                tid, status = os.waitpid(-1, os.WNOHANG | _ALL_CHILDREN)
                if not tid:
                    break
                statuses.append((tid, status))
        except ChildProcessError:
            has_tasks = False
        for tid, status in statuses:
            if os.WIFSTOPPED(status):
                self._take_stop(tid, status)
            else:
                self._take_end(tid, status)
        return has_tasks

    def _take_stop(self, tid: int, status: int) -> None:
        signal = os.WSTOPSIG(status)
        event = status >> 16
        try:
            tracee = self._tracees.get(tid) or self._add_task(tid)
            if tracee is None:
                return
            if event == _FILTER_EVENT:
                self._enter_call(tracee)
            elif signal == _CALL_STOP:
                self._enter_or_leave_call(tracee)
            elif event in _NEW_TASK_EVENTS:
                self._add_task(kernel.event_message(tid))
            elif event == _EXEC_EVENT:
                self._take_exec(tracee)
            else:
                self._take_signal(tracee, signal, is_delivery=event != _PLAIN_STOP_EVENT)
                return
            self._resume(tid)
        except ProcessLookupError:
            return  # It has been killed, and we shall hear of that.

    def _resume(self, tid: int, signal: int = 0) -> None:
        kernel.ptrace(kernel.PTRACE_SYSCALL if self._stops_at_calls(tid) else kernel.PTRACE_CONT, tid, signal)

    def _take_exec(self, tracee: Tracee) -> None:
        """If a second thread made the exec, that has taken the first one's place and id."""
        former = kernel.event_message(tracee.tid)
        if former != tracee.tid:
            self._cut_off_call(tracee.tid)
            del self._tracees[former]
            self._count_tasks()
        self._finish_exec(tracee, former)

    def _restart_interrupted_wait(self, tid: int) -> None:
        """Have a task that a signal took from its wait for us make its call again.

        The kernel would fail it with EINTR, which programs do not expect of a `stat`, and take for a missing file.
        """
        result, number = kernel.result_and_number(tid)
        if result == RESTART_IF_ALLOWED and self._was_waiting_for_us(tid, number):
            kernel.set_result(tid, _RESTART_ALWAYS)

    def _take_signal(self, tracee: Tracee, signal: int, *, is_delivery: bool) -> None:
        self._restart_interrupted_wait(tracee.tid)
        if is_delivery:
            if signal == _signal.SIGSYS:
                self._record_trap(tracee)
            self._resume(tracee.tid, signal)
        elif signal in _STOPPING_SIGNALS:
            kernel.ptrace(kernel.PTRACE_LISTEN, tracee.tid)  # It stays stopped, until a SIGCONT brings it back to us.
        else:
            self._resume(tracee.tid)

    def _record_trap(self, tracee: Tracee) -> None:
        trapped = kernel.trapped_call(tracee.tid)
        if trapped:
            details = tuple(b"%d" % number for number in trapped)
            self._writer.write(Touch(b"forbidden", details=details), tracee.pid, errno.EPERM)

    # Tasks

    def _add_task(self, tid: int) -> Tracee | None:
        """Take in a new task, at its own first stop or at its parent's. Return None if it has ended already."""
        if tid in self._tracees:
            return self._tracees[tid]
        ids = _ids_of(tid)
        if ids.get(b"TracerPid") != os.getpid():
            return None
        tracee = self.tracee_class(tid, ids[b"Tgid"], self._tracees)
        self._tracees[tid] = tracee
        if tracee.pid == tid:
            self._writer.write(Touch(b"spawn", details=(b"%d" % ids[b"PPid"],)), tid)
        self._count_tasks()
        return tracee

    def _take_end(self, tid: int, status: int) -> None:
        """Forget a task. The first thread of a process is the last to end."""
        self._cut_off_call(tid)
        tracee = self._tracees.pop(tid, None)
        if tracee is None:
            return  # It was killed before it had run.
        if tracee.pid == tid:
            self._writer.write(Touch(b"exit", details=(b"%d" % status,)), tid)
        if tid == self._first and self._first_status is None:  # Its number may be used again.
            self._first_status = status
        self._count_tasks()

    def _count_tasks(self) -> None:
        self._writer.write(Touch(records.TASKS), len(self._tracees))


def _ids_of(tid: int) -> dict[bytes, int]:
    """Return the ids of a task's process, its parent and its tracer, or none if it has gone."""
    try:
        with open(b"/proc/%d/status" % tid, "rb", buffering=0) as file:
            lines = file.read(kernel.PAGE_SIZE).split(b"\n")
    except (FileNotFoundError, ProcessLookupError):
        return {}
    ids = {}
    for line in lines:
        name, _, value = line.partition(b":")
        if name in (b"Tgid", b"PPid", b"TracerPid"):
            ids[name] = int(value)
    return ids
