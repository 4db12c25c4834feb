"""What each of pnpm's commands does, in every version that we know."""

import os
import re
from collections.abc import Sequence

from safeinstall.core.manifest import MANIFEST, read_json, table
from safeinstall.managers.pnpm.workspace import WORKSPACE_FILE, dashed, workspaces_of
from safeinstall.managers.stubbed.arguments import OptionTable
from safeinstall.managers.stubbed.documents import read_table, read_text
from safeinstall.managers.stubbed.routing import (
    BY_ITS_PATH,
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
    tool="pnpm",
    valued=(
        "-C", "--dir", "--prefix", "-F", "--filter", "--filter-prod", "--store-dir", "--state-dir", "--cache-dir",
        "--registry", "--reporter", "--loglevel", "--workspace-concurrency", "--test-pattern", "--resume-from",
        "--changed-files-ignore-pattern", "--network-concurrency", "--child-concurrency", "--node-linker", "--cpu",
        "--os", "--libc", "--allow-build", "--save-catalog-name", "--depth", "--package-import-method", "--userconfig",
        "--npmrc-auth-file", "--https-proxy", "--http-proxy", "--lockfile-dir", "--modules-dir", "--virtual-store-dir",
        "--fetch-timeout", "--pnpmfile", "--global-pnpmfile", "--env-file", "--workspace-packages", "--pnpr-server",
    ),
    switches=(
        "-r", "--recursive", "-w", "--workspace-root", "-s", "--silent", "-g", "--global", "-y", "--yes", "--parallel",
        "--stream", "--sort", "--reverse", "--sequential", "--if-present", "--bail", "--color", "--aggregate-output",
        "--use-stderr", "--include-workspace-root", "--ignore-workspace", "--fail-if-no-match", "--offline",
        "--prefer-offline", "--frozen-lockfile", "--ignore-scripts", "--ignore-pnpmfile", "-P", "--prod", "-D", "--dev",
        "--report-summary", "--reporter-hide-prefix", "-c", "--shell-mode", "-v", "--version", "-h", "--help",
    ),
)  # fmt: skip
FOLDER_OPTIONS = ("-C", "--dir", "--prefix", "--config.dir")
FILTER_OPTIONS = ("-F", "--filter", "--filter-prod")

_INSTALLING = {
    "install": ("i",),
    "add": (),
    "update": ("up", "upgrade"),
    "remove": ("rm", "uninstall", "un", "uni"),
    "rebuild": ("rb",),
    "ci": ("clean-install", "ic", "install-clean"),
    "dedupe": (),
    "prune": (),
    "approve-builds": (),
}
_RUNNING = ("run", "run-script", "test", "t", "tst", "start", "stop", "restart", "exec", "pack", "publish", "version")
_HARMLESS = (
    "access", "adduser", "audit", "bin", "bugs", "c", "cache", "cat-file", "cat-index", "change", "clean", "completion",
    "config", "deprecate", "dist-tag", "dist-tags", "docs", "doctor", "find", "find-hash", "fund", "get", "help",
    "home", "ignored-builds", "info", "init", "issues", "la", "lane", "licences", "licenses", "list", "ll", "login",
    "logout", "ls", "outdated", "owner", "owners", "peers", "ping", "pkg", "prefix", "profile", "purge", "repo", "root",
    "s", "sbom", "se", "search", "set", "set-script", "show", "ss", "stage", "star", "stars", "store", "tasks", "team",
    "token", "undeprecate", "unpublish", "unstar", "v", "view", "whoami", "why",
)  # fmt: skip
# As the first word, pnpm 10 hands each of these to npm, with every flag, before it loads anything.
_NPMS_IN_10 = (
    "access", "adduser", "bugs", "deprecate", "dist-tag", "docs", "find", "home", "info", "issues", "login", "logout",
    "owner", "ping", "pkg", "prefix", "profile", "repo", "s", "se", "search", "set-script", "show", "star", "stars",
    "team", "token", "unpublish", "unstar", "v", "view", "whoami",
)  # fmt: skip
_PREFIXES = ("recursive", "multi", "m", "pm")
_EDIT_PATCHES = "Write the patch file and `patchedDependencies` yourself, then run `safeinstall pnpm install`."
_REFUSED = {
    **dict.fromkeys(("dlx", "create"), USE_NPX),
    **dict.fromkeys(("install-test", "it"), "Run `safeinstall pnpm install`, and then `pnpm test`."),
    **dict.fromkeys(("link", "ln", "unlink", "dislink"), "Use `pnpm add link:FOLDER` or `pnpm remove NAME`."),
    **dict.fromkeys(("patch", "patch-commit", "patch-remove", "edit"), _EDIT_PATCHES),
    **dict.fromkeys(("approve", "permissions"), "Use `safeinstall pnpm approve-builds NAME`."),
    **dict.fromkeys(("fetch", "pipeline"), "Use `safeinstall pnpm install --frozen-lockfile`."),
    **dict.fromkeys(("self-update", "with"), "Name the version in `packageManager`, in package.json."),
    **dict.fromkeys(("deploy", "import", "setup", "env", "runtime", "rt", "shim", "catalog", "pack-app"), BY_ITS_PATH),
}
_GIVE_WAY_TO_SCRIPTS = ("rebuild", "deploy", "setup", "clean", "purge", "tasks")  # From pnpm 11.
_NEWER_THAN_10 = ("approve", "permissions", "pipeline", "with", "runtime", "rt", "shim", "catalog", "pack-app")

_VERIFY_FLAG = "--config.verify-deps-before-run"
_VERIFY_SETTING = re.compile(r"^\W*verify-?deps-?before-?run\W+(\w+)", re.IGNORECASE | re.MULTILINE)
_INSTALL_NOTHING = ("false", "warn", "error")


def own_arguments(args: Sequence[str]) -> Sequence[str]:
    """Return those that are pnpm's. After a script's name they are the script's."""
    index = OPTIONS.next_word(args)
    if index is None:
        return args
    if args[index] in ("run", "run-script", "exec"):
        words = OPTIONS.words(args[index + 1 :])
        return args[: args.index(words[0], index + 1)] if words else args
    is_builtin = any(args[index] in (command, *aliases) for command, aliases in _INSTALLING.items())
    return args if is_builtin or args[index] in (*_HARMLESS, *_PREFIXES) else args[:index]


def route(argv: Sequence[str], context: CommandContext) -> Routed:
    tool, *args = argv
    if tool in ("pnpx", "pnx"):
        raise cannot_gate(tool, USE_NPX)
    index = OPTIONS.next_word(args)
    while index is not None and args[index] in _PREFIXES:
        index = OPTIONS.next_word(args, index + 1)
    if index is None:
        return _on_host(Routed("look", tuple(args)), context)
    word = args[index]
    if word in _RUNNING:
        return _on_host(Routed("script", tuple(args)), context)
    if "pm" not in args[:index] and _script_wins(word, context):
        return _on_host(Routed("script", with_word(args, index, "run")), context)
    for command, aliases in _INSTALLING.items():
        if word in (command, *aliases):
            return _install(args, index, command, context)
    if word in _REFUSED:
        raise cannot_gate(f"pnpm {word}", _REFUSED[word])
    if word in _HARMLESS:
        _refuse_installing_forms(word, args)
        return _on_host(Routed("look", tuple(args)), context)
    return _on_host(Routed("script", with_word(args, index, _runner_of(word, args[:index], context))), context)


def _script_wins(word: str, context: CommandContext) -> bool:
    """Whether the project has a script of this name that runs, though some pnpm has such a command."""
    major = context.release.major if context.release else None
    candidates = _NEWER_THAN_10 if major == 10 else _GIVE_WAY_TO_SCRIPTS
    return word in candidates and has_script(word, context.start)


def _install(args: Sequence[str], index: int, command: str, context: CommandContext) -> Routed:
    if OPTIONS.is_on(args, "-g", "--global", "--config.global"):
        raise cannot_gate(f"pnpm {command} --global", USE_NPM_GLOBAL)
    if OPTIONS.is_on(args, "-h", "--help"):
        return _on_host(Routed("look", ("help", command)), context)
    asks = OPTIONS.is_on(args, "-i", "--interactive")
    if command == "approve-builds":
        asks = not OPTIONS.words(args[index + 1 :]) and "--all" not in args
    if asks:
        raise would_ask(f"pnpm {command}")
    return Routed("install", tuple(args), args[index], command)


def _refuse_installing_forms(word: str, args: Sequence[str]) -> None:
    if word == "audit" and any(arg.startswith(("--fix", "--config.fix")) for arg in args):
        raise cannot_gate("pnpm audit --fix", "Use `safeinstall pnpm update NAME`, or write `overrides` yourself.")
    if word == "store" and "add" in args:
        raise cannot_gate("pnpm store add", "Use `safeinstall pnpm add NAME` in a project.")


def _runner_of(word: str, options: Sequence[str], context: CommandContext) -> str:
    """Return the command that runs the project's script or program of this name."""
    is_for_others = OPTIONS.is_on(options, "-r", "--recursive", "-w", "--workspace-root", *_PREFIXES, *FILTER_OPTIONS)
    if has_script(word, context.start):
        return "run"
    if is_for_others:
        workspace = read_table(f"{context.root}/{WORKSPACE_FILE}", shown_as=WORKSPACE_FILE)
        folders = [context.root, *workspaces_of(context.root, workspace)]
        if any(word in table(read_json(f"{folder}/{MANIFEST}"), "scripts") for folder in folders):
            return "run"
        if any(os.path.exists(f"{folder}/node_modules/.bin/{word}") for folder in folders):
            return "exec"
    if has_bin(word, context):
        return "exec"
    raise unknown_command("pnpm", word)


def _on_host(routed: Routed, context: CommandContext) -> Routed:
    """Keep pnpm from installing by itself when the tree looks stale, as it does before it runs a script."""
    own = [dashed(word) for word in own_arguments(routed.args)]  # pnpm takes a setting's name in either spelling.
    given = OPTIONS.value(own, _VERIFY_FLAG, _VERIFY_FLAG.replace("config.", ""))
    if given not in (None, *_INSTALL_NOTHING):
        raise cannot_gate(f"pnpm {_VERIFY_FLAG}={given}", "Run `safeinstall pnpm install` first.")
    value = given or _chosen_check(context)
    variables = {"pnpm_config_verify_deps_before_run": value}
    is_newer = context.release is not None and context.release.major > 10
    if routed.kind == "look":
        goes_to_npm = context.release and not is_newer and routed.args and routed.args[0] in _NPMS_IN_10
        flags = () if goes_to_npm else ("--config.ignore-pnpmfile=true",)  # However the project names one.
        return Routed("look", (*flags, *routed.args), variables=variables)
    if is_newer or given:
        return Routed(routed.kind, routed.args, variables=variables)
    # In pnpm 10 only a flag beats the project's file.
    return Routed(routed.kind, (f"{_VERIFY_FLAG}={value}", *routed.args), variables=variables)


def _chosen_check(context: CommandContext) -> str:
    """Return what the user or the project wants done about a stale tree, with a warning in place of an install.

    An error would be too much: pnpm finds some trees stale however often they are installed.
    """
    texts = [f"verify-deps-before-run={context.env.get('pnpm_config_verify_deps_before_run', '')}"]
    texts += [read_text(f"{context.root}/{name}", shown_as=name) or "" for name in (WORKSPACE_FILE, ".npmrc")]
    for text in texts:
        chosen = _VERIFY_SETTING.search(text)
        if chosen:
            return chosen[1] if chosen[1] in _INSTALL_NOTHING else "warn"
    return "false" if context.release and context.release.major <= 10 else "warn"
