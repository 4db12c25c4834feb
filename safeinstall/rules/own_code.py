"""Telling what a script's own code does from what the tools that it starts do by habit."""

import posixpath

from safeinstall.files import is_within
from safeinstall.policy.knowledge import knowledge
from safeinstall.rules.facts import ScriptFacts
from safeinstall.rules.processes import Program


def is_own_file(facts: ScriptFacts, path: str) -> bool:
    """Whether `path` is one of the sources of the script's package, and not of a package that is installed in it."""
    if not is_within(path, facts.folder):
        return False
    return "/node_modules/" not in path.removeprefix(facts.folder) + "/"


def runs_own_code(facts: ScriptFacts, program: Program | None) -> bool:
    """Whether the program is one of the package's own files, or a system program that its own code has started."""
    if facts.is_manager(program) or facts.is_system_program(program, "git", "git-*"):
        return False  # Each looks all around for its settings.
    while program is not None and not facts.is_manager(program):  # What the manager runs is a manifest's command.
        script = program.script
        if script is not None and is_own_file(facts, script):
            return True
        if script is not None and facts.area(script) in ("own", "modules"):
            return posixpath.basename(program.asked) in knowledge().source_runners
        program = program.parent
    return True
