"""Which changes to git's hooks are delivered without a grant, since a hook installer has made them.

A trace cannot say which process wrote a file, since paths in it can be raced. So a change passes in one of two ways:
nothing but installers ran in the script, or the file is just what an installer makes of the user's own settings.
"""

import os

from safeinstall.core.delivery.git_files import hook_paths, hooks_at
from safeinstall.core.delivery.guarded import delivery_lists
from safeinstall.core.delivery.hooks import lefthook, simple_git_hooks
from safeinstall.core.delivery.hooks.husky import HuskyFiles
from safeinstall.core.delivery.in_use import RouteSet
from safeinstall.core.delivery.routes import Arrival
from safeinstall.core.layout import Layout
from safeinstall.core.manifest import MANIFEST, read_json
from safeinstall.core.script import HookSetup, Script
from safeinstall.core.stage.stage import Stage
from safeinstall.files import is_within
from safeinstall.links import follow


class HookException:
    """Says which of a script's changes the exception covers. Only scripts that run alone change its state."""

    def __init__(self, layout: Layout, stage: Stage) -> None:
        self.new_hooks = RouteSet()  # Where git will find hooks, by a core.hooksPath that the exception has accepted.
        self._layout = layout
        self._stage = stage
        self._chosen_folders: dict[HookSetup, str] = {}  # What each script has pointed git at.

    def covers_file(self, arrival: Arrival, script: Script) -> bool:
        """Whether an installer makes this very change."""
        setup, repository = script.hooks, self._layout.repository
        if setup is None or repository is None:
            return False
        husky = self._husky_in(script)
        if husky and husky.makes(arrival):
            return True
        if not any(is_within(arrival.real, path) for path in setup.writes):
            return False
        if setup.is_vouched_for:
            return True
        if "simple-git-hooks" in setup.installers and simple_git_hooks.makes(arrival, script.folder):
            return True
        return "lefthook" in setup.installers and lefthook.makes(arrival, setup.templates, repository)

    def accept_hooks_path(self, values: list[str], script: Script) -> bool:
        """Whether these values of core.hooksPath are husky's. If so, the hooks there are guarded from now on."""
        husky = self._husky_in(script)
        if husky is None or len(values) != 1:
            return False
        if ".." in values[0].split("/"):
            return False  # After a link, it would lead somewhere else than it seems to.
        top = husky.repository.top
        folder = os.path.normpath(os.path.join(top, values[0]))
        if not husky.has_set_up(folder, self._stage.locate):
            return False
        self._chosen_folders[husky.setup] = folder
        for path in hooks_at(folder, top):
            self.new_hooks.add(follow(path))
        return True

    def take_over(self, other: "HookException") -> None:
        """Guard the hooks that another install of the transaction has pointed git at."""
        self.new_hooks.destinations.update(other.new_hooks.destinations)
        self.new_hooks.steps.update(other.new_hooks.steps)

    def hooks_turned_on_by(self, script: Script) -> list[str]:
        """Return the user's own hooks that git will run, now that the script has pointed it at husky's folder."""
        if script.hooks is None or script.hooks not in self._chosen_folders:
            return []
        folder = self._chosen_folders[script.hooks].removesuffix("/_")
        return sorted(hook for hook in hook_paths(folder) if os.path.isfile(hook))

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

    def _husky_in(self, script: Script) -> HuskyFiles | None:
        """Return None unless it is a script of the project's that may call husky."""
        setup, repository = script.hooks, self._layout.repository
        if setup is None or repository is None or not script.is_project or "husky" not in setup.installers:
            return None
        return HuskyFiles(self._layout, repository, setup)
