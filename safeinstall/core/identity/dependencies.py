"""The packages that one package depends on, by its own manifest and by who the others really are.

A lockfile can put any package under any name, so neither its edges nor a folder's name count.
"""

import os
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass

from safeinstall.core.identity.index import PackageIndex
from safeinstall.core.identity.naming import folder_name, is_package_folder
from safeinstall.core.identity.specs import Candidate, Need, is_met_by, needs_of
from safeinstall.core.manifest import read_manifest
from safeinstall.core.script import VisiblePackages
from safeinstall.core.stage.record import package_of
from safeinstall.core.tree import is_folder, is_plain_folder, is_plain_path
from safeinstall.files import is_within


@dataclass(frozen=True)
class Dependencies:
    """Looks through the stage as Node would."""

    packages: PackageIndex
    on_host: Callable[[str], str]
    # By name, what a trusted project has asked for. It may put a fork in the place of a dependency.
    chosen: Mapping[str, Collection[Need]]
    trust_project: bool  # Whether one of its workspaces or `file:` folders may stand for a dependency of that name.

    def visible_to(self, folder: str, granted_paths: Collection[str]) -> VisiblePackages:
        """Return the package in `folder`, those that `granted_paths` name, and all that they depend on."""
        found, links = self.reached_from(folder, granted_paths)
        folders = frozenset(each for each in found if is_plain_folder(self.on_host(each)))
        shared = self._module_folders_with_strangers(folders, self.packages.packages())
        for modules in {*shared, *_module_folders_above(folder)}:
            links |= self._bins_in(modules, folders)
        files = frozenset(path for path in granted_paths if os.path.isfile(self.on_host(path)))
        new_entries = frozenset(path for path in granted_paths if self._is_place_for_entry(path))
        return VisiblePackages(folders, links, frozenset(shared), files, new_entries)

    def _is_place_for_entry(self, path: str) -> bool:
        """Whether a package or a scope could lie at `path`, and no folder does."""
        name = folder_name(path)
        is_scope = name.startswith("@") and "/" not in name
        if name.startswith(".") or not (is_scope or is_package_folder(path)):
            return False
        return is_plain_path(self.on_host(os.path.dirname(path))) and not is_folder(self.on_host(path))

    def reached_from(self, folder: str, granted_paths: Collection[str]) -> tuple[set[str], dict[str, str]]:
        """Return the folders of the packages that `visible_to` shows, and the text of each link that leads to one."""
        found = {folder}
        links: dict[str, str] = {}
        for path in granted_paths:
            found.update(self._named_by(path, links))
        pending = list(found)
        while pending:
            for dependency in self._needed_by(pending.pop(), links):
                if dependency not in found:
                    found.add(dependency)
                    pending.append(dependency)
        return found, links

    def folder_for(self, need: Need) -> str | None:
        """Return the package that Node finds for a dependency, if that is the one asked for."""
        for modules in _module_folders_above(need.folder):
            if os.path.lexists(self.on_host(f"{modules}/{need.name}")):
                folder = self._follow(f"{modules}/{need.name}", {})
                return folder if self._fits(folder, need) else None
        return None

    def _named_by(self, path: str, links: dict[str, str]) -> Iterator[str]:
        """Yield the packages that a granted path holds, lies in or is a link to."""
        real = self._follow(path, links)
        yield from (folder for folder in self.packages.packages() if is_within(folder, real))
        holder = self.packages.folder_of(real)
        if holder and "/node_modules/" in holder:
            yield holder

    def _needed_by(self, folder: str, links: dict[str, str]) -> Iterator[str]:
        """Yield the packages that came in one tarball with this one, and each of its direct dependencies."""
        manifest = read_manifest(self.on_host(folder))
        bundler = self.packages.bundler_of(folder)
        if bundler:
            yield bundler
        has_bundles = manifest.get("bundleDependencies") or manifest.get("bundledDependencies")
        for bundled in self.packages.bundled_in(folder):
            if has_bundles or not is_package_folder(bundled):
                yield bundled
        for need in needs_of(manifest, folder, is_working_tree=self.packages.local(folder) is not None):
            for modules in _module_folders_above(folder):
                new_links: dict[str, str] = {}
                candidate = self._follow(f"{modules}/{need.name}", new_links)
                if self._fits(candidate, need):
                    links |= new_links
                    yield candidate
                    break

    def _module_folders_with_strangers(self, visible: Collection[str], installed: Collection[str]) -> set[str]:
        """Return each node_modules, within a visible package, that holds a package which is not visible."""
        shared = set()
        for folder in installed:
            holder, in_modules, _ = folder.rpartition("/node_modules/")
            if in_modules and folder not in visible and self.packages.folder_of(holder) in visible:
                shared.add(f"{holder}/node_modules")
        return {folder for folder in shared if is_plain_folder(self.on_host(folder))}

    def _follow(self, path: str, links: dict[str, str]) -> str:
        """Return where `path` leads if it is a link, which is then added to `links`, and otherwise `path`."""
        on_host = self.on_host(path)
        if not os.path.islink(on_host):
            return path
        links[path] = os.readlink(on_host)
        return os.path.normpath(os.path.join(os.path.dirname(path), links[path]))

    def _fits(self, folder: str, need: Need) -> bool:
        if "/node_modules/" not in folder:  # Only the link to it is shown. Its files need a grant, like all sources.
            local = self.packages.local(folder)
            return self.trust_project and local is not None and local.name == need.name
        package, planned = self.packages.at(folder), self.packages.planned_at(folder)
        if package is None or planned is None:
            return False
        candidate = Candidate(package, planned.source, folder)
        return any(is_met_by(each, candidate) for each in (need, *self.chosen.get(need.name, ())))

    def _bins_in(self, modules: str, visible: Collection[str]) -> dict[str, str]:
        """Return the text of each link in the `.bin` of `modules` that leads into a visible package."""
        bins = f"{modules}/.bin"
        if not is_plain_folder(self.on_host(bins)):
            return {}
        links: dict[str, str] = {}
        for name in os.listdir(self.on_host(bins)):
            new_links: dict[str, str] = {}
            target = self._follow(f"{bins}/{name}", new_links)
            if not new_links:
                continue
            provider = self._follow(package_of(target), new_links)  # In a store, the package is a link in turn.
            if provider in visible:
                links |= new_links
        return links


def _module_folders_above(folder: str) -> Iterator[str]:
    """Yield each node_modules that Node searches from `folder`, nearest first."""
    while len(folder) > 1:
        if not folder.endswith("/node_modules"):
            yield f"{folder}/node_modules"
        folder = os.path.dirname(folder)
