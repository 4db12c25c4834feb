"""What one install has in common under Yarn 1 and under Berry."""

import os
import re
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from safeinstall.core.manifest import MANIFEST, read_json, table
from safeinstall.files import is_within
from safeinstall.managers.interface import Ended
from safeinstall.managers.npm.invocation import Invocation
from safeinstall.managers.stubbed.dialect import OnHost
from safeinstall.managers.stubbed.documents import texts_in
from safeinstall.managers.stubbed.local_packages import find_workspaces, workspace_patterns
from safeinstall.managers.stubbed.npmrc import Npmrc
from safeinstall.managers.stubbed.release import ManagerProgram
from safeinstall.managers.stubbed.routing import CommandContext, Routed
from safeinstall.managers.yarn.commands import OPTIONS


class YarnDialect:
    """The base of two `Dialect`s. `custom_release` returns the project's own copy of Yarn, if that is not official."""

    npmrc: Npmrc

    def __init__(
        self,
        context: CommandContext,
        routed: Routed,
        program: Callable[[], ManagerProgram],
        custom_release: Callable[[], str | None],
        *,
        is_trusted: bool,
    ) -> None:
        self.context = context
        self.routed = routed
        self.is_trusted = is_trusted
        self.root = context.root
        self.args = OPTIONS.without(routed.args, ["--cwd"])  # It starts there.
        self._program = program
        self._custom_release = custom_release
        self.read_settings()

    def read_settings(self) -> None:
        """Set `npmrc`."""
        raise NotImplementedError

    @property
    def npm(self) -> Invocation:
        return self.npmrc.npm

    @property
    def is_silent(self) -> bool:
        return OPTIONS.is_on(self.args, "-s", "--silent")

    @cached_property
    def custom_release(self) -> str | None:
        path = self._custom_release()
        return path if path and is_within(path, self.root) else None

    def default_registry(self, file: str, pattern: bytes) -> str:
        """Return Yarn's own default, which one of its files has where the pattern says, or else npm's."""
        path = Path(self._program().folder, file or self._program().entry)
        found = re.search(pattern, path.read_bytes()) if path.is_file() else None
        return found[1].decode() if found else self.npm.config.default_registry

    def in_project(self, *paths: str | None) -> tuple[str, ...]:
        """Return those of the paths that lie in the project, relative to it."""
        return tuple(os.path.relpath(path, self.root) for path in paths if path and is_within(path, self.root))

    def workspaces(self) -> list[str]:
        """A workspace may have workspaces of its own."""
        folders = [self.root]
        for folder in folders:
            found = find_workspaces(folder, workspace_patterns(read_json(f"{folder}/{MANIFEST}")))
            folders += [each for each in found if is_within(each, self.root) and each not in folders]
        return folders[1:]

    def further_specs(self) -> list[str]:
        return list(texts_in(table(read_json(f"{self.root}/{MANIFEST}"), "resolutions")))

    def added_specs(self) -> list[str]:
        return OPTIONS.words(self.args)[1:] if self.routed.command in ("add", "up", "upgrade") else []

    def has_installed_despite_failing(self, ended: Ended, on_host: OnHost) -> bool:
        return False
