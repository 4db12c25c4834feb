"""Measure what a sandbox uses, from outside, through its own /proc and the folders that it can write."""

import contextlib
import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from safeinstall.core.disk import refuse_if_full
from safeinstall.core.tree import BLOCK_SIZE, MOST_ENTRIES, MOST_LEVELS, disk_cost, too_deep, too_many
from safeinstall.files import is_within
from safeinstall.policy.model import Limits

_INTERVAL = 0.1  # Seconds between looks at /proc and at the free space.
_SLICE = 0.01  # The longest that one step of a walk may hold up the trace.
_STILL_STATES = (b"t", b"T", b"Z", b"X")  # Stopped for the tracer, stopped by a signal, or ended.
_RESIDENT_FIELDS = (b"RssAnon", b"RssShmem", b"VmSwap")
_PROPORTIONAL_FIELDS = (b"Pss_Anon", b"Pss_Shmem", b"SwapPss")


class ProcessUsage(NamedTuple):
    """What the processes of a sandbox hold together."""

    tasks: int
    memory: int  # In bytes.


class _ProcessStatus(NamedTuple):
    """A process's folder in /proc, and the numbers in its `status` file."""

    folder: str
    numbers: dict[bytes, int]


class _Task(NamedTuple):
    """One thread."""

    state: bytes  # The kernel's letter for it.
    is_traced: bool


class SandboxProcesses:
    """The processes of one sandbox. Any of them may vanish between two reads."""

    def __init__(self, proc_fd: int) -> None:
        self._proc_fd = proc_fd
        self._proc = f"/proc/self/fd/{proc_fd}"

    def pids(self) -> list[str]:
        """Return every pid but the launcher's."""
        return [name for name in _names_in(self._proc) if name.isdigit() and name != "1"]

    def root(self) -> str:
        """Return a path to the sandbox's own `/`. The host follows a link there as if it were one of its own."""
        return f"/proc/{os.getpid()}/fd/{self._proc_fd}/1/root"

    def gone(self) -> bool:
        """Return whether none is left, the launcher included. It is the last to go."""
        return not os.path.exists(f"{self._proc}/1")

    def is_command_stopped(self) -> bool:
        """Return whether every thread that is traced has stopped or ended."""
        return all(task.state in _STILL_STATES for task in self._tasks() if task.is_traced)

    def is_tracer_stopped(self) -> bool:
        """Return whether the same holds for every other thread, bar the launcher's."""
        return all(task.state in _STILL_STATES for task in self._tasks() if not task.is_traced)

    def _tasks(self) -> Iterator[_Task]:
        for pid in self.pids():
            for thread in _names_in(f"{self._proc}/{pid}/task"):
                fields = _read_fields(f"{self._proc}/{pid}/task/{thread}/status")
                if fields:
                    yield _Task(fields[b"State"], is_traced=fields[b"TracerPid"] != b"0")

    def usage(self, memory_limit: int) -> ProcessUsage:
        """Return the tasks and memory in use. Below `memory_limit`, the memory may be overstated."""
        tasks = 0
        resident = {}
        for process in self._statuses():
            tasks += process.numbers.get(b"Threads", 0)
            resident[process.folder] = _total_bytes(process.numbers, _RESIDENT_FIELDS)
        memory = sum(resident.values())
        if memory <= memory_limit:
            return ProcessUsage(tasks, memory)

        # That counted a page once for each process that shares it. The exact figure is slow to get.
        memory = 0
        for folder, overstated in resident.items():
            exact = _total_bytes(_read_numbers(f"{folder}/smaps_rollup"), _PROPORTIONAL_FIELDS)
            memory += exact or overstated
        return ProcessUsage(tasks, memory)

    def unlinked_bytes(self) -> int:
        """Return the size of the files that are deleted but still open."""
        sizes = {}
        for process in self._statuses():
            for fd in _names_in(f"{process.folder}/fd"):
                try:
                    status = os.stat(f"{process.folder}/fd/{fd}")
                except OSError:
                    continue
                if stat.S_ISREG(status.st_mode) and status.st_nlink == 0:
                    sizes[status.st_dev, status.st_ino] = status.st_blocks * BLOCK_SIZE
        return sum(sizes.values())

    def _statuses(self) -> Iterator[_ProcessStatus]:
        for pid in self.pids():
            yield _process_status(f"{self._proc}/{pid}")


def _process_status(folder: str) -> _ProcessStatus:
    """Return the status of the process at `folder`, or of one of its threads if only they show its memory."""
    numbers = _read_numbers(f"{folder}/status")
    if b"RssAnon" in numbers:
        return _ProcessStatus(folder, numbers)
    threads = _names_in(f"{folder}/task")  # The main thread has exited.
    if not threads:
        return _ProcessStatus(folder, numbers)
    thread_folder = f"{folder}/task/{threads[-1]}"
    return _ProcessStatus(thread_folder, _read_numbers(f"{thread_folder}/status"))


def _names_in(folder: str) -> list[str]:
    """Return the names in a folder, or none if it has gone."""
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _read_fields(path: str) -> dict[bytes, bytes]:
    """Return the first word of each value in a file of lines like `RssAnon: 120 kB`, or none if it has gone."""
    try:
        with open(path, "rb") as file:
            lines = file.readlines()
    except OSError:
        return {}
    fields = {}
    for line in lines:
        words = line.split()
        if len(words) > 1:
            fields[words[0].rstrip(b":")] = words[1]
    return fields


def _read_numbers(path: str) -> dict[bytes, int]:
    return {name: int(value) for name, value in _read_fields(path).items() if value.isdigit()}


def _total_bytes(kilobytes: dict[bytes, int], names: Iterable[bytes]) -> int:
    return 1024 * sum(kilobytes.get(name, 0) for name in names)


class DiskMeter:
    """The growth of some folders. Walking is exact but slow; free space is quick but others change it too.

    `known_sizes` spare it the first and the last walk of a folder.
    """

    def __init__(self, folders: Iterable[Path], known_sizes: Mapping[Path, Callable[[], int | None]]) -> None:
        self._known_sizes = known_sizes
        self._folders = _outermost(folders)
        self._folder_by_volume = {os.stat(folder).st_dev: folder for folder in self._folders}
        self._free_at_start = self._free_bytes()
        self._free_at_last_walk = self._free_at_start
        self._walk_under_way: Iterator[None] | None = None
        self._next_walk_due = 0.0
        # As of the last finished walk.
        self._size = 0
        self._unreadable_folders = 0

        self._walk_at_once()
        self._size_at_start = self._size
        self._unreadable_at_start = self._unreadable_folders

    @property
    def walking(self) -> bool:
        return self._walk_under_way is not None

    def growth(self) -> int:
        """Return the growth in bytes, as of the last finished walk."""
        growth = self._size - self._size_at_start
        if self._unreadable_folders > self._unreadable_at_start:  # Closing a folder to us must not hide its size.
            return max(growth, self._free_at_start - self._free_bytes())
        return growth

    def final_growth(self) -> int:
        """Walk the folders once more, and return their growth. Raise if the disk is full."""
        refuse_if_full(self._folder_by_volume.values())
        self._walk_at_once()
        return self.growth()

    def worth_a_walk(self, headroom: int) -> bool:
        """Return whether a walk is due, or the free space has dropped by more than `headroom` since the last."""
        if time.monotonic() >= self._next_walk_due:
            return True
        return self._free_at_last_walk - self._free_bytes() > headroom

    def walk_a_little(self) -> None:
        """Start a walk or carry on with it, for a moment."""
        if self._walk_under_way is None:
            self._walk_under_way = self._walk({})
        deadline = time.monotonic() + _SLICE
        for _ in self._walk_under_way:
            if time.monotonic() > deadline:
                return
        self._walk_under_way = None

    def _walk_at_once(self) -> None:
        known = {}
        for folder, known_size in self._known_sizes.items():
            size = known_size()
            if size is not None and str(folder) in self._folders:
                known[str(folder)] = size
        for _ in self._walk(known):
            pass

    def _walk(self, known: Mapping[str, int]) -> Iterator[None]:
        """Measure the other folders, pausing after each entry. The figures change only when it has finished.

        Raises TreeTooLarge as `tree.walk` does, which this cannot use: it must go on past a folder that is closed.
        """
        started = time.monotonic()
        self._free_at_last_walk = self._free_bytes()
        size = sum(known.values())
        unreadable = 0
        counts = dict.fromkeys(self._folders, 0)
        pending = [(top, top, 0) for top in self._folders if top not in known]
        while pending:
            top, folder, level = pending.pop()
            if level > MOST_LEVELS:
                raise too_deep(folder)
            try:
                with os.scandir(folder) as entries:
                    for entry in entries:
                        counts[top] += 1
                        if counts[top] > MOST_ENTRIES:
                            raise too_many(top)
                        with contextlib.suppress(FileNotFoundError):
                            status = entry.stat(follow_symlinks=False)
                            size += disk_cost(status)
                            if stat.S_ISDIR(status.st_mode):
                                pending.append((top, entry.path, level + 1))
                        yield
            except (FileNotFoundError, NotADirectoryError):
                pass
            except OSError:
                unreadable += 1
        self._size = size
        self._unreadable_folders = unreadable
        now = time.monotonic()
        self._next_walk_due = now + max(1.0, 20 * (now - started))  # Walking takes a twentieth of the time at most.

    def _free_bytes(self) -> int:
        free = 0
        for folder in self._folder_by_volume.values():
            with contextlib.suppress(OSError):
                status = os.statvfs(folder)
                free += status.f_bfree * status.f_frsize
        return free


def _outermost(folders: Iterable[Path]) -> list[str]:
    """Return the real path of each existing folder that lies in none of the others."""
    paths = {os.path.realpath(folder) for folder in folders if folder.is_dir()}
    outermost = []
    for path in paths:
        if not any(is_within(path, other) for other in paths - {path}):
            outermost.append(path)
    return outermost


class UsageMeter:
    """Checks the limits that only polling can: processes, memory and disk."""

    def __init__(self, limits: Limits, processes: SandboxProcesses, disk: DiskMeter, tracer_tasks: int) -> None:
        self._limits = limits
        self._processes = processes
        self._disk = disk
        self._tracer_tasks = tracer_tasks
        self._unlinked_bytes = 0
        self._next_look_due = time.monotonic() + _INTERVAL

    def limit_met(self) -> str | None:
        """Return the name of a limit that has been met, if any. This is cheap enough to call at any rate."""
        if self._disk.walking:
            self._disk.walk_a_little()
        started = time.monotonic()
        if started < self._next_look_due:
            return None

        usage = self._processes.usage(self._limits.memory)
        if usage.tasks - self._tracer_tasks > self._limits.processes:
            return "processes"
        if usage.memory > self._limits.memory:
            return "memory"
        self._unlinked_bytes = self._processes.unlinked_bytes()
        # Looking takes a quarter of the time at most.
        self._next_look_due = started + max(_INTERVAL, 4 * (time.monotonic() - started))

        if not self._disk.walking and self._disk.worth_a_walk(self._disk_headroom()):
            self._disk.walk_a_little()
        if self._disk_headroom() < 0:
            return "disk"
        return None

    def _disk_headroom(self) -> int:
        return self._limits.disk - self._disk.growth() - self._unlinked_bytes
