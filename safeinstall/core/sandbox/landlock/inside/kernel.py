"""The system calls that the supervisor needs beyond the tracer's, as x86-64 has them."""

from __future__ import annotations

import os
from _struct import Struct

from safeinstall.trace.builtin.inside import kernel
from safeinstall.trace.builtin.inside.kernel import AT_FDCWD, CByte, checked, syscall

from . import numbers

_PTRACE_SETREGS = 13

_REGISTERS = Struct("27q")
# Places among the registers.
_RESULT = 10
_CALL_NUMBER = 15
_STACK_POINTER = 19
_ARGUMENTS = (14, 13, 12, 7, 9, 8)
_NO_CALL = -1

_ptrace = kernel.libc_function("ptrace")

# The kernel puts each answer here. Only the supervisor's first thread uses it.
buffer = (CByte * kernel.PAGE_SIZE)()
_answer = memoryview(buffer).cast("B")


def failure(number: int) -> OSError:
    """Return the error that ends a task's call with this errno."""
    return OSError(number, os.strerror(number))


def call(number: int, *args: object) -> int:
    """Make a system call, and raise OSError if it fails."""
    return checked(syscall(number, *args))


def answer(size: int) -> bytes:
    """Return the start of what the last call has put in `buffer`."""
    return bytes(_answer[:size])


def open_file(folder: int, name: bytes, flags: int, mode: int) -> int:
    """Open or create a file. Fail if there is a link anywhere on the way."""
    how = kernel.OPEN_HOW.pack(flags | os.O_CLOEXEC, mode, kernel.RESOLVE_NO_SYMLINKS)
    return call(numbers.OPENAT2, folder, name, how, kernel.OPEN_HOW.size)


def find_file(path: bytes, flags: int) -> int:
    """Return an O_PATH descriptor, or minus the errno. ELOOP means that there is a link on the way."""
    return kernel.find_file(AT_FDCWD, path, flags, kernel.RESOLVE_NO_SYMLINKS)


class Registers:
    """Those of a stopped task. No other thread can change them. A change takes effect with `store`."""

    def __init__(self, tid: int) -> None:
        self._tid = tid
        checked(_ptrace(kernel.PTRACE_GETREGS, tid, 0, buffer))
        self._values = list(_REGISTERS.unpack_from(_answer))

    @property
    def stack_pointer(self) -> int:
        return int(self._values[_STACK_POINTER])

    def set_call(self, number: int, args: list[int]) -> None:
        """Have the task make this call in place of its own."""
        self._values[_CALL_NUMBER] = number
        for place, value in zip(_ARGUMENTS, args, strict=False):
            self._values[place] = value - (1 << 64) if value >> 63 else value

    def skip_call(self, result: int) -> None:
        """Have the task's call end with this result, and not reach the kernel."""
        self._values[_CALL_NUMBER] = _NO_CALL
        self._values[_RESULT] = result

    def store(self) -> None:
        checked(_ptrace(_PTRACE_SETREGS, self._tid, 0, _REGISTERS.pack(*self._values)))
