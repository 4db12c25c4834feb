"""Which changes to git's hooks are delivered without a grant, since a hook installer has made them.

A trace cannot say which process wrote a file, since paths in it can be raced. So a change passes in one of two ways:
nothing but installers ran in the script, or the file is just what an installer makes of the user's own settings.
"""

import os
import threading
from collections.abc import Collection

from safeinstall.core.delivery.git_files import hooks_at
from safeinstall.core.delivery.guarded import delivery_lists
from safeinstall.core.delivery.hooks import lefthook, simple_git_hooks
from safeinstall.core.delivery.hooks.husky import HuskyFiles
from safeinstall.core.delivery.in_use import RouteSet
from safeinstall.core.delivery.routes import Arrival, upwards
from safeinstall.core.identity.index import PackageIndex
from safeinstall.core.layout import Layout
from safeinstall.core.manifest import MANIFEST, read_json
from safeinstall.core.script import HookInstaller, HookSetup, Script
from safeinstall.core.stage.stage import Stage
from safeinstall.files import is_within
from safeinstall.links import follow
from safeinstall.policy.model import Policy


class HookException:
    """Hears of each script's changes, and says which of them the exception covers. Scripts end on several threads."""

    def __init__(self, layout: Layout, policy: Policy, packages: PackageIndex, stage: Stage) -> None:
        self.new_hooks = RouteSet()  # Where git will find hooks, by a core.hooksPath that the exception has accepted.
        self._layout = layout
        self._packages = packages
        self._stage = stage
        self._husky = HuskyFiles(layout, policy, packages, stage)
        self._lock = threading.Lock()  # Guards the rest.
        self._meddled_with: set[str] = set()  # What scripts have changed, each outside its own package.
        self._vouched_for: dict[HookSetup, bool] = {}  # Whether only installers ran in the script that had it.

    def note_changes(self, script: Script, changed: Collection[str]) -> None:
        """Note the paths that a script has changed. Call it before asking about any of them."""
        self._is_vouched_for(script)  # That is settled by what earlier scripts have changed.
        with self._lock:
            for path in changed:
                if not script.is_in_modules or self._packages.folder_of(path) != script.folder:
                    self._meddled_with.add(path)

    def covers_file(self, arrival: Arrival, script: Script) -> bool:
        """Whether an installer makes this very change."""
        if self._husky.covers_file(arrival, script):
            return True
        setup = script.hooks
        if setup is None or not any(is_within(arrival.real, path) for path in setup.writes):
            return False
        if self._is_vouched_for(script):
            return True
        return script.is_project and any(self._is_as_written_by(each, arrival, script) for each in setup.installers)

    def accept_hooks_path(self, values: list[str], script: Script) -> bool:
        """Whether these values of core.hooksPath are husky's. If so, the hooks there are guarded from now on."""
        repository = self._layout.repository
        if repository is None or len(values) != 1:
            return False
        if ".." in values[0].split("/"):
            return False  # After a link, it would lead somewhere else than it seems to.
        folder = os.path.normpath(os.path.join(repository.top, values[0]))
        if not self._husky.has_set_up(folder, script, is_vouched_for=self._is_vouched_for(script)):
            return False
        for path in hooks_at(folder, repository.top):
            self.new_hooks.add(follow(path))
        return True

    def changes_settings(self, arrival: Arrival) -> bool:
        """Whether it is a manifest of the project's, in which the commands that an installer's hooks run are new."""
        folder, name = os.path.split(arrival.real)
        if name != MANIFEST or folder not in self._layout.own_folders or arrival.staged is None:
            return False
        before = read_json(arrival.real)
        after = read_json(arrival.staged)
        for fields in delivery_lists().hook_installers.values():
            if any(after.get(field) and after[field] != before.get(field) for field in fields):
                return True
        return False

    # Nothing but installers ran

    def _is_vouched_for(self, script: Script) -> bool:
        if script.hooks is None:
            return False
        with self._lock:
            if script.hooks not in self._vouched_for:
                self._vouched_for[script.hooks] = self._ran_only_installers(script, script.hooks)
            return self._vouched_for[script.hooks]

    def _ran_only_installers(self, script: Script, setup: HookSetup) -> bool:
        """Whether the script's code, and all that told it what to write, was the installers' or the user's."""
        if script.is_project and not setup.runs_nothing_else:
            return False
        inputs = {f"{folder}/{MANIFEST}" for folder in self._layout.own_folders}
        for call in setup.calls:
            if call.program != "husky":  # Another's argument may name its settings.
                inputs.update(os.path.normpath(os.path.join(call.cwd, word)) for word in call.args)
        if not inputs.isdisjoint(self._meddled_with):
            return False
        return all(self._is_untouched(installer) for installer in setup.installers)

    def _is_untouched(self, installer: HookInstaller) -> bool:
        return all(installer.code.isdisjoint(upwards(path)) for path in self._meddled_with)

    # The file is what an installer writes

    def _is_as_written_by(self, installer: HookInstaller, arrival: Arrival, script: Script) -> bool:
        repository = self._layout.repository
        if installer.name == "simple-git-hooks":
            return simple_git_hooks.makes(arrival, script.folder)
        if installer.name != "lefthook" or repository is None:
            return False
        with self._lock:
            is_untouched = self._is_untouched(installer)
        return is_untouched and lefthook.makes(arrival, installer, repository, self._stage.path)
