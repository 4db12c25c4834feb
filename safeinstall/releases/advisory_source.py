"""Reading OSV records from a zip, a folder or a single file, on disk or at a URL."""

import http.client
import json
import lzma
import os
import re
import tempfile
import urllib.request
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Literal

from safeinstall.errors import StorageError, UsageError
from safeinstall.releases.osv import Record, read_record

DEFAULT_SOURCE = "https://osv-vulnerabilities.storage.googleapis.com/npm/all.zip"
KEPT = "Any earlier index is unchanged."

Stage = Literal["download", "index"]
Progress = Callable[[Stage, int, int | None], None]  # Bytes or files done, and their total if it is known.

_MAX_RECORD = 16 * 1024 * 1024
_CHUNK = 256 * 1024
_TIMEOUT = 60
# zipfile raises RuntimeError for encryption and unknown compression, and json for deep nesting.
_DAMAGE = (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)


def read_source(source: str, scratch: Path, progress: Progress) -> Iterator[Record]:
    """Every record of malware for npm in `source`. Raises unless all of it could be read."""
    is_url = re.match(r"(https?|file)://", source, re.IGNORECASE)
    shown = re.sub(r"(?<=//).*@|\?.*", "", source) if is_url else source  # A mirror's URL may hold a token.
    if not is_url and not os.path.exists(source):
        raise UsageError(f"There is no file or folder {shown}.", "Name a zip, folder, JSON record or URL.")
    try:
        if os.path.isdir(source):
            yield from _folder(source, progress)
            return
        with tempfile.TemporaryFile(dir=scratch) if is_url else open(source, "rb") as file:
            if is_url:
                _download(source, shown, file, progress)
            yield from _file(file, progress)
    except _DAMAGE as error:
        remedy = f"{KEPT} Check that the source is whole, and holds OSV records."
        raise StorageError(f"Cannot read advisories from {shown}: {error}.", remedy) from error


def _download(url: str, shown: str, file: IO[bytes], progress: Progress) -> None:
    remedy = f"{KEPT} Retry, or fetch the file another way and name it with --from."
    try:
        with urllib.request.urlopen(url, timeout=_TIMEOUT) as response:
            length = response.headers.get("Content-Length", "")
            total = int(length) if length.isdecimal() else None
            while chunk := response.read(_CHUNK):
                file.write(chunk)
                progress("download", file.tell(), total)
    except (http.client.InvalidURL, ValueError):  # Their text quotes the URL.
        raise UsageError(f"{shown} is not a usable URL.", "It may not hold a login or spaces.") from None
    except (OSError, http.client.HTTPException) as error:
        raise StorageError(f"Cannot download {shown}: {error}.", remedy) from error
    if total is not None and file.tell() < total:
        raise StorageError(f"The download of {shown} ended after {file.tell()} of {total} bytes.", remedy)
    file.seek(0)


def _file(file: IO[bytes], progress: Progress) -> Iterator[Record]:
    is_zip = file.read(2) == b"PK"
    file.seek(0)
    if not is_zip:
        yield from _document(file, "the file")
        return
    with zipfile.ZipFile(file) as archive:
        entries = [entry for entry in archive.infolist() if _is_record(entry.filename)]
        for done, entry in enumerate(entries, 1):
            with archive.open(entry) as member:
                yield from _document(member, repr(entry.filename))
            progress("index", done, len(entries))


def _folder(folder: str, progress: Progress) -> Iterator[Record]:
    def fail(error: OSError) -> None:
        raise error

    walk = os.walk(folder, onerror=fail)
    paths = sorted(os.path.join(parent, name) for parent, _, names in walk for name in names if _is_record(name))
    for done, path in enumerate(paths, 1):
        with open(path, "rb") as file:
            yield from _document(file, repr(path))
        progress("index", done, len(paths))


def _is_record(name: str) -> bool:
    return name.endswith(".json") and not os.path.basename(name).startswith(".")


def _document(file: IO[bytes], name: str) -> Iterator[Record]:
    content = file.read(_MAX_RECORD + 1)
    if len(content) > _MAX_RECORD:
        raise ValueError(f"{name} is too large to be a record")
    try:
        data = json.loads(content)
        yield from filter(None, map(read_record, data if isinstance(data, list) else [data]))
    except ValueError as error:
        raise ValueError(f"{name} is not a valid record ({error})") from error
