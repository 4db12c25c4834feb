"""Which task made which.

strace names a child when its parent's clone returns. But the child may have lines of its own before that,
and a parent that is killed inside the call never returns from it, or shows a false result.
"""

import re
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from safeinstall.trace.events import Event
from safeinstall.trace.tasks import Task, TracedProcess, WorkingFolder

CLONE_CALLS = ("clone", "clone3", "fork", "vfork")

_CLONE_STARTS = tuple(f"{name}(" for name in CLONE_CALLS)
_CLONE_FLAG = re.compile(r"CLONE_\w+")
# How a clone ends if its task lives to see it: with a child, an error or a restart.
_CLONE_RETURN = re.compile(r" = (?:[1-9]\d*$|-1 E|\? ERESTART)")


class CloneCall(NamedTuple):
    """A fork or clone, as strace showed it."""

    parent: "StraceTask"
    text: str  # It holds the flags.
    child: int | None = None  # The id that it returned.


@dataclass(slots=True, eq=False)
class StraceTask(Task):
    """A task, and where we stand in reading its lines."""

    unfinished: str | None = None  # The first half of a call whose second half is still to come.
    early_child: int | None = None  # That call is a clone, and this child of it has already appeared.
    last_clone: CloneCall | None = None  # Set if its latest line ended a clone.
    heard: bool = False  # It has had a line of its own.
    doubtful: bool = False  # Only a dying parent spoke of it, so it may not exist.
    exec_reported: bool = False  # Its exec is known to have succeeded, though the result is still to come.


class TaskFamily:
    """The live tasks of one trace. It adds a `spawn` to `events` for each new process."""

    def __init__(self, cwd: str, events: list[Event]) -> None:
        self.tasks: dict[int, StraceTask] = {}
        self.first_pid: int | None = None
        self._first_cwd = cwd
        self._events = events
        # Clones that never returned, because their task was killed. Each may yet turn out to have a child.
        self._cut_clones: deque[CloneCall] = deque(maxlen=1024)

    def count_alive(self) -> int:
        """Return how many tasks are sure to exist."""
        count = 0
        for task in self.tasks.values():
            if task.heard or not task.doubtful:
                count += 1
        return count

    def threads_of(self, process: TracedProcess) -> list[StraceTask]:
        return [task for task in self.tasks.values() if task.process is process]

    def note_clone(self, clone: CloneCall) -> None:
        """Take in a clone that has ended, and add its child unless that has appeared already.

        For a task that is killed inside a call, strace may show another task's result. So that is doubted.
        """
        parent = clone.parent
        returned = _CLONE_RETURN.search(clone.text) is not None
        early_child = parent.early_child
        parent.early_child = None
        if early_child and (clone.child == early_child or not returned):
            return
        names_a_known_task = clone.child in self.tasks and self.tasks[clone.child].heard
        if names_a_known_task or not returned:
            self._cut_clones.append(clone)
            return
        parent.last_clone = clone
        if clone.child:
            self._add_child(clone, clone.child)

    def remove(self, task: StraceTask, *, killed: bool) -> None:
        """Forget a task that has ended. If it may have been `killed` inside a clone, doubt that clone's result."""
        del self.tasks[task.tid]
        clone = task.last_clone
        if clone is None or not killed:
            return
        self._cut_clones.append(clone)
        if clone.child in self.tasks:
            self.tasks[clone.child].doubtful = True

    def replace_leader(self, leader: StraceTask, thread_id: int) -> StraceTask:
        """Give a thread the place, and the id, of its process's first thread, as an exec does. Return it."""
        thread = self.tasks.pop(thread_id)
        thread.tid = leader.tid
        self.tasks[leader.tid] = thread
        return thread

    def add_newcomer(self, tid: int, later_lines: Iterable[str]) -> StraceTask | None:
        """Add and return a task that has a line before any clone has named it.

        Return None if its parent cannot be told without more than `later_lines`.
        """
        if self.first_pid is None:
            return self._add_first(tid)
        suspects = self._clones_under_way()
        if len(suspects) == 1 and not self._cut_clones:
            _, only_suspect = suspects.popitem()
            return self._adopt(only_suspect, tid)

        # A suspect's next line tells whether it is the parent.
        undecided = dict(suspects)
        killed = None
        for line in later_lines:
            if not undecided:
                break
            speaker, text = line.split(None, 1)
            suspect = undecided.pop(int(speaker), None)
            if suspect is None:
                continue
            if text.endswith(f" = {tid}"):
                return self._adopt(suspect, tid)
            if not _CLONE_RETURN.search(text):
                killed = suspect
        if undecided:
            return None

        if killed:
            killed.parent.early_child = tid
            return self._add_orphan(killed, tid)
        return self._add_orphan(self._guess_clone(suspects.values()), tid)

    def _add_first(self, tid: int) -> StraceTask:
        task = StraceTask(tid, TracedProcess(tid), WorkingFolder(self._first_cwd), self.tasks)
        self.first_pid = tid
        self.tasks[tid] = task
        return task

    def _clones_under_way(self) -> dict[int, CloneCall]:
        """Return each clone that has begun and has no child yet, by its task's id."""
        clones = {}
        for task in self.tasks.values():
            if task.unfinished is None or task.early_child:
                continue
            if task.unfinished.startswith(_CLONE_STARTS):
                clones[task.tid] = CloneCall(task, task.unfinished)
        return clones

    def _guess_clone(self, under_way: Iterable[CloneCall]) -> CloneCall:
        """Return the likeliest origin of a task that no clone admits to. Raise LookupError if there is none."""
        if self._cut_clones:
            return self._cut_clones.pop()
        candidates = [task.last_clone for task in self.tasks.values() if task.last_clone]
        candidates.extend(under_way)
        return candidates[-1]

    def _adopt(self, clone: CloneCall, tid: int) -> StraceTask:
        """Add the child of a clone that is still under way."""
        clone.parent.early_child = tid
        return self._add_child(clone, tid)

    def _add_orphan(self, guess: CloneCall, tid: int) -> StraceTask:
        """Add a task whose parent is a guess. It counts as a process, so that it ends with its own exit line."""
        as_process = CloneCall(guess.parent, guess.text.replace("CLONE_THREAD", ""))
        return self._add_child(as_process, tid)

    def _add_child(self, clone: CloneCall, tid: int) -> StraceTask:
        child = clone.parent.clone(tid, _CLONE_FLAG.findall(clone.text))
        self.tasks[tid] = child
        if child.process is not clone.parent.process:
            self._events.append(Event("spawn", tid, parent=child.process.parent))
        return child
