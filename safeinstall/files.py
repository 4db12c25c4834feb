"""Small file operations that several rooms share."""

import os
import threading
from pathlib import Path


def write_atomically(path: Path, data: bytes, *, mode: int = 0o666, durable: bool = False) -> None:
    """Replace `path` so that a reader, or a crash, sees all of the old content or all of the new.

    Missing parents are made. With `durable`, the content is on the disk before it takes the name.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{os.getpid()}.{threading.get_ident()}.tmp")
    try:
        temporary.unlink(missing_ok=True)
        with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def is_within(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or lies below it. Both are absolute and normalised."""
    if folder == "/":
        return path.startswith("/")
    return path == folder or path.startswith(folder + "/")


def is_in_modules(path: str) -> bool:
    """Whether `path` is a node_modules, or lies in one."""
    return "/node_modules/" in f"{path}/"
