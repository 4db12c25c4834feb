"""One install, top to bottom."""

import time
from dataclasses import replace

from safeinstall.core.redactor import Redactor
from safeinstall.core.sandbox.backends import choose
from safeinstall.core.stage.workspace import Workspace, locked, open_workspace
from safeinstall.errors import EXIT_POLICY, PolicyError
from safeinstall.install.interrupts import Interrupts
from safeinstall.install.ledger import Ledger
from safeinstall.install.options import InstallOptions
from safeinstall.install.outcome import Outcome, Progress
from safeinstall.install.staged_install import StagedInstall
from safeinstall.managers.command import Command
from safeinstall.managers.interface import Manager
from safeinstall.policy.findings import Finding
from safeinstall.policy.model import Policy
from safeinstall.trace.store import prune_traces


def install(
    manager: Manager, command: Command, policy: Policy, options: InstallOptions, progress: Progress, redactor: Redactor
) -> Outcome:
    """Run one install. Never raises: whatever goes wrong is an outcome, and then the project is unchanged."""
    return _Install(manager, command, policy, options, progress, redactor).run()


class _Install:
    def __init__(
        self,
        manager: Manager,
        command: Command,
        policy: Policy,
        options: InstallOptions,
        progress: Progress,
        redactor: Redactor,
    ) -> None:
        self._manager = manager
        self._command = command
        self._policy = policy
        self._options = options
        self._progress = progress
        self._ledger = Ledger(redactor, progress, keep_going=options.keep_going)
        self._interrupts = Interrupts()
        self._outcome = Outcome(
            redactor.words(command.words),
            command.root,
            profile=policy.profile,
            manager=manager.name,
            manager_version=command.version,
        )

    def run(self) -> Outcome:
        began = time.monotonic()
        with self._interrupts:
            try:
                self._ledger.add(_ignored_settings(self._command, self._policy))
                self._lock_and_install()
                prune_traces()
            except KeyboardInterrupt:
                received = self._interrupts.received
                self._ledger.add([Finding("interrupted", "error", f"Interrupted by {received.name}.")])
                self._outcome = replace(self._outcome, failure_exit=128 + received)
            except Exception as error:
                self._note_failure(error)
        return self._concluded(seconds=time.monotonic() - began)

    def _lock_and_install(self) -> None:
        manager, command, progress = self._manager, self._command, self._progress
        inputs = manager.inputs(command)
        backend = choose(self._options.backend, command.node, progress.notice)
        self._outcome = replace(self._outcome, backend=backend.name)
        folders = inputs.layout.install_folders
        with locked(folders, progress.notice) as was_disturbed, open_workspace(inputs.layout.root) as workspace:
            if was_disturbed:  # The manifests were read before the lock was ours, and may have been replaced since.
                command = manager.reread(command, trust_project=self._policy.trust_project)
                inputs = manager.inputs(command)
            try:
                staged = StagedInstall(
                    manager,
                    command,
                    inputs,
                    policy=self._policy,
                    options=self._options,
                    backend=backend,
                    workspace=workspace,
                    ledger=self._ledger,
                    progress=progress,
                )
                self._install(staged, workspace, inputs.layout.root)
            finally:
                self._interrupts.hold_off()

    def _install(self, staged: StagedInstall, workspace: Workspace, root: str) -> None:
        """The manager, the review and the commit. Every `return` leaves the project as it was."""
        ledger, options = self._ledger, self._options
        staged.gate.check_reach()
        if not ledger.is_passing:
            return

        ended = staged.run_manager()
        self._outcome = replace(
            self._outcome, manager_exit=ended.code, stdout=ended.stdout, skipped=staged.skipped(ended)
        )
        if ledger.cancel.is_set() or not ended.succeeded:
            return
        staged.gate.require_all_checks()

        if options.probe_imports or self._policy.probe_imports:
            staged.probe_imports()
        if ledger.cancel.is_set():
            return

        changes = staged.review()
        if options.examine:
            options.examine(workspace.stage.path(root))
        if not ledger.is_passing or options.trial:
            return

        self._interrupts.last_chance()
        workspace.commit(changes)
        self._outcome = replace(self._outcome, committed=True)

    def _note_failure(self, error: Exception) -> None:
        if self._outcome.committed:
            self._ledger.add([Finding("storage", "warn", f"could not tidy up after the install: {error}")])
        else:
            self._ledger.fail(error)

    def _concluded(self, *, seconds: float) -> Outcome:
        findings = self._ledger.findings()
        outcome = replace(self._outcome, scripts=self._ledger.scripts(), findings=findings, seconds=seconds)
        if outcome.verdict == "error" and any(finding.rule == PolicyError.rule for finding in findings):
            return replace(outcome, failure_exit=EXIT_POLICY)
        return outcome


def _ignored_settings(command: Command, policy: Policy) -> list[Finding]:
    notes = list(policy.notes)
    for file, keys in command.ignored_settings.items():
        notes.append(f"the {policy.profile} profile ignores these in the project's {file}: {', '.join(keys)}")
    return [Finding("ignored-setting", "warn", note) for note in notes]
