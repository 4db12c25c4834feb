"""The throwaway `.git` that a script sees. Hook installers do nothing, and say nothing, if there is none."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from safeinstall.core.sandbox.spec import Mount
from safeinstall.core.stage.repository import Repository, apply_settings, differences, read_settings
from safeinstall.core.stage.tree import copy_file, digest, is_plain_path

_POINTERS = ("HEAD", "commondir", "gitdir")
_HISTORY = ("objects", "refs", "reftable", "packed-refs", "shallow")


class GitView:
    def __init__(self, repository: Repository, base: str) -> None:
        self._repository = repository
        self._base = base
        self._config = base + repository.config
        self._shown = f"{base}-git-config"  # The config as it was at the start, out of the script's reach.

    def build(self, config: bytes, pending: Mapping[str, list[str]], *, with_history: bool) -> Iterator[Mount]:
        """Only the project's own scripts get the history and the index, and read-only."""
        yield from self._copy(self._repository, with_history=with_history)
        Path(self._shown).write_bytes(config)
        apply_settings(self._shown, dict(pending))
        copy_file(self._shown, self._config)
        for submodule in self._repository.submodules() if with_history else ():
            yield from self._copy(submodule, with_history=True)
            Path(self._base + submodule.config).write_bytes(submodule.shown_config())

    def _copy(self, repository: Repository, *, with_history: bool) -> Iterator[Mount]:
        base = self._base
        for name in ("hooks", "info", "objects", "refs"):
            os.makedirs(f"{base}{repository.common}/{name}", exist_ok=True)
        os.makedirs(base + repository.own, exist_ok=True)
        names = [*_POINTERS, "index"] if with_history else _POINTERS
        files = {f"{repository.top}/.git", f"{repository.common}/HEAD", *(f"{repository.own}/{name}" for name in names)}
        for path in files:
            if os.path.isfile(path) and is_plain_path(path):
                os.makedirs(os.path.dirname(base + path), exist_ok=True)
                copy_file(path, base + path)
        for name in _HISTORY if with_history else ():
            if os.path.exists(path := f"{repository.common}/{name}"):
                yield Mount(Path(os.path.realpath(path)), path)

    def changed_settings(self) -> dict[str, list[str]]:
        """Only settings are ever carried over, so a config that was removed or made a link changes nothing."""
        if not (is_plain_path(self._config) and os.path.isfile(self._config)):
            return {}
        if digest(self._config) == digest(self._shown):
            return {}
        return differences(read_settings(self._shown), read_settings(self._config))
