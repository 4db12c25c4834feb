"""The hooks of simple-git-hooks: a fixed beginning, and then a command from the user's settings."""

import os
import re
from collections.abc import Iterator

from safeinstall.core.delivery.guarded import delivery_lists
from safeinstall.core.delivery.hooks.text import text_of
from safeinstall.core.delivery.routes import Arrival
from safeinstall.core.manifest import MANIFEST, read_json, table
from safeinstall.core.script import HookInstaller
from safeinstall.core.tree import is_folder

_NAME = "simple-git-hooks"
_SHEBANG = "#!/bin/sh\n"
_SKIP = """
if [ "$SKIP_SIMPLE_GIT_HOOKS" = "1" ]; then
    echo "[INFO] SKIP_SIMPLE_GIT_HOOKS is set to 1, skipping hook."
    exit 0
fi

"""
_LOAD = """if [ -f "$SIMPLE_GIT_HOOKS_RC" ]; then
    . "$SIMPLE_GIT_HOOKS_RC"
fi

"""
_BEGINNINGS = (_SHEBANG, _SHEBANG + _SKIP, _SHEBANG + _SKIP + _LOAD)  # Oldest first.


def further_paths(installer: HookInstaller) -> Iterator[str]:
    """Yield the `.git` that some releases make for hooks beside a manifest in a subfolder. Git does not look there."""
    git = f"{installer.folder.partition('/node_modules/')[0]}/.git"
    if not os.path.lexists(git) or (is_folder(git) and os.listdir(git) == ["hooks"]):
        yield git  # Not just `hooks` in it: others would take the folder around that for the repository's.


def makes(arrival: Arrival, folder: str) -> bool:
    """Whether simple-git-hooks makes this change, given the settings that the user has in `folder`."""
    if not delivery_lists().git_hooks.has_file(arrival.real):
        return False
    commands = list(_commands_for(os.path.basename(arrival.real), folder))
    if arrival.staged is None:  # It removes a hook that the settings no longer have.
        old_text = text_of(arrival.real) or ""
        return not commands and old_text.startswith(_SHEBANG + _SKIP)
    possible_texts = []
    for command in commands:
        possible_texts += [beginning + command for beginning in _BEGINNINGS]
    return text_of(arrival.staged) in possible_texts


def _commands_for(hook: str, folder: str) -> Iterator[str]:
    """Yield the hook's command from each file of settings. In JavaScript, only a plain string counts."""
    tables = [table(read_json(f"{folder}/{MANIFEST}"), _NAME)]
    plain_string = re.compile(rf"""^[^/*\n]*["']{hook}["']\s*:\s*(["'`])([^\\\n]*?)\1\s*(?:[,}}]|$)""", re.MULTILINE)
    for stem in (f"{folder}/.{_NAME}", f"{folder}/{_NAME}"):
        tables.append(read_json(f"{stem}.json"))
        for ending in ("js", "cjs", "mjs"):
            for match in plain_string.finditer(text_of(f"{stem}.{ending}") or ""):
                yield match[2]
    for settings in tables:
        if isinstance(settings.get(hook), str):
            yield settings[hook]
