"""Which hook installers a script may use without a grant, and the paths that it is lent for them."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from safeinstall.core.delivery.guarded import HUSKY_FOLDER, delivery_lists
from safeinstall.core.delivery.hooks import husky, lefthook
from safeinstall.core.delivery.hooks.commands import ScriptReading
from safeinstall.core.delivery.routes import upwards
from safeinstall.core.identity.eligibility import GrantEligibility
from safeinstall.core.layout import Layout
from safeinstall.core.repository import Repository, read_settings
from safeinstall.core.script import HookInstaller, HookSetup, InstallerCall
from safeinstall.core.tree import is_plain_path
from safeinstall.files import is_in_modules, is_within
from safeinstall.policy.findings import Package
from safeinstall.policy.knowledge import knowledge
from safeinstall.policy.model import Policy


@dataclass(frozen=True)
class HookSetups:
    """Looks at the stage just before a script starts."""

    layout: Layout
    policy: Policy
    eligibility: GrantEligibility
    on_host: Callable[[str], str]

    def for_script(self, package: Package, folder: str, command: str) -> HookSetup | None:
        """Return None unless the script is the project's or an installer's, and the project has chosen an installer."""
        repository = self.layout.repository
        is_project = package.source == "project"
        if repository is None or not (is_project or package.key in delivery_lists().hook_installers):
            return None
        installers = self.eligibility.hook_installers()
        if is_project:
            return self._for_project(repository, package, folder, command, installers)
        own = tuple(installer for installer in installers if installer.folder == folder)
        if not own:
            return None
        paths = self._paths_for(own[0], repository)
        return HookSetup(own, self._lendable(paths, package, repository), _settings_above(own, self.layout))

    def _for_project(
        self, repository: Repository, package: Package, folder: str, command: str, installers: Sequence[HookInstaller]
    ) -> HookSetup | None:
        with_bins = tuple(installer for installer in installers if installer.has_bin)
        if not with_bins:
            return None
        reading = ScriptReading(folder, command, [installer.name for installer in with_bins])
        paths: list[str] = []
        for installer in with_bins:
            if installer.name == "husky":
                paths += [folder + HUSKY_FOLDER, repository.top + HUSKY_FOLDER, *husky.paths_named_by(reading.calls)]
            else:
                paths += self._paths_for(installer, repository)
        return HookSetup(
            installers=with_bins,
            writes=self._lendable(paths, package, repository),
            reads=_settings_above(with_bins, self.layout),
            calls=tuple(reading.calls),
            runs_nothing_else=reading.runs_nothing_else and self._finds_installers(folder, reading.calls, with_bins),
        )

    def _paths_for(self, installer: HookInstaller, repository: Repository) -> Iterator[str]:
        """Yield where an installer that writes into git's own hooks folder may leave files."""
        yield f"{repository.common}/hooks"
        yield f"{repository.own}/hooks"  # In a linked worktree some write there, though git does not look.
        chosen = dict(read_settings(repository.config)).get("core.hookspath")
        if chosen and not chosen.startswith("~"):
            yield os.path.normpath(os.path.join(repository.top, chosen))
        if installer.name == "lefthook":
            yield from lefthook.further_paths(repository)

    def _lendable(self, paths: Iterator[str] | list[str], package: Package, repository: Repository) -> tuple[str, ...]:
        """Return those that are this repository's, lie behind no link, and that the policy does not keep unwritten."""
        ignored = self.layout.places.patterns(self.policy.grants_for(package).ignore)
        lendable = []
        for path in dict.fromkeys(paths):
            if "*" in path or "\0" in path or path in ignored or not is_plain_path(path):
                continue
            if self._is_place_for_hooks(path, repository) and is_plain_path(self.on_host(path)):
                lendable.append(path)
        return tuple(lendable)

    def _is_place_for_hooks(self, path: str, repository: Repository) -> bool:
        if is_within(path, repository.common):
            return path.endswith(("/hooks", lefthook.CHECKSUM))
        if not is_within(path, repository.top) or is_in_modules(path.removeprefix(repository.top)):
            return False
        if is_within(self.layout.home, repository.top) and not self.layout.is_in_project(path):
            return False  # The repository is the home folder, where hooks may serve other repositories.
        return not any(is_within(folder, path) for folder in self.layout.local_folders)

    def _finds_installers(
        self, folder: str, calls: Sequence[InstallerCall], installers: Sequence[HookInstaller]
    ) -> bool:
        """Whether each name that the script calls leads into that installer, and no bin stands in for node or git."""
        if not calls or any(self._find_bin(folder, name) for name in knowledge().vital_programs):
            return False
        for call in calls:
            file = self._find_bin(folder, call.program)
            folders = [installer.folder for installer in installers if installer.name == call.program]
            if file is None or not any(is_within(file, self.on_host(each)) for each in folders):
                return False
        return True

    def _find_bin(self, folder: str, name: str) -> str | None:
        """Return the staged file that a script in `folder` runs by this name, if a package provides one."""
        for above in upwards(folder):
            link = self.on_host(f"{above}/node_modules/.bin/{name}")
            if os.path.lexists(link):
                return os.path.realpath(link)
        return None


def _settings_above(installers: Sequence[HookInstaller], layout: Layout) -> tuple[str, ...]:
    """Return the installers' files of settings that lie above the project. lefthook keeps its own at the top."""
    repository = layout.repository
    if repository is None or repository.top == layout.project or "*" in repository.top:
        return ()
    if not any(installer.name == "lefthook" for installer in installers):
        return ()
    return tuple(lefthook.settings_files(repository))
