"""What an install must know of a pnpm or Yarn command, in terms that are the same for every package manager."""

import json
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

from safeinstall.core.access.toolchain import ScriptSettings
from safeinstall.core.identity.sources import Locked, forge_of
from safeinstall.core.layout import Layout, find_layout
from safeinstall.core.manifest import MANIFEST
from safeinstall.core.stage.staging import ManagerFiles
from safeinstall.errors import ManagerError
from safeinstall.managers.interface import Inputs
from safeinstall.managers.local_sources import chosen_by_user, has_project_scripts, local_repositories
from safeinstall.managers.npm.inputs import script_settings
from safeinstall.managers.stubbed.command import StubbedCommand
from safeinstall.managers.stubbed.dialect import PROGRAM_FOLDER, Dialect
from safeinstall.managers.stubbed.documents import read_text, unreadable
from safeinstall.managers.stubbed.habits import StubbedHabits
from safeinstall.managers.stubbed.lockfile import as_locked
from safeinstall.managers.stubbed.release import pinned_name
from safeinstall.managers.stubbed.staged_files import locked_so_far, real_files

# How the manager was asked, which seldom matters to a script.
_INCIDENTAL = ("npm_config_argv", "npm_config_frozen_lockfile", "npm_config_force")


def inputs_of(command: StubbedCommand) -> Inputs:
    dialect, surveyed = command.dialect, command.surveyed
    _refuse_broken_manifests(surveyed.own_folders)
    _refuse_others_project(command)
    scripts = _script_settings(command)
    dialect.check_settings(real_files)
    layout = find_layout(
        root=command.root,
        project=command.root,
        own_folders=surveyed.own_folders,
        local_folders=surveyed.local.folders,
        global_lib=None,
    )
    places = [source.place for source in surveyed.chosen if source.type != "url"]
    paths, repositories = chosen_by_user(places, command.cwd, command.root)
    forges = filter(None, (forge_of(source.place) for source in surveyed.local.sources))
    return Inputs(
        layout=layout,
        files=_files_of(command, layout, chosen=paths),
        registries=dialect.registries(),
        declared=frozenset(surveyed.local.sources),
        chosen=(*paths, *repositories),
        locked=cache(partial(_locked, dialect)),
        scripts=scripts,
        habits=StubbedHabits(dialect.npm.aliases, dialect.npm.valued_options),
        code=command.code,
        further_hosts=tuple(sorted({forge.domain for forge in forges})),
    )


def _locked(dialect: Dialect) -> Locked:
    return as_locked(locked_so_far(dialect))


def _refuse_broken_manifests(folders: Sequence[str]) -> None:
    """Node would fail on one as it loads our preload, before the manager could say what is wrong."""
    for folder in folders:
        path = f"{folder}/{MANIFEST}"
        try:
            json.loads(read_text(path, shown_as=path) or "{}")
        except (ValueError, RecursionError) as error:
            raise unreadable(path, f"it is not JSON ({error})") from None


def _refuse_others_project(command: StubbedCommand) -> None:
    pinned = pinned_name(command.root)
    if pinned not in (None, command.family.name):
        cause = f"{command.root}/{MANIFEST} says that this project is installed with {pinned}."
        raise ManagerError(cause, "Use that, or change `packageManager` there.")


def _files_of(command: StubbedCommand, layout: Layout, *, chosen: tuple[str, ...]) -> ManagerFiles:
    dialect, local = command.dialect, command.surveyed.local
    files = dialect.files
    beside_root = [*local.folders.get(layout.root, ()), *files.settings, *files.read, *files.state]
    start = dialect.context.start
    if start not in local.folders:  # The manager finds its project from there.
        beside_root.append(os.path.relpath(f"{start}/{MANIFEST}", layout.root))
    return ManagerFiles(
        manifest_names=(MANIFEST, files.lockfile, "binding.gyp"),
        beside_manifests={**local.folders, layout.root: beside_root},
        with_modules=layout.own_folders,
        local_sources=tuple(sorted(source for source in local.sources if source.is_local)),
        cwd=start,
        global_prefix="",
        starts_empty=dialect.routed.command == "ci",
        edits_modules=True,  # No hook copies a file first, and the user's are hard links into their store.
        runs_project_scripts=has_project_scripts(layout.own_folders),
        local_repositories=local_repositories(local.sources),
        chosen=chosen,
        with_tokens=dialect.npm.config.files,
        own_files=tuple(f"{layout.root}/{name}" for name in (*files.settings, *files.state)),
    )


def _script_settings(command: StubbedCommand) -> ScriptSettings:
    """Scripts get npm as they would under npm, and this manager beside it."""
    name, program = command.family.name, command.program
    npms = script_settings(command.dialect.npm)
    entry = f"{PROGRAM_FOLDER}/{program.entry}"
    return replace(
        npms,
        versions=f"{name} {command.version} with {npms.versions}",
        programs={**npms.programs, name: entry},
        further_tools={PROGRAM_FOLDER: program.folder},
        location_variables={**npms.location_variables, **command.dialect.script_variables, "npm_execpath": entry},
        incidental_variables=(*npms.incidental_variables, *_INCIDENTAL),
    )
