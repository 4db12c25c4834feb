"""Rules about what a script opens, or asks after."""

import posixpath
import re

from safeinstall.files import is_within
from safeinstall.policy.findings import Finding, grant_for
from safeinstall.policy.knowledge import knowledge, matches
from safeinstall.rules.facts import ScriptFacts
from safeinstall.rules.processes import Program

_SNOOPING = re.compile(r"/proc/\d+(/task/\d+)?/(mem|environ|pagemap|map_files|fd|fdinfo|root|cwd|syscall)(/|\Z)")


def snooping(path: str) -> Finding | None:
    if _SNOOPING.match(path):
        return Finding("process-snooping", "block", f"opened {path}, which is another process's", subject=path)
    return None


def check_read(scene: ScriptFacts, path: str, found: bool, program: Program | None) -> Finding | None:
    """A refused attempt counts as much as one that worked."""
    short = scene.places.short(path)
    if path in scene.paths["unreadable"]:
        return Finding("denied", "block", f"opened {short}, which the policy denies", subject=short)
    if path in scene.paths["readable"] or path in scene.paths["ignored"]:
        return None
    area = scene.area(path)
    if _is_habit(scene, path, program):
        return None
    if area == "proc":
        return snooping(path)
    if (area == "own" or (area == "git" and scene.is_project)) and scene.is_blanked(path):
        message = f"opened {short}, which {'is shown without its logins' if area == 'git' else 'reads as empty'}"
        return Finding("blanked-secret", "warn", message, subject=short, grant=grant_for("read", short))
    if path in scene.paths["credentials"] and scene.is_outside(path) and not _is_search_upward(scene, path, found):
        return Finding("decoy-read", "block", f"opened {short}, where credentials are kept", subject=short)
    if area in ("own", "modules", "tmp"):
        return None
    if path in scene.paths["settings_with_tokens"] and not matches(posixpath.basename(path), knowledge().examples):
        message = f"opened {short}, which often holds tokens"
        return Finding("decoy-read", "hold", message, subject=short, grant=grant_for("read", short))
    return None if found else check_missed(scene, path, opened=True)


def _is_habit(scene: ScriptFacts, path: str, program: Program | None) -> bool:
    """Some programs look there by themselves: for npm's settings, a host's login, or a process's name."""
    if path.endswith("/.npmrc"):
        return scene.is_npm(program)
    if path.endswith("/.netrc"):
        return scene.is_system(program, "curl", "wget", "git-remote-*")
    return path.endswith("/environ") and scene.is_system(program, "ps")


def _is_search_upward(scene: ScriptFacts, path: str, found: bool) -> bool:
    """Tools look for their settings in each folder above the project, and an AI agent keeps worktrees in its own."""
    harmless = not found and (path in scene.paths["quiet_reads"] or not scene.is_hidden(path))
    lies_there = is_within(scene.places.project, scene.paths["credentials"].root_of(path))
    return harmless and lies_there


def check_missed_program(scene: ScriptFacts, path: str) -> Finding | None:
    if name := scene.missed_program(path):
        message = f"looked for {name}, which is on your PATH but not in the sandbox"
        return Finding("hidden-file", "warn", message, subject=name, grant=grant_for("exec", name))
    return None


def check_missed(scene: ScriptFacts, path: str, *, opened: bool) -> Finding | None:
    """A script that misses a real file may act otherwise than under npm, so that is never left unsaid."""
    area = scene.area(path)
    if area not in ("project", "home", "system") or (area == "system" and path in scene.paths["system_folders"]):
        return None
    if any(path in scene.paths[name] for name in ("quiet_reads", "readable", "ignored")) or not scene.is_hidden(path):
        return None
    short = scene.places.short(path)
    # Tools look for their own settings in the home folder, and have defaults.
    minor = not opened or short.startswith("~/.") or any(is_within(path, top) for top in ("/run", "/var", "/opt"))
    message = f"{'opened' if opened else 'looked for'} {short}, which is hidden from it"
    return Finding("hidden-file", "warn" if minor else "hold", message, subject=short, grant=grant_for("read", short))
