"""The links that a global install makes in the prefix's `bin` and `share/man`.

Those may be /usr/bin and /usr/share/man, so the manager works on stand-ins, which it finds under LINK_PREFIX.
"""

import os

from safeinstall.core.access.plan import PathRule
from safeinstall.core.stage.stage import Stage
from safeinstall.core.tree import is_folder, walk

LINK_PREFIX = "/run/safeinstall/prefix"
_FOLDERS = ("bin", "share/man")


class GlobalLinks:
    """Stages the two folders, and afterwards makes the manager's new links fit their real place."""

    def __init__(self, stage: Stage, prefix: str) -> None:
        self._stage = stage
        self._folders = {name: os.path.realpath(f"{prefix}/{name}") for name in _FOLDERS}
        self._shown: dict[str, str] = {}  # The links that were there before, with the text that we gave each.

    @property
    def bin(self) -> str:
        return self._folders["bin"]

    def add_folders(self) -> list[PathRule]:
        """Stage both folders, and return the rules that show them to the manager."""
        rules = []
        for name, folder in self._folders.items():
            self._stage.add_root(folder)
            if is_folder(folder):
                for entry in walk(folder):
                    self._add_entry(entry, in_bin=name == "bin")
            rules.append(PathRule(f"{LINK_PREFIX}/{name}", "writable", self._stage.path(folder)))
        return rules

    def _add_entry(self, entry: os.DirEntry[str], *, in_bin: bool) -> None:
        """Show the manager its own links, and in `bin` the names that are taken, so that it refuses as it would."""
        if entry.is_symlink():
            target = _target_of(entry.path, os.readlink(entry.path))
            if in_bin or "/node_modules/" in target:
                self._stage.add_link(entry.path, target)
                self._shown[entry.path] = target
        elif entry.is_dir():
            self._stage.add_folder(entry.path)
        elif in_bin:
            self._stage.add_text(entry.path, b"")
            self._stage.withheld.discard(entry.path)  # With --force the manager may replace it.

    def settle(self) -> None:
        """Rewrite the links that the manager made, so that they lead to the same files from their real place."""
        for name, folder in self._folders.items():
            staged = self._stage.path(folder)
            links = [entry.path for entry in walk(staged) if entry.is_symlink()]
            for link in links:
                below = link[len(staged) :]
                text = os.readlink(link)
                if text != self._shown.get(folder + below):
                    target = _target_of(f"{LINK_PREFIX}/{name}{below}", text)
                    os.unlink(link)
                    os.symlink(os.path.relpath(target, os.path.dirname(folder + below)), link)


def _target_of(link: str, text: str) -> str:
    return os.path.normpath(os.path.join(os.path.dirname(link), text))
