"""What each traced system call means: the events that it yields, and what it changes for later calls.

The table at the end gives each call's name the function that reads it.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from safeinstall.trace.events import Event, Op
from safeinstall.trace.paths import respell_proc
from safeinstall.trace.strace import syntax
from safeinstall.trace.strace.current_call import CurrentCall, tidy
from safeinstall.trace.strace.syntax import (
    BY_DESCRIPTOR,
    BY_FOLDER_AND_NAME,
    BY_PATH,
    NO_FILE,
    CallArguments,
    annotated_path,
    unescape,
)
from safeinstall.trace.tasks import PathMove

# , 0755
_MODE = re.compile(r", ([0-7]+)")
# A bare pointer where connect or bind has its address, or where sendto has.
_HIDDEN_ADDRESS = re.compile(r"^, 0x|, 0x[0-9a-f]+, [1-9]\d*\)$")


def _open(call: CurrentCall, arguments: CallArguments) -> None:
    """Record an open, and note where the new descriptor leads."""
    asked = call.asked_path(arguments)
    if asked is None:
        return
    flags = arguments.rest
    annotation = call.annotation
    opened: str | None
    if annotation == asked and "\\" not in asked and not asked.startswith("/proc/"):
        # The usual case: the kernel confirms the path as it was spelled, so nothing needs resolving.
        opened = asked
        path = asked
    elif annotation and annotation[0] != "/":
        # A pipe or socket, reached through /proc. It has replaced any file that we knew by that number.
        opened = None
        path = call.resolver.resolve(asked, call.task, descriptors=False)
    else:
        opened = _opened_file(call, asked, flags)
        path = respell_proc(opened, call.task)
    if call.result == "ok":
        call.task.note_descriptor(call.value, opened)
        if annotation and "O_CREAT" in flags:
            call.resolver.note_replaced(path)  # It is no link, whatever the disk holds by the time we ask it.
    call.emit_access(_open_op(flags), path, asked)


def _opened_file(call: CurrentCall, asked: str, flags: str) -> str:
    """Return the file that an open reached or aimed at. The kernel's annotation outranks our own resolving."""
    annotation = call.annotation
    if annotation and not annotation.endswith(syntax.DELETED):
        return unescape(annotation)
    must_be_new = "O_EXCL" in flags and "O_CREAT" in flags
    follow = "O_NOFOLLOW" not in flags and not must_be_new
    resolved = call.resolver.resolve(asked, call.task, follow=follow)
    if not annotation:
        return resolved
    return annotated_path(annotation, resolved) or resolved


def _open_op(flags: str) -> Op:
    """Return what an open with these flags does to its file."""
    if "O_PATH" in flags:
        return "stat"
    if "O_CREAT" in flags or "O_TMPFILE" in flags:
        return "create"
    if "O_RDONLY" not in flags or "O_TRUNC" in flags:
        return "write"
    if "O_DIRECTORY" in flags:
        return "list"
    return "read"


def _creat(call: CurrentCall, arguments: CallArguments) -> None:
    _open(call, arguments._replace(rest="O_CREAT"))


def _duplicate(call: CurrentCall, arguments: CallArguments) -> None:
    """Note that the new descriptor leads where the old one does."""
    if call.result != "ok":
        return
    path = call.task.files.get(arguments.descriptor)
    if call.annotation:
        path = annotated_path(call.annotation, path)
    call.task.note_descriptor(call.value, path)


def _fcntl(call: CurrentCall, arguments: CallArguments) -> None:
    if arguments.rest.startswith(", F_DUPFD"):
        _duplicate(call, arguments)


def _memfd_create(call: CurrentCall, arguments: CallArguments) -> None:
    """Note a descriptor for a file in memory, under a name like the kernel's, since it can be executed."""
    if call.result == "ok":
        name = unescape(arguments.name).replace("/", "_")
        call.task.note_descriptor(call.value, f"/memfd:{name}")


def _look(call: CurrentCall, arguments: CallArguments, op: Op = "stat", follow: bool = True) -> str | None:
    """Record a call that uses a path without opening it. Return the path, resolved, or None if it has none."""
    if not arguments.name and arguments.pointer in ("", "NULL"):
        return None  # Asks about a file that is already open.
    asked = call.asked_path(arguments)
    if asked is None:
        return None
    if "AT_SYMLINK_NOFOLLOW" in arguments.rest:
        follow = False
    path = call.resolver.resolve(asked, call.task, follow=follow)
    call.emit_access(op, path, asked)
    return path


def _look_at_link(call: CurrentCall, arguments: CallArguments) -> None:
    _look(call, arguments, follow=False)


def _truncate(call: CurrentCall, arguments: CallArguments) -> None:
    _look(call, arguments, "write")


def _mknod(call: CurrentCall, arguments: CallArguments) -> None:
    _look(call, arguments, "create", follow=False)


def _chdir(call: CurrentCall, arguments: CallArguments) -> None:
    """Note the new working folder. Naming it is also a look at it, which entering it by descriptor is not."""
    path = _look(call, arguments) if arguments.name else call.asked_path(arguments)
    if path and call.result == "ok":
        call.task.cwd.path = path


def _exec(call: CurrentCall, arguments: CallArguments) -> None:
    """Record the start of a program, with its arguments and working folder."""
    asked = call.asked_path(arguments)
    if asked is None:
        return
    task = call.task
    follow = "AT_SYMLINK_NOFOLLOW" not in arguments.after_strings()
    path = call.resolver.resolve(asked, task, follow=follow)
    argv = syntax.program_arguments(arguments.rest)
    call.events.append(Event("exec", task.process.pid, call.result, path, tidy(asked), argv, task.cwd.path))
    if call.result == "ok":
        task.process.program = path
        task.files = dict(task.files)  # An exec ends CLONE_FILES.


def _change_metadata(call: CurrentCall, arguments: CallArguments, *, follow: bool = True, mode: int = 0) -> None:
    """Record a change to a file's mode, owner, times or extended attributes."""
    if "AT_SYMLINK_NOFOLLOW" in arguments.after_strings():
        follow = False
    path = call.resolved_path(arguments, follow=follow)
    if path:
        call.events.append(Event("chmod", call.task.process.pid, call.result, path, mode=mode))


def _change_link_metadata(call: CurrentCall, arguments: CallArguments) -> None:
    _change_metadata(call, arguments, follow=False)


def _chmod(call: CurrentCall, arguments: CallArguments) -> None:
    match = _MODE.match(arguments.rest)
    if not match:
        raise ValueError("no mode")
    _change_metadata(call, arguments, mode=int(match[1], 8) & 0o7777)


def _replace_name(call: CurrentCall, arguments: CallArguments, op: Op, link_text: str = "") -> None:
    """Record a call that makes or removes a name, and note whether that name is a link afterwards."""
    path = call.resolved_path(arguments, follow=False)
    if not path:
        return
    call.emit(op, path, link_text)
    if call.result == "ok":
        call.resolver.note_replaced(path, link_text or None)


def _mkdir(call: CurrentCall, arguments: CallArguments) -> None:
    _replace_name(call, arguments, "mkdir")


def _delete(call: CurrentCall, arguments: CallArguments) -> None:
    _replace_name(call, arguments, "delete")


def _symlink(call: CurrentCall, arguments: CallArguments) -> None:
    """Record a new symbolic link. The call gives its text first, and then its place."""
    place = arguments.second_file()
    if arguments.pointer:
        call.require_unused_argument()
    _replace_name(call, place, "symlink", unescape(arguments.name))


def _link(call: CurrentCall, arguments: CallArguments) -> None:
    """Record a new hard link. With no usable new name, the call still shows whether the file exists."""
    second = arguments.second_file()
    existing = call.resolved_path(arguments, follow="AT_SYMLINK_FOLLOW" in second.rest)
    path = call.resolved_path(second, follow=False)
    if not existing:
        return
    if not path:
        call.emit("stat", existing)
        return
    call.emit("link", path, existing)
    if call.result == "ok":
        call.resolver.note_hard_link(path, existing)


def _rename(call: CurrentCall, arguments: CallArguments) -> None:
    """Record a rename, or two for an exchange, and move all that we know of the files along."""
    second = arguments.second_file()
    old = call.resolved_path(arguments, follow=False)
    new = call.resolved_path(second, follow=False)
    if not old or not new:
        return
    moves = [PathMove(old, new)]
    if "RENAME_EXCHANGE" in second.rest:
        moves.append(PathMove(new, old))
    for move in moves:
        call.emit("rename", move.old, move.new)
    if call.result == "ok":
        call.resolver.note_moves(moves)
        call.task.follow_moves(moves)


def _use_addresses(call: CurrentCall, arguments: CallArguments, op: Op) -> None:
    """Record an event for each socket address among the arguments."""
    task = call.task
    if _HIDDEN_ADDRESS.search(arguments.rest):
        call.require_unused_argument()
    for address in syntax.socket_addresses(arguments.rest):
        if address is None:
            call.require_unused_argument()
            continue
        path = address.path
        if path and not address.abstract:
            if not path.startswith("/"):
                path = f"{task.cwd.path}/{path}"
            path = call.resolver.resolve(path, task, follow=op == "connect")
        call.events.append(Event(op, task.process.pid, call.result, path, host=address.host, port=address.port))


def _connect(call: CurrentCall, arguments: CallArguments) -> None:
    _use_addresses(call, arguments, "connect")


def _bind(call: CurrentCall, arguments: CallArguments) -> None:
    """Record where a socket listens. If the kernel chose the port, a later getsockname will show it."""
    _use_addresses(call, arguments, "listen")
    if call.result == "ok" and "_port=htons(0)" in arguments.rest:
        call.sockets_awaiting_port.append(arguments.annotation)


def _getsockname(call: CurrentCall, arguments: CallArguments) -> None:
    """Record the port that the kernel chose for a socket, the first time that its process asks."""
    if call.result == "ok" and arguments.annotation in call.sockets_awaiting_port:
        call.sockets_awaiting_port.remove(arguments.annotation)
        _use_addresses(call, arguments, "listen")


def _setsid(call: CurrentCall, _arguments: CallArguments) -> None:
    call.emit("detach", "")


@dataclass(frozen=True, slots=True)
class CallMeaning:
    """How to read one system call."""

    shape: re.Pattern[str]  # Splits its arguments into the fields of CallArguments.
    read: Callable[[CurrentCall, CallArguments], object]


_TABLE = {
    "open": CallMeaning(BY_PATH, _open),
    "openat openat2": CallMeaning(BY_FOLDER_AND_NAME, _open),
    "creat": CallMeaning(BY_PATH, _creat),
    "dup dup2 dup3": CallMeaning(BY_DESCRIPTOR, _duplicate),
    "fcntl": CallMeaning(BY_DESCRIPTOR, _fcntl),
    "memfd_create": CallMeaning(BY_PATH, _memfd_create),
    "stat access statfs": CallMeaning(BY_PATH, _look),
    "newfstatat statx faccessat faccessat2": CallMeaning(BY_FOLDER_AND_NAME, _look),
    "lstat readlink": CallMeaning(BY_PATH, _look_at_link),
    "readlinkat": CallMeaning(BY_FOLDER_AND_NAME, _look_at_link),
    "truncate": CallMeaning(BY_PATH, _truncate),
    "mknod": CallMeaning(BY_PATH, _mknod),
    "mknodat": CallMeaning(BY_FOLDER_AND_NAME, _mknod),
    "chdir": CallMeaning(BY_PATH, _chdir),
    "fchdir": CallMeaning(BY_DESCRIPTOR, _chdir),
    "execve": CallMeaning(BY_PATH, _exec),
    "execveat": CallMeaning(BY_FOLDER_AND_NAME, _exec),
    "chmod": CallMeaning(BY_PATH, _chmod),
    "fchmodat fchmodat2": CallMeaning(BY_FOLDER_AND_NAME, _chmod),
    "fchmod": CallMeaning(BY_DESCRIPTOR, _chmod),
    "chown utime utimes setxattr removexattr": CallMeaning(BY_PATH, _change_metadata),
    "fchownat utimensat futimesat": CallMeaning(BY_FOLDER_AND_NAME, _change_metadata),
    "fchown fsetxattr fremovexattr": CallMeaning(BY_DESCRIPTOR, _change_metadata),
    "lchown lsetxattr lremovexattr": CallMeaning(BY_PATH, _change_link_metadata),
    "mkdir": CallMeaning(BY_PATH, _mkdir),
    "mkdirat": CallMeaning(BY_FOLDER_AND_NAME, _mkdir),
    "unlink rmdir": CallMeaning(BY_PATH, _delete),
    "unlinkat": CallMeaning(BY_FOLDER_AND_NAME, _delete),
    "symlink symlinkat": CallMeaning(BY_PATH, _symlink),
    "link": CallMeaning(BY_PATH, _link),
    "linkat": CallMeaning(BY_FOLDER_AND_NAME, _link),
    "rename": CallMeaning(BY_PATH, _rename),
    "renameat renameat2": CallMeaning(BY_FOLDER_AND_NAME, _rename),
    "connect sendto sendmsg sendmmsg": CallMeaning(BY_DESCRIPTOR, _connect),
    "bind": CallMeaning(BY_DESCRIPTOR, _bind),
    "getsockname": CallMeaning(BY_DESCRIPTOR, _getsockname),
    "setsid": CallMeaning(NO_FILE, _setsid),
}


def _meanings_by_name() -> dict[str, CallMeaning]:
    meanings = {}
    for names, meaning in _TABLE.items():
        for name in names.split():
            meanings[name] = meaning
    return meanings


MEANINGS = _meanings_by_name()
