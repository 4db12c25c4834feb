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
    rf"([{_CONTROLS}{_INVISIBLE}]+)"
    r"|(\r)(?!\n)"  # Without a line feed, it would let text overwrite its line.
    rf"|{_CI_COMMANDS}"
    # A joiner that has nothing to join: it follows neither a visible character outside ASCII nor an emoji's selector.
    rf"|([{_JOINERS}])(?<![^\x00-\x9f\s{_INVISIBLE}{_JOINERS}].)(?<!\ufe0f\u200d)"
)

_STYLE_PARAMETERS = "[0-9;]{0,48}"
_STYLE = rf"\x1b\[{_STYLE_PARAMETERS}m"
_UNFINISHED_STYLE = rf"\x1b(?:\[{_STYLE_PARAMETERS})?\Z"
# Colours and weights, but not blinking or concealed text.
_COLOUR = r"(?:0?[0-479]|2[1-9]|[34][0-79]|9[0-7]|10[0-7]|[34]8;5;[0-9]+|[34]8;2(?:;[0-9]+){3})?"
_PLAIN_STYLE = rf"\[(?={_STYLE_PARAMETERS}m){_COLOUR}(?:;{_COLOUR})*m"
_RESET = "\x1b[0m"
_LONGEST_COMMAND = 16  # No CI command needs more characters to be recognised.
_COMMAND_HINTS = ("::", "##", "section_")  # Every CI command holds one.


def _escape(character: str) -> str:
    """Return the visible escape for one character."""
    if character in "\t\n\r":
        return repr(character)[1:-1]
    if "\udc80" <= character <= "\udcff":  # A byte that was not UTF-8.
        return f"\\x{ord(character) - 0xDC00:02x}"
    code_units = character.encode("utf-16-be", "surrogatepass").hex(" ", 2).split()
    return "\\u" + "\\u".join(code_units)


def _escape_all(text: str) -> str:
    escapes = {ord(character): _escape(character) for character in set(text)}
    return text.translate(escapes)


def _escape_matches(pattern: str, text: str, before: str = "") -> str:
    """Return `text` with each match's group escaped. A match may begin in `before`, which is already out."""
    whole = before + text
    parts = []
    done = len(before)
    for match in re.finditer(pattern, whole):
        start, end = match.span(match.lastindex or 0)
        if end <= done:
            continue
        start = max(start, done)
        parts.append(whole[done:start])
        parts.append(_escape_all(whole[start:end]))
        done = end
    parts.append(whole[done:])
    return "".join(parts)


def inert(text: str) -> str:
    """Return `text` as one line, with all that could act or hide shown as an escape."""
    if _is_plainly_harmless(text):
        return text
    return _escape_matches(_IN_LINE, text)


def _is_plainly_harmless(text: str) -> bool:
    """Whether `text` needs no escape, as far as can be told without compiling a pattern."""
    if not text.isascii() or not text.isprintable():
        return False
    return not any(hint in text for hint in _COMMAND_HINTS)


class InertStream:
    """`inert` for a stream of lines. The output does not depend on how the input is cut into chunks.

    Each line gets `prefix` in front. With `colour`, plain colours and weights pass; without it, styles are dropped.
    """

    def __init__(self, prefix: str = "", colour: bool = False) -> None:
        self._prefix = prefix
        if prefix and colour:
            self._prefix = _RESET + prefix  # So that the stream's style does not reach our prefix.
        self._colour = colour
        self._pattern = _IN_STREAM + r"|(\x1b)"
        if colour:
            self._pattern += rf"(?!{_PLAIN_STYLE})"
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        self._unfinished_style = ""  # The start of a style, held back until its end comes.
        self._undecided = ""  # A last character whose meaning depends on the next.
        self._line_so_far = ""  # Enough of the current line to recognise a command that began in it.
        self._mid_line = False
        self._has_passed_style = False

    def feed(self, data: bytes) -> bytes:
        """Take the next chunk, and return as much safe output as can be decided so far."""
        return self._convert(data, final=False)

    def close(self) -> bytes:
        """Return the rest of the output, which leaves no style in force."""
        rest = self._convert(b"", final=True)
        if self._has_passed_style:
            rest += _RESET.encode()
        return rest

    def _convert(self, data: bytes, *, final: bool) -> bytes:
        text = self._decoder.decode(data, final)
        # Styles go first: dropping one can join the two halves of a CI command.
        text = self._settle_styles(text, final=final)
        text = self._hold_back_undecided(text, final=final)
        safe = _escape_matches(self._pattern, text, self._line_so_far)
        self._remember_line(text)
        if "\x1b" in safe:
            self._has_passed_style = True
        return self._add_prefixes(safe).encode()

    def _settle_styles(self, text: str, *, final: bool) -> str:
        """Return `text` with only whole styles in it, or with none if colour is off."""
        text = self._unfinished_style + text
        self._unfinished_style = ""
        unfinished = re.search(_UNFINISHED_STYLE, text)
        if unfinished and not final:
            self._unfinished_style = unfinished[0]
            text = text[: unfinished.start()]
        if self._colour:
            return text
        return re.sub(_STYLE, "", text)

    def _hold_back_undecided(self, text: str, *, final: bool) -> str:
        """Return `text` after the character held back from the last chunk, and without one that must wait."""
        text = self._undecided + text
        self._undecided = ""
        if text.endswith(("\r", ":")) and not final:
            self._undecided = text[-1]
            return text[:-1]
        return text

    def _remember_line(self, text: str) -> None:
        line = (self._line_so_far + text).rpartition("\n")[2]
        line = line.lstrip(_BLANKS)
        if len(line) > _LONGEST_COMMAND:
            line = "." + line[-_LONGEST_COMMAND:]  # The dot keeps the rest from looking like the start of a line.
        self._line_so_far = line

    def _add_prefixes(self, text: str) -> str:
        """Return `text` with the prefix before each line. A line gets it only once its first character has come."""
        if not text or not self._prefix:
            return text
        prefixed = text[:-1].replace("\n", "\n" + self._prefix) + text[-1]
        if not self._mid_line:
            prefixed = self._prefix + prefixed
        self._mid_line = not text.endswith("\n")
        return prefixed
