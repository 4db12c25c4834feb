"""Where a command line is given, and what it does. Every command passes through here, so it is light to load."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from safeinstall.core.manifest import MANIFEST, read_json, table
from safeinstall.errors import ManagerError
from safeinstall.managers.stubbed.local_packages import nearest_with

if TYPE_CHECKING:
    from safeinstall.managers.npm.locate import Npm
    from safeinstall.managers.stubbed.release import ManagerRelease

BY_ITS_PATH = "If you trust all that it would install, start the real package manager by its path."
NAME_THEM = "Name the packages in a command that asks no questions."
USE_NPX = "Use `safeinstall npx NAME`, or `safeinstall npm create NAME`. Those are gated."
USE_NPM_GLOBAL = "Use `safeinstall npm install --global NAME`, which is gated."


@dataclass(frozen=True)
class CommandContext:
    """Where a command line is given, and with what."""

    env: Mapping[str, str]
    cwd: str
    start: str  # The folder that it works from, which an option may name.
    root: str
    release: ManagerRelease | None  # None if the project pins none, and the user's cannot be told.
    npm: Callable[[], Npm]

    @property
    def is_in_ci(self) -> bool:
        """Both managers then keep to the lockfile unasked."""
        return self.env.get("CI") not in (None, "", "false")


@dataclass(frozen=True)
class Routed:
    """What a command line does. A `script` runs the project's own code, and a `look` only the manager's."""

    kind: Literal["install", "script", "look"]
    args: tuple[str, ...]  # Those to give the manager.
    word: str | None = None  # An install's command as it was typed.
    command: str = ""  # Its full name.
    folder: str | None = None  # Where it is to start, if its words name a workspace.
    variables: Mapping[str, str] = field(default_factory=dict)  # To add, on the host.
    entry: str | None = None  # The project's own copy of the manager, to start there in place of the user's.


def has_script(word: str, folder: str) -> bool:
    """Whether the manifest at or above a folder has a script of this name."""
    package = nearest_with(folder, MANIFEST)
    return package is not None and word in table(read_json(f"{package}/{MANIFEST}"), "scripts")


def has_bin(word: str, context: CommandContext) -> bool:
    """Whether a dependency offers a program of this name."""
    folders = (nearest_with(context.start, MANIFEST), context.root)
    return "/" not in word and any(os.path.exists(f"{folder}/node_modules/.bin/{word}") for folder in folders if folder)


def cannot_gate(command: str, remedy: str) -> ManagerError:
    return ManagerError(f"`{command}` installs where safeinstall cannot gate it.", remedy)


def would_ask(command: str) -> ManagerError:
    return ManagerError(f"`{command}` would ask you questions, and has no terminal in the sandbox.", NAME_THEM)


def unknown_command(tool: str, word: str) -> ManagerError:
    return ManagerError(
        f"Unknown command `{tool} {word}`: safeinstall does not know whether it installs.",
        f"It is no script of this project either. For one of those, use `{tool} run {word}`.",
    )


def with_word(args: Sequence[str], index: int, word: str) -> tuple[str, ...]:
    """Return the arguments with `run` or the like put in, so that no version takes a script's name for its command."""
    return (*args[:index], word, *args[index:])
