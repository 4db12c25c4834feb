"""Comparing a node_modules with the tarballs that the lockfile pins and with the record of its install."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from safeinstall.project.record import RECORD_PATH, Record, package_of
from safeinstall.project.tree import describe, is_folder, walk

_STAGE = "node_modules/.safeinstall-stage-"  # Ours, since any older one is swept before we look.


@dataclass(frozen=True, order=True)
class Difference:
    path: str
    how: Literal["changed", "missing", "added"]
    kind: Literal["file", "package", "bin link"]


def _entries(root: str, tops: Iterable[str]) -> set[str]:
    """Every file and link, relative to `root`. A folder counts only by what is in it."""
    found = set()
    for top in tops:
        folder = f"{root}/{top}"
        if is_folder(folder):
            skip = {f"{folder}/{name}" for name in os.listdir(folder) if f"{top}/{name}".startswith(_STAGE)}
            found |= {
                entry.path[len(root) + 1 :] for entry in walk(folder, skip) if not entry.is_dir(follow_symlinks=False)
            }
        elif os.path.lexists(folder):
            found.add(top)
    return found - {RECORD_PATH}


def compare(
    project: str, pristine: str, tops: Iterable[str], record: Record, declares_bin: Callable[[str, str, str], bool]
) -> list[Difference]:
    """`pristine` holds the lockfile's packages, all of them, freshly unpacked with no script run.

    `declares_bin` says whether the manifest in a folder gives a bin that name and that file.
    """
    tops = sorted(tops)
    actual, unpacked = _entries(project, tops), _entries(pristine, tops)
    left_out = set(record.left_out)
    expected = {path for path in unpacked if _provider(pristine, path) not in left_out}
    expected = (expected | record.changes.keys()) - {
        path for path, seen in record.changes.items() if seen in ("absent", "folder")
    }
    found = [Difference(path, "missing", _kind(path)) for path in expected - actual]
    for path in actual:
        seen = describe(f"{project}/{path}")
        wanted = record.changes.get(path) or (describe(f"{pristine}/{path}") if path in expected else "absent")
        if seen == wanted:
            continue
        if _kind(path) == "bin link" and seen.startswith("link:") and path not in record.changes:
            # Of two packages that want one name either may have got it, and a script may have made the file.
            target = os.path.normpath(os.path.join(os.path.dirname(path), seen.removeprefix("link:")))
            package = package_of(target)
            beside = package in record.packages and package.startswith(os.path.dirname(os.path.dirname(path)) + "/")
            if beside and declares_bin(f"{pristine}/{package}", os.path.basename(path), target[len(package) + 1 :]):
                continue
        found.append(Difference(path, "changed" if path in expected else "added", _kind(path)))
    return sorted(set(_by_package(found, actual, expected)))


def _kind(path: str) -> Literal["file", "bin link"]:
    return "bin link" if os.path.dirname(path).endswith("node_modules/.bin") else "file"


def _provider(pristine: str, path: str) -> str:
    staged = f"{pristine}/{path}"
    if _kind(path) == "bin link" and os.path.islink(staged):
        return package_of(os.path.normpath(os.path.join(os.path.dirname(path), os.readlink(staged))))
    return package_of(path)


def _by_package(found: Iterable[Difference], actual: set[str], expected: set[str]) -> Iterator[Difference]:
    """A package that is wholly missing, or wholly new, is one difference."""
    present = {"missing": {package_of(path) for path in actual}, "added": {package_of(path) for path in expected}}
    for each in found:
        package = package_of(each.path)
        whole = (
            each.how != "changed" and package not in present[each.how] and not os.path.basename(package).startswith(".")
        )
        yield Difference(package, each.how, "package") if whole else each
