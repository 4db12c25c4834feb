"""Comparing a node_modules with the tarballs that the lockfile pins and with the record of its install."""

import os
import stat
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from safeinstall.core.manifest import read_json, table
from safeinstall.core.stage.record import (
    FORGED,
    RECORD_PATH,
    Difference,
    Record,
    describe_with_set_id,
    holder_of,
    is_file_or_link,
    package_of,
)
from safeinstall.core.tree import SET_ID_BITS, is_folder, walk
from safeinstall.dirs import OUR_PREFIX
from safeinstall.files import is_within
from safeinstall.managers.npm.lockfile import HIDDEN_LOCKFILE, bin_names
from safeinstall.managers.npm.tool_caches import ToolCaches


@dataclass(frozen=True)
class Comparison:
    """A project, and the two things that together say what it should hold: pristine packages and the record."""

    project: str
    pristine: str  # Holds the lockfile's packages, all of them, freshly unpacked with no script run.
    tops: Collection[str]  # Each node_modules, relative to the project.
    record: Record

    def differences(self) -> list[Difference]:
        """Return every difference, sorted. One that covers a whole package is told once, and not file by file."""
        actual = self._files_in(self.project)
        expected = self._expected_files()
        repinned = self._repinned_packages()

        cached = self._cached_files(actual, expected)
        untidy = set(filter(self._is_untidy_bin, self.record.untidy_bins))
        actual -= {*cached, *untidy}
        expected -= untidy

        differences = set()
        for difference in self._file_differences(actual, expected):
            if package_of(difference.path) not in repinned:
                differences.add(difference)
        for package in repinned:
            differences.add(Difference(package, "changed", "package"))
        for package in self._unlisted_packages():
            differences.add(Difference(package, "added", "package"))
        for package in (*self.record.inherited, *self._packages_since_an_empty_install()):
            differences.add(Difference(package, "unrecorded", "package"))
        caches = {Difference(cache, "added", "cache") for cache in cached.values()}
        return sorted({*_fold_whole_packages(differences, actual, expected), *self._folder_differences(), *caches})

    def _cached_files(self, actual: set[str], expected: set[str]) -> dict[str, str]:
        """Return the files that tools have added to their caches, each with its cache. A script's are compared."""
        added = actual - expected
        if not added:
            return {}
        links = [path for path in actual if os.path.islink(f"{self.project}/{path}")]
        caches = ToolCaches(self.project, self.tops, links)
        cached = {}
        for path in added:
            cache = caches.holder_of(path)
            if cache is not None:
                cached[path] = cache
        return cached

    def _file_differences(self, actual: set[str], expected: set[str]) -> list[Difference]:
        differences = []
        for path in expected - actual:
            differences.append(Difference(path, "missing", _kind(path)))
        for path in actual & expected:
            if not self._is_as_expected(path):
                differences.append(Difference(path, "changed", _kind(path)))
        for path in actual - expected:
            if describe_with_set_id(f"{self.project}/{path}") != self.record.changes.get(path):
                differences.append(Difference(path, "added", _kind(path)))
        for path, description in self.record.found.items():
            if self._is_checked(path) and not self._was_sound(path, description):
                differences.append(Difference(path, "changed", _kind(path)))
        return differences

    def _folder_differences(self) -> Iterator[Difference]:
        """Yield each folder that bears one of our names, or a setuid or setgid bit, and did not when it passed."""
        handed_down = os.stat(self.project).st_mode & stat.S_ISGID  # Every folder that is made below gets it.
        for path, is_a_folder in self._entries_in(self.project):
            if not is_a_folder:
                continue
            has_set_id = os.lstat(f"{self.project}/{path}").st_mode & SET_ID_BITS & ~handed_down
            if not has_set_id and not os.path.basename(path).startswith(OUR_PREFIX):
                continue
            expected = self.record.changes.get(path) or describe_with_set_id(f"{self.pristine}/{path}")
            if expected == "absent":
                yield Difference(path, "added", "folder")
            elif has_set_id and describe_with_set_id(f"{self.project}/{path}") != expected:
                yield Difference(path, "changed", "folder")

    def _files_in(self, root: str) -> set[str]:
        """Return every file and link in each node_modules, relative to `root`, bar the record as we write it."""
        files = {path for path, is_a_folder in self._entries_in(root) if not is_a_folder}
        if RECORD_PATH in files:
            mode = os.lstat(f"{root}/{RECORD_PATH}").st_mode
            if stat.S_ISREG(mode) and not mode & SET_ID_BITS:
                files.remove(RECORD_PATH)
        return files

    def _entries_in(self, root: str) -> Iterator[tuple[str, bool]]:
        """Yield each node_modules and all that is in it, relative to `root`, and whether that is a folder."""
        start = len(root) + 1
        for top in self.tops:
            folder = f"{root}/{top}"
            if is_folder(folder):
                yield top, True
                for entry in walk(folder, skip=self._own_stage(folder)):
                    yield entry.path[start:], entry.is_dir(follow_symlinks=False)
            elif os.path.lexists(folder):
                yield top, False

    def _own_stage(self, modules: str) -> set[str]:
        """Return the entry of this node_modules that holds the pristine packages, if one does."""
        if not is_within(self.pristine, modules):
            return set()
        name = self.pristine.removeprefix(f"{modules}/").partition("/")[0]
        return {f"{modules}/{name}"}

    def _is_checked(self, path: str) -> bool:
        return any(is_within(path, top) for top in self.tops)

    def _expected_files(self) -> set[str]:
        """Return every file and link that should be there: the tarballs', npm's bin links and what scripts made."""
        expected = self._pinned_files()
        for path in (*self.record.bins, *self.record.changes):
            if self._is_checked(path):
                expected.add(path)
        for path, description in self.record.changes.items():
            if not is_file_or_link(description):
                expected.discard(path)
        return expected

    def _pinned_files(self) -> set[str]:
        """Return the pristine files and bin links of the packages that were installed from a pinned tarball."""
        known = {*self.record.packages, *self.record.left_out}
        unpinned = {*self.record.left_out, *self.record.packed}
        pinned = set()
        for path in self._files_in(self.pristine):
            target = _bin_target(self.pristine, path)
            if target is not None and self._is_linked(package_of(target)):
                # The record says which links npm made to a workspace's bins: that depends on what had been built.
                continue
            if holder_of(target or path, known) not in unpinned:
                pinned.add(path)
        return pinned

    def _is_linked(self, package: str) -> bool:
        """Whether the lockfile makes `package` a link to a folder, as it does a workspace."""
        return os.path.islink(f"{self.pristine}/{package}")

    def _is_as_expected(self, path: str) -> bool:
        """Whether a file that should be there is as its script left it, or else as its tarball has it."""
        description = describe_with_set_id(f"{self.project}/{path}")
        if path in self.record.changes:
            return description == self.record.changes[path]
        pristine = describe_with_set_id(f"{self.pristine}/{path}")
        if description == pristine:
            return True
        # Of two packages that want one name either may have got it, and a script may have made the file.
        if _as_program(description) == _as_program(pristine):
            return self._may_differ_in_mode(path, is_program=description == _as_program(description))
        return self._is_declared_bin(path)

    def _is_untidy_bin(self, path: str) -> bool:
        """Whether `path` is a bin link that npm removed or left dangling, and is still just so."""
        real = f"{self.project}/{path}"
        return not os.path.exists(real) and describe_with_set_id(real) == self.record.untidy_bins.get(path)

    def _may_differ_in_mode(self, path: str, *, is_program: bool) -> bool:
        """Whether `path` is one of its package's bins, and executable if it is linked. npm sets the bit as it links."""
        package = package_of(path)
        names = bin_names(f"{self.pristine}/{package}", path[len(package) + 1 :])
        links = [f"{_owner_of_modules(package)}node_modules/.bin/{name}" for name in names]
        is_linked = any(_bin_target(self.project, link) == path for link in links)
        return bool(names) and (is_program or not is_linked)

    def _is_declared_bin(self, path: str) -> bool:
        """Whether `path` is a bin link that a package in the same node_modules asks for."""
        target = _bin_target(self.project, path)
        if target is None:
            return False
        package = package_of(target)
        if _owner_of_modules(package) != _owner_of_modules(path):
            return False
        if package not in self.record.packages and not self._is_linked(package):
            return False
        # A package that was packed here has its manifest in the record, which is checked like any other file.
        root = self.project if package in self.record.packed else self.pristine
        file = target[len(package) + 1 :]
        return os.path.basename(path) in bin_names(f"{root}/{package}", file)

    def _was_sound(self, path: str, description: str) -> bool:
        """Whether a file that an earlier install left, and that this one built on, was as it should be."""
        if path == HIDDEN_LOCKFILE:
            return description != FORGED and self._hidden_lockfile_fits()
        return description == describe_with_set_id(f"{self.pristine}/{path}")

    def _hidden_lockfile_fits(self) -> bool:
        """Whether npm's own account of node_modules, which it built on one that we never saw, fits the lockfile."""
        wanted = _installed_entries(self.pristine)
        actual = _installed_entries(self.project)
        return all(wanted.get(folder) == entry for folder, entry in actual.items())

    def _repinned_packages(self) -> set[str]:
        """Return the packages that the lockfile pins to something else than was installed."""
        wanted = _installed_entries(self.pristine)
        repinned = set()
        for package, version in self.record.packages.items():
            if package in wanted and wanted[package].get("version", version) != version:
                repinned.add(package)
        for package, entry in _installed_entries(self.project).items():
            if package in wanted and package in self.record.packages and not _is_same_tarball(wanted[package], entry):
                repinned.add(package)
        for package, commit in self.record.packed.items():
            if package not in wanted:
                repinned.add(package)
                continue
            address = wanted[package].get("resolved", commit)  # A bundled package has no address of its own.
            if not str(address).endswith(commit):
                repinned.add(package)
        return repinned

    def _packages_since_an_empty_install(self) -> list[str]:
        """Return the lockfile's packages that are there, if the recorded install left none. Nothing judged them."""
        if self.record.packages:
            return []
        wanted = [package for package in _installed_entries(self.pristine) if self._is_checked(package)]
        return [package for package in wanted if is_folder(f"{self.project}/{package}")]

    def _unlisted_packages(self) -> set[str]:
        """Return the packages that were installed and that the lockfile lacks, even if they are gone by now."""
        installed = {*self.record.packages, *_installed_entries(self.project)}
        unlisted = installed - _installed_entries(self.pristine).keys() - self.record.packed.keys()
        return {package for package in unlisted if self._is_checked(package)}


def _installed_entries(root: str) -> dict[str, dict[str, Any]]:
    """Return the entries of the lockfile that npm keeps in node_modules, by package folder."""
    packages = table(read_json(f"{root}/{HIDDEN_LOCKFILE}"), "packages")
    return {folder: entry for folder, entry in packages.items() if isinstance(entry, dict)}


def _is_same_tarball(wanted: dict[str, Any], actual: dict[str, Any]) -> bool:
    """Whether two lockfile entries pin the same tarball, whichever mirror had it."""
    if "integrity" not in wanted or str(wanted.get("resolved")).startswith("git"):
        return True  # A bundled package, a link or a commit, each of which is compared in its own way.
    return not set(str(wanted["integrity"]).split()).isdisjoint(str(actual.get("integrity")).split())


def _as_program(description: str) -> str:
    """Return how a file would be described if it were executable."""
    kind, _, content = description.partition(":")
    return f"program:{content}" if kind == "file" else description


def _owner_of_modules(path: str) -> str:
    """Return the part of `path` that comes before its innermost node_modules."""
    return path.rpartition("node_modules/")[0]


def _kind(path: str) -> Literal["file", "bin link"]:
    if os.path.dirname(path).endswith("node_modules/.bin"):
        return "bin link"
    return "file"


def _bin_target(root: str, path: str) -> str | None:
    """Return where `path` leads, relative to `root`, or None if it is no bin link."""
    if _kind(path) != "bin link" or not os.path.islink(f"{root}/{path}"):
        return None
    text = os.readlink(f"{root}/{path}")
    return os.path.normpath(os.path.join(os.path.dirname(path), text))


def _fold_whole_packages(differences: Iterable[Difference], actual: set[str], expected: set[str]) -> set[Difference]:
    """Return `differences` with one for each package that is wholly missing, or wholly new, in place of its files'."""
    actual_packages = {package_of(path) for path in actual}
    expected_packages = {package_of(path) for path in expected}
    folded = set()
    for difference in differences:
        package = package_of(difference.path)
        if os.path.basename(package).startswith("."):  # Such as .bin, which is no package.
            folded.add(difference)
        elif difference.how == "missing" and package not in actual_packages:
            folded.add(Difference(package, "missing", "package"))
        elif difference.how == "added" and package not in expected_packages:
            folded.add(Difference(package, "added", "package"))
        else:
            folded.add(difference)
    return folded
