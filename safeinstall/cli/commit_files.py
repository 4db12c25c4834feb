"""Reading files as one commit of the project's repository has them.

git runs on the host, in a clone that may be a stranger's, so it is given no way to start another program.
"""

import os
import re
import subprocess
from collections.abc import Collection
from functools import cache
from pathlib import Path
from typing import NamedTuple

from safeinstall.checkout import checkouts_around, without_programs_of
from safeinstall.core.repository import Repository
from safeinstall.core.tree import system_env
from safeinstall.errors import PolicyError
from safeinstall.policy.text import check_size, error_at

_FOLDER = "040000"
_LINK = "120000"
_SUBMODULE = "160000"
_MOST_LINKS = 40
_PATIENCE_SECONDS = 30  # The repository's settings can include a pipe, on which git would wait for ever.
# These come before the repository's own settings.
_OPTIONS = ("-c", "core.fsmonitor=false", "-c", "core.useReplaceRefs=false", "-c", "core.warnAmbiguousRefs=true")
_VARIABLES = {
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    # A partial clone fetches a missing object by itself, with whatever program its settings name.
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_ALLOW_PROTOCOL": "",  # The same for a git that is too old to know that variable.
}
_HOW_TO_FETCH = (
    "Check its name. A shallow clone has only the branch that was checked out: fetch another with "
    "`git fetch --depth=1 origin BRANCH:refs/remotes/origin/BRANCH`, and name it as origin/BRANCH."
)


class _TreeEntry(NamedTuple):
    mode: str
    object: str


class CommitFiles:
    """The files of the commit that `ref` names. Whatever keeps one from being read raises PolicyError."""

    def __init__(self, repository: Repository, ref: str) -> None:
        self._repository = repository
        self._ref = ref
        self._folders: dict[str, dict[str, _TreeEntry]] = {}
        self.commit = self._find_commit()

    def label(self, path: str) -> Path:
        """Return what a message calls the file at `path`, which starts at the top of the repository."""
        return Path(f"{self._ref}:{path}")

    def has(self, path: str) -> bool:
        return self._find(path) is not None

    def folders_with(self, names: Collection[str]) -> set[Path]:
        """Return each folder that has an entry with one of these names."""
        listing = self._read_object("", "ls-tree", "-r", "-z", "--full-tree", "--name-only", self.commit)
        folders = set()
        for path in os.fsdecode(listing).split("\0"):
            folder, _, name = path.rpartition("/")
            if name in names:
                folders.add(Path(folder))
        return folders

    def read(self, path: str, megabytes: int) -> bytes | None:
        """Return the file's content, or None if the commit certainly has nothing of that name."""
        entry = self._find(path)
        if entry is None:
            return None
        if entry.mode == _FOLDER:
            raise self._error(path, "this is not a file, or a link to one.")
        return self._content(entry, path, megabytes)

    def _find_commit(self) -> str:
        ref = self._ref
        if ref.startswith("-"):
            raise PolicyError(f"--policy-ref {ref!r} is not a git ref.", "Name a branch, a tag or a commit.")
        answer = self._git("rev-parse", "--verify", f"{ref}^{{commit}}")
        commit = answer.stdout.decode(errors="replace").strip()
        if answer.returncode or not re.fullmatch(r"[0-9a-f]{40,64}", commit):
            cause = f"--policy-ref {ref!r} names no commit in {self._repository.top}{_reason(answer)}."
            raise PolicyError(cause, _HOW_TO_FETCH)
        if answer.stderr:  # Of a tag and a branch with one name, git takes the tag, and only warns.
            cause = f"--policy-ref {ref!r} may not name the commit that you mean{_reason(answer)}."
            raise PolicyError(cause, "Give its full name, such as refs/remotes/origin/main, or the commit's hash.")
        return commit

    def _find(self, path: str) -> _TreeEntry | None:
        """Follow the path as a checkout of the commit would, links included."""
        trail = [_TreeEntry(_FOLDER, self.commit)]
        ahead = [(name, False) for name in path.split("/")]  # Each name, and whether a link gave it.
        links = 0
        while ahead:
            name, is_from_link = ahead.pop(0)
            if name in ("", "."):
                continue
            if name == "..":
                trail.pop()
                if not trail:
                    raise self._error(path, "a link leads out of the repository.")
                continue
            entry = self._entries_of(trail[-1], path).get(name)
            if entry is None:
                if is_from_link:
                    raise self._error(path, "a link leads to nothing.")
                return None
            if entry.mode == _SUBMODULE:
                raise self._error(path, "this lies in a submodule, whose files the commit does not hold.")
            if entry.mode != _LINK:
                trail.append(entry)
                continue
            links += 1
            target = os.fsdecode(self._content(entry, path, megabytes=1))
            if target.startswith("/") or links > _MOST_LINKS:
                raise self._error(path, "a link leads out of the repository, or round in a circle.")
            ahead = [(step, True) for step in target.split("/")] + ahead
        return trail[-1]

    def _entries_of(self, folder: _TreeEntry, path: str) -> dict[str, _TreeEntry]:
        """Return a folder's entries by name. A file has none."""
        if folder.mode != _FOLDER:
            return {}
        if folder.object not in self._folders:
            entries = {}
            # Each is `MODE TYPE OBJECT<tab>NAME`, ended by a zero byte.
            for line in self._read_object(path, "ls-tree", "-z", "--full-tree", folder.object).split(b"\0")[:-1]:
                facts, _, name = os.fsdecode(line).partition("\t")
                mode, _, object_name = facts.split(" ")
                entries[name] = _TreeEntry(mode, object_name)
            self._folders[folder.object] = entries
        return self._folders[folder.object]

    def _content(self, entry: _TreeEntry, path: str, megabytes: int) -> bytes:
        size = int(self._read_object(path, "cat-file", "-s", entry.object))
        check_size(self.label(path), size, megabytes)
        return self._read_object(path, "cat-file", "blob", entry.object)

    def _read_object(self, path: str, *args: str) -> bytes:
        answer = self._git(*args)
        if answer.returncode:
            remedy = f"A partial clone may lack it: fetch it with `git show {self.label(path)}`. Otherwise clone again."
            raise error_at(self.label(path), None, f"git cannot read it{_reason(answer)}.", remedy)
        return answer.stdout

    def _git(self, *args: str) -> subprocess.CompletedProcess[bytes]:
        repository = self._repository
        variables = without_programs_of(checkouts_around(repository.top), system_env()) | _VARIABLES
        try:
            return subprocess.run(
                ["git", "--no-pager", f"--git-dir={repository.own}", *_OPTIONS, *args],
                cwd="/",
                env=variables,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_PATIENCE_SECONDS,
                check=False,
            )
        except OSError as error:
            cause = f"--policy-ref needs git, which cannot be started: {error.strerror}."
            raise PolicyError(cause, "Install git, or leave the option out.") from None
        except subprocess.TimeoutExpired:
            cause = f"git did not answer within {_PATIENCE_SECONDS} seconds when asked for {self._ref!r}."
            raise PolicyError(cause, f"Check {repository.config}, or clone again.") from None

    def _error(self, path: str, cause: str) -> PolicyError:
        return error_at(self.label(path), None, cause, "Commit a plain file there, or name another ref.")


@cache
def files_at(repository: Repository, ref: str) -> CommitFiles:
    """Return the files at `ref`. It is looked up once, so that one run never mixes two commits."""
    return CommitFiles(repository, ref)


def _reason(answer: subprocess.CompletedProcess[bytes]) -> str:
    """Return git's last words, in brackets, to follow a sentence of ours."""
    lines = answer.stderr.decode(errors="replace").strip().splitlines()
    if not lines:
        return ""
    return f" (git: {lines[-1].removeprefix('fatal: ').rstrip('.')})"
