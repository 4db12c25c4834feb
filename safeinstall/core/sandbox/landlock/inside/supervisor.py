"""The supervisor's loop. It makes the command's calls in its place, and is also its tracer: it records what it does.

A call goes on to the kernel only for a reason that the command cannot change afterwards: its registers, the kind of
socket that it can have at all, or Landlock. None goes on because of what we have read in its memory.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import errno
import os

from safeinstall.trace.builtin.inside import kernel as tracing
from safeinstall.trace.builtin.inside import records
from safeinstall.trace.builtin.inside.follower import RESTART_RESULTS, Follower
from safeinstall.trace.builtin.inside.listener import Listener, Withdrawn
from safeinstall.trace.builtin.inside.records import RecordWriter, Touch
from safeinstall.trace.builtin.inside.tracee import Tracee

from . import filters, kernel, numbers, processes, programs
from .network import Network
from .opens import Opens
from .request import Request
from .task import SupervisedTask
from .view import View


class LandlockSupervisor(Follower):
    """Serves the process `first` and all that it starts. With `is_traced`, it records their calls from its exec on."""

    tracee_class = SupervisedTask

    def __init__(
        self,
        first: int,
        listener: Listener,
        writer: RecordWriter,
        view: View,
        *,
        ports_folder: int,
        hosts_ports: tuple[int, ...],
        is_traced: bool,
    ) -> None:
        super().__init__(first, listener, writer)
        self._view = view
        self._opens = Opens(listener)
        self._network = Network(listener, self._poller, ports_folder, hosts_ports)
        self._is_traced = is_traced
        self._is_recording = False
        self._in_kernel: dict[int, Request] = {}  # By task, the calls whose result we wait for.

    def run(self) -> int:
        status = super().run()
        self._network.datagrams.pass_on_rest()
        return status

    def _take_other_input(self, descriptor: int) -> None:
        self._network.datagrams.take(descriptor)

    # Calls that we are notified of

    def _take_notification(self) -> None:
        try:
            notification, tid, number, *args = self._listener.receive()
        except Withdrawn:
            return
        tracee = self._tracees.get(tid)
        if tracee is None:
            return  # It has been killed since.
        request = Request(self._view, tracee, number, args)
        try:
            self._record(request, self._answer(request, notification))
        except Withdrawn:
            self._record(request, -errno.EINTR)  # One that is killed now does not ask again.
        finally:
            request.close()

    def _answer(self, request: Request, notification: int) -> int:
        """End the call. Return minus its errno if it has failed."""
        try:
            if request.number in filters.OPENS:
                self._opens.answer(request, notification)
                return 0
            if request.number == numbers.SOCKET:
                self._network.socket(request, notification)
                return 0
            result = filters.LOOKUPS[request.number](request)
        except OSError as error:
            result = -(error.errno or errno.EIO)
        self._listener.end_with(notification, result)
        return result

    def _was_waiting_for_us(self, tid: int, number: int) -> bool:
        return number in filters.LOOKUPS or number in filters.OPENS or number == numbers.SOCKET

    # Calls that stop

    def _enter_call(self, tracee: Tracee) -> None:
        number, *args = tracing.call_being_entered(tracee.tid)
        request = Request(self._view, tracee, number & 0xFFFFFFFF, args)
        try:
            result = self._handle(request)
        except OSError as error:
            result = -(error.errno or errno.EIO)
        finally:
            request.close()
        if result is not None:
            self._record(request, result)
            registers = kernel.Registers(tracee.tid)
            registers.skip_call(result)
            registers.store()
        elif request.touches or request.on_exit:
            self._in_kernel[tracee.tid] = request

    def _handle(self, request: Request) -> int | None:
        """Return the call's result, or None if the kernel is to make it."""
        if request.number in filters.ON_SOCKETS:
            return filters.ON_SOCKETS[request.number](self._network, request)
        if request.number in filters.ON_A_PROCESS:
            processes.on_process(request)
            return None
        return filters.ON_FILES_AND_PROCESSES[request.number](request)

    def _stops_at_calls(self, tid: int) -> bool:
        return tid in self._in_kernel

    def _enter_or_leave_call(self, tracee: Tracee) -> None:
        result = tracing.result_if_leaving(tracee.tid)
        if result is not None and tracee.tid in self._in_kernel:
            self._finish(self._in_kernel.pop(tracee.tid), -errno.EINTR if result in RESTART_RESULTS else result)

    def _finish_exec(self, tracee: Tracee, former_tid: int) -> None:
        assert isinstance(tracee, SupervisedTask)
        tracee.forget_program()
        self._is_recording = self._is_traced
        self._finish(self._in_kernel.pop(former_tid), 0)

    def _finish(self, request: Request, result: int) -> None:
        self._record(request, result)
        try:
            if request.on_exit:
                request.on_exit(result)
        except programs.Misled:
            self._writer.write(Touch(records.UNREADABLE), request.tracee.pid)
            os.kill(request.tracee.pid, _signal.SIGKILL)
        except OSError:
            return  # The task has gone, or has taken away the place for an address.

    def _cut_off_call(self, tid: int) -> None:
        if tid in self._in_kernel:
            self._record(self._in_kernel.pop(tid), -errno.EINTR)

    def _record(self, request: Request, result: int) -> None:
        if self._is_recording:
            for touch in request.touches:
                self._writer.write(touch, request.tracee.pid, max(0, -result))
