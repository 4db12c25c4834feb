"""The system calls that the tracer needs and the `os` module lacks, as x86-64 has them."""

from __future__ import annotations

import _ctypes
import os
from _struct import Struct

AT_FDCWD = -100
AUDIT_ARCH_X86_64 = 0xC000003E
PAGE_SIZE = 4096

PTRACE_CONT = 7
PTRACE_SYSCALL = 24
PTRACE_SEIZE = 0x4206
PTRACE_INTERRUPT = 0x4207
PTRACE_LISTEN = 0x4208
_PTRACE_POKEUSER = 6
PTRACE_GETREGS = 12
_PTRACE_GETEVENTMSG = 0x4201
_PTRACE_GETSIGINFO = 0x4202
_PTRACE_GET_SYSCALL_INFO = 0x420E

RESOLVE_NO_MAGICLINKS = 2
RESOLVE_NO_SYMLINKS = 4
RENAME_EXCHANGE = 2

_SYS_RENAMEAT2 = 316
_SYS_SECCOMP = 317
_SYS_OPENAT2 = 437
_SYS_FACCESSAT2 = 439
_SECCOMP_SET_MODE_FILTER = 1
_AT_EMPTY_PATH = 0x1000
_PR_SET_DUMPABLE = 4
_BPF_INSTRUCTION_SIZE = 8
_SIGNAL_SET_SIZE = 128
_CODE_OF_A_TRAP = 1  # SYS_SECCOMP, in the siginfo of a SIGSYS.
_RAX_OFFSET = 80

_IOVEC = Struct("QQ")  # An address and a length.
OPEN_HOW = Struct("QQQ")  # Flags, mode and how to resolve.
_FILTER_PROGRAM = Struct("HQ")  # The number of instructions, and their address.
_EVENT_MESSAGE = Struct("Q")
_RESULT_AND_NUMBER = Struct("80xq32xq")  # rax and orig_rax, among the registers.
_TRAP = Struct("8xi12xiI")  # The code, the call's number and its ABI, in a siginfo.
_STOP_KIND = Struct("B")
_STOP_AT_ENTRY = Struct("24x7Q")  # The call's number and its six arguments.
_STOP_AT_EXIT = Struct("24xq")
_STOP_KIND_EXIT = 2


class KernelFunction(_ctypes.CFuncPtr):
    """A function of the C library that returns an int and sets errno."""

    _flags_ = _ctypes.FUNCFLAG_CDECL | _ctypes.FUNCFLAG_USE_ERRNO


class CByte(_ctypes._SimpleCData):  # type: ignore[type-arg]
    _type_ = "c"


class CLong(_ctypes._SimpleCData):  # type: ignore[type-arg]
    _type_ = "l"


def libc_function(name: str) -> KernelFunction:
    return KernelFunction(_ctypes.dlsym(_ctypes.dlopen(None), name))  # type: ignore[arg-type]


_ptrace = libc_function("ptrace")
syscall = libc_function("syscall")
_process_vm_readv = libc_function("process_vm_readv")

# The kernel puts each answer here. The tracer has one thread.
_buffer = (CByte * PAGE_SIZE)()
_answer = memoryview(_buffer).cast("B")
_WHOLE_BUFFER = _IOVEC.pack(_ctypes.addressof(_buffer), PAGE_SIZE)


def checked(result: int) -> int:
    if result < 0:
        errno = _ctypes.get_errno()
        raise OSError(errno, os.strerror(errno))
    return result


# Tracees. Each of these raises ProcessLookupError for one that has just been killed.


def ptrace(request: int, tid: int, data: int = 0) -> None:
    checked(_ptrace(request, tid, 0, data))


def event_message(tid: int) -> int:
    """Return the id that comes with a stop: a new task's, or the one that a task had before its exec."""
    checked(_ptrace(_PTRACE_GETEVENTMSG, tid, 0, _buffer))
    return int(_EVENT_MESSAGE.unpack_from(_answer)[0])


def call_being_entered(tid: int) -> tuple[int, ...]:
    """Return the number and the arguments of the call at which the filter has stopped a task."""
    checked(_ptrace(_PTRACE_GET_SYSCALL_INFO, tid, PAGE_SIZE, _buffer))
    return _STOP_AT_ENTRY.unpack_from(_answer)


def result_if_leaving(tid: int) -> int | None:
    """Return the result of the call that a stopped task is leaving, or None if it is entering one."""
    checked(_ptrace(_PTRACE_GET_SYSCALL_INFO, tid, PAGE_SIZE, _buffer))
    if _STOP_KIND.unpack_from(_answer)[0] != _STOP_KIND_EXIT:
        return None
    return int(_STOP_AT_EXIT.unpack_from(_answer)[0])


def result_and_number(tid: int) -> tuple[int, ...]:
    """Return the result and the number of the call that a signal has stopped a task in."""
    checked(_ptrace(PTRACE_GETREGS, tid, 0, _buffer))
    return _RESULT_AND_NUMBER.unpack_from(_answer)


def set_result(tid: int, result: int) -> None:
    checked(_ptrace(_PTRACE_POKEUSER, tid, _RAX_OFFSET, CLong(result)))


def trapped_call(tid: int) -> tuple[int, int] | None:
    """Return the ABI and the number of the call behind a SIGSYS, or None if no filter sent that."""
    checked(_ptrace(_PTRACE_GETSIGINFO, tid, 0, _buffer))
    code, number, abi = _TRAP.unpack_from(_answer)
    if code != _CODE_OF_A_TRAP:
        return None
    return abi, number


def read_within_page(tid: int, address: int, most: int) -> bytes:
    """Return up to `most` bytes of a task's memory, as far as the end of their page. Empty if they cannot be read."""
    size = min(most, PAGE_SIZE - address % PAGE_SIZE)
    if _process_vm_readv(tid, _WHOLE_BUFFER, 1, _IOVEC.pack(address, size), 1, 0) != size:
        return b""
    return bytes(_answer[:size])


# Files. These return minus the errno, since half of all lookups fail and an exception is slow.


def find_file(folder: int, name: bytes, flags: int, resolve: int) -> int:
    """Return an O_PATH descriptor, which names a file without opening it."""
    how = OPEN_HOW.pack(flags | os.O_PATH | os.O_CLOEXEC, 0, resolve)
    descriptor: int = syscall(_SYS_OPENAT2, folder, name, how, OPEN_HOW.size)
    if descriptor < 0:
        return -_ctypes.get_errno()
    return descriptor


def check_access(descriptor: int, mode: int) -> int:
    """Return what `access` would for the file behind a descriptor."""
    if syscall(_SYS_FACCESSAT2, descriptor, b"", mode, _AT_EMPTY_PATH) < 0:
        return -_ctypes.get_errno()
    return 0


def rename(old_folder: int, old_name: bytes, new_folder: int, new_name: bytes, flags: int) -> int:
    if syscall(_SYS_RENAMEAT2, old_folder, old_name, new_folder, new_name, flags & 0x7FFFFFFF) < 0:
        return -_ctypes.get_errno()
    return 0


# This process.


def add_filter(program: bytes, flags: int = 0) -> int:
    """Add a seccomp filter, and return its listener if the flags ask for one."""
    instructions = (CByte * len(program)).from_buffer_copy(program)
    header = _FILTER_PROGRAM.pack(len(program) // _BPF_INSTRUCTION_SIZE, _ctypes.addressof(instructions))
    return checked(syscall(_SYS_SECCOMP, _SECCOMP_SET_MODE_FILTER, flags, header))


def signal_descriptor(signal: int) -> int:
    """Return a descriptor that is readable while the signal, which must be blocked, is pending."""
    signals = (1 << (signal - 1)).to_bytes(_SIGNAL_SET_SIZE, "little")
    return checked(libc_function("signalfd")(-1, signals, os.O_CLOEXEC | os.O_NONBLOCK))


def become_dumpable() -> None:
    """Open our folder in /proc to our own user, as an exec would after a change of uid."""
    checked(libc_function("prctl")(_PR_SET_DUMPABLE, 1, 0, 0, 0))
