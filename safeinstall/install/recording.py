"""Bringing the record that `safeinstall verify` checks up to date with an install that has passed.

Only what this install did may enter it. Whatever was in node_modules already keeps its old entry, or has none, so
that installing over a poisoned tree does not vouch for the poison.
"""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from safeinstall.core.manifest import table
from safeinstall.core.stage.record import RECORD_PATH, Record, holder_of, package_of, read_record
from safeinstall.core.stage.tree import describe, is_folder, is_plain_path, keeping_times, walk
from safeinstall.files import is_within
from safeinstall.install.context import Context
from safeinstall.managers.npm.invocation import Source
from safeinstall.managers.npm.lockfile import HIDDEN_LOCKFILE, read_lockfile

_SHAPING = ("install-links", "install-strategy", "legacy-peer-deps", "bin-links")
_TAMPERED = "not as recorded"  # No tarball has a file that looks like this.


def update_record(context: Context) -> None:
    root, settings = context.layout.project, context.invocation.settings
    modules = context.stage.path(f"{root}/node_modules")
    if not context.packages.nodes or not is_folder(modules) or settings["dry-run"]:
        return
    update = _Update(context)
    record = update.after_lockfile_only() if settings["package-lock-only"] else update.record()
    if record is None:
        return
    sealed = record.sealed(context.key)
    real = Path(root, RECORD_PATH)
    if not (real.is_file() and real.read_bytes() == sealed):
        with keeping_times(modules):
            staged = Path(context.stage.path(str(real)))
            staged.unlink(missing_ok=True)
            staged.write_bytes(sealed)


class _Update:
    """Paths are relative to the project. The real one is still as the install found it."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._root = context.layout.project
        self._staged = context.stage.path(self._root)
        self._is_clean = context.invocation.is_clean_install
        self._earlier = (None if self._is_clean else read_record(self._root, context.key)) or Record()
        nodes, unpacked = context.packages.nodes, context.packages.unpacked
        self._nodes = {
            name: nodes[f"{self._root}/{name}"] for name in self._relative(nodes) if package_of(name) == name
        }
        self._unpacked = {name for name, node in self._nodes.items() if (node.bundler or node.path) in unpacked}
        versions = {**self._earlier.packages, **{name: node.version for name, node in self._nodes.items()}}
        self._known = versions.keys()
        self._packages = {name: version for name, version in versions.items() if self._belongs(name)}
        self._kept = self._packages.keys() - self._unpacked

    def _relative(self, paths: Iterable[str]) -> list[str]:
        inside = (path[len(self._root) + 1 :] for path in list(paths) if is_within(path, self._root))
        return [path for path in inside if "/node_modules/" in f"/{path}"]

    def _belongs(self, package: str) -> bool:
        """One that is still wanted, and went missing between installs, was not left out by npm."""
        if is_folder(f"{self._staged}/{package}"):
            return True
        return package in self._earlier.packages and package in self._nodes and not is_folder(f"{self._root}/{package}")

    def _is_old(self, path: str) -> bool:
        """Whether npm left it as it was."""
        holder = holder_of(path, self._known)
        return not self._is_clean and (not holder or holder in self._kept)

    def after_lockfile_only(self) -> Record | None:
        """npm installs nothing then, but may still rewrite its own account of node_modules."""
        if not self._earlier.packages:
            return None
        changes, found = self._changes([])
        return replace(
            self._earlier, changes={**self._earlier.changes, **changes}, found={**self._earlier.found, **found}
        )

    def record(self) -> Record:
        earlier, settings = self._earlier, self._context.invocation.settings
        sources = {name: self._source_of(name) for name in self._unpacked & self._packages.keys()}
        packed = {name: each.ref for name, each in sources.items() if each and each.type in ("git", "directory")}
        changes, found = self._changes([*self._relative(self._context.touched), *self._files_of(packed)])
        is_rebuild = self._context.invocation.command == "rebuild"  # It has no plan, and sees only what is there.
        absent = {*(earlier.left_out if is_rebuild else ()), *self._nodes, *self._missing_links()}
        unrecorded = {name for name in self._kept - earlier.packages.keys() if self._nodes[name].scripts}
        return Record(
            packages=self._packages,
            left_out=sorted(absent - self._packages.keys()),
            packed={name: commit for name, commit in earlier.packed.items() if name in self._kept} | packed,
            inherited=sorted(unrecorded | (self._kept & set(earlier.inherited))),
            bins=sorted(self._bins()),
            changes=changes,
            found=found,
            flags=(is_rebuild and earlier.flags) or [f"--{name}={str(settings[name]).lower()}" for name in _SHAPING],
        )

    def _changes(self, touched: Iterable[str]) -> tuple[dict[str, str], dict[str, str]]:
        changes = {path: seen for path, seen in self._earlier.changes.items() if self._is_old(path)}
        found = {path: seen for path, seen in self._earlier.found.items() if self._is_old(path)}
        # npm writes its own account of node_modules from the one that it found, so that counts as a change too.
        for path in {*touched, HIDDEN_LOCKFILE}:
            before = _described(self._root, path) if self._is_old(path) else "absent"
            if before not in ("absent", "folder", changes.get(path)):
                found.setdefault(path, _TAMPERED if path in changes else before)
            changes[path] = _described(self._staged, path)
        return changes, found

    def _source_of(self, package: str) -> Source | None:
        node = self._nodes[package]
        return self._context.packages.nodes.get(node.bundler or "", node).source

    def _files_of(self, packages: Iterable[str]) -> Iterator[str]:
        for package in packages:
            host = f"{self._staged}/{package}"
            if is_folder(host) and is_plain_path(host):
                yield from (package + entry.path[len(host) :] for entry in walk(host, {f"{host}/node_modules"}))

    def _missing_links(self) -> Iterator[str]:
        """To workspaces and `file:` folders that were omitted, or not asked for."""
        if len(self._context.invocation.folders) > 1:
            for name, entry in table(read_lockfile(self._staged), "packages").items():
                if isinstance(entry, dict) and entry.get("link") and not os.path.lexists(f"{self._staged}/{name}"):
                    yield name

    def _bins(self) -> Iterator[str]:
        for folder in {name.rpartition("node_modules/")[0] + "node_modules/.bin" for name in (*self._packages, "")}:
            if is_folder(f"{self._staged}/{folder}"):
                yield from (f"{folder}/{name}" for name in os.listdir(f"{self._staged}/{folder}"))


def _described(top: str, path: str) -> str:
    return describe(f"{top}/{path}") if is_plain_path(os.path.dirname(f"{top}/{path}")) else "absent"
