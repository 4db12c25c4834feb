"""What the kernel remembers about each traced task, rebuilt from the trace."""

from dataclasses import dataclass, field

from safeinstall.files import is_within

# close() is not traced, so only reuse of a number or this limit ends an entry.
MAX_DESCRIPTORS = 1024


@dataclass(slots=True)
class Process:
    pid: int
    parent: int = 0
    program: str = ""


@dataclass(slots=True)
class WorkingFolder:
    """A box, because tasks made with CLONE_FS share one."""

    path: str


@dataclass(slots=True, eq=False)
class Task:
    """A thread. The first thread of a process has the process's id."""

    tid: int
    process: Process
    cwd: WorkingFolder
    # All live tasks by id, this one included: /proc leads from any of them to any other.
    peers: dict[int, "Task"] = field(default_factory=dict, repr=False)
    files: dict[str, str] = field(default_factory=dict)  # Descriptor, as written, to path.
    unfinished: str = ""  # The first half of a call whose second half is still to come.
    early_child: int = 0  # That call is a clone, and this child of it has already appeared.
    last_clone: tuple[str, int] | None = None  # The call and its result, if its latest line ended a clone.
    heard: bool = False  # It has had a line of its own.
    doubtful: bool = False  # Only a dying parent spoke of it, so it may not exist.
    exec_reported: bool = False  # Its exec is known to have succeeded, though the result is still to come.

    def clone(self, tid: int, call: str) -> "Task":
        """The task that `call`, the text of a fork or clone by this one, made."""
        process = self.process
        if "CLONE_THREAD" not in call:
            sibling = "CLONE_PARENT" in call.replace("CLONE_PARENT_SETTID", "")
            process = Process(tid, process.parent if sibling else process.pid, process.program)
        cwd = self.cwd if "CLONE_FS" in call else WorkingFolder(self.cwd.path)
        files = self.files if "CLONE_FILES" in call else dict(self.files)
        return Task(tid, process, cwd, self.peers, files)

    def opened(self, descriptor: str, path: str | None) -> None:
        """Note where a descriptor leads. None stands for a pipe, a socket or the unknown."""
        files = self.files
        files.pop(descriptor, None)
        if path:
            files[descriptor] = path
            if len(files) > MAX_DESCRIPTORS:
                del files[next(iter(files))]

    def follow_moves(self, moves: list[tuple[str, str]]) -> None:
        """Working folders and descriptors stay with a file that is renamed, in every task."""

        def moved(path: str) -> str:
            return next((new + path[len(old) :] for old, new in moves if is_within(path, old)), path)

        sources = tuple(old for old, _ in moves)
        tasks = self.peers.values()
        for cwd in {id(task.cwd): task.cwd for task in tasks}.values():
            cwd.path = moved(cwd.path)
        for files in {id(task.files): task.files for task in tasks}.values():
            files.update({number: moved(path) for number, path in files.items() if path.startswith(sources)})
