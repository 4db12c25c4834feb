"""The files of a project that even its own scripts may not change freely."""

import os
from functools import cached_property

from safeinstall.policy.knowledge import knowledge
from safeinstall.policy.places import Patterns, Places

_OUR_FILES = ("safeinstall.y*ml", "safeinstall.lock", "node_modules/.safeinstall*")


class GuardedFiles:
    """The review of changes decides by these lists. The rules use them too, to name an attempt as it is made."""

    def __init__(self, places: Places) -> None:
        self._places = places

    def is_ours(self, path: str) -> bool:
        """Whether it is safeinstall's policy, behaviour lock or record, which no grant can open."""
        return path in self._ours

    def runs_by_itself(self, path: str) -> bool:
        """Whether git, an editor, an agent or CI will later run or obey this file."""
        below_project = path[len(self._places.project) :]
        if "/node_modules/" in below_project or path in self.husky:
            return False
        if os.path.basename(path) == ".husky":
            return False  # The folder alone, which husky makes on its way to `.husky/_`.
        return path in self.autorun or path in self._hook_folders

    @cached_property
    def autorun(self) -> Patterns:
        """Tool, editor, agent and CI configuration."""
        return self._places.patterns(knowledge().autorun)

    @cached_property
    def husky(self) -> Patterns:
        """The hooks folder that the project's own scripts may write without a grant."""
        return self._places.patterns(knowledge().husky)

    @cached_property
    def _hook_folders(self) -> Patterns:
        return self._places.patterns(knowledge().hook_folders)

    @cached_property
    def _ours(self) -> Patterns:
        return self._places.patterns(_OUR_FILES)
