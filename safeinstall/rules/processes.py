"""Which program each process of a script runs, and what started it."""

import posixpath
import re
import shlex
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from safeinstall.policy.knowledge import knowledge, matches
from safeinstall.rules.nested import ManagerHabits, NestedCommand
from safeinstall.rules.program_identity import ProgramIdentifier, ProgramIdentity
from safeinstall.trace.events import Event

_LONGEST_LINE = 400
_MOST_WORDS = 40
_DEEPEST = 24
# The options after which an interpreter takes its code from the command line, or a module's name.
_INLINE_CODE = {
    "node": re.compile(r"-[ep]+|--(eval|print)(=.*)?", re.DOTALL),
    "python": re.compile(r"-[A-Za-z]*[cm].*", re.DOTALL),
    "perl": re.compile(r"-\w*[eE]"),
    "ruby": re.compile(r"-\w*e"),
}
_INLINE_SHELL_CODE = re.compile(r"-[a-z]*[cs][a-z]*")
_RUN_NO_FILE = ("-", "--verify", "--list")
_TAKE_A_VALUE = (
    "-r", "--require", "--import", "--loader", "-o", "-W",
    # All those of the dynamic loader.
    "--library-path", "--preload", "--argv0", "--audit", "--inhibit-rpath",
    "--glibc-hwcaps-prepend", "--glibc-hwcaps-mask",
)  # fmt: skip


@dataclass(frozen=True, slots=True)
class Program:
    """What one exec started, or would have started."""

    name: str  # The name that it was asked for by, which proves nothing.
    identity: ProgramIdentity  # What it is.
    line: str  # Its command line, cut short, for people to read.
    file: str  # What the kernel was given, with links resolved.
    asked: str  # The same, as it was spelled.
    script: str | None  # For an interpreter, the file that it was given, if any; otherwise the program's own.
    handed: ProgramIdentity | None  # What that file is, if an interpreter or the dynamic loader was given it.
    nested: NestedCommand | None  # What it asks for, if it is the package manager.
    parent: "Program | None"
    depth: int
    building: bool  # It is, or runs under, make or a compiler.

    def chain(self) -> tuple[str, ...]:
        """Return the command lines from the script's shell down to this program."""
        if self.parent is None:
            return (self.line,)
        return (*self.parent.chain(), self.line)


@dataclass(slots=True)
class ScriptProcess:
    """One living process. Its `program` is None until it or an ancestor has run one."""

    program: Program | None
    detached: bool = False
    last_read: str | None = None  # The file that it last opened to read, which it may be copying.


class _Script(NamedTuple):
    """The file whose code a program runs, and the words that follow it on the command line."""

    path: str
    args: tuple[str, ...]


class ScriptProcesses:
    """A script's processes, by id. Only the living are kept, so memory does not grow with the trace."""

    def __init__(self, manager: ManagerHabits, identifier: ProgramIdentifier) -> None:
        self._manager = manager
        self._identifier = identifier
        self._alive: dict[int, ScriptProcess] = {}

    def get(self, pid: int) -> ScriptProcess:
        """Return the process with this id, which counts as alive from here on."""
        process = self._alive.get(pid)
        if process is None:
            process = ScriptProcess(program=None)
            self._alive[pid] = process
        return process

    def spawn(self, event: Event) -> None:
        parent = self.get(event.parent)
        self._alive[event.pid] = ScriptProcess(parent.program, parent.detached)

    def exit(self, event: Event) -> None:
        self._alive.pop(event.pid, None)

    def newest_program(self) -> Program | None:
        """Return the program of the youngest living process that has one."""
        for process in reversed(self._alive.values()):
            if process.program is not None:
                return process.program
        return None

    def program_for(self, event: Event, identity: ProgramIdentity) -> Program:
        """Return what the process would run if this exec, of the file with this identity, succeeded."""
        caller = self.get(event.pid).program
        if not _runs_a_given_file(identity, caller):
            return self._new_program(event, identity, _Script(event.path, identity.args), caller)
        script = _script_given(identity, event.cwd)
        if script and caller and script.path == caller.asked:
            return caller  # `#!/usr/bin/env node` starts the same program a second time.
        return self._new_program(event, identity, script, caller)

    def _new_program(
        self, event: Event, identity: ProgramIdentity, script: _Script | None, caller: Program | None
    ) -> Program:
        asked = event.target or event.path
        name = posixpath.basename(asked)
        building = matches(name, knowledge().build_tools) or identity.is_named(knowledge().build_tools)

        script_path = None
        handed = None
        nested = None
        if script is not None:
            script_path = script.path
            nested = self._manager.command_of(name, script.path, script.args)
            building |= matches(posixpath.basename(script.path), knowledge().build_tools)
            if script.path != event.path:
                argv = (_first_argument_for(script, identity), *script.args)
                handed = self._identifier.identify(script.path, script.path, argv)

        depth = 0
        parent = _within_depth_limit(caller)
        if parent is not None:
            depth = parent.depth + 1
            building |= parent.building

        return Program(
            name=name,
            identity=identity,
            line=_command_line(event.args or (name,)),
            file=event.path,
            asked=posixpath.normpath(asked),
            script=script_path,
            handed=handed,
            nested=nested,
            parent=parent,
            depth=depth,
            building=building,
        )


def is_loader(identity: ProgramIdentity) -> bool:
    """Whether it is the dynamic loader, which runs the program that it is given."""
    return identity.is_named(knowledge().loaders)


def is_interpreter(identity: ProgramIdentity) -> bool:
    """Whether it runs the source file that it is given."""
    return identity.is_named(knowledge().interpreters)


def _runs_a_given_file(identity: ProgramIdentity, caller: Program | None) -> bool:
    """Whether the program is an interpreter, or the dynamic loader acting as one."""
    if is_interpreter(identity):
        return True
    if caller is not None and caller.identity.is_system and caller.identity.name == "ldd":
        return False  # ldd, too, hands the loader a file, but only to have its libraries listed.
    return is_loader(identity)


def _script_given(interpreter: ProgramIdentity, cwd: str) -> _Script | None:
    """Return the file that an interpreter is told to run, or None if its code comes from elsewhere."""
    inline_option = _inline_code_option(interpreter)
    previous = ""
    for index, word in enumerate(interpreter.args):
        if word in _RUN_NO_FILE or inline_option.fullmatch(word):
            return None
        if not word.startswith("-") and previous not in _TAKE_A_VALUE:
            path = posixpath.normpath(posixpath.join(cwd, word))
            return _Script(path, interpreter.args[index + 1 :])
        previous = word
    return None


def _first_argument_for(script: _Script, interpreter: ProgramIdentity) -> str:
    """Return the name that a handed file is told it has. The dynamic loader can give it any."""
    name = script.path
    options = interpreter.args[: len(interpreter.args) - len(script.args)]
    for option, value in pairwise(options):
        if option == "--argv0":
            name = value
    return name


def _inline_code_option(interpreter: ProgramIdentity) -> re.Pattern[str]:
    for family, option in _INLINE_CODE.items():
        if interpreter.is_named([f"{family}*"]):
            return option
    return _INLINE_SHELL_CODE


def _within_depth_limit(program: Program | None) -> Program | None:
    """Return the program, or its nearest ancestor that may have a child, so that no chain grows without end."""
    while program is not None and program.depth >= _DEEPEST:
        program = program.parent
    return program


def _command_line(args: tuple[str, ...]) -> str:
    line = " ".join(map(_quoted, args[:_MOST_WORDS]))
    return line[:_LONGEST_LINE]


def _quoted(word: str) -> str:
    """Quote a word for people to read, so without the shell's way of spelling a quote within quotes."""
    if "'" in word:
        return f'"{word}"'
    return shlex.quote(word)
