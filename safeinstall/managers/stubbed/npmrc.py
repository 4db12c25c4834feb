"""The .npmrc files, which pnpm and Yarn 1 read too. npm's own loader reads them for us, on the host."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property

from safeinstall.core.gateway.service import PROXY_URL
from safeinstall.managers.npm import environment
from safeinstall.managers.npm.certificates import certificates_for_sandbox
from safeinstall.managers.npm.invocation import Invocation
from safeinstall.managers.npm.probe import OtherReader, Probe
from safeinstall.managers.npm.settings import setting_in
from safeinstall.managers.stubbed.routing import CommandContext

# These name a program, or a file or a host that the sandbox lacks.
_NOT_FOR_THE_SANDBOX = (
    "cache", "cafile", "git", "globalconfig", "http-proxy", "https-proxy", "local-address", "no-proxy", "node-gyp",
    "node-options", "noproxy", "prefix", "proxy", "script-shell", "shell", "userconfig",
)  # fmt: skip


class Npmrc:
    """Starts reading at once. `given` are settings from the manager's own files and flags, under npm's keys."""

    def __init__(
        self, context: CommandContext, given: Mapping[str, str], reader: OtherReader, *, is_trusted: bool
    ) -> None:
        self._context = context
        flags = ["--workspaces=false", *(f"--{key}={value}" for key, value in given.items())]
        self._probe = Probe(context.npm(), flags, cwd=context.root, distrust=not is_trusted, reading_for=reader)

    @cached_property
    def npm(self) -> Invocation:
        return replace(self._probe.answer(), args=(), root=self._context.root, cwd=self._context.cwd)

    def value(self, key: str) -> str | None:
        """Return a setting from a variable, or else from the files."""
        for name, value in self._context.env.items():
            if setting_in(name) == key.replace("-", "_"):
                return value
        line = self.npm.config.npmrc.get(key)
        return line.partition("=")[2].strip().strip('"') if line else None

    def for_sandbox(self, endpoints: Collection[str], own_keys: Collection[str], registry: str) -> bytes:
        """Return one file with the logins for these hosts, the harmless settings and the manager's `own_keys`."""
        config = self.npm.config
        kept = {key: line for key, line in config.npmrc.items() if key not in _NOT_FOR_THE_SANDBOX}
        in_force = {"registry": registry, **config.scoped}
        in_force |= certificates_for_sandbox(self.npm).settings
        in_force |= {"proxy": PROXY_URL, "https-proxy": PROXY_URL}
        for key, value in in_force.items():
            if value and "\n" not in f"{key}{value}":
                kept[key] = f"{key}={value}\n"
        own = [line for key, line in kept.items() if key in own_keys and key not in config.options]
        others = replace(config, npmrc={key: line for key, line in kept.items() if line not in own})
        return "".join([others.npmrc_for(endpoints), *own]).encode(errors="surrogateescape")

    def variables(self) -> dict[str, str]:
        """Return the user's variables that the manager gets."""
        variables = {}
        for name, value in environment.for_npm(self.npm.npm.env).items():
            key = (setting_in(name) or "").replace("_", "-")
            if key not in _NOT_FOR_THE_SANDBOX:
                variables[name] = value
        return variables
