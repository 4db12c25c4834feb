"""The folders that rules care about, and the short spelling of paths that policies and messages use."""

import posixpath
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import lru_cache

from safeinstall.files import is_within

_LITERAL_STAR = "\0"  # Stands for a `*` that is no wildcard. No path can hold it.
_MATCHES_NOTHING = "(?!)"


def climbs(path: str) -> bool:
    """Whether a policy's path starts above the project, as `../shared` does."""
    return is_within(path, "..")


@dataclass(frozen=True)
class Places:
    """The real folders against which a policy's paths are read."""

    project: str  # Empty for a global install.
    home: str
    git: str = ""  # The repository's main git folder, wherever it is: `.git` in a policy.
    modules: tuple[str, ...] = ()  # Each node_modules that a script sees read-only.
    top: str = ""  # The top of the repository's working tree, within which a path is relative to the project.

    def expand(self, path: str) -> str:
        """Return a policy's path as an absolute one, or "" if it is relative and there is no project."""
        if is_within(path, "~"):
            return posixpath.normpath(self.home + path.removeprefix("~"))
        if self.git and is_within(path, ".git"):
            return posixpath.normpath(self.git + path.removeprefix(".git"))
        if path.startswith("/") or self.project:
            return posixpath.normpath(posixpath.join(self.project, path))
        return ""

    def short(self, path: str) -> str:
        """Return an absolute path as a policy would spell it."""
        if self.git and is_within(path, self.git):
            return ".git" + path.removeprefix(self.git)
        if self._belongs_to_project(path):
            return path[len(self.project) + 1 :] or "."
        if self.is_beside_project(path):
            return posixpath.relpath(path, self.project)
        if is_within(path, self.home):
            return "~" + path.removeprefix(self.home)
        return path

    def is_beside_project(self, path: str) -> bool:
        """Whether `path` is in the project's repository, and not in the project, above it or in git's folder.

        A home folder is no part of a repository, even if it lies in one or is one.
        """
        if not self.top or not self.project or not is_within(path, self.top):
            return False
        if is_within(path, self.project) or is_within(self.project, path):
            return False
        if is_within(self.home, self.top) and (is_within(path, self.home) or is_within(self.home, path)):
            return False
        return "/.git/" not in f"{path.removeprefix(self.top)}/"

    def patterns(self, paths: Iterable[str]) -> "Patterns":
        """Return a matcher for a policy's paths. Those that need a project are left out if there is none."""
        # Our own folders' names may hold a `*`, which must not act as one.
        literal = Places(
            project=self.project.replace("*", _LITERAL_STAR),
            home=self.home.replace("*", _LITERAL_STAR),
            git=self.git.replace("*", _LITERAL_STAR),
        )
        absolute_paths = []
        for path in paths:
            absolute = literal.expand(path)
            if absolute:
                absolute_paths.append(absolute)
        return _cached_patterns(tuple(absolute_paths))

    def _belongs_to_project(self, path: str) -> bool:
        """Whether `path` is in the project, and not in a home folder that itself lies inside the project."""
        if not self.project or not is_within(path, self.project):
            return False
        return len(self.home) <= len(self.project) or not is_within(path, self.home)


class Patterns:
    """Absolute paths, each covering what lies below it. `*` stays within a name; `**/` spans folders."""

    def __init__(self, paths: tuple[str, ...], exceptions: Collection[str] = ()) -> None:
        self._paths = paths
        expression = _MATCHES_NOTHING
        if paths:
            expression = _any_of(map(_as_expression, paths))
        if exceptions:
            expression = f"(?!{_any_of(map(re.escape, exceptions))}){expression}"
        self._match = re.compile(expression, re.DOTALL).match

    def without(self, exceptions: Collection[str]) -> "Patterns":
        """Return a matcher that leaves out these real paths, and all below them."""
        return Patterns(self._paths, exceptions) if exceptions else self

    def __contains__(self, path: str) -> bool:
        return self._match(path) is not None

    def root_of(self, path: str) -> str:
        """Return the part of `path` that a pattern names, or "" if none covers it."""
        match = self._match(path)
        if match is None:
            return ""
        return match[0]


def _any_of(expressions: Iterable[str]) -> str:
    """Return the regular expression for any of these paths, up to the end of a name."""
    return rf"(?:{'|'.join(expressions)})(?=/|\Z)"


def _as_expression(pattern: str) -> str:
    """Return the regular expression for one path with wildcards."""
    expression = re.escape(pattern.rstrip("/"))
    expression = expression.replace(r"\*\*/", "(?:.*/)?")
    expression = expression.replace(r"\*", "[^/]*")
    return expression.replace(_LITERAL_STAR, r"\*")


@lru_cache(maxsize=256)
def _cached_patterns(paths: tuple[str, ...]) -> Patterns:
    return Patterns(paths)
