"""Whose script is this? Only the folder that it is to run in says so: its variables and command are claims."""

import os
from collections.abc import Callable

from safeinstall.core.identity.index import PackageIndex
from safeinstall.core.identity.proofs import unreadable_manifest
from safeinstall.core.layout import Layout
from safeinstall.core.manifest import IMPLIED_BUILD, plain_command, table, try_read_manifest
from safeinstall.core.tree import is_plain_folder
from safeinstall.errors import ManagerError
from safeinstall.files import is_within
from safeinstall.policy.findings import Finding, Package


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


def check_command(package: Package, on_host: str, event: str, command: str) -> Finding | None:
    """Return a hold unless the command is what the manifest in the dependency's own folder has for that event."""
    manifest = try_read_manifest(on_host)
    if manifest is None:
        return unreadable_manifest(package)
    scripts = table(manifest, "scripts")
    own = scripts.get(event)
    if isinstance(own, str) and plain_command(own) == plain_command(command):
        return None
    if (event, command) == ("install", IMPLIED_BUILD) and os.path.isfile(f"{on_host}/binding.gyp"):
        return None
    message = f"would run a {event} command that is not the one in its own package.json"
    return Finding(
        "false-identity", "hold", message, package, event=event, command=command, remedy="Please report this."
    )
