"""npm's cache inside its sandbox.

A cache's index is taken on trust, so each project has its own. Content is checked against its hash whenever
it is read, so after each run it moves to a store that all projects read and none can write.
"""

import contextlib
import os
from pathlib import Path
from typing import Self

from safeinstall.core.stage.workspace import short_hash
from safeinstall.core.tree import is_plain_folder, remove_tree, walk
from safeinstall.dirs import cache_dir


def downloads_folder() -> Path:
    return cache_dir() / "npm"


class Downloads:
    """One project's cache, for one run of npm. The caller holds the project's lock.

    A nested install has one for its `depth`, since the npm around it is still running.
    """

    def __init__(self, root: str, depth: int = 0) -> None:
        base = os.path.realpath(downloads_folder())
        self.own = f"{base}/{short_hash(root)}"
        if depth:
            self.own += f"/nested-{depth}"
        self.shared = f"{base}/shared"
        self.temporary = f"{self.own}/_cacache/tmp"

    def __enter__(self) -> Self:
        for path in (self.own, self.shared):
            os.makedirs(path, mode=0o700, exist_ok=True)
        return self

    def __exit__(self, *_: object) -> None:
        if is_plain_folder(self.temporary) and os.listdir(self.temporary):
            remove_tree(self.temporary)
        self._share_content()

    def _share_content(self) -> None:
        content = f"{self.own}/_cacache/content-v2"
        if not is_plain_folder(content):
            return
        for entry in reversed(list(walk(content))):  # Each folder comes after what is in it.
            with contextlib.suppress(OSError):
                if entry.is_file(follow_symlinks=False):
                    target = f"{self.shared}/content-v2{entry.path.removeprefix(content)}"
                    os.makedirs(os.path.dirname(target), exist_ok=True)
                    os.rename(entry.path, target)
                else:
                    os.rmdir(entry.path)
