"""What git needs in a sandbox to say of the working tree what it says outside.

To git, a blank file looks changed and a hidden one deleted. So the project's scripts get a copy of the index in which
those that are really unchanged are marked as such. Those that the user has changed stay unmarked, and look dirty.
"""

import os
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from safeinstall.core.access.facts import GitFacts, GitStatus
from safeinstall.core.protected import ProtectedPaths
from safeinstall.core.repository import Settings, read_settings, render_settings
from safeinstall.core.tree import copy_file, is_plain_file, is_plain_folder, system_env
from safeinstall.errors import StorageError
from safeinstall.files import is_within

# All that the git on the host is told of the checkout's settings. Others may name a program for it to run.
_FORMAT_SETTINGS = (
    "core.repositoryformatversion", "core.filemode", "core.ignorecase", "core.symlinks", "core.autocrlf", "core.eol",
    "extensions.objectformat",
)  # fmt: skip
_FILES_ABOVE = (".gitignore", ".gitattributes")
_MOST_SECONDS = 30
_LARGEST_PATTERN_FILE = 1 << 20

IsShown = Callable[[str], bool]  # Whether a script sees the real content of a path.


def with_status(git: GitFacts, project: str, home: str, is_shown: IsShown, protected: ProtectedPaths) -> GitFacts:
    """Return the facts about the project's repository with what its `git status` depends on."""
    repository = git.repository
    above = _files_above(project, repository.top, protected)
    excludes = _patterns_in([_users_ignore_file(home), f"{repository.common}/info/exclude"], protected)
    status = GitStatus(excludes=excludes, files_above=above)
    return replace(git, status=_ask_git(git, repository.top, status, is_shown, project=project))


def submodule_with_status(git: GitFacts, top: str, is_shown: IsShown) -> GitFacts:
    """The same for a submodule of the repository at `top`. A dirty submodule makes that dirty too."""
    named = dict(git.settings).get("core.worktree")
    if named is None or "\0" in named:
        return git
    working_tree = os.path.realpath(os.path.join(git.repository.own, named))
    if not is_within(working_tree, top) or not is_shown(working_tree):
        return git
    return replace(git, status=_ask_git(git, working_tree, GitStatus(), is_shown, project=working_tree))


def _files_above(project: str, top: str, protected: ProtectedPaths) -> tuple[str, ...]:
    """Return the files above the project that tell git what to ignore in it, and how to compare it."""
    found = []
    for folder in Path(project).parents:
        for name in _FILES_ABOVE:
            path = str(folder / name)
            if is_within(path, top) and _may_show(path, protected):
                found.append(path)
    return tuple(found)


def _users_ignore_file(home: str) -> str:
    """Return the file of what the user has git ignore everywhere. A checkout's settings have no say in this."""
    config_home = os.environ.get("XDG_CONFIG_HOME") or f"{home}/.config"
    path = f"{config_home}/git/ignore"
    for config in (f"{config_home}/git/config", f"{home}/.gitconfig"):
        path = dict(_readable_settings(config)).get("core.excludesfile", path)
    if path.startswith("~/"):
        path = home + path[1:]
    return os.path.realpath(path) if path.startswith("/") else os.devnull


def _readable_settings(config: str) -> Settings:
    try:
        if os.path.isfile(config) and b"excludesfile" in Path(config).read_bytes().lower():
            return read_settings(os.path.realpath(config))
    except (OSError, StorageError):
        return []
    return []


def _patterns_in(files: Iterable[str], protected: ProtectedPaths) -> bytes:
    patterns = b""
    for path in files:
        if _may_show(path, protected):
            patterns += Path(path).read_bytes() + b"\n"
    return patterns


def _may_show(path: str, protected: ProtectedPaths) -> bool:
    if not is_plain_file(path) or not os.access(path, os.R_OK) or os.path.getsize(path) > _LARGEST_PATTERN_FILE:
        return False
    return protected.protection_of(path) in (None, "git") and not protected.is_denied(path)


def _ask_git(git: GitFacts, top: str, status: GitStatus, is_shown: IsShown, *, project: str) -> GitStatus:
    """Return `status` with what git finds in the real working tree at `top`, or as it is if git cannot tell."""
    if git.index is None:
        return status
    try:
        with tempfile.TemporaryDirectory(prefix="safeinstall-git-") as folder:
            private = _PrivateGit(git, top, folder, status.excludes)
            index = private.index_without(lambda name: not is_shown(f"{top}/{name}"))
            has_untracked = top != project and not all(is_shown(f"{top}/{name}") for name in private.untracked())
    except (OSError, subprocess.SubprocessError):
        return status
    return replace(status, index=index, hides_untracked_files=has_untracked)


class _PrivateGit:
    """Runs git on the real working tree, from a git folder of our own. So it obeys nothing of the checkout's."""

    def __init__(self, git: GitFacts, top: str, folder: str, excludes: bytes) -> None:
        assert git.index
        self._top = top
        self._folder = Path(folder)
        self._variables = {
            **system_env(),
            "GIT_DIR": folder,
            "GIT_WORK_TREE": top,
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_ALLOW_PROTOCOL": "",
        }
        for name in ("info", "objects", "refs"):
            (self._folder / name).mkdir()
        objects = f"{git.repository.common}/objects"
        if is_plain_folder(objects):
            self._variables["GIT_OBJECT_DIRECTORY"] = objects  # A sparse index cannot be read without them.
        settings = [(key, value) for key, value in git.settings if key in _FORMAT_SETTINGS]
        (self._folder / "config").write_bytes(render_settings(settings))
        (self._folder / "HEAD").write_text("ref: refs/heads/none\n")
        (self._folder / "info/exclude").write_bytes(excludes)
        copy_file(git.index, f"{folder}/index")

    def index_without(self, is_left_out: Callable[[str], bool]) -> bytes | None:
        """Return an index in which git does not look at those files, if they are unchanged. None if there are none."""
        left_out = {name for name in self._run("ls-files", "-z") if is_left_out(name)}
        if not left_out:
            return None
        # These options keep git from starting another git in a submodule, which would obey that one's settings.
        self._run("update-index", "-q", "--ignore-submodules", "--unmerged", "--refresh")
        changed = self._run("diff-files", "-z", "--name-only", "--ignore-submodules=dirty")
        unchanged = sorted(left_out.difference(changed))
        # Each mark is dropped in some case: one by `--really-refresh`, and the other in a sparse checkout.
        for mark in ("--assume-unchanged", "--skip-worktree"):
            self._run("update-index", "-z", mark, "--stdin", names=unchanged)
        return (self._folder / "index").read_bytes()

    def untracked(self) -> list[str]:
        """Return the files and folders that are neither tracked nor ignored."""
        names = self._run("ls-files", "-z", "--others", "--exclude-standard", "--directory", "--no-empty-directory")
        return [name.removesuffix("/") for name in names]

    def _run(self, *args: str, names: Iterable[str] = ()) -> list[str]:
        done = subprocess.run(
            ["git", *args],
            input=b"".join(os.fsencode(name) + b"\0" for name in names),
            env=self._variables,
            cwd=self._top,
            capture_output=True,
            timeout=_MOST_SECONDS,
            check=True,
        )
        return [name for name in os.fsdecode(done.stdout).split("\0") if name]
