"""The file system that the command sees: the same mounts as under any other backend, kept as a table.

Every path that the command names is resolved here, link by link, within the table. The kernel is only ever asked for
a path with no link on it, so nothing that a script does to its files can lead the supervisor out of the view.
"""

from __future__ import annotations

import errno
import os
from _stat import S_ISCHR, S_ISFIFO

from safeinstall.trace.builtin.inside import names
from safeinstall.trace.builtin.inside.tracee import Tracee, path_behind

from . import kernel, proc

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

_MOST_LINKS = 40  # The kernel gives ELOOP after as many.
_ENDINGS_OF_A_FOLDER = (b"/", b"/.")
_MOST_REMEMBERED = 20_000


class ViewMount:
    """A path of the host, and where the command sees it. The root's target is empty."""

    __slots__ = ("is_device", "is_writable", "source", "target")

    def __init__(self, source: bytes, target: bytes, is_writable: bool) -> None:
        self.source = source  # Free of links.
        self.target = target
        self.is_writable = is_writable
        self.is_device = S_ISCHR(os.stat(source).st_mode)

    def on_host(self, path: bytes) -> bytes:
        return self.source + path[len(self.target) :]


class Found:
    """The result of a search. Whoever asked must close it."""

    __slots__ = ("descriptor", "is_vacant", "mount", "path")

    def __init__(self, path: bytes, mount: ViewMount, descriptor: int) -> None:
        self.path = path  # As the command sees it, with links resolved.
        self.mount = mount
        self.descriptor = descriptor  # Opened with O_PATH, or else minus the errno.
        self.is_vacant = False  # An open that creates a file would make it at `path`, if the folder is there.

    def require(self) -> int:
        """Return the descriptor, or raise the error with which the search ended."""
        if self.descriptor < 0:
            raise kernel.failure(-self.descriptor)
        return self.descriptor

    def require_writable(self) -> None:
        if not self.mount.is_writable:
            raise kernel.failure(errno.EROFS)

    def require_writable_content(self) -> None:
        """A device or a pipe with no name takes data wherever it is."""
        if not self.mount.is_device and not self.is_nameless_pipe:
            self.require_writable()

    @property
    def is_nameless_pipe(self) -> bool:
        return self.path.startswith(b"/proc/") and S_ISFIFO(os.fstat(self.require()).st_mode)

    @property
    def on_host(self) -> bytes:
        return self.mount.on_host(self.path)

    @property
    def link(self) -> bytes:
        """A path that leads us to this very file."""
        return b"/proc/self/fd/%d" % self.require()

    def close(self) -> None:
        if self.descriptor >= 0:
            os.close(self.descriptor)


class View:
    """The mounts of one sandbox. One of them is its root."""

    def __init__(self, mounts: Iterable[ViewMount]) -> None:
        self._by_target = {mount.target: mount for mount in mounts}
        self._by_source: dict[bytes, list[ViewMount]] = {}
        self._above_a_mount: set[bytes] = set()
        for mount in self._by_target.values():
            self._by_source.setdefault(mount.source, []).append(mount)
            self._above_a_mount.update(_with_parents(mount.target))
        self.root = self._by_target[b""]
        self._proc = ViewMount(b"/proc", b"/proc", is_writable=False)
        self._system_links: dict[bytes, bytes | None] = {}

    def holds_a_mount(self, path: bytes) -> bool:
        """Whether a mount lies at the path or below it. To move that would uncover what the mount hides."""
        return path in self._above_a_mount

    def is_mount_point(self, path: bytes) -> bool:
        return path in self._by_target

    def mount_for(self, path: bytes, tracee: Tracee) -> ViewMount:
        """Return the deepest mount that a resolved path lies in."""
        if path.startswith(b"/proc/") and proc.is_shown(path, tracee):
            return self._proc
        while path not in self._by_target:
            path = path.rpartition(b"/")[0]
        return self._by_target[path]

    def find(self, asked: bytes, tracee: Tracee, *, follow: bool, flags: int = 0) -> Found:
        """Look for the file that an absolute path names. `follow` concerns a link in the last place."""
        if asked.endswith(_ENDINGS_OF_A_FOLDER):
            follow = True
            flags |= os.O_DIRECTORY
        if not follow:
            flags |= os.O_NOFOLLOW
        path = names.tidy(asked)
        if b"/.." not in path and not path.startswith(b"/proc/"):
            found = self._find_plain(path, tracee, flags)
            is_link = found.descriptor == -errno.ELOOP
            if not is_link:
                return found
        return self._walk(path, tracee, follow=follow, flags=flags)

    def find_open(self, link: bytes, tracee: Tracee) -> Found:
        """Look for the file behind one of the links in /proc for a descriptor, a working folder or a program."""
        descriptor = os.open(link, os.O_PATH)
        try:
            path = self.path_behind(b"/proc/self/fd/%d" % descriptor, tracee)
        except OSError:
            os.close(descriptor)
            raise
        if path is None:
            return Found(link, self._proc, descriptor)
        return Found(path, self.mount_for(path, tracee), descriptor)

    def path_behind(self, link: bytes, tracee: Tracee) -> bytes | None:
        """Return where the command sees the file behind such a link, or None for a pipe or the like."""
        on_host = path_behind(link)
        if on_host is None:
            return None
        if on_host.startswith(b"/proc/") and proc.is_shown(on_host, tracee):
            return on_host
        seen_at = []
        for source in _with_parents(on_host):
            for mount in self._by_source.get(source, ()):
                path = mount.target + on_host[len(source) :]
                if self.mount_for(path, tracee).on_host(path) == on_host:
                    seen_at.append(path or b"/")
        if not seen_at:
            raise kernel.failure(errno.ENOENT)
        return on_host if on_host in seen_at else seen_at[0]

    def link_text(self, path: bytes, tracee: Tracee) -> bytes | None:
        """Return what the command reads in a link at a resolved path, or None if there is none."""
        if path in self._system_links:
            return self._system_links[path]
        if path.startswith(b"/proc/"):
            if proc.is_link_to_open_file(path, tracee):
                return self.path_behind(path, tracee) or os.readlink(path)
            made_up = proc.made_up_link(path, tracee)
            if made_up:
                return made_up
        found = self._find_plain(path, tracee, os.O_NOFOLLOW)
        text = _read_link(found)
        if self._is_system(found) and len(self._system_links) < _MOST_REMEMBERED:
            self._system_links[path] = text
        return text

    def _is_system(self, found: Found) -> bool:
        """Whether nothing in a sandbox can change it. A compiler walks the same paths of /usr again and again."""
        mount = found.mount
        return mount.source == mount.target and not mount.is_writable and found.path.startswith(b"/usr/")

    def _find_plain(self, path: bytes, tracee: Tracee, flags: int) -> Found:
        mount = self.mount_for(path, tracee)
        found = Found(path, mount, kernel.find_file(mount.on_host(path), flags))
        found.is_vacant = found.descriptor == -errno.ENOENT and not flags & os.O_DIRECTORY
        return found

    def _walk(self, path: bytes, tracee: Tracee, *, follow: bool, flags: int) -> Found:
        """Take one name at a time, as the kernel does. After an error, go on only to learn which path was meant."""
        ahead = _steps(path)
        here = b""
        links_followed = 0
        error = 0
        while ahead:
            name = ahead.pop()
            if name == b"..":
                error = error or self._error_as_folder(here, tracee)
                here = here.rpartition(b"/")[0]
                continue
            step = here + b"/" + name
            if follow and not ahead and not error and proc.is_link_to_open_file(step, tracee):
                return self.find_open(step, tracee)
            text = self.link_text(step, tracee) if ahead or follow else None
            if text is not None and links_followed == _MOST_LINKS:
                error = error or errno.ELOOP
                text = None
            if text is None:
                here = step
                continue
            links_followed += 1
            if not ahead and text.endswith(_ENDINGS_OF_A_FOLDER):
                flags |= os.O_DIRECTORY
            ahead += _steps(text)
            if text.startswith(b"/"):
                here = b""
        if error:
            return Found(here or b"/", self.root, -error)
        return self._find_plain(here or b"/", tracee, flags)

    def _error_as_folder(self, path: bytes, tracee: Tracee) -> int:
        found = self._find_plain(path, tracee, os.O_DIRECTORY)
        found.close()
        return max(0, -found.descriptor)


def _steps(path: bytes) -> list[bytes]:
    """Return the names of a path, with the first one last."""
    return [name for name in reversed(path.split(b"/")) if name not in (b"", b".")]


def _with_parents(path: bytes) -> list[bytes]:
    """Return a path and the folders above it, from the deepest, and without the root."""
    paths = []
    while path:
        paths.append(path)
        path = path.rpartition(b"/")[0]
    return paths


def _read_link(found: Found) -> bytes | None:
    if found.descriptor < 0:
        return None
    try:
        return os.readlink(b"", dir_fd=found.descriptor)
    except OSError:
        return None
    finally:
        found.close()
