"""Answers the stub: a script goes to the gate, git to a mirror, and an unexpected program ends the install."""

import json
import os
import re
import signal
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from safeinstall.core.manifest import IMPLIED_BUILD
from safeinstall.core.script import OfferedVariables
from safeinstall.errors import ManagerError
from safeinstall.files import is_within
from safeinstall.managers.fields import Fields, checked
from safeinstall.managers.interface import Gate, ScriptRequest, StagedProject
from safeinstall.managers.line_server import Answer
from safeinstall.managers.npm.environment import sort_offered
from safeinstall.managers.stubbed.command import StubbedCommand
from safeinstall.managers.stubbed.dialect import PROGRAM_FOLDER
from safeinstall.managers.stubbed.git import answer_git, is_upload_pack
from safeinstall.managers.stubbed.local_packages import folders_from
from safeinstall.managers.stubbed.tree import InstalledTree

STAND_IN = "stand-in"  # Under this name the stub's first argument is the program that was meant.

_OFFERED = "SAFEINSTALL_OFFERED_"  # See inside/only-stub.js.
_GREETING = "safeinstall-greeting"
_SHELLS = ("sh", "bash", "dash", "script-shell")
_MANAGERS = ("npm", "pnpm", "yarn")
_LIST_PROCESSES = ("ps", "pgrep")
_SET_BY_MANAGERS = ("npm_config_user_agent", "PNPM_SCRIPT_SRC_DIR", "PROJECT_CWD")
_NPMS_NODE_GYP = "node_modules/@npmcli/run-script/lib/node-gyp-bin"
_INTERRUPT_TRAP = re.compile(r"^trap '[^']*' INT; ")  # pnpm 11 puts it before a script that it rebuilds.
_NOT_FOUND = 127


class StartedProgram(NamedTuple):
    """What the manager has tried to start."""

    name: str
    args: Sequence[str]
    cwd: str
    variables: Mapping[str, str]


class StubBroker:
    """Serves one run of the manager. Without a `tree`, that run only resolves, and no script runs in it.

    `node` is the command that the manager gets when it asks for Node, in a run that may load the project's code.
    """

    def __init__(
        self,
        command: StubbedCommand,
        stage: StagedProject,
        gate: Gate,
        tree: InstalledTree | None,
        node: Sequence[str] = (),
    ) -> None:
        self._node = node
        self.was_greeted = False
        self.has_failed_script = False
        self._command = command
        self._stage = stage
        self._gate = gate
        self._tree = tree

    def answer(self, line: bytes) -> Answer:
        """Answer one stub. Each arrives on a thread of its own."""
        started = _parse(line)
        name, args = started.name, started.args
        event = started.variables.get("npm_lifecycle_event")
        is_shell = name in _SHELLS and "-c" in args
        if name == _GREETING:
            self._command.dialect.confirm_greeting(args)
            self.was_greeted = True
            return {"code": 0}
        if name == "git" or (is_shell and not event and is_upload_pack(args[-1])):
            return answer_git(args, self._gate, self._stage.system.path, is_shell=is_shell)
        if is_shell and event:
            return self._script(started, event, _INTERRUPT_TRAP.sub("", args[-1], count=1))
        if [name, *args] == IMPLIED_BUILD.split():
            return self._script(started, "install", IMPLIED_BUILD)
        return self._other(started, is_shell=is_shell)

    def _other(self, started: StartedProgram, *, is_shell: bool) -> Answer:
        if is_shell:
            # pnpm's watchdog, which waits for the end of its input, or a question about the system.
            return {"code": _NOT_FOUND, "drain": True}
        if started.name in ("node", "node-gyp") and list(started.args) in (["--version"], ["-v"]):
            return {"code": 0, "stdout": f"v{self._command.node.version}\n"}
        if started.name == "node" and self._node:  # pnpm 12 has no JavaScript of its own for a pnpmfile.
            return {"become": [*self._node, *started.args], "env": dict(started.variables)}
        if started.name in _LIST_PROCESSES:
            return {"code": 0}  # pnpm looks for children to end. Every script has ended with its sandbox.
        if started.name in _MANAGERS:
            raise _git_dependency_builds()
        raise ManagerError(
            f"{self._command.family.name} tried to start {started.name}, which is no lifecycle script.",
            "If the project's own code in the manager does that, take it out. Otherwise please report this.",
        )

    def _script(self, started: StartedProgram, event: str, command: str) -> Answer:
        layout = self._stage.layout
        if not any(is_within(started.cwd, folder) for folder in layout.staged_folders):
            raise _git_dependency_builds()
        if self._tree is None:
            return {"code": 0}  # It runs when the tree is built.
        with self._tree.ready_for_script(started.cwd):
            result = self._gate.run_script(ScriptRequest(started.cwd, event, command, self._offered(started, event)))
        code = result.code
        if code is None:
            code = 128 + signal.Signals.__members__.get(result.signal or "", signal.SIGKILL)
        if code:
            self.has_failed_script = True
        return {"code": code, "stdout": result.stdout, "stderr": result.stderr}

    def _offered(self, started: StartedProgram, event: str) -> OfferedVariables:
        """Sort a script's variables. Yarn's own folder of programs is not in a script's sandbox, so PATH is ours."""
        npm = self._command.dialect.npm
        variables = {**started.variables, "npm_lifecycle_event": event}
        if not variables.get("npm_config_node_gyp", "").startswith(PROGRAM_FOLDER):
            variables["npm_config_node_gyp"] = f"{npm.npm.root}/node_modules/node-gyp/bin/node-gyp.js"
        offered = sort_offered(variables, npm.config)

        layout = self._stage.layout
        bins = [*offered.path, *(f"{folder}/node_modules/.bin" for folder in folders_from(started.cwd))]
        in_project = [path for path in bins if any(is_within(path, top) for top in layout.staged_folders)]
        path = [folder for folder in dict.fromkeys(in_project) if "/node_modules/node_modules/" not in folder]
        own = {name: value for name, value in variables.items() if name in _SET_BY_MANAGERS}
        path.append(f"{npm.npm.root}/{_NPMS_NODE_GYP}")
        return replace(offered, harmless={**offered.harmless, **own}, path=tuple(path))


def _parse(line: bytes) -> StartedProgram:
    try:
        fields = Fields(json.loads(line))
        argv = fields.texts("argv")
        variables = {name: checked(value, str, name) for name, value in fields.get("env", dict).items()}
        if os.path.basename(argv[0]) == STAND_IN:
            del argv[0]
            offered = [name for name in variables if name.startswith(_OFFERED)]
            variables = {name.removeprefix(_OFFERED): variables[name] for name in offered}
        return StartedProgram(os.path.basename(argv[0]), argv[1:], fields.get("cwd", str), variables)
    except (ValueError, IndexError, RecursionError) as error:
        raise ManagerError(f"The stub sent something that cannot be read: {error}.", "Please report this.") from None


def _git_dependency_builds() -> ManagerError:
    return ManagerError(
        "A git dependency has to be built, with an install of its own that safeinstall cannot gate.",
        "Depend on its release in a registry. Or clone it, run `safeinstall npm install` and `npm pack` there, and "
        "depend on that tarball.",
    )
