"""The tracer's calls. It is told of lookups by seccomp notification, and follows everything else with ptrace.

ptrace gives a call's exact result, but stops its task twice.
"""

from __future__ import annotations

import errno
import os
from _stat import S_ISFIFO

from . import calls, folders, kernel, records
from .follower import RESTART_IF_ALLOWED, RESTART_RESULTS, Follower
from .listener import Listener, Withdrawn
from .lookups import Lookups, NeedsTheKernel
from .records import RecordWriter, Touch
from .tracee import Tracee, UnreadableArgument

# With these results the kernel did not get as far as an argument that we could not read.
_NEVER_LOOKED = (errno.EFAULT, errno.EINVAL, errno.EBADF, errno.ENOTSOCK, errno.ENOSYS, errno.EINTR)


class Supervisor(Follower):
    """Records the calls of all that it follows. With `from_exec`, nothing is recorded before the first exec."""

    def __init__(
        self, first: int, listener: Listener, lookups: Lookups, writer: RecordWriter, *, from_exec: bool
    ) -> None:
        super().__init__(first, listener, writer)
        self._lookups = lookups
        self._is_recording = not from_exec
        # These are all by a task's id.
        self._calls: dict[int, calls.EnteredCall] = {}  # Those whose result we wait for.
        self._to_follow: set[int] = set()  # It is to stop as it enters and leaves its next call, whichever that is.
        self._followed: set[int] = set()  # It has entered that call.
        self._really_interrupted: set[int] = set()  # A signal has ended its wait for a pipe, and not its wait for us.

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

    def _was_waiting_for_us(self, tid: int, number: int) -> bool:
        if tid in self._really_interrupted:
            self._really_interrupted.remove(tid)
            return False
        return number in calls.LOOKUPS

    # Calls

    def _enter_call(self, tracee: Tracee) -> None:
        number, *args = kernel.call_being_entered(tracee.tid)
        watched = calls.WATCHED[number & 0xFFFFFFFF]
        if not self._is_recording and watched.op != b"exec":
            return
        call = calls.EnteredCall(tracee, watched, args)
        if call.needs_result:
            self._calls[tracee.tid] = call

    def _stops_at_calls(self, tid: int) -> bool:
        return tid in self._calls or tid in self._to_follow

    def _enter_or_leave_call(self, tracee: Tracee) -> None:
        tid = tracee.tid
        result = kernel.result_if_leaving(tid)
        if result is None:
            self._followed.add(tid)
            return
        call = self._forget_call(tid)
        if call is None:
            return
        if result == RESTART_IF_ALLOWED and _opens_a_pipe(call):
            self._really_interrupted.add(tid)
        if result in RESTART_RESULTS:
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

    def _finish_exec(self, tracee: Tracee, former_tid: int) -> None:
        call = self._forget_call(former_tid)
        if call is None or not call.touches:  # Its name was filled in after we had read it.
            self._writer.write(Touch(records.UNREADABLE), tracee.pid)
        else:
            self._record(call, 0)
        self._is_recording = True


def _opens_a_pipe(call: calls.EnteredCall) -> bool:
    """Whether it is an open that waits for the other end, and that a signal may therefore interrupt."""
    try:
        return call.watched.op == b"open" and any(S_ISFIFO(os.stat(touch.path).st_mode) for touch in call.touches)
    except OSError:
        return False
