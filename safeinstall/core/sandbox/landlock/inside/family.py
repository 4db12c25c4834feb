"""Telling a sandbox's processes from the machine's, where no namespace does. The host and the launcher both use it."""

from __future__ import annotations

import os


class Family:
    """The processes that descend from a launcher. Each is traced by its supervisor, or is that one."""

    def __init__(self, launcher: int) -> None:
        self._launcher = launcher
        # By a folder's name in /proc and its inode. A process that takes an old number gets a new inode.
        self._answers: dict[tuple[str, int], bool] = {}

    def pids(self) -> list[str]:
        """Return every pid but the launcher's."""
        answers = {}
        with os.scandir("/proc") as entries:
            for entry in entries:
                if entry.name.isdigit():
                    key = (entry.name, entry.inode())
                    answers[key] = self._answers[key] if key in self._answers else self._descends(int(entry.name))
        self._answers = answers
        return [name for (name, _), is_ours in answers.items() if is_ours]

    def _descends(self, pid: int) -> bool:
        above = _tracer_or_parent(pid)
        is_supervisor = above == self._launcher
        return is_supervisor or _tracer_or_parent(above) == self._launcher


def _tracer_or_parent(pid: int) -> int:
    """Return the process that traces this one, or else its parent. Return 0 if it has gone."""
    try:
        with open(f"/proc/{pid}/status", "rb", buffering=0) as file:
            status = file.read()
    except OSError:
        return 0
    for label in (b"\nTracerPid:", b"\nPPid:"):
        words = status.partition(label)[2].split(maxsplit=1)
        if words and words[0] != b"0":
            return int(words[0])
    return 0
