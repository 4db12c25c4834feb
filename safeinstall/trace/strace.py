"""How to start strace, and how to read its output as events."""

import os
import re
from collections import deque
from itertools import islice

from safeinstall.errors import TraceError
from safeinstall.trace.calls import MEANINGS, Call
from safeinstall.trace.events import Event
from safeinstall.trace.paths import Resolver
from safeinstall.trace.syntax import split_result, unreadable
from safeinstall.trace.tasks import Process, Task, WorkingFolder

_CLONES = ("clone", "clone3", "fork", "vfork")
_CLONE_STARTS = tuple(f"{name}(" for name in _CLONES)
# strace stops a new thread at every call until its first traced one, and each thread makes this one first.
_FIRST_CALL = "set_robust_list"
_WITH_STRUCTURES = (
    "execve",
    "execveat",
    "clone3",
    "openat2",
    "connect",
    "bind",
    "getsockname",
    "sendto",
    "sendmsg",
    "sendmmsg",
)


def _call_set(*names: str) -> str:
    """`?` excuses a call that this CPU, or this version of strace, lacks."""
    return ",".join(f"?{name}" for name in names)


OPTIONS: tuple[str, ...] = (
    "-f",
    "--seccomp-bpf",
    "-y",
    "-q",
    "-a0",
    "-s4096",
    "--trace=" + _call_set(*MEANINGS, *_CLONES, _FIRST_CALL),
    "--verbose=" + _call_set(*_WITH_STRUCTURES),
    # Leaving out a signal also leaves out the exit line of a task that it kills. These kill nothing.
    "--signal=!SIGCHLD,SIGCONT,SIGURG,SIGWINCH",
)

MAX_LINE = 32 << 20  # The longest argument list that the kernel accepts fits, with every byte escaped.
MAX_WAITING = 50_000  # Lines held back until we know which task made a new one.

_UNFINISHED = " <unfinished ...>"
_PID_CHANGED = re.compile(r" <pid changed to \d+ \.\.\.>$")
# How a clone ends if its task lives to see it: with a child, an error or a restart.
_CLONE_RETURN = re.compile(r" = (?:[1-9]\d*$|-1 E|\? ERESTART)")
_EXIT = re.compile(r"\+\+\+ (?:exited with (\d+)|killed by (\w+)(?: \(core dumped\))?) \+\+\+")
_SUPERSEDED = re.compile(r"\+\+\+ superseded by execve in pid (\d+) \+\+\+")
_SIGNAL = re.compile(r"--- (?:stopped by )?\w+ (?:\{.*\} )?---")
_TRAP = re.compile(r"--- SIGSYS \{.*si_code=SYS_SECCOMP,.* si_syscall=(?:\w+ /\* )?(?:__NR_)?(\w+)")
_NAMELESS_CALL = re.compile(r"\?\?\?|syscall_(0x[0-9a-f]+|\d+)")
# fchmodat2, setxattrat, removexattrat, file_setattr: an older strace shows their numbers and no path.
_NEW_CALLS_THAT_WRITE = (452, 463, 466, 469)
# After an exec from a second thread, strace may take the new program's first traced call for the exec's
# return: it drops that call and shows its number as the result. We can do without these, which is how
# glibc starts (access, set_robust_list). 0 means that nothing was dropped.
_DISPENSABLE_CALLS = {"x86_64": (0, 21, 273), "aarch64": (0, 48, 99)}.get(os.uname().machine, (0,))
_EXEC_RETURN = re.compile(r"<\.\.\. execve(?:at)? resumed>.* = (?:\?.*|(\d+)|-1 \(errno (\d+)\))")


class Parser:
    """Reads the output of one `strace OPTIONS -o PIPE COMMAND`.

    strace must share the command's pid and mount namespaces. The first `skip_execs` programs of the first
    process are launchers: events begin with the exec that follows them.
    """

    def __init__(self, resolver: Resolver, *, cwd: str, skip_execs: int = 0) -> None:
        self.root_pid: int | None = None
        self.root_result: str | None = None
        self._cwd = cwd
        self._execs_to_start = skip_execs + 1
        self._call = Call(resolver)
        self._tasks: dict[int, Task] = {}
        self._partial = bytearray()
        self._waiting: list[str] = []
        # Clones that never returned, because their task was killed. Each may yet turn out to have a child.
        self._cut_clones: deque[tuple[Task, str]] = deque(maxlen=1024)
        self._trapped: set[int] = set()

    @property
    def tasks(self) -> int:
        """How many processes and threads are alive."""
        return sum(task.heard or not task.doubtful for task in self._tasks.values())

    def feed(self, data: bytes) -> list[Event]:
        """The events that these bytes complete."""
        whole, newline, rest = data.rpartition(b"\n")
        if len(self._partial) + (data.index(b"\n") if newline else len(data)) > MAX_LINE:
            raise unreadable("a line is too long")
        if not newline:
            self._partial += rest
            return []
        text = (self._partial + whole).decode("latin-1")
        self._partial = bytearray(rest)
        if not text.isascii():
            raise unreadable("it holds bytes that strace never writes")
        self._read_lines(self._waiting + text.split("\n"))
        events, self._call.events = self._call.events, []
        return self._without_launchers(events) if self._execs_to_start else events

    def close(self) -> None:
        """Raise TraceError unless the trace is complete."""
        if self._execs_to_start:
            problem = "The script never started"
        elif self._partial or self._waiting or self.tasks:
            problem = "The trace ended early"
        else:
            return
        raise TraceError(f"{problem}, so it cannot be judged.", "Retry; if this repeats, run `safeinstall doctor`.")

    def _without_launchers(self, events: list[Event]) -> list[Event]:
        for index, event in enumerate(events):
            if event.op == "exec" and event.result == "ok" and event.pid == self.root_pid:
                self._execs_to_start -= 1
                if not self._execs_to_start:
                    return events[index:]
        return []

    def _read_lines(self, lines: list[str]) -> None:
        self._waiting = []
        tasks = self._tasks
        for index, line in enumerate(lines):
            try:
                if len(line) > MAX_LINE:
                    raise ValueError("too long")
                tid, text = line.split(None, 1)
                task = tasks.get(int(tid)) or self._newcomer(int(tid), lines, index)
                if task is None:
                    self._waiting = lines[index:]
                    break
                task.heard = True
                if text[0] != "+":
                    task.last_clone = None
                if text[0] in "<+-" or text.endswith(" ...>") or task.unfinished:
                    self._read_fragment(task, text)
                else:
                    self._read_call(task, text)
            except (ValueError, LookupError) as error:
                raise unreadable(line) from error
        if len(self._waiting) > MAX_WAITING or sum(map(len, self._waiting)) > MAX_LINE:
            raise unreadable("a process has no known parent")

    def _read_call(self, task: Task, text: str) -> None:
        name, _, rest = text.partition("(")
        call = self._call
        arguments, call.result, call.value, call.annotation = split_result(rest)
        meaning = MEANINGS.get(name)
        if meaning:
            match = meaning.match(arguments)
            if match:
                call.task = task
                meaning.read(call, match.groups(""))
            else:
                raise ValueError("unexpected arguments")
        elif name in _CLONES:
            self._cloned(task, arguments, int(call.value or 0), returned=bool(_CLONE_RETURN.search(rest)))
        elif name != _FIRST_CALL:
            nameless = _NAMELESS_CALL.fullmatch(name)
            if not nameless or (int(nameless[1] or "0", 0) in _NEW_CALLS_THAT_WRITE and call.result != "ENOSYS"):
                raise ValueError("unknown call")

    def _cloned(self, parent: Task, call: str, tid: int, *, returned: bool) -> None:
        """For a task that is killed inside a call, strace may show another task's result. So doubt it."""
        early_child, parent.early_child = parent.early_child, 0
        if early_child and (tid == early_child or not returned):
            return
        if not returned or (tid in self._tasks and self._tasks[tid].heard):
            self._cut_clones.append((parent, call))
            return
        parent.last_clone = (call, tid)
        if tid:
            self._spawn(parent, call, tid)

    def _read_fragment(self, task: Task, text: str) -> None:
        """Any line that is not one whole call."""
        if task.exec_reported and (match := _EXEC_RETURN.fullmatch(text)):
            task.exec_reported = False
            if (int(match[1] or 0) or -int(match[2] or 0) % 2**64) not in _DISPENSABLE_CALLS:
                raise TraceError(
                    "strace lost a call after a thread started a program, so the script cannot be judged.",
                    "Skip the script with `safeinstall allow PACKAGE --skip`.",
                )
        elif text.startswith("<... "):
            name, resumed, rest = text[5:].partition(" resumed>")
            start, task.unfinished = task.unfinished, ""
            if not resumed or not start.startswith(f"{name}("):
                raise ValueError("resumes no call")
            self._read_call(task, start + rest)
        elif match := _EXIT.fullmatch(text):
            self._exit(task, match[2] or ("ok" if match[1] == "0" else match[1]))
        elif match := _SUPERSEDED.fullmatch(text):
            self._supersede(task, self._tasks.pop(int(match[1])))
        elif match := _TRAP.match(text):
            self._trapped.add(task.process.pid)
            self._call.events.append(Event("forbidden", task.process.pid, "EPERM", target=match[1]))
        elif _SIGNAL.fullmatch(text):
            pass
        elif task.unfinished:
            raise ValueError("a call began inside another")
        elif text.endswith(_UNFINISHED):
            task.unfinished = text.removesuffix(_UNFINISHED)
        elif match := _PID_CHANGED.search(text):
            task.unfinished = text[: match.start()]
        else:
            raise ValueError("unknown line")

    def _newcomer(self, tid: int, lines: list[str], index: int) -> Task | None:
        """The task behind a line that came before its parent's clone returned; None if we can't tell yet."""
        if self.root_pid is None:
            self.root_pid = tid
            self._tasks[tid] = Task(tid, Process(tid), WorkingFolder(self._cwd), self._tasks)
            return self._tasks[tid]
        suspects = {
            task.tid: task
            for task in self._tasks.values()
            if task.unfinished.startswith(_CLONE_STARTS) and not task.early_child
        }
        if len(suspects) == 1 and not self._cut_clones:
            return self._adopt(suspects.popitem()[1], tid)
        # A suspect's next line tells whether it is the parent.
        guesses = [(task, task.last_clone[0]) for task in self._tasks.values() if task.last_clone]
        guesses += [(task, task.unfinished) for task in suspects.values()]
        killed = None
        for line in islice(lines, index + 1, None):
            if not suspects:
                break
            speaker, text = line.split(None, 1)
            if suspect := suspects.pop(int(speaker), None):
                if text.endswith(f" = {tid}"):
                    return self._adopt(suspect, tid)
                if not _CLONE_RETURN.search(text):
                    killed = suspect
        if suspects:
            return None
        if killed:
            killed.early_child = tid
        parent, call = (killed, killed.unfinished) if killed else (self._cut_clones or guesses).pop()
        # This parent is a guess, so the orphan counts as a process: it then ends with its own exit line.
        return self._spawn(parent, call.replace("CLONE_THREAD", ""), tid)

    def _adopt(self, parent: Task, tid: int) -> Task:
        parent.early_child = tid
        return self._spawn(parent, parent.unfinished, tid)

    def _spawn(self, parent: Task, call: str, tid: int) -> Task:
        child = parent.clone(tid, call)
        self._tasks[tid] = child
        if child.process is not parent.process:
            self._call.events.append(Event("spawn", tid, parent=child.process.parent))
        return child

    def _cut_off(self, task: Task) -> None:
        """A call that never returned was still an attempt."""
        start, task.unfinished = task.unfinished, ""
        if start:
            self._read_call(task, f"{start}) = ?")

    def _supersede(self, leader: Task, thread: Task) -> None:
        """A thread that calls exec takes the place, and the id, of its process's first thread."""
        self._cut_off(leader)
        thread.tid = leader.tid
        self._tasks[leader.tid] = thread
        start, thread.unfinished = thread.unfinished, ""
        self._read_call(thread, f"{start}) = 0")
        thread.exec_reported = True

    def _exit(self, task: Task, result: str) -> None:
        self._cut_off(task)
        del self._tasks[task.tid]
        pid = task.process.pid
        if task.last_clone and (task.tid != pid or result.startswith("SIG")):
            call, tid = task.last_clone
            self._cut_clones.append((task, call))
            if tid in self._tasks:
                self._tasks[tid].doubtful = True
        if task.tid != pid:
            return
        # The first thread is reported last. A thread killed before strace first saw it has no line at all.
        for thread in [other for other in self._tasks.values() if other.process is task.process]:
            self._exit(thread, result)
        if result == "SIGSYS" and pid not in self._trapped:
            self._call.events.append(Event("forbidden", pid, "EPERM", target="unknown"))
        self._trapped.discard(pid)
        self._call.events.append(Event("exit", pid, result))
        if pid == self.root_pid and self.root_result is None:
            self.root_result = result
