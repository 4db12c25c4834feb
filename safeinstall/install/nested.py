"""Carrying out the installs that the project's own scripts ask for, each while its script is paused.

Each has a manager's sandbox and a gate of its own, and works on the same stage. So there is one review and one commit.
"""

import itertools
import os

from safeinstall.core.access.nested import FETCHED_PROGRAMS
from safeinstall.core.manifest import MANIFEST
from safeinstall.core.tree import digest, is_plain_file, status_of
from safeinstall.errors import EXIT_HELD, ManagerError
from safeinstall.install.checked_trees import finished_unchecked
from safeinstall.install.nested_plan import NestedPlanner
from safeinstall.install.outcome import SkippedScript
from safeinstall.install.staged_install import Nesting, StagedInstall
from safeinstall.install.transaction import Transaction
from safeinstall.managers.interface import NestedRefusal, NestedRequest
from safeinstall.policy.findings import Finding, Package
from safeinstall.rules.nested import folder_in_words
from safeinstall.scripts.questions import NestedAnswer, ScriptQuestion
from safeinstall.scripts.results import ScriptRun

_REFUSED = NestedAnswer(EXIT_HELD, stderr="safeinstall did not run this install.\n")
_COARSEST_FILE_TIME_NS = 20_000_000  # The manager takes longer than this to start.


class NestedInstalls:
    """Answers scripts. Only one asks at a time, since each of the project's scripts has the stage to itself."""

    def __init__(self, transaction: Transaction) -> None:
        self.in_project: list[StagedInstall] = []  # In the order in which they began.
        self.skipped: list[SkippedScript] = []
        self._transaction = transaction
        self._numbers = itertools.count(1)
        self._shaped: set[str] = set()  # The manifests of the roots in which a script has named a source.
        self._unchecked: list[ManagerError] = []

    def answer(self, outer: StagedInstall, question: ScriptQuestion) -> NestedAnswer:
        """Carry out what one of `outer`'s scripts asks for. What is wrong with that goes in the ledger."""
        try:
            request = self._transaction.manager.read_nested(question.line)
        except ValueError as error:
            message = f"asked for an install in a way that cannot be read: {error}"
            return self._refuse(question, Finding("nested-install", "hold", message, subject="request"))
        try:
            nesting = self._plan(outer, question, request)
        except NestedRefusal as refusal:
            if request.fetches_nothing:  # Such as a rebuild for Electron, whose settings name an address.
                return self._decline(question, request, refusal)
            where = outer.layout.places.short(request.root or request.cwd)
            message = f"started `{request.name}` in {folder_in_words(where)}, but {refusal.cause}"
            held = Finding("nested-install", "hold", message, subject=where, grant=refusal.grant, remedy=refusal.remedy)
            return self._refuse(question, held)
        return self._install(nesting, is_in_project=request.root is not None)

    def require_all_checks(self) -> None:
        """Raise if a script has carried on past a failed install that left something unchecked."""
        if self._unchecked:
            raise self._unchecked[0]

    def _refuse(self, question: ScriptQuestion, finding: Finding) -> NestedAnswer:
        self._transaction.ledger.add([question.as_its_finding(finding)])
        return _REFUSED

    def _decline(self, question: ScriptQuestion, request: NestedRequest, refusal: NestedRefusal) -> NestedAnswer:
        message = f"ran `{request.name}` in its own sandbox, with its own grants and no `skip`, since {refusal.cause}"
        warning = Finding("nested-install", "warn", message, subject=request.name)
        self._transaction.ledger.add([question.as_its_finding(warning)])
        return NestedAnswer(0, is_declined=True)

    def _plan(self, outer: StagedInstall, question: ScriptQuestion, request: NestedRequest) -> Nesting:
        program_folder = f"{FETCHED_PROGRAMS}/{next(self._numbers)}"
        shaped = {*self._shaped, *self._transaction.effects.authors(), *question.changed}
        nesting = NestedPlanner(outer, question, request).plan(program_folder=program_folder, shaped=shaped)
        if request.root is None:
            outer.staging.stage.add_folder(program_folder)
        elif not request.names_only_releases:
            self._shaped.add(f"{request.root}/{MANIFEST}")
        settings = f"{request.root}/{outer.inputs.habits.settings_file}"
        if settings in shaped:
            short = outer.layout.places.short(settings)
            note = f"`{request.name}` did not read the changes that a script made to {short}"
            self._transaction.ledger.add([Finding("ignored-setting", "warn", note)])
        return nesting

    def _install(self, nesting: Nesting, *, is_in_project: bool) -> NestedAnswer:
        transaction = self._transaction
        transaction.ledger.redactor.learn(nesting.command.secrets)
        progress = _NestedProgress()
        staged = StagedInstall(transaction, nesting.command, nesting.inputs, progress, self.answer, nesting)
        if not staged.gate.check_reach():
            return _REFUSED
        if is_in_project:
            self.in_project.append(staged)

        manifests = _manifests_of(staged) if is_in_project else {}
        began = _file_time_now(staged)
        ended = staged.run_manager()
        transaction.effects.note_nested_install(staged.layout.root)
        self.skipped += staged.skipped(ended)
        if ended.succeeded and not nesting.cancel.is_set():
            staged.gate.require_all_checks()
            staged.probe_imports()
        else:
            self._note_what_is_left(staged, began)

        redacted = transaction.ledger.redactor.output
        stdout = redacted(ended.stdout.decode(errors="replace"))
        stderr = redacted(progress.stderr.decode(errors="replace"))
        now = _manifests_of(staged)
        changed = tuple(path for path, before in manifests.items() if now[path] != before)
        return NestedAnswer(ended.code, stdout, stderr, staged.layout.root, changed)

    def _note_what_is_left(self, failed: StagedInstall, began: int) -> None:
        """The manager takes back what it has unpacked when it fails. That is a claim, and the script may carry on."""
        if failed.gate.was_cut_short:
            self._unchecked.append(finished_unchecked("a nested install while a script was still running"))
        for folder in failed.packages.planned():
            if failed.packages.local(folder) or failed.gate.has_checked_releases:
                continue
            manifest = status_of(failed.staging.on_host(f"{folder}/{MANIFEST}"))
            if manifest and manifest.st_ctime_ns > began + _COARSEST_FILE_TIME_NS:
                name = os.path.relpath(folder, failed.layout.users_root)
                self._unchecked.append(finished_unchecked(f"a nested install that failed, and left {name} unchecked"))


def _manifests_of(install: StagedInstall) -> dict[str, str]:
    """Return what each manifest and lockfile of an install's own packages holds in the stage, by its real path."""
    contents = {}
    for folder in install.layout.own_folders:
        for name in install.inputs.files.manifest_names:
            staged = install.staging.on_host(f"{folder}/{name}")
            contents[f"{folder}/{name}"] = digest(staged) if is_plain_file(staged) else ""
    return contents


def _file_time_now(install: StagedInstall) -> int:
    """Return the time by the clock of the stage's file system, which may be another machine's."""
    folder = install.staging.stage.folder
    os.utime(folder)
    return os.stat(folder).st_ctime_ns


class _NestedProgress:
    """A `Progress` that keeps what the manager prints for the script. The ledger tells of each script as ever."""

    def __init__(self) -> None:
        self.stderr = bytearray()

    def manager_stderr(self, data: bytes) -> None:
        self.stderr += data

    def step(self, text: str) -> None:
        """Leave the outer install's step on show."""

    def notice(self, text: str) -> None: ...

    def script_started(self, package: Package, event: str) -> None: ...

    def script_ended(self, run: ScriptRun) -> None: ...
