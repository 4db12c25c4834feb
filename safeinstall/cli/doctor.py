"""`safeinstall doctor`."""

import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import typer

from safeinstall.cli import shim
from safeinstall.cli.options import GlobalOptions
from safeinstall.cli.policies import policy_at
from safeinstall.cli.trust import manager_for
from safeinstall.core.sandbox.backends import NAMES, WEAKEST, Backend, choose, refuse_unless_named
from safeinstall.core.sandbox.confine import try_tracer
from safeinstall.core.sandbox.spec import Node
from safeinstall.demo.replay import prove_gate
from safeinstall.dirs import MACHINE_POLICY
from safeinstall.errors import EXIT_ERROR, SafeinstallError
from safeinstall.install.in_force import behaviour_lock_of
from safeinstall.launch import is_shim, on_path
from safeinstall.managers.interface import Project
from safeinstall.managers.known import DEFAULT_MANAGER, manager_of_project, tools_to_shim
from safeinstall.managers.tools import MANAGER_OF
from safeinstall.releases.advisories import Advisories
from safeinstall.releases.cooldown import DAY
from safeinstall.report import terminal
from safeinstall.report.policy_use import ref_sentence


class Diagnosis(NamedTuple):
    """One line of the report."""

    state: Literal["ok", "note", "FAIL"]  # Only FAIL means that installs are not gated, or cannot work.
    subject: str
    text: str
    remedy: str | None = None


def doctor(context: typer.Context) -> None:
    """Check the set-up, prove that the gate works, and say how to mend what is wrong."""
    failed = False
    for diagnosis in _diagnose(context.obj):
        failed |= diagnosis.state == "FAIL"
        print(f"{diagnosis.state:<5} {diagnosis.subject:<11} {terminal.shown(diagnosis.text, 600)}", flush=True)
        if diagnosis.remedy:
            print(f"{'':<17} -> {terminal.shown(diagnosis.remedy, 900)}", flush=True)
    raise typer.Exit(EXIT_ERROR if failed else 0)


def _diagnose(options: GlobalOptions) -> Iterator[Diagnosis]:
    projects_manager = manager_of_project(".")
    try:
        manager = manager_for(options, os.environ)
        project = manager.project()
        command = project.command
        node = command.node
    except SafeinstallError as error:
        yield _failure(projects_manager if projects_manager in MANAGER_OF else DEFAULT_MANAGER, error)
    else:
        yield Diagnosis("ok", "node", f"{node.version} at {node.path}")
        yield _manager(manager.name, project)
        yield _headers(project)
        yield from _compiler()
        yield from _projects_own_copy(manager.name, command.root)
        yield _policy(command.root, options)
        yield from _sandboxes(command.node, options.backend, is_strict=_is_strict(command.root, options))
    for tool in tools_to_shim(os.environ, shim.default_folder()):
        yield _shim(tool)
    yield from _ungated_project(projects_manager)
    yield _path_gap()
    yield _advisories()


def _failure(subject: str, error: SafeinstallError) -> Diagnosis:
    return Diagnosis("FAIL", subject, error.cause, error.remedy)


def _manager(name: str, project: Project) -> Diagnosis:
    try:
        return Diagnosis("ok", name, f"{project.command.version} at {project.installation}")
    except SafeinstallError as error:
        return _failure(name, error)


def _ungated_project(manager: str) -> Iterator[Diagnosis]:
    """Say so if the command that installs this project would run its scripts on the host, though npm's would not."""
    if manager not in MANAGER_OF:
        text = f"this project is installed with {manager}, which safeinstall cannot gate: its scripts have full rights"
        remedy = "Give it --ignore-scripts, or install the project with `safeinstall npm install`."
        yield Diagnosis("FAIL", "project", text, remedy)
    elif _comes_first_as_shim(DEFAULT_MANAGER) and _comes_first_as_shim(manager) is False:
        text = f"this project is installed with {manager}, and plain `{manager}` is not gated"
        yield Diagnosis("FAIL", "project", text, _how_to_add_shims())
    elif manager != DEFAULT_MANAGER and not _comes_first_as_shim(manager):
        text = f"this project is installed with {manager}, which is gated only as `safeinstall {manager}`"
        yield Diagnosis("note", "project", text, f"With {manager} on PATH, run `safeinstall shim install`.")


def _how_to_add_shims() -> str:
    """Further shims belong beside those that are on PATH already."""
    folders = [Path(path).parent for path in on_path(DEFAULT_MANAGER, os.environ) if is_shim(path)]
    option = f" --dir {folders[0]}" if folders and folders[0] != shim.default_folder() else ""
    return f"Run `safeinstall shim install{option}`."


def _comes_first_as_shim(tool: str) -> bool | None:
    """Whether the command starts a shim. None if there is no such command."""
    first = next(on_path(tool, os.environ), None)
    return None if first is None else is_shim(first)


def _headers(project: Project) -> Diagnosis:
    for folder in (project.headers, project.command.node.headers):
        if folder and os.path.isfile(f"{folder}/include/node/node_api.h"):
            return Diagnosis("ok", "headers", f"{folder}/include/node")
    remedy = "Install Node's headers (libnode-dev or nodejs-devel), or point npm's `nodedir` at them."
    return Diagnosis("note", "headers", "none beside this Node, so addons cannot be compiled offline", remedy)


def _compiler() -> Iterator[Diagnosis]:
    missing = [tool for tool in ("make", "c++") if not shutil.which(tool)]
    if missing:
        text = f"no {' or '.join(missing)}, so addons cannot be compiled"
        yield Diagnosis("note", "compiler", text, "Install make and g++.")


def _projects_own_copy(manager: str, root: str) -> Iterator[Diagnosis]:
    own = f"{root}/node_modules/.bin/{manager}"
    if os.path.exists(own):
        text = f"{own} comes before the shim in `{manager} run` scripts, so `{manager} install` in one is not gated"
        yield Diagnosis("note", "project", text, f"Write `safeinstall {manager} install` in such a script.")


def _policy(root: str, options: GlobalOptions) -> Diagnosis:
    try:
        policy = policy_at(root, options)
        lock = behaviour_lock_of(root, policy)
    except SafeinstallError as error:
        return _failure("policy", error)
    facts = [f"profile {policy.profile}", f"behaviour lock: {'enforced' if lock else 'none'}"]
    if MACHINE_POLICY.exists():
        facts.append(f"{MACHINE_POLICY} applies")
    warnings = [*policy.overruled, *policy.notes]
    if policy.ref:
        facts.append(ref_sentence(policy.ref))
        warnings += policy.ref.problems
    return Diagnosis("note" if warnings else "ok", "policy", "; ".join([*facts, *warnings]))


def _is_strict(root: str, options: GlobalOptions) -> bool:
    try:
        return policy_at(root, options).profile == "strict"
    except SafeinstallError:
        return False  # The policy's own line says so.


def _sandboxes(node: Node, wanted: str, *, is_strict: bool) -> Iterator[Diagnosis]:
    """Try every backend, then prove the gate on the one that installs would use."""
    names = list(NAMES)
    if wanted not in ("auto", *NAMES):
        names.append(wanted)  # So that it is refused by name.
    in_use = None
    for name in names:
        would_be_used = name == wanted or (wanted == "auto" and in_use is None)
        try:
            backend = choose(name, node, _show_image_build if would_be_used else _refuse_image_build)
            if would_be_used:
                refuse_unless_named(name, wanted=wanted, is_strict=is_strict)
        except SafeinstallError as error:
            yield Diagnosis("FAIL" if name == wanted else "note", name, error.cause, error.remedy)
            continue
        yield Diagnosis("ok", name, "works, and is the weakest" if name == WEAKEST else "works")
        if would_be_used:
            in_use = name
            yield _tracer(backend)
    yield _gate(in_use)


def _tracer(backend: Backend) -> Diagnosis:
    try:
        try_tracer(backend)
    except SafeinstallError as error:
        return _failure("tracer", error)
    tracers = backend.tracers
    if tracers.why_not_builtin:
        text = f"{tracers.name}, which is slower. The built-in one is not used: {tracers.why_not_builtin}"
        return Diagnosis("note", "tracer", text)
    return Diagnosis("ok", "tracer", f"{tracers.name}, which passed its self-test")


def _show_image_build(line: str) -> None:
    terminal.write_lines([terminal.shown(line)])


def _refuse_image_build(_: str) -> None:
    """An engine that is not the one in use is not worth an image build."""
    cause = "The engine answers, but has no image yet."
    raise SafeinstallError(cause, "Run `safeinstall image build` if you want to use it.")


def _gate(backend: str | None) -> Diagnosis:
    if backend is None:
        text = "no sandbox works, so every install is refused"
        return Diagnosis("FAIL", "gate", text, "Follow one of the remedies above.")
    problem = prove_gate(backend)
    if problem:
        return Diagnosis("FAIL", "gate", problem, "Run `python -m safeinstall.demo` to see it happen, and report it.")
    return Diagnosis("ok", "gate", f"on {backend}, an honest script passed and one that read a decoy key was blocked")


def _shim(tool: str) -> Diagnosis:
    subject = f"{tool} shim"
    found = list(on_path(tool, os.environ))
    shims = [path for path in found if is_shim(path)]
    installed = shims[0] if shims else str(shim.default_folder() / tool)
    folder = Path(installed).parent
    if not is_shim(installed):
        text = f"not installed, so plain `{tool}` is not gated"
        return Diagnosis("note", subject, text, _how_to_add_shims())
    if found[:1] != [installed]:
        problem = f"is shadowed by {found[0]}, which comes first on PATH" if shims else "is not on PATH"
        remedy = f"Put this last in your shell's start-up file: {shim.path_advice(folder)}"
        return Diagnosis("FAIL", subject, f"{installed} {problem}, so plain `{tool}` is not gated", remedy)
    if Path(installed).read_bytes() != shim.script_for(tool):
        text = f"{installed} belongs to another installation of safeinstall"
        return Diagnosis("note", subject, text, f"Run `safeinstall shim install --dir {folder}`.")
    return Diagnosis("ok", subject, f"{installed} is first on PATH")


def _path_gap() -> Diagnosis:
    """A shim catches only what is looked up on PATH."""
    real = [path for path in on_path(DEFAULT_MANAGER, os.environ) if not is_shim(path)]
    example = f", such as {real[0]}," if real else ""
    text = (
        f"a package manager that is started by its path{example} is not gated, and neither is one that corepack starts"
    )
    remedy = "Where an editor or a job starts one so, put `safeinstall` and its name, or the shim's path."
    return Diagnosis("note", "not gated", text, remedy)


def _advisories() -> Diagnosis:
    remedy = "Run `safeinstall advisories update`."
    try:
        index = Advisories.open()
    except SafeinstallError as error:
        return _failure("advisories", error)
    if index is None:
        return Diagnosis("note", "advisories", "the index of known malware is missing", remedy)
    now = time.time()
    text = f"{index.records:,} records, built {(now - index.built) / DAY:.0f} days ago"
    if index.stale(now):
        return Diagnosis("note", "advisories", f"the index is stale: {text}", remedy)
    return Diagnosis("ok", "advisories", text)
