"""The working trees of an install, and which paths in them have the shape of configuration."""

import os
from collections.abc import Callable
from functools import cache

from safeinstall.core.delivery.guarded import configuration_root, delivery_lists
from safeinstall.core.delivery.in_use import InUse
from safeinstall.core.delivery.routes import upwards
from safeinstall.core.layout import Layout
from safeinstall.core.manifest import MANIFEST, read_json, table
from safeinstall.files import is_in_modules, is_within


class WorkingTrees:
    """The project, its repository and the local packages outside it. Names are judged from the top of one."""

    def __init__(self, layout: Layout, in_use: InUse) -> None:
        self._layout = layout
        self._in_use = in_use
        self._tops = list(layout.staged_folders)
        if layout.repository and layout.repository.top != layout.home:
            self._tops.append(layout.repository.top)
        self._global_folders = _global_folders(layout)
        self._package_around: Callable[[str, str], str] = cache(self._find_package)
        self._is_top_of_something: Callable[[str], bool] = cache(self._holds_manifest_or_repository)

    def top_of(self, path: str) -> str | None:
        """Return the top of the tree that `path` is in. The global prefix is in none, wherever it lies."""
        if any(is_within(path, folder) for folder in self._global_folders):
            return None
        for top in self._tops:
            if is_within(path, top):
                return top
        return None

    def is_installed(self, path: str) -> bool:
        """Whether it is a node_modules or lies in one. One that the whole tree lies in does not count."""
        return is_in_modules(path.removeprefix(self.top_of(path) or ""))

    def is_source(self, path: str) -> bool:
        """Whether it is in a tree, and neither installed there nor build output."""
        top = self.top_of(path)
        if top is None or self.is_installed(path):
            return False
        package = self._package_around(os.path.dirname(path), top)
        return delivery_lists().output.first_in(path[len(package) :]) is None

    def configuration_root(self, path: str, top: str) -> str | None:
        """Return the outermost part of `path` that has the shape of configuration, within the package that it is in."""
        folder = os.path.dirname(path)
        package = self._package_around(folder, top)
        is_beside_manifest = folder == package or self._is_top_of_something(folder)
        root = configuration_root(path[len(package) :], is_beside_manifest=is_beside_manifest)
        if root:
            return package + root
        # A folder called `build` or `lib` often holds sources, which git then tracks.
        name = path[len(package) :]
        while output := delivery_lists().output.first_in(name):
            if "/." in name[: output.end()]:
                return None  # Such as `.nuxt`, which is a tool's own, tracked or not.
            name = name[output.end() :]
        if not name or self.is_installed(path) or not configuration_root(name, is_beside_manifest=False):
            return None
        return path if self._in_use.is_tracked(path) else None

    def _find_package(self, folder: str, top: str) -> str:
        for above in upwards(folder):
            if above == top or above in self._layout.local_folders or self._is_subproject(above, top):
                return above
        return top

    def _is_subproject(self, folder: str, top: str) -> bool:
        """Whether a folder that may look like build output has a tracked manifest with scripts, and so is none."""
        name = folder[len(top) :]
        if "/." in name or is_in_modules(name):
            return False
        manifest = f"{folder}/{MANIFEST}"
        return bool(table(read_json(manifest), "scripts")) and self._in_use.is_tracked(manifest)

    def _holds_manifest_or_repository(self, folder: str) -> bool:
        return os.path.lexists(f"{folder}/{MANIFEST}") or os.path.lexists(f"{folder}/.git")


def _global_folders(layout: Layout) -> list[str]:
    """Return the folders in which the manager puts global packages and their links."""
    if layout.global_lib is None:
        return []
    prefix = os.path.dirname(layout.global_lib)
    return [os.path.realpath(f"{prefix}/{name}") for name in ("lib/node_modules", "bin", "share/man")]
