"""What each traced system call means."""

import re
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from safeinstall.errors import TraceError
from safeinstall.trace import syntax
from safeinstall.trace.events import Event, Op
from safeinstall.trace.paths import Resolver, respell_proc
from safeinstall.trace.syntax import TEXT, unescape
from safeinstall.trace.tasks import Task

# A place is four groups: a descriptor, its annotation, a name, and a pointer where no name could be read.
_DESCRIPTOR = r"(AT_FDCWD|-?\d+)(?:<([^>]*+)>(?:\(deleted\))?)?"
_NAME = rf'(?:"({TEXT})"(?:\.\.\.)?|(NULL|0x[0-9a-f]+))'
_PATH = rf"()(){_NAME}"
_AT = rf"{_DESCRIPTOR}, {_NAME}"
_FD = rf"{_DESCRIPTOR}()()"

_MODE = re.compile(r", ([0-7]+)")
_HIDDEN_ADDRESS = re.compile(r"^, 0x|, 0x[0-9a-f]+, [1-9]\d*\)$")
_DELETED = " (deleted)"
# With these results the kernel did not get as far as the name either.
_NEVER_LOOKED = ("EFAULT", "EINVAL", "EBADF", "ENOTSOCK", "ENOSYS", syntax.CUT_OFF)

Groups = tuple[str, ...]  # A call's places, then the rest of its arguments.


class Call:
    """The call being read. One object serves a whole trace, since this is the hot path."""

    __slots__ = ("annotation", "events", "resolver", "result", "task", "unnumbered", "value")
    task: Task
    result: str
    value: str
    annotation: str | None

    def __init__(self, resolver: Resolver) -> None:
        self.resolver = resolver
        self.events: list[Event] = []
        self.unnumbered: deque[str] = deque(maxlen=256)  # Sockets whose port the kernel chose.

    def asked(self, place: Groups) -> str | None:
        """The absolute path that a place spells, or None if it names nothing."""
        name = place[2]
        if name:
            if "\\" in name:
                name = unescape(name)
            if name[0] == "/":
                return name
        elif place[3] and place[3] != "NULL":
            self.require_harmless()
            return None
        elif self.result == "EFAULT" or not place[0] or (self.result == "ENOENT" and not place[0].isdigit()):
            return None
        folder = self._descriptor(place[0], place[1])
        if not folder or not name:
            return folder
        return f"/{name}" if folder == "/" else f"{folder}/{name}"

    def resolved(self, place: Groups, *, follow: bool) -> str | None:
        asked = self.asked(place)
        return asked and self.resolver.resolve(asked, self.task, follow=follow and bool(place[2]))

    def require_harmless(self) -> None:
        """strace could not read an argument. That is fine only if the kernel did not use it."""
        if self.result not in _NEVER_LOOKED:
            raise TraceError(
                "A process hid its memory from the tracer, so the script cannot be judged.",
                "Skip the script with `safeinstall allow PACKAGE --skip`.",
            )

    def emit(self, op: Op, path: str, target: str = "") -> None:
        self.events.append(Event(op, self.task.process.pid, self.result, path, target))

    def emit_access(self, op: Op, path: str, asked: str) -> None:
        if asked != path:
            asked = _tidy(asked)
        self.emit(op, path, "" if asked == path else asked)

    def _descriptor(self, number: str, annotation: str) -> str | None:
        task = self.task
        if not number or number == "AT_FDCWD":
            if annotation and annotation != task.cwd.path:
                task.cwd.path = _kernel_path(annotation, task.cwd.path) or task.cwd.path
            return task.cwd.path
        known = task.files.get(number)
        if annotation:
            known = _kernel_path(annotation, known)
        elif self.result == "EBADF":
            return None
        return known or f"/proc/self/fd/{number}"


def _kernel_path(annotation: str, expected: str | None) -> str | None:
    """The path in an annotation; None for a pipe or the like. A real name may end in " (deleted)" too."""
    if annotation[0] != "/":
        return None
    path = unescape(annotation)
    return path if path == expected else path.removesuffix(_DELETED)


def _tidy(path: str) -> str:
    """Drop `.` and doubled slashes. `..` stays: what it means depends on the links before it."""
    if "/./" in path or "//" in path or path.endswith(("/", "/.")):
        return "/" + "/".join(name for name in path.split("/") if name not in ("", "."))
    return path


def _open_op(flags: str) -> Op:
    if "O_PATH" in flags:
        return "stat"
    if "O_CREAT" in flags or "O_TMPFILE" in flags:
        return "create"
    if "O_RDONLY" not in flags or "O_TRUNC" in flags:
        return "write"
    return "list" if "O_DIRECTORY" in flags else "read"


def _open(call: Call, groups: Groups) -> None:
    asked = call.asked(groups)
    if asked is None:
        return
    flags, annotation, task = groups[4], call.annotation, call.task
    if annotation == asked and "\\" not in asked and not asked.startswith("/proc/"):
        path = opened = asked
    elif annotation and annotation[0] != "/":
        # A pipe or socket, reached through /proc. It has replaced any file that we knew by that number.
        path, opened = call.resolver.resolve(asked, task, descriptors=False), ""
    else:
        follow = "O_NOFOLLOW" not in flags and not ("O_EXCL" in flags and "O_CREAT" in flags)
        if annotation and not annotation.endswith(_DELETED):
            opened = unescape(annotation)
        else:
            opened = call.resolver.resolve(asked, task, follow=follow)
            opened = (annotation and _kernel_path(annotation, opened)) or opened
        path = respell_proc(opened, task)
    if call.result == "ok":
        task.opened(call.value, opened)
        if annotation and "O_CREAT" in flags:
            call.resolver.made(path)  # No link now, whatever the disk holds by the time we ask it.
    call.emit_access(_open_op(flags), path, asked)


def _creat(call: Call, groups: Groups) -> None:
    _open(call, (*groups[:4], "O_CREAT"))


def _duplicate(call: Call, groups: Groups) -> None:
    if call.result == "ok":
        known = call.task.files.get(groups[0])
        call.task.opened(call.value, _kernel_path(call.annotation, known) if call.annotation else known)


def _fcntl(call: Call, groups: Groups) -> None:
    if groups[4].startswith(", F_DUPFD"):
        _duplicate(call, groups)


def _memfd(call: Call, groups: Groups) -> None:
    if call.result == "ok":
        call.task.opened(call.value, "/memfd:" + unescape(groups[2]).replace("/", "_"))


def _look(call: Call, groups: Groups, op: Op = "stat", follow: bool = True) -> str | None:
    if not groups[2] and groups[3] in ("", "NULL"):
        return None  # Asks about a file that is already open.
    asked = call.asked(groups)
    if asked is None:
        return None
    path = call.resolver.resolve(asked, call.task, follow=follow and "AT_SYMLINK_NOFOLLOW" not in groups[4])
    call.emit_access(op, path, asked)
    return path


def _look_at_link(call: Call, groups: Groups) -> None:
    _look(call, groups, follow=False)


def _truncate(call: Call, groups: Groups) -> None:
    _look(call, groups, "write")


def _mknod(call: Call, groups: Groups) -> None:
    _look(call, groups, "create", follow=False)


def _chdir(call: Call, groups: Groups) -> None:
    path = _look(call, groups) if groups[2] else call.asked(groups)
    if path and call.result == "ok":
        call.task.cwd.path = path


def _exec(call: Call, groups: Groups) -> None:
    asked = call.asked(groups)
    if asked is None:
        return
    task, rest = call.task, groups[4]
    follow = "AT_SYMLINK_NOFOLLOW" not in rest.rpartition('"')[2]
    path = call.resolver.resolve(asked, task, follow=follow)
    arguments = syntax.program_arguments(rest)
    call.events.append(Event("exec", task.process.pid, call.result, path, _tidy(asked), arguments, task.cwd.path))
    if call.result == "ok":
        task.process.program = path
        task.files = dict(task.files)  # An exec ends CLONE_FILES.


def _change(call: Call, groups: Groups, *, follow: bool = True, mode: int = 0) -> None:
    follow = follow and "AT_SYMLINK_NOFOLLOW" not in groups[4].rpartition('"')[2]
    if path := call.resolved(groups, follow=follow):
        call.events.append(Event("chmod", call.task.process.pid, call.result, path, mode=mode))


def _change_link(call: Call, groups: Groups) -> None:
    _change(call, groups, follow=False)


def _chmod(call: Call, groups: Groups) -> None:
    mode = _MODE.match(groups[4])
    if not mode:
        raise ValueError("no mode")
    _change(call, groups, mode=int(mode[1], 8) & 0o7777)


def _set_name(call: Call, groups: Groups, op: Op, link: str = "") -> None:
    if path := call.resolved(groups, follow=False):
        call.emit(op, path, link)
        if call.result == "ok":
            call.resolver.made(path, link or None)


def _mkdir(call: Call, groups: Groups) -> None:
    _set_name(call, groups, "mkdir")


def _delete(call: Call, groups: Groups) -> None:
    _set_name(call, groups, "delete")


def _symlink(call: Call, groups: Groups) -> None:
    if groups[3]:
        call.require_harmless()
    _set_name(call, groups[4:], "symlink", unescape(groups[2]))


def _link(call: Call, groups: Groups) -> None:
    existing = call.resolved(groups, follow="AT_SYMLINK_FOLLOW" in groups[8])
    path = call.resolved(groups[4:], follow=False)
    if existing and path:
        call.emit("link", path, existing)
        if call.result == "ok":
            call.resolver.linked(path, existing)
    elif existing:
        call.emit("stat", existing)


def _rename(call: Call, groups: Groups) -> None:
    old, new = call.resolved(groups, follow=False), call.resolved(groups[4:], follow=False)
    if not old or not new:
        return
    moves = [(old, new), (new, old)] if "RENAME_EXCHANGE" in groups[8] else [(old, new)]
    for path, target in moves:
        call.emit("rename", path, target)
    if call.result == "ok":
        call.resolver.moved(moves)
        call.task.follow_moves(moves)


def _connect(call: Call, groups: Groups, op: Op = "connect") -> None:
    rest, task = groups[4], call.task
    if _HIDDEN_ADDRESS.search(rest):
        call.require_harmless()
    for address in syntax.addresses(rest):
        if address is None:
            call.require_harmless()
            continue
        path = address.path
        if path and not address.abstract:
            asked = path if path[0] == "/" else f"{task.cwd.path}/{path}"
            path = call.resolver.resolve(asked, task, follow=op == "connect")
        call.events.append(Event(op, task.process.pid, call.result, path, host=address.host, port=address.port))


def _bind(call: Call, groups: Groups) -> None:
    _connect(call, groups, "listen")
    if call.result == "ok" and "_port=htons(0)" in groups[4]:
        call.unnumbered.append(groups[1])


def _learn_port(call: Call, groups: Groups) -> None:
    if call.result == "ok" and groups[1] in call.unnumbered:
        call.unnumbered.remove(groups[1])
        _connect(call, groups, "listen")


def _setsid(call: Call, _groups: Groups) -> None:
    call.emit("detach", "")


class Meaning(NamedTuple):
    match: Callable[[str], re.Match[str] | None]
    read: Callable[[Call, Groups], object]


_TABLE: list[tuple[Callable[[Call, Groups], object], str, str]] = [
    (_open, _PATH, "open"),
    (_open, _AT, "openat openat2"),
    (_creat, _PATH, "creat"),
    (_duplicate, _FD, "dup dup2 dup3"),
    (_fcntl, _FD, "fcntl"),
    (_memfd, _PATH, "memfd_create"),
    (_look, _PATH, "stat access statfs"),
    (_look, _AT, "newfstatat statx faccessat faccessat2"),
    (_look_at_link, _PATH, "lstat readlink"),
    (_look_at_link, _AT, "readlinkat"),
    (_truncate, _PATH, "truncate"),
    (_mknod, _PATH, "mknod"),
    (_mknod, _AT, "mknodat"),
    (_chdir, _PATH, "chdir"),
    (_chdir, _FD, "fchdir"),
    (_exec, _PATH, "execve"),
    (_exec, _AT, "execveat"),
    (_chmod, _PATH, "chmod"),
    (_chmod, _AT, "fchmodat fchmodat2"),
    (_chmod, _FD, "fchmod"),
    (_change, _PATH, "chown utime utimes setxattr removexattr"),
    (_change, _AT, "fchownat utimensat futimesat"),
    (_change, _FD, "fchown fsetxattr fremovexattr"),
    (_change_link, _PATH, "lchown lsetxattr lremovexattr"),
    (_mkdir, _PATH, "mkdir"),
    (_mkdir, _AT, "mkdirat"),
    (_delete, _PATH, "unlink rmdir"),
    (_delete, _AT, "unlinkat"),
    (_symlink, f"{_PATH}, {_PATH}", "symlink"),
    (_symlink, f"{_PATH}, {_AT}", "symlinkat"),
    (_link, f"{_PATH}, {_PATH}", "link"),
    (_link, f"{_AT}, {_AT}", "linkat"),
    (_rename, f"{_PATH}, {_PATH}", "rename"),
    (_rename, f"{_AT}, {_AT}", "renameat renameat2"),
    (_connect, _FD, "connect sendto sendmsg sendmmsg"),
    (_bind, _FD, "bind"),
    (_learn_port, _FD, "getsockname"),
    (_setsid, "", "setsid"),
]
MEANINGS = {
    name: Meaning(re.compile(shape + "(.*)").match, read) for read, shape, names in _TABLE for name in names.split()
}
