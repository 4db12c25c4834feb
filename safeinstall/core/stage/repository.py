"""The git repository around a project, and how much of it scripts get to see."""

import os
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from safeinstall.core.stage.tree import is_plain_path, system_env
from safeinstall.errors import StorageError

# Settings that say what kind of repository this is. Others may hold a login, or name a program to run.
_SHOWN = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|autocrlf|eol|hookspath"
    r"|sparsecheckout\w*|worktree)|extensions\.\w+|branch\..+\.(remote|merge)|remote\..+\.(url|fetch)"
    r"|submodule\..+\.(url|active)|user\.(name|email)"
)
# In a URL: a password, a web address's user (often a token), or a query.
_LOGIN = re.compile(r"(?:(?<=http://)|(?<=https://))[^/]*@|(?<=://)[^/@]*:[^/]*@|\?.*", re.IGNORECASE | re.DOTALL)
_LOGIN_KEY = re.compile(r"\.(extraheader|cookiefile|sslkey)$|^credential\.|token|passw|secret")
_SPELLINGS = {"core.hookspath": "core.hooksPath"}  # git lists keys in lower case, and writes them as given.
_NO_SUCH_KEY = 5  # git's exit code.

Settings = list[tuple[str, str]]


@dataclass(frozen=True)
class Repository:
    top: str  # The folder that holds `.git`.
    own: str  # This worktree's git folder.
    common: str  # The one with the config, hooks and objects. They differ in a linked worktree.

    @property
    def config(self) -> str:
        return f"{self.common}/config"

    @cached_property
    def _settings(self) -> Settings:
        return read_settings(self.config)

    @property
    def has_login(self) -> bool:
        """Whether what scripts are not shown looks like a credential."""
        return any(
            _LOGIN_KEY.search(key) or _without_login(key) != key or _without_login(value) != value
            for key, value in self._settings
        )

    def submodules(self) -> Iterator["Repository"]:
        """The git folder of each that has been initialised, nested ones too."""
        for folder, names, files in os.walk(f"{self.own}/modules"):
            if "HEAD" in files and "objects" in names and is_plain_path(folder):
                names[:] = {"modules"}.intersection(names)
                yield Repository(folder, folder, folder)

    def shown_config(self) -> bytes:
        return render_settings([(key, _without_login(value)) for key, value in self._settings if _SHOWN.fullmatch(key)])

    def whole_config(self) -> bytes:
        return render_settings(self._settings)


def _without_login(text: str) -> str:
    return _LOGIN.sub("", text) if "://" in text else text


def find_repository(project: str) -> Repository | None:
    for top in (Path(project), *Path(project).parents):
        own = top / ".git"
        try:
            if own.is_file():
                own = top / own.read_text().removeprefix("gitdir:").strip()
            if not (own / "HEAD").is_file():
                continue
            pointer = own / "commondir"
            common = own / pointer.read_text().strip() if pointer.is_file() else own
        except (OSError, ValueError):
            return None
        if (common / "objects").is_dir():
            return Repository(str(top), os.path.realpath(own), os.path.realpath(common))
    return None


def render_settings(settings: Settings) -> bytes:
    return os.fsencode("".join(_render(key, value) for key, value in settings))


def _render(key: str, value: str) -> str:
    def quote(text: str) -> str:
        return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'

    section, _, rest = key.partition(".")
    subsection, _, name = rest.rpartition(".")
    return f"[{section}{' ' + quote(subsection) if subsection else ''}]\n\t{name} = {quote(value)}\n"


def _git_config(path: str, *args: str) -> bytes:
    argv = ["git", "config", "--no-includes", "--file", path, *args]
    done = subprocess.run(argv, env=system_env(), cwd="/", stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if done.returncode and not (done.returncode == _NO_SUCH_KEY and "--unset-all" in args):
        reason = done.stderr.decode(errors="replace").strip()
        raise StorageError(f"git cannot use its configuration: {reason}.", "Check `git config --list` in the project.")
    return done.stdout


def read_settings(path: str) -> Settings:
    if not os.path.isfile(path):
        return []
    try:
        listing = _git_config(path, "--null", "--list")
    except FileNotFoundError:  # Without git, no script can ask about the repository either.
        return []
    pairs = (os.fsdecode(item).partition("\n") for item in listing.split(b"\0") if item)
    return [(key, value if newline else "true") for key, newline, value in pairs]


def differences(before: Settings, after: Settings) -> dict[str, list[str]]:
    """The keys that were changed, with the values that each has now."""

    def values(settings: Settings, key: str) -> list[str]:
        return [value for name, value in settings if name == key]

    keys = dict.fromkeys(key for key, _ in (*after, *before))
    return {key: values(after, key) for key in keys if values(before, key) != values(after, key)}


def apply_settings(path: str, changed: dict[str, list[str]]) -> None:
    for name, values in changed.items():
        key = _SPELLINGS.get(name, name)
        _git_config(path, *(("--replace-all", "--", key, values[0]) if values else ("--unset-all", "--", key)))
        for value in values[1:]:
            _git_config(path, "--add", "--", key, value)
