"""Making the record that `safeinstall verify` checks, and tying it to the project whose scripts shaped the tree."""

import os
from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from safeinstall.core.identity.eligibility import GrantEligibility
from safeinstall.core.manifest import MANIFEST, read_json, table
from safeinstall.core.stage.provenance import ProjectIdentity, Provenance, SourceUse
from safeinstall.core.stage.record import Record, proved_folders, read_record
from safeinstall.core.tree import is_folder, walk
from safeinstall.files import is_in_modules, is_within
from safeinstall.managers.command import Command
from safeinstall.managers.interface import Installed, Manager
from safeinstall.scripts.results import ScriptRun
from safeinstall.trace.events import Event
from safeinstall.trace.store import read_trace

_CHANGING_OPS = ("write", "create", "mkdir", "symlink", "chmod", "delete", "rename", "link")
_READING_OPS = ("read", "exec")
_COMPARED_LENGTH = 200  # Of a command. The trace has more than this.


class Recorder:
    """Makes one install's record. The real project is still as the install found it.

    `withheld` has the real paths whose content no script was shown.
    """

    def __init__(self, project: str, key: bytes, withheld: Container[str], eligibility: GrantEligibility) -> None:
        self._project = project
        self._key = key
        self._withheld = withheld
        self._eligibility = eligibility
        self._identity = ProjectIdentity(project, key)
        self._earlier: Record | None = None

    def record(
        self,
        manager: Manager,
        command: Command,
        installed: Installed,
        runs: Sequence[ScriptRun],
        nested: Collection[str],
    ) -> Record | None:
        """Return the record after an install in which `runs` ran, or None if it stays as it is.

        `nested` are the roots of the other projects in which those scripts installed.
        """
        record = manager.record(command, installed, self._read_earlier)
        if record is None:
            return None
        packed = list(self._packed_sources(installed, record))
        use = _ProjectUse(self._project)
        if installed.changed_by_scripts or packed or nested:
            for run in runs:
                if use.is_projects(run.folder) or run.behaviour.reads:
                    use.see(run, read_trace(Path(run.trace), repeats=False))
        used = [*packed, *use.sources()] if use.changed_modules or packed else []
        if nested:  # The commands decide which projects there are to check.
            used += [source for source in use.sources() if source.script]
        provenance = self._identity.provenance(
            self._earlier.provenance if self._earlier else None,
            filter(self._counts, used),
            staged=installed.staged_project,
            touched=use.touched,
        )
        inner = self._eligibility.proved_nested_folders(proved_folders(self._project, self._earlier))
        proved = record.packages.keys() & {folder.removeprefix(f"{self._project}/") for folder in inner}
        return replace(record, proved=sorted(proved), nested=self._nested_projects(nested), provenance=provenance)

    def _nested_projects(self, roots: Collection[str]) -> list[str]:
        """Return those projects, and the earlier ones that are still installed: not every install runs the scripts."""
        folders = {os.path.relpath(root, self._project) for root in roots}
        for folder in self._earlier.nested if self._earlier else ():
            if all(os.path.lexists(f"{self._project}/{folder}/{name}") for name in (MANIFEST, "node_modules")):
                folders.add(folder)
        return sorted(folders)

    def _read_earlier(self) -> Record | None:
        """Return the record that the install found, unless it is another project's, which must not become ours."""
        record = read_record(self._project, self._key)
        if record and record.provenance and not self._may_continue(record.provenance):
            return None
        self._earlier = record
        return record

    def _may_continue(self, provenance: Provenance) -> bool:
        """Whether the tree was made in this very folder, whose files change with time, or from the files here now."""
        identity = self._identity
        if identity.is_folder_of(provenance):
            return True
        return identity.is_named_in(provenance) and not identity.changed_sources(provenance)

    def _packed_sources(self, installed: Installed, record: Record) -> Iterator[SourceUse]:
        """Yield the files of the project's folders that this install has copied into node_modules."""
        for package in record.packed:
            planned = installed.packages.planned_at(f"{self._project}/{package}")
            if planned is None or planned.source is None or not installed.packages.is_unpacked(planned.path):
                continue
            if planned.source.type != "directory" or not is_within(planned.source.place, self._project):
                continue
            folder = os.path.relpath(planned.source.place, self._project)
            for path in record.changes:
                if is_within(path, package):
                    yield SourceUse(os.path.normpath(folder + path.removeprefix(package)))

    def _counts(self, source: SourceUse) -> bool:
        """Whether it was there before the install, and scripts were shown what is in it."""
        path = f"{self._project}/{source.path}"
        return os.path.isfile(path) and path not in self._withheld


class _ProjectUse:
    """What scripts did with the project's own files, going by their traces. Paths are relative to the project."""

    def __init__(self, project: str) -> None:
        self.changed_modules = False
        self.touched: set[str] = set()
        self._project = project
        self._read: set[str] = set()
        self._named: set[SourceUse] = set()  # The lifecycle scripts themselves.
        self._folders: set[str] = set()  # Those in which a program started.
        self._commands: set[str] = set()  # Those that a shell was given.

    def is_projects(self, path: str) -> bool:
        """Whether the absolute `path` lies in the project, and neither in a node_modules nor in git's folder."""
        if not is_within(path, self._project):
            return False
        names = path.removeprefix(self._project).split("/")
        return "node_modules" not in names and ".git" not in names

    def see(self, run: ScriptRun, events: Iterable[Event]) -> None:
        if self.is_projects(run.folder):
            self._note_read(f"{run.folder}/{MANIFEST}")
            self._named.add(SourceUse(self._relative(f"{run.folder}/{MANIFEST}"), run.event))
        for event in events:
            if event.result != "ok":
                continue
            if event.op in _READING_OPS:
                self._note_read(event.path)
                self._note_read(os.path.normpath(event.target))  # As it was asked for, since a link decides too.
            elif event.op in _CHANGING_OPS:
                self._see_change(event)
            if event.op == "exec" and event.args[1:2] == ("-c",) and self.is_projects(event.cwd):
                self._folders.add(event.cwd)
                self._commands.update(event.args[2:3])

    def sources(self) -> Iterator[SourceUse]:
        """Yield each file that was read, and each command in a manifest that was run."""
        yield from self._named
        for path in self._read:
            yield SourceUse(path)
        for folder in self._folders:
            manifest = f"{folder}/{MANIFEST}"
            for name, command in table(read_json(manifest), "scripts").items():
                if isinstance(command, str) and self._was_run(command):
                    yield SourceUse(self._relative(manifest), name)

    def _was_run(self, command: str) -> bool:
        """Whether a shell was given this command. It may have had arguments added, or be cut short in the trace."""
        start = command.strip()[:_COMPARED_LENGTH]
        return any(given.strip().startswith(start) for given in self._commands)

    def _see_change(self, event: Event) -> None:
        paths = [event.path]
        if event.op in ("rename", "link"):  # The file lives on under its new name, so is a source too.
            paths.append(event.target)
            self._note_whole(event.path if event.op == "rename" else event.target)
        for path in paths:
            if self.is_projects(path):
                self.touched.add(self._relative(path))
            elif is_in_modules(path.removeprefix(self._project)):
                self.changed_modules = True

    def _note_whole(self, path: str) -> None:
        """Note a file that was moved or linked, or all that lay in such a folder."""
        self._note_read(path)
        if self.is_projects(path) and is_folder(path):
            for entry in walk(path):
                self._note_read(entry.path)
                self.touched.add(self._relative(entry.path))

    def _note_read(self, path: str) -> None:
        if self.is_projects(path):
            self._read.add(self._relative(path))

    def _relative(self, path: str) -> str:
        return path[len(self._project) + 1 :]
