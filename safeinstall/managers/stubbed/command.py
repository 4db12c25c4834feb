"""One install by pnpm or Yarn. To the rest of safeinstall it is a `Command`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from safeinstall.core.identity.manager_code import ManagerCode
from safeinstall.core.identity.sources import Source
from safeinstall.core.manifest import MANIFEST
from safeinstall.core.sandbox.spec import Node
from safeinstall.core.secret_values import argument_secrets
from safeinstall.managers.stubbed.dialect import Dialect
from safeinstall.managers.stubbed.family import ManagerFamily
from safeinstall.managers.stubbed.local_packages import LocalPackages
from safeinstall.managers.stubbed.release import ManagerProgram
from safeinstall.managers.stubbed.specs import without_name


@dataclass(frozen=True)
class Surveyed:
    """The local packages of an install."""

    own_folders: tuple[str, ...]  # The root and its workspaces.
    local: LocalPackages
    chosen: tuple[Source, ...]  # What the user named, as opposed to the project.


@dataclass(frozen=True)
class StubbedCommand:
    family: ManagerFamily
    dialect: Dialect

    installs_project = True
    forces_colour = False

    @property
    def words(self) -> tuple[str, ...]:
        return (self.family.name, *self.dialect.routed.args)

    @property
    def word(self) -> str | None:
        return self.dialect.routed.word

    @property
    def version(self) -> str:
        release = self.dialect.context.release
        return release.version if release else ""

    @property
    def node(self) -> Node:
        return self.dialect.npm.node

    @property
    def cwd(self) -> str:
        return self.dialect.context.cwd

    @property
    def root(self) -> str:
        return self.dialect.context.root

    @property
    def is_silent(self) -> bool:
        return self.dialect.is_silent

    @cached_property
    def secrets(self) -> frozenset[str]:
        return self.dialect.npm.secrets | self.dialect.secrets | argument_secrets(self.words)

    @property
    def variables(self) -> Mapping[str, str]:
        return self.dialect.npm.variables

    @property
    def build_settings(self) -> Mapping[str, bool]:
        return self.dialect.npm.build_settings

    @property
    def ignored_settings(self) -> Mapping[str, Sequence[str]]:
        return self.dialect.ignored_settings

    # What only these managers have

    @cached_property
    def program(self) -> ManagerProgram:
        return self.family.program(self.dialect.context)

    @cached_property
    def code(self) -> tuple[ManagerCode, ...]:
        """The project's code that the manager would load."""
        return self.family.code_in(self.dialect.context, self.dialect.routed.args)

    @property
    def resolved_files(self) -> list[str]:
        """The real paths of all that resolving may change: the manifests, the lockfile and the settings."""
        files = self.dialect.files
        manifests = [f"{folder}/{MANIFEST}" for folder in self.surveyed.own_folders]
        return [*manifests, *(f"{self.root}/{name}" for name in (files.lockfile, *files.settings))]

    @cached_property
    def surveyed(self) -> Surveyed:
        dialect = self.dialect
        own = [self.root, *dialect.workspaces()]
        local = LocalPackages()
        for folder in own:
            local.add_folder(folder)
        for spec in dialect.further_specs():
            local.add_spec(spec, self.root)
        chosen = []
        for argument in dialect.added_specs():
            source = local.add_spec(without_name(argument), dialect.context.start)
            if source:
                chosen.append(source)
        return Surveyed(tuple(map(os.path.realpath, own)), local, tuple(chosen))
