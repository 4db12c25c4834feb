"""The two seccomp filters that bring the command's calls to the tracer. Where both apply, the notifying one wins."""

from __future__ import annotations

from _struct import Struct

from . import calls
from .kernel import AUDIT_ARCH_X86_64

_INSTRUCTION = Struct("HBBI")  # The operation, how many to skip if true and if false, and a constant.
_LOAD = 0x20
_IF_EQUAL = 0x15
_IF_ANY_BIT = 0x45
_RETURN = 0x06

_TRAP = 0x00030000
NOTIFY = 0x7FC00000
TRACE = 0x7FF00000
ALLOW = 0x7FFF0000

# Where a filter finds the call's number, its ABI and the lower half of its first argument.
_NUMBER = 0
_ABI = 4
_ARGUMENTS = 16
_X32_CALL = 0x40000000
_SENDTO_ADDRESS_SIZE = 5


def notifying() -> bytes:
    """Return the filter that notifies the tracer of lookups, and of opens that change nothing."""
    program = only_our_abi()
    for number, watched in calls.LOOKUPS.items():
        answer = ending(NOTIFY)
        if watched.op == b"open":
            assert watched.flags is not None
            answer = by_bits(watched.flags, calls.CHANGING_OPEN_FLAGS, if_any=ALLOW, if_none=NOTIFY)
        program += for_call(number, answer)
    return program + ending(ALLOW)


def stopping() -> bytes:
    """Return the filter that stops a task, for ptrace, at every other call that is watched."""
    program = only_our_abi()
    for number in calls.WATCHED:
        answer = ending(TRACE)
        if number == calls.SENDTO:  # With no address, it only writes to a connection that is recorded already.
            answer = by_bits(_SENDTO_ADDRESS_SIZE, 0xFFFFFFFF, if_any=TRACE, if_none=ALLOW)
        program += for_call(number, answer)
    return program + ending(ALLOW)


def only_our_abi() -> bytes:
    """Return instructions that trap a call through another ABI, where numbers differ, and load the call's number."""
    steps = (
        _INSTRUCTION.pack(_LOAD, 0, 0, _ABI),
        _INSTRUCTION.pack(_IF_EQUAL, 1, 0, AUDIT_ARCH_X86_64),
        ending(_TRAP),
        _INSTRUCTION.pack(_LOAD, 0, 0, _NUMBER),
        _INSTRUCTION.pack(_IF_ANY_BIT, 0, 1, _X32_CALL),
        ending(_TRAP),
    )
    return b"".join(steps)


def for_call(number: int, answer: bytes) -> bytes:
    return _INSTRUCTION.pack(_IF_EQUAL, 0, len(answer) // _INSTRUCTION.size, number) + answer


def by_bits(argument: int, bits: int, *, if_any: int, if_none: int) -> bytes:
    return end_if_any(argument, bits, if_any) + ending(if_none)


def end_if_any(argument: int, bits: int, action: int) -> bytes:
    steps = (
        _INSTRUCTION.pack(_LOAD, 0, 0, _ARGUMENTS + 8 * argument),
        _INSTRUCTION.pack(_IF_ANY_BIT, 0, 1, bits),
        ending(action),
    )
    return b"".join(steps)


def by_value(argument: int, values: tuple[int, ...], *, if_among: int, otherwise: int) -> bytes:
    program = _INSTRUCTION.pack(_LOAD, 0, 0, _ARGUMENTS + 8 * argument)
    for value in values:
        program += _INSTRUCTION.pack(_IF_EQUAL, 0, 1, value) + ending(if_among)
    return program + ending(otherwise)


def ending(action: int) -> bytes:
    return _INSTRUCTION.pack(_RETURN, 0, 0, action)
