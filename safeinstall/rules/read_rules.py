"""Rules about what a script opens, or asks after."""

import posixpath
import re

from safeinstall.core.manifest import MANIFEST
from safeinstall.files import is_in_modules, is_within
from safeinstall.policy.findings import Action, Finding, Grant, grant_for
from safeinstall.policy.knowledge import knowledge, matches
from safeinstall.rules.facts import Area, ScriptFacts
from safeinstall.rules.nested import installs_anything
from safeinstall.rules.processes import Program

_SNOOPING = re.compile(r"/proc/\d+(/task/\d+)?/(mem|environ|pagemap|map_files|fd|fdinfo|root|cwd|syscall)(/|\Z)")
_SYSTEM_EXTRAS = ("/run", "/var", "/opt")


def check_read(facts: ScriptFacts, path: str, program: Program | None, *, found: bool) -> Finding | None:
    """Judge an attempt to open or list `path`. A refused attempt counts as much as one that worked."""
    if path in facts.unreadable:
        return _blocked_read(facts, "denied", path, "which the policy denies")
    secret_folder = None if found else _check_secret_folder(facts, path)
    if secret_folder:
        return secret_folder
    if path in facts.readable or path in facts.ignored:
        return None
    if _is_habit(facts, path, program):
        return None

    area = facts.area(path)
    if area == "proc":
        return check_snooping(path)
    if _sees_blanks_in(facts, area) and facts.is_blanked(path):
        return _blanked_read(facts, path, area)
    if _is_credential(facts, path, found=found):
        return _blocked_read(facts, "decoy-read", path, "where credentials are kept")
    if area in ("own", "modules", "tmp"):
        return None
    if _often_holds_tokens(facts, path):
        return _grantable_read(facts, "decoy-read", "hold", path, "which often holds tokens")
    if found:
        return None
    return _check_failed_open(facts, path)


def check_snooping(path: str) -> Finding | None:
    """Judge an access under /proc, where another process's memory, environment and descriptors are."""
    if not _SNOOPING.match(path):
        return None
    return Finding("process-snooping", "block", f"opened {path}, which is another process's", subject=path)


def _is_habit(facts: ScriptFacts, path: str, program: Program | None) -> bool:
    """Whether the program looks there by itself: for the manager's settings, a host's login, or a process's name."""
    name = path.rpartition("/")[2]
    if name in facts.manager.files_it_reads:
        return facts.is_manager(program)
    if name == ".netrc":
        return facts.is_system_program(program, "curl", "wget", "git-remote-*")
    if name == "environ":
        return facts.is_system_program(program, "ps")
    return False


def _sees_blanks_in(facts: ScriptFacts, area: Area) -> bool:
    """Whether this is an area in which the script is shown secret files without their secrets."""
    if area == "git":
        return facts.is_project
    return area == "own"


def _is_credential(facts: ScriptFacts, path: str, *, found: bool) -> bool:
    if path not in facts.credentials or not facts.is_outside(path):
        return False
    return found or not _is_search_upward(facts, path)


def _is_search_upward(facts: ScriptFacts, path: str) -> bool:
    """Whether a missing file in a folder of credentials was tried only because the project lies in that folder.

    Tools look for their settings in each folder above the project, and an AI agent keeps worktrees in its own.
    """
    if not is_within(facts.places.project, facts.credentials.root_of(path)):
        return False
    return path in facts.quiet_reads or not facts.is_hidden(path)


def _often_holds_tokens(facts: ScriptFacts, path: str) -> bool:
    if path not in facts.settings_with_tokens:
        return False
    return not matches(posixpath.basename(path), knowledge().examples)


# What the sandbox hides. A script that misses a real file may act otherwise than it would unconfined, so that is
# never left unsaid.


def check_failed_stat(facts: ScriptFacts, path: str, program: Program | None) -> Finding | None:
    """Judge a question about `path` whose answer was that it does not exist."""
    stranger = facts.hidden_package(path)
    if stranger and stranger not in facts.ignored:
        short = facts.places.short(stranger)
        message = (
            f"looked for {short}, which is hidden from it: it does not depend on that package, and a grant is at stake"
        )
        return Finding("hidden-file", "warn", message, subject=short, grant=grant_for("read", short))
    missed = path if _is_missed(facts, path) else _missed_modules(facts, path)
    if missed is None:
        return _check_secret_folder(facts, path)
    short = facts.places.short(missed)
    if _is_about_to_install_in(facts, missed, program):
        message = f"looked for {short} to install there, but it is hidden from it"
        return Finding("nested-install", "hold", message, subject=short, grant=grant_for("write", short))
    message = f"looked for {short}, which is hidden from it"
    return Finding("hidden-file", "warn", message, subject=short, grant=grant_to_read(facts, missed))


def _is_about_to_install_in(facts: ScriptFacts, folder: str, program: Program | None) -> bool:
    """Whether it is the first half of the project's `cd ../client && npm install`. Reading would not be enough."""
    if not facts.is_project or program is None or not facts.exists(f"{folder}/{MANIFEST}"):
        return False
    return installs_anything(facts.manager, program.line)


def grant_to_read(facts: ScriptFacts, path: str) -> Grant | None:
    """Return the grant that shows `path`.

    The project's script that misses one file beside the project will go on to want its neighbours. So it gets the
    widest folder there that holds no secret, and one grant settles it.
    """
    widest = path
    if facts.is_project and not path.endswith("/node_modules"):
        folder = posixpath.dirname(path)
        while facts.places.is_beside_project(folder) and facts.is_harmless(folder):
            widest = folder
            folder = posixpath.dirname(folder)
    return grant_for("read", facts.places.short(widest))


def _check_secret_folder(facts: ScriptFacts, path: str) -> Finding | None:
    """Judge a path that was not found because a folder above it is named like a secret. Only that can be granted."""
    folder = facts.secret_folder(path)
    if folder is None or facts.area(path) != "own" or path in facts.ignored:
        return None
    short = facts.places.short(folder)
    message = f"looked for {facts.places.short(path)}, but {short} may hold secrets, and is hidden from it"
    return Finding("blanked-secret", "warn", message, subject=short, grant=grant_for("read", short))


def _missed_modules(facts: ScriptFacts, path: str) -> str | None:
    """Return the hidden node_modules above a `file:` folder that `path` is in. A monorepo keeps packages there."""
    holder, in_modules, _ = f"{path}/".partition("/node_modules/")
    if not in_modules or facts.package.source != "file" or is_in_modules(facts.folder):
        return None
    modules = f"{holder}/node_modules"
    if not is_within(facts.folder, holder) or facts.area(modules) in ("own", "modules"):
        return None
    if modules in facts.readable or modules in facts.ignored:
        return None
    return modules if facts.is_hidden(modules) else None


def check_missed_program(facts: ScriptFacts, path: str) -> Finding | None:
    """Judge a search of PATH that got as far as `path`, and found nothing there."""
    name = facts.missed_program(path)
    if name is None:
        return None
    message = f"looked for {name}, which is on your PATH but not in the sandbox"
    return Finding("hidden-file", "warn", message, subject=name, grant=grant_for("exec", name))


def _check_failed_open(facts: ScriptFacts, path: str) -> Finding | None:
    if not _is_missed(facts, path):
        return None
    action: Action = "warn" if _is_optional(facts, path) else "hold"
    return _grantable_read(facts, "hidden-file", action, path, "which is hidden from it")


def _is_missed(facts: ScriptFacts, path: str) -> bool:
    """Whether `path` is a real file that the sandbox hides, and that the user should hear about."""
    area = facts.area(path)
    if area not in ("project", "home", "system"):
        return False
    if area == "system" and path in facts.system_folders:
        return False
    if path in facts.quiet_reads:
        return False
    if path in facts.readable or path in facts.ignored:
        return False
    return facts.is_hidden(path)


def _is_optional(facts: ScriptFacts, path: str) -> bool:
    """Whether tools do well without the file. They look for their own settings in the home, and have defaults."""
    if facts.area(path) == "system":  # A home or a project may itself lie in one of these.
        return any(is_within(path, folder) for folder in _SYSTEM_EXTRAS)
    places = facts.places
    if is_within(places.project, places.home) and is_within(path, places.project):
        return False  # The project's, even if the project lies in a dot folder.
    return path.startswith(f"{places.home}/.")


# Findings


def _blocked_read(facts: ScriptFacts, rule: str, path: str, why: str) -> Finding:
    short = facts.places.short(path)
    return Finding(rule, "block", f"opened {short}, {why}", subject=short)


def _grantable_read(facts: ScriptFacts, rule: str, action: Action, path: str, why: str) -> Finding:
    short = facts.places.short(path)
    return Finding(rule, action, f"opened {short}, {why}", subject=short, grant=grant_to_read(facts, path))


def _blanked_read(facts: ScriptFacts, path: str, area: Area) -> Finding:
    why = "which is shown without its logins" if area == "git" else "which reads as empty"
    return _grantable_read(facts, "blanked-secret", "warn", path, why)
