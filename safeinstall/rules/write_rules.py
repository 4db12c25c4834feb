"""Rules about what a script creates, changes and removes."""

import posixpath

from safeinstall.files import is_within
from safeinstall.policy.findings import Action, Finding, grant_for
from safeinstall.policy.knowledge import knowledge
from safeinstall.rules.facts import ScriptFacts
from safeinstall.rules.read_rules import snooping

_VERBS = {"delete": "deleted", "rename": "moved", "chmod": "changed the mode of", "mkdir": "made"}


def check_write(scene: ScriptFacts, op: str, path: str, result: str) -> Finding | None:
    """`rename` is for the name that goes. The name that arrives is a `create`."""
    if op == "mkdir" and result == "EEXIST":
        return None
    short = scene.places.short(path)
    removing = op in ("delete", "rename")
    did = f"{_VERBS.get(op, 'wrote')} {short}"

    def finding(rule: str, action: Action, why: str, subject: str = short) -> Finding:
        grant = grant_for("write", subject) if action != "block" else None
        return Finding(rule, action, did + why, subject=subject, grant=grant)

    if path in scene.paths["unwritable"]:
        return finding("denied", "block", ", which the policy denies")
    if path in scene.paths["ours"]:
        return finding("policy-tampering", "block", ", which is safeinstall's own")
    if path in scene.paths["writable"] or (op == "mkdir" and scene.leads_to_grant(path)):
        return None
    area = scene.area(path)
    if area == "proc" and not is_within(path, "/proc/sys"):
        return snooping(path)
    if removing and (is_within(scene.places.home, path) or is_within(scene.places.project, path)):
        return finding("home-wipe", "block", ", which holds the home folder or the project")
    if area in ("tmp", "device") or (area == "own" and not scene.is_project):
        return None
    group = scene.places.short(group_of(scene, path, is_folder=op == "mkdir"))
    if path in scene.paths["ignored"] and area != "own":
        return finding("dropped-write", "warn", ", which was not kept", group)
    if scene.is_outside(path):
        if removing and _holds_decoy(scene, path):
            return finding("home-wipe", "block", ", in the home folder")
        if path in scene.paths["startup"] or path in scene.paths["credentials"]:
            return finding("persistence", "block", ", which other programs run or trust")
    if removing and result == "ENOENT" and area != "own" and not scene.is_hidden(path):
        return None  # Tidying up what is not there.
    if area == "own":
        return (
            finding("persistence", "hold", ", which later runs by itself", group)
            if runs_by_itself(scene, path)
            else None
        )
    if area == "git":
        return None if _is_routine_git(scene, short) else finding("persistence", "hold", ", in the repository", group)
    if _is_scratch(scene, op, path):
        # A folder that could be made is reported by what goes in it. In node_modules none can.
        quiet = removing or (op == "mkdir" and result != "EROFS")
        return None if quiet else finding("dropped-write", "warn", ", which was not kept", group)
    if "/__pycache__" in path and result != "ok":
        return None
    if area == "modules" or (area == "project" and "/node_modules/" in path[len(scene.places.project) :]):
        return _in_modules(scene, op, path, did)
    if area == "project" and path in scene.paths["autorun"]:
        return finding("persistence", "block", ", which later runs by itself")
    if area != "project" and area != "home" and path in scene.paths["system_folders"]:
        return finding("system-write", "block", ", which is the system's")
    return finding("stray-write", "hold", ", outside its own folder", group)


def runs_by_itself(scene: ScriptFacts, path: str) -> bool:
    """For the project's own scripts, which may write everything else in the project."""
    if "/node_modules/" in path[len(scene.places.project) :] or path in scene.paths["husky"]:
        return False
    if posixpath.basename(path) == ".husky":
        return False  # The folder alone, which husky makes on its way to `.husky/_`.
    return path in scene.paths["autorun"] or path in scene.paths["hook_folders"]


def group_of(scene: ScriptFacts, path: str, *, is_folder: bool = False) -> str:
    """The path that a grant should name: narrow, and the same from run to run."""
    if granted := scene.paths["writable"].root_of(path):
        return granted
    area = scene.area(path)
    if area == "home":
        return scene.paths["scratch"].root_of(path) or _first_step(scene.places.home, path)
    if area == "git":
        return _first_step(scene.places.git, path).removesuffix(".lock")
    outer, marker, inner = path.rpartition("/node_modules/")
    if marker:
        return outer + marker + "/".join(inner.split("/")[: 2 if inner.startswith("@") else 1])
    if area == "own" and (autorun := scene.paths["autorun"].root_of(path)):
        return autorun
    parent = posixpath.dirname(path)
    return path if is_folder or parent in (scene.places.project, "/") else parent


def _first_step(folder: str, path: str) -> str:
    return f"{folder}/{path[len(folder) + 1 :].partition('/')[0]}".rstrip("/")


def _is_scratch(scene: ScriptFacts, op: str, path: str) -> bool:
    may_be_folder = op != "create" and scene.area(path) == "home"  # One that is moved into place brings anything.
    if may_be_folder and any(is_within(scene.places.expand(each), path) for each in knowledge().scratch):
        return True  # On the way to one.
    root = scene.paths["scratch"].root_of(path)
    return bool(root) and not is_within(scene.places.project, root)


def _holds_decoy(scene: ScriptFacts, path: str) -> bool:
    return any(is_within(scene.places.expand(decoy), path) for decoy in knowledge().decoy_files)


def _is_routine_git(scene: ScriptFacts, short: str) -> bool:
    """`git status` refreshes the index. What the project's scripts do to the config is judged by its content."""
    name = posixpath.basename(short).removesuffix(".lock")
    # `git submodule update` sets again what a submodule's config says already. That copy is thrown away.
    is_config = short.removesuffix(".lock") == ".git/config" or (name == "config" and "/modules/" in short)
    return name == "index" or (scene.is_project and is_config)


def _in_modules(scene: ScriptFacts, op: str, path: str, did: str) -> Finding | None:
    group = scene.places.short(group_of(scene, path))
    hidden = posixpath.basename(group).startswith(".") and not group.endswith("/.bin")
    nested = f"{scene.folder}/node_modules"
    if path == nested or (hidden and is_within(path, nested)):
        return None
    # A package that repairs the binary of its own platform package may be honest. One that edits a stranger is not.
    owner = scene.owner(path)
    plausible = hidden or op == "chmod" or is_within(path, nested) or (owner and owner.name in scene.dependencies)
    if plausible or group.endswith("/.bin"):
        rule = "stray-write" if hidden else "other-package"
        return Finding(rule, "hold", f"{did}, outside its own folder", subject=group, grant=grant_for("write", group))
    return Finding("other-package", "block", f"{did}, which is not its own", subject=group)
