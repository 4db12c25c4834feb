"""Finding the variables that a command, a source file or an error message names."""

import re
from collections.abc import Collection

_WORD = re.compile(r"\w+", re.ASCII)
_COMMENT_LINE = re.compile(r"^[ \t]*(?://|#[ !\t]|/\*\*?[ \t\n]|\*[ \t]).*", re.MULTILINE)
_SPEAKS_OF_VARIABLES = re.compile(r"env|variable", re.IGNORECASE)
_SPEAKS_OF_LACK = re.compile(
    r"env|variable|missing|require|unset|undefined|\bset\b|not defined|empty|unbound|invalid", re.IGNORECASE
)
_LONGEST_PATTERN = 500  # Of a list of names that are taken from the environment at once.


def named_in_code(text: str, names: Collection[str]) -> set[str]:
    """Return those of `names` that a command or a source file seems to read from the environment."""
    if not _among_words(text, names):
        return set()
    code = _COMMENT_LINE.sub("", text)
    may_pass_names_around = _SPEAKS_OF_VARIABLES.search(code) is not None
    named = set()
    for name in _among_words(code, names):
        if _is_looked_up(name, code) or (may_pass_names_around and _is_distinctive(name)):
            named.add(name)
    return named


def named_in_output(text: str, names: Collection[str]) -> set[str]:
    """Return those of `names` that a failed script's output complains of."""
    named = set()
    for name in _among_words(text, names):
        lines = [line for line in text.splitlines() if _among_words(line, [name])]
        if _is_distinctive(name) or any(_SPEAKS_OF_LACK.search(line) for line in lines):
            named.add(name)
    return named


def is_set_by(command: str, name: str) -> bool:
    """Whether the command gives the variable a value of its own, so that the user's would not have counted."""
    for assignment in re.finditer(
        rf"(?:^|[;&|(]|\bexport |env )\s*(?:\w+=\S*\s+)*{re.escape(name)}=(\"[^\"]*\"|\S*)", command
    ):
        up_to_its_end = command[: assignment.end()]
        if not _is_looked_up(name, up_to_its_end):
            return True
    return False


def _among_words(text: str, names: Collection[str]) -> set[str]:
    present = {name for name in names if name in text}
    if not present:
        return set()
    return present.intersection(_WORD.findall(text))


def _is_distinctive(name: str) -> bool:
    """Whether the bare word is likely to mean the variable. `API_URL` is, and `PORT` is not."""
    return "_" in name.strip("_")


def _is_looked_up(name: str, code: str) -> bool:
    """Whether the code has one of the usual ways to read that variable, in a shell, a makefile or a language."""
    word = rf"{re.escape(name)}\b"
    ways = (
        rf"\$[{{(]?{word}",
        rf"\bprintenv\s+{word}",
        rf"(?i:env|environ)\??\.{word}",
        rf"(?i:env|environ)(?:\.get|\.fetch|\.var|::var|\?\.)?\s*[\[({{]\s*\\?[\"'`]?{word}",
        rf"\b{word}[^{{}}]{{0,{_LONGEST_PATTERN}}}\}}\s*=\s*(?:process\.)?env\b",
    )
    return any(re.search(way, code) for way in ways)
