"""What the rules are told of the variables and files that one script does not get, and of the sources that it does."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from safeinstall.core.access.plan import AccessPlan
from safeinstall.core.access.toolchain import ScriptSettings
from safeinstall.core.key import KEY_VARIABLE
from safeinstall.core.manifest import MANIFEST, read_json, table
from safeinstall.core.protected import ProtectedPaths
from safeinstall.core.redactor import Redactor
from safeinstall.core.script import Script
from safeinstall.core.secret_values import may_hold_secret, tokens_in
from safeinstall.core.tree import TreeTooLarge, is_plain_file, is_plain_folder, walk_live
from safeinstall.files import is_within
from safeinstall.policy.knowledge import knowledge, matches
from safeinstall.policy.model import Deny
from safeinstall.rules.facts import SourceText

_LARGEST_SOURCE = 2 << 20
_MOST_ENTRIES_SEARCHED = 20_000


def withheld_from(
    script: Script, plan: AccessPlan, deny: Deny, settings: ScriptSettings, redactor: Redactor
) -> dict[str, bool]:
    """Return each variable that the user has and that a grant would give the script, and whether it may be a secret."""
    offered = dict(script.variables.on_request)
    for name, value in settings.user_variables.items():
        if not name.startswith(settings.variable_prefix):  # The manager decides which of those a script is offered.
            offered[name] = value
    withheld = {}
    for name, value in offered.items():
        if not value or name in plan.variables or matches(name, (*deny.env, *knowledge().session_variables)):
            continue
        is_ours = name == KEY_VARIABLE or redactor.holds_own_secret(value)
        is_fit_to_show = not tokens_in(name)  # A setting's name can be any line of a file.
        if is_fit_to_show and not is_ours:
            withheld[name] = may_hold_secret(name, value) or redactor.holds_secret(value)
    return withheld


@dataclass(frozen=True)
class OwnSources:
    """Reads a script's own files as it has left them. Scripts shape the stage, so no link there is followed."""

    script: Script
    on_host: Callable[[str], str]

    def text_of(self, path: str) -> SourceText | None:
        content = small_file(self.on_host(path))
        if not content or b"\0" in content:
            return None
        is_projects = self.script.is_project and content == small_file(path)
        return SourceText(content.decode(errors="replace"), is_projects)

    def commands_in(self, folder: str) -> list[SourceText]:
        """Return the scripts of the manifest in that folder."""
        manifest = f"{folder}/{MANIFEST}"
        users = _scripts_in(manifest) if self.script.is_project else []
        return [SourceText(text, text in users) for text in _scripts_in(self.on_host(manifest))]

    def is_projects_command(self) -> bool:
        """Whether the script's command stands in the user's manifest, and was not put there by an earlier script."""
        return self.script.is_project and self.script.command in _scripts_in(f"{self.script.folder}/{MANIFEST}")


def small_file(path: str) -> bytes | None:
    """Return the content of a plain file, unless it is too large to be a source."""
    try:
        if is_plain_file(path) and os.path.getsize(path) <= _LARGEST_SOURCE:
            return Path(path).read_bytes()
    except OSError:
        return None
    return None


def _scripts_in(manifest: str) -> list[str]:
    if not is_plain_file(manifest):
        return []
    commands = table(read_json(manifest, follow=False), "scripts").values()
    return [command for command in commands if isinstance(command, str)]


class HiddenFolders:
    """Looks into the user's real folders, to find what can be granted without handing over a secret."""

    def __init__(self, protected: ProtectedPaths) -> None:
        self._protected = protected
        self._answers: dict[str, bool] = {}

    def is_harmless(self, path: str) -> bool:
        """Whether nothing at or below the real `path` is protected. What is too large to search is not harmless."""
        if path not in self._answers:
            try:
                self._answers[path] = self._search(path)
            except (OSError, TreeTooLarge):
                self._answers[path] = False
        return self._answers[path]

    def harmless_entries(self, folder: str) -> list[str]:
        """Return the paths in a real folder that are harmless, bar dot files and installed packages."""
        try:
            names = sorted(os.listdir(folder))
        except OSError:
            return []
        paths = [f"{folder}/{name}" for name in names if not name.startswith(".") and name != "node_modules"]
        return [path for path in paths if self.is_harmless(path)]

    def secret_folder_around(self, path: str, withheld: frozenset[str]) -> str | None:
        """Return the folder that was left out of the stage for its name, such as `.aws`, if `path` is really in one."""
        for folder in withheld:
            if not is_within(path, folder) or self._protected.protection_of(folder) != "secret":
                continue
            if is_plain_folder(folder) and os.path.lexists(path):
                return folder
        return None

    def _search(self, path: str) -> bool:
        if os.path.islink(path) or self._protected.protection_of(path):
            return False
        if not is_plain_folder(path):
            return True
        for count, entry in enumerate(walk_live(path, lambda entry: entry.name != "node_modules")):
            if count > _MOST_ENTRIES_SEARCHED or self._protected.protection_of(entry.path):
                return False
        return True
