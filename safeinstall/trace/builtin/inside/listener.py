"""The descriptor on which the kernel notifies us of a call. The task that made it waits for our answer."""

from __future__ import annotations

import errno
import os
from _struct import Struct
from fcntl import ioctl

_RECEIVE = 0xC0502100
_ANSWER = 0xC0182101
_IS_WAITING = 0x40082102
_ADD_DESCRIPTOR = 0x40182103
_SET_FLAGS = 0x40082104

_SYNC_WAKE_UP = 1
_CONTINUE = 1
_ADD_AND_ANSWER = 2

_NOTIFICATION = Struct("QI4xi12x6Q")  # Its id, the task, the call's number and its arguments.
_RESPONSE = Struct("QqiI")  # The id, a value, minus an errno, and flags.
_NEW_DESCRIPTOR = Struct("QIIII")  # The id, flags, our descriptor, the number wanted, and that one's flags.
_EMPTY_NOTIFICATION = bytes(_NOTIFICATION.size)

# The task no longer waits: a signal has interrupted it, or it was killed.
_WITHDRAWN = (errno.ENOENT, errno.ESRCH, errno.EINPROGRESS)


class Withdrawn(Exception):
    """The call that we would answer was never made. If its task lives, it will make it again."""


class Listener:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        try:
            # We and the task then take turns on one core. Waking an idle core costs far more than the work.
            ioctl(descriptor, _SET_FLAGS, _SYNC_WAKE_UP)
        except OSError as error:
            if error.errno != errno.EINVAL:  # Linux has it from 6.6.
                raise

    def receive(self) -> tuple[int, ...]:
        """Return the id of the next notification, its task, and the number and arguments of its call."""
        return _NOTIFICATION.unpack(self._request(_RECEIVE, _EMPTY_NOTIFICATION))

    def is_waiting(self, notification: int) -> bool:
        """Return whether the task still waits for our answer."""
        try:
            self._request(_IS_WAITING, notification.to_bytes(8, "little"))
        except Withdrawn:
            return False
        return True

    def let_through(self, notification: int) -> None:
        """Have the kernel make the call. We do not learn its result."""
        self._request(_ANSWER, _RESPONSE.pack(notification, 0, 0, _CONTINUE))

    def refuse(self, notification: int, error: int) -> None:
        """End the call with this errno. The kernel does not make it."""
        self.end_with(notification, -error)

    def end_with(self, notification: int, result: int) -> None:
        """End the call with this result, or with minus this errno. The kernel does not make it."""
        self._request(_ANSWER, _RESPONSE.pack(notification, max(result, 0), min(result, 0), 0))

    def hand_over(self, notification: int, descriptor: int, open_flags: int) -> None:
        """End an open with a copy of our descriptor as its result."""
        new = _NEW_DESCRIPTOR.pack(notification, _ADD_AND_ANSWER, descriptor, 0, open_flags & os.O_CLOEXEC)
        self._request(_ADD_DESCRIPTOR, new)

    def give_away(self, notification: int, descriptor: int, open_flags: int) -> None:
        """Hand our descriptor over, and close it whatever comes of that."""
        try:
            self.hand_over(notification, descriptor, open_flags)
        finally:
            os.close(descriptor)

    def _request(self, request: int, argument: bytes) -> bytes:
        try:
            return ioctl(self.descriptor, request, argument)
        except OSError as error:
            if error.errno in _WITHDRAWN:
                raise Withdrawn from None
            raise
