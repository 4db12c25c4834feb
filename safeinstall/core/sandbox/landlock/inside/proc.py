"""The part of /proc that the command sees: its own processes, and of those nothing that tells of the host."""

from __future__ import annotations

import os

from safeinstall.trace.builtin.inside import names
from safeinstall.trace.builtin.inside.tracee import Tracee

_SHOWN = (
    *(b"auxv", b"cgroup", b"cmdline", b"comm", b"cwd", b"environ", b"exe", b"fd", b"limits", b"maps", b"oom_score_adj"),
    *(b"root", b"smaps", b"smaps_rollup", b"stat", b"statm", b"status", b"task"),
)


def is_shown(path: bytes, tracee: Tracee) -> bool:
    """Whether a resolved path is, or is one of the harmless parts of, the folder of one of the command's processes."""
    process, below = names.split_process(path)
    if process not in tracee.peers:
        return False
    return not below or below.split(b"/")[1] in _SHOWN


def is_link_to_open_file(path: bytes, tracee: Tracee) -> bool:
    process, below = names.split_process(path)
    if process not in tracee.peers:
        return False
    return below in (b"/cwd", b"/exe") or below.rpartition(b"/")[0] == b"/fd"


def made_up_link(path: bytes, tracee: Tracee) -> bytes | None:
    """Return the text of a link that would read otherwise to us than to the task."""
    if path == b"/proc/self":
        return b"%d" % tracee.pid
    if path == b"/proc/thread-self":
        return b"%d/task/%d" % (tracee.pid, tracee.tid)
    process, below = names.split_process(path)
    if process in tracee.peers and below == b"/root":
        return b"/"
    return None


def list_processes_in(folder: bytes, tracee: Tracee) -> None:
    """Have the folder that stands for /proc list the processes that live now."""
    live = {b"%d" % peer.pid for peer in tracee.peers.values()}
    listed = {name for name in os.listdir(folder) if name.isdigit()}
    for name in listed - live:
        os.rmdir(folder + b"/" + name)
    for name in live - listed:
        os.mkdir(folder + b"/" + name)
