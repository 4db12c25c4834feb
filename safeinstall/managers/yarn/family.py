"""Yarn as a `ManagerFamily`."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from safeinstall.core.manifest import MANIFEST, read_json
from safeinstall.errors import ManagerError
from safeinstall.managers.stubbed.local_packages import (
    find_workspaces,
    folders_from,
    nearest_with,
    workspace_patterns,
)
from safeinstall.managers.stubbed.release import (
    ManagerProgram,
    ManagerRelease,
    no_release,
    pinned_release,
    release_for,
    unsupported_release,
    users_release,
)
from safeinstall.managers.stubbed.routing import CommandContext, Routed
from safeinstall.managers.yarn import commands
from safeinstall.managers.yarn.commands import OPTIONS
from safeinstall.managers.yarn.rc_files import BERRY_RC, chosen_release, plugins_in, rc_files

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence

    from safeinstall.core.identity.manager_code import ManagerCode
    from safeinstall.managers.npm.locate import Npm
    from safeinstall.managers.stubbed.dialect import Dialect

_BERRY_PACKAGE = "@yarnpkg/cli-dist"
_VERSION_IN_NAME = re.compile(r"yarn-(\d{1,9}\.\d{1,9}\.\d{1,9}(?:-rc\.\d+)?)\.c?js", re.ASCII)


class Yarn:
    name = "yarn"

    def context_for(
        self, args: Sequence[str], env: Mapping[str, str], cwd: str, npm: Callable[[], Npm]
    ) -> CommandContext:
        index = OPTIONS.next_word(args)
        is_own = index is None or args[index] in ("install", "add", "remove", "upgrade")  # Or else they are a script's.
        start = os.path.realpath(os.path.join(cwd, OPTIONS.value(args if is_own else args[:index], "--cwd") or "."))
        root = _root_of(start)
        users = users_release(self.name, ("yarn", _BERRY_PACKAGE), env, root)
        pinned = pinned_release(self.name, root)
        committed = _committed_release(start)
        if committed and (pinned is None or pinned.version != committed.version):
            pinned = committed
        if pinned is None and chosen_release(start):
            users = None  # That copy would run, and it does not say which version it is.
        return CommandContext(env, cwd, start, root, release_for(pinned, users, env), npm)

    def route(self, argv: Sequence[str], context: CommandContext) -> Routed:
        routed = commands.route(argv[1:], context)
        if routed.kind != "look":
            return routed
        # Yarn must not choose a copy of itself that `code_in` has not seen.
        chosen = chosen_release(context.start)
        return replace(routed, variables={"YARN_IGNORE_PATH": "1"}, entry=chosen[0] if chosen else None)

    def program(self, context: CommandContext) -> ManagerProgram:
        release = context.release
        if release is None:
            raise no_release(self.name, context.env, context.root)
        if release.numbers[:2] != (1, 22) and release.major != 4:
            raise unsupported_release(release, "1.22 and 4")
        return _official(release, context)

    def code_in(self, context: CommandContext, args: Sequence[str]) -> tuple[ManagerCode, ...]:
        from safeinstall.core.identity.manager_code import code_of_files

        paths = []
        custom = _custom_release(context)
        if custom:
            paths.append(custom)
        if custom or context.release is None or context.release.major > 1:
            for file in (*rc_files(BERRY_RC, context.start), *rc_files(BERRY_RC, context.cwd)):
                paths += plugins_in(file) if file.is_projects else ()
        for path in paths:
            if "\0" in path or not os.path.isfile(path):
                raise ManagerError(f"Yarn's settings name {path}, which is not there.", "Commit it, or take it out.")
        return tuple(code_of_files(context.root, dict.fromkeys(paths)))

    def dialect(self, context: CommandContext, routed: Routed, *, is_trusted: bool) -> Dialect:
        from safeinstall.managers.yarn.berry import BerryDialect
        from safeinstall.managers.yarn.classic import ClassicDialect

        kind = BerryDialect if context.release and context.release.major > 1 else ClassicDialect
        return kind(
            context, routed, lambda: self.program(context), lambda: _custom_release(context), is_trusted=is_trusted
        )


def _root_of(start: str) -> str:
    """Return the nearest package, or the outermost that has it among its workspaces."""
    root = nearest_with(start, MANIFEST) or start
    for above in list(folders_from(root))[1:]:
        patterns = workspace_patterns(read_json(f"{above}/{MANIFEST}"))
        if patterns and root in map(os.path.realpath, find_workspaces(above, patterns)):
            root = above
    return root


def _committed_release(start: str) -> ManagerRelease | None:
    """Return the release that a committed copy of Yarn is named after. `_custom_release` checks that."""
    chosen = chosen_release(start)
    named = _VERSION_IN_NAME.fullmatch(os.path.basename(chosen[0])) if chosen else None
    return ManagerRelease("yarn", named[1]) if named else None


def _official(release: ManagerRelease, context: CommandContext) -> ManagerProgram:
    from safeinstall.managers.stubbed.fetching import Shipping, obtain

    if release.major == 1:
        return obtain(release, Shipping("yarn", ("bin/yarn.js",)), context.npm)
    return obtain(release, Shipping(_BERRY_PACKAGE, ("bin/yarn.js", "yarn.js"), pin_is_of_entry=True), context.npm)


def _custom_release(context: CommandContext) -> str | None:
    """Return the project's own copy of Yarn, unless it is, byte for byte, the official release."""
    chosen = chosen_release(context.start)
    if chosen is None or not chosen[1].is_projects:
        return None
    path = chosen[0]
    if context.release is None or "\0" in path or not os.path.isfile(path):
        return path
    program = _official(context.release, context)
    official = Path(program.folder, "lib/cli.js") if context.release.major == 1 else Path(program.file)
    return None if official.is_file() and official.read_bytes() == Path(path).read_bytes() else path
