"""Read strace's output as events. Each line is a task's id, and then a call, half of one, a signal or an exit."""

import os
import re
from itertools import islice

from safeinstall.errors import TraceError
from safeinstall.trace.events import Event
from safeinstall.trace.paths import PathResolver
from safeinstall.trace.strace.calls import MEANINGS
from safeinstall.trace.strace.current_call import CurrentCall
from safeinstall.trace.strace.family import CLONE_CALLS, CloneCall, StraceTask, TaskFamily
from safeinstall.trace.strace.syntax import CallArguments, signal_number, split_result
from safeinstall.trace.tracer import incomplete, unreadable

MAX_LINE = 32 << 20  # The longest argument list that the kernel accepts fits, with every byte escaped.
MAX_WAITING = 50_000  # Lines held back until we know which task made a new one.

# strace stops a new thread at every call until its first traced one, and each thread makes this one first.
FIRST_CALL_OF_A_THREAD = "set_robust_list"

_UNFINISHED = " <unfinished ...>"
# execve("/bin/true", ["true"], 0x7f00 /* 0 vars */ <pid changed to 7 ...>
_PID_CHANGED = re.compile(r" <pid changed to \d+ \.\.\.>$")
# +++ exited with 3 +++
# +++ killed by SIGSEGV (core dumped) +++
_EXIT = re.compile(r"\+\+\+ (?:exited with (?P<code>\d+)|killed by (?P<signal>\w+)(?: \(core dumped\))?) \+\+\+")
# +++ superseded by execve in pid 8 +++
_SUPERSEDED = re.compile(r"\+\+\+ superseded by execve in pid (?P<thread>\d+) \+\+\+")
# --- SIGTERM {si_signo=SIGTERM, si_code=SI_USER} ---
_SIGNAL = re.compile(r"--- (?:stopped by )?\w+ (?:\{.*\} )?---")
# --- SIGSYS {si_signo=SIGSYS, si_code=SYS_SECCOMP, si_call_addr=0x7f00, si_syscall=__NR_ptrace
_TRAP = re.compile(r"--- SIGSYS \{.*si_code=SYS_SECCOMP,.* si_syscall=(?:\w+ /\* )?(?:__NR_)?(?P<call>\w+)")
# ??? or syscall_0x1c4
_NAMELESS_CALL = re.compile(r"\?\?\?|syscall_(?P<number>0x[0-9a-f]+|\d+)")
# <... execve resumed>) = 21
_EXEC_RETURN = re.compile(r"<\.\.\. execve(?:at)? resumed>.* = (?:\?.*|(?P<value>\d+)|-1 \(errno (?P<errno>\d+)\))")

# fchmodat2, setxattrat, removexattrat, file_setattr: an older strace shows their numbers and no path.
_NEW_CALLS_THAT_WRITE = (452, 463, 466, 469)
# After an exec from a second thread, strace may take the new program's first traced call for the exec's
# return: it drops that call and shows its number as the result. We can do without these, which is how
# glibc starts (access, set_robust_list). 0 means that nothing was dropped.
_DISPENSABLE_CALLS = {"x86_64": (0, 21, 273), "aarch64": (0, 48, 99)}.get(os.uname().machine, (0,))


class StraceParser:
    """The TraceReader for the output of one strace.

    Below `_read_lines`, a ValueError or LookupError means that the line makes no sense.
    """

    def __init__(self, resolver: PathResolver, *, cwd: str, skip_execs: int = 0) -> None:
        self.return_code: int | None = None
        self._execs_before_events = skip_execs + 1
        self._events: list[Event] = []  # Those that `feed` has not yet returned.
        self._call = CurrentCall(resolver, self._events)
        self._family = TaskFamily(cwd, self._events)
        self._partial_line = bytearray()
        self._waiting_lines: list[str] = []
        self._trapped_pids: set[int] = set()  # Live processes that have had a `forbidden` event.

    @property
    def live_tasks(self) -> int:
        return self._family.count_alive()

    def feed(self, data: bytes) -> list[Event]:
        lines = self._complete_lines(data)
        if not lines:
            return []
        self._read_lines(self._waiting_lines + lines)
        events = self._events.copy()
        self._events.clear()
        if self._execs_before_events:
            return self._from_the_commands_exec(events)
        return events

    def close(self) -> None:
        if self._execs_before_events:
            raise incomplete("The script never started")
        if self._partial_line or self._waiting_lines or self.live_tasks:
            raise incomplete("The trace ended early")

    def _complete_lines(self, data: bytes) -> list[str]:
        """Return the lines that `data` completes, and keep what follows the last of them."""
        whole, newline, rest = data.rpartition(b"\n")
        if not newline:
            self._partial_line += rest
            _require_length_in_bounds(len(self._partial_line))
            return []
        text = (self._partial_line + whole).decode("latin-1")
        self._partial_line = bytearray(rest)
        lines = text.split("\n")
        if len(text) > MAX_LINE:
            _require_length_in_bounds(max(map(len, lines)))
        if not text.isascii() or "\0" in text:
            raise unreadable("it holds bytes that strace never writes")
        return lines

    def _from_the_commands_exec(self, events: list[Event]) -> list[Event]:
        """Return `events` without those of the programs that only prepare for the command."""
        for index, event in enumerate(events):
            if event.op != "exec" or event.pid != self._family.first_pid:
                continue
            if event.result == "ok":
                self._execs_before_events -= 1
                if not self._execs_before_events:
                    return events[index:]
        return []

    def _read_lines(self, lines: list[str]) -> None:
        """Read lines up to the first whose task has no known parent yet. That one and the rest wait."""
        self._waiting_lines = []
        tasks = self._family.tasks
        for index, line in enumerate(lines):
            try:
                tid, text = line.split(None, 1)
                task = tasks.get(int(tid))
                if task is None:
                    task = self._family.add_newcomer(int(tid), islice(lines, index + 1, None))
                    if task is None:
                        self._hold_back(lines[index:])
                        return
                task.heard = True
                first_character = text[0]
                if first_character != "+":  # It lived on, so the result of its last clone was real.
                    task.last_clone = None
                # `<` resumes a call, `+` ends a task, `-` is a signal, and ` ...>` breaks a call off.
                if first_character in "<+-" or text.endswith(" ...>") or task.unfinished:
                    self._read_other_line(task, text)
                else:
                    self._read_call(task, text)
            except (ValueError, LookupError) as error:
                raise unreadable(line) from error

    def _hold_back(self, lines: list[str]) -> None:
        """Keep lines to be read again with the next ones, up to a limit."""
        self._waiting_lines = lines
        if len(lines) > MAX_WAITING or sum(map(len, lines)) > MAX_LINE:
            raise unreadable("a process has no known parent")

    def _read_call(self, task: StraceTask, text: str) -> None:
        """Read one whole call: `NAME(ARGUMENTS) = RESULT`."""
        name, _, rest = text.partition("(")
        call = self._call
        arguments, call.result, call.value, call.annotation = split_result(rest)
        meaning = MEANINGS.get(name)
        if meaning:
            match = meaning.shape.match(arguments)
            if not match:
                raise ValueError("unexpected arguments")
            call.task = task
            # This is CallArguments(*groups) without the constructor's own call, which every line would pay for.
            meaning.read(call, tuple.__new__(CallArguments, match.groups("")))
        elif name in CLONE_CALLS:
            child = int(call.value) if call.value else None
            self._family.note_clone(CloneCall(task, text, child))
        elif name != FIRST_CALL_OF_A_THREAD:
            _require_harmless_call(name, call.result)

    def _read_other_line(self, task: StraceTask, text: str) -> None:
        """Read any line that is not one whole call."""
        if text.startswith("<... "):
            self._read_second_half(task, text)
        elif text.startswith("+++ "):
            self._read_ending(task, text)
        elif text.startswith("--- "):
            self._read_signal(task, text)
        else:
            self._read_first_half(task, text)

    def _read_first_half(self, task: StraceTask, text: str) -> None:
        """Keep the start of a call that another task's line has interrupted."""
        if task.unfinished:
            raise ValueError("a call began inside another")
        if text.endswith(_UNFINISHED):
            task.unfinished = text.removesuffix(_UNFINISHED)
            return
        pid_changed = _PID_CHANGED.search(text)
        if not pid_changed:
            raise ValueError("unknown line")
        task.unfinished = text[: pid_changed.start()]

    def _read_second_half(self, task: StraceTask, text: str) -> None:
        """Read `<... NAME resumed>REST`, which ends the task's unfinished call."""
        if task.exec_reported:
            exec_return = _EXEC_RETURN.fullmatch(text)
            if exec_return:
                task.exec_reported = False
                _require_no_lost_call(exec_return)
                return
        name, resumed, rest = text.removeprefix("<... ").partition(" resumed>")
        start = task.unfinished
        task.unfinished = None
        if not resumed or start is None:
            raise ValueError("resumes no call")
        if not start.startswith(f"{name}("):
            raise ValueError("resumes another call")
        self._read_call(task, start + rest)

    def _read_signal(self, task: StraceTask, text: str) -> None:
        """Record a call that the seccomp filter trapped. Other signals are no events."""
        trap = _TRAP.match(text)
        if trap:
            self._trapped_pids.add(task.process.pid)
            self._events.append(Event("forbidden", task.process.pid, "EPERM", target=trap["call"]))
        elif not _SIGNAL.fullmatch(text):
            raise ValueError("unknown line")

    def _read_ending(self, task: StraceTask, text: str) -> None:
        """Read the line by which a task exits, is killed, or gives way to another thread's exec."""
        superseded = _SUPERSEDED.fullmatch(text)
        if superseded:
            self._supersede(task, int(superseded["thread"]))
            return
        ending = _EXIT.fullmatch(text)
        if not ending:
            raise ValueError("unknown line")
        if task.tid != task.process.pid:
            self._end_task(task, killed=True)  # Another thread's exit kills it, and its line does not say so.
        elif ending["signal"]:
            self._end_process(task, ending["signal"], -signal_number(ending["signal"]))
        elif ending["code"] == "0":
            self._end_process(task, "ok", 0)
        else:
            self._end_process(task, ending["code"], int(ending["code"]))

    def _supersede(self, leader: StraceTask, thread_id: int) -> None:
        """Record the exec by which a thread has taken the place of its process's first thread."""
        self._cut_off_call(leader)
        thread = self._family.replace_leader(leader, thread_id)
        start = thread.unfinished
        thread.unfinished = None
        if start is None:
            raise ValueError("the thread was in no call")
        self._read_call(thread, f"{start}) = 0")
        thread.exec_reported = True

    def _end_process(self, leader: StraceTask, result: str, return_code: int) -> None:
        """Record the end of the process whose first thread is `leader`. `result` is that of its `exit` event."""
        pid = leader.process.pid
        self._end_task(leader, killed=return_code < 0)
        # The first thread is reported last. A thread killed before strace first saw it has no line at all.
        for thread in self._family.threads_of(leader.process):
            self._end_task(thread, killed=True)
        if result == "SIGSYS" and pid not in self._trapped_pids:
            self._events.append(Event("forbidden", pid, "EPERM", target="unknown"))
        self._trapped_pids.discard(pid)
        self._events.append(Event("exit", pid, result))
        if pid == self._family.first_pid and self.return_code is None:  # Its number may be used again.
            self.return_code = return_code

    def _end_task(self, task: StraceTask, *, killed: bool) -> None:
        self._cut_off_call(task)
        self._family.remove(task, killed=killed)

    def _cut_off_call(self, task: StraceTask) -> None:
        """Record the task's unfinished call, if it has one. A call that never returned was still an attempt."""
        start = task.unfinished
        task.unfinished = None
        if start:
            self._read_call(task, f"{start}) = ?")


def _require_length_in_bounds(line_length: int) -> None:
    if line_length > MAX_LINE:
        raise unreadable("a line is too long")


def _require_harmless_call(name: str, result: str) -> None:
    """Raise ValueError for a call that we did not ask for, unless strace has no name for it and it wrote nothing."""
    nameless = _NAMELESS_CALL.fullmatch(name)
    if not nameless:
        raise ValueError("unknown call")
    if nameless["number"] is None:
        return
    if int(nameless["number"], 0) in _NEW_CALLS_THAT_WRITE and result != "ENOSYS":
        raise ValueError("a write with no path")


def _require_no_lost_call(exec_return: re.Match[str]) -> None:
    """Raise TraceError if the result of an exec from a second thread shows that strace dropped a call that counts."""
    if exec_return["value"]:
        dropped_call = int(exec_return["value"])
    elif exec_return["errno"]:  # The same number, negated and written as unsigned.
        dropped_call = -int(exec_return["errno"]) % 2**64
    else:
        return
    if dropped_call not in _DISPENSABLE_CALLS:
        raise TraceError(
            "strace lost a call after a thread started a program, so the script cannot be judged.",
            "Skip the script with `safeinstall allow PACKAGE --skip`.",
        )
