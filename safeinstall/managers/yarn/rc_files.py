"""Yarn's files of settings, and the project's code that they name. Each folder above a project may have them."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from safeinstall.checkout import checkouts_around
from safeinstall.dirs import home_dir
from safeinstall.files import is_within
from safeinstall.managers.stubbed.documents import Table, read_table, read_text
from safeinstall.managers.stubbed.local_packages import folders_from
from safeinstall.managers.yarn.syntax import parse_blocks

CLASSIC_RC = ".yarnrc"
BERRY_RC = ".yarnrc.yml"


class RcFile(NamedTuple):
    path: str
    settings: Table
    is_projects: bool  # It came with the checkout.

    def place_of(self, written: str) -> str:
        """Return the path that a setting in this file names."""
        return os.path.normpath(os.path.join(os.path.dirname(self.path), os.path.expanduser(written)))


def rc_files(name: str, start: str) -> list[RcFile]:
    """Return the files of this name that apply in a folder, the strongest first."""
    checkouts = checkouts_around(start)
    files = []
    for folder in dict.fromkeys([*folders_from(start), os.path.realpath(home_dir())]):
        path = os.path.join(folder, name)
        if os.path.isfile(path):
            is_projects = any(is_within(folder, checkout) for checkout in checkouts)
            files.append(RcFile(path, _read(path), is_projects))
    return files


def _read(path: str) -> Table:
    if path.endswith(BERRY_RC):
        return read_table(path, shown_as=path)
    return parse_blocks(read_text(path, shown_as=path) or "", shown_as=path)


def chosen_release(start: str) -> tuple[str, RcFile] | None:
    """Return the file that Yarn would hand every command over to, and the settings that name it."""
    files = [*rc_files(BERRY_RC, start), *rc_files(CLASSIC_RC, start)]
    for file in sorted(files, key=lambda file: (not file.is_projects, -file.path.count("/"))):  # The nearest first.
        written = file.settings.get("yarn-path") or file.settings.get("yarnPath")
        if written and isinstance(written, str):
            return file.place_of(written), file
    return None


def plugins_in(file: RcFile) -> Iterator[str]:
    """Yield the path of each plugin that one of Berry's files lists."""
    listed = file.settings.get("plugins")
    for plugin in listed if isinstance(listed, list) else ():
        written = plugin.get("path") if isinstance(plugin, dict) else plugin
        if isinstance(written, str):
            yield file.place_of(written)
