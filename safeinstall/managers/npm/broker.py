"""Answers the hook inside npm (see js/), by putting each of its questions to the gate."""

import itertools
import os
from typing import assert_never

from safeinstall.core.tree import is_plain_path
from safeinstall.errors import ManagerError, StorageError
from safeinstall.files import is_within
from safeinstall.managers.interface import Build, BuildQuery, Gate, ScriptRequest, StagedProject
from safeinstall.managers.line_server import Answer
from safeinstall.managers.npm import messages
from safeinstall.managers.npm.environment import sort_offered
from safeinstall.managers.npm.invocation import Invocation
from safeinstall.managers.npm.own_files import own_files

BROKER_PORT = 29518


class Broker:
    """Turns npm's questions into calls of the gate. `checkouts` is where npm checks out git dependencies."""

    def __init__(self, invocation: Invocation, stage: StagedProject, gate: Gate, checkouts: str) -> None:
        self.was_greeted = False  # The hook has confirmed its patches.
        self.has_reified = False
        self._invocation = invocation
        self._stage = stage
        self._gate = gate
        self._checkouts = checkouts
        self._rounds = itertools.count(1)
        self._queries: dict[int, BuildQuery] = {}  # By round, those whose histories npm is fetching.

    def answer(self, line: bytes) -> Answer:
        """Answer one question. Each arrives on a thread of its own."""
        message = messages.parse_message(line)
        gate = self._gate
        match message:
            case messages.Ready():
                self._greet(message)
            case messages.Complete():
                self._stage.complete()
            case messages.Plan():
                return {"foreign": gate.check_packages(message.packages, tree=message.tree, left_out=message.left_out)}
            case messages.AskYoung():
                return gate.choices(message.name, message.times)._asdict()
            case messages.Resolve():
                gate.check_source(message.source, message.name)
            case messages.Unpack():
                gate.check_unpacking(message.folder)
            case messages.ListRefs():
                return {"refs": gate.list_refs(message.url, message.source)}
            case messages.Clone():
                return {"mirror": gate.mirror(message.url, message.source, self._checkout(message.checkout))}
            case messages.FetchArchive():
                gate.check_repository(message.source, self._checkout(message.checkout))
            case messages.Pack():
                gate.before_packing(message.folder)
            case Build():
                return self._before_scripts(message)
            case messages.Histories():
                query = self._queries.pop(message.round)
                gate.check_releases(query, message.answers, tree=message.tree)
            case messages.RunScript():
                return self._run_script(message)
            case messages.Reified():
                gate.finish_tree(message.tree)
                self.has_reified |= not is_within(message.tree, self._checkouts)
            case messages.Undecided():
                if self._invocation.installs_project:  # No other install heeds a project's list.
                    gate.note_undecided(message.packages)
            case messages.StraySpawn():
                cause = f"npm tried to start {message.program}, which is no lifecycle script."
                raise ManagerError(cause, "Please report this.")
            case messages.Unwritten():
                cause = f"npm could not write a file ({message.reason})."
                raise StorageError(cause, "Free some disk space, then run the command again.")
            case _:
                assert_never(message)
        return {}

    def _greet(self, ready: messages.Ready) -> None:
        self.was_greeted = True
        # npm would drop from the lockfile any workspace that it cannot see.
        if len(ready.workspaces) != len(self._invocation.workspaces):
            raise ManagerError(
                "npm does not find all of the project's workspaces in its sandbox.",
                "If `workspaces` leads through a link, name the real folder there.",
            )
        self._stage.wait_until_filled()

    def _checkout(self, folder: str | None) -> str | None:
        """Return the folder, provided that it is a place where npm checks out git dependencies."""
        if folder and (os.path.dirname(folder) != self._checkouts or not is_plain_path(folder)):
            raise ManagerError(f"npm would check out a git dependency in {folder}.", "Please report this.")
        return folder

    def _before_scripts(self, build: Build) -> Answer:
        if self._invocation.command == "rebuild":  # It fetches nothing, so its plan is what is installed.
            self._gate.check_packages(build.found, tree=self._stage.layout.root, from_disk=True)
        query = self._gate.check_build(build)
        number = next(self._rounds)
        self._queries[number] = query
        return {
            **messages.query_json(query, query.releases.wanted()),
            "round": number,
            "alone": [folder for folder in build.building if self._gate.runs_alone(folder)],
        }

    def _run_script(self, message: messages.RunScript) -> Answer:
        if "\0" in message.command:
            cause = f"The {message.event} script in {message.folder} holds a NUL character, so no shell can run it."
            raise ManagerError(cause, "Correct that script, or use another version of the package.")
        offered = own_files(self._invocation.npm, self._stage.layout).with_real_paths(message.variables)
        variables = sort_offered(offered, self._invocation.config)
        result = self._gate.run_script(ScriptRequest(message.folder, message.event, message.command, variables))
        return {"code": result.code, "signal": result.signal, "stdout": result.stdout, "stderr": result.stderr}
