"""A folder's whole content as a value that can be compared, and put back."""

import hashlib
import os
import stat
import subprocess
from pathlib import Path

SHOWN_BYTES = 2048  # Longer files are kept as a hash.


def snapshot(folder: Path, *, ours: bool = False) -> dict[str, tuple]:
    """Relative path to (mode, bytes or link target). `ours` includes `node_modules/.safeinstall*`."""
    entries = {}

    def visit(parent: str, prefix: str) -> None:
        for entry in os.scandir(parent):
            if not ours and entry.name.startswith(".safeinstall") and parent.endswith("/node_modules"):
                continue
            mode = entry.stat(follow_symlinks=False).st_mode
            entries[prefix + entry.name] = (stat.filemode(mode), _content(entry.path, mode))
            if stat.S_ISDIR(mode):
                visit(entry.path, f"{prefix}{entry.name}/")

    visit(str(folder), "")
    return entries


def _content(path: str, mode: int) -> bytes | str | None:
    if stat.S_ISLNK(mode):
        return os.readlink(path)
    if not stat.S_ISREG(mode):
        return None
    data = Path(path).read_bytes()
    return data if len(data) <= SHOWN_BYTES else f"sha256:{hashlib.sha256(data).hexdigest()}"


def differences(first: dict, second: dict) -> dict[str, tuple]:
    """Each path that differs, with what both snapshots hold there."""
    paths = sorted(first.keys() | second.keys())
    return {path: (first.get(path), second.get(path)) for path in paths if first.get(path) != second.get(path)}


def remove(folder: Path) -> None:
    """Delete a tree, whatever a script did to its modes or its depth."""
    if subprocess.run(["rm", "-rf", folder], stderr=subprocess.DEVNULL, check=False).returncode:
        subprocess.run(["chmod", "-R", "u+rwX", folder], check=True)
        subprocess.run(["rm", "-rf", folder], check=True)


def clone(source: Path, target: Path) -> None:
    """Make `target` a copy of `source`, with the times that npm's hidden lockfile relies on."""
    remove(target)
    subprocess.run(["cp", "-a", source, target], check=True)
