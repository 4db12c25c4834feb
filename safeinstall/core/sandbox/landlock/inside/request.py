"""One call of the command's, which the supervisor makes in its place.

Each path and address is read once. What is checked, what is done and what is recorded all come from that copy. An exec
is the exception: see `programs.py`.
"""

from __future__ import annotations

import errno
import os

from safeinstall.trace.builtin.inside import calls, names
from safeinstall.trace.builtin.inside.kernel import AT_FDCWD
from safeinstall.trace.builtin.inside.records import Touch
from safeinstall.trace.builtin.inside.tracee import PATH_MAX, Tracee, UnreadableArgument, as_descriptor

from . import kernel
from .task import SupervisedTask
from .view import Found, View

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from safeinstall.trace.builtin.inside.calls import FileArgument


class Entry:
    """A name in a folder, which need not exist."""

    __slots__ = ("folder", "name", "path")

    def __init__(self, folder: Found, name: bytes) -> None:
        self.folder = folder
        self.name = name  # With its final slash, if it was given one.
        self.path = names.without_steps_back(names.tidy(names.joined(folder.path, name)))


class Request:
    """A call, and what is to be recorded of it. Its methods raise the OSError with which the call is to fail."""

    __slots__ = ("_found", "args", "number", "on_exit", "touches", "tracee", "view")

    def __init__(self, view: View, tracee: Tracee, number: int, args: Sequence[int]) -> None:
        assert isinstance(tracee, SupervisedTask)
        self.view = view
        self.tracee = tracee
        self.number = number
        self.args = args
        self.touches: list[Touch] = []
        self.on_exit: Callable[[int], None] | None = None  # For a call that the kernel makes. Given its result.
        self._found: list[Found] = []

    def close(self) -> None:
        while self._found:
            self._found.pop().close()

    # Arguments

    @property
    def watched(self) -> calls.WatchedCall:
        """Which arguments are which, for a call that the tracer knows."""
        return calls.WATCHED[self.number]

    @property
    def flags(self) -> int:
        return self.watched.flags_in(self.args) & 0x7FFFFFFF

    def integer(self, argument: int) -> int:
        """Return an argument as the kernel takes it for an `int`."""
        return as_descriptor(self.args[argument])

    def place_after_file(self, steps: int = 1) -> int:
        """Return which argument comes so many after the call's file, whether a name or a descriptor gives that."""
        return (self.watched.file.name or 0) + steps

    def after_file(self, steps: int = 1) -> int:
        return self.args[self.place_after_file(steps)]

    def read(self, address: int, size: int) -> bytes:
        try:
            return self.tracee.read(address, size)
        except UnreadableArgument:
            raise kernel.failure(errno.EFAULT) from None

    def read_name(self, address: int) -> bytes:
        try:
            name = self.tracee.read_string(address, PATH_MAX)
        except UnreadableArgument:
            raise kernel.failure(errno.EFAULT) from None
        if len(name) == PATH_MAX:
            raise kernel.failure(errno.ENAMETOOLONG)
        return name

    def write(self, address: int, data: bytes) -> None:
        self.tracee.write(address, data)

    # Files

    def name_of(self, file: FileArgument) -> bytes:
        """Return the name that the call gives for a file. It is empty if the call gives only a descriptor."""
        if file.name is None or not self.args[file.name]:
            return b""
        return self.read_name(self.args[file.name])

    def absolute(self, name: bytes, folder: int = AT_FDCWD) -> bytes:
        if name.startswith(b"/"):
            return name
        if not name:
            raise kernel.failure(errno.ENOENT)
        start = self.open_file(folder)
        if os.fstat(start.descriptor).st_nlink:
            return names.joined(start.path, name)
        # It has been deleted, and another folder may have its path by now. Only the way out of it is left.
        first, _, rest = name.partition(b"/")
        if first != b"..":
            raise kernel.failure(errno.ENOENT)
        return names.joined(os.path.dirname(start.path), rest or b".")

    def asked_path(self, file: FileArgument) -> bytes:
        return self.absolute(self.name_of(file), file.descriptor(self.args))

    def open_file(self, descriptor: int) -> Found:
        """Return the file behind one of the task's descriptors, or its working folder."""
        try:
            found = self.view.find_open(self.tracee.link_to(descriptor), self.tracee)
        except FileNotFoundError:
            raise kernel.failure(errno.ENOENT if descriptor == AT_FDCWD else errno.EBADF) from None
        self._found.append(found)
        return found

    def any_open_file(self, descriptor: int) -> Found:
        """The same for a call that only looks. It is quicker, since it does not learn where the file lies."""
        link = self.tracee.link_to(descriptor)
        try:
            found = Found(link, self.view.root, os.open(link, os.O_PATH))
        except FileNotFoundError:
            raise kernel.failure(errno.EBADF) from None
        self._found.append(found)
        return found

    def find(self, asked: bytes, *, follow: bool, flags: int = 0) -> Found:
        found = self.view.find(asked, self.tracee, follow=follow, flags=flags)
        self._found.append(found)
        return found

    def find_and_touch(self, op: bytes, asked: bytes, *, follow: bool, flags: int = 0) -> Found:
        """The same, with an event that has the resolved path, and the spelling as its target."""
        found = self.find(asked, follow=follow, flags=flags)
        path = self.recorded(found.path)
        self.touches.append(Touch(op, path, names.spelling_if_other(asked, path)))
        return found

    def named_or_open(self, file: FileArgument, *, follow: bool) -> Found:
        """Return the file of a call that may give a descriptor in place of a name."""
        name = self.name_of(file)
        descriptor = file.descriptor(self.args)
        has_no_name = file.name is None or (not self.args[file.name] and descriptor != AT_FDCWD)
        if has_no_name or (not name and self.flags & calls.AT_EMPTY_PATH):
            return self.open_file(descriptor)
        return self.find(self.absolute(name, descriptor), follow=follow)

    def entry(self, asked: bytes) -> Entry:
        """Return the last name of an absolute path, and the folder that it is in."""
        folder, _, name = asked.rstrip(b"/").rpartition(b"/")
        if not name:
            name = b"."
        elif asked.endswith(b"/"):
            name += b"/"
        return Entry(self.find(folder + b"/", follow=True), name)

    def recorded(self, path: bytes) -> bytes:
        """Return a resolved path as the trace spells it."""
        return names.respell_proc(path, self.tracee)
