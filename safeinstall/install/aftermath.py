"""Judging what a script left behind, whatever its trace said."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from safeinstall.core.manifest import read_json
from safeinstall.core.stage.tree import is_plain_path
from safeinstall.files import is_within
from safeinstall.install.context import Context
from safeinstall.install.inspect import TRUST_CONTENTS, check_self_erasing
from safeinstall.install.script_types import Request
from safeinstall.install.view import Changes
from safeinstall.policy.findings import NEEDS_VARIABLE, Action, Finding, Grant, grant_for
from safeinstall.policy.model import Limits
from safeinstall.policy.places import Places
from safeinstall.rules import write_rules
from safeinstall.rules.facts import ScriptFacts

_LIMITS = {
    "time": "ran for more than {:g} seconds",
    "linger": "left a process running for more than {:g} seconds after it ended",
    "processes": "had more than {:,} processes and threads at once",
    "memory": "used more than {:,} bytes of memory",
    "disk": "wrote more than {:,} bytes to disk",
    "output": "printed more than {:,} bytes of output",
    "events": "made a trace of more than {:,} events",
}


def limit_finding(name: str, limits: Limits) -> Finding:
    message = f"{_LIMITS[name].format(getattr(limits, name))}, and was stopped at the {name} limit"
    return Finding(
        "limit",
        "hold",
        message,
        subject=name,
        remedy=f"If it needs more, raise `limits: {{{name}: ...}}` in safeinstall.yaml.",
    )


def check_changes(
    context: Context, request: Request, scene: ScriptFacts, changes: Changes, manifest: Mapping[str, Any]
) -> Iterator[Finding | None]:
    """`manifest` is the package's, from before the script ran."""
    trusted = "contents" in scene.grants.trust
    if not trusted:
        # An honest build may log its environment, and the project's own script may want a real token in a file.
        doubtful = {path: host for path, host in changes.kept.items() if scene.is_project or path.endswith(".log")}
        plain = {path: host for path, host in changes.kept.items() if path not in doubtful}
        yield from _leaks(context, scene, plain, "block")
        yield from _leaks(context, scene, doubtful | changes.dropped, "hold")
    if request.is_unpacked:
        if not trusted and changes.kept:
            host = context.on_host(request.folder)
            changed = [path[len(request.folder) + 1 :] for path in changes.kept if is_within(path, request.folder)]
            yield check_self_erasing(
                request.command, host, changed, manifest, read_json(f"{host}/package.json", follow=False)
            )
    elif not context.packages.checkout_of(request.folder):
        yield from _working_tree(scene, changes)
    yield from _git_settings(context, scene, changes.git_settings)


def _leaks(context: Context, scene: ScriptFacts, files: Mapping[str, str], action: Action) -> Iterator[Finding]:
    for path, host in files.items():
        if context.decoys.in_text(path) or (
            os.path.lexists(host) and is_plain_path(os.path.dirname(host)) and context.decoys.in_file(host)
        ):
            short = scene.places.short(path)
            message = f"wrote a made-up secret, from its environment or a decoy file, into {short}"
            remedy = NEEDS_VARIABLE if scene.is_project else ""
            yield Finding("decoy-leak", action, message, subject=short, grant=TRUST_CONTENTS, remedy=remedy)
            return


def _working_tree(scene: ScriptFacts, changes: Changes) -> Iterator[Finding | None]:
    """A folder that is moved into place brings files that no event names."""
    local = scene if scene.is_project else replace(scene, places=Places(scene.folder, scene.places.home))
    for path in changes.kept:
        short = scene.places.short(path)
        if is_within(path, scene.folder) and path not in scene.writable:
            if scene.guarded.is_ours(path) or path in scene.unwritable:
                yield write_rules.check_write(scene, "create", path, "ok")
            elif local.guarded.runs_by_itself(path):
                group = scene.places.short(write_rules.group_of(local, path))
                yield Finding(
                    "persistence",
                    "hold",
                    f"wrote {short}, which later runs by itself",
                    subject=group,
                    grant=grant_for("write", group),
                )


def _is_huskys(context: Context, scene: ScriptFacts, hooks_path: str) -> bool:
    """`.husky/_`, or before version 9 `.husky`, in the project or at the top of its repository."""
    if not (repository := context.layout.repository):
        return False
    hooks = os.path.normpath(os.path.join(repository.top, hooks_path)).removesuffix("/_") + "/_"
    return hooks in (scene.guarded.husky.root_of(hooks), f"{repository.top}/.husky/_")


def _git_settings(context: Context, scene: ScriptFacts, settings: Mapping[str, list[str]]) -> Iterator[Finding]:
    config = f"{scene.places.git}/config"
    for key, values in settings.items():
        is_husky = key == "core.hookspath" and scene.is_project and values and _is_huskys(context, scene, values[-1])
        if config in scene.unwritable:
            yield Finding("denied", "block", "changed .git/config, which the policy denies", subject=".git/config")
        elif is_husky or config in scene.writable:
            context.git_settings[key] = values
        elif config in scene.ignored:
            yield Finding(
                "dropped-write", "warn", f"set {key} in .git/config, which was not kept", subject=".git/config"
            )
        else:
            yield Finding(
                "git-config", "hold", f"set {key} in .git/config", subject=key, grant=Grant("write", ".git/config")
            )
