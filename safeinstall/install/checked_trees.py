"""Which checks the manager has been through, so that one that it went round is never taken for a pass."""

import os
from collections.abc import Collection

from safeinstall.errors import ManagerError


class CheckedTrees:
    """A tree is named by its folder. An install may build several, such as a git dependency's beside the project's.

    One tree's checks never stand for another's.
    """

    def __init__(self) -> None:
        self._with_plan: set[str] = set()
        self._with_releases: set[str] = set()

    def note_plan(self, tree: str) -> None:
        self._with_plan.add(os.path.realpath(tree))

    def note_releases(self, tree: str) -> None:
        self._with_releases.add(os.path.realpath(tree))

    def has_releases_of(self, tree: str) -> bool:
        return os.path.realpath(tree) in self._with_releases

    def require_one_of(self, trees: Collection[str]) -> None:
        """Raise unless one of these trees has had both its plan and its releases checked."""
        planned = self._with_plan.intersection(os.path.realpath(tree) for tree in trees)
        if not planned:
            raise finished_unchecked("without showing what it meant to install, so that was not checked")
        if planned.isdisjoint(self._with_releases):
            raise finished_unchecked("without showing what it had unpacked, so those releases were not checked")


def finished_unchecked(how: str) -> ManagerError:
    remedy = "Reinstall it, switch to another version, or upgrade safeinstall."
    return ManagerError(f"The package manager finished {how}.", remedy)
