"""The package managers that we can gate. No other module outside their own folders names one.

Every command passes through here, so little is loaded at import.
"""

from __future__ import annotations

from safeinstall.managers.npm import passthrough
from safeinstall.managers.npm.locate import find_npm, prefixes_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from pathlib import Path

    from safeinstall.managers.interface import Manager
    from safeinstall.policy.findings import Package

DEFAULT_MANAGER = "npm"
# The commands that we stand in for, each with its line in --help.
TOOLS = {
    "npm": "Run npm, gating whatever it installs. Everything after `npm` is npm's.",
    "npx": "Run npx, gating the install before the program starts.",
}
SETTINGS_FILES = (".npmrc",)  # What the managers read in a project's root, on the host.

_RUN_PROJECTS_CODE = ("run", "run-script", "test", "t", "start", "stop", "restart")


def run_if_everyday(argv: Sequence[str], env: Mapping[str, str], profile: str | None) -> None:
    """Replace this process with the tool, if its first word alone shows that it can never install.

    Reading a policy would slow these, so only the `profile` of the option or the variable counts, and the machine's.
    """
    tool, *args = argv
    if tool != "npm" or not passthrough.is_everyday(args):
        return
    is_distrusted = args[0] not in _RUN_PROJECTS_CODE and (profile == "strict" or _machine_may_be_strict())
    if is_distrusted:
        from safeinstall.checkout import checkouts_around, without_programs_of

        env = without_programs_of(checkouts_around(".", *folders_named_in(argv)), env)
    passthrough.run_plain(find_npm(env, from_outside=is_distrusted), args)


def _machine_may_be_strict() -> bool:
    """Whether the machine's policy names `strict`, or cannot be read. Without one, little is loaded."""
    import os

    from safeinstall.dirs import MACHINE_POLICY

    if not os.path.lexists(MACHINE_POLICY.parent):
        return False
    from safeinstall.errors import PolicyError
    from safeinstall.policy.load import read_machine_layer

    try:
        return read_machine_layer(MACHINE_POLICY, notes=[]).profile == "strict"
    except PolicyError:
        return True


def open_manager(env: Mapping[str, str], *, from_outside: bool = False) -> Manager:
    """Return the user's package manager, as `env` finds it. With `from_outside`, the current folder has no say."""
    from safeinstall.managers.npm.manager import NpmManager

    return NpmManager(find_npm(env, from_outside=from_outside))


def folders_named_in(argv: Sequence[str]) -> list[str]:
    """Return the folders that a tool's command line names as its project."""
    return prefixes_in(argv[1:])


def lockfile_entries(project: str, package: Package) -> list[tuple[str, tuple[str, ...]]]:
    """Return where a package may be listed: each a JSON file in the project, and the keys that lead to the entry."""
    from safeinstall.managers.npm.lockfile import entries_for

    return entries_for(project, package)


def download_folders() -> dict[str, Path]:
    """Return where each manager's downloads are kept, by its name."""
    from safeinstall.managers.npm.downloads import downloads_folder

    return {"npm": downloads_folder()}
