"""husky's exception: the project's own scripts may set up the real husky without a grant, bar under `strict`."""

import os
from dataclasses import dataclass

from safeinstall.core.delivery.guarded import HUSKY_FOLDER, delivery_lists, known_root
from safeinstall.core.delivery.routes import Arrival
from safeinstall.core.identity.index import PackageIndex
from safeinstall.core.layout import Layout
from safeinstall.core.script import Script
from safeinstall.core.stage.stage import Stage
from safeinstall.core.tree import digest, is_plain_file
from safeinstall.policy.model import Policy

# The file that runs the project's hooks, by the folder that git is pointed at. Version 9 changed both.
_RUNNERS = {"/.husky/_": "h", "/.husky": "_/husky.sh"}


@dataclass(frozen=True)
class HuskyException:
    """Goes by the content of what was written, since any program that the script starts can write there."""

    layout: Layout
    policy: Policy
    packages: PackageIndex
    stage: Stage

    def covers_file(self, arrival: Arrival, script: Script) -> bool:
        """Whether husky makes this very change."""
        folder, name = os.path.split(arrival.real)
        if not self._is_huskys_folder(folder) or not self._applies_to(script):
            return False
        if arrival.staged is None:
            return name == "husky.sh"  # 9.1.1 removes it.
        return _is_as_husky_writes(arrival.staged, name)

    def covers_hooks_path(self, values: list[str], script: Script) -> bool:
        """Whether these values of core.hooksPath point git at a folder that husky has set up."""
        repository = self.layout.repository
        if repository is None or len(values) != 1 or not self._applies_to(script):
            return False
        if ".." in values[0].split("/"):
            return False  # After a link, it would lead somewhere else than it seems to.
        hooks = os.path.normpath(os.path.join(repository.top, values[0]))
        for ending, runner in _RUNNERS.items():
            folder, name = os.path.split(f"{hooks}/{runner}")
            if hooks.endswith(ending) and self._is_huskys_folder(folder):
                return _is_as_husky_writes(self.stage.path(f"{folder}/{name}"), name)
        return False

    def _applies_to(self, script: Script) -> bool:
        if not script.is_project or not self.policy.trust_project:
            return False
        return any(each.source == "registry" and each.name == "husky" for each in self.packages.packages().values())

    def _is_huskys_folder(self, folder: str) -> bool:
        """Whether it is a `.husky/_` among the project's sources, or at the top of its repository."""
        if not folder.endswith(HUSKY_FOLDER):
            return False
        repository = self.layout.repository
        if repository and folder == repository.top + HUSKY_FOLDER:
            return True
        if not self.layout.is_in_project(folder):
            return False
        name = folder.removeprefix(self.layout.places.project)
        return known_root(name) == name


def _is_as_husky_writes(staged: str, name: str) -> bool:
    lists = delivery_lists()
    if name in lists.git_hooks.patterns:
        name = "hook"
    elif name == "hook":
        return False
    return is_plain_file(staged) and digest(staged) in lists.husky.get(name, ())
