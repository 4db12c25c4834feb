"""What the rules need to know about a package manager that a script starts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True, slots=True)
class NestedCommand:
    """What a package manager's command line asks for."""

    name: str  # For messages: the manager's name, then the command's full name.
    installs: bool = False  # It adds, changes or removes packages.
    may_fetch: bool = False  # It runs a package's program, and installs that package if it is missing.
    links: bool = False  # It installs by way of the global folder, with no option that says so.
    is_global: bool = False
    uses_account: bool = False  # It acts with the user's login at the registry.


class ManagerHabits(Protocol):
    """How to recognise the install's package manager among a script's processes, and what it does by itself."""

    name: str  # For messages.
    package_name: str  # The registry package that ships it.
    settings_file: str  # The name of the file that it looks for in each project and in the home folder.
    files_it_reads: tuple[str, ...]  # The names of all such files.
    home_folders: tuple[str, ...]  # Where it keeps logs and caches, relative to the home folder.

    def is_entry(self, path: str) -> bool:
        """Whether `path` is named like a file that starts the manager. Any package can have such a file."""

    def command_of(self, program_name: str, script: str, args: Sequence[str]) -> NestedCommand | None:
        """Return what a program asks the manager to do, or None if it is not the manager or names no command.

        `script` is the file that runs, and `args` is what follows it on the command line.
        """


def installs_anything(habits: ManagerHabits, shell_command: str) -> bool:
    """Whether a step of a shell's command line seems to be an install by the package manager."""
    for step in re.split(r"[;&|()\n]", shell_command):
        words = [word.strip("\"'") for word in step.split()]
        if habits.name in words:
            command = habits.command_of(habits.name, habits.name, words[words.index(habits.name) + 1 :])
            if command and command.installs:
                return True
    return False


def folder_in_words(short_path: str) -> str:
    """Return a folder's name for the middle of a sentence, where a bare dot would be lost."""
    return "the project's folder" if short_path == "." else short_path
