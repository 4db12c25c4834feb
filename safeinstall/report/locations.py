"""Where in a repository a finding belongs: the package's line in the lockfile."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from safeinstall.managers.known import lockfile_entries, lockfile_line
from safeinstall.policy.findings import Finding, Package

_DEPENDENCY_FIELDS = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies")
_TOKEN = r'("[^"\\\n]*(?:\\.[^"\\\n]*)*")(\s*:)?|[{}]'

Keys = tuple[str, ...]


class Location(NamedTuple):
    path: str  # Relative to the repository's root.
    line: int


class Locator:
    """Finds the line to blame for a finding. It reads each of a project's files at most once."""

    def __init__(self, project: str) -> None:
        self._project = Path(os.path.realpath(project))
        self._prefix = self._project.relative_to(_repository_root(self._project))
        self._lines: dict[str, dict[Keys, int]] = {}

    def locate(self, finding: Finding) -> Location:
        package = finding.package
        listed = lockfile_line(str(self._project), package) if package and package.source != "project" else None
        if listed:
            return Location(str(self._prefix / listed[0]), listed[1])
        for name, keys in self._candidates(finding):
            if name not in self._lines:
                self._lines[name] = _key_lines(self._project / name)
            if keys in self._lines[name]:
                return Location(str(self._prefix / name), self._lines[name][keys])
        return Location(str(self._prefix / "package.json"), 1)

    def _candidates(self, finding: Finding) -> Iterator[tuple[str, Keys]]:
        """Yield the files that may have a line for the finding, best first, each with the keys that lead to it."""
        package = finding.package
        if package is None:
            return
        location = package.location
        if package.source == "project":
            if not location.startswith(("/", "..")):
                yield os.path.join(location, "package.json"), ("scripts", finding.event)
            if not location:
                return
        yield from lockfile_entries(str(self._project), package)
        folders = _folders_above_modules(package)
        for folder in folders:  # A nested install has a lockfile of its own.
            inner = replace(package, location=os.path.relpath(location, folder))
            for name, keys in lockfile_entries(str(self._project / folder), inner):
                yield f"{folder}/{name}", keys
        _, in_modules, folder_name = f"/{location}".rpartition("/node_modules/")
        for folder in (*folders, ""):
            for field in _DEPENDENCY_FIELDS:
                yield os.path.join(folder, "package.json"), (field, folder_name if in_modules else package.name)


def _folders_above_modules(package: Package) -> list[str]:
    """Return the project's subfolders that may have installed the package, innermost first."""
    folder = package.subproject
    if not folder or folder.startswith(("/", "..")):
        return []
    names = folder.split("/")
    return ["/".join(names[:count]) for count in range(len(names), 0, -1)]


def _repository_root(project: Path) -> Path:
    for folder in (project, *project.parents):
        if os.path.exists(folder / ".git"):
            return folder
    for variable in ("GITHUB_WORKSPACE", "CI_PROJECT_DIR"):  # A checkout can be a plain download.
        root = os.environ.get(variable)
        if root and project.is_relative_to(os.path.realpath(root)):
            return Path(os.path.realpath(root))
    return project


def _key_lines(path: Path) -> dict[Keys, int]:
    """The line of every key in a JSON file, which `json` does not tell. A damaged file gives what it can."""
    try:
        text = path.read_text("utf-8-sig", "replace") if path.is_file() else ""
    except (OSError, ValueError):
        return {}
    lines: dict[Keys, int] = {}
    stack: list[str] = []
    line, position = 1, 0
    for token in re.finditer(_TOKEN, text):
        if token[0] == "{":
            stack.append("")
        elif token[0] == "}":
            del stack[-1:]
        elif token[2] and 0 < len(stack) < 64:
            line += text.count("\n", position, token.start())
            position = token.start()
            try:
                stack[-1] = json.loads(token[1]) if "\\" in token[1] else token[1][1:-1]
            except ValueError:
                break
            lines[tuple(stack)] = line
    return lines
