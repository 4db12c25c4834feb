"""The file system as one script sees it, and what it changed there."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from safeinstall.core.sandbox.spec import Mount
from safeinstall.core.stage.tree import Snapshot, changed_since, copy_file, is_folder, is_plain_path, snapshot, stamp
from safeinstall.errors import PolicyError, StorageError
from safeinstall.files import is_within
from safeinstall.install.context import Context
from safeinstall.install.git_view import GitView
from safeinstall.install.granted import GrantedPaths
from safeinstall.install.layout import is_system
from safeinstall.install.loans import Loans
from safeinstall.install.script_types import Request
from safeinstall.policy.findings import Finding
from safeinstall.policy.knowledge import knowledge
from safeinstall.policy.model import Grants


@dataclass
class Changes:
    """Each path as the script saw it, with where it is on the host. That place may lie behind a link by now."""

    kept: dict[str, str] = field(default_factory=dict)
    dropped: dict[str, str] = field(default_factory=dict)
    git_settings: dict[str, list[str]] = field(default_factory=dict)


def visible_modules(context: Context, request: Request) -> tuple[str, ...]:
    """Each node_modules that a dependency's script gets read-only."""
    if request.is_project:
        return ()
    layout, folder = context.layout, request.folder
    top = Path(context.packages.checkout_of(folder) or folder.partition("/node_modules/")[0])
    projects = {layout.root, layout.global_lib, *context.invocation.folders, *context.packages.checkouts}
    above = projects.intersection(map(str, (top, *top.parents))) | {layout.root}
    found = (f"{each}/node_modules" for each in above - {folder})
    seen = [each for each in found if is_folder(context.on_host(each)) and is_plain_path(context.on_host(each))]
    return tuple(sorted([*seen, *([f"{folder}/node_modules"] if request.is_unpacked else [])]))


def _with_husky(context: Context, request: Request, grants: Grants) -> Grants:
    """A project in a subfolder may keep its hooks at the top of the repository."""
    repository = context.layout.repository if request.is_project else None
    if repository is None or repository.top == context.layout.project:
        return grants
    return replace(grants, write=(*grants.write, f"{repository.top}/.husky/_"))


class View:
    """The home folder, /tmp and (to a dependency) the project are throwaway folders under `box`.

    Scripts shape both those and the stage, so no link in either is followed here.
    """

    def __init__(self, context: Context, request: Request, grants: Grants, box: Path) -> None:
        project = context.layout.project
        self.folder = project if request.is_project and is_within(request.folder, project) else request.folder
        self.modules = visible_modules(context, request)
        self.grants = _with_husky(context, request, grants)
        self._context = context
        self._request = request
        self._places = context.layout.places
        self._base = f"{box}/fs"
        self._granted = GrantedPaths(self._places, context.policy.deny)
        self._loans = Loans(context, self._granted)
        self._mounts: dict[str, Mount] = {}
        self._git: GitView | None = None
        self._before: dict[Mount, Snapshot] = {}

    @property
    def writable(self) -> tuple[Path, ...]:
        return tuple(mount.source for mount in self._before)

    def open(self, git_config: bytes) -> list[Mount]:
        for folder in filter(None, ("/tmp", self._places.home, self._places.project)):
            self._throwaway(folder)
        self._add_packages()
        self._add_git(git_config)
        for path, real in self._granted.to_write(self.grants.write).items():
            self._lend(path, real)
        if readable := self._granted.to_read(self.grants.read):
            hidden = self._granted.unreadable()
            for path, real in readable.items():
                self._add_readable(path, real, hidden)
        self._add_decoys()
        kept = [mount for mount in self._mounts.values() if mount.writable and not self._is_throwaway(mount)]
        self._before = {mount: self._snapshot(mount) for mount in (Mount(Path(self._base), ""), *kept)}
        return list(self._mounts.values())

    def close(self) -> Changes:
        """Only once the sandbox has ended."""
        changes = Changes(git_settings=self._git.changed_settings() if self._git else {})
        for mount, before in self._before.items():
            for name in self._changed(mount, before):
                path = mount.target + name
                if lent := self._loans.covering(path):
                    changes.kept[path] = self._loans.paths[lent] + path[len(lent) :]
                else:
                    (changes.kept if mount.target else changes.dropped)[path] = f"{mount.source}{name}"
        request = self._request
        self._context.ledger.add(
            replace(finding, package=request.package, event=request.event, command=request.command)
            for finding in self._misuses(self._loans.take_back(), changes)
        )
        return changes

    # What every script gets

    def _throwaway(self, folder: str) -> None:
        os.makedirs(self._plain(self._base + folder), exist_ok=True)
        self._mounts.setdefault(folder, Mount(Path(self._base + folder), folder, writable=True))

    def _is_throwaway(self, mount: Mount) -> bool:
        return is_within(str(mount.source), self._base)

    def _spot(self, path: str) -> str:
        """Where to put something so that the script finds it at `path`, in a throwaway folder."""
        os.makedirs(self._plain(os.path.dirname(self._base + path)), exist_ok=True)
        return self._base + path

    def _plain(self, host: str) -> str:
        if not is_plain_path(host):
            path = host.removeprefix(self._base).removeprefix(self._context.stage.path(""))
            raise StorageError(
                f"{self._places.short(path)} is reached through a link, so it cannot be shown to a script.",
                "See which script made the link, with `safeinstall explain`.",
            )
        return host

    def _show(self, path: str, *, writable: bool = False) -> None:
        self._mounts[path] = Mount(Path(self._plain(self._context.on_host(path))), path, writable)

    def _add_packages(self) -> None:
        context, project = self._context, self._places.project
        for modules in self.modules:
            if is_folder(context.on_host(modules)):
                self._show(modules)
        if self._request.is_project:
            for folder in (*context.layout.externals, *context.layout.own_folders):
                if not is_within(folder, self.folder):
                    self._show(folder)
        elif project:
            manifest = context.stage.path(f"{project}/package.json")
            if is_plain_path(manifest) and os.path.isfile(manifest):
                copy_file(manifest, self._spot(f"{project}/package.json"))
        self._show(self.folder, writable=not self._request.is_probe)

    def _add_git(self, config: bytes) -> None:
        context = self._context
        if not (repository := context.layout.repository):
            return
        if is_within(repository.common, self.folder):
            context.stage.add_folder(repository.common)  # A place to mount it that is not then committed.
        self._throwaway(repository.top)
        self._throwaway(repository.common)
        is_granted = repository.config in self._places.patterns(self.grants.read)
        if is_granted and not self._granted.is_unreadable(repository.config):
            config = repository.whole_config()
        self._git = GitView(repository, self._base)
        for mount in self._git.build(config, context.git_settings, with_history=self._request.is_project):
            self._mounts[mount.target] = mount

    def _add_decoys(self) -> None:
        spared = self._places.patterns((*self.grants.read, *self.grants.write, *self.grants.ignore))
        for name, template in knowledge().decoy_files.items():
            path = self._places.expand(name)
            if path and path not in spared and not os.path.lexists(self._base + path):
                with open(os.open(self._spot(path), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
                    file.write(self._context.decoys.fill(template))

    # Grants

    def _mount_at(self, path: str) -> Mount | None:
        above = (mount for target, mount in self._mounts.items() if is_within(path, target))
        return max(above, key=lambda mount: len(mount.target), default=None)

    def _lend(self, path: str, real: str) -> None:
        around = self._mount_at(path)
        if self._loans.covering(path) or (around and around.target == self.folder):
            return
        in_modules = any(is_within(path, modules) for modules in self.modules)
        needed = (self._places.home, *self._mounts)
        if not in_modules and (covered := next((each for each in needed if is_within(each, path)), "")):
            raise PolicyError(
                f"The write grant {self._places.short(path)} covers {covered}, which cannot be handed over whole.",
                "Grant the paths that the script needs.",
            )
        self._loans.stage(path, path if in_modules else real, is_staged=in_modules)
        if around is None and not is_system(parent := os.path.dirname(path)):
            self._throwaway(parent)
            around = self._mounts[parent]
        if around and self._is_throwaway(around):
            self._loans.move(path, self._spot(path))
        else:
            self._loans.make_mountable(path)
            self._mounts[path] = Mount(Path(self._loans.paths[path]), path, writable=True)

    def _add_readable(self, path: str, real: str, hidden: Sequence[str]) -> None:
        """A folder is shown entry by entry if it holds something that is denied, or that has a mount of its own."""
        around = self._mount_at(path)
        is_shown = self._loans.covering(path) or (around and not self._is_throwaway(around))
        if is_shown or path in hidden or real in hidden or path == self._places.git:
            return
        if os.path.islink(real):
            if not os.path.lexists(self._base + path):
                os.symlink(os.readlink(real), self._spot(path))  # The sandbox resolves it, among what it can see.
        elif any(
            is_within(each, path) or is_within(each, real) for each in (*hidden, *self._mounts, *self._loans.paths)
        ):
            if os.path.isdir(real) and not is_system(path):
                self._throwaway(path)
                for name in sorted(os.listdir(real)):
                    self._add_readable(f"{path}/{name}", f"{real}/{name}", hidden)
        elif (os.path.isdir(real) or os.path.isfile(real)) and is_plain_path(self._base + path):
            self._mounts[path] = Mount(Path(real), path)

    def _misuses(self, links: Sequence[str], changes: Changes) -> Iterator[Finding]:
        """What the trace need not show, since a folder that is moved into place brings files that no event names."""
        for short in map(self._places.short, links):
            message = f"replaced {short}, which it was granted, with a link"
            yield Finding("escaping-link", "hold", message, subject=short)
        if self._loans.paths or self._granted.deny.write:
            lent = (path for path in changes.kept if self._loans.covering(path) or self._request.is_project)
            if short := next((self._places.short(path) for path in lent if self._granted.is_unwritable(path)), ""):
                yield Finding("denied", "block", f"changed {short}, which no grant can allow", subject=short)

    # Changes

    def _nested(self, mount: Mount) -> set[str]:
        """The read-only node_modules within it, which other scripts may be changing."""
        return {self._context.on_host(each) for each in self.modules if each in self._mounts and each != mount.target}

    def _snapshot(self, mount: Mount) -> Snapshot:
        source = str(mount.source)
        return snapshot(source, self._nested(mount)) if is_folder(source) else {"": stamp(os.lstat(source))}

    def _changed(self, mount: Mount, before: Snapshot) -> list[str]:
        """Each as what follows the mount's own path."""
        if is_folder(source := str(mount.source)):
            return [f"/{name}" for name in changed_since(before, source, self._nested(mount))]
        return [] if before == self._snapshot(mount) else [""]
