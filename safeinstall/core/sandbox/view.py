"""An access plan carried out with mounts, as bubblewrap and the container engines need it."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from safeinstall.core.access.facts import ResolvedPath
from safeinstall.core.access.grants import holds_any
from safeinstall.core.access.plan import AccessPlan, GrantedPath, PathRule, StandIn
from safeinstall.core.file_changes import FileChanges, ProjectWatch
from safeinstall.core.sandbox.spec import Mount
from safeinstall.core.tree import Snapshot, changed_since, copy_file, is_folder, is_plain_path, snapshot, stamp
from safeinstall.errors import StorageError
from safeinstall.files import is_within


class MountedView:
    """The file system of one sandbox. What is made up for it lies under `folder`, on the stage's file system.

    Scripts shape both that and the stage, so no link in either is followed here.
    """

    def __init__(self, plan: AccessPlan, folder: Path, watch: ProjectWatch | None = None) -> None:
        self._plan = plan
        self._watch = watch  # It stands in for a snapshot of the project.
        self._base = f"{folder}/fs"
        self._throwaways = Mount(Path(self._base), "")  # All of them at once, to be watched like one mount.
        self._mounts: dict[str, Mount] = {}
        self._moved: list[PathRule] = []  # Granted paths that are in a throwaway folder until the sandbox ends.
        self._plain_folders: set[str] = set()  # Those that we have made since anything else had a say there.
        self._made_folders: list[Path] = []
        self._before: dict[Mount, Snapshot] = {}
        self._changes = FileChanges()
        self._build()

    @property
    def mounts(self) -> tuple[Mount, ...]:
        return tuple(self._mounts.values())

    def stand_in_on_host(self, path: str) -> str:
        """Return where the stand-in or throwaway file is that the sandbox sees at `path`."""
        return self._base + path

    # Building it

    def _build(self) -> None:
        rules = self._plan.rules.values()
        for rule in rules:
            if rule.granted is None:
                self._mount(rule)
        for stand_in in self._plan.stand_ins:
            self._make(stand_in)
        for rule in self._plan.write_grants():
            self._lend(rule)
        for rule in rules:
            if rule.granted and rule.access == "readable":
                self._show_read_grant(rule.path, rule.granted)

    def _mount(self, rule: PathRule) -> None:
        source = rule.source or self._make_source(rule.path)
        self._mounts[rule.path] = Mount(Path(source), rule.path, writable=rule.access != "readable")

    def _make_source(self, path: str) -> str:
        """Return where the content is of a rule that has no source: a stand-in file, or else an empty folder."""
        is_file = any(stand_in.path == path and stand_in.kind == "file" for stand_in in self._plan.stand_ins)
        return self._place_for(path) if is_file else self._make_folder(path)

    def _make_folder(self, path: str) -> str:
        """Make the folder that the sandbox is to see at `path`, and return where it is."""
        folder = self._base + path
        if folder not in self._plain_folders:
            _require_plain_path(folder, shown_as=path)
            os.makedirs(folder, exist_ok=True)
            self._plain_folders.add(folder)
        return folder

    def _place_for(self, path: str) -> str:
        """Return where to put something so that the sandbox finds it at `path`."""
        self._make_folder(os.path.dirname(path))
        return self._base + path

    def _make(self, stand_in: StandIn) -> None:
        if stand_in.kind == "folder":
            self._make_folder(stand_in.path)
            return
        place = self._place_for(stand_in.path)
        if os.path.lexists(place):
            return  # Such as a decoy whose name is that of a folder on the way to the project.
        if stand_in.kind == "copy":
            copy_file(stand_in.origin, place)
        elif stand_in.kind == "link":
            os.symlink(stand_in.origin, place)
        else:
            mode = 0o600 if stand_in.kind == "decoy" else 0o666
            with open(os.open(place, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
                file.write(stand_in.content)

    def _lend(self, rule: PathRule) -> None:
        """Hand over a granted path from the stage."""
        assert rule.granted and rule.source
        if not rule.granted.is_replaceable:
            self._make_mountable(Path(rule.source))
            self._mount(rule)
            return
        self._move_in(rule)
        self._moved.append(rule)

    def _move_in(self, rule: PathRule) -> None:
        """Unlike a mount, moving it lets it be a file, a folder or not there yet, and lets the script replace it."""
        assert rule.source
        self._plain_folders.clear()
        place = self._place_for(rule.path)
        self._plain_folders.clear()
        if rule.granted and rule.granted.is_new_entry:
            self._make_mountable(Path(rule.source).parent)  # Its scope may be new too.
        if is_folder(place):
            os.rmdir(place)  # An empty stand-in, such as the throwaway .git/hooks.
        elif os.path.lexists(place):
            os.unlink(place)
        if os.path.lexists(rule.source):
            os.rename(rule.source, place)

    def _make_mountable(self, staged: Path) -> None:
        """Make a missing path as a folder, since only what exists can be mounted."""
        for folder in reversed((staged, *staged.parents)):
            if not os.path.lexists(folder):
                folder.mkdir()
                self._made_folders.append(folder)

    def _show_read_grant(self, path: str, granted: GrantedPath) -> None:
        exceptions = [*self._plan.hidden, *self._plan.rules.keys() - {path}]
        if granted.is_throwaway:
            self._show_entries(ResolvedPath(path, granted.real), exceptions)
        else:
            self._show(ResolvedPath(path, granted.real), exceptions)

    def _show(self, granted: ResolvedPath, exceptions: list[str]) -> None:
        """Show one of the user's paths read-only. `exceptions` are hidden, or have a rule of their own."""
        if os.path.islink(granted.real):
            # The sandbox resolves it, among what it can see.
            self._make(StandIn(granted.path, "link", origin=os.readlink(granted.real)))
        elif holds_any(granted, exceptions):
            self._show_entries(granted, exceptions)
        elif self._can_mount(granted):
            self._mounts[granted.path] = Mount(Path(granted.real), granted.path)

    def _can_mount(self, granted: ResolvedPath) -> bool:
        is_ordinary = os.path.isdir(granted.real) or os.path.isfile(granted.real)
        return is_ordinary and is_plain_path(self._base + granted.path)

    def _show_entries(self, folder: ResolvedPath, exceptions: list[str]) -> None:
        """Show a folder as a throwaway that holds its entries read-only, so that some can be left out."""
        if not os.path.isdir(folder.real):
            return
        if folder.path not in self._mounts:
            self._mount(PathRule(folder.path, "throwaway"))
        for name in sorted(os.listdir(folder.real)):
            entry = ResolvedPath(f"{folder.path}/{name}", f"{folder.real}/{name}")
            if entry.path in self._plan.hidden or entry.real in self._plan.hidden:
                continue
            rule = self._plan.rules.get(entry.path)
            if rule is None or rule.access == "throwaway":
                self._show(entry, exceptions)

    # What was changed in it

    def start_watching(self) -> tuple[Path, ...]:
        """Note how all that is writable looks, and return those places on the host."""
        watched = [self._throwaways]
        for mount in self._mounts.values():
            has_watch = self._watch is not None and mount.target == self._watch.project
            if mount.writable and not has_watch and not is_within(str(mount.source), self._base):
                watched.append(mount)
        self._before = {mount: self._snapshot(mount) for mount in watched}
        places = [mount.source for mount in watched]
        if self._watch:
            self._watch.start()
            places.append(Path(self._watch.growing_folder))
        return tuple(places)

    def close(self) -> FileChanges:
        """Once the sandbox has ended, return what it changed, and give the granted paths back to the stage."""
        self._note_changes()
        if self._watch:
            self._note_changes_in_project(self._watch.project, self._watch.changed())
        self._take_back()
        self._remove_made_folders()
        # A later script with the same grant would be led along such a link.
        grants = self._plan.write_grants()
        self._changes.now_links = [rule.path for rule in grants if _is_behind_link(rule)]
        return self._changes

    @contextlib.contextmanager
    def handed_back(self, sandbox_root: str) -> Iterator[FileChanges]:
        """While the sandbox is paused, let others work on the stage. Yields what it has changed so far."""
        self._note_changes()
        with self._project_handed_back(sandbox_root):
            taken_back = self._take_back()
            yield self._changes
            for rule in taken_back:
                _require_plain_path(os.path.dirname(str(rule.source)), shown_as=rule.path)
                self._move_in(rule)
        for mount in self._before:
            _require_plain_path(str(mount.source), shown_as=mount.target)
        self.start_watching()

    @contextlib.contextmanager
    def _project_handed_back(self, sandbox_root: str) -> Iterator[None]:
        if self._watch is None:
            yield
            return
        project = self._watch.project
        mount_points = {target for target in self._mounts if target != project and is_within(target, project)}
        with self._watch.handed_back(sandbox_root + project, mount_points) as changed:
            self._note_changes_in_project(project, changed)
            yield

    def _note_changes_in_project(self, project: str, changed: list[str]) -> None:
        twin = self._mounts[project].source
        for path in changed:
            self._changes.kept[path] = f"{twin}{path.removeprefix(project)}"

    def _note_changes(self) -> None:
        changes = self._changes
        grants = self._plan.write_grants()
        for mount, before in self._before.items():
            for ending in self._changed(mount, before):
                path = mount.target + ending
                staged = _staged_place(path, grants)
                if staged:
                    changes.kept[path] = staged
                elif mount is self._throwaways:
                    changes.dropped[path] = f"{mount.source}{ending}"
                else:
                    changes.kept[path] = f"{mount.source}{ending}"

    def _take_back(self) -> list[PathRule]:
        """Move the granted paths back to the stage, and return their rules. A link in the way stops that."""
        taken_back = []
        for rule in self._moved:
            staged, lent = str(rule.source), self._base + rule.path
            if not is_plain_path(os.path.dirname(staged)) or not is_plain_path(os.path.dirname(lent)):
                continue
            if os.path.lexists(lent):
                os.rename(lent, staged)
            taken_back.append(rule)
        return taken_back

    def _remove_made_folders(self) -> None:
        for folder in reversed(self._made_folders):
            if is_plain_path(str(folder)):
                with contextlib.suppress(OSError):  # The script has put something in it.
                    folder.rmdir()

    def _covered_within(self, mount: Mount) -> set[str]:
        """Return the host folders inside a mount that another mount covers. Other scripts may be changing those."""
        covered: set[str] = set()
        if mount is self._throwaways:
            return covered
        for other in self._mounts.values():
            if other is not mount and is_within(other.target, mount.target):
                place = f"{mount.source}{other.target[len(mount.target) :]}"
                if str(other.source) == place or not other.writable:
                    covered.add(place)
        return covered

    def _snapshot(self, mount: Mount) -> Snapshot:
        source = str(mount.source)
        if is_folder(source):
            return snapshot(source, self._covered_within(mount))
        return {"": stamp(os.lstat(source))}

    def _changed(self, mount: Mount, before: Snapshot) -> list[str]:
        """Return each changed path, as what follows the mount's own."""
        source = str(mount.source)
        if is_folder(source):
            return [f"/{name}" for name in changed_since(before, source, self._covered_within(mount))]
        return [] if before == self._snapshot(mount) else [""]


def _require_plain_path(on_host: str, *, shown_as: str) -> None:
    if not is_plain_path(on_host):
        raise StorageError(
            f"{shown_as} is reached through a link, so it cannot be shown to a script.",
            "See which script made the link, with `safeinstall explain`.",
        )


def _is_behind_link(rule: PathRule) -> bool:
    """Whether a link now leads a granted path elsewhere. A new entry is moved and never followed, so it may be one."""
    staged = str(rule.source)
    if rule.granted and rule.granted.is_new_entry:
        staged = os.path.dirname(staged)
    return not is_plain_path(staged)


def _staged_place(path: str, grants: list[PathRule]) -> str | None:
    """Return where a path that a write grant covers is in the stage."""
    for rule in grants:
        if is_within(path, rule.path):
            return f"{rule.source}{path[len(rule.path) :]}"
    return None
