"""Finding what one of the user's programs needs in order to run: its package, its interpreter, or what it wraps.

It goes by the program's own files. Nothing is run, and what a wrapper only reads or sources is left out.
"""

import glob
import os
import re
import shutil
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from safeinstall.core.layout import is_system
from safeinstall.core.manifest import MANIFEST, bins_of, read_json, table
from safeinstall.core.wrappers import Wrapper, read_wrapper
from safeinstall.files import is_within
from safeinstall.links import follow
from safeinstall.policy.knowledge import knowledge, matches
from safeinstall.policy.places import Places

_DEPENDENCY_FIELDS = ("dependencies", "optionalDependencies", "peerDependencies")
_PACKAGE_NAME = re.compile(r"(@[^/.][^/]*/)?[^/.][^/]*")
_PACKAGE_FOLDER = re.compile(r".*/node_modules/(@[^/]+/)?[^/]+")
_PYTHON = re.compile(r"python[\d.]*")
_MOST_FILES = 50  # Programs, and what they start in turn.
_MOST_PACKAGES = 1500  # Outside the tool's own folder. Each takes a mount.


@dataclass
class UserTool:
    """A program that an `exec` grant names, and all that it needs."""

    # For the script's PATH: its own name and those that it calls, each with the file to start.
    programs: dict[str, str] = field(default_factory=dict)
    paths: list[str] = field(default_factory=list)  # The real files and folders to show.
    links: dict[str, str] = field(default_factory=dict)  # Each link on the way to one of those, with its text.


def find_on_path(name: str, search_path: str | None) -> str | None:
    """Return the user's program of that name or path. One that a package brings is not the user's."""
    found = shutil.which(name, path=search_path)
    if found is None or "/node_modules/" in found:
        return None
    return os.path.abspath(found)


class ToolFinder:
    """Gathers one UserTool. `provided` are the programs that every script has.

    `launcher_for` returns a file that starts a shell script by its path, so that the script can tell where it lies.
    """

    def __init__(
        self, places: Places, search_path: str | None, provided: Collection[str], launcher_for: Callable[[str], str]
    ) -> None:
        self.tool = UserTool()
        self._places = places
        self._search_path = search_path
        self._provided = provided
        self._launcher_for = launcher_for
        self._files: set[str] = set()
        self._packages: set[str] = set()

    def add_program(self, path: str) -> None:
        """Add a program that was found on the user's PATH."""
        folder, name = os.path.split(path)
        if name in self.tool.programs:
            return
        self.tool.programs[name] = os.path.realpath(path)
        wrapper = self._add_file(path)
        if wrapper and wrapper.is_shell_script and not _is_below_system(path):
            self.tool.programs[name] = self._launcher_for(os.path.join(os.path.realpath(folder), name))

    def _add_file(self, path: str) -> Wrapper | None:
        """Add a file that is run, with all that it needs. Returns what it starts, if it is a script of the user's."""
        real = os.path.realpath(path)
        if not os.path.isfile(real) or self._is_in_project(real) or len(self._files) >= _MOST_FILES:
            return None
        self._add_links_to(path)
        package = _package_of(real)
        if package is None and _is_below_system(real):
            return None
        wrapper = read_wrapper(real, started_as=path, home=self._places.home)
        if real in self._files:
            return wrapper
        self._files.add(real)
        if package and self._may_show(package):
            self._add_package(package)
        else:
            self._show(real)
            self._add_libraries(real)
        if wrapper:
            self._add_started(wrapper, real)
        return wrapper

    def _add_started(self, wrapper: Wrapper, script: str) -> None:
        """Add a script's interpreter and what it wraps. A program that holds logins needs a grant of its own."""
        known = knowledge()
        for word in wrapper.starts:
            name = os.path.basename(word)
            if matches(name, known.login_programs) or name in known.downloaders:
                continue
            if "/" in word:
                self._add_file(word)
            elif name not in self._provided:
                self._add_by_name(name)
        if wrapper.starts and _PYTHON.fullmatch(os.path.basename(wrapper.starts[0])):
            self._add_python_packages(wrapper.starts[0], script)

    def _add_by_name(self, name: str) -> None:
        found = find_on_path(name, self._search_path)
        if found and not _is_below_system(found):
            self.add_program(found)

    # Packages

    def _add_package(self, folder: str) -> None:
        """Add a package, and each that Node would find for it outside its folder."""
        pending = [folder]
        while pending and len(self._packages) < _MOST_PACKAGES:
            package = pending.pop()
            if package in self._packages or not self._may_show(package):
                continue
            self._packages.add(package)
            self._show(package)
            for dependency in _dependencies_of(package):
                self._add_links_to(dependency)
                pending.append(os.path.realpath(dependency))

    def _add_python_packages(self, interpreter: str, script: str) -> None:
        """Add the environment that the interpreter belongs to or, for `pip install --user`, the user's packages."""
        environment = os.path.dirname(os.path.dirname(interpreter))
        if "/" in interpreter and os.path.isfile(f"{environment}/pyvenv.cfg"):
            self._show_folder(environment)
            return
        local = f"{self._places.home}/.local"
        if os.path.dirname(script) == f"{local}/bin":
            for folder in sorted(glob.glob(f"{glob.escape(local)}/lib/python*/site-packages")):
                self._show_folder(folder)

    def _add_libraries(self, program: str) -> None:
        """Add the libraries beside the `bin` of an installation, unless that is a place for all the user's tools."""
        folder = os.path.dirname(program)
        prefix = os.path.dirname(folder)
        is_shared = prefix == f"{self._places.home}/.local" or os.path.isdir(f"{prefix}/lib/node_modules")
        if os.path.basename(folder) == "bin" and not is_shared and self._may_show(prefix):
            self._show_folder(f"{prefix}/lib")
            self._show_folder(f"{prefix}/libexec")

    # What is shown

    def _show_folder(self, folder: str) -> None:
        real = os.path.realpath(folder)
        if os.path.isdir(real) and self._may_show(real):
            self._add_links_to(folder)
            self._show(real)

    def _may_show(self, folder: str) -> bool:
        """Whether a folder can be a tool's own: it holds neither the home nor the project, and is no part of that."""
        places = self._places
        holds_ours = is_within(places.home, folder) or is_within(places.project, folder)
        return not holds_ours and not self._is_in_project(folder) and not is_system(folder)

    def _is_in_project(self, path: str) -> bool:
        return bool(self._places.project) and is_within(path, self._places.project)

    def _show(self, real: str) -> None:
        paths = self.tool.paths
        if not any(is_within(real, shown) for shown in paths):
            paths[:] = [shown for shown in paths if not is_within(shown, real)]
            paths.append(real)

    def _add_links_to(self, path: str) -> None:
        for link in follow(path).links:
            if not _is_below_system(link):
                self.tool.links[link] = os.readlink(link)


def _is_below_system(path: str) -> bool:
    """Whether the sandbox has its own file at this path, if it has one at all."""
    return is_system(path) or any(is_within(path, top) for top in ("/usr", "/bin", "/sbin"))


def _package_of(program: str) -> str | None:
    """Return the folder of the installed package that holds the file, or of a linked one that offers it as a bin."""
    installed = _PACKAGE_FOLDER.match(os.path.dirname(program))
    if installed:
        return installed[0]
    folder = os.path.dirname(program)
    while folder != "/" and not os.path.isfile(f"{folder}/{MANIFEST}"):
        folder = os.path.dirname(folder)
    bins = bins_of(read_json(f"{folder}/{MANIFEST}"))
    return folder if os.path.relpath(program, folder) in bins else None


def _dependencies_of(package: str) -> list[str]:
    """Return the path at which Node finds each dependency that is installed."""
    manifest = read_json(f"{package}/{MANIFEST}")
    found = []
    for dependency_field in _DEPENDENCY_FIELDS:
        for name in table(manifest, dependency_field):
            path = _resolve(name, package) if _PACKAGE_NAME.fullmatch(name) else None
            if path:
                found.append(path)
    return found


def _resolve(name: str, folder: str) -> str | None:
    while folder != "/":
        path = f"{folder}/node_modules/{name}"
        if os.path.isfile(f"{path}/{MANIFEST}"):
            return path
        folder = os.path.dirname(folder)
    return None
