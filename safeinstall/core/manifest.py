"""Reading a package.json, which is the same under every package manager."""

import itertools
import json
import os
import re
import stat
from collections.abc import Mapping
from typing import Any

MANIFEST = "package.json"
INSTALL_EVENTS = ("preinstall", "install", "postinstall")
IMPLIED_BUILD = "node-gyp rebuild"  # The install script of a package that has a binding.gyp, and none of its own.
ALIAS_PREFIX = "npm:"  # Starts a dependency's spec that names another registry package.

Manifest = Mapping[str, Any]

_LARGEST = 256 << 20
_SHELL_WORD = re.compile(r"[;&|]|[^\s;&|(){}'\"\\]+")
_BEFORE_A_SCRIPT = (";", "&", "|", "node", "sh", "bash", "python", "python3", "require", "import")
_BIN_PREFIX = re.compile(r"\A(\.[/\\])?node_modules[/\\]\.bin[/\\]")
_SCRIPT_ENDINGS = ("", ".js", ".cjs", ".mjs")


def read_json(path: str, *, follow: bool = True) -> dict[str, Any]:
    """Return the object in a JSON file. A missing or damaged one reads as empty: the manager will say what is wrong.

    Turn `follow` off for a file that a script could have swapped for a link.
    """
    return _try_read_json(path, follow=follow) or {}


def _try_read_json(path: str, *, follow: bool) -> dict[str, Any] | None:
    flags = os.O_RDONLY | os.O_NONBLOCK  # Opening a pipe must not hang.
    if not follow:
        flags |= os.O_NOFOLLOW
    try:
        with open(os.open(path, flags), "rb") as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode) or status.st_size > _LARGEST:
                return None
            data = json.loads(file.read().decode("utf-8-sig", errors="replace"))
    except (OSError, ValueError, RecursionError):
        return None
    return data if isinstance(data, dict) else None


def read_manifest(folder: str) -> Manifest:
    """Return the package.json of a package that a script may have changed."""
    return try_read_manifest(folder) or {}


def try_read_manifest(folder: str) -> Manifest | None:
    """Like `read_manifest`, but return None for one that is missing, or that we cannot read."""
    return _try_read_json(f"{folder}/package.json", follow=False)


def table(manifest: Manifest, field: str) -> dict[str, Any]:
    """Return a field that should hold an object, or an empty one if it holds anything else."""
    value = manifest.get(field)
    return value if isinstance(value, dict) else {}


def install_scripts(manifest: Manifest) -> dict[str, str]:
    """Return the command of each install script, by its event."""
    scripts = table(manifest, "scripts")
    commands = {}
    for event in INSTALL_EVENTS:
        command = scripts.get(event)
        if command and isinstance(command, str):
            commands[event] = command
    return commands


def plain_command(command: str) -> str:
    """Return a script's command in the one spelling that package managers and registries reduce it to."""
    return _BIN_PREFIX.sub("", well_formed(command).strip())


def well_formed(text: str) -> str:
    """Return JSON's text as Node hands it to a program: with U+FFFD for each half of a surrogate pair that is alone."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def builds_addon(folder: str) -> bool:
    """Whether the package has a binding.gyp that counts as an install script."""
    if not os.path.exists(f"{folder}/binding.gyp"):
        return False
    return read_manifest(folder).get("gypfile") is not False


def bins_of(manifest: Manifest) -> frozenset[str]:
    """Return the files that a package offers as programs, relative to its folder."""
    bins = manifest.get("bin")
    files = bins.values() if isinstance(bins, dict) else [bins]
    return frozenset(os.path.normpath(file) for file in files if isinstance(file, str))


def scripts_named_in(command: str) -> set[str]:
    """Return the files that a lifecycle command may run, relative to its package."""
    words = [word for word in _SHELL_WORD.findall(command) if not word.startswith("-")]
    files = set()
    for before, word in itertools.pairwise([";", *words]):
        if before in _BEFORE_A_SCRIPT:
            for ending in _SCRIPT_ENDINGS:
                files.add(os.path.normpath(word + ending))
    return files
