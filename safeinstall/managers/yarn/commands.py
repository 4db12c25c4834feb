"""What each of Yarn's commands does, in Yarn 1 and in Berry."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from safeinstall.core.manifest import MANIFEST, read_json
from safeinstall.errors import ManagerError
from safeinstall.managers.stubbed.arguments import OptionTable
from safeinstall.managers.stubbed.local_packages import find_workspaces, workspace_patterns
from safeinstall.managers.stubbed.routing import (
    BY_ITS_PATH,
    NAME_THEM,
    USE_NPM_GLOBAL,
    USE_NPX,
    CommandContext,
    Routed,
    cannot_gate,
    has_bin,
    has_script,
    unknown_command,
    with_word,
    would_ask,
)

OPTIONS = OptionTable(
    tool="yarn",
    valued=(
        "--cwd", "--cache-folder", "--preferred-cache-folder", "--global-folder", "--link-folder", "--modules-folder",
        "--https-proxy", "--proxy", "--registry", "--mutex", "--network-concurrency", "--network-timeout", "--otp",
        "--use-yarnrc", "--mode", "--scope", "--pattern", "--strategy",
    ),
    switches=(
        "-s", "--silent", "--verbose", "--json", "--offline", "--prefer-offline", "--frozen-lockfile", "--immutable",
        "--pure-lockfile", "--non-interactive", "--ignore-engines", "--ignore-scripts", "--ignore-optional", "--force",
        "--check-files", "-W", "--ignore-workspace-root-check", "-v", "--version", "-h", "--help", "-T", "--top-level",
    ),
)  # fmt: skip

_FOREACH_VALUED = ("--from", "--include", "--exclude", "--jobs")


class _Commands(NamedTuple):
    installing: tuple[str, ...]
    running: tuple[str, ...]
    harmless: tuple[str, ...]
    refused: dict[str, str]


_CLASSIC = _Commands(
    installing=("install", "add", "remove", "upgrade"),
    running=("run", "exec", "node", "pack", "publish", "version"),
    harmless=(
        "access", "audit", "autoclean", "bin", "cache", "config", "generate-lock-entry", "help", "info", "init", "link",
        "list", "login", "logout", "outdated", "owner", "policies", "tag", "team", "unlink", "versions", "why",
    ),
    refused={
        "global": USE_NPM_GLOBAL,
        "create": USE_NPX,
        "dlx": USE_NPX,
        "upgrade-interactive": NAME_THEM,
        **dict.fromkeys(("check", "import", "licenses", "unplug", "set"), BY_ITS_PATH),  # Each fetches the tree.
    },
)  # fmt: skip
_BERRY = _Commands(
    installing=("install", "add", "remove", "up", "dedupe", "rebuild"),
    running=("run", "exec", "node", "pack", "npm", "constraints"),
    harmless=("bin", "cache", "config", "explain", "help", "info", "patch", "patch-commit", "plugin", "stage", "why"),
    refused={
        **dict.fromkeys(("dlx", "create"), USE_NPX),
        **dict.fromkeys(("upgrade-interactive", "search"), NAME_THEM),
        **dict.fromkeys(("link", "unlink"), "Use `yarn add NAME@portal:FOLDER` or `yarn remove NAME`."),
        "set": "Name the version in `packageManager`, in package.json.",
        **dict.fromkeys(("init", "unplug", "version"), BY_ITS_PATH),
    },
)
# The arguments with which a harmless command installs after all.
_INSTALLING_FORMS = {"pack": r"--install-if-needed\b", "plugin": r"sources\Z", "init": r"-\w*[2i]|--install\b"}


def route(args: Sequence[str], context: CommandContext) -> Routed:
    index = OPTIONS.next_word(args)
    if index is not None:
        return _route_word(args, index, context)
    if OPTIONS.is_on(args, "-v", "--version", "-h", "--help"):
        return Routed("look", tuple(arg for arg in args if arg in ("-v", "--version", "-h", "--help"))[:1])
    return Routed("install", ("install", *args), "install", "install")


def _route_word(args: Sequence[str], index: int, context: CommandContext) -> Routed:
    word, rest = args[index], args[index + 1 :]
    commands = _commands_of(context)
    if word == "workspace" and rest:
        return _in_workspace(args, index, context)
    if word == "workspaces":
        return _in_workspaces(args, index, context)
    if word in commands.installing:
        if OPTIONS.is_on(rest, "-h", "--help"):
            return Routed("look", (word, "--help"))
        if OPTIONS.is_on(rest, "-i", "--interactive"):
            raise would_ask(f"yarn {word}")
        return Routed("install", tuple(args), word, word)
    if word in commands.refused:
        raise cannot_gate(f"yarn {word}", commands.refused[word])
    for argument in args:
        if word in _INSTALLING_FORMS and re.match(_INSTALLING_FORMS[word], argument):
            raise cannot_gate(f"yarn {word} {argument}", BY_ITS_PATH)
    if word in commands.running and (word != "npm" or "publish" in rest):
        return Routed("script", tuple(args))
    if word in commands.running or word in commands.harmless:
        return Routed("look", tuple(args))
    # In Berry, a name with a colon is the script of whichever workspace has it.
    if has_script(word, context.start) or has_bin(word, context) or ":" in word:
        return Routed("script", with_word(args, index, "run"))
    raise unknown_command("yarn", word)


def _commands_of(context: CommandContext) -> _Commands:
    if context.release:
        return _CLASSIC if context.release.major == 1 else _BERRY
    # Of an unknown version, only what both agree on is harmless.
    harmless = tuple(set(_CLASSIC.harmless) & set(_BERRY.harmless))
    installing = (*_CLASSIC.installing, *_BERRY.installing)
    return _Commands(installing, ("run", "exec", "node", "pack"), harmless, _BERRY.refused | _CLASSIC.refused)


def workspace_named(name: str, root: str) -> str | None:
    for folder in (root, *find_workspaces(root, workspace_patterns(read_json(f"{root}/{MANIFEST}")))):
        if read_json(f"{folder}/{MANIFEST}").get("name") == name:
            return folder
    return None


def _in_workspace(args: Sequence[str], index: int, context: CommandContext) -> Routed:
    """Route `workspace NAME COMMAND...` as that command. An install is simply given in that workspace's folder."""
    name, inner = args[index + 1], args[index + 2 :]
    folder = workspace_named(name, context.root)
    if folder is None or not inner:
        cause = f"`yarn workspace {name}` names no command, or no workspace of {context.root}."
        raise ManagerError(cause, "See `yarn workspaces list`, or in Yarn 1 `yarn workspaces info`.")
    routed = route(inner, replace(context, start=folder))
    if routed.kind == "install":
        return replace(routed, args=(*routed.args, *args[:index]), folder=routed.folder or folder)
    return replace(routed, args=(*args[: index + 2], *routed.args))


def _in_workspaces(args: Sequence[str], index: int, context: CommandContext) -> Routed:
    second = args[index + 1] if index + 1 < len(args) else ""
    if second == "focus":
        return Routed("install", tuple(args), "workspaces", "focus")
    if OPTIONS.words(args[index + 1 :]) in (["list"], ["info"], []):
        return Routed("look", tuple(args))
    if second == "run":
        return Routed("script", tuple(args))
    if second != "foreach":
        raise unknown_command("yarn", f"workspaces {second}")

    inner = index + 2
    while inner < len(args) and args[inner].startswith("-"):
        is_short_jobs = not args[inner].startswith("--") and args[inner].endswith("j")
        inner += 2 if is_short_jobs or args[inner] in _FOREACH_VALUED else 1
    word = args[inner] if inner < len(args) else "help"
    if word not in (*_BERRY.installing, *_BERRY.running, *_BERRY.harmless, *_BERRY.refused, "workspace", "workspaces"):
        return Routed("script", with_word(args, inner, "run"))
    routed = route(args[inner:] or [word], context)
    if routed.kind == "install":
        raise cannot_gate(f"yarn workspaces foreach {word}", f"Use `yarn workspace NAME {word}` for each.")
    return replace(routed, args=tuple(args))
