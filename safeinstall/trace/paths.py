"""Turn a path as a script spelled it into the file that it names."""

import re
from collections.abc import Callable

from safeinstall.trace.links import LinkTree, Name
from safeinstall.trace.tasks import Task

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
_PROCESS = r"/proc/([0-9]{1,9})(?:/task/([0-9]{1,9}))?"
_PROCESS_FOLDER = re.compile(_PROCESS + r"(?=/|\Z)")
_PROCESS_LINK = re.compile(_PROCESS + r"/(?:(root|cwd|exe)|fd/([0-9]+))")


class Resolver:
    """Resolves paths for one trace. `readlink` gives the text of the link at a sandbox path, or None."""

    def __init__(self, readlink: Callable[[str], str | None]) -> None:
        self._tree = LinkTree(readlink)
        self._cache: dict[tuple[str, bool], str] = {}
        for path, text in _STANDARD_LINKS.items():
            self.made(path, text)

    def resolve(self, path: str, task: Task, *, follow: bool = True, descriptors: bool = True) -> str:
        """What the absolute `path` means to `task`.

        `follow` concerns a link in the last place, and `descriptors` a /proc/PID/fd/N there.
        """
        found = self._cache.get((path, follow))
        if found is not None:
            return found
        self._tree.trim()
        found, depends_on_task = self._walk(path, task, follow, descriptors)
        if depends_on_task:
            return respell_proc(found, task)
        if len(self._cache) >= _MAX_CACHED:
            self._cache.clear()
        if len(path) + len(found) <= _MAX_CACHED_LENGTH:
            self._cache[path, follow] = found
        return found

    def made(self, path: str, link: str | None = None) -> None:
        """`path` is now a link with this text; or, without one, a file, an empty folder or nothing."""
        self._tree.put(path, Name(link, made=True))
        self._cache.clear()

    def linked(self, path: str, existing: str) -> None:
        """A hard link to a symbolic link is one too."""
        self.made(path, self._tree.carried(existing, path).link)

    def moved(self, moves: list[tuple[str, str]]) -> None:
        """These (old, new) renames happened at once."""
        arrivals = [(new, self._tree.carried(old, new)) for old, new in moves]
        for old, _ in moves:
            self.made(old)
        for new, entry in arrivals:
            self._tree.put(new, entry)

    def _walk(self, path: str, task: Task, follow: bool, descriptors: bool) -> tuple[str, bool]:
        ahead = path.split("/")[::-1]
        behind = [("", self._tree.root)]
        links = 0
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
            entry = folder.children.get(name) or self._tree.child(folder, name, here)
            link = entry.link
            if link is None and here.startswith("/proc/"):
                through_proc = True
                if ahead or descriptors or not folder_path.endswith("/fd"):
                    link = _proc_link(here, task)
            if link and (ahead or follow) and links < _MAX_LINKS:
                links += 1
                ahead += link.split("/")[::-1]
                if link[0] == "/":
                    del behind[1:]
            else:
                behind.append((here, entry))
        return behind[-1][0] or "/", through_proc


def respell_proc(path: str, task: Task) -> str:
    """Write a thread's folder in /proc as its process's, and the process's own as /proc/self."""
    match = _PROCESS_FOLDER.match(path)
    if not match:
        return path
    owner = task.peers.get(int(match[1]))
    pid = owner.process.pid if owner else int(match[1])
    return f"/proc/{'self' if pid == task.process.pid else pid}{path[match.end() :]}"


def _proc_link(path: str, task: Task) -> str | None:
    if path == "/proc/self":
        return str(task.process.pid)
    if path == "/proc/thread-self":
        return f"{task.process.pid}/task/{task.tid}"
    match = _PROCESS_LINK.fullmatch(path)
    if not match:
        return None
    pid, tid, kind, descriptor = match.groups()
    if kind == "root":
        return "/"
    owner = task.peers.get(int(tid or pid))
    if owner is None:
        return None
    if descriptor:
        return owner.files.get(descriptor)
    return owner.cwd.path if kind == "cwd" else owner.process.program
