"""The npm command lines behind `lock`, `review`, `inspect` and `verify`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from safeinstall.core.stage.record import Difference, Record
from safeinstall.managers.npm.allow_scripts import AllowScripts
from safeinstall.managers.npm.invocation import Invocation
from safeinstall.managers.npm.lockfile import LOCKFILES
from safeinstall.managers.npm.probe import Probe
from safeinstall.managers.npm.verify import Comparison

_QUIET = ("--no-audit", "--no-fund", "--global=false", "--dry-run=false", "--package-lock-only=false")
_EVERYTHING = ("--include=dev", "--include=optional", "--include=peer")
_SCRATCH_MANIFEST = '{"name": "scratch", "version": "1.0.0", "private": true}\n'


class NpmProject:
    """A `Project`. `command` is what npm makes of being run there with no arguments."""

    def __init__(self, command: Invocation) -> None:
        self.command = command

    @property
    def installation(self) -> str:
        return self.command.npm.root

    @property
    def headers(self) -> str | None:
        return self.command.settings["nodedir"] or None

    def has_lockfile(self) -> bool:
        return any(os.path.isfile(f"{self.command.root}/{name}") for name in LOCKFILES)

    def require_records(self) -> None:
        """Every install by npm leaves one."""

    def approvals(self) -> AllowScripts:
        return AllowScripts(self.command)

    def whole_install(self, *, ignore_approvals: bool) -> Invocation:
        # Not `ci`, since package.json may be ahead of the lockfile.
        flags = self._approving_all() if ignore_approvals else []
        return self._in_root("install", ["--ignore-scripts=false", *flags])

    def pristine_install(self, record: Record | None) -> Invocation:
        shaping = record.flags if record else ()
        return self._in_root("ci", ["--ignore-scripts", "--prefer-offline", *shaping])

    def lone_install(self, spec: str, scratch: Path, *, trust_project: bool) -> Invocation:
        around = self.command
        if not trust_project:
            around = Probe(around.npm, [], distrust=True).answer()
        (scratch / "package.json").write_text(_SCRATCH_MANIFEST)
        flags = [*_QUIET, *self._approving_all()]
        if Version(around.version).major >= 12:
            flags += ["--allow-git=root", "--allow-remote=root"]
        flags += ["--ignore-scripts=false", "--install-links", "--prefix", str(scratch)]
        alone = Probe(around.npm, ["install", *flags, "--", spec]).answer()
        # The registries and logins of the project around us apply, as they would to a real install.
        settings = {**alone.settings, "registry": around.settings["registry"]}
        return replace(alone, config=replace(around.config, settings=settings))

    def differences(self, pristine: str, record: Record) -> list[Difference]:
        root = self.command.root
        tops = []
        for folder in self.command.folders:
            if os.path.commonpath([folder, root]) == root:
                tops.append(os.path.relpath(f"{folder}/node_modules", root))
        return Comparison(root, pristine, tops, record).differences()

    def _in_root(self, command: str, flags: Sequence[str]) -> Invocation:
        return Probe(self.command.npm, [command, *_QUIET, *_EVERYTHING, *flags], cwd=self.command.root).answer()

    def _approving_all(self) -> list[str]:
        """Return the flag that has npm ask for every script, where it needs one."""
        return ["--dangerously-allow-all-scripts"] if self.command.knows_allow_scripts else []
