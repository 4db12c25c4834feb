"""Which hook installers a script may use without a grant, and the paths that it is lent for them."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from safeinstall.core.delivery.guarded import HUSKY_FOLDER, delivery_lists
from safeinstall.core.delivery.hooks import husky, lefthook, simple_git_hooks
from safeinstall.core.delivery.hooks.commands import ScriptReading
from safeinstall.core.delivery.routes import upwards
from safeinstall.core.layout import Layout
from safeinstall.core.manifest import MANIFEST
from safeinstall.core.repository import Repository, read_settings
from safeinstall.core.script import HookInstaller, HookSetup, InstallerCall, Script
from safeinstall.core.tree import is_plain_path
from safeinstall.files import is_in_modules, is_within
from safeinstall.policy.knowledge import knowledge
from safeinstall.policy.places import Patterns


@dataclass(frozen=True)
class EarlierScripts:
    """What the scripts that have run so far have had a say in."""

    changed: frozenset[str] = frozenset()  # Real paths, bar those in a script's own package.
    nested_roots: frozenset[str] = frozenset()  # The folders in which they have had packages installed.

    def have_tampered_with(self, installer: HookInstaller) -> bool:
        return any(not installer.code.isdisjoint(upwards(path)) for path in self.changed)

    def may_have_replaced(self, installer: HookInstaller) -> bool:
        return any(is_within(installer.folder, f"{root}/node_modules") for root in self.nested_roots)


@dataclass(frozen=True)
class HookLender:
    """Looks at the stage just before one script starts."""

    layout: Layout
    repository: Repository
    earlier: EarlierScripts
    ignored: Patterns  # What the policy keeps this script from writing.
    on_host: Callable[[str], str]
    locate: Callable[[str], str]  # The same, but for a file that is not staged it gives the real one.

    def setup_for(self, script: Script, proved: Iterable[HookInstaller]) -> HookSetup | None:
        """Return None unless the script is an installer's own, or is the project's and could call one."""
        installers = [installer for installer in proved if not self.earlier.have_tampered_with(installer)]
        if script.is_project:
            return self._for_project(script, installers)
        own = [installer for installer in installers if installer.folder == script.folder]
        if not own or not self._is_as_user_chose(own, ()):
            return None
        writes = self._lendable(self._paths_for(own[0]))
        return HookSetup(frozenset({own[0].name}), writes, self._settings_above(own), is_vouched_for=True)

    def _for_project(self, script: Script, installers: Sequence[HookInstaller]) -> HookSetup | None:
        programs = {command.split()[0] for command in delivery_lists().installer_commands}
        installers = [installer for installer in installers if installer.name in programs]
        if not installers:
            return None
        names = frozenset(installer.name for installer in installers)
        reading = ScriptReading(script.folder, script.command, names)
        paths: list[str] = []
        templates: dict[str, str] = {}
        for installer in installers:
            if installer.name == "husky":
                paths += [script.folder + HUSKY_FOLDER, self.repository.top + HUSKY_FOLDER]
                paths += husky.paths_named_by(reading.calls)
            else:
                paths += self._paths_for(installer)
            if installer.name == "lefthook" and not self.earlier.may_have_replaced(installer):
                templates |= lefthook.templates_of(installer, self.locate)
        return HookSetup(
            installers=names,
            writes=self._lendable(paths),
            reads=self._settings_above(installers),
            is_vouched_for=self._runs_only_installers(script.folder, reading, installers),
            calls=tuple(reading.calls),
            templates=templates,
        )

    # What is lent

    def _paths_for(self, installer: HookInstaller) -> Iterator[str]:
        """Yield where an installer that writes into git's own hooks folder may leave files."""
        repository = self.repository
        yield f"{repository.common}/hooks"
        yield f"{repository.own}/hooks"  # In a linked worktree some write there, though git does not look.
        chosen = dict(read_settings(repository.config)).get("core.hookspath")
        if chosen and not chosen.startswith("~"):
            yield os.path.normpath(os.path.join(repository.top, chosen))
        if installer.name == "lefthook":
            yield from lefthook.further_paths(repository)
        if installer.name == "simple-git-hooks":
            yield from simple_git_hooks.further_paths(installer)

    def _lendable(self, paths: Iterable[str]) -> tuple[str, ...]:
        """Return those that are this repository's, lie behind no link, and that the policy does not keep unwritten."""
        lendable = []
        for path in dict.fromkeys(paths):
            if "*" in path or "\0" in path or path in self.ignored or not is_plain_path(path):
                continue
            if self._is_place_for_hooks(path) and is_plain_path(self.on_host(path)):
                lendable.append(path)
        return tuple(lendable)

    def _is_place_for_hooks(self, path: str) -> bool:
        top = self.repository.top
        if is_within(path, self.repository.common):
            return path.endswith(("/hooks", lefthook.CHECKSUM))
        if not is_within(path, top) or is_in_modules(path.removeprefix(top)):
            return False
        if is_within(self.layout.home, top) and not self.layout.is_in_project(path):
            return False  # The repository is the home folder, where hooks may serve other repositories.
        return not any(is_within(folder, path) for folder in self.layout.local_folders)

    def _settings_above(self, installers: Sequence[HookInstaller]) -> tuple[str, ...]:
        """Return the installers' files of settings that lie above the project. lefthook keeps its own at the top."""
        top = self.repository.top
        if top == self.layout.project or "*" in top:
            return ()
        if not any(installer.name == "lefthook" for installer in installers):
            return ()
        return tuple(lefthook.settings_files(self.repository))

    # Whether nothing but installers will run

    def _runs_only_installers(self, folder: str, reading: ScriptReading, installers: Sequence[HookInstaller]) -> bool:
        if self.layout.outer_root:
            return False  # The script that started this install hands down its variables, such as NODE_OPTIONS.
        if not reading.calls or not reading.runs_nothing_else:
            return False
        if any(self._find_bin(folder, name) for name in knowledge().vital_programs):
            return False
        if not all(self._leads_to_installer(folder, call.program, installers) for call in reading.calls):
            return False
        return self._is_as_user_chose(installers, reading.calls)

    def _is_as_user_chose(self, installers: Iterable[HookInstaller], calls: Iterable[InstallerCall]) -> bool:
        """Whether no script has had a say in the installers' code, or in what tells them what to write."""
        inputs = {f"{folder}/{MANIFEST}" for folder in self.layout.own_folders}
        for call in calls:
            if call.program != "husky":  # Another's argument may name its settings.
                inputs.update(os.path.normpath(os.path.join(call.cwd, word)) for word in call.args)
        if not inputs.isdisjoint(self.earlier.changed):
            return False
        return not any(self.earlier.may_have_replaced(installer) for installer in installers)

    def _leads_to_installer(self, folder: str, program: str, installers: Sequence[HookInstaller]) -> bool:
        """Whether the bin of this name is the installer's. Any package may offer one."""
        file = self._find_bin(folder, program)
        if file is None:
            return False
        return any(each.name == program and is_within(file, self.on_host(each.folder)) for each in installers)

    def _find_bin(self, folder: str, name: str) -> str | None:
        """Return the staged file that a script in `folder` runs by this name, if a package provides one."""
        for above in upwards(folder):
            link = self.on_host(f"{above}/node_modules/.bin/{name}")
            if os.path.lexists(link):
                return os.path.realpath(link)
        return None
