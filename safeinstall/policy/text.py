"""Reading a file that people edit, however their editor saved it."""

import codecs
import json
import os
import re
from pathlib import Path

from safeinstall.errors import PolicyError

POLICY_MEGABYTES = 1
MEGABYTE = 2**20
_CONFLICT_MARKER = re.compile(r"^(<{7}|={7}|>{7})(\s|$)", re.MULTILINE)


def error_at(path: Path, line: int | None, cause: str, remedy: str) -> PolicyError:
    """Return an error that names the file, and the line if it is known."""
    if line is None:
        return PolicyError(f"{path}: {cause}", remedy)
    return PolicyError(f"{path}, line {line}: {cause}", remedy)


def not_text(path: Path) -> PolicyError:
    """Return the error for a file that holds zero bytes where text should be."""
    return error_at(path, None, "this is binary, or UTF-16 with no byte-order mark.", "Save it as UTF-8.")


def line_of(text: str, position: int) -> int:
    """Return the number of the line that holds `position`, counting from 1."""
    return text.count("\n", 0, position) + 1


def read_bytes(path: Path, *, chosen: bool = False, megabytes: int = POLICY_MEGABYTES) -> bytes | None:
    """Return the file's content, or None if nothing has that name. A file of over `megabytes` is an error.

    A broken link is an error, since it must not pass for "no policy".
    A pipe or device could hang us, so one is read only where the user has `chosen` it.
    """
    try:
        if _is_absent(path):
            return None
        if not chosen and not path.is_file():
            raise error_at(path, None, "this is not a file, or a link to one.", "Replace or remove it.")
        with path.open("rb") as file:
            data = file.read(megabytes * MEGABYTE + 1)
    except OSError as error:
        raise error_at(path, None, f"cannot be read: {error.strerror}.", "Check its permissions.") from error
    check_size(path, len(data), megabytes)
    return data


def _is_absent(path: Path) -> bool:
    """Whether nothing has that name. Raises OSError if that cannot be told, as in a folder that is closed to us."""
    try:
        os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return True
    return False


def check_size(path: Path, size: int, megabytes: int) -> None:
    """Raise if a file of `size` bytes is over the limit."""
    if size > megabytes * MEGABYTE:
        cause = f"this is larger than {megabytes} MB, which is the limit."
        raise error_at(
            path, None, cause, "Check that it is the right file, and remove the entries that are not needed."
        )


def decode(path: Path, data: bytes) -> str:
    """Return the text of a file that is UTF-8, or has a byte-order mark. The mark is left out.

    Raises PolicyError for bad bytes, or for an unresolved merge conflict.
    """
    encoding = json.detect_encoding(data)
    if encoding.endswith(("-le", "-be")):
        # With no mark, this is a guess from a zero byte. A wrong one can turn a whole policy into one comment.
        raise not_text(path)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        readable = error.object[: error.start].decode(encoding)
        line = line_of(readable, len(readable))
        raise error_at(path, line, f"this is not {error.encoding.upper()} text.", "Save it as UTF-8.") from error
    _refuse_merge_conflict(path, text)
    return text


def encode_like(original: bytes, text: str) -> bytes:
    """Return `text` with the encoding, byte order and mark that `original` has."""
    encoding = json.detect_encoding(original)
    if encoding not in ("utf-16", "utf-32"):
        return text.encode(encoding)
    # These two codecs read either byte order, but always write the processor's own.
    byte_order = "le" if original.startswith(codecs.BOM_LE) else "be"
    return f"\N{BYTE ORDER MARK}{text}".encode(f"{encoding}-{byte_order}")


def _refuse_merge_conflict(path: Path, text: str) -> None:
    """Raise if the text holds git's conflict markers.

    This cannot wait for parsing to fail. Inside brackets or quotes, YAML folds the markers and both sides
    into one valid value, so a `deny` list would lose its items in silence.
    """
    marker = _CONFLICT_MARKER.search(text)
    if marker:
        line = line_of(text, marker.start())
        raise error_at(path, line, "a merge conflict is unresolved.", "Resolve it and remove the markers.")
