"""A trace of any length, boiled down to what fits on a few screens."""

import os
import shlex
from collections import Counter
from dataclasses import dataclass, field
from typing import Generic, Literal, NamedTuple, TypeVar

from safeinstall.core.access.nested import NESTED_PORT
from safeinstall.files import is_within
from safeinstall.report.terminal import clipped
from safeinstall.trace.events import Event

AREAS = ("own folder", "project", "home", "tmp", "system")
MOST_NAMES = 3

_FOLDER_PREFIXES = {"own folder": "./", "project": "./", "home": "~/", "tmp": "/tmp/", "system": ""}
_FILE_VERBS = {
    "read": "read",
    "list": "read",
    "write": "wrote",
    "create": "wrote",
    "mkdir": "wrote",
    "rename": "wrote",
    "link": "wrote",
    "symlink": "wrote",
    "chmod": "wrote",
    "delete": "deleted",
}
_NETWORK_VERBS = {"lookup": "look up", "relay": "exchange with", "connect": "connect to", "listen": "listen on"}
_DENIED = ("EACCES", "EPERM", "EROFS")
_ABSENT = ("ENOENT", "ENOTDIR")
_MOST_ALIKE = 2  # Different command lines of one program under one parent, before the rest fold into one.
_MOST_GROUPS = 150
_MOST_DEPTH = 16
_MOST_MARKS = 6
_MOST_KEYS = 200
_MOST_PIDS = 100_000

Key = TypeVar("Key")
FileFailure = Literal["DENIED", "absent", "failed"]


class CommandKey(NamedTuple):
    """What sibling processes must have in common to be shown as one."""

    program: str
    command: str | None  # None stands for all the program's command lines that are not shown by themselves.


@dataclass(slots=True)
class CommandRuns:
    """Sibling processes that ran the same command, and what they started."""

    command: str
    depth: int = 0
    runs: int = 0
    marks: list[str] = field(default_factory=list)  # Such as "exit 1", without repeats.
    children: dict[CommandKey, "CommandRuns"] = field(default_factory=dict)

    def mark(self, text: str) -> None:
        if text not in self.marks and len(self.marks) < _MOST_MARKS:
            self.marks.append(text)


class FileUse(NamedTuple):
    """One kind of file access, such as a denied write in the home folder."""

    area: str
    verb: str
    failure: FileFailure | None


class NetworkUse(NamedTuple):
    """One kind of network call to one address, with one result."""

    op: str
    text: str


@dataclass(slots=True)
class UseCount:
    """How often a folder or an address was used in one way."""

    count: int = 0
    sent: int = 0
    received: int = 0
    names: list[str] = field(default_factory=list)  # Of the first files, and one more than is shown.

    def add_name(self, name: str) -> None:
        if len(self.names) <= MOST_NAMES and name not in self.names:
            self.names.append(name)


class UseCounts(Generic[Key]):
    """A count for each of a limited number of keys. Further keys only add to the total."""

    def __init__(self) -> None:
        self.by_key: dict[Key, UseCount] = {}
        self.total = 0

    def add(self, key: Key) -> UseCount:
        """Count one use, and return the key's record. Past the limit, that is one which is not kept."""
        self.total += 1
        use = self.by_key.get(key)
        if use is None:
            use = UseCount()
            if len(self.by_key) < _MOST_KEYS:
                self.by_key[key] = use
        use.count += 1
        return use


class Digest:
    """The processes, files and addresses of one script that ran in `folder`, in bounded memory."""

    def __init__(self, *, folder: str, project: str, home: str) -> None:
        self.root = CommandRuns("")
        self.files: dict[FileUse, UseCounts[str]] = {}  # The inner keys are folders.
        self.network: UseCounts[NetworkUse] = UseCounts()
        self.missing_programs: dict[str, bool] = {}  # False once one of that name was found.
        self.counts: Counter[str] = Counter()  # What is only counted.
        self._area_roots = {"own folder": folder, "project": project, "home": home, "tmp": "/tmp"}
        self._groups_by_pid: dict[int, CommandRuns] = {}  # Of live processes.
        self._group_count = 0

    def add(self, event: Event) -> None:
        """Take in the trace's next event."""
        if event.op == "stat":
            self.counts["stat"] += 1
        elif event.op in _FILE_VERBS:
            self._add_file_call(event, event.path)
            if event.op == "rename":
                self._add_file_call(event, event.target)
        elif event.op in _NETWORK_VERBS:
            self._add_network_call(event)
        else:
            self._add_process_event(event)

    def _add_process_event(self, event: Event) -> None:
        group = self._group_of(event.pid)
        if event.op == "spawn":
            self._assign(event.pid, self._group_of(event.parent))
        elif event.op == "exec":
            self._add_exec(event, parent=group)
        elif event.op == "exit":
            self._groups_by_pid.pop(event.pid, None)
            if event.result != "ok":
                group.mark(f"exit {event.result}")
        elif event.op == "detach":
            group.mark("detached")
        else:
            group.mark(f"DENIED system call {event.target}")

    def _group_of(self, pid: int) -> CommandRuns:
        return self._groups_by_pid.get(pid, self.root)

    def _assign(self, pid: int, group: CommandRuns) -> None:
        if pid in self._groups_by_pid or len(self._groups_by_pid) < _MOST_PIDS:
            self._groups_by_pid[pid] = group

    def _add_exec(self, event: Event, parent: CommandRuns) -> None:
        program = os.path.basename(event.target or event.path)
        is_absent = event.result in _ABSENT
        self._note_search(program, is_absent=is_absent)
        if is_absent:
            return
        group = self._child_group(parent, program, _command_line(program, event))
        if group is None:
            self.counts["program run not shown"] += 1
            return
        group.runs += 1
        if event.result == "ok":
            self._assign(event.pid, group)

    def _note_search(self, program: str, *, is_absent: bool) -> None:
        """Note whether a program was found. A search of PATH fails in several folders before it succeeds."""
        if program not in self.missing_programs:
            if len(self.missing_programs) < _MOST_KEYS:
                self.missing_programs[program] = is_absent
        elif not is_absent:
            self.missing_programs[program] = False

    def _child_group(self, parent: CommandRuns, program: str, command: str) -> CommandRuns | None:
        """Return the group under `parent` that a command belongs to, made if need be, or None if there is no room."""
        key = CommandKey(program, command)
        if key not in parent.children and _has_enough_of(parent, program):
            key = CommandKey(program, None)
            command = f"{program} ..."
        if key not in parent.children:
            if self._group_count >= _MOST_GROUPS or parent.depth >= _MOST_DEPTH:
                return None
            self._group_count += 1
            parent.children[key] = CommandRuns(command, parent.depth + 1)
        return parent.children[key]

    def _add_file_call(self, event: Event, path: str) -> None:
        area = self._area_of(path)
        use = FileUse(area, _FILE_VERBS[event.op], _file_failure(event.result, area, path))
        if use.failure == "failed":
            self.counts["failed file call"] += 1
            return
        if _is_routine(use, path):
            self.counts["system read"] += 1
            return
        if area != "system":
            path = path[len(self._area_roots[area]) + 1 :]
        folder, name = os.path.split(path)
        shown_folder = os.path.join(_FOLDER_PREFIXES[area] + folder, "")
        if use not in self.files:
            self.files[use] = UseCounts()
        self.files[use].add(shown_folder).add_name(name or ".")

    def _area_of(self, path: str) -> str:
        for area, root in self._area_roots.items():
            if root and is_within(path, root):
                return area
        return "system"

    def _add_network_call(self, event: Event) -> None:
        if _is_call_to_resolver(event):
            self.counts["call to the resolver"] += 1  # The look-up itself has a line of its own.
            return
        text = f"{_NETWORK_VERBS[event.op]} {clipped(_address(event), 150)}"
        if event.result == "denied":
            text += " [DENIED]"
        elif event.op == "connect" and (event.host, event.port) == ("127.0.0.1", NESTED_PORT):
            text += ", where safeinstall takes the requests for nested installs"
        elif event.result not in ("ok", "EINPROGRESS"):
            text += f" [{event.result}]"
        use = self.network.add(NetworkUse(event.op, text))
        use.sent += event.sent
        use.received += event.received


def _command_line(program: str, event: Event) -> str:
    """Return an exec as it is shown. It starts with the program's name, since argv[0] is whatever the caller likes."""
    command = clipped(shlex.join([program, *event.args[1:]]), 300)
    if event.result == "ok":
        return command
    if event.result in _DENIED:
        return f"{command} [DENIED {event.result}]"
    return f"{command} [failed]"


def _has_enough_of(parent: CommandRuns, program: str) -> bool:
    """Whether `parent` shows so many command lines of `program` that further ones fold into one."""
    most = 1 if parent.runs > 1 else _MOST_ALIKE
    programs = [key.program for key in parent.children]
    return programs.count(program) >= most


def _file_failure(result: str, area: str, path: str) -> FileFailure | None:
    """Return how a file call failed, or None if it did not."""
    if result == "ok":
        return None
    if result in _DENIED:
        return "DENIED"
    # In the sandbox, a hidden file is an absent one: outside its own places, that is worth seeing.
    if result in _ABSENT:
        if area == "home":
            return "absent"
        if area == "project" and "/node_modules/" not in path:
            return "absent"
    return "failed"


def _is_routine(use: FileUse, path: str) -> bool:
    """Whether it is what every program does: reading the system's files, or using a device."""
    if use.area != "system" or use.failure is not None:
        return False
    return use.verb == "read" or path.startswith("/dev/")


def _is_call_to_resolver(event: Event) -> bool:
    if event.op != "connect":
        return False
    return "/nscd/" in event.path or (event.host, event.port) == ("127.0.0.1", 53)


def _address(event: Event) -> str:
    if event.path:
        return f"socket {event.path}"
    host = f"[{event.host}]" if ":" in event.host else event.host
    if event.port:
        return f"{host}:{event.port}"
    return host
