"""What an install must know of an npm command, in terms that are the same for every package manager."""

import os
from functools import cache, partial
from pathlib import Path

from safeinstall.core.access.toolchain import ScriptSettings
from safeinstall.core.layout import Layout, find_layout
from safeinstall.core.stage.staging import ManagerFiles
from safeinstall.errors import ManagerError, StorageError
from safeinstall.managers.interface import Inputs
from safeinstall.managers.local_sources import chosen_by_user, has_project_scripts, local_repositories
from safeinstall.managers.npm import environment
from safeinstall.managers.npm.invocation import Invocation
from safeinstall.managers.npm.locate import JS_DIR
from safeinstall.managers.npm.lockfile import LOCKFILES, read_locked
from safeinstall.managers.npm.nested import NpmHabits

_MANIFESTS = ("package.json", *LOCKFILES, "yarn.lock", "binding.gyp")
_EXTENSIONS = (".npm-extension.mjs", ".npm-extension.cjs")


def inputs_of(invocation: Invocation) -> Inputs:
    _refuse_extensions(invocation)
    layout = _layout_of(invocation)
    _require_writable_prefix(invocation, layout)
    paths, repositories = chosen_by_user(invocation.chosen, invocation.cwd, invocation.root)
    return Inputs(
        layout=layout,
        files=_files_of(invocation, layout, chosen=paths),
        registries=invocation.config.registries(),
        declared=invocation.sources,
        chosen=(*paths, *repositories),
        locked=cache(partial(read_locked, layout.root)),
        scripts=script_settings(invocation),
        habits=NpmHabits(invocation.aliases, invocation.valued_options),
    )


def _refuse_extensions(invocation: Invocation) -> None:
    settings = invocation.settings
    would_load = settings["ignore-extension"] is False and not settings["ignore-scripts"]
    if not would_load or not invocation.installs_project:
        return
    candidates = [settings["extension-file"], *(f"{invocation.root}/{name}" for name in _EXTENSIONS)]
    for path in candidates:
        if path and os.path.exists(path):
            raise ManagerError(
                f"{path} is an npm extension, which would run inside npm and so out of the trace's sight.",
                "Use `packageExtensions` in package.json, or pass --ignore-extension.",
            )


def _layout_of(invocation: Invocation) -> Layout:
    global_lib = os.path.realpath(f"{invocation.global_prefix}/lib")
    project: str | None
    if invocation.npx_target:
        root = project = invocation.npx_target["path"]
    elif invocation.is_global:
        root = global_lib
        project = invocation.root if invocation.root in invocation.folders else None
    else:
        root = project = invocation.root
    has_own_scripts = project is not None and not invocation.npx_target
    return find_layout(
        root=root,
        project=project,
        own_folders=[invocation.root, *invocation.workspaces] if has_own_scripts else [],
        local_folders=invocation.folders,
        global_lib=global_lib if invocation.is_global or invocation.command == "link" else None,
    )


def _require_writable_prefix(invocation: Invocation, layout: Layout) -> None:
    """Refuse at once what could only fail at the commit. `npm link NAME` just reads the global folder."""
    only_reads = not invocation.is_global and invocation.positional
    if layout.global_lib is None or only_reads or invocation.settings["dry-run"]:
        return
    nearest = Path(layout.global_lib, "node_modules")
    while not nearest.exists():
        nearest = nearest.parent
    if not os.access(nearest, os.W_OK):
        raise StorageError(
            f"You cannot write {nearest}.", "Use a prefix of your own: `npm config set prefix ~/.local`."
        )


def _files_of(invocation: Invocation, layout: Layout, *, chosen: tuple[str, ...]) -> ManagerFiles:
    if invocation.is_global:
        with_modules = set()
    elif invocation.npx_target:
        with_modules = {layout.root}
    else:
        # npm reads a linked folder's node_modules too, and may list what it finds in the lockfile.
        with_modules = {layout.root, *layout.local_folders}
    return ManagerFiles(
        manifest_names=_MANIFESTS,
        beside_manifests=invocation.folders,
        with_modules=frozenset(with_modules),
        local_sources=tuple(source for source in invocation.sources if source.is_local),
        cwd=invocation.cwd,
        global_prefix=invocation.global_prefix,
        starts_empty=invocation.is_clean_install,
        edits_modules=invocation.command == "rebuild",  # It changes the mode of every bin, and runs every script.
        runs_project_scripts=_runs_project_scripts(invocation, layout),
        local_repositories=local_repositories(invocation.sources),
        chosen=chosen,
        with_tokens=invocation.config.files,
    )


def _runs_project_scripts(invocation: Invocation, layout: Layout) -> bool:
    if invocation.settings["ignore-scripts"] or invocation.is_global:
        return False
    folders = set(layout.own_folders)
    if invocation.command != "install" or invocation.positional:
        folders.discard(layout.root)
    return has_project_scripts(folders)


def script_settings(invocation: Invocation) -> ScriptSettings:
    npm, settings = invocation.npm, invocation.settings
    headers = os.path.realpath(settings["nodedir"]) if settings["nodedir"] else None
    return ScriptSettings(
        versions=f"npm {invocation.version} on {invocation.node!r}",
        installation=npm.root,
        programs={"npm": npm.cli("npm"), "npx": npm.cli("npx")},
        hook_folder=JS_DIR,
        hook_file="in-script.js",
        entry_file=f"{npm.root}/lib/cli.js",
        preload_file="script/own-copy.js",
        shell=settings["script-shell"] or None,
        headers=None if headers == invocation.node.headers else headers,
        node_options=settings["node-options"] or " ".join(environment.node_flags(npm.env)) or None,
        certificates=invocation.authorities.for_scripts,
        upstream=invocation.config.upstream(),
        user_variables=npm.env,
        location_variables=environment.LOCATIONS,
        variable_prefix="npm_",
        incidental_variables=environment.INCIDENTAL,
    )
