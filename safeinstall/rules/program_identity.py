"""What program an exec starts, whatever the distribution or the script calls its file.

Fedora's `node` is a link to `node-22`, Ubuntu's `rm` to `gnurm`, and Alpine's `rm` and `wget` both to `busybox`. So a
file of the read-only system is known by the system's own names for it, and never by one that a script gives it.
"""

import posixpath
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache

from safeinstall.policy.knowledge import knowledge, matches

# No single program is two of these, so a file that is holds many, and picks one by the name that it is called.
_BASIC_TOOLS = frozenset({"cat", "ls", "mkdir", "rm", "sed", "true", "uname"})
_MULTI_CALL_NAMES = ("busybox*", "toybox*", "*coreutils")
_MULTI_CALL_OPTION = "--coreutils-prog="
# x86_64-linux-gnu-gcc-14, npm-22
_WITH_PLATFORM_OR_VERSION = re.compile(
    r"(\w+(-\w+)?-linux(-(gnu|musl)\w*)?-)?(?P<plain>.+?)(-?\d+(\.\d+)*)?", re.DOTALL
)
_WRAPPED_BY_NIX = re.compile(r"\.(?P<plain>.+)-wrapped")


@dataclass(frozen=True, slots=True)
class ProgramIdentity:
    """What a file that is run is known to be."""

    name: str  # What it is, as the lists in profiles/rules.yaml would call it.
    spelling: str  # What a grant and the behaviour lock call it, which is as a rule the name that was asked for.
    names: frozenset[str]  # Every name that it is known to have.
    possible_names: frozenset[str]  # Those, and any other that it may answer to. These only count against it.
    paths: tuple[str, ...]  # The paths by which a grant may name it.
    args: tuple[str, ...]  # What follows its name on the command line.
    is_system: bool  # The file is part of the read-only system.

    def is_named(self, patterns: Collection[str]) -> bool:
        """Whether a name that it is known to have fits one of the patterns."""
        return any(matches(name, patterns) for name in self.names)

    def may_be_named(self, patterns: Collection[str]) -> bool:
        """Whether it might be a program that one of the patterns names."""
        return any(matches(name, patterns) for name in self.possible_names)


class ProgramIdentifier:
    """Tells what each exec of one script starts.

    `system_names` gives the names on the system's PATH that lead to a file. `is_system` says whether a path is one that
    the script cannot change.
    """

    def __init__(self, system_names: Callable[[str], Collection[str]], is_system: Callable[[str], bool]) -> None:
        self._system_names = system_names
        self._is_system = is_system

    def identify(self, file: str, asked: str, argv: Sequence[str]) -> ProgramIdentity:
        """Return what runs when `file` is started by the path `asked`, with these arguments."""
        file_name = posixpath.basename(file)
        if not self._is_system(file):
            return _outside_the_system(file, asked, argv)

        names = {file_name, *self._system_names(file)}
        wrapped = _WRAPPED_BY_NIX.fullmatch(file_name)
        if wrapped:
            names.add(wrapped["plain"])
        paths = [file]
        # After a link, `..` can lead anywhere, so only a plain path shows whose name was used.
        if asked == posixpath.normpath(asked) and self._is_system(asked):
            names.add(posixpath.basename(asked))
            paths.append(asked)

        if matches(file_name, _MULTI_CALL_NAMES) or len(names & _BASIC_TOOLS) > 1:
            return _part_of_multi_call_binary(file_name, posixpath.basename(asked), argv, names, paths)
        return _single_program(file_name, posixpath.basename(asked), argv, names, paths)


def _outside_the_system(file: str, asked: str, argv: Sequence[str]) -> ProgramIdentity:
    """Return the identity of a package's or the user's file, of which only the names are known."""
    file_name = posixpath.basename(file)
    asked_name = posixpath.basename(asked)
    return ProgramIdentity(
        name=file_name,
        spelling=asked_name,
        names=frozenset({file_name}),
        possible_names=frozenset({file_name, asked_name}),
        paths=(file, asked),
        args=tuple(argv[1:]),
        is_system=False,
    )


def _single_program(
    file_name: str, asked_name: str, argv: Sequence[str], names: set[str], paths: list[str]
) -> ProgramIdentity:
    """Return the identity of a system file whose `names` all mean the same program."""
    name = _standard_name(file_name, asked_name, names)
    spelling = asked_name
    if asked_name not in names:
        spelling = name  # It came by a link of the script's own.
    elif asked_name == file_name and name in file_name:
        spelling = name  # It came by the distribution's variant of the name, which `process.execPath` has.
    return ProgramIdentity(
        name=name,
        spelling=_without_platform_or_version(spelling, names),
        names=frozenset(names),
        possible_names=frozenset(names),
        paths=tuple(paths),
        args=tuple(argv[1:]),
        is_system=True,
    )


def _standard_name(file_name: str, asked_name: str, names: set[str]) -> str:
    """Return that of a file's names which the rules know, or else the file's own."""
    preferred = [file_name]
    if asked_name in names:
        preferred.append(asked_name)
    preferred += sorted(sorted(names), key=len)
    for name in preferred:
        if matches(name, knowledge().programs):
            return name
    for name in preferred:
        if _is_known(name):
            return name
    return file_name


def _without_platform_or_version(name: str, names: set[str]) -> str:
    """Return `gcc` for `x86_64-linux-gnu-gcc-14`, if that is a name of the same file and the rules know it."""
    parts = _WITH_PLATFORM_OR_VERSION.fullmatch(name)
    if parts and parts["plain"] in names and _is_known(parts["plain"]):
        return parts["plain"]
    return name


def _part_of_multi_call_binary(
    file_name: str, asked_name: str, argv: Sequence[str], names: set[str], paths: list[str]
) -> ProgramIdentity:
    """Return the identity of the one program, out of all its `names`, that such a file is told to be."""
    called, args = _called_as(argv)
    candidates = [called]
    if asked_name in names and not matches(asked_name, _MULTI_CALL_NAMES):
        candidates.append(asked_name)  # Some builds go by the path, and not by the first argument.
    binary = "coreutils" if _is_known(file_name) else file_name  # Ubuntu's has a hard link for each program.

    name = called
    for candidate in candidates:
        if candidate not in names:
            name = binary  # It may take an odd name for any of its programs.
            break
        if not matches(candidate, knowledge().programs):
            name = candidate
            break

    known_names = frozenset({name, binary})
    return ProgramIdentity(
        name=name,
        spelling=name,
        names=known_names,
        possible_names=known_names.union(candidates),
        paths=tuple(path for path in paths if posixpath.basename(path) in known_names),
        args=args,
        is_system=True,
    )


def _called_as(argv: Sequence[str]) -> tuple[str, tuple[str, ...]]:
    """Return which program a multi-call binary is asked for, as `rm` or as `busybox rm`, and with what arguments."""
    for index, word in enumerate(argv):
        name = posixpath.basename(word.removeprefix(_MULTI_CALL_OPTION))
        name = name.removeprefix("-")  # A login shell has one.
        if not matches(name, _MULTI_CALL_NAMES):
            return name, tuple(argv[index + 1 :])
    return "", ()


@lru_cache(maxsize=1000)
def _is_known(name: str) -> bool:
    """Whether any of the rules' lists of programs has this name."""
    known = knowledge()
    lists = (known.programs, known.interpreters, known.downloaders, known.login_programs, known.other_managers)
    return any(matches(name, patterns) for patterns in lists)
