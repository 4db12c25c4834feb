"""The project's workspaces and `file:` folders, and all the sources that their manifests name."""

import fnmatch
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from safeinstall.core.identity.sources import Source
from safeinstall.core.manifest import MANIFEST, Manifest, bins_of, read_json, table
from safeinstall.errors import ManagerError
from safeinstall.managers.stubbed.documents import texts_in
from safeinstall.managers.stubbed.specs import LINK_PROTOCOLS, source_of

DEPENDENCY_FIELDS = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies")

_OTHER_MANIFESTS = ("package.yaml", "package.json5")
_NEVER_SEARCHED = ("node_modules", "bower_components")
_BRACES = re.compile(r"\{([^{}]*)\}")
_MOST_PATTERNS = 10_000


@dataclass
class LocalPackages:
    """What has been found so far, by following manifests."""

    # Each with the files beside its manifest that it names.
    folders: dict[str, list[str]] = field(default_factory=dict)
    sources: set[Source] = field(default_factory=set)  # All but registries.
    copied: set[str] = field(default_factory=set)  # The folders that the manager copies, as opposed to linking them.

    def add_folder(self, written: str) -> None:
        folder = os.path.realpath(written)
        if folder != written:  # The manager follows the path as it is written, so its links must be staged.
            self.sources.add(Source("directory", written))
        if folder in self.folders or not os.path.exists(f"{folder}/{MANIFEST}"):
            return
        manifest = read_json(f"{folder}/{MANIFEST}")
        self.folders[folder] = [*sorted(bins_of(manifest)), *texts_in(table(manifest, "directories").get("bin"))]
        for name in DEPENDENCY_FIELDS:
            for spec in texts_in(table(manifest, name)):
                self.add_spec(spec, folder)

    def add_spec(self, spec: str, folder: str) -> Source | None:
        source = source_of(spec, folder)
        if source:
            self.sources.add(source)
        if source and source.type == "directory":
            self.add_folder(source.place)
            if not spec.startswith(LINK_PROTOCOLS):
                self.copied.add(source.place)
        return source


def folders_from(start: str) -> Iterator[str]:
    """Yield a folder, and each above it."""
    yield start
    while start != "/":
        start = os.path.dirname(start)
        yield start


def nearest_with(start: str, *names: str) -> str | None:
    """Return the folder at or above `start` that has a file with one of these names."""
    for folder in folders_from(start):
        if any(os.path.isfile(f"{folder}/{name}") for name in names):
            return folder
    return None


def workspace_patterns(manifest: Manifest) -> list[str]:
    """Return the patterns in a manifest's `workspaces`, which is a list or holds one."""
    workspaces = manifest.get("workspaces")
    return list(texts_in(workspaces.get("packages") if isinstance(workspaces, dict) else workspaces))


def find_workspaces(root: str, patterns: Iterable[str]) -> list[str]:
    """Return each folder with a manifest that the patterns match, and that none which starts with `!` does."""
    wanted: set[str] = set()
    unwanted: set[str] = set()
    for pattern in patterns:
        found = unwanted if pattern.startswith("!") else wanted
        for plain in _without_braces(pattern.removeprefix("!")):
            if "(" in plain:
                raise ManagerError(
                    f"safeinstall cannot tell which folders the workspace pattern {pattern!r} matches.",
                    "Write it with *, **, {a,b} and a leading ! alone.",
                )
            found.update(_matching(root, [name for name in plain.split("/") if name not in ("", ".")]))
    return [folder for folder in sorted(wanted - unwanted - {root}) if _has_manifest(folder)]


def _has_manifest(folder: str) -> bool:
    if os.path.isfile(f"{folder}/{MANIFEST}"):
        return True
    for name in _OTHER_MANIFESTS:
        if os.path.isfile(f"{folder}/{name}"):
            raise ManagerError(f"safeinstall cannot read {folder}/{name}.", f"Write it as a {MANIFEST}.")
    return False


def _without_braces(pattern: str) -> list[str]:
    plain: list[str] = []
    pending = [pattern]
    while pending:
        if len(plain) + len(pending) > _MOST_PATTERNS:
            raise ManagerError(f"A workspace pattern stands for more than {_MOST_PATTERNS:,}.", "Use fewer braces.")
        text = pending.pop()
        braces = _BRACES.search(text)
        if braces is None:
            plain.append(text)
        else:
            pending += [text[: braces.start()] + choice + text[braces.end() :] for choice in braces[1].split(",")]
    return plain


def _matching(folder: str, names: Sequence[str]) -> Iterator[str]:
    """Yield the folders that these parts of a pattern lead to from `folder`."""
    if not names:
        yield folder
        return
    name, rest = names[0], names[1:]
    if name == "**":
        yield from _matching(folder, rest)
        for entry in _subfolders(folder):
            if not entry.is_symlink() and not entry.name.startswith("."):
                yield from _matching(entry.path, names)
    elif not any(sign in name for sign in "*?["):
        yield from _matching(os.path.normpath(f"{folder}/{name}"), rest)
    else:
        for entry in _subfolders(folder):
            if fnmatch.fnmatchcase(entry.name, name) and entry.name.startswith(".") == name.startswith("."):
                yield from _matching(entry.path, rest)


def _subfolders(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return [entry for entry in entries if entry.is_dir() and entry.name not in _NEVER_SEARCHED]
    except (OSError, ValueError):
        return []
