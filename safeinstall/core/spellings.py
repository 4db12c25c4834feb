"""Finding known values in text and files, however a program has spelled them."""

import base64
import json
import posixpath
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote

from safeinstall.core.secret_values import is_base64_key, is_ordinary_word

SHORTEST = 6  # Anything shorter would match by chance.
_SHORTEST_LINE = 12  # Of a value that has several.
_PART_OF_A_NAME = frozenset(b"abcdefghijklmnopqrstuvwxyz0123456789_-/.")
_NEVER_ESCAPED = frozenset(b"abcdefghijklmnopqrstuvwxyz0123456789_-.")  # In an address.
_BLOCK_BYTES = 1 << 20


def encoded(text: str) -> bytes:
    """Return any text as bytes, from which `decoded` makes the same text."""
    return text.encode(errors="surrogatepass")


def decoded(data: bytes) -> str:
    return data.decode(errors="surrogatepass")


def overlapping_blocks(path: str, *, overlap: int) -> Iterator[bytes]:
    """Yield a file's content so that any `overlap` bytes of it stand together in one block."""
    tail = b""
    with open(path, "rb", buffering=0) as file:
        while block := file.read(_BLOCK_BYTES):
            window = tail + block
            yield window
            tail = window[-overlap:]


def is_plain_word(value: str) -> bool:
    """Whether it is a word or two, such as `postgres`, which may well be part of a path or a package's name too."""
    return re.fullmatch(r"[A-Za-z]{1,12}([-_][A-Za-z]{1,12})?", value) is not None


class Spellings:
    """Some values, each in its common encodings. Case is ignored, since host names are lower-cased.

    A plain word counts only where it stands alone, and not as a part of a longer name or a path.
    """

    def __init__(self, values: Iterable[str]) -> None:
        self._spellings: set[bytes] = set()
        self._words: set[bytes] = set()
        self._in_addresses: list[re.Pattern[bytes]] = []
        for value in values:
            if is_plain_word(value):
                self._words.add(encoded(value.lower()))
            if len(value) >= SHORTEST:
                self._spellings.update(spelling.lower() for spelling in _spellings_of(value))
                if not _NEVER_ESCAPED.issuperset(encoded(value).lower()):
                    self._in_addresses.append(_in_an_address(encoded(value)))

    def __bool__(self) -> bool:
        return bool(self._spellings)

    def are_in(self, data: bytes) -> bool:
        """Whether any of them stands in `data`."""
        lowered = data.lower()
        if any(pattern.search(lowered) for pattern in self._in_addresses):
            return True
        return any(spelling in lowered for spelling in self._spellings) and bool(self._places_in(lowered))

    def are_in_file(self, path: str) -> bool:
        """Whether any of them stands in the plain file at `path`."""
        if not self._spellings:
            return False
        longest = max(map(len, self._spellings))
        return any(self.are_in(block) for block in overlapping_blocks(path, overlap=longest))

    def share_a_part_with(self, data: bytes) -> bool:
        """Whether `data` has a stretch of one of them that is too long to be chance."""
        lowered = data.lower()
        everything = b"\0".join(self._spellings - self._words)
        starts = range(len(lowered) - SHORTEST + 1)
        return any(lowered[start : start + SHORTEST] in everything for start in starts)

    def replaced(self, data: bytes, mask: bytes) -> bytes:
        """Return `data` with `mask` in place of each. Those that overlap share one."""
        parts = []
        done = 0
        for start, end in sorted(self._places_in(data.lower())):
            if start >= done:
                parts += [data[done:start], mask]
            done = max(done, end)
        parts.append(data[done:])
        return b"".join(parts)

    def _places_in(self, lowered: bytes) -> list[tuple[int, int]]:
        places = []
        for spelling in self._spellings:
            start = lowered.find(spelling)
            while start >= 0:
                end = start + len(spelling)
                if spelling not in self._words or _stands_alone(lowered, start, end):
                    places.append((start, end))
                start = lowered.find(spelling, end)
        for pattern in self._in_addresses:
            places += [match.span() for match in pattern.finditer(lowered)]
        return places

    def unfinished_at_end(self, data: bytes) -> int:
        """Return how many bytes at the end of `data` are the start of one, or 0 if so few may be chance."""
        lowered = data.lower()
        return max((_overlap(lowered, spelling) for spelling in self._spellings - self._words), default=0)


def _stands_alone(data: bytes, start: int, end: int) -> bool:
    neighbours = data[max(start - 1, 0) : start] + data[end : end + 1]
    return _PART_OF_A_NAME.isdisjoint(neighbours)


def _overlap(data: bytes, spelling: bytes) -> int:
    tail = data[-len(spelling) :]
    start = tail.find(spelling[:SHORTEST])
    while start >= 0:
        if spelling.startswith(tail[start:]):
            return len(tail) - start
        start = tail.find(spelling[:SHORTEST], start + 1)
    return 0


def _in_an_address(value: bytes) -> re.Pattern[bytes]:
    """Return a pattern for the value in lower case, with any of its signs escaped: programs differ in which."""
    parts = []
    for byte in value.lower():
        sign = re.escape(bytes([byte]))
        if byte in _NEVER_ESCAPED:
            parts.append(sign)
        elif byte == ord(" "):
            parts.append(b"(?:%20|[ +])")
        else:
            parts.append(b"(?:%%%02x|%b)" % (byte, sign))
    return re.compile(b"".join(parts))


def _in_a_path(value: str) -> set[str]:
    """Return what becomes of a value with slashes in a path, which we tidy and show by its folders and names."""
    if "/" not in value:
        return set()
    texts = {posixpath.normpath(value).strip("/")}
    if is_base64_key(value):
        texts.update(value.split("/"))
    return {text for text in texts if len(text) >= SHORTEST and not is_ordinary_word(text)}


def _spellings_of(value: str) -> set[bytes]:
    """Return the value as it is, as addresses, JSON, programs and paths have it, in hex, Base64 and line by line."""
    raw = encoded(value)
    with_backslashes_doubled = value.replace("\\", "\\\\")  # As Node and Python print a text within an object.
    texts = {
        quote(raw, safe=""),  # Also known when it is cut off, unlike the forms of `_in_an_address`.
        json.dumps(value)[1:-1],
        json.dumps(value, ensure_ascii=False)[1:-1],
        value.replace("'", r"'\''"),
        with_backslashes_doubled,
        with_backslashes_doubled.replace("'", r"\'"),
        raw.hex(),
        *_in_a_path(value),
    }
    for line in value.splitlines():
        if len(line.strip()) >= _SHORTEST_LINE:
            texts.add(line.strip())
    spellings = {raw, *map(encoded, texts)}
    # Base64 spells it three ways, by where it starts. A letter that its neighbours have a part in is left off.
    for offset, first_letter in enumerate((0, 2, 3)):
        whole_letters = (offset + len(raw)) * 4 // 3
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            spellings.add(encode(bytes(offset) + raw)[first_letter:whole_letters])
    return spellings
