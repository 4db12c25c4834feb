"""The git repository around a project, and how much of it scripts get to see."""

import os
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from safeinstall.core.redactor import MASK
from safeinstall.core.secret_values import address_secrets
from safeinstall.core.tree import is_plain_file, is_plain_folder, is_plain_path, system_env
from safeinstall.errors import StorageError
from safeinstall.files import is_within

# Settings that say what kind of repository this is. Others may hold a login, or name a program to run.
_SHOWN = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|autocrlf|eol|hookspath"
    r"|sparsecheckout\w*|worktree)|extensions\.\w+|branch\..+\.(remote|merge)|remote\..+\.(url|fetch)"
    r"|submodule\..+\.(url|active)|user\.(name|email)"
)
# The parts of a URL that may hold a login.
_LOGIN = re.compile(
    r"(?:(?<=http://)|(?<=https://))[^/]*@"  # A web address's user, which is often a token.
    r"|(?<=://)[^/@]*:[^/]*@"  # A user with a password.
    r"|\?.*",  # A query.
    re.IGNORECASE | re.DOTALL,
)
_LOGIN_KEY = re.compile(r"\.(extraheader|cookiefile|sslkey)$|^credential\.|token|passw|secret")
_SPELLINGS = {"core.hookspath": "core.hooksPath"}  # git lists keys in lower case, and writes them as given.
_NO_SUCH_KEY = 5  # git's exit code.
_LONGEST_POINTER = 8192

# Each key with its value, in the file's order. A key may come more than once.
Settings = list[tuple[str, str]]


@dataclass(frozen=True)
class Repository:
    """Where the parts of one git repository really are."""

    top: str  # The folder that holds `.git`.
    own: str  # This worktree's git folder.
    common: str  # The one with the config, hooks and objects. They differ in a linked worktree.

    @property
    def config(self) -> str:
        """The path of the configuration file."""
        return f"{self.common}/config"

    def submodules(self) -> Iterator["Repository"]:
        """Yield the git folder of each submodule that has been initialised, nested ones too."""
        if not is_plain_folder(f"{self.own}/modules"):
            return
        for folder, subfolders, files in os.walk(f"{self.own}/modules"):
            is_git_folder = "HEAD" in files and "objects" in subfolders
            if not is_git_folder or not is_plain_path(folder):
                continue
            # In a git folder, only `modules` can hold further ones, so the walk leaves the rest out.
            subfolders[:] = {"modules"}.intersection(subfolders)
            yield Repository(folder, folder, folder)


def harmless_settings(settings: Settings) -> Settings:
    """Return only those that say what kind of repository this is, with no login in their URLs."""
    return [(key, _without_login(value)) for key, value in settings if _SHOWN.fullmatch(key)]


def holds_login(settings: Settings) -> bool:
    """Whether any of them looks like a credential."""
    for key, value in settings:
        if _LOGIN_KEY.search(key):
            return True
        if _has_login_in_url(key) or _has_login_in_url(value):
            return True
    return False


def _has_login_in_url(text: str) -> bool:
    return _without_login(text) != text


def _without_login(text: str) -> str:
    if "://" not in text:
        return text
    text = _LOGIN.sub("", text)
    for token in address_secrets(text):  # Some services take one as a part of the path.
        text = text.replace(token, MASK)
    return text


def find_repository(project: str) -> Repository | None:
    """Return the nearest repository that holds `project`, or None if there is none or it cannot be read.

    An archive can ship a `.git` that names any of the user's repositories. That is no repository of the project's.
    """
    repository = repository_git_uses(project)
    try:
        return repository if repository and _belongs_together(repository) else None
    except (OSError, ValueError):
        return None


def repository_git_uses(folder: str) -> Repository | None:
    """Return the repository that git would work on in `folder`, whoever's it is. Guard it, but show none of it."""
    for top in (Path(folder), *Path(folder).parents):
        try:
            own = _own_git_folder(top)
            if not (own / "HEAD").is_file():
                continue
            common = _common_git_folder(own)
            if (common / "objects").is_dir():
                return Repository(str(top), os.path.realpath(own), os.path.realpath(common))
        except (OSError, ValueError):
            return None
    return None


def _own_git_folder(top: Path) -> Path:
    """Return `.git`, or the folder that it names if it is a file, as in a submodule or a linked worktree."""
    dot_git = top / ".git"
    if not dot_git.is_file():
        return dot_git
    return top / _read_pointer(dot_git).removeprefix("gitdir:").strip()


def _common_git_folder(own: Path) -> Path:
    """Return the git folder that all worktrees of a repository share."""
    pointer = own / "commondir"
    if not pointer.is_file():
        return own
    return own / _read_pointer(pointer)


def _read_pointer(path: Path) -> str:
    with path.open("rb") as file:
        return os.fsdecode(file.read(_LONGEST_POINTER)).strip()


def _belongs_together(repository: Repository) -> bool:
    """Whether the git folders are this working tree's: they lie in it, or they point back at it."""
    top, own, common = repository.top, repository.own, repository.common
    if own != common:
        return os.path.dirname(own) == f"{common}/worktrees" and _worktree_named_by(own) == top
    if own == os.path.join(top, ".git"):
        return True
    is_below_top = own != top and is_within(own, top)
    if is_below_top and ".git" not in Path(own).relative_to(top).parts:  # That would be a nested repository's.
        return True
    settings = dict(read_settings(repository.config) + read_settings(f"{own}/config.worktree"))
    named = settings.get("core.worktree")  # A submodule's git folder has this.
    return named is not None and os.path.realpath(os.path.join(own, named)) == top


def _worktree_named_by(own: str) -> str | None:
    """Return the folder that a linked worktree's git folder was made for."""
    pointer = f"{own}/gitdir"
    if not is_plain_file(pointer):
        return None
    dot_git = os.path.join(own, _read_pointer(Path(pointer)))
    return os.path.realpath(os.path.dirname(dot_git))


def render_settings(settings: Settings) -> bytes:
    """Return the content of a configuration file that holds `settings`."""
    sections = [_render_setting(key, value) for key, value in settings]
    return os.fsencode("".join(sections))


def _render_setting(key: str, value: str) -> str:
    """Return one setting under a heading of its own. A key is `section.name` or `section.subsection.name`."""
    heading, _, rest = key.partition(".")
    subsection, _, name = rest.rpartition(".")
    if subsection:
        heading += f" {_quote(subsection)}"
    return f"[{heading}]\n\t{name} = {_quote(value)}\n"


def _quote(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'"{escaped}"'


def read_settings(path: str) -> Settings:
    """Return the settings in one configuration file, without those of files that it includes.

    A link has none, since it may lead to any file.
    """
    if os.path.islink(path) or not os.path.isfile(path):
        return []
    try:
        listing = _git_config(path, "--null", "--list")
    except FileNotFoundError:  # Without git, no script can ask about the repository either.
        return []
    settings = []
    for item in listing.split(b"\0"):
        if not item:
            continue
        key, newline, value = os.fsdecode(item).partition("\n")
        if not newline:
            value = "true"  # That is what a key with no value means.
        settings.append((key, value))
    return settings


def differences(before: Settings, after: Settings) -> dict[str, list[str]]:
    """Return the keys that were changed, each with the values that it has in `after`. A removed key has none."""
    old_values = _values_by_key(before)
    new_values = _values_by_key(after)
    changed = {}
    for key, values in new_values.items():
        if values != old_values.get(key):
            changed[key] = values
    for key in old_values:
        if key not in new_values:
            changed[key] = []
    return changed


def _values_by_key(settings: Settings) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for key, value in settings:
        values.setdefault(key, []).append(value)
    return values


def apply_settings(path: str, changed: dict[str, list[str]]) -> None:
    """Make the changes that `differences` found in the configuration file at `path`."""
    if os.path.islink(path):
        raise StorageError(
            "A script changed git's settings, but .git/config is a link, which git would write through.",
            "Replace the link with a file.",
        )
    for name, values in changed.items():
        key = _SPELLINGS.get(name, name)
        if not values:
            _git_config(path, "--unset-all", "--", key, harmless_exit=_NO_SUCH_KEY)
            continue
        _git_config(path, "--replace-all", "--", key, values[0])
        for value in values[1:]:
            _git_config(path, "--add", "--", key, value)


def _git_config(path: str, *args: str, harmless_exit: int | None = None) -> bytes:
    """Run `git config` on that one file, and return its output."""
    argv = ["git", "config", "--no-includes", "--file", path, *args]
    done = subprocess.run(argv, env=system_env(), cwd="/", stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if done.returncode not in (0, harmless_exit):
        reason = done.stderr.decode(errors="replace").strip()
        raise StorageError(f"git cannot use its configuration: {reason}.", "Check `git config --list` in the project.")
    return done.stdout
