"""The files of husky 5 and later, known by their content, since any program in a script can write where it does."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from safeinstall.core.delivery.git_files import hook_paths, tracked_files
from safeinstall.core.delivery.guarded import HUSKY_FOLDER, delivery_lists, known_root
from safeinstall.core.delivery.hooks.text import text_of
from safeinstall.core.delivery.routes import Arrival
from safeinstall.core.layout import Layout
from safeinstall.core.repository import Repository
from safeinstall.core.script import HookSetup, InstallerCall
from safeinstall.core.tree import digest, is_plain_file

_USUAL_FOLDER = ".husky"
_WRITES_A_HOOK = ("set", "add")
_HOOK_BEGINNINGS = (
    '#!/bin/sh\n. "$(dirname "$0")/_/husky.sh"\n\n',
    '#!/usr/bin/env sh\n. "$(dirname -- "$0")/_/husky.sh"\n\n',  # From 8.0.0
)


def paths_named_by(calls: Iterable[InstallerCall]) -> Iterator[str]:
    """Yield the files and folders that husky writes when it is called so."""
    for call in calls:
        hook = _hook_named_by(call)
        folder = _folder_named_by(call)
        if hook:
            yield hook
        elif folder:
            yield f"{folder}/_"
            yield f"{folder}/.gitignore"


def _hook_named_by(call: InstallerCall) -> str | None:
    """Return the file that `husky set FILE` or `husky add FILE` writes."""
    if call.program != "husky" or len(call.args) < 2 or call.args[0] not in _WRITES_A_HOOK:
        return None
    path = os.path.normpath(os.path.join(call.cwd, call.args[1]))
    return path if delivery_lists().git_hooks.has_file(path) else None


def _folder_named_by(call: InstallerCall) -> str | None:
    """Return the folder of hooks that `husky [install] [FOLDER]` sets up."""
    words = call.args[1:] if call.args[:1] == ("install",) else call.args
    if call.program != "husky" or len(words) > 1:
        return None
    return os.path.normpath(os.path.join(call.cwd, words[0] if words else _USUAL_FOLDER))


@dataclass(frozen=True)
class HuskyFiles:
    """Knows what husky writes for one of the project's scripts."""

    layout: Layout
    repository: Repository
    setup: HookSetup

    def makes(self, arrival: Arrival) -> bool:
        """Whether husky makes this very change."""
        folder, name = os.path.split(arrival.real)
        if self._is_huskys_folder(folder):
            if arrival.staged is None:
                return name == "husky.sh"  # 9.1.1 removes it.
            return _is_as_husky_writes(arrival.staged, name)
        if name == ".gitignore":  # Before version 7, it lay beside husky's folder.
            return text_of(arrival.staged) in ("_", "_\n") and self._is_huskys_folder(f"{folder}/_")
        return _is_as_called_for(arrival, self.setup.calls)

    def has_set_up(self, hooks: str, on_host: Callable[[str], str]) -> bool:
        """Whether git may be pointed at this folder: husky's own or, before version 9, the one around that."""
        folder, runner = (hooks, "h") if hooks.endswith("/_") else (f"{hooks}/_", "husky.sh")
        if not self._is_huskys_folder(folder):
            return False
        return self.setup.is_vouched_for or _is_as_husky_writes(on_host(f"{folder}/{runner}"), runner)

    def _is_huskys_folder(self, folder: str) -> bool:
        """Whether it is the `_` in a folder that the user has chosen for hooks."""
        if not folder.endswith("/_"):
            return False
        if folder in self.setup.writes or self._is_usual_folder(folder):
            return True
        return self._has_tracked_hook(os.path.dirname(folder))

    def _is_usual_folder(self, folder: str) -> bool:
        """Whether it is a `.husky/_` among the project's sources, or at the top of its repository."""
        if folder == self.repository.top + HUSKY_FOLDER:
            return True
        if not folder.endswith(HUSKY_FOLDER) or not self.layout.is_in_project(folder):
            return False
        name = folder.removeprefix(self.layout.places.project)
        return known_root(name) == name

    def _has_tracked_hook(self, folder: str) -> bool:
        """Whether the user has committed hooks in a folder named for them. A script may name it in JavaScript."""
        if not re.search("husky|hooks", os.path.basename(folder)) or not self.layout.is_in_project(folder):
            return False
        hooks = set(hook_paths(folder))
        return not hooks.isdisjoint(tracked_files(self.repository) or ())


def _is_as_husky_writes(staged: str, name: str) -> bool:
    lists = delivery_lists()
    if name in lists.git_hooks.patterns:
        name = "hook"
    elif name == "hook":
        return False
    return is_plain_file(staged) and digest(staged) in lists.husky.get(name, ())


def _is_as_called_for(arrival: Arrival, calls: Iterable[InstallerCall]) -> bool:
    """Whether a hook has just the commands that the user's script gives to `husky set` and `husky add`."""
    calls = [call for call in calls if _hook_named_by(call) == arrival.real and len(call.args) == 3]
    text = text_of(arrival.staged)
    if not calls or text is None:
        return False
    beginnings = list(_HOOK_BEGINNINGS)
    old_text = text_of(arrival.real)
    if old_text is not None and all(call.args[0] == "add" for call in calls):
        beginnings = [old_text]
    lines = set()
    for call in calls:
        lines.update(_spellings_of(call.args[2]))
    for beginning in beginnings:
        added = text.removeprefix(beginning)
        if text.startswith(beginning) and added.endswith("\n") and lines.issuperset(added[:-1].split("\n")):
            return True
    return False


def _spellings_of(word: str) -> set[str]:
    """Return what the shell may make of a word: `$1` is empty, unless it was quoted."""
    return {word, word.replace("\\$", "$"), re.sub(r"\$[1-9@]", "", word)}
