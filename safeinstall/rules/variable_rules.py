"""Which of the variables that were withheld from a script it would have used.

Reading the environment makes no system call, so this goes by the names in what the script ran and printed.
"""

import posixpath
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

from safeinstall.policy.findings import Finding, grant_for
from safeinstall.policy.knowledge import knowledge, matches
from safeinstall.rules.facts import ScriptFacts, SourceText
from safeinstall.rules.mentions import is_set_by, named_in_code, named_in_output
from safeinstall.rules.own_code import is_own_file, runs_own_code
from safeinstall.rules.processes import Program, is_interpreter
from safeinstall.trace.events import Event

_MOST_FILES = 5000
_MOST_COMMANDS = 200
_SHELLS = ("sh", "bash", "dash", "ash")
_MAY_DO_WITHOUT_A_SECRET = "It may hold a secret, which all the code that this script runs would see."
_NO_GRANT_FOR_A_SECRET = (
    "It may hold a secret, and only a dependency's word asks for it. "
    "Grant it `--env {name}` only if you know that it is needed, and trust that package with it."
)


@dataclass
class _Mentions:
    """The withheld variables that one script names."""

    places: dict[str, str] = field(default_factory=dict)  # By variable, where it was first found.
    by_project: set[str] = field(default_factory=set)  # Those that stand in words which no dependency has chosen.

    def add(self, names: Collection[str], place: str, *, is_projects: bool) -> None:
        for name in sorted(names):
            if is_projects and name not in self.by_project:
                self.by_project.add(name)
                self.places[name] = place
            self.places.setdefault(name, place)


class VariableWatch:
    """Notes what one script runs and reads, and then says which withheld variables are named there."""

    def __init__(self, facts: ScriptFacts) -> None:
        self._facts = facts
        self._files: dict[str, bool] = {}  # Each own file that it read, and whether it ran that file too.
        self._commands: dict[tuple[str, str], None] = {}  # What a shell was told to run, each with its folder.
        self._loaded_a_dependency = False

    def see_read(self, path: str, program: Program | None) -> None:
        """Take a file that was opened."""
        if not is_own_file(self._facts, path):
            self._loaded_a_dependency = self._loaded_a_dependency or self._is_in_a_dependency(path)
        elif not self._files.get(path):
            self._note_file(path, was_run=self._is_run_by(path, program))

    def see_exec(self, event: Event, program: Program) -> None:
        """Take a program that was started."""
        self._loaded_a_dependency = self._loaded_a_dependency or self._is_in_a_dependency(event.path)
        if program.script is not None and is_own_file(self._facts, program.script):
            self._note_file(program.script, was_run=True)
        is_shell_command = event.args[1:2] == ("-c",) and is_own_file(self._facts, event.cwd)
        if is_shell_command and not program.building and len(self._commands) < _MOST_COMMANDS:
            self._commands[event.cwd, event.args[-1]] = None

    def findings(self, complaint: str | None, *, is_held: bool) -> list[Finding]:
        """Return a warning for each variable. `complaint` is what the script printed, if it failed.

        If the project's script is held anyway, a variable that it failed for holds too. One command settles both.
        """
        commands = list(self._manifest_commands())
        wanted = set()
        for name in self._facts.withheld_variables:
            if not any(is_set_by(command.text, name) for command in commands):
                wanted.add(name)
        complained_of = named_in_output(complaint or "", wanted)
        if not self._facts.is_project:
            # Packages look for tokens and for the CI service by habit, and do as well without.
            wanted -= {name for name in wanted if _is_asked_for_by_habit(name)} - complained_of
        if not wanted:
            return []

        mentions = _Mentions()
        for command in commands:
            mentions.add(named_in_code(command.text, wanted), "its command", is_projects=command.is_projects)
        self._search_files(mentions, wanted, complained_of)
        is_projects_output = self._facts.is_project and not self._loaded_a_dependency
        mentions.add(complained_of, "its output", is_projects=is_projects_output)

        findings = []
        for name in sorted(mentions.places):
            finding = self._finding(name, mentions, failed_for_it=name in complained_of)
            if is_held and self._facts.is_project and finding.grant and name in complained_of:
                finding = replace(finding, action="hold")
            findings.append(finding)
        return findings

    def _note_file(self, path: str, *, was_run: bool) -> None:
        if was_run or len(self._files) < _MOST_FILES:
            self._files[path] = was_run

    def _is_in_a_dependency(self, path: str) -> bool:
        if self._facts.area(path) == "system":
            return False
        return "/node_modules/" in path or self._facts.area(path) in ("home", "project", "tmp")

    def _is_run_by(self, path: str, program: Program | None) -> bool:
        """Whether opening the file is running it, as opposed to copying or compiling it."""
        name = posixpath.basename(path)
        if matches(name, knowledge().files_that_read_variables):
            return True
        is_code = name.rpartition(".")[2] in knowledge().script_endings
        is_loaded = is_code and program is not None and not _is_plain_tool(program)
        is_sourced = self._facts.is_system_program(program, *_SHELLS)
        return (is_loaded or is_sourced) and runs_own_code(self._facts, program)

    def _manifest_commands(self) -> Iterator[SourceText]:
        """Yield the script's command, and each other script of a manifest that it has had run."""
        facts = self._facts
        yield SourceText(facts.command, is_projects=facts.is_projects_command)
        for folder, line in self._commands:
            for command in facts.manifest_commands(folder):
                if line == command.text or line.startswith(f"{command.text} "):
                    yield command

    def _search_files(self, mentions: _Mentions, wanted: set[str], complained_of: set[str]) -> None:
        # In a file that is only compiled, a variable counts if bundlers put its value there, or the failure names it.
        inlined = {name for name in wanted if matches(name, knowledge().inlined_variables)}
        for path, was_run in self._files.items():
            names = wanted if was_run else inlined | complained_of
            source = self._facts.source_text(path) if names else None
            if source is not None:
                place = self._facts.places.short(path)
                mentions.add(named_in_code(source.text, names), place, is_projects=source.is_projects)

    def _finding(self, name: str, mentions: _Mentions, *, failed_for_it: bool) -> Finding:
        message = f"names {name} in {mentions.places[name]}, but was not given your value"
        is_secret = self._facts.withheld_variables[name]
        if is_secret and name not in mentions.by_project:
            remedy = _NO_GRANT_FOR_A_SECRET.format(name=name)
            return Finding("withheld-variable", "warn", message, subject=name, remedy=remedy)
        caution = _MAY_DO_WITHOUT_A_SECRET if is_secret and not failed_for_it else ""
        return Finding("withheld-variable", "warn", message, subject=name, grant=grant_for("env", name), remedy=caution)


def _is_plain_tool(program: Program) -> bool:
    """Whether it is a system program that runs no source file, such as `cp`."""
    return program.identity.is_system and not is_interpreter(program.identity)


def _is_asked_for_by_habit(name: str) -> bool:
    return name in knowledge().decoy_variables or matches(name, knowledge().service_variables)
