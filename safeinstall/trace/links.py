"""Which names are symbolic links, as of the current line of the trace.

The disk is always ahead of the trace: a link may be gone by the time we read that it was used. So what the
script did itself is remembered, and the disk is asked only about the rest.
"""

from collections.abc import Callable

from safeinstall.errors import TraceError

MAX_NAMES = 40_000
_NAME_MAX = 255


class Name:
    __slots__ = ("children", "link", "made")

    def __init__(self, link: str | None = None, *, made: bool = False) -> None:
        self.link = link
        self.made = made and link is not None  # A link that only the trace may know of.
        self.children: dict[str, Name] = {}


class LinkTree:
    """A tree, so that renaming a folder takes the links inside it along."""

    def __init__(self, readlink: Callable[[str], str | None]) -> None:
        self.root = Name()
        self._readlink = readlink
        self._size = 0  # An upper bound: removals are counted only by `trim`.

    def child(self, folder: Name, name: str, path: str) -> Name:
        """The entry `name` of `folder`, whose whole path is `path`."""
        found = folder.children.get(name)
        if found is not None:
            return found
        if len(name) > _NAME_MAX:
            return Name()
        # Our /proc is not the sandbox's.
        found = folder.children[name] = Name(None if path.startswith("/proc/") else self._readlink(path))
        self._size += 1
        return found

    def get(self, path: str) -> Name:
        found, walked = self.root, ""
        for name in path.split("/")[1:]:
            walked = f"{walked}/{name}"
            found = self.child(found, name, walked)
        return found

    def put(self, path: str, entry: Name) -> None:
        folder, _, name = path.rpartition("/")
        self.get(folder).children[name] = entry
        self._size += 1

    def carried(self, old: str, new: str) -> Name:
        """The entry that has just moved, or been linked, from `old` to `new`."""
        folder, _, name = old.rpartition("/")
        entry = self.get(folder).children.get(name)
        if entry is None:
            entry = Name(self._readlink(old) or self._readlink(new))
        entry.made = entry.link is not None
        return entry

    def trim(self) -> None:
        """When the tree has grown too large, forget all that the disk can tell us again."""
        if self._size < 2 * MAX_NAMES:
            return
        folders = [self.root]
        for folder in folders:
            folders.extend(child for child in folder.children.values() if child.children)
        self._size = 0
        for folder in reversed(folders):
            folder.children = {name: kept for name, kept in folder.children.items() if kept.made or kept.children}
            self._size += len(folder.children)
        if self._size > MAX_NAMES:
            raise TraceError(
                "The script made too many symbolic links for its paths to be followed.",
                "Skip the script with `safeinstall allow PACKAGE --skip`.",
            )
