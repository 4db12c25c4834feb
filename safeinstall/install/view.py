"""The file system as one script sees it, and what it changed there."""

import glob
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from safeinstall.errors import PolicyError
from safeinstall.files import is_within
from safeinstall.install.context import Context
from safeinstall.install.git_view import GitView
from safeinstall.install.script_types import Request
from safeinstall.policy.knowledge import knowledge
from safeinstall.policy.model import Grants
from safeinstall.project.tree import Snapshot, changed_since, copy_file, is_folder, is_plain_path, snapshot
from safeinstall.sandbox.spec import Mount


@dataclass
class Changes:
    """Each path as the script saw it, with where it is on the host."""

    kept: dict[str, str] = field(default_factory=dict)
    dropped: dict[str, str] = field(default_factory=dict)
    git_settings: dict[str, list[str]] = field(default_factory=dict)


def visible_modules(context: Context, request: Request) -> tuple[str, ...]:
    """Each node_modules that a dependency's script gets read-only."""
    if request.is_project:
        return ()
    folder = request.folder
    top = Path(
        folder.partition("/node_modules/")[0]
        if not context.packages.checkout_of(folder)
        else context.packages.checkout_of(folder)
    )
    tops = (context.layout.root, context.layout.global_lib)
    above = [
        str(each)
        for each in (top, *top.parents)
        if str(each) in (*tops, *context.invocation.folders, *context.packages.checkouts)
    ]
    found = {f"{each}/node_modules" for each in (*above, context.layout.root) if each != folder}
    seen = [each for each in found if is_folder(context.on_host(each)) and is_plain_path(context.on_host(each))]
    return tuple(sorted([*seen, *([f"{folder}/node_modules"] if request.is_unpacked else [])]))


class View:
    """The home folder, /tmp and (to a dependency) the project are throwaway folders under `box`.

    A granted path is moved there from the stage for as long as the script runs, so it may be a file, a folder
    or not there yet, and the script may replace it.
    """

    def __init__(self, context: Context, request: Request, grants: Grants, box: Path) -> None:
        self._context = context
        self._request = request
        self._grants = grants
        self._places = context.layout.places
        self._base = f"{box}/fs"
        self._mounts: dict[str, Mount] = {}
        self._lent: dict[str, str] = {}  # As the script sees it, and the real path that this resolves to.
        self._made: list[str] = []
        self._git: GitView | None = None
        self._before: dict[str, Snapshot] = {}
        self.folder = (
            context.layout.project
            if request.is_project and is_within(request.folder, context.layout.project)
            else request.folder
        )
        self.modules = visible_modules(context, request)

    @property
    def writable(self) -> tuple[Path, ...]:
        return (Path(self._base), *(Path(self._context.on_host(folder)) for folder in self._before if folder))

    def open(self, git_config: bytes) -> list[Mount]:
        context, request, places = self._context, self._request, self._places
        for folder in ("/tmp", places.home, places.project):
            self._throwaway(folder)
        for modules in self.modules:
            if is_folder(context.on_host(modules)):
                self._show(modules)
        if request.is_project:
            for folder in (*context.layout.externals, *(context.layout.own_folders - {self.folder})):
                if not is_within(folder, self.folder):
                    self._show(folder)
        elif places.project and os.path.isfile(manifest := context.stage.path(f"{places.project}/package.json")):
            copy_file(manifest, f"{self._base}{places.project}/package.json")
        self._show(self.folder, writable=not request.is_probe)
        self._add_git(git_config)
        for path in self._granted(self._grants.write, context.policy.deny.write):
            self._lend(path)
        for path in self._granted(self._grants.read, ()):
            self._add_readable(path)
        self._add_decoys()
        self._before[""] = snapshot(self._base)
        for folder in [
            each
            for each, mount in self._mounts.items()
            if mount.writable and not is_within(str(mount.source), self._base)
        ]:
            host = context.on_host(folder)
            self._before[folder] = snapshot(host, self._skipped(folder)) if is_folder(host) else {}
        return list(self._mounts.values())

    def _skipped(self, folder: str) -> set[str]:
        return {self._context.on_host(each) for each in self._mounts if each != folder and each in self.modules}

    def _throwaway(self, folder: str) -> None:
        if folder:
            os.makedirs(self._base + folder, exist_ok=True)
            self._mounts.setdefault(folder, Mount(Path(self._base + folder), folder, writable=True))

    def _show(self, path: str, *, writable: bool = False) -> None:
        self._mounts[path] = Mount(Path(self._context.on_host(path)), path, writable)

    def _add_git(self, config: bytes) -> None:
        context = self._context
        if repository := context.layout.repository:
            if self._request.is_project and is_within(repository.common, self.folder):
                context.stage.add_folder(repository.common)  # A place to mount it that is not then committed.
            self._throwaway(repository.top)
            self._throwaway(repository.common)
            self._git = GitView(repository, self._base)
            for mount in self._git.build(config, context.git_settings, with_history=self._request.is_project):
                self._mounts[mount.target] = mount

    def _granted(self, patterns: tuple[str, ...], denied: tuple[str, ...]) -> Iterator[str]:
        places = self._places
        forbidden = places.patterns((*denied, *self._context.policy.deny.read))
        for pattern in patterns:
            path = places.expand(pattern)
            if path and path == places.git:
                found = [f"{path}/hooks", f"{path}/info"]
            else:
                found = (
                    sorted(glob.glob(path.replace("[", "[[]"), recursive=True, include_hidden=True))
                    if "*" in pattern
                    else [path]
                )
            for each in found:
                if each and each not in forbidden and each != f"{places.git}/config":
                    inside = any(is_within(os.path.realpath(each), top) for top in (places.project, places.git) if top)
                    if not inside and not pattern.startswith(("/", "~", "..")):
                        raise PolicyError(
                            f"{places.short(each)} is granted, but is a link that leaves the project.",
                            "Grant the path that it leads to.",
                        )
                    yield each

    def _is_own(self, path: str) -> bool:
        return is_within(path, self.folder) and not any(
            is_within(path, each) for each in (self._places.git or "\0", *self.modules) if len(each) > len(self.folder)
        )

    def _lend(self, path: str) -> None:
        context = self._context
        if self._is_own(path) or any(is_within(path, lent) for lent in self._lent):
            return
        if any(is_within(path, modules) for modules in self.modules):
            staged = context.on_host(path)
            if not is_plain_path(staged):
                raise PolicyError(
                    f"{self._places.short(path)} is granted, but is reached through a link.",
                    "Grant the path that it leads to.",
                )
            if not os.path.lexists(staged):
                os.makedirs(staged)
                self._made.append(staged)
            context.stage.make_private(path if is_folder(staged) else os.path.dirname(path))
            self._show(path, writable=True)
            return
        if any(is_within(each, path) for each in (self._places.project or "\0", self._places.home, self.folder)):
            raise PolicyError(
                f"The write grant {self._places.short(path)} covers the whole project or home folder.",
                "Grant the paths that are needed.",
            )
        real = os.path.realpath(path)
        context.stage.add_root(real, as_folder=False)
        context.stage.add(
            real,
            lambda each: (
                "copy" if each == real or is_within(real, self._places.git or "\0") else context.staging.treat(each)
            ),
        )
        context.stage.make_private(real)
        if not any(
            is_within(path, folder) and is_within(str(mount.source), self._base)
            for folder, mount in self._mounts.items()
        ):
            self._throwaway(os.path.dirname(path))
        os.makedirs(os.path.dirname(self._base + path), exist_ok=True)
        if os.path.lexists(context.stage.path(real)):
            os.rename(context.stage.path(real), self._base + path)
        elif is_folder(self._base + path) and not os.listdir(self._base + path):
            os.rmdir(self._base + path)
        self._lent[path] = real

    def _add_readable(self, path: str) -> None:
        covered = self._is_own(path) or any(is_within(path, each) for each in (*self.modules, *self._lent))
        if covered or not os.path.exists(path):
            return
        self._mounts[path] = Mount(Path(os.path.realpath(path)), path)
        for pattern in self._context.policy.deny.read:
            for denied in glob.glob(self._places.expand(pattern), recursive=True, include_hidden=True):
                if is_within(denied, path):
                    blank = Path(f"{self._base}-blank-{len(self._mounts)}")
                    blank.mkdir() if os.path.isdir(denied) else blank.touch()
                    self._mounts[denied] = Mount(blank, denied)

    def _add_decoys(self) -> None:
        grants = self._grants
        spared = self._places.patterns((*grants.read, *grants.write, *grants.ignore))
        for name, template in knowledge().decoy_files.items():
            if (
                (path := self._places.expand(name))
                and path not in spared
                and not any(is_within(lent, path) for lent in self._lent)
            ):
                os.makedirs(os.path.dirname(self._base + path), exist_ok=True)
                with open(
                    os.open(self._base + path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, 0o600), "w"
                ) as file:
                    file.write(self._context.decoys.fill(template))

    def close(self) -> Changes:
        """Only once the sandbox has ended."""
        context = self._context
        changes = Changes(git_settings=self._git.changed_settings() if self._git else {})
        for name in changed_since(self._before.pop(""), self._base):
            path = f"/{name}"
            if lent := next((each for each in self._lent if is_within(path, each)), ""):
                changes.kept[path] = context.stage.path(self._lent[lent]) + path[len(lent) :]
            else:
                changes.dropped[path] = self._base + path
        for path, real in self._lent.items():
            if is_plain_path(os.path.dirname(self._base + path)) and os.path.lexists(self._base + path):
                os.rename(self._base + path, context.stage.path(real))
        for folder, before in self._before.items():
            host = context.on_host(folder)
            if is_folder(host):
                changes.kept |= {
                    f"{folder}/{name}": f"{host}/{name}" for name in changed_since(before, host, self._skipped(folder))
                }
            else:
                changes.kept[folder] = host
        for folder in self._made:
            if not os.listdir(folder):
                os.rmdir(folder)
        return changes
