"""The package managers that we can gate. Outside their own folders, only this module and tools.py name one.

Every command passes through here, so little is loaded at import.
"""

from __future__ import annotations

from safeinstall.managers.npm import passthrough
from safeinstall.managers.npm.locate import find_npm, prefixes_in
from safeinstall.managers.tools import MANAGER_OF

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
    "pnpm": "Run pnpm, gating whatever it installs.",
    "yarn": "Run Yarn, gating whatever it installs.",
}
# What is read in a project's root, on the host.
SETTINGS_FILES = (".npmrc", ".yarnrc", ".yarnrc.yml", "pnpm-workspace.yaml")

# The files by which a folder shows its manager, if its manifest names none. The first that is there counts.
_MARKS = {
    "package-lock.json": "npm",
    "npm-shrinkwrap.json": "npm",
    "pnpm-lock.yaml": "pnpm",
    "pnpm-workspace.yaml": "pnpm",
    "yarn.lock": "yarn",
    "bun.lock": "bun",
    "bun.lockb": "bun",
}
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


def open_manager(argv: Sequence[str], env: Mapping[str, str], *, from_outside: bool = False) -> Manager:
    """Return the manager of a tool's command line or, with none, of the project here, as `env` finds it.

    With `from_outside`, the current folder has no say in which node and npm run.
    """
    name = MANAGER_OF[argv[0]] if argv else manager_of_project(".")
    if name not in ("pnpm", "yarn"):
        from safeinstall.managers.npm.manager import NpmManager

        return NpmManager(find_npm(env, from_outside=from_outside))

    from safeinstall.managers.stubbed.manager import StubbedManager

    if name == "pnpm":
        from safeinstall.managers.pnpm.family import Pnpm

        return StubbedManager(Pnpm(), env, from_outside=from_outside)
    from safeinstall.managers.yarn.family import Yarn

    return StubbedManager(Yarn(), env, from_outside=from_outside)


def manager_of_project(folder: str) -> str:
    """Return the name of the manager that the project around a folder uses. It may be one that we cannot gate."""
    import os

    from safeinstall.checkout import checkout_around
    from safeinstall.files import is_within
    from safeinstall.managers.stubbed.local_packages import folders_from
    from safeinstall.managers.stubbed.release import pinned_name

    start = os.path.realpath(folder)
    checkout = checkout_around(start) or start
    for above in folders_from(start):
        if not is_within(above, checkout):
            break
        marked = [name for file, name in _MARKS.items() if os.path.isfile(f"{above}/{file}")]
        for name in (pinned_name(above), *marked):
            if name:
                return name
    return DEFAULT_MANAGER


def tools_to_shim(env: Mapping[str, str], folder: Path) -> list[str]:
    """Return npm's commands, and the others that are on PATH or have a shim in `folder` already.

    Programs choose a package manager by whether its command exists, so we make none appear.
    """
    from safeinstall.launch import is_shim, on_path

    def is_wanted(tool: str) -> bool:
        is_installed = any(not is_shim(path) and "/node_modules/.bin/" not in path for path in on_path(tool, env))
        return MANAGER_OF[tool] == DEFAULT_MANAGER or is_installed or is_shim(str(folder / tool))

    return list(filter(is_wanted, MANAGER_OF))


def folders_named_in(argv: Sequence[str]) -> list[str]:
    """Return the folders that a tool's command line names as its project."""
    options = ("--dir", "--cwd", "--config.dir") if argv and MANAGER_OF[argv[0]] != "npm" else ()
    return prefixes_in(argv[1:], also=options)


def lockfile_entries(project: str, package: Package) -> list[tuple[str, tuple[str, ...]]]:
    """Return where a package may be listed: each a JSON file in the project, and the keys that lead to the entry."""
    from safeinstall.managers.npm.lockfile import entries_for

    return entries_for(project, package)


def lockfile_line(project: str, package: Package) -> tuple[str, int] | None:
    """Return the file and line that list a package, in a project whose lockfile is not JSON."""
    from safeinstall.managers.stubbed.lockfile_lines import line_of

    manager = manager_of_project(project)
    return line_of(manager, project, package) if manager in ("pnpm", "yarn") else None


def download_folders() -> dict[str, Path]:
    """Return where each manager's downloads are kept, by its name."""
    from safeinstall.managers.npm.downloads import downloads_folder
    from safeinstall.managers.stubbed.own_cache import caches_folder

    others = {name: caches_folder(name) for name in ("pnpm", "yarn")}
    return {"npm": downloads_folder()} | {name: folder for name, folder in others.items() if folder.exists()}
