"""The syntax of Yarn 1's lockfile and .yarnrc: keys, each with a value or an indented block."""

import json
import re

from safeinstall.managers.stubbed.documents import Table, unreadable

_WORD = r'"(?:[^"\\]|\\.)*"|[^\s",:#](?:[^\s,]*[^\s,:])?'
_BLOCK = re.compile(rf"(?P<keys>(?:{_WORD})(?:, *(?:{_WORD}))*):")
_PAIR = re.compile(r"""(?P<key>"(?:[^"\\]|\\.)*"|[^\s":]+):? +(?P<value>"(?:[^"\\]|\\.)*"|[^\s"]+)(?: +#.*)?""")
_INDENT = 2


def parse_blocks(text: str, *, shown_as: str) -> Table:
    """Return the keys and values. A block that has several keys is one table, under each of them."""
    tables: list[Table] = [{}]
    for number, raw in enumerate(text.split("\n"), 1):
        line = raw.strip()
        if not line or line.startswith("#"):
            continue
        depth, rest = divmod(len(raw) - len(raw.lstrip(" ")), _INDENT)
        try:
            if rest or depth >= len(tables):
                raise ValueError("the indentation is wrong")
            del tables[depth + 1 :]
            block = _add_line(line, tables[-1])
        except ValueError:
            raise unreadable(shown_as, f"line {number} is not in Yarn's syntax") from None
        if block is not None:
            tables.append(block)
    return tables[0]


def _add_line(line: str, table: Table) -> Table | None:
    """Add one line's key, and return the block that it opens, if any."""
    opening = _BLOCK.fullmatch(line)
    if opening:
        block: Table = {}
        for key in re.findall(_WORD, opening["keys"]):
            table[_unquoted(key)] = block
        return block
    pair = _PAIR.fullmatch(line)
    if pair is None:
        raise ValueError("it is neither a block nor a pair")
    table[_unquoted(pair["key"])] = _unquoted(pair["value"])
    return None


def _unquoted(word: str) -> str:
    return str(json.loads(word)) if word.startswith('"') else word
