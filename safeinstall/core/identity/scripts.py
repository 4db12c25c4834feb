"""Whose script is this? Only the folder that it is to run in says so: its variables and command are claims."""

import os
from collections.abc import Callable

from safeinstall.core.identity.index import PackageIndex
from safeinstall.core.layout import Layout
from safeinstall.core.tree import is_plain_folder
from safeinstall.errors import ManagerError
from safeinstall.files import is_within
from safeinstall.policy.findings import Package


def identify_script(
    asked_folder: str, layout: Layout, packages: PackageIndex, on_host: Callable[[str], str]
) -> tuple[Package, str]:
    """Return the package and its real folder, or raise ManagerError if that is no package of this install."""
    folder = os.path.normpath(asked_folder)
    if "/node_modules/" not in folder and os.path.realpath(folder) in layout.local_folders:
        folder = os.path.realpath(folder)  # A declared folder, named through a link of the user's.
    package = packages.local(folder) or packages.at(folder)
    staged = on_host(folder)
    is_real_folder = is_plain_folder(staged)
    if package is None or not is_real_folder or not _is_within_install(folder, layout, packages):
        raise ManagerError(
            f"The package manager asked to run a script in {folder}, which is not a package of this install.",
            "If that is a link or a `file:` folder, declare it in your package.json.",
        )
    return package, folder


def _is_within_install(folder: str, layout: Layout, packages: PackageIndex) -> bool:
    if packages.checkout_of(folder):
        return True
    return any(is_within(folder, top) for top in (*layout.install_folders, *layout.local_folders))
