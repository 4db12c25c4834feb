"""Reading a file that people edit, however their editor saved it."""

import codecs
import re
from pathlib import Path

from safeinstall.errors import PolicyError

_LARGEST = 16 * 2**20
# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)


def error_at(path: Path, line: int | None, cause: str, remedy: str) -> PolicyError:
    return PolicyError(f"{path}, line {line}: {cause}" if line else f"{path}: {cause}", remedy)


def line_of(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def read_bytes(path: Path, *, chosen: bool = False) -> bytes | None:
    """None only if nothing has that name: a broken link must not pass for "no policy".

    A pipe or device could hang us, so one is read only where the user has `chosen` it.
    """
    try:
        if not path.is_symlink() and not path.exists():
            return None
        if not chosen and not path.is_file():
            raise error_at(path, None, "this is not a file, or a link to one.", "Replace or remove it.")
        with path.open("rb") as file:
            data = file.read(_LARGEST + 1)
    except OSError as error:
        raise error_at(path, None, f"cannot be read: {error.strerror}.", "Check its permissions.") from error
    if len(data) > _LARGEST:
        raise error_at(path, None, "this is larger than 16 MB.", "Check that it is the right file.")
    return data


def encoding_of(data: bytes) -> tuple[bytes, str]:
    """The byte-order mark, if any, and the encoding of what follows it."""
    return next((pair for pair in _MARKS if data.startswith(pair[0])), (b"", "utf-8"))


def decode(path: Path, data: bytes) -> str:
    mark, encoding = encoding_of(data)
    try:
        text = data[len(mark) :].decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, len(mark) + error.start) + 1
        raise error_at(path, line, f"this is not {encoding.upper()} text.", "Save it as UTF-8.") from error
    if "\0" in text:
        raise error_at(path, None, "this is binary, or UTF-16 with no byte-order mark.", "Save it as UTF-8.")
    if conflict := re.search(r"^(<{7}|={7}|>{7})(\s|$)", text, re.MULTILINE):
        line = line_of(text, conflict.start())
        raise error_at(path, line, "a merge conflict is unresolved.", "Resolve it and remove the markers.")
    if text.lstrip().startswith("```"):
        raise error_at(path, None, "this starts with a Markdown fence.", "Remove the lines of backticks.")
    return text
