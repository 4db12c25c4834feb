"""What a script is given without a grant, because of how this project and its packages are laid out."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace

from safeinstall.core.delivery.guarded import delivery_lists
from safeinstall.core.delivery.gyp_output import has_gyp_file, output_folders
from safeinstall.core.delivery.hooks.setup import EarlierScripts, HookLender
from safeinstall.core.identity.eligibility import GrantEligibility
from safeinstall.core.layout import Layout
from safeinstall.core.manifest import MANIFEST, read_json, table
from safeinstall.core.script import Script
from safeinstall.core.tree import is_plain_file, is_plain_folder, walk
from safeinstall.files import is_in_modules
from safeinstall.policy.model import Policy
from safeinstall.scripts.effects import ScriptEffects

_PRISMA_CLIENT = "@prisma/client"
# The client downloads its engine into these. If it finds them read-only, it generates nothing usable, yet succeeds.
_ENGINE_HOLDERS = ("prisma", "@prisma/engines")
_SCHEMA_ENDING = ".prisma"


@dataclass(frozen=True)
class KnownNeeds:
    """Looks at the stage just before a script starts."""

    layout: Layout
    policy: Policy
    eligibility: GrantEligibility
    effects: ScriptEffects
    on_host: Callable[[str], str]
    locate: Callable[[str], str]

    def with_files(self, script: Script) -> Script:
        """Return the script with what it is lent to build an addon, or to generate Prisma's client."""
        script = replace(script, build_folders=self._build_folders(script))
        if script.package.key != _PRISMA_CLIENT or script.package.doubt:
            return script
        return replace(script, lent_reads=self._named_schema_files(), lent_writes=self._engine_folders(script))

    def with_hooks(self, script: Script) -> Script:
        """Return the script with what it is lent to install git's hooks."""
        repository = self.layout.repository
        if repository is None or not (script.is_project or script.package.key in delivery_lists().hook_installers):
            return script
        earlier = EarlierScripts(frozenset(self.effects.authors()), self.effects.nested_roots())
        ignored = self.layout.places.patterns(self.policy.grants_for(script.package).ignore)
        lender = HookLender(self.layout, repository, earlier, ignored, self.on_host, self.locate)
        return replace(script, hooks=lender.setup_for(script, self.eligibility.hook_installers()))

    def _build_folders(self, script: Script) -> tuple[str, ...]:
        if script.is_project or not has_gyp_file(self.on_host(script.folder)):
            return ()
        folders = output_folders(script.folder, self.eligibility.dependencies_of(script.folder), self.on_host)
        return tuple(folder for folder in folders if is_in_modules(folder))

    def _engine_folders(self, script: Script) -> tuple[str, ...]:
        """Return where the client keeps its engine. A grant by path would open whichever package lies there."""
        folders = []
        for folder in sorted(script.visible.folders if script.visible else ()):
            package = self.eligibility.packages.at(folder)
            if package and package.key in _ENGINE_HOLDERS:
                folders.append(folder)
        return tuple(folders)

    def _named_schema_files(self) -> tuple[str, ...]:
        """Return the files of the schema that a manifest of the project's names."""
        files = []
        for folder in sorted(self.layout.own_folders):
            named = table(read_json(f"{folder}/{MANIFEST}"), "prisma").get("schema")
            if isinstance(named, str) and "\0" not in named:
                files += self._schema_files(os.path.normpath(os.path.join(folder, named)))
        return tuple(files)

    def _schema_files(self, named: str) -> list[str]:
        """Return the named file, or those in the named folder. A checkout chose the name, so no other kind counts."""
        if not self.layout.is_in_project(named) or self.layout.is_in_git_folder(named):
            return []
        paths = [named]
        if is_plain_folder(named):
            paths = [entry.path for entry in walk(named, skip={f"{named}/node_modules", f"{named}/.git"})]
        return [path for path in paths if path.endswith(_SCHEMA_ENDING) and "*" not in path and is_plain_file(path)]
