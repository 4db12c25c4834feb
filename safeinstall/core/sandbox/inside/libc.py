"""System calls that the `os` module lacks."""

from __future__ import annotations

import _ctypes
import os
import sys


class CFunction(_ctypes.CFuncPtr):
    """A C function that returns an int and sets errno."""

    _flags_ = _ctypes.FUNCFLAG_CDECL | _ctypes.FUNCFLAG_USE_ERRNO


class CharPointer(_ctypes._SimpleCData):  # type: ignore[type-arg]
    """The address of a bytes object's content, as `ctypes.c_char_p` is."""

    _type_ = "z"


def call_libc(name: str, *args: bytes | int | None) -> None:
    """Call a function of the C library, and raise OSError if it fails."""
    address = _ctypes.dlsym(_ctypes.dlopen(None), name)  # type: ignore[arg-type]
    if CFunction(address)(*args) < 0:
        errno = _ctypes.get_errno()
        raise OSError(errno, f"{name}: {os.strerror(errno)}")


def prctl(option: int, first: int, second: bytes | int = 0) -> None:
    call_libc("prctl", option, first, second, 0, 0)


def pack_words(*values: int) -> bytes:
    """Return the values as the kernel takes 32-bit integers."""
    return b"".join(value.to_bytes(4, sys.byteorder) for value in values)
