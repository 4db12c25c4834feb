"""The links that a global install makes in the prefix's `bin` and `share/man`.

Those may be /usr/bin and /usr/share/man, so npm works on stand-ins mounted elsewhere (see js/hook.js).
"""

import os
from collections.abc import Iterator

from safeinstall.core.stage.stage import Stage
from safeinstall.core.stage.tree import is_folder, walk

LINK_PREFIX = "/run/safeinstall/prefix"
_FOLDERS = ("bin", "share/man")


class GlobalLinks:
    def __init__(self, stage: Stage, prefix: str) -> None:
        self._stage = stage
        self._folders = {name: os.path.realpath(f"{prefix}/{name}") for name in _FOLDERS}
        self._shown: dict[str, str] = {}

    @property
    def bin(self) -> str:
        return self._folders["bin"]

    def stage_folders(self) -> Iterator[tuple[str, str]]:
        """Shows npm its own links, and in `bin` the names that are taken, so that it refuses as it would."""
        for name, folder in self._folders.items():
            self._stage.add_root(folder)
            for entry in walk(folder) if is_folder(folder) else ():
                if entry.is_symlink():
                    target = os.path.normpath(os.path.join(os.path.dirname(entry.path), os.readlink(entry.path)))
                    if name == "bin" or "/node_modules/" in target:
                        self._stage.add_link(entry.path, target)
                        self._shown[entry.path] = target
                elif entry.is_dir():
                    self._stage.add_folder(entry.path)
                elif name == "bin":
                    self._stage.add_text(entry.path, b"")
                    self._stage.withheld.discard(entry.path)  # With --force npm may replace it.
            yield name, self._stage.path(folder)

    def settle(self) -> None:
        """Rewrite the links that npm made, so that they lead to the same files from their real place."""
        for name, folder in self._folders.items():
            staged = self._stage.path(folder)
            for entry in list(walk(staged)):
                below = entry.path[len(staged) :]
                if entry.is_symlink() and (text := os.readlink(entry.path)) != self._shown.get(folder + below):
                    target = os.path.normpath(os.path.join(os.path.dirname(f"{LINK_PREFIX}/{name}{below}"), text))
                    os.unlink(entry.path)
                    os.symlink(os.path.relpath(target, os.path.dirname(folder + below)), entry.path)
