"""Telling what a dev server or a build tool has left in node_modules from what may be loaded as a package.

Node can load any folder of a node_modules by name, hidden or not: `.prisma` is one. So a hidden name proves nothing.
Only the folders that known tools use count, and in them only files that neither Node nor npm would look for.
"""

import os
import stat
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase

from safeinstall.core.manifest import MANIFEST, read_json
from safeinstall.core.tree import SET_ID_BITS
from safeinstall.files import is_within

_CACHE_NAMES = (
    ".cache", ".cache-*", ".*-cache", ".*_cache", ".*.cache", ".tmp", ".temp", ".*-tmp", ".*-temp",
    ".vite", ".vite-*", ".vite_*", ".vitest", ".vitest-*", ".astro", ".nuxt", ".nitro", ".vinxi", ".svelte-kit",
    ".turbo", ".angular", ".rspack", ".farm", ".mf", ".wrangler",
)  # fmt: skip
_ENTRY_FILES = (MANIFEST, "index.js", "index.json", "index.node")  # What Node tries when a folder is required.
_IDLE_FIELDS = frozenset({"type", "private"})  # A manifest with no others only says how to parse the files beside it.


class ToolCaches:
    """The caches in a project. Paths are relative to it, and `tops` are its own and its workspaces' node_modules.

    `links` are all the links in those. What one leads to is part of the tree, wherever it lies.
    """

    def __init__(self, project: str, tops: Collection[str], links: Iterable[str]) -> None:
        self._project = project
        self._tops = tops
        self._linked = set()
        for link in links:
            target = os.path.relpath(os.path.realpath(f"{project}/{link}"), project)
            if self._folder_around(target) is not None:
                self._linked.add(target)
                self._linked.add(self._package_around(target))

    def holder_of(self, path: str) -> str | None:
        """Return the cache of which the file `path` is a plain part, or None if it must be accounted for."""
        cache = self._folder_around(path)
        if cache is None or cache == path:
            return None
        if any(is_within(path, target) for target in self._linked):
            return None
        if not self._is_ordinary_file(path) or self._makes_a_package(path, cache):
            return None
        return cache

    def _folder_around(self, path: str) -> str | None:
        """Return the entry of a node_modules that is or holds `path`, if that has the name of a cache."""
        for top in self._tops:
            if path.startswith(f"{top}/"):
                name = path.removeprefix(f"{top}/").partition("/")[0]
                if any(fnmatchcase(name, pattern) for pattern in _CACHE_NAMES):
                    return f"{top}/{name}"
        return None

    def _package_around(self, target: str) -> str:
        """Return the folder in which a linked file would find its own modules."""
        if os.path.isdir(f"{self._project}/{target}"):
            return target
        return os.path.dirname(target)

    def _is_ordinary_file(self, path: str) -> bool:
        mode = os.lstat(f"{self._project}/{path}").st_mode
        return stat.S_ISREG(mode) and not mode & SET_ID_BITS

    def _makes_a_package(self, path: str, cache: str) -> bool:
        """Whether an import could resolve to the file or through it. Some file systems ignore case."""
        names = path.removeprefix(f"{cache}/").lower().split("/")
        if "node_modules" in names or ".bin" in names:
            return True
        if names[-1] == MANIFEST:
            fields = read_json(f"{self._project}/{path}").keys()
            return not fields or not fields <= _IDLE_FIELDS
        return len(names) == 1 and names[0] in _ENTRY_FILES
