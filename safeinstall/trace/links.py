"""Which names are symbolic links, as of the current point in the trace.

The disk is always ahead of the trace: a link may be gone by the time we read that it was used. So what the
script did itself is remembered, and the disk is asked only about the rest.
"""

from collections.abc import Callable

from safeinstall.errors import TraceError

MAX_NAMES = 40_000
_NAME_MAX = 255

ReadLink = Callable[[str], str | None]  # Gives the text of the link at a sandbox path, or None.


class FolderEntry:
    """One name in a folder: its text if it is a link, and the names that we know below it."""

    __slots__ = ("children", "link", "only_in_trace")

    def __init__(self, link: str | None = None, *, from_trace: bool = False) -> None:
        self.link = link
        self.only_in_trace = from_trace and link is not None  # A link that the disk may not show again.
        self.children: dict[str, FolderEntry] = {}


class LinkTree:
    """The names that a trace has touched. They form a tree, so that renaming a folder takes its links along."""

    def __init__(self, readlink: ReadLink) -> None:
        self.root = FolderEntry()
        self._readlink = readlink
        self._size = 0  # An upper bound: removals are counted only by `trim`.

    def child(self, folder: FolderEntry, name: str, path: str) -> FolderEntry:
        """Return the entry `name` of `folder`, whose whole path is `path`. The disk is asked the first time."""
        entry = folder.children.get(name)
        if entry is not None:
            return entry
        if len(name) > _NAME_MAX:
            return FolderEntry()
        entry = FolderEntry()
        if not path.startswith("/proc/"):  # Our /proc is not the sandbox's.
            entry.link = self._readlink(path)
        folder.children[name] = entry
        self._size += 1
        return entry

    def get(self, path: str) -> FolderEntry:
        """Return the entry at `path`, following no link."""
        entry = self.root
        walked = ""
        for name in path.split("/")[1:]:
            walked = f"{walked}/{name}"
            entry = self.child(entry, name, walked)
        return entry

    def put(self, path: str, entry: FolderEntry) -> None:
        """Replace the entry at `path`, and all that lies below it."""
        folder, _, name = path.rpartition("/")
        self.get(folder).children[name] = entry
        self._size += 1

    def carried_entry(self, old: str, new: str) -> FolderEntry:
        """Return the entry that has just moved, or been linked, from `old` to `new`."""
        folder, _, name = old.rpartition("/")
        entry = self.get(folder).children.get(name)
        if entry is None:
            entry = FolderEntry(self._readlink(old) or self._readlink(new))
        entry.only_in_trace = entry.link is not None
        return entry

    def trim(self) -> None:
        """When the tree has grown too large, forget all that the disk can tell us again."""
        if self._size < 2 * MAX_NAMES:
            return
        self._size = 0
        for folder in reversed(self._folders_from_the_top()):
            kept = {}
            for name, entry in folder.children.items():
                if entry.only_in_trace or entry.children:
                    kept[name] = entry
            folder.children = kept
            self._size += len(kept)
        if self._size > MAX_NAMES:
            raise TraceError(
                "The script made too many symbolic links for its paths to be followed.",
                "Skip the script with `safeinstall allow PACKAGE --skip`.",
            )

    def _folders_from_the_top(self) -> list[FolderEntry]:
        """Return the root and each entry that has children, every parent before its own."""
        folders = [self.root]
        for folder in folders:  # The list grows as we go.
            for entry in folder.children.values():
                if entry.children:
                    folders.append(entry)
        return folders
