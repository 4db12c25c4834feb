"""The files that git obeys, and those that it tracks. Asking runs nothing that a checkout configures."""

import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from safeinstall.core.delivery.guarded import delivery_lists
from safeinstall.core.repository import Repository, Settings, read_settings
from safeinstall.core.tree import system_env
from safeinstall.errors import StorageError

_INCLUDE_KEY = re.compile(r"include\.path|includeif\..*\.path", re.DOTALL)
_WORTH_ASKING_GIT = re.compile(rb"hookspath|include", re.IGNORECASE)  # A key can be spelled in no other way.
_MOST_SECONDS = 30


def paths_git_obeys(repositories: list[Repository], home: str) -> list[str]:
    """Return each git folder, hooks folder and configuration file, by the path that git would take to it.

    Every include counts, whatever its condition, and so does a hooks path that a later setting overrides.
    """
    shared_files, shared_hooks = _read_with_includes(_shared_configs(home), home)
    paths = [*shared_files, *filter(os.path.isabs, shared_hooks)]
    for repository in repositories:
        files, hooks = _read_with_includes([repository.config, f"{repository.own}/config.worktree"], home)
        paths += [repository.own, repository.common, f"{repository.common}/hooks", *files]
        for folder in (*shared_hooks, *hooks):
            paths += hooks_at(os.path.join(repository.top, folder), repository.top)
        paths += _obeyed_in_other_worktrees(repository, home)
    return paths


def _obeyed_in_other_worktrees(repository: Repository, home: str) -> list[str]:
    """Return what the worktrees' own settings name by an absolute path, which may lie in this one."""
    common = Path(repository.common)
    configs = [common / "config.worktree", *common.glob("worktrees/*/config.worktree")]
    files, hooks = _read_with_includes([str(config) for config in configs], home)
    return [*files, *filter(os.path.isabs, hooks)]


def _shared_configs(home: str) -> list[str]:
    """Return the machine's and the user's configuration files."""
    config_home = os.environ.get("XDG_CONFIG_HOME") or f"{home}/.config"
    files = ["/etc/gitconfig", f"{home}/.gitconfig", f"{config_home}/git/config"]
    for variable in ("GIT_CONFIG_SYSTEM", "GIT_CONFIG_GLOBAL"):
        if os.environ.get(variable):
            files.append(os.environ[variable])
    return [str(Path(file).absolute()) for file in files]


def _read_with_includes(configs: list[str], home: str) -> tuple[list[str], list[str]]:
    """Return these files with all that they include, and each value that they give to core.hooksPath."""
    files = list(configs)
    hooks = []
    already_read = set()
    for file in files:  # It grows as includes are found.
        # A relative include starts from the folder that the file was named in, even if the file is a link.
        place = (os.path.realpath(os.path.dirname(file)), os.path.basename(file))
        if place in already_read:
            continue
        already_read.add(place)
        for key, value in _settings_in(file):
            if key == "core.hookspath" and value:
                hooks.append(_with_home(value, home))
            elif _INCLUDE_KEY.fullmatch(key):
                files.append(os.path.join(place[0], _with_home(value, home)))
    return files, hooks


def _settings_in(file: str) -> Settings:
    """Return the file's settings if any may matter here. git itself stops at a file that it cannot use."""
    try:
        if os.path.isfile(file) and _WORTH_ASKING_GIT.search(Path(file).read_bytes()):
            return read_settings(os.path.realpath(file))
    except (OSError, StorageError):
        return []
    return []


def _with_home(value: str, home: str) -> str:
    if value.startswith("~/"):
        return home + value[1:]
    return os.path.expanduser(value)


def hooks_at(folder: str, top: str) -> Iterator[str]:
    """Yield the hooks folder or, where it holds all the sources too, just the hooks in it."""
    if Path(top).is_relative_to(os.path.realpath(folder)):
        yield from hook_paths(folder)
        return
    yield folder
    if Path(folder).name == "_":  # husky's, whose hooks run those of the same name in the folder above.
        yield from hook_paths(str(Path(folder).parent))


def hook_paths(folder: str) -> list[str]:
    """Return the path that each of git's hooks would have in this folder."""
    return [f"{folder}/{name}" for name in delivery_lists().git_hooks.patterns]


def tracked_files(repository: Repository) -> frozenset[str] | None:
    """Return the real path of each file in the repository's index, or None if git cannot tell."""
    # Reading the index can start a file system monitor and, in a partial clone, a fetch.
    settings = ["-c", "core.fsmonitor=", "-c", "core.hooksPath=/dev/null"]
    variables = {**system_env(), "GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1", "GIT_OPTIONAL_LOCKS": "0"}
    argv = ["git", "--git-dir", repository.own, "--work-tree", repository.top, *settings, "ls-files", "-z"]
    try:
        done = subprocess.run(
            argv,
            env=variables,
            cwd=repository.top,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_MOST_SECONDS,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    names = os.fsdecode(done.stdout).split("\0")
    return frozenset(f"{repository.top}/{name}" for name in names if name)
