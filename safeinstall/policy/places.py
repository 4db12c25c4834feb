"""The folders that rules care about, and the short spelling of paths that policies and messages use."""

import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from safeinstall.files import is_within


@dataclass(frozen=True)
class Places:
    project: str  # Empty for a global install.
    home: str
    git: str = ""  # The repository's main git folder, wherever it is: `.git` in a policy.
    modules: tuple[str, ...] = ()  # Each node_modules that a script sees read-only.

    def expand(self, path: str) -> str:
        """A policy's path as an absolute one; empty if it is relative and there is no project."""
        if is_within(path, "~"):
            return posixpath.normpath(self.home + path[1:])
        if self.git and is_within(path, ".git"):
            return posixpath.normpath(self.git + path.removeprefix(".git"))
        if path.startswith("/") or self.project:
            return posixpath.normpath(posixpath.join(self.project, path))
        return ""

    def short(self, path: str) -> str:
        if self.git and is_within(path, self.git):
            return ".git" + path[len(self.git) :]
        in_home = is_within(path, self.home)
        if self.project and is_within(path, self.project) and not (in_home and len(self.home) > len(self.project)):
            return path[len(self.project) + 1 :] or "."
        return "~" + path[len(self.home) :] if in_home else path

    def patterns(self, paths: Iterable[str]) -> "Patterns":
        # Our own folders' names may hold a `*`, which must not act as one.
        plain = Places(self.project.replace("*", "\0"), self.home.replace("*", "\0"), self.git.replace("*", "\0"))
        return _compile(tuple(filter(None, map(plain.expand, paths))))


class Patterns:
    """Absolute paths, each covering what lies below it. `*` stays within a name; `**/` spans folders."""

    def __init__(self, paths: tuple[str, ...]) -> None:
        def translate(path: str) -> str:
            text = re.escape(path.rstrip("/")).replace(r"\*\*/", "(?:.*/)?").replace(r"\*", "[^/]*")
            return text.replace("\0", r"\*")

        self._match = re.compile(
            f"(?:{'|'.join(map(translate, paths))})(?=/|\\Z)" if paths else "(?!)", re.DOTALL
        ).match

    def __contains__(self, path: str) -> bool:
        return self._match(path) is not None

    def root_of(self, path: str) -> str:
        """The part of `path` that a pattern names, or nothing."""
        found = self._match(path)
        return found[0] if found else ""


_compile = lru_cache(maxsize=256)(Patterns)
