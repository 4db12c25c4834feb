"""On which line a pnpm or Yarn lockfile lists a package. This is only to point a reader there."""

import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from safeinstall.policy.findings import Package

_NAME = r"""['"]?(?P<name>@?[^@\s'"]+)@"""
_ENTRIES = {
    "pnpm": ("pnpm-lock.yaml", re.compile(rf"^  {_NAME}(?P<version>[^'\s(]+?)'?:\s+resolution:", re.MULTILINE)),
    "yarn": ("yarn.lock", re.compile(rf'^{_NAME}.*:\s+version:? "?(?P<version>[^"\s]+)', re.MULTILINE)),
}


def line_of(manager: str, project: str, package: Package) -> tuple[str, int] | None:
    """Return the manager's lockfile and the line of the package's version or, failing that, of its name."""
    name, entry = _ENTRIES[manager]
    lines = _lines(Path(project, name), entry)
    line = lines.get(str(package)) or lines.get(package.name)
    return (name, line) if line else None


@cache
def _lines(lockfile: Path, entry: re.Pattern[str]) -> Mapping[str, int]:
    try:
        text = lockfile.read_text("utf-8-sig", "replace") if lockfile.is_file() else ""
    except OSError:
        return {}
    lines: dict[str, int] = {}
    line, position = 1, 0
    for found in entry.finditer(text):
        line += text.count("\n", position, found.start())
        position = found.start()
        lines.setdefault(f"{found['name']}@{found['version']}", line)
        lines.setdefault(found["name"], line)
    return lines
