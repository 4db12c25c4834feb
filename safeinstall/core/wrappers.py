"""Reading which programs a script starts: its interpreter and, for a short shell script, what it hands over to."""

import os
import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from safeinstall.policy.knowledge import knowledge, matches

_LONGEST_WRAPPER = 16 << 10
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh")
_BEFORE_A_COMMAND = ("exec", "env", "command", "then", "else", "do")
_ASSIGNMENT = re.compile(r"(\w+)=(.*)", re.DOTALL)
_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)\}")
# `$(dirname "$0")` and its kin, however they resolve links, up to the last bracket on the line; or `${0%/*}`.
_OWN_FOLDER = re.compile(r"\$\((?:cd|dirname)\b.*\$\{?(?:0|BASH_SOURCE).*\)|\$\{0%/\*\}")
_RESOLVES_LINKS = re.compile(r"readlink|realpath")


class Wrapper(NamedTuple):
    """A script, and the programs that it starts."""

    starts: list[str]  # Each by its name or absolute path. The first is its interpreter.
    is_shell_script: bool


def read_wrapper(path: str, *, started_as: str, home: str) -> Wrapper | None:
    """Return what the file starts, or None if it is no script. `started_as` is its path before links are resolved."""
    try:
        with open(path, "rb") as file:
            data = file.read(_LONGEST_WRAPPER + 1)
    except OSError:
        return None  # A program can be run without being readable.
    if not data.startswith(b"#!"):
        return None
    first_line, _, body = os.fsdecode(data).replace("\0", "").partition("\n")
    interpreter = _command_in(first_line.removeprefix("#!").split())[:1]
    is_shell_script = bool(interpreter) and os.path.basename(interpreter[0]) in _SHELLS
    if not is_shell_script or len(data) > _LONGEST_WRAPPER:
        return Wrapper(interpreter, is_shell_script)
    own_path = path if _RESOLVES_LINKS.search(body) else started_as
    started = _started_by(body, folder=os.path.dirname(own_path), home=home)
    return Wrapper([*interpreter, *started], is_shell_script)


def _started_by(body: str, *, folder: str, home: str) -> Iterator[str]:
    """Yield the program of each command, and the file that an interpreter is given."""
    variables = {"HOME": home, "OWN_FOLDER": folder}
    for line in body.replace("\\\n", " ").splitlines():
        for command in _commands_on(_OWN_FOLDER.sub("${OWN_FOLDER}", line)):
            words = [_expanded(word, variables) for word in command]
            for word in words:
                assignment = _ASSIGNMENT.fullmatch(word)
                if assignment:
                    variables.setdefault(assignment[1], assignment[2])  # Later ones are for other systems, as a rule.
            yield from _run_by(_command_in(words))


def _run_by(command: list[str]) -> Iterator[str]:
    if not command or "$" in command[0]:
        return
    program, *arguments = command
    if "/" not in program or _is_program(program):
        yield program
    if matches(os.path.basename(program), [*knowledge().interpreters, "bun", "deno", "java"]):
        files = [argument for argument in arguments if not argument.startswith("-") and argument != "run"]
        if files and os.path.isabs(files[0]):
            yield files[0]


def _is_program(path: str) -> bool:
    return os.path.isabs(path) and os.access(path, os.X_OK)


def _commands_on(line: str) -> list[list[str]]:
    lexer = shlex.shlex(line, posix=True, punctuation_chars=";&|")
    lexer.whitespace_split = True
    commands: list[list[str]] = [[]]
    try:
        for word in lexer:
            if word and not word.strip(";&|"):
                commands.append([])
            else:
                commands[-1].append(word)
    except ValueError:  # A quote that another line closes.
        return []
    return commands


def _command_in(words: list[str]) -> list[str]:
    """Return the words from the program on, past assignments and what only starts it, such as `exec` or `env -S`."""
    for position, word in enumerate(words):
        is_lead_in = os.path.basename(word) in _BEFORE_A_COMMAND or word.startswith("-")
        if not is_lead_in and not _ASSIGNMENT.fullmatch(word):
            return words[position:]
    return []


def _expanded(word: str, variables: dict[str, str]) -> str:
    """Return the word with the variables that are known filled in."""
    word = re.sub(r"(^|=)~/", r"\1${HOME}/", word)
    return _VARIABLE.sub(lambda match: variables.get(match[1] or match[2], match[0]), word)
