"""What a script of the project asks of hook installers, going by the words in the user's own package.json.

Only plain commands are understood. Whatever else a script has makes it one that may run other code.
"""

import os
import re
import shlex
from collections.abc import Collection, Iterator, Sequence

from safeinstall.core.delivery.guarded import delivery_lists
from safeinstall.core.manifest import MANIFEST, read_json, table
from safeinstall.core.script import InstallerCall

_SEPARATORS = ("&&", "||", ";")
_PUNCTUATION = "();<>|&"
_IDLE_COMMANDS = ("true", ":", "exit", "echo")
_DISCARDED_OUTPUT = re.compile(r"(?<=\s)(?:[12]?>\s*/dev/null|2>&1)(?=[\s;&|]|\Z)")
# With these, the shell takes words from somewhere else. A script is given no arguments, so `$1` is empty.
_EXPANSION = re.compile(r"[`*?\[\n#~]|\$(?![1-9@])")
_MOST_SCRIPTS = 50


class ScriptReading:
    """The calls to the programs in `installers` that one script makes, itself or through the scripts that it runs."""

    def __init__(self, folder: str, command: str, installers: Collection[str]) -> None:
        self.calls: list[InstallerCall] = []
        self.runs_nothing_else = True
        self._folder = folder
        self._installers = installers
        self._scripts = table(read_json(f"{folder}/{MANIFEST}"), "scripts")
        self._scripts_read = 0
        if command in self._scripts.values():
            self._read(command)
        else:
            self.runs_nothing_else = False  # An earlier script has written it.

    def _read(self, command: str) -> None:
        if _EXPANSION.search(command):
            self.runs_nothing_else = False
        cwd = self._folder
        for words in self._simple_commands(command):
            if words[0] == "cd" and len(words) == 2:
                cwd = os.path.normpath(os.path.join(cwd, words[1]))
                if set(words[1].split("/")) - {"..", ""}:
                    self.runs_nothing_else = False  # Only the way up is sure to have no link on it.
            elif words[0] not in _IDLE_COMMANDS:
                self._read_program(words, cwd)

    def _simple_commands(self, command: str) -> Iterator[list[str]]:
        lexer = shlex.shlex(_DISCARDED_OUTPUT.sub("", command), posix=True, punctuation_chars=_PUNCTUATION)
        lexer.whitespace_split = True
        lexer.commenters = ""
        try:
            tokens = list(lexer)
        except ValueError:  # A quote is left open.
            self.runs_nothing_else = False
            return
        words: list[str] = []
        for token in (*tokens, ";"):
            if not token or token.strip(_PUNCTUATION):
                words.append(token)
                continue
            if token not in _SEPARATORS:
                self.runs_nothing_else = False
            if words:
                yield words
            words = []

    def _read_program(self, words: Sequence[str], cwd: str) -> None:
        lists = delivery_lists()
        after_script_runner = _words_after(lists.script_runners, words)
        after_bin_runner = _words_after(lists.bin_runners, words)
        if (after_script_runner or after_bin_runner) and cwd != self._folder:
            self.runs_nothing_else = False  # It goes by another folder's manifest.
        if after_script_runner:
            self._read_scripts(after_script_runner)
            return
        words = after_bin_runner or words
        program, *args = words
        if program in self._installers and _longest_beginning(lists.installer_commands, words):
            self.calls.append(InstallerCall(program, tuple(args), cwd))
        else:
            self.runs_nothing_else = False

    def _read_scripts(self, words: Sequence[str]) -> None:
        """Read the script that these words name, with those that run before and after it."""
        name = words[0]
        self._scripts_read += 1
        if len(words) > 1 or name not in self._scripts or self._scripts_read > _MOST_SCRIPTS:
            self.runs_nothing_else = False
            return
        for each in (f"pre{name}", name, f"post{name}"):
            if each in self._scripts:
                self._read(str(self._scripts[each]))


def _longest_beginning(beginnings: Sequence[str], words: Sequence[str]) -> list[str]:
    """Return the words of the longest of these beginnings that the command has, or none."""
    for beginning in sorted(beginnings, key=len, reverse=True):
        first_words = beginning.split()
        if list(words[: len(first_words)]) == first_words:
            return first_words
    return []


def _words_after(beginnings: Sequence[str], words: Sequence[str]) -> Sequence[str]:
    """Return what follows one of these beginnings, or nothing if the command has none."""
    beginning = _longest_beginning(beginnings, words)
    return words[len(beginning) :] if beginning else ()
