"""Small file operations that several rooms share."""

import contextlib
import os
import threading
from pathlib import Path

ACL = "system.posix_acl_access"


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


def lasting_attributes(path: str) -> dict[str, bytes]:
    """Return a file's ACL and user attributes, for the file that replaces it. Its capabilities must not pass on."""
    attributes = {}
    with contextlib.suppress(OSError):  # The file system has none.
        for name in os.listxattr(path):
            if name == ACL or name.startswith("user."):
                with contextlib.suppress(OSError):
                    attributes[name] = os.getxattr(path, name)
    return attributes


def set_attributes(path: str, attributes: dict[str, bytes]) -> None:
    """Give the file each attribute that it can take. An ACL also sets its mode."""
    for name, value in attributes.items():
        with contextlib.suppress(OSError):
            os.setxattr(path, name, value)


def is_within(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or lies below it. Both are absolute and normalised."""
    if folder == "/":
        return path.startswith("/")
    return path == folder or path.startswith(folder + "/")


def is_in_modules(path: str) -> bool:
    """Whether `path` is a node_modules, or lies in one."""
    return "/node_modules/" in f"{path}/"
