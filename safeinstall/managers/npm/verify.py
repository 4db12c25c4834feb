"""Comparing a node_modules with the tarballs that the lockfile pins and with the record of its install."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from safeinstall.core.stage.record import HIDDEN_LOCKFILE, RECORD_PATH, Record, holder_of, package_of
from safeinstall.core.stage.tree import describe, is_folder, walk
from safeinstall.files import is_within

_STAGE = "node_modules/.safeinstall-stage-"  # Ours, since any older one is swept before we look.


@dataclass(frozen=True, order=True)
class Difference:
    path: str
    how: Literal["changed", "missing", "added", "unrecorded"]
    kind: Literal["file", "package", "bin link"]


@dataclass(frozen=True)
class Comparison:
    project: str
    pristine: str  # Holds the lockfile's packages, all of them, freshly unpacked with no script run.
    tops: Iterable[str]  # Each node_modules, relative to the project.
    record: Record
    read_entries: Callable[[str], Mapping[str, Mapping[str, Any]]]  # A lockfile's, by folder.
    declares_bin: Callable[[str, str, str], bool]  # Whether a folder's manifest gives a bin that name and file.

    def differences(self) -> list[Difference]:
        actual, expected = self._entries(self.project), self._expected()
        found = [Difference(path, "missing", _kind(path)) for path in expected - actual]
        for path in actual:
            if not self._is_right(path, is_expected=path in expected):
                found.append(Difference(path, "changed" if path in expected else "added", _kind(path)))
        for path, seen in self.record.found.items():
            is_sound = self._npm_is_right() if path == HIDDEN_LOCKFILE else seen == describe(f"{self.pristine}/{path}")
            if not is_sound and self._is_checked(path):
                found.append(Difference(path, "changed", _kind(path)))
        moved_on = self._moved_on()
        found = [each for each in found if package_of(each.path) not in moved_on]
        found += [Difference(package, "changed", "package") for package in moved_on]
        found += [Difference(package, "unrecorded", "package") for package in self.record.inherited]
        return sorted(set(_by_package(found, actual, expected)))

    def _entries(self, root: str) -> set[str]:
        """Every file and link, relative to `root`. A folder counts only by what is in it."""
        found = set()
        for top in self.tops:
            folder = f"{root}/{top}"
            if is_folder(folder):
                skip = {f"{folder}/{name}" for name in os.listdir(folder) if f"{top}/{name}".startswith(_STAGE)}
                files = (entry for entry in walk(folder, skip) if not entry.is_dir(follow_symlinks=False))
                found |= {entry.path[len(root) + 1 :] for entry in files}
            elif os.path.lexists(folder):
                found.add(top)
        return found - {RECORD_PATH}

    def _is_checked(self, path: str) -> bool:
        return any(is_within(path, top) for top in self.tops)

    def _expected(self) -> set[str]:
        record = self.record
        unpinned, known = {*record.left_out, *record.packed}, {*record.packages, *record.left_out}
        # The record says which links npm made to a workspace's bins: that depends on what had been built by then.
        expected = {path for path in record.bins if self._is_checked(path)}
        for path in self._entries(self.pristine):
            target = _bin_target(self.pristine, path)
            is_linked = target and os.path.islink(f"{self.pristine}/{package_of(target)}")
            if not is_linked and holder_of(target or path, known) not in unpinned:
                expected.add(path)
        expected |= set(filter(self._is_checked, record.changes))
        return expected - {path for path, seen in record.changes.items() if seen in ("absent", "folder")}

    def _is_right(self, path: str, *, is_expected: bool) -> bool:
        seen = describe(f"{self.project}/{path}")
        if path in self.record.changes or not is_expected:
            return seen == self.record.changes.get(path)
        if seen == describe(f"{self.pristine}/{path}"):
            return True
        # Of two packages that want one name either may have got it, and a script may have made the file.
        target = _bin_target(self.project, path)
        package = package_of(target)
        is_beside = package.rpartition("node_modules/")[0] == path.rpartition("node_modules/")[0]
        is_known = package in self.record.packages or os.path.islink(f"{self.pristine}/{package}")
        # A package that was packed here has its manifest in the record, which is checked like any other file.
        manifest = f"{self.project if package in self.record.packed else self.pristine}/{package}"
        name, file = os.path.basename(path), target[len(package) + 1 :]
        return bool(target) and is_beside and is_known and self.declares_bin(manifest, name, file)

    def _npm_is_right(self) -> bool:
        """Whether npm's own account of node_modules, which it built on one that we never saw, fits the lockfile."""
        actual, wanted = (self.read_entries(f"{top}/{HIDDEN_LOCKFILE}") for top in (self.project, self.pristine))
        return all(wanted.get(folder) == entry for folder, entry in actual.items())

    def _moved_on(self) -> set[str]:
        """The packages that the lockfile now pins to something else than was installed."""
        record, wanted = self.record, self.read_entries(f"{self.pristine}/{HIDDEN_LOCKFILE}")
        moved = {name for name, had in record.packages.items() if wanted.get(name, {}).get("version", had) != had}
        for name, commit in record.packed.items():
            # A bundled package has no address of its own.
            if name not in wanted or not str(wanted[name].get("resolved", commit)).endswith(commit):
                moved.add(name)
        return moved


def _kind(path: str) -> Literal["file", "bin link"]:
    return "bin link" if os.path.dirname(path).endswith("node_modules/.bin") else "file"


def _bin_target(root: str, path: str) -> str:
    """Where `path` leads, if it is a bin link."""
    if _kind(path) != "bin link" or not os.path.islink(f"{root}/{path}"):
        return ""
    return os.path.normpath(os.path.join(os.path.dirname(path), os.readlink(f"{root}/{path}")))


def _by_package(found: Iterable[Difference], actual: set[str], expected: set[str]) -> Iterator[Difference]:
    """A package that is wholly missing, or wholly new, is one difference."""
    present = {"missing": set(map(package_of, actual)), "added": set(map(package_of, expected))}
    for each in found:
        package = package_of(each.path)
        is_whole = each.how in present and package not in present[each.how]
        is_package = not os.path.basename(package).startswith(".")
        yield Difference(package, each.how, "package") if is_whole and is_package else each
