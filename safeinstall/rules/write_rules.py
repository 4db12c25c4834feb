"""Rules about what a script creates, changes and removes. The first rule that applies decides."""

import posixpath
from dataclasses import dataclass

from safeinstall.files import is_within
from safeinstall.policy.findings import Action, Finding, grant_for
from safeinstall.policy.knowledge import knowledge
from safeinstall.rules.facts import Area, ScriptFacts
from safeinstall.rules.read_rules import check_snooping
from safeinstall.trace.events import Op

_VERBS = {"delete": "deleted", "rename": "moved", "chmod": "changed the mode of", "mkdir": "made"}


@dataclass(frozen=True, slots=True)
class _Write:
    """One attempt to change a path."""

    op: Op
    path: str
    result: str
    area: Area

    @property
    def removes(self) -> bool:
        return self.op in ("delete", "rename")


def check_write(facts: ScriptFacts, op: Op, path: str, result: str) -> Finding | None:
    """Judge an attempt to change `path`, whether or not it worked.

    `rename` is for the name that goes. The name that arrives is a `create`.
    """
    if op == "mkdir" and result in ("EEXIST", "ENOTDIR"):
        return None  # Something is in the way, such as the `.git` of a linked worktree, which is a file.
    write = _Write(op, path, result, facts.area(path))
    if path in facts.unwritable:
        return _block(facts, write, "denied", "which the policy denies")
    if facts.guarded.is_ours(path):
        return _block(facts, write, "policy-tampering", "which is safeinstall's own")
    if _is_granted(facts, write):
        return None
    return _check_ungranted(facts, write)


def _check_ungranted(facts: ScriptFacts, write: _Write) -> Finding | None:
    """Judge a write that the policy neither denies nor grants."""
    if write.area == "proc" and not is_within(write.path, "/proc/sys"):
        return check_snooping(write.path)
    if write.removes and _holds_home_or_project(facts, write.path):
        return _block(facts, write, "home-wipe", "which holds the home folder or the project")
    if _is_free_to_write(facts, write.area):
        return None
    if write.area != "own" and write.path in facts.ignored:
        return _not_kept(facts, write)

    if facts.is_outside(write.path):
        if write.removes and _holds_decoy(facts, write.path):
            return _block(facts, write, "home-wipe", "in the home folder")
        if write.path in facts.startup or write.path in facts.credentials:
            return _block(facts, write, "persistence", "which other programs run or trust")

    if _removes_nothing(facts, write):
        return None
    if write.area == "own":
        return _check_in_own_project(facts, write)
    if write.area == "git":
        return _check_in_repository(facts, write)
    if _is_scratch(facts, write):
        return _check_in_scratch(facts, write)
    return _check_elsewhere(facts, write)


def _check_in_own_project(facts: ScriptFacts, write: _Write) -> Finding | None:
    """Judge a write by the project's own script to what is known to run by itself. The review judges the rest."""
    if facts.guarded.root_that_runs(write.path) is None:
        return None
    return _hold(facts, write, "persistence", "which later runs by itself")


def _check_in_repository(facts: ScriptFacts, write: _Write) -> Finding | None:
    if _is_routine_git(facts, write.path):
        return None
    return _hold(facts, write, "persistence", "in the repository")


def _check_in_scratch(facts: ScriptFacts, write: _Write) -> Finding | None:
    if write.removes:
        return None
    if write.op == "mkdir" and write.path not in facts.scratch and write.result != "EROFS":
        return None  # It only leads to such a folder.
    return _not_kept(facts, write)


def _check_elsewhere(facts: ScriptFacts, write: _Write) -> Finding | None:
    """Judge a write to another package, to the project's files, or to the rest of the home or the system."""
    if "/__pycache__" in write.path and write.result != "ok":
        return None  # Python tries this beside whatever it imports.
    if _is_in_modules(facts, write):
        return _check_in_modules(facts, write)
    if write.area == "project" and facts.guarded.is_autorun(write.path):
        return _block(facts, write, "persistence", "which later runs by itself")
    if write.area not in ("project", "home") and write.path in facts.system_folders:
        return _block(facts, write, "system-write", "which is the system's")
    return _hold(facts, write, "stray-write", "outside its own folder")


def _check_in_modules(facts: ScriptFacts, write: _Write) -> Finding | None:
    """Judge a write to a node_modules, outside the script's own package.

    A package that repairs the binary of its own platform package may be honest. One that edits a stranger is not.
    A new entry, such as a link in `@types`, takes nothing from anyone.
    """
    own_modules = f"{facts.folder}/node_modules"
    if write.path == own_modules:
        return None
    in_own_modules = is_within(write.path, own_modules)
    group = group_of(facts, write.path)
    name = posixpath.basename(group)

    if name.startswith(".") and name != ".bin":  # Some tool's folder, and no package.
        if in_own_modules:
            return None
        return _grantable(facts, write, "stray-write", "hold", "outside its own folder", group)

    if name != ".bin" and facts.is_vacant(group):
        subject = facts.places.short(group)
        message = f"tried to change {subject}, a new entry outside its own folder"
        return Finding("stray-write", "hold", message, subject=subject, grant=grant_for("write", subject))

    is_minor = name == ".bin" or write.op == "chmod"
    is_related = in_own_modules or facts.is_in_dependency(write.path)
    if is_minor or is_related:
        return _grantable(facts, write, "other-package", "hold", "outside its own folder", group)
    message = _message(facts, write, "which is not its own")
    return Finding("other-package", "block", message, subject=facts.places.short(group))


# Questions about a write


def _is_granted(facts: ScriptFacts, write: _Write) -> bool:
    if write.path in facts.writable:
        return True
    return write.op == "mkdir" and facts.leads_to_grant(write.path)


def _is_free_to_write(facts: ScriptFacts, area: Area) -> bool:
    if area == "own":
        return not facts.is_project
    return area in ("tmp", "device")


def _holds_home_or_project(facts: ScriptFacts, folder: str) -> bool:
    return is_within(facts.places.home, folder) or is_within(facts.places.project, folder)


def _holds_decoy(facts: ScriptFacts, folder: str) -> bool:
    return any(is_within(facts.places.expand(decoy), folder) for decoy in knowledge().decoy_files)


def _removes_nothing(facts: ScriptFacts, write: _Write) -> bool:
    """Whether it is tidying up what is not there, in the sandbox or outside it."""
    if not write.removes or write.result != "ENOENT":
        return False
    return not facts.is_hidden(write.path)


def _is_routine_git(facts: ScriptFacts, path: str) -> bool:
    """Whether git makes this write, to a path in its folder, in the course of harmless commands."""
    inner = path.removeprefix(facts.places.git).removesuffix(".lock")
    name = posixpath.basename(inner)
    if name == "index":
        return True  # `git status` refreshes it.
    if not facts.is_project:
        return False
    if inner == "/config":
        return True  # What the project's scripts do to it is judged by its content.
    # `git submodule update` sets again what a submodule's config says already. That copy is thrown away.
    return name == "config" and "/modules/" in inner


def _is_scratch(facts: ScriptFacts, write: _Write) -> bool:
    """Whether the path is in a throwaway cache or settings folder, or on the way to one."""
    may_be_on_the_way = write.area == "home" and write.op != "create"  # A folder moved into place brings anything.
    if may_be_on_the_way and _leads_to_scratch(facts, write.path):
        return True
    root = facts.scratch.root_of(write.path)
    if not root:
        return False
    return not is_within(facts.places.project, root)


def _leads_to_scratch(facts: ScriptFacts, folder: str) -> bool:
    return any(is_within(facts.places.expand(scratch), folder) for scratch in knowledge().scratch)


def _is_in_modules(facts: ScriptFacts, write: _Write) -> bool:
    if write.area == "project":
        return "/node_modules/" in write.path.removeprefix(facts.places.project)
    return write.area == "modules"


# The path that a grant names


def group_of(facts: ScriptFacts, path: str, *, is_folder: bool = False) -> str:
    """Return the path that a grant for `path` should name: narrow, and the same from run to run."""
    if path in facts.writable:
        return facts.writable.root_of(path)
    area = facts.area(path)
    if area == "home" and not facts.places.is_beside_project(path):
        return facts.scratch.root_of(path) or _first_step_aside(facts, path)
    if area == "git":
        return _first_step(facts.places.git, path).removesuffix(".lock")
    if "/node_modules/" in path:
        return _package_folder(path)
    root_that_runs = facts.guarded.root_that_runs(path) if area == "own" else None
    if root_that_runs:
        return root_that_runs
    parent = posixpath.dirname(path)
    if is_folder or parent == "/" or _holds_home_or_project(facts, parent) or _holds_packages(facts, parent):
        return path
    return parent


def _holds_packages(facts: ScriptFacts, folder: str) -> bool:
    """Whether the script's own folder lies in it, or a node_modules that it sees. No grant may cover those."""
    if facts.is_project:
        return False
    return any(is_within(needed, folder) for needed in (facts.folder, *facts.places.modules))


def _first_step(folder: str, path: str) -> str:
    """Return the entry of `folder` that `path` lies in, or `folder` if that is `path`."""
    if path == folder:
        return folder
    name = path.removeprefix(f"{folder}/").partition("/")[0]
    return f"{folder}/{name}"


def _first_step_aside(facts: ScriptFacts, path: str) -> str:
    """Return the outermost folder of the home around `path` that can be granted whole, or else `path`."""
    needed = (facts.places.project, facts.folder, *facts.toolchain)
    step = _first_step(facts.places.home, path)
    while step != path and any(is_within(folder, step) for folder in needed):
        step = _first_step(step, path)
    return step


def _package_folder(path: str) -> str:
    """Return the innermost `node_modules/name` or `node_modules/@scope/name` that `path` lies in."""
    outer, _, inner = path.rpartition("/node_modules/")
    parts_in_name = 2 if inner.startswith("@") else 1
    name = "/".join(inner.split("/")[:parts_in_name])
    return f"{outer}/node_modules/{name}"


# Findings


def _block(facts: ScriptFacts, write: _Write, rule: str, why: str) -> Finding:
    return Finding(rule, "block", _message(facts, write, why), subject=facts.places.short(write.path))


def _hold(facts: ScriptFacts, write: _Write, rule: str, why: str) -> Finding:
    group = group_of(facts, write.path, is_folder=write.op == "mkdir")
    return _grantable(facts, write, rule, "hold", why, group)


def _not_kept(facts: ScriptFacts, write: _Write) -> Finding:
    group = group_of(facts, write.path, is_folder=write.op == "mkdir")
    return _grantable(facts, write, "dropped-write", "warn", "which was not kept", group)


def _grantable(facts: ScriptFacts, write: _Write, rule: str, action: Action, why: str, group: str) -> Finding:
    """Return a finding that a write grant for `group` would settle."""
    subject = facts.places.short(group)
    return Finding(rule, action, _message(facts, write, why), subject=subject, grant=grant_for("write", subject))


def _message(facts: ScriptFacts, write: _Write, why: str) -> str:
    verb = _VERBS.get(write.op, "wrote")
    return f"{verb} {facts.places.short(write.path)}, {why}"
