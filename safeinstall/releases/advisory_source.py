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
from safeinstall.releases.osv import ECOSYSTEM, Advisory, read_record

DEFAULT_SOURCE = f"https://osv-vulnerabilities.storage.googleapis.com/{ECOSYSTEM}/all.zip"
KEPT = "Any earlier index is unchanged."

BuildStep = Literal["download", "index"]
BuildProgress = Callable[[BuildStep, int, int | None], None]  # Bytes or files done, and their total if it is known.

_MAX_RECORD_BYTES = 16 * 1024 * 1024
_CHUNK_BYTES = 256 * 1024
_TIMEOUT_SECONDS = 60
# zipfile raises RuntimeError for encryption and unknown compression, and json for deep nesting.
_SIGNS_OF_DAMAGE = (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)


def read_source(source: str, scratch: Path, progress: BuildProgress) -> Iterator[Advisory]:
    """Yield every advisory in `source`, a path or URL. Raises unless all of it could be read.

    A download is kept in the folder `scratch` while it is read.
    """
    try:
        if _is_url(source):
            with tempfile.TemporaryFile(dir=scratch) as download:
                _download(source, download, progress)
                yield from _read_file(download, progress)
        elif os.path.isdir(source):
            yield from _read_folder(source, progress)
        elif os.path.exists(source):
            with open(source, "rb") as file:
                yield from _read_file(file, progress)
        else:
            raise UsageError(f"There is no file or folder {source}.", "Name a zip, folder, JSON record or URL.")
    except _SIGNS_OF_DAMAGE as error:
        remedy = f"{KEPT} Check that the source is whole, and holds OSV records."
        raise StorageError(f"Cannot read advisories from {_safe_to_show(source)}: {error}.", remedy) from error


def _is_url(source: str) -> bool:
    return re.match(r"(https?|file)://", source, re.IGNORECASE) is not None


def _safe_to_show(source: str) -> str:
    """Return the source without a URL's login or query, since a mirror's URL may hold a token."""
    if not _is_url(source):
        return source
    return re.sub(r"(?<=//).*@|\?.*", "", source)


def _download(url: str, file: IO[bytes], progress: BuildProgress) -> None:
    """Write all that is at `url` to `file`, and rewind it."""
    shown = _safe_to_show(url)
    remedy = f"{KEPT} Retry, or fetch the file another way and name it with --from."
    try:
        with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            length = response.headers.get("Content-Length", "")
            total = int(length) if length.isdecimal() else None
            while chunk := response.read(_CHUNK_BYTES):
                file.write(chunk)
                progress("download", file.tell(), total)
    except (http.client.InvalidURL, ValueError):  # Their text quotes the URL.
        raise UsageError(f"{shown} is not a usable URL.", "It may not hold a login or spaces.") from None
    except (OSError, http.client.HTTPException) as error:
        raise StorageError(f"Cannot download {shown}: {error}.", remedy) from error
    if total is not None and file.tell() < total:
        raise StorageError(f"The download of {shown} ended after {file.tell()} of {total} bytes.", remedy)
    file.seek(0)


def _read_file(file: IO[bytes], progress: BuildProgress) -> Iterator[Advisory]:
    """Yield the advisories in a zip or a JSON file."""
    is_zip = file.read(2) == b"PK"
    file.seek(0)
    if is_zip:
        yield from _read_zip(file, progress)
    else:
        yield from _read_json(file, "the file")


def _read_zip(file: IO[bytes], progress: BuildProgress) -> Iterator[Advisory]:
    with zipfile.ZipFile(file) as archive:
        members = [member for member in archive.infolist() if _is_record_name(member.filename)]
        for done, member in enumerate(members, 1):
            with archive.open(member) as content:
                yield from _read_json(content, repr(member.filename))
            progress("index", done, len(members))


def _read_folder(folder: str, progress: BuildProgress) -> Iterator[Advisory]:
    paths = _record_paths(folder)
    for done, path in enumerate(paths, 1):
        with open(path, "rb") as file:
            yield from _read_json(file, repr(path))
        progress("index", done, len(paths))


def _record_paths(folder: str) -> list[str]:
    """Return every record below `folder`, sorted. A subfolder that cannot be listed is an error."""

    def fail(error: OSError) -> None:
        raise error

    paths = []
    for parent, _, names in os.walk(folder, onerror=fail):
        for name in names:
            if _is_record_name(name):
                paths.append(os.path.join(parent, name))
    return sorted(paths)


def _is_record_name(name: str) -> bool:
    return name.endswith(".json") and not os.path.basename(name).startswith(".")


def _read_json(file: IO[bytes], name: str) -> Iterator[Advisory]:
    """Yield the advisories in a file that holds one record or a list of them. Errors call the file `name`."""
    content = file.read(_MAX_RECORD_BYTES + 1)
    if len(content) > _MAX_RECORD_BYTES:
        raise ValueError(f"{name} is too large to be a record")
    try:
        data = json.loads(content)
        records = data if isinstance(data, list) else [data]
        for record in records:
            advisory = read_record(record)
            if advisory is not None:
                yield advisory
    except ValueError as error:
        raise ValueError(f"{name} is not a valid record ({error})") from error
