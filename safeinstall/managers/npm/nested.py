"""Recognising an npm that a script started, and reading its command line.

This only names what was tried. The sandbox is what stops it, so an odd spelling gains a script nothing.
"""

import posixpath
import re
from collections.abc import Collection, Mapping, Sequence

from safeinstall.rules.nested import NestedCommand

_INSTALLING_COMMANDS = frozenset(
    {"install", "ci", "install-test", "install-ci-test", "update", "uninstall", "link", "dedupe", "prune"}
)
_ACCOUNT_COMMANDS = frozenset({
    "access", "adduser", "deprecate", "dist-tag", "login", "org", "owner", "profile", "publish", "stage", "team",
    "token", "trust", "unpublish", "whoami",
})  # fmt: skip
_GLOBAL_OPTION = re.compile(r"--global(=true)?|--location=global|-[a-zA-Z]{0,2}g[a-zA-Z]?")
_VALUED_SHORT_OPTIONS = ("-C", "-w")
_SWITCH_VALUES = ("true", "false")


class NpmHabits:
    """npm's `ManagerHabits`.

    `words` maps each command and alias to the command's full name. `valued_options` names the long options that
    take the next word as their value.
    """

    name = "npm"
    package_name = "npm"
    settings_file = ".npmrc"
    files_it_reads: tuple[str, ...] = (".npmrc", "npmrc")  # The second is global.
    home_folders: tuple[str, ...] = (".npm",)

    def __init__(self, words: Mapping[str, str], valued_options: Collection[str]) -> None:
        self._words = words
        self._valued_options = valued_options

    def is_entry(self, path: str) -> bool:
        """Whether `path` is named like the file that starts npm or npx."""
        return path.endswith(("/bin/npm-cli.js", "/bin/npx-cli.js"))

    def command_of(self, program_name: str, script: str, args: Sequence[str]) -> NestedCommand | None:
        """Return what a program asks npm to do, or None if it is not npm or names no command."""
        if script.endswith("/bin/npx-cli.js"):
            return NestedCommand("npx", may_fetch=True)
        if not _takes_npm_commands(program_name, script):
            return None
        word = self._command_word(args)
        if word is None:
            return None
        command = self._full_name(word)
        if command is None:
            return None
        return NestedCommand(
            name=f"npm {command}",
            installs=command in _INSTALLING_COMMANDS,
            may_fetch=command in ("exec", "init"),
            links=command == "link",
            is_global=_is_global(args),
            uses_account=command in _ACCOUNT_COMMANDS,
        )

    def _command_word(self, args: Sequence[str]) -> str | None:
        """Return the first word that is neither an option nor an option's value."""
        previous = ""
        for word in args:
            is_value = self._takes_value(previous) or word in _SWITCH_VALUES
            if not is_value and not word.startswith("-"):
                return word
            previous = word
        return None

    def _takes_value(self, word: str) -> bool:
        if word.startswith("--"):
            return word.removeprefix("--") in self._valued_options
        return word in _VALUED_SHORT_OPTIONS

    def _full_name(self, word: str) -> str | None:
        """Return the command that `word` stands for. npm accepts aliases, camelCase and any unambiguous start."""
        dashed = re.sub(r"[A-Z]", _dash_and_lower, word)
        if dashed in self._words:
            return self._words[dashed]
        candidates = set()
        for alias, command in self._words.items():
            if alias.startswith(dashed):
                candidates.add(command)
        if len(candidates) != 1:
            return None
        return candidates.pop()


def _takes_npm_commands(program_name: str, script: str) -> bool:
    """Whether it is npm itself or a wrapper for it. A package's own `node scripts/npm` is neither."""
    if script.endswith(("/bin/npm-cli.js", "/bin/npm")):
        return True
    return program_name in ("npm", "npx") and posixpath.basename(script) == "npm"


def _is_global(args: Sequence[str]) -> bool:
    if "--location global" in " ".join(args):
        return True
    return any(_GLOBAL_OPTION.fullmatch(word) for word in args)


def _dash_and_lower(capital: re.Match[str]) -> str:
    return f"-{capital[0].lower()}"
