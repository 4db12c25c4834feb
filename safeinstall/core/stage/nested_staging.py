"""The stage as a nested install finds it."""

import os
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from safeinstall.core.access.plan import PathRule
from safeinstall.core.identity.index import PackageIndex
from safeinstall.core.layout import Layout
from safeinstall.core.protected import ProtectedPaths
from safeinstall.core.stage.staging import ManagerFiles, Staging
from safeinstall.core.tree import is_plain_path, remove_tree
from safeinstall.errors import StorageError
from safeinstall.links import links_on_the_way
from safeinstall.policy.model import Policy

if TYPE_CHECKING:
    from safeinstall.core.stage.project_for_scripts import ProjectForScripts


class NestedStaging(Staging):
    """Brings in only what the script that asked can see: it chose this install, and gains no file of the user's by it.

    `shown` are the staged paths that the script which asked sees whole. The manager sees those and no others.
    """

    def __init__(
        self,
        outer: Staging,
        shown: Sequence[str],
        layout: Layout,
        files: ManagerFiles,
        policy: Policy,
        packages: PackageIndex,
    ) -> None:
        super().__init__(outer.stage, layout, files, policy, packages)
        self.left_out = outer.left_out
        self.local_folders = outer.local_folders
        self._outer = outer
        self._shown = shown

    def add_manifests(self) -> list[PathRule]:
        self._refuse_protected_packages()
        rules = []
        for path in self._shown:
            staged = self.stage.path(path)
            if not is_plain_path(staged):
                raise StorageError(
                    f"{self._layout.places.short(path)} is reached through a link, so nothing can be installed there.",
                    "See which script made the link, with `safeinstall explain`.",
                )
            self.stage.make_private(path)
            rules.append(PathRule(path, "writable", staged))
        self._add_what_shows_through()
        return rules

    def _add_what_shows_through(self) -> None:
        """Copy in the local packages of this install that the script has seen only through an overlay."""
        files = self._files
        staged_already = self.local_folders
        named = {self._layout.root, *files.beside_manifests, *(source.place for source in files.local_sources)}
        for written in sorted(named - staged_already):
            for path in (*links_on_the_way(written), os.path.realpath(written)):
                if path not in staged_already:
                    self.add_sources(path)

    def prefer_sketches(self) -> None:
        """Do nothing: the script has had all of node_modules."""

    def fill_modules(self, *, from_nothing: bool) -> None:
        """node_modules came in with the script's sources. With `from_nothing`, remove those that no install made."""
        if not from_nothing:
            return
        for folder in sorted(self._layout.own_folders - self._outer.own_folders):
            modules = f"{folder}/node_modules"
            if modules not in self.left_out and is_plain_path(self.stage.path(folder)):
                self.left_out.add(modules)
                remove_tree(self.stage.path(modules))

    def add_sources(self, folder: str) -> None:
        """Copy in what the script sees through an overlay. All else that this install may use is staged already."""
        if self._layout.is_in_project(folder) and is_plain_path(os.path.dirname(self.stage.path(folder))):
            self._outer.add_sources(folder)

    def project_for_scripts(self) -> "ProjectForScripts":
        return self._outer.project_for_scripts()

    @cached_property
    def protected(self) -> ProtectedPaths:
        """What the user's own install protects. A folder that a script has chosen exempts nothing."""
        return self._outer.protected
