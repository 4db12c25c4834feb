"""pnpm as a `ManagerFamily`."""

from __future__ import annotations

import os
import re
import sysconfig
from typing import TYPE_CHECKING

from safeinstall.core.identity.manager_code import ManagerCode, code_of_files
from safeinstall.core.manifest import MANIFEST, read_json, table
from safeinstall.managers.pnpm import commands
from safeinstall.managers.pnpm.commands import FOLDER_OPTIONS, OPTIONS
from safeinstall.managers.pnpm.workspace import (
    WORKSPACE_FILE,
    code_of_config_dependencies,
    dashed,
    pnpmfiles,
)
from safeinstall.managers.stubbed.documents import read_table, read_text
from safeinstall.managers.stubbed.local_packages import nearest_with
from safeinstall.managers.stubbed.release import (
    no_release,
    pinned_release,
    release_for,
    unsupported_release,
    users_release,
)
from safeinstall.managers.stubbed.routing import CommandContext, Routed

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

    from safeinstall.managers.npm.locate import Npm
    from safeinstall.managers.stubbed.dialect import Dialect
    from safeinstall.managers.stubbed.release import ManagerProgram

_MAJORS = (10, 11, 12)
_OLDEST_12 = (12, 8)  # Earlier ones drop our pins without a word.
_PROCESSORS = {"x86_64": "x64", "aarch64": "arm64"}
_PNPMFILE_IN_NPMRC = re.compile(r"""^\s*["']?pnpmfile["']?(?:\[\])?\s*=\s*["']?([^"'\r\n]*)""", re.MULTILINE)


class Pnpm:
    name = "pnpm"

    def context_for(
        self, args: Sequence[str], env: Mapping[str, str], cwd: str, npm: Callable[[], Npm]
    ) -> CommandContext:
        own = commands.own_arguments(args)
        start = os.path.realpath(os.path.join(cwd, OPTIONS.value(own, *FOLDER_OPTIONS) or "."))
        workspace = None if OPTIONS.is_on(own, "--ignore-workspace") else nearest_with(start, WORKSPACE_FILE)
        root = workspace or nearest_with(start, MANIFEST) or start
        users = users_release(self.name, ("pnpm", "@pnpm/exe", _binary_package()), env, root)
        return CommandContext(env, cwd, start, root, release_for(pinned_release(self.name, root), users, env), npm)

    def route(self, argv: Sequence[str], context: CommandContext) -> Routed:
        return commands.route(argv, context)

    def program(self, context: CommandContext) -> ManagerProgram:
        from safeinstall.managers.stubbed.fetching import Shipping, obtain

        release = context.release
        if release is None:
            raise no_release(self.name, context.env, context.root)
        if release.major not in _MAJORS or (12,) <= release.numbers < _OLDEST_12:
            raise unsupported_release(release, "10, 11, and 12 from 12.8")
        if release.major < 12:
            return obtain(release, Shipping("pnpm", ("bin/pnpm.mjs", "bin/pnpm.cjs")), context.npm)
        binary = _binary_package()
        return obtain(release, Shipping("pnpm", ("pnpm", f"node_modules/{binary}/pnpm"), binary), context.npm)

    def code_in(self, context: CommandContext, args: Sequence[str]) -> tuple[ManagerCode, ...]:
        root = context.root
        settings = dict(table(read_json(f"{root}/{MANIFEST}"), "pnpm"))
        settings |= read_table(f"{root}/{WORKSPACE_FILE}", shown_as=WORKSPACE_FILE)
        by_key = {dashed(key): value for key, value in settings.items()}
        code = code_of_config_dependencies(root, table(by_key, "config-dependencies"))
        if not OPTIONS.is_on(args, "--ignore-pnpmfile", "--config.ignore-pnpmfile"):
            named = _PNPMFILE_IN_NPMRC.findall(read_text(f"{root}/.npmrc", shown_as=".npmrc") or "")
            named += [by_key.get("pnpmfile"), by_key.get("global-pnpmfile")]
            code += code_of_files(root, pnpmfiles(root, named))
        return tuple(code)

    def dialect(self, context: CommandContext, routed: Routed, *, is_trusted: bool) -> Dialect:
        from safeinstall.managers.pnpm.settings import PnpmSettings

        settings = PnpmSettings(context, routed.args, is_trusted=is_trusted)  # It starts npm, so it comes first.
        from safeinstall.managers.pnpm.dialect import PnpmDialect

        return PnpmDialect(context, routed, settings)


def _binary_package() -> str:
    """Return the package that has pnpm 12's program for this machine."""
    machine = os.uname().machine
    ending = "-musl" if "musl" in str(sysconfig.get_config_var("HOST_GNU_TYPE")) else ""
    return f"@pnpm/exe.linux-{_PROCESSORS.get(machine, machine)}{ending}"
