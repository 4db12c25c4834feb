"""What a script is given without a grant, because of how this project and its packages are laid out."""

import os
from collections.abc import Callable
from dataclasses import replace

from safeinstall.core.delivery.gyp_output import has_gyp_file, output_folders
from safeinstall.core.delivery.hooks.setup import HookSetups
from safeinstall.core.identity.eligibility import GrantEligibility
from safeinstall.core.layout import Layout
from safeinstall.core.manifest import MANIFEST, read_json, table
from safeinstall.core.script import Script
from safeinstall.core.tree import is_plain_file, is_plain_folder, walk
from safeinstall.files import is_in_modules
from safeinstall.policy.model import Policy

_SCHEMA_READER = "@prisma/client"
_SCHEMA_ENDING = ".prisma"


class KnownNeeds:
    """Looks at the stage just before a script starts."""

    def __init__(
        self, layout: Layout, policy: Policy, eligibility: GrantEligibility, on_host: Callable[[str], str]
    ) -> None:
        self._layout = layout
        self._eligibility = eligibility
        self._on_host = on_host
        self._hook_setups = HookSetups(layout, policy, eligibility, on_host)

    def added_to(self, script: Script) -> Script:
        """Return the script with the paths that it is lent."""
        return replace(
            script,
            hooks=self._hook_setups.for_script(script.package, script.folder, script.command),
            build_folders=self._build_folders(script),
            named_files=self._named_files(script),
        )

    def _build_folders(self, script: Script) -> tuple[str, ...]:
        if script.is_project or not has_gyp_file(self._on_host(script.folder)):
            return ()
        folders = output_folders(script.folder, self._eligibility.dependencies_of(script.folder), self._on_host)
        return tuple(folder for folder in folders if is_in_modules(folder))

    def _named_files(self, script: Script) -> tuple[str, ...]:
        """Return the files of the schema that a manifest of the project's names for Prisma's client."""
        if script.package.key != _SCHEMA_READER or script.package.doubt:
            return ()
        files = []
        for folder in sorted(self._layout.own_folders):
            named = table(read_json(f"{folder}/{MANIFEST}"), "prisma").get("schema")
            if isinstance(named, str) and "\0" not in named:
                files += self._schema_files(os.path.normpath(os.path.join(folder, named)))
        return tuple(files)

    def _schema_files(self, named: str) -> list[str]:
        """Return the named file, or those in the named folder. A checkout chose the name, so no other kind counts."""
        if not self._layout.is_in_project(named) or self._layout.is_in_git_folder(named):
            return []
        paths = [named]
        if is_plain_folder(named):
            paths = [entry.path for entry in walk(named, skip={f"{named}/node_modules", f"{named}/.git"})]
        return [path for path in paths if path.endswith(_SCHEMA_ENDING) and "*" not in path and is_plain_file(path)]
