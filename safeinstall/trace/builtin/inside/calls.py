"""What each watched system call does to files and sockets. The table at the end has them by their number on x86-64.

A call is read as it is entered, while its paths still lead where they did, and is recorded once it has a result.
"""

from __future__ import annotations

import os

from . import names, sockets
from .kernel import AT_FDCWD, RENAME_EXCHANGE
from .records import TRUNCATED, Touch
from .tracee import PATH_MAX, Tracee, UnreadableArgument, as_descriptor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

AT_SYMLINK_NOFOLLOW = 0x100
AT_SYMLINK_FOLLOW = 0x400
AT_EMPTY_PATH = 0x1000
O_NAMELESS = os.O_TMPFILE & ~os.O_DIRECTORY
CHANGING_OPEN_FLAGS = os.O_ACCMODE | os.O_CREAT | os.O_TRUNC | O_NAMELESS

_POINTER_SIZE = 8
_MOST_ARGUMENTS = 4096


class FileArgument:
    """Which of a call's arguments name one file: a folder's descriptor and a name in it, or either alone."""

    __slots__ = ("folder", "name")

    def __init__(self, *, folder: int | None = None, name: int | None = None) -> None:
        self.folder = folder
        self.name = name

    def descriptor(self, args: Sequence[int]) -> int:
        if self.folder is None:
            return AT_FDCWD
        return as_descriptor(args[self.folder])


class WatchedCall:
    """How to read one system call. `flags` and `mode` say which arguments those are, if it has them."""

    __slots__ = ("file", "flags", "follows", "mode", "op", "other", "read")

    def __init__(
        self,
        read: Callable[[EnteredCall], None],
        op: bytes,
        file: FileArgument,
        *,
        other: FileArgument | None = None,
        flags: int | None = None,
        mode: int | None = None,
        follows: bool = True,
    ) -> None:
        self.read = read
        self.op = op
        self.file = file
        self.other = other  # The second file, for a call that names two.
        self.flags = flags
        self.mode = mode
        self.follows = follows  # Whether it follows a link in the last place, unless its flags say otherwise.

    def flags_in(self, args: Sequence[int]) -> int:
        if self.flags is None:
            return 0
        return args[self.flags]

    def follows_with(self, flags: int) -> bool:
        if self.op != b"open":
            return self.follows and not flags & AT_SYMLINK_NOFOLLOW
        must_be_new = flags & os.O_CREAT and flags & os.O_EXCL
        return not flags & os.O_NOFOLLOW and not must_be_new


class EnteredCall:
    """A call that is under way, and what is to be recorded of it."""

    def __init__(self, tracee: Tracee, watched: WatchedCall, args: Sequence[int]) -> None:
        self.tracee = tracee
        self.watched = watched
        self.args = args
        self.flags = watched.flags_in(args)
        self.touches: list[Touch] = []
        self.is_unreadable = False
        self.must_fail = False  # It names nothing. If it works, another thread has filled the name in since.
        self.on_success: Callable[[int], None] | None = None  # Completes `touches`, given what the call returned.
        try:
            watched.read(self)
        except UnreadableArgument:
            self.is_unreadable = True

    @property
    def needs_result(self) -> bool:
        return bool(self.touches or self.is_unreadable or self.must_fail or self.on_success)

    def asked_path(self, file: FileArgument, *, needs_name: bool = False) -> bytes | None:
        """Return the absolute path that the arguments spell, links and all, or None if they name nothing."""
        name = b""
        if file.name is not None and self.args[file.name]:
            name = self.tracee.read_string(self.args[file.name])
        descriptor = file.descriptor(self.args)
        if name.startswith(b"/"):
            return name
        if name:
            return names.joined(self.tracee.path_of(descriptor), name)
        if needs_name or (descriptor == AT_FDCWD and not self.flags & AT_EMPTY_PATH):
            self.must_fail = self.watched.op not in (b"stat", b"open")
            return None
        return self.tracee.path_of(descriptor)

    def path(self, file: FileArgument, *, follow: bool) -> bytes | None:
        """Return the file that the arguments name, or None."""
        asked = self.asked_path(file)
        if asked is None:
            return None
        return names.resolve(asked, self.tracee, follow=follow and file.name is not None)

    def touch_as_asked(self, op: bytes, asked: bytes) -> Touch:
        """Add an event that has the resolved path, and the spelling as its target."""
        path = names.resolve(asked, self.tracee, follow=self.watched.follows_with(self.flags))
        touch = Touch(op, path, names.spelling_if_other(asked, path))
        self.touches.append(touch)
        return touch


def open_op(flags: int) -> bytes:
    """Return what an open with these flags does to its file."""
    if flags & os.O_PATH:
        return b"stat"
    if flags & (os.O_CREAT | O_NAMELESS):
        return b"create"
    if flags & CHANGING_OPEN_FLAGS:
        return b"write"
    if flags & os.O_DIRECTORY:
        return b"list"
    return b"read"


def _open(call: EnteredCall) -> None:
    """Read an open. If it works, the kernel's name for the new descriptor outranks our own resolving."""
    if call.watched.flags is None:
        call.flags = os.O_CREAT
    asked = call.asked_path(call.watched.file, needs_name=True)
    touch = Touch(open_op(call.flags))
    if asked is not None:
        touch = call.touch_as_asked(touch.op, asked)

    def confirm(descriptor: int) -> None:
        path = call.tracee.path_of(descriptor)
        if asked is not None and path.startswith(b"/proc/self/fd/"):
            return  # A pipe or socket, which is best known by the way that led to it.
        touch.path = names.respell_proc(path, call.tracee)
        touch.target = names.spelling_if_other(asked or path, touch.path)
        call.touches = [touch]

    call.on_success = confirm


def _look(call: EnteredCall) -> None:
    """Read a call that uses a path without opening it. With no name, it asks about a file that is open already."""
    asked = call.asked_path(call.watched.file, needs_name=True)
    if asked is not None:
        call.touch_as_asked(call.watched.op, asked)


def _change(call: EnteredCall) -> None:
    """Read a call that makes or removes a name, or changes a file's mode, owner, times or extended attributes."""
    watched = call.watched
    path = call.path(watched.file, follow=watched.follows_with(call.flags))
    if path is None:
        return
    details: tuple[bytes, ...] = ()
    if watched.mode is not None:
        details = (b"%d" % (call.args[watched.mode] & 0o7777),)
    call.touches.append(Touch(watched.op, path, details=details))


def _symlink(call: EnteredCall) -> None:
    text = call.tracee.read_string(call.args[0])
    path = call.path(call.watched.file, follow=False)
    if path is not None:
        call.touches.append(Touch(b"symlink", path, text))


def _link(call: EnteredCall) -> None:
    """Read a new hard link. With no usable new name, the call still shows whether the file exists."""
    assert call.watched.other
    existing = call.path(call.watched.file, follow=bool(call.flags & AT_SYMLINK_FOLLOW))
    if existing is None:
        return
    call.touches = [Touch(b"stat", existing)]
    path = call.path(call.watched.other, follow=False)
    if path is not None:
        call.touches = [Touch(b"link", path, existing)]


def _rename(call: EnteredCall) -> None:
    """Read a rename. An exchange is two."""
    assert call.watched.other
    old = call.path(call.watched.file, follow=False)
    new = call.path(call.watched.other, follow=False)
    if old is None or new is None:
        return
    call.touches.append(Touch(b"rename", old, new))
    if call.flags & RENAME_EXCHANGE:
        call.touches.append(Touch(b"rename", new, old))


def _exec(call: EnteredCall) -> None:
    """Read the start of a program, with its working folder and its arguments."""
    file = call.watched.file
    asked = call.asked_path(file)
    if asked is None:
        return
    assert file.name is not None
    path = names.resolve(asked, call.tracee, follow=call.watched.follows_with(call.flags))
    argv = program_arguments(call.tracee, call.args[file.name + 1])
    call.touches.append(Touch(b"exec", path, names.tidy(asked), (call.tracee.path_of(AT_FDCWD), *argv)))


def program_arguments(tracee: Tracee, address: int) -> list[bytes]:
    """Return the arguments of an exec, as far as they are recorded."""
    argv: list[bytes] = []
    if not address:
        return argv
    try:
        while True:
            pointer = int.from_bytes(tracee.read(address + len(argv) * _POINTER_SIZE, _POINTER_SIZE), "little")
            if not pointer:
                return argv
            if len(argv) == _MOST_ARGUMENTS:
                return [*argv, TRUNCATED]
            argument = tracee.read_string(pointer, PATH_MAX + 1)
            if len(argument) > PATH_MAX:
                argument = argument[:PATH_MAX] + TRUNCATED
            argv.append(argument)
    except UnreadableArgument:
        return [*argv, TRUNCATED]


def _use_address(call: EnteredCall) -> None:
    """Read a connect or a bind."""
    address = sockets.read_address(call.tracee, call.args[1], call.args[2])
    call.touches = sockets.touches(call.watched.op, [address], call.tracee)
    if call.watched.op == b"listen" and sockets.leaves_port_open(address):
        call.on_success = lambda _: sockets.await_port(call.tracee, as_descriptor(call.args[0]))


def _getsockname(call: EnteredCall) -> None:
    """Record the port that the kernel chose for a socket, the first time that its process asks."""

    def note_port(_: int) -> None:
        size = int.from_bytes(call.tracee.read(call.args[2], 4), "little")
        address = sockets.read_address(call.tracee, call.args[1], size)
        call.touches = sockets.touches(b"listen", [address], call.tracee)

    if sockets.stop_awaiting_port(call.tracee, as_descriptor(call.args[0])):
        call.on_success = note_port


def _send_to(call: EnteredCall) -> None:
    address = sockets.read_address(call.tracee, call.args[4], call.args[5])
    call.touches = sockets.touches(b"connect", [address], call.tracee)


def _send_message(call: EnteredCall) -> None:
    addresses = sockets.read_recipients(call.tracee, call.args[1], 1)
    call.touches = sockets.touches(b"connect", addresses, call.tracee)


def _send_messages(call: EnteredCall) -> None:
    addresses = sockets.read_recipients(call.tracee, call.args[1], call.args[2])
    call.touches = sockets.touches(b"connect", addresses, call.tracee)


def _detach(call: EnteredCall) -> None:
    call.touches.append(Touch(b"detach"))


_NO_FILE = FileArgument()
_BY_NAME = FileArgument(name=0)
_BY_DESCRIPTOR = FileArgument(folder=0)
_IN_FOLDER = FileArgument(folder=0, name=1)
_THEN_BY_NAME = FileArgument(name=1)
_THEN_IN_FOLDER = FileArgument(folder=2, name=3)

OPEN = 2
OPENAT = 257
READLINK = 89
READLINKAT = 267
CHDIR = 80
SENDTO = 44

# These change no file, or are opens that may not. `lookups.py` answers most of them.
LOOKUPS = {
    OPEN: WatchedCall(_open, b"open", _BY_NAME, flags=1),
    OPENAT: WatchedCall(_open, b"open", _IN_FOLDER, flags=2),
    READLINK: WatchedCall(_look, b"stat", _BY_NAME, follows=False),
    READLINKAT: WatchedCall(_look, b"stat", _IN_FOLDER, follows=False),
    CHDIR: WatchedCall(_look, b"stat", _BY_NAME),
    4: WatchedCall(_look, b"stat", _BY_NAME),  # stat
    6: WatchedCall(_look, b"stat", _BY_NAME, follows=False),  # lstat
    21: WatchedCall(_look, b"stat", _BY_NAME, mode=1),  # access
    137: WatchedCall(_look, b"stat", _BY_NAME),  # statfs
    262: WatchedCall(_look, b"stat", _IN_FOLDER, flags=3),  # newfstatat
    269: WatchedCall(_look, b"stat", _IN_FOLDER, mode=2),  # faccessat
    332: WatchedCall(_look, b"stat", _IN_FOLDER, flags=2),  # statx
    439: WatchedCall(_look, b"stat", _IN_FOLDER, mode=2, flags=3),  # faccessat2
}
WATCHED = {
    **LOOKUPS,
    85: WatchedCall(_open, b"open", _BY_NAME),  # creat
    76: WatchedCall(_look, b"write", _BY_NAME),  # truncate
    133: WatchedCall(_look, b"create", _BY_NAME, follows=False),  # mknod
    259: WatchedCall(_look, b"create", _IN_FOLDER, follows=False),  # mknodat
    59: WatchedCall(_exec, b"exec", _BY_NAME),  # execve
    322: WatchedCall(_exec, b"exec", _IN_FOLDER, flags=4),  # execveat
    90: WatchedCall(_change, b"chmod", _BY_NAME, mode=1),  # chmod
    91: WatchedCall(_change, b"chmod", _BY_DESCRIPTOR, mode=1),  # fchmod
    268: WatchedCall(_change, b"chmod", _IN_FOLDER, mode=2),  # fchmodat
    92: WatchedCall(_change, b"chmod", _BY_NAME),  # chown
    93: WatchedCall(_change, b"chmod", _BY_DESCRIPTOR),  # fchown
    94: WatchedCall(_change, b"chmod", _BY_NAME, follows=False),  # lchown
    260: WatchedCall(_change, b"chmod", _IN_FOLDER, flags=4),  # fchownat
    132: WatchedCall(_change, b"chmod", _BY_NAME),  # utime
    235: WatchedCall(_change, b"chmod", _BY_NAME),  # utimes
    261: WatchedCall(_change, b"chmod", _IN_FOLDER),  # futimesat
    280: WatchedCall(_change, b"chmod", _IN_FOLDER, flags=3),  # utimensat
    188: WatchedCall(_change, b"chmod", _BY_NAME),  # setxattr
    189: WatchedCall(_change, b"chmod", _BY_NAME, follows=False),  # lsetxattr
    190: WatchedCall(_change, b"chmod", _BY_DESCRIPTOR),  # fsetxattr
    197: WatchedCall(_change, b"chmod", _BY_NAME),  # removexattr
    198: WatchedCall(_change, b"chmod", _BY_NAME, follows=False),  # lremovexattr
    199: WatchedCall(_change, b"chmod", _BY_DESCRIPTOR),  # fremovexattr
    83: WatchedCall(_change, b"mkdir", _BY_NAME, follows=False),  # mkdir
    258: WatchedCall(_change, b"mkdir", _IN_FOLDER, follows=False),  # mkdirat
    84: WatchedCall(_change, b"delete", _BY_NAME, follows=False),  # rmdir
    87: WatchedCall(_change, b"delete", _BY_NAME, follows=False),  # unlink
    263: WatchedCall(_change, b"delete", _IN_FOLDER, follows=False),  # unlinkat
    88: WatchedCall(_symlink, b"symlink", _THEN_BY_NAME),  # symlink
    266: WatchedCall(_symlink, b"symlink", FileArgument(folder=1, name=2)),  # symlinkat
    86: WatchedCall(_link, b"link", _BY_NAME, other=_THEN_BY_NAME),  # link
    265: WatchedCall(_link, b"link", _IN_FOLDER, other=_THEN_IN_FOLDER, flags=4),  # linkat
    82: WatchedCall(_rename, b"rename", _BY_NAME, other=_THEN_BY_NAME),  # rename
    264: WatchedCall(_rename, b"rename", _IN_FOLDER, other=_THEN_IN_FOLDER),  # renameat
    316: WatchedCall(_rename, b"rename", _IN_FOLDER, other=_THEN_IN_FOLDER, flags=4),  # renameat2
    42: WatchedCall(_use_address, b"connect", _NO_FILE),  # connect
    49: WatchedCall(_use_address, b"listen", _NO_FILE),  # bind
    51: WatchedCall(_getsockname, b"listen", _NO_FILE),  # getsockname
    SENDTO: WatchedCall(_send_to, b"connect", _NO_FILE),
    46: WatchedCall(_send_message, b"connect", _NO_FILE),  # sendmsg
    307: WatchedCall(_send_messages, b"connect", _NO_FILE),  # sendmmsg
    112: WatchedCall(_detach, b"detach", _NO_FILE),  # setsid
}
