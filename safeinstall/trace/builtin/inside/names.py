"""Turning a path as a tracee spelled it into the file that it names. The tracer sees the same mounts."""

from __future__ import annotations

import os

from .tracee import PATH_MAX, Tracee, path_behind

_MOST_LINKS = 40  # The kernel gives ELOOP after as many.


def joined(folder: bytes, name: bytes) -> bytes:
    if folder == b"/":
        return folder + name
    return folder + b"/" + name


def tidy(path: bytes) -> bytes:
    """Return `path` without `.` and doubled slashes. `..` stays: what it means depends on the links before it."""
    if b"/./" in path or b"//" in path or path.endswith((b"/", b"/.")):
        names = [name for name in path.split(b"/") if name not in (b"", b".")]
        return b"/" + b"/".join(names)
    return path


def without_steps_back(path: bytes) -> bytes:
    """Return where a tidy path leads if there is no link on it."""
    if b"/.." in path:
        return os.path.normpath(path)
    return path


def spelling_if_other(asked: bytes, path: bytes) -> bytes:
    """Return the target of an event: the path as it was asked for, unless that is the same."""
    spelling = tidy(asked)
    if spelling == path:
        return b""
    return spelling


def resolve(asked: bytes, tracee: Tracee, *, follow: bool) -> bytes:
    """Return what an absolute path means to the tracee. `follow` concerns a link in the last place."""
    path, _ = walk(asked, tracee, follow=follow)
    return path


def walk(asked: bytes, tracee: Tracee, *, follow: bool) -> tuple[bytes, bool]:
    """Return the same, and whether the way led through /proc. Like the kernel, it takes one name at a time."""
    ahead = asked.split(b"/")[::-1]  # The names still to take, the next one last.
    here = b""
    links_followed = 0
    through_proc = False
    while ahead:
        name = ahead.pop()
        if name in (b"", b"."):
            continue
        if name == b"..":
            here = here.rpartition(b"/")[0]
            continue
        step = here + b"/" + name
        through_proc |= step == b"/proc"
        link = None
        if (ahead or follow) and links_followed < _MOST_LINKS:
            link = _link_at(step, tracee)
        if link is None:
            here = step
            continue
        links_followed += 1
        ahead += link.split(b"/")[::-1]
        if link.startswith(b"/"):
            here = b""
    return respell_proc(here or b"/", tracee), through_proc


def _link_at(path: bytes, tracee: Tracee) -> bytes | None:
    """Return the text that the tracee would find in a link at `path`, or None if there is none."""
    if path == b"/proc/self":
        return b"%d" % tracee.pid
    if path == b"/proc/thread-self":
        return b"%d/task/%d" % (tracee.pid, tracee.tid)
    try:
        process, _ = split_process(path)
        if process is None:
            return _read_link(path)
        if path.endswith(b"/root"):
            return b"/"
        if process not in tracee.peers:
            return None  # The launcher's links and our own are closed to it.
        return path_behind(path)
    except OSError:
        return None


def _read_link(path: bytes, folder: int | None = None) -> bytes:
    """Read a link, however long its path. Other links can lead further than one call can spell."""
    if len(path) < PATH_MAX:
        return os.readlink(path, dir_fd=folder)
    cut = path.rfind(b"/", 0, PATH_MAX)
    if cut <= 0:
        raise FileNotFoundError  # No name is as long as that.
    nearer = os.open(path[:cut], os.O_PATH | os.O_DIRECTORY, dir_fd=folder)
    try:
        return _read_link(path[cut + 1 :], nearer)
    finally:
        os.close(nearer)


def respell_proc(path: bytes, tracee: Tracee) -> bytes:
    """Return `path` with a thread's folder in /proc written as its process's, and the tracee's own as /proc/self."""
    process, below = split_process(path)
    if process is None:
        return path
    if process in tracee.peers:
        process = tracee.peers[process].pid
    if process == tracee.pid:
        return b"/proc/self" + below
    return b"/proc/%d%s" % (process, below)


def split_process(path: bytes) -> tuple[int | None, bytes]:
    """Split /proc/7/maps, or /proc/7/task/8/maps, into 7 and /maps. Any other path has no number."""
    if not path.startswith(b"/proc/"):
        return None, path
    _, _, number, *below = path.split(b"/")
    if not _is_task_number(number):
        return None, path
    if len(below) >= 2 and below[0] == b"task" and _is_task_number(below[1]):
        del below[:2]
    return int(number), b"".join(b"/" + name for name in below)


def _is_task_number(name: bytes) -> bool:
    return name.isdigit() and len(name) <= 9
