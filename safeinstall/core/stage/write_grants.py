"""Staging the paths that write grants name, so that they are committed with the install or not at all."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

from safeinstall.core.access.grants import DeniedPaths
from safeinstall.core.access.plan import AccessPlan, GrantedPath
from safeinstall.core.layout import Layout
from safeinstall.core.stage.stage import Treatment
from safeinstall.core.stage.staging import Staging
from safeinstall.core.tree import is_folder, is_plain_path
from safeinstall.errors import PolicyError


@dataclass(frozen=True)
class WriteGrants:
    """Brings what is already at a granted path into the stage, so that a browser is not downloaded twice."""

    staging: Staging
    layout: Layout
    denied: DeniedPaths
    # `lock`, `review` and `inspect` must see all that a script does, not what is left to do on this machine.
    from_nothing: bool

    def stage_for(self, plan: AccessPlan) -> None:
        for rule in plan.rules.values():
            if rule.granted and rule.access == "writable":
                self._stage(rule.path, rule.granted, plan.hidden)

    def _stage(self, path: str, granted: GrantedPath, hidden: Collection[str]) -> None:
        stage = self.staging.stage
        staged = stage.path(granted.real)
        # A new entry may be a link. It is moved into the sandbox, and not followed.
        if not is_plain_path(os.path.dirname(staged) if granted.is_new_entry else staged):
            raise PolicyError(
                f"{self.layout.places.short(path)} is granted, but is reached through a link.",
                "Grant the path that it leads to.",
            )
        if not granted.is_in_modules:
            stage.add_root(granted.real, as_folder=False)
            if self._is_source(granted.real) or not self.from_nothing:
                stage.add(granted.real, partial(self._treatment_of, granted, hidden))
            else:
                self._leave_out(granted.real)
        if is_folder(staged):
            stage.make_private(granted.real)
        elif os.path.lexists(staged):
            stage.make_private(os.path.dirname(granted.real))

    def _leave_out(self, path: str) -> None:
        self.staging.left_out.add(path)
        if self.layout.is_in_git_folder(path) and is_folder(path):
            self.staging.stage.add_folder(path)  # Every repository has its hooks folder, so scripts count on that.

    def _is_source(self, path: str) -> bool:
        return self.layout.is_in_project(path) and not self.layout.is_in_git_folder(path)

    def _treatment_of(self, granted: GrantedPath, hidden: Collection[str], path: str) -> Treatment:
        if self.denied.is_unreadable(path) or path in hidden or path == self.staging.stage.folder:
            return "omit"
        # The project's own scripts share the stage, so its secrets stay out unless those may read them.
        if self.layout.is_in_project(path) and not self.layout.is_in_git_folder(granted.real):
            return self.staging.treatment_of(path)
        return "copy"
