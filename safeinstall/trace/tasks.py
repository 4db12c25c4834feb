"""What the kernel remembers about each traced task, rebuilt from the trace."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from safeinstall.files import is_within

# close() is not traced, so only reuse of a number or this limit ends an entry.
MAX_DESCRIPTORS = 1024


class PathMove(NamedTuple):
    """One rename. An exchange is two that happen at once."""

    old: str
    new: str


@dataclass(slots=True)
class TracedProcess:
    """What the threads of one process share."""

    pid: int
    parent: int = 0  # 0 for the first process, as in an Event.
    program: str | None = None


@dataclass(slots=True, eq=False)
class WorkingFolder:
    """A task's current folder. It is an object because tasks made with CLONE_FS share one."""

    path: str


@dataclass(slots=True, eq=False)
class Task:
    """A thread. The first thread of a process has the process's id."""

    tid: int
    process: TracedProcess
    cwd: WorkingFolder
    # All live tasks by id, this one included: /proc leads from any of them to any other.
    peers: Mapping[int, "Task"] = field(default_factory=dict, repr=False)
    files: dict[str, str] = field(default_factory=dict)  # Each descriptor's number, as text, and its path.

    def clone(self, tid: int, flags: Collection[str]) -> Self:
        """Return the task that this one made by a fork or clone. `flags` holds names such as CLONE_FS."""
        if "CLONE_THREAD" in flags:
            process = self.process
        elif "CLONE_PARENT" in flags:
            process = TracedProcess(tid, self.process.parent, self.process.program)
        else:
            process = TracedProcess(tid, self.process.pid, self.process.program)
        child = type(self)(tid, process, self.cwd, self.peers, self.files)
        if "CLONE_FS" not in flags:
            child.cwd = WorkingFolder(self.cwd.path)
        if "CLONE_FILES" not in flags:
            child.files = dict(self.files)
        return child

    def note_descriptor(self, descriptor: str, path: str | None) -> None:
        """Note where a descriptor leads. None stands for a pipe, a socket or the unknown."""
        files = self.files
        files.pop(descriptor, None)
        if not path:
            return
        files[descriptor] = path
        if len(files) > MAX_DESCRIPTORS:
            oldest = next(iter(files))
            del files[oldest]

    def follow_moves(self, moves: Sequence[PathMove]) -> None:
        """Update the working folders and descriptors of every task, which stay with a file that is renamed."""
        # What several tasks share must move only once, or an exchange would be undone.
        folders = set()
        file_tables = {}
        for task in self.peers.values():
            folders.add(task.cwd)
            file_tables[id(task.files)] = task.files

        for folder in folders:
            folder.path = _path_after(moves, folder.path)
        sources = tuple(move.old for move in moves)
        for files in file_tables.values():
            for descriptor, path in files.items():
                if path.startswith(sources):
                    files[descriptor] = _path_after(moves, path)


def _path_after(moves: Sequence[PathMove], path: str) -> str:
    """Return where the file that was at `path` lies after these renames."""
    for move in moves:
        if is_within(path, move.old):
            return move.new + path.removeprefix(move.old)
    return path
