"""What the stage needs before and after each script, so that no script can reach a file of the user's through it."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

from safeinstall.core.access.facts import ProjectFacts
from safeinstall.core.access.grants import DeniedPaths
from safeinstall.core.access.nested import FETCHED_PROGRAMS
from safeinstall.core.access.plan import AccessPlan
from safeinstall.core.access.script import own_folder
from safeinstall.core.file_changes import ProjectWatch
from safeinstall.core.identity.index import PackageIndex
from safeinstall.core.layout import Layout
from safeinstall.core.script import Script
from safeinstall.core.stage.staging import Staging
from safeinstall.core.stage.write_grants import WriteGrants
from safeinstall.core.tree import is_plain_path
from safeinstall.errors import StorageError
from safeinstall.files import is_within
from safeinstall.policy.model import Deny


@dataclass(frozen=True)
class ScriptStaging:
    """Readies the stage for scripts. Its methods are called in this order.

    A script that is taken from the cache needs only the last.
    """

    staging: Staging
    layout: Layout
    packages: PackageIndex
    deny: Deny
    from_nothing: bool  # See WriteGrants.

    def add_sources(self, script: Script) -> None:
        """Bring in the packages and the working trees that the script will see."""
        stage = self.staging.stage
        if self._writes_project(script):
            self.staging.project_for_scripts().bring_in()
            folders = set(self.layout.outside_folders)
        else:
            stage.complete()
            if script.is_in_modules or self.packages.checkout_of(script.folder):
                return
            folders = {script.folder}
            if script.is_project:
                folders.update(self.layout.outside_folders, self.layout.own_folders)
        if script.is_project:
            stage.add_folder(FETCHED_PROGRAMS)
        for folder in sorted(folders):
            stage.complete(folder)
            self.staging.add_sources(folder)

    def prepare(self, script: Script, project: ProjectFacts, plan: AccessPlan) -> None:
        """Stage all that the plan makes writable, with copies in place of hard links that it could write through."""
        self._refuse_links(project, plan)
        stage = self.staging.stage
        folder = own_folder(script, self.layout)
        is_fresh = script.is_in_modules and self.packages.is_unpacked(script.folder)
        if self._writes_project(script) and self.staging.project_for_scripts().is_overlaid:
            self.staging.make_room(path for path in plan.rules if not stage.answers_for(path))
        elif not (is_fresh or script.is_probe or project.checkout):
            stage.make_private(folder)
        repository = self.layout.repository
        if repository and is_within(repository.common, folder):
            stage.add_folder(repository.common)  # A place for its stand-in, which is not then committed.
        kept_out = list(project.our_folders)
        for rule in plan.write_grants():
            kept_out += rule.granted.kept_out if rule.granted else ()
        denied = DeniedPaths(self.layout.places, self.deny, kept_out)
        WriteGrants(self.staging, self.layout, denied, self.from_nothing).stage_for(plan)

    def watch(self, script: Script, folder: str) -> ProjectWatch | None:
        """Return what finds the script's changes in the project, if it may make any. `folder` is a free name."""
        if not self._writes_project(script):
            return None
        return self.staging.project_for_scripts().watch(folder)

    def give_up_overlay(self, script: Script) -> None:
        """Hear that the script's sandbox could not have one, and bring in a copy of the project. `prepare` again."""
        self.staging.project_for_scripts().give_up_overlay()
        self.add_sources(script)

    def after(self, changed_on_host: Iterable[str]) -> None:
        """Replace every hard link if the script left a symbolic one.

        The manager will follow that if it is a bin, and change the mode of whatever it leads to.
        """
        if any(os.path.islink(path) for path in changed_on_host):
            self.staging.stage.stop_linking()

    def _writes_project(self, script: Script) -> bool:
        return script.is_project and own_folder(script, self.layout) == self.layout.project

    def _refuse_links(self, project: ProjectFacts, plan: AccessPlan) -> None:
        """Raise if an earlier script has put a link in the stage, which would show this one whatever it leads to."""
        for rule in plan.rules.values():
            staged = project.on_host(rule.path)
            if rule.source == staged and not rule.granted and not is_plain_path(staged):
                short = self.layout.places.short(rule.path)
                raise StorageError(
                    f"{short} is reached through a link, so it cannot be shown to a script.",
                    "See which script made the link, with `safeinstall explain`.",
                )
