"""Turn a path as a script spelled it into the file that it names."""

import re
from collections.abc import Sequence

from safeinstall.trace.links import FolderEntry, LinkTree, ReadLink
from safeinstall.trace.tasks import PathMove, Task

_MAX_LINKS = 40  # The kernel gives ELOOP after as many.
_MAX_CACHED = 20_000
_MAX_CACHED_LENGTH = 512

_STANDARD_LINKS = {
    "/dev/fd": "/proc/self/fd",
    "/dev/stdin": "/proc/self/fd/0",
    "/dev/stdout": "/proc/self/fd/1",
    "/dev/stderr": "/proc/self/fd/2",
    "/proc/mounts": "self/mounts",
    "/proc/net": "self/net",
}
# /proc/7 or /proc/7/task/8
_PROCESS = r"/proc/(?P<pid>[0-9]{1,9})(?:/task/(?P<tid>[0-9]{1,9}))?"
_PROCESS_FOLDER = re.compile(_PROCESS + r"(?=/|\Z)")
# /proc/7/cwd or /proc/7/fd/3
_PROCESS_LINK = re.compile(_PROCESS + r"/(?:(?P<kind>root|cwd|exe)|fd/(?P<descriptor>[0-9]+))")


class PathResolver:
    """Resolves the paths of one trace, through the links that exist at that point in it."""

    def __init__(self, readlink: ReadLink) -> None:
        self._tree = LinkTree(readlink)
        self._cache: dict[tuple[str, bool], str] = {}  # By the `path` and `follow` of `resolve`.
        for path, text in _STANDARD_LINKS.items():
            self.note_replaced(path, text)

    def resolve(self, path: str, task: Task, *, follow: bool = True, descriptors: bool = True) -> str:
        """Return what the absolute `path` means to `task`.

        `follow` says whether to follow a link in the last place, and `descriptors` a /proc/PID/fd/N there.
        """
        resolved = self._cache.get((path, follow))
        if resolved is not None:
            return resolved
        self._tree.trim()
        resolved, through_proc = self._walk(path, task, follow, descriptors)
        if through_proc:  # The answer depends on who asks, so it is not cached.
            return respell_proc(resolved, task)
        if len(self._cache) >= _MAX_CACHED:
            self._cache.clear()
        if len(path) + len(resolved) <= _MAX_CACHED_LENGTH:
            self._cache[path, follow] = resolved
        return resolved

    def note_replaced(self, path: str, link: str | None = None) -> None:
        """Note that `path` has become a link with this text; or, without one, a file, an empty folder or nothing."""
        self._tree.put(path, FolderEntry(link, from_trace=True))
        self._cache.clear()

    def note_hard_link(self, path: str, existing: str) -> None:
        """Note that `path` is a new name for `existing`. A hard link to a symbolic link is one too."""
        entry = self._tree.carried_entry(existing, path)
        self.note_replaced(path, entry.link)

    def note_moves(self, moves: Sequence[PathMove]) -> None:
        """Note renames that happened at once."""
        arrivals = {}
        for move in moves:
            arrivals[move.new] = self._tree.carried_entry(move.old, move.new)
        for move in moves:
            self.note_replaced(move.old)
        for path, entry in arrivals.items():
            self._tree.put(path, entry)

    def _walk(self, path: str, task: Task, follow: bool, descriptors: bool) -> tuple[str, bool]:
        """Return the resolved path, and whether the way led through /proc.

        Like the kernel, it takes one name at a time. This is a hot loop, so it is one function with plain tuples.
        """
        ahead = path.split("/")[::-1]  # The names still to take, the next one last.
        behind = [("", self._tree.root)]  # The path and entry of each folder down to where we stand.
        links_followed = 0
        through_proc = False
        while ahead:
            name = ahead.pop()
            if name in ("", "."):
                continue
            if name == "..":
                if len(behind) > 1:
                    behind.pop()
                continue

            folder_path, folder = behind[-1]
            here = f"{folder_path}/{name}"
            entry = folder.children.get(name)
            if entry is None:
                entry = self._tree.child(folder, name, here)
            link = entry.link
            if link is None and here.startswith("/proc/"):
                through_proc = True
                ends_at_descriptor = not ahead and folder_path.endswith("/fd")
                if descriptors or not ends_at_descriptor:
                    link = _proc_link(here, task)

            # A link before the last place is always followed.
            if link and (ahead or follow) and links_followed < _MAX_LINKS:
                links_followed += 1
                ahead += link.split("/")[::-1]
                if link[0] == "/":
                    del behind[1:]
            else:
                behind.append((here, entry))
        resolved, _ = behind[-1]
        return resolved or "/", through_proc


def respell_proc(path: str, task: Task) -> str:
    """Return `path` with a thread's folder in /proc written as its process's, and `task`'s own as /proc/self."""
    match = _PROCESS_FOLDER.match(path)
    if not match:
        return path
    pid = int(match["pid"])
    if pid in task.peers:
        pid = task.peers[pid].process.pid
    below = path[match.end() :]
    if pid == task.process.pid:
        return f"/proc/self{below}"
    return f"/proc/{pid}{below}"


def _proc_link(path: str, task: Task) -> str | None:
    """Return the text that `task` would find in a link under /proc, or None if we know of no link there."""
    if path == "/proc/self":
        return str(task.process.pid)
    if path == "/proc/thread-self":
        return f"{task.process.pid}/task/{task.tid}"
    match = _PROCESS_LINK.fullmatch(path)
    if not match:
        return None
    if match["kind"] == "root":
        return "/"
    owner = task.peers.get(int(match["tid"] or match["pid"]))
    if owner is None:
        return None
    if match["kind"] == "cwd":
        return owner.cwd.path
    if match["kind"] == "exe":
        return owner.process.program
    return owner.files.get(match["descriptor"])
