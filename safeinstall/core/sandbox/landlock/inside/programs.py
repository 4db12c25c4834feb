"""`exec` and `chdir`: the only two calls with a path that the task must make itself.

We put the host's path on its stack, and let the call go on. Another thread could change that path, so the call does
not go on because of it: Landlock lets the task start only the programs of its view, and a working folder outside the
view opens nothing, since every later path is resolved here. Afterwards we check where the call has led.
A program's arguments are only recorded, and can be changed after we have read them, as under any tracer.
"""

from __future__ import annotations

import errno
import os
from _stat import S_ISREG
from _struct import Struct

from safeinstall.trace.builtin.inside import calls, names
from safeinstall.trace.builtin.inside.kernel import AT_FDCWD, PAGE_SIZE, check_access
from safeinstall.trace.builtin.inside.records import Touch

from . import kernel, numbers
from .request import Request
from .view import Found

_POINTER = Struct("Q")
_RED_ZONE = 128  # A function may keep data this far below its stack pointer.
_LONGEST_FIRST_LINE = 256
_MOST_INTERPRETERS = 4
_MOST_ARGUMENTS = 1 << 18


class Misled(Exception):
    """A call has led elsewhere than to the file that was recorded for it."""


class _Redirection:
    """Has a stopped task make another call than its own, and puts its registers back if that call returns."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._registers = kernel.Registers(request.tracee.tid)
        self._free_below = self._registers.stack_pointer - _RED_ZONE

    def push(self, data: bytes) -> int:
        """Put data on the task's stack, and return its address."""
        self._free_below = (self._free_below - len(data)) & ~(_POINTER.size - 1)
        try:
            self._request.write(self._free_below, data)
        except OSError:
            raise kernel.failure(errno.E2BIG) from None
        return self._free_below

    def start(self, number: int, args: list[int]) -> None:
        self._registers.set_call(number, args)
        self._registers.store()

    def undo(self) -> None:
        registers = kernel.Registers(self._request.tracee.tid)
        registers.set_call(self._request.number, list(self._request.args))
        registers.store()


def chdir(request: Request) -> None:
    asked = request.asked_path(request.watched.file)
    found = request.find_and_touch(b"stat", asked, follow=True, flags=os.O_DIRECTORY)
    expected = os.fstat(found.require())
    redirection = _Redirection(request)
    redirection.start(request.number, [redirection.push(found.on_host + b"\0")])

    def check(result: int) -> None:
        redirection.undo()
        if result == 0:
            _require_same(request.tracee.link_to(AT_FDCWD), expected)

    request.on_exit = check


def execute(request: Request) -> None:
    file = request.watched.file
    assert file.name is not None
    name = request.name_of(file)
    descriptor = file.descriptor(request.args)
    if not name and request.flags & calls.AT_EMPTY_PATH:
        program = request.open_file(descriptor)
        asked = program.path
    else:
        asked = request.absolute(name, descriptor)
        program = request.find(asked, follow=request.watched.follows_with(request.flags))
    argv_address, env_address = request.args[file.name + 1 : file.name + 3]
    details = (request.open_file(AT_FDCWD).path, *calls.program_arguments(request.tracee, argv_address))
    request.touches.append(Touch(b"exec", request.recorded(program.path), names.tidy(asked), details))

    program, words = _through_interpreters(request, program, name if descriptor == AT_FDCWD else asked)
    expected = os.fstat(program.descriptor)
    redirection = _Redirection(request)
    if words:
        pointers = [redirection.push(word + b"\0") for word in words]
        pointers += _read_pointers(request, argv_address)[1:]
        argv_address = redirection.push(b"".join(_POINTER.pack(pointer) for pointer in (*pointers, 0)))
    path_address = redirection.push(_path_to_start(program, words[0] if words else asked) + b"\0")
    redirection.start(numbers.EXECVE, [path_address, argv_address, env_address])

    def check(result: int) -> None:
        if result == 0:
            _require_same(b"/proc/%d/exe" % request.tracee.pid, expected)
        else:
            redirection.undo()

    request.on_exit = check


def _through_interpreters(request: Request, program: Found, name: bytes) -> tuple[Found, list[bytes]]:
    """Return the binary that is to run, and for a script the words that take the place of its first argument.

    The kernel would look for an interpreter on the host, and give it the script's path there.
    """
    words: list[bytes] = []
    for _ in range(_MOST_INTERPRETERS + 1):
        start = _start_of(program)
        if start.startswith(b"\x7fELF"):
            return program, words
        first_line = start.partition(b"\n")[0].partition(b"\0")[0]
        interpreter_words = first_line[2:].replace(b"\t", b" ").strip(b" ").split(b" ", 1)
        if not start.startswith(b"#!") or not interpreter_words[0]:
            raise kernel.failure(errno.ENOEXEC)
        words = [word.lstrip(b" ") for word in interpreter_words] + (words or [name])
        program = request.find(request.absolute(words[0]), follow=True)
    raise kernel.failure(errno.ELOOP)


def _start_of(program: Found) -> bytes:
    is_file = S_ISREG(os.fstat(program.require()).st_mode)
    if not is_file or check_access(program.descriptor, os.X_OK):
        raise kernel.failure(errno.EACCES)
    with open(program.link, "rb", buffering=0) as file:
        return file.read(_LONGEST_FIRST_LINE)


def _path_to_start(program: Found, asked: bytes) -> bytes:
    """Return the path for the kernel. A system's program keeps the one that was asked for, and may go by that name."""
    on_host = program.on_host
    is_system = on_host == program.path
    if is_system and asked.startswith((b"/usr/", b"/bin/", b"/sbin/")) and os.path.realpath(asked) == on_host:
        return asked
    return on_host


def _read_pointers(request: Request, address: int) -> list[int]:
    pointers: list[int] = []
    while address and len(pointers) < _MOST_ARGUMENTS:
        size = max(_POINTER.size, (PAGE_SIZE - address % PAGE_SIZE) & ~(_POINTER.size - 1))
        for (pointer,) in _POINTER.iter_unpack(request.read(address, size)):
            if not pointer:
                return pointers
            pointers.append(pointer)
        address += size
    if pointers:
        raise kernel.failure(errno.E2BIG)
    return pointers


def _require_same(link: bytes, expected: os.stat_result) -> None:
    try:
        is_same = os.path.samestat(os.stat(link), expected)
    except (FileNotFoundError, ProcessLookupError):
        return  # It has been killed.
    except OSError:
        is_same = False
    if not is_same:
        raise Misled
