"""Keeps a package's text from acting on a terminal, a CI log or a reader.

Escapes are written as JSON writes them, so JSON that passes through here keeps its value.
"""

import codecs
import re

# Patterns stay strings: `re` compiles and caches each on first use, which keeps them out of start-up.
_CONTROLS = r"\x00-\x08\x0b\x0c\x0e-\x1a\x1c-\x1f\x7f-\x9f"  # All but tab, LF, CR and ESC.
_INVISIBLE = (
    r"\xad\u034f\u0600-\u0605\u061c\u06dd\u070f\u0890\u0891\u08e2\u115f\u1160\u17b4\u17b5\u180b-\u180f"
    r"\u200b\u200e\u200f\u2028-\u202e\u2060-\u206f\u3164\ud800-\udfff\ufe00-\ufe0d\ufeff\uffa0\ufff0-\ufffb"
    r"\U000110bd\U000110cd\U00013430-\U0001343f\U0001bca0-\U0001bca3\U0001d173-\U0001d17a"
    r"\U000e0000-\U000e0fff"
)
_JOINERS = r"\u200c\u200d\ufe0e\ufe0f"  # Invisible too, but emoji and several scripts need them.
_BLANKS = " \t\xa0\u1680\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))

# In each alternative below, the one group is what gets escaped.
_CI_COMMANDS = (
    rf"(?m:^)[{_BLANKS}]*:(:)(?!\d)"  # GitHub. `::1` is only an address.
    r"|##(?i:vso|teamcity)?(\[)"  # GitHub's older form, Azure and TeamCity.
    r"|section_(?:start|end)(:)"  # GitLab.
)
_IN_LINE = rf"([\t\n\r\x1b{_CONTROLS}{_INVISIBLE}{_JOINERS}]+)|{_CI_COMMANDS}"
_IN_STREAM = (
    rf"([{_CONTROLS}{_INVISIBLE}]+)|(\r)(?!\n)|{_CI_COMMANDS}"
    rf"|([{_JOINERS}])(?<![^\x00-\x9f\s{_INVISIBLE}{_JOINERS}].)(?<!\ufe0f\u200d)"
)

_STYLE_PARAMETERS = "[0-9;]{0,48}"
_STYLE = rf"\x1b\[{_STYLE_PARAMETERS}m"
_UNFINISHED_STYLE = rf"\x1b(?:\[{_STYLE_PARAMETERS})?\Z"
# Colours and weights, but not blinking or concealed text.
_COLOUR = r"(?:0?[0-479]|2[1-9]|[34][0-79]|9[0-7]|10[0-7]|[34]8;5;[0-9]+|[34]8;2(?:;[0-9]+){3})?"
_PLAIN_STYLE = rf"\[(?={_STYLE_PARAMETERS}m){_COLOUR}(?:;{_COLOUR})*m"
_RESET = "\x1b[0m"
_LONGEST_COMMAND = 16


def _escape(character: str) -> str:
    if character in "\t\n\r":
        return repr(character)[1:-1]
    if "\udc80" <= character <= "\udcff":  # A byte that was not UTF-8.
        return f"\\x{ord(character) - 0xDC00:02x}"
    return "\\u" + character.encode("utf-16-be", "surrogatepass").hex(" ", 2).replace(" ", "\\u")


def _escape_matches(pattern: str, text: str, before: str = "") -> str:
    """`text` with each match's group escaped. A match may begin in `before`, which is already out."""
    whole = before + text
    parts = []
    done = len(before)
    for match in re.finditer(pattern, whole):
        start, end = match.span(match.lastindex or 0)
        if end > done:
            found = whole[max(start, done) : end]
            parts += [whole[done:start], found.translate({ord(c): _escape(c) for c in set(found)})]
            done = end
    return "".join(parts) + whole[done:]


def inert(text: str) -> str:
    """`text` as one line, with all that could act or hide shown as an escape."""
    if text.isascii() and text.isprintable() and not any(mark in text for mark in ("::", "##", "section_")):
        return text
    return _escape_matches(_IN_LINE, text)


class InertStream:
    """`inert` for a stream of lines. The output does not depend on how the input is cut into chunks."""

    def __init__(self, prefix: str = "", colour: bool = False) -> None:
        self._prefix = _RESET + prefix if prefix and colour else prefix
        self._colour = colour
        self._pattern = _IN_STREAM + (rf"|(\x1b)(?!{_PLAIN_STYLE})" if colour else r"|(\x1b)")
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        self._unfinished_style = ""
        self._undecided = ""  # A last character whose meaning depends on the next.
        self._before = ""  # Enough of the current line to recognise a command that began in it.
        self._mid_line = False
        self._styled = False

    def feed(self, data: bytes) -> bytes:
        return self._convert(data, final=False)

    def close(self) -> bytes:
        rest = self._convert(b"", final=True)
        return rest + _RESET.encode() if self._styled else rest

    def _convert(self, data: bytes, *, final: bool) -> bytes:
        # Styles go first: dropping one can join the two halves of a CI command.
        text = self._undecided + self._settle_styles(self._decoder.decode(data, final), final=final)
        self._undecided = text[-1] if not final and text.endswith(("\r", ":")) else ""
        text = text.removesuffix(self._undecided)
        safe = _escape_matches(self._pattern, text, self._before)
        self._remember(text)
        self._styled = self._styled or "\x1b" in safe
        return self._mark(safe).encode()

    def _settle_styles(self, text: str, *, final: bool) -> str:
        text = self._unfinished_style + text
        unfinished = None if final else re.search(_UNFINISHED_STYLE, text)
        self._unfinished_style = unfinished[0] if unfinished else ""
        text = text.removesuffix(self._unfinished_style)
        return text if self._colour else re.sub(_STYLE, "", text)

    def _remember(self, text: str) -> None:
        line = (self._before + text).rpartition("\n")[2].lstrip(_BLANKS)
        self._before = line if len(line) <= _LONGEST_COMMAND else "." + line[-_LONGEST_COMMAND:]

    def _mark(self, text: str) -> str:
        if not text or not self._prefix:
            return text
        first = "" if self._mid_line else self._prefix
        self._mid_line = not text.endswith("\n")
        return first + text[:-1].replace("\n", "\n" + self._prefix) + text[-1]
