"""Whether a script may have the install that it asks for, and on what terms.

A nested install works only in what the script may write itself, and takes its settings from the user's real files.
"""

import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from safeinstall.core.access.nested import writable_folders
from safeinstall.core.layout import Layout
from safeinstall.core.manifest import MANIFEST
from safeinstall.core.tree import is_plain_folder, is_plain_path
from safeinstall.files import is_in_modules, is_within
from safeinstall.install.staged_install import Nesting, StagedInstall
from safeinstall.managers.interface import Inputs, NestedRefusal, NestedRequest
from safeinstall.managers.known import SETTINGS_FILES
from safeinstall.policy.findings import grant_for
from safeinstall.scripts.questions import ScriptQuestion

_DEEPEST = 4
_SET_BY_THE_SHELL = ("PWD", "OLDPWD", "SHLVL", "_")


class NestedPlanner:
    """Plans one request, or raises NestedRefusal. `outer` is the install whose script asks."""

    def __init__(self, outer: StagedInstall, question: ScriptQuestion, request: NestedRequest) -> None:
        self._outer = outer
        self._question = question
        self._request = request
        self._stage = outer.staging.stage
        self._places = outer.layout.places
        self._writable = writable_folders(question.prepared.plan, question.prepared.project)
        # Those outside the project are read-only to the script, but the outer manager may write them.
        self._staged = sorted({*self._writable, *outer.layout.outside_folders})

    def plan(self, *, program_folder: str, shaped: Collection[str]) -> Nesting:
        """`program_folder` is the root for a program that is run once. Scripts have had a say in the `shaped` paths."""
        outer, request = self._outer, self._request
        if outer.depth >= _DEEPEST:
            remedy = "Check that the script does not install its own folder, which runs it again."
            raise NestedRefusal(f"that would nest installs more than {_DEEPEST} deep", remedy)
        root = program_folder if request.root is None else self._checked_root(request.root)
        is_users = request.root is not None and not is_in_modules(root)
        if is_users:
            self._check_links_in(root)
        changed = self._changed_variables()
        command = request.command(
            outer.command,
            root=root,
            cwd=request.cwd if self._stage_working_folder(request.cwd) else root,
            is_users=is_users,
            trust_project=outer.transaction.policy.trust_project,
            changed_variables=changed,
        )
        inputs = outer.transaction.manager.inputs(command)
        shown = self._paths_to_show(inputs) if request.root else [root]
        within_reach = (*shown, outer.layout.root, *outer.inputs.chosen)
        prefix = inputs.scripts.variable_prefix
        return Nesting(
            outer=outer,
            command=command,
            inputs=replace(inputs, layout=self._within_outer(inputs.layout), chosen=within_reach),
            shown=shown,
            is_as_user_left_it=is_users and request.names_only_releases and not _is_shaped(inputs, shaped),
            handed_down={name: value for name, value in changed.items() if not name.lower().startswith(prefix)},
            cancel=self._question.cancel,
        )

    def _checked_root(self, root: str) -> str:
        """Return the root, if it is a real path in what the script may write."""
        if not os.path.isabs(root) or not is_plain_path(root) or not is_plain_path(self._stage.path(root)):
            raise NestedRefusal("that folder is reached through a link", "Name the real folder in the script.")
        self._holder_of(root, among=self._writable)
        protected = self._outer.staging.protected
        if protected.protection_of(root) or protected.is_denied(root):
            raise NestedRefusal("that folder is kept from scripts", "Install somewhere else.")
        return root

    def _check_links_in(self, root: str) -> None:
        """Raise if the host would be led to a protected file, as it reads the manifest and the settings."""
        for name in (MANIFEST, *SETTINGS_FILES):
            if os.path.islink(f"{root}/{name}"):
                self._outer.staging.protected.check_link(f"{root}/{name}")

    def _stage_working_folder(self, path: str) -> bool:
        """Return whether it is a folder that the script may write. If that only shows through, it gets a twin."""
        if not any(is_within(path, folder) for folder in self._writable) or not is_plain_path(self._stage.path(path)):
            return False
        if not is_plain_folder(self._stage.locate(path)):
            return False
        if self._stage.is_sketched(path):
            self._stage.complete(path)
        elif not os.path.lexists(self._stage.path(path)):
            self._stage.add_folder(path)
        return True

    def _paths_to_show(self, inputs: Inputs) -> list[str]:
        """Return the staged paths that hold the root, and each local package or tarball that it names."""
        needed = {inputs.layout.root, *inputs.layout.local_folders}
        needed.update(os.path.realpath(source.place) for source in inputs.files.local_sources)
        return sorted({self._holder_of(path, among=self._staged) for path in sorted(needed)})

    def _holder_of(self, path: str, *, among: Iterable[str]) -> str:
        for folder in among:
            if is_within(path, folder):
                return folder
        short = self._places.short(path)
        if os.path.exists(path) and not is_within(self._outer.layout.root, path):
            raise NestedRefusal(f"it may not write {short}", grant=grant_for("write", short))
        raise NestedRefusal(
            f"{short} is thrown away with its sandbox", "Have it install in a folder of the project, or use npx."
        )

    def _changed_variables(self) -> Mapping[str, str]:
        """Return the variables that the script has set itself."""
        given = self._question.prepared.plan.environment
        changed = {}
        for name, value in self._request.variables.items():
            if given.get(name) != value and name not in _SET_BY_THE_SHELL:
                changed[name] = value
        return changed

    def _within_outer(self, own: Layout) -> Layout:
        """Return the layout in which a policy's paths, and the project that scripts see, are still the user's."""
        outer = self._outer.layout
        return replace(outer.including(own), root=own.root, global_lib=None, outer_root=outer.users_root)


def _is_shaped(inputs: Inputs, shaped: Collection[str]) -> bool:
    """Whether one of these paths is a manifest, a lockfile or an installed file of the install."""
    folders = inputs.layout.own_folders
    manifests = {f"{folder}/{name}" for folder in folders for name in inputs.files.manifest_names}
    modules = tuple(f"{folder}/node_modules/" for folder in folders)
    return any(path in manifests or path.startswith(modules) for path in shaped)
