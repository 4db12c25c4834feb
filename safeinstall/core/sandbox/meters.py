"""Measure what a sandbox uses, from outside, through its own /proc and the folders that it can write."""

import contextlib
import os
import stat
import time
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path

from safeinstall.files import is_within
from safeinstall.policy.model import Limits

_INTERVAL = 0.1  # Seconds between looks at /proc and at the free space.
_SLICE = 0.01  # The longest that one step of a walk may hold up the trace.
_LEAST_ENTRY = 1024  # An empty file costs an inode and a name.
_RESIDENT = (b"RssAnon", b"RssShmem", b"VmSwap")
_PROPORTIONAL = (b"Pss_Anon", b"Pss_Shmem", b"SwapPss")


class Processes:
    """The processes of one sandbox. Any of them may vanish between two reads."""

    def __init__(self, proc_fd: int) -> None:
        self._root = f"/proc/self/fd/{proc_fd}"

    def pids(self) -> list[str]:
        """All but the launcher's."""
        return [name for name in _names(self._root) if name.isdigit() and name != "1"]

    def gone(self) -> bool:
        """Whether none is left, the launcher included. It is the last to go."""
        return not os.path.exists(f"{self._root}/1")

    def usage(self, memory_limit: int) -> tuple[int, int]:
        """How many tasks there are, and how many bytes of memory they hold."""
        tasks = 0
        resident = {}
        for folder, status in self._live():
            tasks += status.get(b"Threads", 0)
            resident[folder] = _total(status, _RESIDENT)
        if sum(resident.values()) <= memory_limit:
            return tasks, sum(resident.values())
        # That counted a page once for each process that shares it. The exact figure is slow to get.
        exact = (_total(_fields(f"{folder}/smaps_rollup"), _PROPORTIONAL) or n for folder, n in resident.items())
        return tasks, sum(exact)

    def unlinked_bytes(self) -> int:
        """The size of the files that are deleted but still open."""
        sizes = {}
        for folder, _ in self._live():
            for fd in _names(f"{folder}/fd"):
                with contextlib.suppress(OSError):
                    status = os.stat(f"{folder}/fd/{fd}")
                    if stat.S_ISREG(status.st_mode) and status.st_nlink == 0:
                        sizes[status.st_dev, status.st_ino] = status.st_blocks * 512
        return sum(sizes.values())

    def _live(self) -> Iterator[tuple[str, dict[bytes, int]]]:
        for pid in self.pids():
            folder = f"{self._root}/{pid}"
            status = _fields(f"{folder}/status")
            if b"RssAnon" not in status and (threads := _names(f"{folder}/task")):
                # The main thread has exited, and only the others still show the memory.
                folder = f"{folder}/task/{threads[-1]}"
                status = _fields(f"{folder}/status")
            yield folder, status


def _names(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _fields(path: str) -> dict[bytes, int]:
    try:
        with open(path, "rb") as file:
            rows = [line.split() for line in file]
    except OSError:
        return {}
    return {row[0].rstrip(b":"): int(row[1]) for row in rows if len(row) > 1 and row[1].isdigit()}


def _total(kilobytes: dict[bytes, int], names: Iterable[bytes]) -> int:
    return 1024 * sum(kilobytes.get(name, 0) for name in names)


class Disk:
    """The growth of some folders. Walking is exact but slow; free space is quick but others change it too."""

    def __init__(self, folders: Iterable[Path]) -> None:
        paths = {os.path.realpath(folder) for folder in folders if folder.is_dir()}
        self._folders = [p for p in paths if not any(is_within(p, other) for other in paths - {p})]
        self._volumes = list({os.stat(folder).st_dev: folder for folder in self._folders}.values())
        self._free_at_start = self._free_at_walk = self._free()
        self._size = self._unreadable = 0
        self._walk: Iterator[None] | None = None
        self._due = 0.0
        self._walk_all()
        self._size_at_start, self._unreadable_at_start = self._size, self._unreadable

    def growth(self) -> int:
        """As of the last finished walk."""
        growth = self._size - self._size_at_start
        if self._unreadable > self._unreadable_at_start:  # Closing a folder to us must not hide its size.
            return max(growth, self._free_at_start - self._free())
        return growth

    def final_growth(self) -> int:
        self._walk_all()
        return self.growth()

    def worth_a_walk(self, headroom: int) -> bool:
        return time.monotonic() >= self._due or self._free_at_walk - self._free() > headroom

    @property
    def walking(self) -> bool:
        return self._walk is not None

    def step(self) -> None:
        """Start a walk or carry on with it, for a moment."""
        self._walk = self._walk or self._steps()
        deadline = time.monotonic() + _SLICE
        for _ in self._walk:
            if time.monotonic() > deadline:
                return
        self._walk = None

    def _walk_all(self) -> None:
        for _ in self._steps():
            pass

    def _steps(self) -> Generator[None, None, None]:
        started, self._free_at_walk = time.monotonic(), self._free()
        size = unreadable = 0
        pending = list(self._folders)
        while pending:
            try:
                with os.scandir(pending.pop()) as entries:
                    for entry in entries:
                        with contextlib.suppress(FileNotFoundError):
                            status = entry.stat(follow_symlinks=False)
                            is_folder = stat.S_ISDIR(status.st_mode)
                            names = 1 if is_folder else max(status.st_nlink, 1)
                            size += max(status.st_blocks * 512 // names, _LEAST_ENTRY)
                            if is_folder:
                                pending.append(entry.path)
                        yield
            except (FileNotFoundError, NotADirectoryError):
                pass
            except OSError:
                unreadable += 1
        self._size, self._unreadable = size, unreadable
        now = time.monotonic()
        self._due = now + max(1.0, 20 * (now - started))

    def _free(self) -> int:
        free = 0
        for volume in self._volumes:
            with contextlib.suppress(OSError):
                status = os.statvfs(volume)
                free += status.f_bfree * status.f_frsize
        return free


class Meter:
    """The limits that only polling can check."""

    def __init__(self, limits: Limits, processes: Processes, disk: Disk, supervisors: int) -> None:
        self._limits = limits
        self._processes = processes
        self._disk = disk
        self._supervisors = supervisors
        self._unlinked = 0
        self._due = time.monotonic() + _INTERVAL

    def exceeded(self) -> str:
        """The name of a limit that has been met, or "". Cheap enough to call at any rate."""
        limits, disk = self._limits, self._disk
        if disk.walking:
            disk.step()
        if (now := time.monotonic()) < self._due:
            return ""
        tasks, memory = self._processes.usage(limits.memory)
        if tasks - self._supervisors > limits.processes:
            return "processes"
        if memory > limits.memory:
            return "memory"
        self._unlinked = self._processes.unlinked_bytes()
        self._due = now + max(_INTERVAL, 4 * (time.monotonic() - now))
        if not disk.walking and disk.worth_a_walk(self._headroom()):
            disk.step()
        return "disk" if self._headroom() < 0 else ""

    def _headroom(self) -> int:
        return self._limits.disk - self._disk.growth() - self._unlinked
