"""Rules about the programs that a script runs."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace

from safeinstall.policy.findings import Finding, grant_for
from safeinstall.policy.knowledge import knowledge, matches
from safeinstall.rules.facts import ScriptFacts
from safeinstall.rules.processes import Program
from safeinstall.trace.events import Event

NEEDS_VARIABLE = "If the script needs the real variable, grant it: `safeinstall allow . --env NAME`."
_INSTALLS = frozenset(
    {"install", "ci", "install-test", "install-ci-test", "update", "uninstall", "link", "dedupe", "prune"}
)
_ACCOUNT = frozenset({
    "access", "adduser", "deprecate", "dist-tag", "login", "org", "owner", "profile", "publish", "stage", "team",
    "token", "trust", "unpublish", "whoami",
})  # fmt: skip
_OTHER_INSTALLERS = ("yarn", "pnpm", "bun")
# Downloaders add this when they find a token, to get a higher rate limit. The attempt to connect still holds.
_GITHUB_LOGIN = re.compile(r"Authorization: (token|Bearer) ghp_\w+", re.IGNORECASE)


def names_of(event: Event) -> tuple[str, ...]:
    """A program goes by the name that was asked for and by the file that this leads to."""
    return (posixpath.basename(event.target), posixpath.basename(event.path), event.target, event.path)


def is_listed(scene: ScriptFacts, event: Event, patterns: Sequence[str]) -> bool:
    expanded = [scene.places.expand(each) if "/" in each else each for each in patterns]
    return bool(expanded) and any(matches(name, expanded) for name in names_of(event))


def is_ordinary(event: Event) -> bool:
    file = posixpath.basename(event.path)
    # On a system of one multi-call binary, only the name says which program it is.
    name = posixpath.basename(event.target) if file in ("busybox", "coreutils") else file
    return matches(name, knowledge().programs) or "/git-core/" in event.path or "/node-gyp" in event.path


def check_program(scene: ScriptFacts, event: Event, program: Program) -> Finding | None:
    if scene.has_decoy(" ".join(word for word in event.args if not _GITHUB_LOGIN.fullmatch(word))):
        leak = Finding("decoy-leak", "block", f"passed a made-up secret to {program.name}", subject="environment")
        return replace(leak, action="hold", remedy=NEEDS_VARIABLE) if scene.is_project else leak
    finding = _check_installer(scene, event, program) or _check_file(scene, event, program)
    if finding is None and program.script not in ("", event.path) and program.file == event.path:
        # Handing a program to a shell, or to the dynamic loader, is running it.
        return _check_file(scene, event._replace(path=program.script, target=program.script), program, directly=False)
    return finding


def _check_file(scene: ScriptFacts, event: Event, program: Program, *, directly: bool = True) -> Finding | None:
    known = knowledge()
    name = posixpath.basename(event.target or event.path)
    area = scene.area(event.path)
    if is_listed(scene, event, scene.deny.exec):
        return Finding("denied", "block", f"ran {name}, which the policy denies", subject=name)
    if is_listed(scene, event, scene.grants.exec) or area in ("own", "modules", "project"):
        return None
    if is_listed(scene, event, known.login_programs):
        return Finding("decoy-program", "block", f"ran {name}, which acts with your logins or rights", subject=name)
    if is_listed(scene, event, known.downloaders):
        unexplained, why = not (scene.grants.hosts or scene.grants.offline), "a network tool"
    else:
        # What is not installed did not run, and what was dropped has a rule of its own.
        loader = posixpath.basename(program.file)
        ran = event.result == "ok" and area == "system" and (directly or matches(loader, known.loaders))
        unexplained = ran and not (is_ordinary(event) or scene.is_npm(program) or scene.is_project)
        why = "which installs rarely need"
    finding = Finding("program", "hold", f"ran {name}, {why}", subject=name, grant=grant_for("exec", name))
    return finding if unexplained else None


def _check_installer(scene: ScriptFacts, event: Event, program: Program) -> Finding | None:
    if program.name in _OTHER_INSTALLERS:
        words = event.args[1:]
        if {"add", "install", "i"} & set(words[:3]) and {"global", "-g", "--global"} & set(words):
            return _global_install(program)
        return None
    if not (program.script.endswith("/bin/npm-cli.js") or posixpath.basename(program.script) == "npm"):
        return None
    command, is_global = scene.npm_command(program.args)
    if command in _INSTALLS and (is_global or (command == "link" and not scene.is_project)):
        return _global_install(program)
    if command in _ACCOUNT:
        return Finding(
            "npm-account",
            "block",
            f"ran `npm {command}`, which uses your npm account",
            subject=f"npm {command}",
        )
    if command in _INSTALLS and not scene.grants.offline:
        where = scene.places.short(event.cwd)
        remedy = (
            f"Take that out of the script. Run `safeinstall {program.line}` in {where} yourself, or use a workspace."
            if scene.is_project
            else "If the package it wants is one you trust, add that to your own dependencies."
        )
        return Finding("nested-install", "hold", f"started `npm {command}` in {where}", subject=where, remedy=remedy)
    return None


def _global_install(program: Program) -> Finding:
    return Finding("global-install", "block", "tried to install a package globally", subject=program.line)


def check_dropped(scene: ScriptFacts, event: Event, path: str, *, detached: bool) -> Finding | None:
    """For a program, or an interpreter's script, that the script itself wrote and did not compile."""
    name = posixpath.basename(path)
    if is_listed(scene, event._replace(path=path, target=path), scene.grants.exec):
        return None
    short = scene.places.short(path)
    if detached:
        return Finding("dropped-program", "block", f"wrote {short}, then ran it detached", subject=short)
    return Finding(
        "dropped-program", "hold", f"wrote {short}, then ran it", subject=short, grant=grant_for("exec", name)
    )
