"""`safeinstall doctor`."""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import typer

from safeinstall.cli import shim
from safeinstall.cli.settings import install_options, policy_at
from safeinstall.core.sandbox.backends import NAMES, choose
from safeinstall.demo.replay import prove_gate
from safeinstall.errors import EXIT_ERROR, SafeinstallError
from safeinstall.managers.npm.invocation import Invocation
from safeinstall.managers.npm.locate import find_npm, is_shim, on_path
from safeinstall.managers.npm.probe import Probe
from safeinstall.releases.advisories import Advisories
from safeinstall.report import terminal
from safeinstall.rules.lock import FILE_NAME, read_lock


class Check(NamedTuple):
    state: Literal["ok", "note", "FAIL"]  # Only FAIL means that installs are not gated, or cannot work.
    subject: str
    text: str
    remedy: str = ""


def doctor() -> None:
    """Check the set-up, prove that the gate works, and say how to mend what is wrong."""
    failed = False
    for check in _checks():
        failed |= check.state == "FAIL"
        print(f"{check.state:<5} {check.subject:<11} {terminal.shown(check.text, 600)}", flush=True)
        if check.remedy:
            print(f"{'':<17} -> {terminal.shown(check.remedy, 900)}", flush=True)
    raise typer.Exit(EXIT_ERROR if failed else 0)


def _checks() -> Iterator[Check]:
    try:
        invocation = Probe(find_npm(os.environ), []).answer()
    except SafeinstallError as error:
        yield Check("FAIL", "npm", error.cause, error.remedy)
    else:
        yield Check("ok", "node", f"{invocation.node.version} at {invocation.node.path}")
        yield Check("ok", "npm", f"{invocation.version} at {invocation.npm.root}")
        yield from _building(invocation)
        yield from _project_npm(invocation.root)
        yield _tried("policy", lambda: _policy(invocation.root))
        yield from _sandboxes(invocation)
    yield from map(_shim, shim.TOOLS)
    yield _tried("advisories", _advisories)


def _tried(subject: str, check: Callable[[], Check]) -> Check:
    try:
        return check()
    except SafeinstallError as error:
        return Check("FAIL", subject, error.cause, error.remedy)


def _building(invocation: Invocation) -> Iterator[Check]:
    folders = filter(None, (invocation.settings["nodedir"], invocation.node.headers))
    if headers := next((each for each in folders if os.path.isfile(f"{each}/include/node/node_api.h")), None):
        yield Check("ok", "headers", f"{headers}/include/node")
    else:
        remedy = "Install Node's headers (libnode-dev or nodejs-devel), or point npm's `nodedir` at them."
        yield Check("note", "headers", "none beside this Node, so addons cannot be compiled offline", remedy)
    if missing := [tool for tool in ("make", "c++") if not shutil.which(tool)]:
        yield Check(
            "note", "compiler", f"no {' or '.join(missing)}, so addons cannot be compiled", "Install make and g++."
        )


def _project_npm(project: str) -> Iterator[Check]:
    if os.path.exists(own := f"{project}/node_modules/.bin/npm"):
        text = f"{own} comes before the shim in `npm run` scripts, so an `npm install` in one is not gated"
        yield Check("note", "project", text, "Write `safeinstall npm install` in such a script.")


def _policy(project: str) -> Check:
    policy = policy_at(project)
    enforced = "enforced" if read_lock(Path(project, FILE_NAME)) else "none"
    return Check(
        "note" if policy.notes else "ok",
        "policy",
        "; ".join([f"profile {policy.profile}", f"behaviour lock: {enforced}", *policy.notes]),
    )


def _sandboxes(invocation: Invocation) -> Iterator[Check]:
    wanted = install_options().backend
    working: list[str] = []
    for name in dict.fromkeys((*NAMES, *([wanted] if wanted != "auto" else []))):
        needed = name == wanted or (wanted == "auto" and not working)
        try:
            # An engine that is not the one in use is not worth an image build.
            choose(
                name,
                invocation.node,
                (lambda line: terminal.write_lines([terminal.shown(line)])) if needed else _unbuilt,
            )
        except SafeinstallError as error:
            yield Check("FAIL" if name == wanted else "note", name, error.cause, error.remedy)
        else:
            working.append(name)
            yield Check("ok", name, "works")
    usable = [name for name in working if wanted in ("auto", name)]
    if not usable:
        yield Check(
            "FAIL", "gate", "no sandbox works, so every install is refused", "Follow one of the remedies above."
        )
    elif problem := prove_gate(usable[0]):
        yield Check("FAIL", "gate", problem, "Run `python -m safeinstall.demo` to see it happen, and report it.")
    else:
        yield Check("ok", "gate", f"on {usable[0]}, an honest script passed and one that read a decoy key was blocked")


def _unbuilt(_: str) -> None:
    raise SafeinstallError(
        "The engine answers, but has no image yet.", "Run `safeinstall image build` if you want to use it."
    )


def _shim(tool: str) -> Check:
    found = list(on_path(tool, os.environ))
    shims = [path for path in found if is_shim(path)]
    subject = f"{tool} shim"
    if shims and shims[0] == found[0]:
        with open(shims[0], "rb") as file:
            if file.read() == shim.script_for(tool):
                return Check("ok", subject, f"{shims[0]} is first on PATH")
        remedy = f"Run `safeinstall shim install --dir {os.path.dirname(shims[0])}`."
        return Check("note", subject, f"{shims[0]} belongs to another installation of safeinstall", remedy)
    installed = shims[0] if shims else str(shim.default_folder() / tool)
    if not is_shim(installed):
        return Check(
            "note", subject, f"not installed, so plain `{tool}` is not gated", "Run `safeinstall shim install`."
        )
    problem = f"is shadowed by {found[0]}, which comes first on PATH" if shims else "is not on PATH"
    remedy = f"Put this last in your shell's start-up file: {shim.path_advice(Path(installed).parent)}"
    return Check("FAIL", subject, f"{installed} {problem}, so plain `{tool}` is not gated", remedy)


def _advisories() -> Check:
    index, remedy = Advisories.open(), "Run `safeinstall advisories update`."
    if index is None:
        return Check("note", "advisories", "the index of known malware is missing", remedy)
    text = f"{index.records:,} records, built {(time.time() - index.built) / 86400:.0f} days ago"
    return (
        Check("note", "advisories", f"the index is stale: {text}", remedy)
        if index.stale(time.time())
        else Check("ok", "advisories", text)
    )
