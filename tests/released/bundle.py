"""A set of files from one world, kept in a YAML file and unpacked into another world.

Git could not hold them as they are: they have empty folders, private modes, and names that hash the project's path.
"""

import gzip
import hashlib
import json
import os
import stat
from collections.abc import Iterable
from pathlib import Path

import yaml

from tests.support.world import World

FOLDER = Path(__file__).parent
JOURNALS = "home/.local/state/safeinstall/journals"


def placeholders(world: World, *, python: Path, library: Path) -> dict[str, str]:
    """Return each placeholder, and what it stands for in `world`. `library` holds the folder `safeinstall`."""
    project_hash = hashlib.sha256(bytes(world.project)).hexdigest()
    return {
        "@PYTHON@": str(python),
        "@LIBRARY@": str(library),
        "@WORLD@": str(world.root),
        "@PROJECT_HASH_32@": project_hash[:32],  # Before the shorter one, which it starts with.
        "@PROJECT_HASH_16@": project_hash[:16],
    }


def pack(world: World, paths: Iterable[Path], values: dict[str, str], *, with_marks: bool = False) -> str:
    """Return a bundle of `paths` and all that is under them, with placeholders in place of `values`.

    `with_marks` adds each inode number and time, by which a journal knows the entries that it moves.
    """
    entries = {}
    for top in paths:
        for path in (top, *sorted(top.rglob("*"))):
            entry = _describe(path)
            if "text" in entry:
                entry["text"] = _with_placeholders(entry["text"], values)
            if with_marks:
                entry["inode"] = path.lstat().st_ino
                entry["mtime_ns"] = path.lstat().st_mtime_ns
            entries[_with_placeholders(str(path.relative_to(world.root)), values)] = entry
    return yaml.dump(entries, Dumper=_BlockDumper, sort_keys=False)


def unpack(bundle: Path, world: World, values: dict[str, str]) -> None:
    """Write a bundle's files into `world`, with `values` in place of the placeholders."""
    new_inodes = {}
    for name, entry in yaml.safe_load(bundle.read_text()).items():
        path = world.root / _with_values(name, values)
        path.parent.mkdir(parents=True, exist_ok=True)
        if "link" in entry:
            path.symlink_to(entry["link"])
            continue
        if "text" in entry:
            path.write_text(_with_values(entry["text"], values))
        elif "gzip" in entry:
            path.write_bytes(gzip.decompress(entry["gzip"]))
        else:
            path.mkdir(exist_ok=True)
        path.chmod(int(entry["mode"], 8))
        if "inode" in entry:
            new_inodes[entry["inode"]] = path.stat().st_ino
            os.utime(path, ns=(entry["mtime_ns"], entry["mtime_ns"]))
    if new_inodes:
        _renumber_journal(world, new_inodes)


def _describe(path: Path) -> dict:
    """Return a file's mode and content, a folder's mode, or a link's target."""
    if path.is_symlink():
        return {"link": os.readlink(path)}
    mode = f"{stat.S_IMODE(path.stat().st_mode):o}"
    if path.is_dir():
        return {"mode": mode}
    content = path.read_bytes()
    if b"\0" in content:
        return {"mode": mode, "gzip": gzip.compress(content, mtime=0)}
    return {"mode": mode, "text": content.decode()}


def _renumber_journal(world: World, new_inodes: dict[int, int]) -> None:
    """Point the journal's marks at the unpacked entries, since nobody can choose a file's inode number."""
    [path] = (world.root / JOURNALS).glob("*.json")
    journal = json.loads(path.read_text())
    for move in journal["moves"]:
        if move["mark"]:
            move["mark"][0] = new_inodes[move["mark"][0]]
    path.write_text(json.dumps(journal))


def _with_placeholders(text: str, values: dict[str, str]) -> str:
    for placeholder, value in values.items():
        text = text.replace(value, placeholder)
    return text


def _with_values(text: str, values: dict[str, str]) -> str:
    for placeholder, value in values.items():
        text = text.replace(placeholder, value)
    return text


class _BlockDumper(yaml.SafeDumper):
    """Writes text of several lines as a block, so that a reviewer can read it."""

    def represent_scalar(self, tag, value, style=None):
        if "\n" in value:
            style = "|"
        return super().represent_scalar(tag, value, style)
