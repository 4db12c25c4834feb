"""What gyp writes outside an addon's folder.

For a dependency's gyp file at `../../helper`, it puts a makefile in `build/../../helper`, and objects likewise. From a
scoped or nested addon that climbs out of the addon. Those places are lent to its script, for such files alone.
"""

import glob
import os
from collections.abc import Callable, Iterable

from safeinstall.core.tree import is_folder, is_plain_file, is_plain_path, walk
from safeinstall.files import is_within

# Node loads none of these, and none makes a package of its folder.
_MAKEFILES = (".target.mk", ".host.mk", ".Makefile")
_ENDINGS = (*_MAKEFILES, ".o", ".o.d", ".a", ".a.d", ".stamp", ".stamp.d")
# Relative paths start from `build`, from `build/Release/obj.target/TARGET` and from folders between and below.
_DEEPEST_START = 6
_GYP_FILES = ("*.gyp", "*/*.gyp", "*/*/*.gyp")


def is_makefile(path: str) -> bool:
    """Whether a file has the name of one that gyp generates."""
    return path.endswith(_MAKEFILES)


def has_gyp_file(on_host: str) -> bool:
    return any(name.endswith(".gyp") for name in os.listdir(on_host))


def output_folders(addon: str, dependencies: Iterable[str], on_host: Callable[[str], str]) -> list[str]:
    """Return the folders outside `addon` in which its build may write, and that hold nothing of anyone's."""
    folders: set[str] = set()
    for dependency in dependencies:
        if is_within(dependency, addon):
            continue
        way = os.path.relpath(dependency, addon)
        places = {os.path.normpath(f"{addon}{'/build' * depth}/{way}") for depth in range(1, _DEEPEST_START + 1)}
        outside = [place for place in places if not is_within(place, addon) and "*" not in place]
        if outside and _offers_gyp_file(on_host(dependency)):
            folders.update(place for place in outside if _is_free(on_host(place)))
    return sorted(folders)


def _offers_gyp_file(package: str) -> bool:
    """Whether it has a gyp file for others to build with. A binding.gyp is for its own addon."""
    for pattern in _GYP_FILES:
        for name in glob.iglob(pattern, root_dir=package):
            if name != "binding.gyp" and not name.startswith("node_modules/"):
                return True
    return False


def _is_free(place: str) -> bool:
    """Whether nothing is there, or only what an earlier build has left."""
    if not is_plain_path(place):
        return False
    if not os.path.lexists(place):
        return _could_be_made(place)
    if not is_folder(place):
        return False
    entries = [entry.path for entry in walk(place)]
    has_libraries = any(path.endswith((".a", ".o")) for path in entries)  # A package may ship those.
    if has_libraries and not any(is_makefile(path) or path.endswith(".stamp") for path in entries):
        return False
    return all(map(may_stay, entries))


def _could_be_made(folder: str) -> bool:
    while not os.path.lexists(folder):
        folder = os.path.dirname(folder)
    return is_folder(folder)


def may_stay(on_host: str) -> bool:
    """Whether an entry of a lent folder is a folder, or a plain file of gyp's."""
    return is_folder(on_host) or (on_host.endswith(_ENDINGS) and is_plain_file(on_host))
