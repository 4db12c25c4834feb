"""The system call that is being read: whose it is, how it ended, and which files its arguments name."""

from collections import deque

from safeinstall.trace.events import Event, Op
from safeinstall.trace.paths import PathResolver
from safeinstall.trace.strace.syntax import CUT_OFF, CallArguments, annotated_path, unescape
from safeinstall.trace.tasks import Task
from safeinstall.trace.tracer import hidden_call

# With these results the kernel did not get as far as the name either.
_NEVER_LOOKED = ("EFAULT", "EINVAL", "EBADF", "ENOTSOCK", "ENOSYS", CUT_OFF)
_DEFAULTS_AFTER_TARGET = Event("stat", 0)[Event._fields.index("target") + 1 :]


class CurrentCall:
    """The call that is being read. One object serves a whole trace, since this is the hot path."""

    __slots__ = ("annotation", "events", "resolver", "result", "sockets_awaiting_port", "task", "value")

    # The parser sets these four for each call.
    task: Task
    result: str  # "ok", or the name of the errno.
    value: str  # What it returned, if it succeeded.
    annotation: str | None  # What that leads to, if it is a descriptor.

    def __init__(self, resolver: PathResolver, events: list[Event]) -> None:
        self.resolver = resolver
        self.events = events
        self.sockets_awaiting_port: deque[str] = deque(maxlen=256)  # Bound to port 0, so the kernel chose one.

    def asked_path(self, arguments: CallArguments) -> str | None:
        """Return the absolute path that the arguments spell, links and all, or None if they name nothing."""
        name = arguments.name
        if not name:
            return self._path_without_name(arguments)
        if "\\" in name:  # Asked here too, to save a call on most lines.
            name = unescape(name)
        if name[0] == "/":
            return name
        folder = self._descriptor_path(arguments)
        if folder is None:
            return None
        if folder == "/":
            return f"/{name}"
        return f"{folder}/{name}"

    def resolved_path(self, arguments: CallArguments, *, follow: bool) -> str | None:
        """Return the file that the arguments name, or None. `follow` concerns a link in the last place."""
        asked = self.asked_path(arguments)
        if asked is None:
            return None
        if not arguments.name:  # A descriptor is the file itself.
            follow = False
        return self.resolver.resolve(asked, self.task, follow=follow)

    def require_unused_argument(self) -> None:
        """Raise TraceError over an argument that strace could not read, unless the kernel did not use it."""
        if self.result not in _NEVER_LOOKED:
            raise hidden_call()

    def emit(self, op: Op, path: str, target: str = "") -> None:
        """Record an event with this call's process and result."""
        self.events.append(Event(op, self.task.process.pid, self.result, path, target))

    def emit_access(self, op: Op, path: str, asked: str) -> None:
        """Record a use of `path`, with the spelling that was asked for as its target if that differs."""
        target = ""
        if asked != path:
            asked = tidy(asked)
            if asked != path:
                target = asked
        # This is `emit` without two calls, its own and Event's constructor, since most lines end here.
        fields = (op, self.task.process.pid, self.result, path, target)
        self.events.append(tuple.__new__(Event, fields + _DEFAULTS_AFTER_TARGET))

    def _path_without_name(self, arguments: CallArguments) -> str | None:
        """Return the descriptor's own path, for a call whose name is absent, empty or unreadable."""
        if arguments.pointer not in ("", "NULL"):
            self.require_unused_argument()
            return None
        if self.result == "EFAULT" or not arguments.descriptor:
            return None
        if self.result == "ENOENT" and not arguments.descriptor.isdigit():
            return None  # The kernel refused the empty name, and did not take it for the working folder.
        return self._descriptor_path(arguments)

    def _descriptor_path(self, arguments: CallArguments) -> str | None:
        """Return where the call's descriptor leads, or the working folder if it has none. None for a bad one."""
        if arguments.descriptor in ("", "AT_FDCWD"):
            return self._working_folder(arguments.annotation)
        path = self.task.files.get(arguments.descriptor)
        if arguments.annotation:
            path = annotated_path(arguments.annotation, path)
        elif self.result == "EBADF":
            return None
        return path or f"/proc/self/fd/{arguments.descriptor}"

    def _working_folder(self, annotation: str) -> str:
        """Return the task's working folder, after correcting it by the kernel's annotation if there is one."""
        cwd = self.task.cwd
        if annotation and annotation != cwd.path:
            cwd.path = annotated_path(annotation, cwd.path) or cwd.path
        return cwd.path


def tidy(path: str) -> str:
    """Return `path` without `.` and doubled slashes. `..` stays: what it means depends on the links before it."""
    if "/./" in path or "//" in path or path.endswith(("/", "/.")):
        names = [name for name in path.split("/") if name not in ("", ".")]
        return "/" + "/".join(names)
    return path
