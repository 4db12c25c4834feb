"""The tracer's loop. It is told of lookups by seccomp notification, and follows everything else with ptrace.

ptrace gives a call's exact result, but stops its task twice. It also gives us new tasks, exits and signals.

One thread does all of it. So the records are in order, and the command's filter has one id to keep signals from.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import errno
import os
import select
from _stat import S_ISFIFO

from . import calls, folders, kernel, records
from .listener import Listener, Withdrawn
from .lookups import Lookups, NeedsTheKernel
from .records import RecordWriter, Touch
from .tracee import Tracee, UnreadableArgument

_ALL_CHILDREN = 0x40000000  # __WALL: threads too.
_CALL_STOP = _signal.SIGTRAP | 0x80
_NEW_TASK_EVENTS = (1, 2, 3)  # fork, vfork and clone.
_EXEC_EVENT = 4
_FILTER_EVENT = 7
_PLAIN_STOP_EVENT = 128
_STOPPING_SIGNALS = (_signal.SIGSTOP, _signal.SIGTSTP, _signal.SIGTTIN, _signal.SIGTTOU)

# Results that no program sees. A signal's handler turns the first into EINTR, and never the second.
_RESTART_IF_ALLOWED = -512
_RESTART_ALWAYS = -513
_RESTART_RESULTS = range(-516, -511)
# With these results the kernel did not get as far as an argument that we could not read.
_NEVER_LOOKED = (errno.EFAULT, errno.EINVAL, errno.EBADF, errno.ENOTSOCK, errno.ENOSYS, errno.EINTR)


class Supervisor:
    """Follows the process `first`, which is attached and has the filters, and all that it starts.

    With `from_exec`, nothing is recorded before its exec.
    """

    def __init__(
        self, first: int, listener: Listener, lookups: Lookups, writer: RecordWriter, *, from_exec: bool
    ) -> None:
        self._first = first
        self._first_status: int | None = None
        self._listener = listener
        self._lookups = lookups
        self._writer = writer
        self._is_recording = not from_exec
        self._tracees: dict[int, Tracee] = {}
        self._tracees[first] = Tracee(first, first, self._tracees)
        # These are all by a task's id.
        self._calls: dict[int, calls.EnteredCall] = {}  # Those whose result we wait for.
        self._to_follow: set[int] = set()  # It is to stop as it enters and leaves its next call, whichever that is.
        self._followed: set[int] = set()  # It has entered that call.
        self._really_interrupted: set[int] = set()  # A signal has ended its wait for a pipe, and not its wait for us.

    def run(self) -> int:
        """Return the wait status of the first process, once no task is left. SIGCHLD must be blocked."""
        changed = kernel.signal_descriptor(_signal.SIGCHLD)
        poller = select.poll()
        poller.register(changed, select.POLLIN)
        poller.register(self._listener.descriptor, select.POLLIN)
        has_tasks = self._take_stops()
        while has_tasks:
            for descriptor, state in poller.poll():
                if descriptor == changed:
                    os.read(changed, kernel.PAGE_SIZE)
                    has_tasks = self._take_stops()
                elif state & select.POLLIN:
                    self._take_notification()
                elif state & select.POLLHUP:
                    poller.unregister(descriptor)
        assert self._first_status is not None
        self._writer.write(Touch(records.END), 0)
        return self._first_status

    # Lookups

    def _take_notification(self) -> None:
        try:
            notification, tid, number, *args = self._listener.receive()
            tracee = self._tracees.get(tid)
            if tracee is None:
                return  # It has been killed since.
            if not self._is_recording:
                self._listener.let_through(notification)
            elif tid in self._followed:
                call = calls.EnteredCall(tracee, calls.LOOKUPS[number], args)
                self._listener.let_through(notification)
                self._calls[tid] = call
            else:
                self._answer_or_follow(notification, tracee, number, args)
        except (Withdrawn, ProcessLookupError):
            return

    def _answer_or_follow(self, notification: int, tracee: Tracee, number: int, args: list[int]) -> None:
        try:
            self._lookups.answer(notification, tracee, number, args)
        except NeedsTheKernel:
            # This ends its wait. It stops, and then makes the call again, this time with a stop at its end.
            self._to_follow.add(tracee.tid)
            kernel.ptrace(kernel.PTRACE_INTERRUPT, tracee.tid)

    def _restart_interrupted_lookup(self, tid: int) -> None:
        """Have a task that a signal took from its wait for us make its call again.

        The kernel would fail it with EINTR, which programs do not expect of a `stat`, and take for a missing file.
        """
        if tid in self._really_interrupted:
            self._really_interrupted.remove(tid)
            return
        result, number = kernel.result_and_number(tid)
        if result == _RESTART_IF_ALLOWED and number in calls.LOOKUPS:
            kernel.set_result(tid, _RESTART_ALWAYS)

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
                self._finish_exec(tracee)
            else:
                self._take_signal(tracee, signal, is_delivery=event != _PLAIN_STOP_EVENT)
                return
            self._resume(tid)
        except ProcessLookupError:
            return  # It has been killed, and we shall hear of that.

    def _resume(self, tid: int, signal: int = 0) -> None:
        stops_at_calls = tid in self._calls or tid in self._to_follow
        kernel.ptrace(kernel.PTRACE_SYSCALL if stops_at_calls else kernel.PTRACE_CONT, tid, signal)

    def _take_signal(self, tracee: Tracee, signal: int, *, is_delivery: bool) -> None:
        self._restart_interrupted_lookup(tracee.tid)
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

    # Calls

    def _enter_call(self, tracee: Tracee) -> None:
        number, *args = kernel.call_being_entered(tracee.tid)
        watched = calls.WATCHED[number & 0xFFFFFFFF]
        if not self._is_recording and watched.op != b"exec":
            return
        call = calls.EnteredCall(tracee, watched, args)
        if call.needs_result:
            self._calls[tracee.tid] = call

    def _enter_or_leave_call(self, tracee: Tracee) -> None:
        tid = tracee.tid
        result = kernel.result_if_leaving(tid)
        if result is None:
            self._followed.add(tid)
            return
        call = self._forget_call(tid)
        if call is None:
            return
        if result == _RESTART_IF_ALLOWED and _opens_a_pipe(call):
            self._really_interrupted.add(tid)
        if result in _RESTART_RESULTS:
            result = -errno.EINTR
        if result == -errno.EXDEV and call.watched.op == b"rename" and call.touches:
            self._finish_rename(call)
        else:
            self._record(call, result)

    def _finish_rename(self, call: calls.EnteredCall) -> None:
        touch = call.touches[0]
        try:
            result = folders.rename_again(touch.path, touch.target, call.flags)
        except OSError as error:
            self._writer.write(Touch(records.HALF_MOVED, touch.path), call.tracee.pid, error.errno or errno.EIO)
            result = -errno.EXDEV
        self._record(call, result)
        kernel.set_result(call.tracee.tid, result)

    def _forget_call(self, tid: int) -> calls.EnteredCall | None:
        """Return the call that a task is in, if we wait for its result, and wait no longer."""
        self._to_follow.discard(tid)
        self._followed.discard(tid)
        self._really_interrupted.discard(tid)
        return self._calls.pop(tid, None)

    def _record(self, call: calls.EnteredCall, result: int) -> None:
        error = max(0, -result)
        if call.on_success and not error:
            try:
                call.on_success(result)
            except UnreadableArgument:
                call.is_unreadable |= not call.touches
        if (call.is_unreadable and error not in _NEVER_LOOKED) or (call.must_fail and not error):
            self._writer.write(Touch(records.UNREADABLE), call.tracee.pid)
        for touch in call.touches:
            self._writer.write(touch, call.tracee.pid, error)

    def _cut_off_call(self, tid: int) -> None:
        """Record the call that a task has died in, if any. One that never returned was still an attempt."""
        call = self._forget_call(tid)
        if call:
            self._record(call, -errno.EINTR)

    def _finish_exec(self, tracee: Tracee) -> None:
        """Record an exec that has worked. If a second thread made it, that has taken the first one's place and id."""
        former = kernel.event_message(tracee.tid)
        if former != tracee.tid:
            self._cut_off_call(tracee.tid)
            del self._tracees[former]
            self._count_tasks()
        call = self._forget_call(former)
        if call is None or not call.touches:  # Its name was filled in after we had read it.
            self._writer.write(Touch(records.UNREADABLE), tracee.pid)
        else:
            self._record(call, 0)
        self._is_recording = True

    # Tasks

    def _add_task(self, tid: int) -> Tracee | None:
        """Take in a new task, at its own first stop or at its parent's. Return None if it has ended already."""
        if tid in self._tracees:
            return self._tracees[tid]
        ids = _ids_of(tid)
        if ids.get(b"TracerPid") != os.getpid():
            return None
        tracee = Tracee(tid, ids[b"Tgid"], self._tracees)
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


def _opens_a_pipe(call: calls.EnteredCall) -> bool:
    """Whether it is an open that waits for the other end, and that a signal may therefore interrupt."""
    try:
        return call.watched.op == b"open" and any(S_ISFIFO(os.stat(touch.path).st_mode) for touch in call.touches)
    except OSError:
        return False
