"""Which program each process of a script runs, and what started it."""

import posixpath
import re
import shlex
from dataclasses import dataclass

from safeinstall.policy.knowledge import knowledge, matches
from safeinstall.trace.events import Event

_LONGEST_LINE = 400
_DEEPEST = 24
# The options after which an interpreter takes its code from the command line, or a module's name.
_INLINE_CODE = {
    "node": re.compile(r"-[ep]+|--(eval|print)(=.*)?", re.DOTALL),
    "python": re.compile(r"-[A-Za-z]*[cm].*", re.DOTALL),
    "perl": re.compile(r"-\w*[eE]"),
    "ruby": re.compile(r"-\w*e"),
}
_INLINE_SHELL_CODE = re.compile(r"-[a-z]*[cs][a-z]*")
_TAKE_A_VALUE = ("-r", "--require", "--import", "--loader", "-o", "-W", "--library-path", "--preload", "--argv0")


@dataclass(frozen=True, slots=True)
class Program:
    name: str
    line: str
    file: str  # What the kernel was given, with links resolved.
    asked: str  # The same, as it was spelled.
    script: str  # For an interpreter, the file that it was given; otherwise the program's own.
    args: tuple[str, ...]  # What follows `script` on the command line, for npm and node only.
    parent: "Program | None"
    depth: int
    building: bool  # It is, or runs under, make or a compiler.

    def chain(self) -> tuple[str, ...]:
        return (*(self.parent.chain() if self.parent else ()), self.line)


@dataclass(slots=True)
class Process:
    program: Program | None
    detached: bool = False
    last_read: str = ""


class Processes:
    """Only the living are kept, so memory does not grow with the trace."""

    def __init__(self) -> None:
        self._alive: dict[int, Process] = {}

    def __getitem__(self, pid: int) -> Process:
        return self._alive.get(pid) or self._alive.setdefault(pid, Process(None))

    def stragglers(self) -> list[Process]:
        return [process for process in self._alive.values() if process.program]

    def spawn(self, event: Event) -> None:
        parent = self[event.parent]
        self._alive[event.pid] = Process(parent.program, parent.detached)

    def exit(self, event: Event) -> None:
        self._alive.pop(event.pid, None)

    def program_for(self, event: Event) -> Program:
        """What the process would run if this exec succeeded."""
        known = knowledge()
        parent = self[event.pid].program
        name = posixpath.basename(event.target or event.path)
        script, args = event.path, event.args[1:]
        # ldd, too, hands the loader a file, but only to have its libraries listed.
        loaders = () if parent and parent.file.endswith("/bin/ldd") else known.loaders
        if matches(posixpath.basename(event.path), (*known.interpreters, *loaders)):
            script, args = _script_of(event)
            # `#!/usr/bin/env node` starts the same program a second time.
            if parent and script == parent.asked:
                return parent
        building = any(matches(each, known.build_tools) for each in (name, posixpath.basename(script)))
        while parent and parent.depth >= _DEEPEST:
            parent = parent.parent
        return Program(
            name=name,
            line=" ".join(map(_quoted, event.args[:40] or (name,)))[:_LONGEST_LINE],
            file=event.path,
            asked=posixpath.normpath(event.target or event.path),
            script=script,
            args=args if "/bin/np" in script or name in ("npm", "npx") else (),
            parent=parent,
            depth=parent.depth + 1 if parent else 0,
            building=building or bool(parent and parent.building),
        )


def _quoted(word: str) -> str:
    """For people to read, so without the shell's way of spelling a quote within quotes."""
    return f'"{word}"' if "'" in word else shlex.quote(word)


def _script_of(event: Event) -> tuple[str, tuple[str, ...]]:
    name = posixpath.basename(event.path)
    inline = next((found for start, found in _INLINE_CODE.items() if name.startswith(start)), _INLINE_SHELL_CODE)
    for index, word in enumerate(event.args[1:], 1):
        if word in ("-", "--verify", "--list") or inline.fullmatch(word):
            break
        if not word.startswith("-") and event.args[index - 1] not in _TAKE_A_VALUE:
            return posixpath.normpath(posixpath.join(event.cwd, word)), event.args[index + 1 :]
    return "", ()
