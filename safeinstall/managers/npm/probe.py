"""Asking npm's own parser and config loader what a command line means."""

from __future__ import annotations

import json
import subprocess
from typing import TYPE_CHECKING, Any, NamedTuple

from safeinstall.errors import ManagerError
from safeinstall.managers.npm.locate import JS_DIR, Npm

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from safeinstall.managers.npm.invocation import Invocation

_UNWANTED_VARIABLES = ("NODE_OPTIONS", "NODE_EXTRA_CA_CERTS")  # They load code, or slow Node's start.


class ConfigError(ManagerError):
    """npm itself cannot make sense of its arguments or configuration."""


class OtherReader(NamedTuple):
    """How another package manager reads a project's .npmrc. Only the settings are then asked for."""

    harmless: tuple[str, ...]  # Its own keys that a project which is not trusted may set.
    fills_variables: bool


class Probe:
    """Starts js/probe.js at once and answers later, so that the caller can load its own modules meanwhile."""

    def __init__(
        self,
        npm: Npm,
        args: Sequence[str],
        *,
        cwd: str | None = None,
        npx_target: Mapping[str, Any] | None = None,
        distrust: bool = False,
        reading_for: OtherReader | None = None,
    ) -> None:
        self._npm = npm
        self._args = tuple(args)
        self._cwd = cwd
        self._npx_target = npx_target
        request: dict[str, object] = {
            "npm": npm.root,
            "args": self._args,
            "npxTarget": npx_target,
            "distrust": distrust,
        }
        request["readingFor"] = reading_for._asdict() if reading_for else None
        env = {name: value for name, value in npm.env.items() if name not in _UNWANTED_VARIABLES}
        try:
            self._process = subprocess.Popen(
                [npm.node, f"{JS_DIR}/probe.js"],
                env=env,
                cwd=cwd,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
            assert self._process.stdin
            with self._process.stdin as pipe:
                pipe.write(json.dumps(request).encode())
            self._process.stdin = None  # Or `communicate` would try to flush it.
        except OSError as error:
            raise ManagerError(
                f"Cannot start {npm.node}: {error.strerror}.", "Check your Node.js installation."
            ) from error

    def answer(self) -> Invocation:
        from safeinstall.managers.npm.invocation import Invocation

        try:
            version = self._npm.supported_version()
        finally:
            output, complaint = self._process.communicate()
        try:
            data = json.loads(output)
        except ValueError:
            raise ManagerError(
                f"npm {version} does not load under {self._npm.node} ({self._reason(complaint)}).",
                "Check that this Node.js suits this npm.",
            ) from None
        if "error" in data:
            raise ConfigError(
                f"npm rejects its arguments or configuration: {data['error']}", "Correct that and try again."
            )
        return Invocation.parse(
            data, npm=self._npm, version=version, args=self._args, cwd=self._cwd, npx_target=self._npx_target
        )

    def _reason(self, complaint: bytes) -> str:
        for line in complaint.decode(errors="replace").splitlines():
            if "Error" in line:
                return line.strip()
        return f"exit code {self._process.returncode}"
