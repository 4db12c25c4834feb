"""The hidden files that a script wanted, though tools that look for them by habit do as well without.

`read_rules` judges every other hidden file as it is missed. These depend on who looked, and on how the script ended.
"""

import posixpath
import re
from collections.abc import Iterator

from safeinstall.files import is_within
from safeinstall.policy.findings import Finding, grant_for
from safeinstall.policy.knowledge import knowledge
from safeinstall.rules.facts import ScriptFacts
from safeinstall.rules.own_code import runs_own_code
from safeinstall.rules.processes import Program
from safeinstall.rules.read_rules import grant_to_read

_MOST_REMEMBERED = 1000
_MOST_ENTRIES = 20
_PACKAGE_NAME = r"(?:@[\w.-]+/)?\w[\w.-]*"
_MISSING_PACKAGE = re.compile(rf"(?i)(?:find|resolve)[\w ]* ['\"]({_PACKAGE_NAME})")
_ASKS_WHO_THE_USER_IS = re.compile(r" config .*\buser\.(name|email)$")


class MissedFileWatch:
    """Notes the files of the project and its repository that one script did not find."""

    def __init__(self, facts: ScriptFacts) -> None:
        self._facts = facts
        self._missed: dict[str, bool] = {}  # Each path, and whether it was looked for on purpose.
        self._listed: dict[str, None] = {}  # The folders above the project that its own code has listed.
        self._missing_packages: set[str] = set()  # Those that the project's node_modules lacks, by name.

    def see_missing(self, path: str, program: Program | None) -> None:
        """Take a path that was not found."""
        facts = self._facts
        area = facts.area(path)
        if area == "own":
            self._note_if_package(path)
        elif area in ("system", "modules") or self._missed.get(path) or len(self._missed) > _MOST_REMEMBERED:
            return
        elif self._is_users_name_for_git(path, program):
            self._missed[path] = True
        elif self._is_usually_quiet(path) and not self._is_settled(path) and facts.exists(path):
            self._missed[path] = self._is_on_purpose(path, program)

    def see_listing(self, folder: str, program: Program | None) -> None:
        """Take a folder that was listed. One above the project seems to hold nothing else."""
        places = self._facts.places
        is_above = folder != places.project and is_within(places.project, folder)
        if is_above and self._facts.is_project and runs_own_code(self._facts, program):
            self._listed[folder] = None

    def findings(self, complaint: str | None) -> Iterator[Finding]:
        """Yield a warning for each file that mattered. `complaint` is what the script printed, if it failed."""
        for path, is_on_purpose in self._missed.items():
            if is_on_purpose or self._turned_out_to_matter(path, complaint or ""):
                yield self._missed_file(path)
        for folder in self._listed:
            yield from self._missed_entries(folder)

    def _note_if_package(self, path: str) -> None:
        modules = f"{self._facts.folder}/node_modules/"
        if path.startswith(modules) and len(self._missing_packages) < _MOST_REMEMBERED:
            name = path.removeprefix(modules)
            if re.fullmatch(_PACKAGE_NAME, name):
                self._missing_packages.add(name)

    def _is_users_name_for_git(self, path: str, program: Program | None) -> bool:
        """Whether the project's script asks git who the user is, and git has missed the file that says so."""
        facts = self._facts
        if program is None or path != f"{facts.places.home}/.gitconfig" or not facts.is_project:
            return False
        if not _ASKS_WHO_THE_USER_IS.search(program.line) or not runs_own_code(facts, program.parent):
            return False
        return facts.exists(path) and not self._is_settled(path)

    def _is_usually_quiet(self, path: str) -> bool:
        """Whether it is a path of the checkout's of which `read_rules` may have said nothing."""
        facts = self._facts
        is_beside_project = facts.places.is_beside_project(path)
        if path.endswith("/.git"):
            return False
        if path in facts.quiet_reads:
            return is_beside_project or facts.area(path) == "project"
        return is_beside_project and not facts.is_hidden(path)  # A dot folder.

    def _is_settled(self, path: str) -> bool:
        facts = self._facts
        return path in facts.readable or path in facts.ignored or path in facts.unreadable

    def _is_on_purpose(self, path: str, program: Program | None) -> bool:
        """Whether the project's script wanted this very file, as opposed to trying each folder above it."""
        facts = self._facts
        if not facts.is_project or path.endswith("/node_modules"):
            return False
        if facts.is_manager(program) or facts.is_system_program(program, "git"):
            return False
        if "/node_modules/" in path:
            return True  # Such as a bin that is installed above the project, and would have been found.
        is_above = is_within(facts.places.project, posixpath.dirname(path))
        if not is_above or posixpath.basename(path) in knowledge().build_settings:
            return True
        return runs_own_code(facts, program)

    def _turned_out_to_matter(self, path: str, complaint: str) -> bool:
        if not path.endswith("/node_modules"):
            return path in complaint or f"../{posixpath.basename(path)}" in complaint
        if not self._facts.is_project:
            return False
        # Node does not ask for a package in a node_modules that it has not found.
        wanted = self._missing_packages.union(_MISSING_PACKAGE.findall(complaint)[:_MOST_ENTRIES])
        return any(self._facts.exists(f"{path}/{name}") for name in wanted)

    def _missed_file(self, path: str) -> Finding:
        holder, in_modules, _ = path.partition("/node_modules/")
        if in_modules:
            path = f"{holder}/node_modules"
        short = self._facts.places.short(path)
        message = f"looked for {short}, which is hidden from it"
        return Finding("hidden-file", "warn", message, subject=short, grant=grant_to_read(self._facts, path))

    def _missed_entries(self, folder: str) -> list[Finding]:
        facts = self._facts
        if not facts.places.top or not is_within(folder, facts.places.top):
            return []
        findings = []
        for path in facts.harmless_entries(folder):
            if facts.places.is_beside_project(path) and not self._is_settled(path):
                short = facts.places.short(path)
                message = f"listed the folder that holds {short}, which is hidden from it"
                findings.append(Finding("hidden-file", "warn", message, subject=short, grant=grant_for("read", short)))
        return findings[:_MOST_ENTRIES]
