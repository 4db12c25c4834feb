"""npm's cache inside its sandbox.

A cache's index is taken on trust, so each project has its own. Content is checked against its hash whenever
it is read, so after each run it moves to a store that all projects read and none can write.
"""

import contextlib
import os
from pathlib import Path
from typing import Self

from safeinstall.core.stage.tree import is_folder, is_plain_path, remove_tree, walk
from safeinstall.core.stage.workspace import short_hash
from safeinstall.dirs import cache_dir


def folder() -> Path:
    return cache_dir() / "npm"


class Downloads:
    """The caller holds the project's lock."""

    def __init__(self, root: str) -> None:
        base = os.path.realpath(folder())
        self.own = f"{base}/{short_hash(root)}"
        self.shared = f"{base}/shared"
        self.temporary = f"{self.own}/_cacache/tmp"

    def __enter__(self) -> Self:
        for path in (self.own, self.shared):
            os.makedirs(path, mode=0o700, exist_ok=True)
        return self

    def __exit__(self, *_: object) -> None:
        if is_plain_path(self.temporary) and is_folder(self.temporary) and os.listdir(self.temporary):
            remove_tree(self.temporary)
        content = f"{self.own}/_cacache/content-v2"
        if is_plain_path(content) and is_folder(content):
            for entry in list(walk(content))[::-1]:
                with contextlib.suppress(OSError):
                    if entry.is_file(follow_symlinks=False):
                        target = f"{self.shared}/content-v2{entry.path[len(content) :]}"
                        os.makedirs(os.path.dirname(target), exist_ok=True)
                        os.rename(entry.path, target)
                    else:
                        os.rmdir(entry.path)
