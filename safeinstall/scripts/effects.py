"""What the scripts of an install, and of those nested in it, leave for later ones and for the commit."""

import itertools
import threading
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path

from safeinstall.core.script import Script
from safeinstall.trace.store import new_run_dir


class ScriptEffects:
    """Owns that state, for every thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._numbers = itertools.count(1)
        self._changed_modules: set[str] = set()
        self._git_changes: dict[str, list[str]] = {}
        self._authors: dict[str, list[Script]] = {}
        self._nested_roots: set[str] = set()

    def next_script(self) -> tuple[int, Path]:
        """Return a number for a script, and the folder for its trace."""
        with self._lock:
            return next(self._numbers), self._traces

    @cached_property
    def _traces(self) -> Path:
        return new_run_dir()

    def note_changed(self, paths: Iterable[str]) -> None:
        """Take the paths that a script has changed, as its sandbox saw them."""
        with self._lock:
            self._changed_modules.update(path for path in paths if "/node_modules/" in path)

    def note_author(self, script: Script, real_paths: Iterable[str], git_changes: Mapping[str, list[str]]) -> None:
        """Take the user's files and git's settings that a script has changed."""
        with self._lock:
            self._git_changes.update(git_changes)
            for path in real_paths:
                self._authors.setdefault(path, []).append(script)

    def note_nested_install(self, root: str) -> None:
        """Take the root of a nested install that has ended."""
        with self._lock:
            self._nested_roots.add(root)

    def nested_roots(self) -> frozenset[str]:
        """Return the folders in which a script has had packages installed, and so may have had some replaced."""
        with self._lock:
            return frozenset(self._nested_roots)

    def changed_modules(self) -> frozenset[str]:
        """Return the real paths in a node_modules that scripts have changed."""
        with self._lock:
            return frozenset(self._changed_modules)

    def git_changes(self) -> dict[str, list[str]]:
        """Return the changes to git's configuration that are to be delivered."""
        with self._lock:
            return dict(self._git_changes)

    def authors(self) -> dict[str, list[Script]]:
        """Return the scripts that have changed each real path of the user's."""
        with self._lock:
            return dict(self._authors)
