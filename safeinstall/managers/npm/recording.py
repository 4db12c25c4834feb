"""Bringing the record that `safeinstall verify` checks up to date with an install that has passed.

Only what this install did may enter it. Whatever was in node_modules already keeps its old entry, or has none, so
that installing over a poisoned tree does not vouch for the poison.
"""

import os
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace

from safeinstall.core.identity.naming import Planned
from safeinstall.core.manifest import table
from safeinstall.core.stage.record import FORGED, Record, describe_with_set_id, holder_of, is_file_or_link, package_of
from safeinstall.core.tree import is_folder, is_plain_folder, is_plain_path, walk
from safeinstall.files import is_within
from safeinstall.managers.interface import Installed
from safeinstall.managers.npm.invocation import Invocation
from safeinstall.managers.npm.lockfile import HIDDEN_LOCKFILE, read_lockfile

_SHAPING = ("install-links", "install-strategy", "legacy-peer-deps", "bin-links")
_TAMPERED = "not as recorded"  # No tarball has a file that looks like this.


def updated_record(
    invocation: Invocation, installed: Installed, read_earlier: Callable[[], Record | None]
) -> Record | None:
    if invocation.settings["dry-run"]:
        return None
    earlier = None if invocation.is_clean_install else read_earlier()
    update = _RecordUpdate(invocation, installed, earlier or Record())
    if invocation.settings["package-lock-only"]:
        return update.after_lockfile_only()
    return update.after_install()


class _RecordUpdate:
    """Paths are relative to the project. The real one is still as the install found it."""

    def __init__(self, invocation: Invocation, installed: Installed, earlier: Record) -> None:
        self._invocation = invocation
        self._installed = installed
        self._earlier = earlier
        self._root = invocation.root
        self._staged = installed.staged_project
        self._planned = self._planned_packages()
        self._unpacked = {name for name, planned in self._planned.items() if self._was_unpacked(planned)}
        versions = dict(earlier.packages)
        for name, planned in self._planned.items():
            versions[name] = planned.version
        self._known = versions.keys()
        self._packages = {name: version for name, version in versions.items() if self._belongs(name)}
        self._kept = self._packages.keys() - self._unpacked  # Those that npm left as they were.

    def after_lockfile_only(self) -> Record | None:
        """Return the earlier record, bar npm's own account of node_modules, which it may still have rewritten."""
        earlier = self._earlier
        if not earlier.packages:
            return None
        changes, found = self._changes([])
        return replace(earlier, changes={**earlier.changes, **changes}, found={**earlier.found, **found})

    def after_install(self) -> Record:
        earlier = self._earlier
        is_rebuild = self._invocation.command == "rebuild"  # It has no plan, and sees only what is there.
        newly_packed = self._newly_packed()
        touched = [*self._relative(self._installed.changed_by_scripts), *self._files_of(newly_packed)]
        changes, found = self._changes(touched)
        expected = {*self._planned, *self._missing_links()}
        if is_rebuild:
            expected.update(earlier.left_out)
        # Under the linked strategy, a package's planned place holds only a link to it.
        left_out = [name for name in expected - self._packages.keys() if not os.path.islink(f"{self._staged}/{name}")]
        still_packed = {name: commit for name, commit in earlier.packed.items() if name in self._kept}
        return Record(
            packages=self._packages,
            left_out=sorted(left_out),
            packed=still_packed | newly_packed,
            inherited=self._inherited(),
            bins=self._bins(),
            untidy_bins=self._untidy_bins(),
            changes=changes,
            found=found,
            flags=earlier.flags if is_rebuild and earlier.flags else self._flags(),
        )

    # Packages

    def _relative(self, paths: Iterable[str]) -> list[str]:
        """Return those that are in one of the project's node_modules."""
        inside = [path[len(self._root) + 1 :] for path in paths if is_within(path, self._root)]
        return [path for path in inside if "/node_modules/" in f"/{path}"]

    def _planned_packages(self) -> dict[str, Planned]:
        by_folder = self._installed.packages.planned()
        names = [name for name in self._relative(by_folder) if package_of(name) == name]
        return {name: by_folder[f"{self._root}/{name}"] for name in names}

    def _was_unpacked(self, planned: Planned) -> bool:
        return self._installed.packages.is_unpacked(planned.bundler or planned.path)

    def _belongs(self, package: str) -> bool:
        """Whether it should be installed. One that is wanted, and went missing between installs, was not left out."""
        if is_folder(f"{self._staged}/{package}"):
            return True
        was_and_is_wanted = package in self._earlier.packages and package in self._planned
        return was_and_is_wanted and not is_folder(f"{self._root}/{package}")

    def _newly_packed(self) -> dict[str, str]:
        """Return the packages that this install packed from a git repository or a folder, with their commits."""
        packed = {}
        for name in self._unpacked & self._packages.keys():
            planned = self._planned[name]
            carrier = self._installed.packages.planned_at(planned.bundler) if planned.bundler else None
            source = (carrier or planned).source
            if source and source.type in ("git", "directory"):
                packed[name] = source.ref
        return packed

    def _inherited(self) -> list[str]:
        """Return the packages with scripts of which no record says what those made."""
        inherited = self._kept & set(self._earlier.inherited)
        for name in self._kept - self._earlier.packages.keys():
            if self._planned[name].has_scripts:
                inherited.add(name)
        return sorted(inherited)

    def _missing_links(self) -> list[str]:
        """Return the links to workspaces and `file:` folders that were omitted, or not asked for."""
        if len(self._invocation.folders) <= 1:
            return []
        missing = []
        for name, entry in table(read_lockfile(self._staged), "packages").items():
            if isinstance(entry, dict) and entry.get("link") and not os.path.lexists(f"{self._staged}/{name}"):
                missing.append(name)
        return missing

    def _flags(self) -> list[str]:
        settings = self._invocation.settings
        return [f"--{name}={str(settings[name]).lower()}" for name in _SHAPING]

    # Files

    def _changes(self, touched: Collection[str]) -> tuple[dict[str, str], dict[str, str]]:
        """Return the record's `changes` and `found`, with these paths as they are now."""
        changes = self._still_valid(self._earlier.changes)
        found = self._still_valid(self._earlier.found)
        # npm writes its own account of node_modules from the one that it found, so that counts as a change too.
        for path in {*touched, HIDDEN_LOCKFILE}:
            before = _described(self._root, path) if self._is_old(path) else "absent"
            if is_file_or_link(before) and before != changes.get(path):
                found.setdefault(path, _TAMPERED if path in changes else before)
            changes[path] = _described(self._staged, path)
        if HIDDEN_LOCKFILE in touched:  # `verify` learns from it which tarballs were installed.
            found[HIDDEN_LOCKFILE] = FORGED
        return changes, found

    def _still_valid(self, files: Mapping[str, str]) -> dict[str, str]:
        valid = {}
        for path, description in files.items():
            if self._is_old(path) and not self._was_pruned(path):
                valid[path] = description
        return valid

    def _was_pruned(self, path: str) -> bool:
        """Whether it went with an entry that a script once made, and that npm has now removed as a stray."""
        entry = package_of(path)
        if entry in self._known or os.path.lexists(f"{self._staged}/{entry}"):
            return False
        return os.path.lexists(f"{self._root}/{entry}")

    def _is_old(self, path: str) -> bool:
        """Whether npm left the file as it was."""
        if self._invocation.is_clean_install:
            return False
        holder = holder_of(path, self._known)
        return not holder or holder in self._kept

    def _files_of(self, packages: Iterable[str]) -> list[str]:
        files = []
        for package in packages:
            staged = f"{self._staged}/{package}"
            if is_plain_folder(staged):
                for entry in walk(staged, skip={f"{staged}/node_modules"}):
                    files.append(package + entry.path.removeprefix(staged))
        return files

    def _bins(self) -> list[str]:
        holders = {name.rpartition("node_modules/")[0] for name in self._packages}
        bins = []
        for holder in holders | {""}:
            folder = f"{holder}node_modules/.bin"
            if is_folder(f"{self._staged}/{folder}"):
                bins += [f"{folder}/{name}" for name in os.listdir(f"{self._staged}/{folder}")]
        return sorted(bins)

    def _untidy_bins(self) -> dict[str, str]:
        """Return the bin links that an install has removed or left dangling. One that broke between installs is not."""
        if self._invocation.is_clean_install:
            return {}
        untidy = {}
        for path, description in self._earlier.untidy_bins.items():
            if _described(self._staged, path) == description:
                untidy[path] = description
        for path in self._earlier.bins:
            if self._has_just_broken(path):
                untidy[path] = _described(self._staged, path)
        return untidy

    def _has_just_broken(self, link: str) -> bool:
        """Whether this install has removed the bin link, or the package that it leads into."""
        staged = f"{self._staged}/{link}"
        gone = link
        if os.path.islink(staged):
            gone = package_of(os.path.normpath(os.path.join(os.path.dirname(link), os.readlink(staged))))
        return os.path.lexists(f"{self._root}/{gone}") and not os.path.lexists(f"{self._staged}/{gone}")


def _described(top: str, path: str) -> str:
    if not is_plain_path(os.path.dirname(f"{top}/{path}")):
        return "absent"
    return describe_with_set_id(f"{top}/{path}")
