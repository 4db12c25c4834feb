"""One install, top to bottom."""

import os
import time
from dataclasses import replace

from safeinstall.core.redactor import Redactor
from safeinstall.core.sandbox.backends import choose
from safeinstall.core.stage.workspace import locked, open_workspace
from safeinstall.errors import EXIT_POLICY, PolicyError
from safeinstall.install.grant_use import GrantUse
from safeinstall.install.in_force import behaviour_lock_of, policy_warnings
from safeinstall.install.interrupts import Interrupts
from safeinstall.install.ledger import Ledger
from safeinstall.install.nested import NestedInstalls
from safeinstall.install.options import InstallOptions
from safeinstall.install.outcome import INTERRUPTED, Outcome, Progress
from safeinstall.install.staged_install import StagedInstall
from safeinstall.install.transaction import Transaction
from safeinstall.managers.command import Command
from safeinstall.managers.interface import Inputs, Manager
from safeinstall.policy.findings import Finding
from safeinstall.policy.model import Policy
from safeinstall.rules import lock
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
        self._grant_use = GrantUse(policy)
        self._interrupts = Interrupts()
        self._outcome = Outcome(
            redactor.words(command.words),
            command.root,
            profile=policy.profile,
            manager=command.words[0],
            manager_version=command.version,
            policy_ref=policy.ref,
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
                self._ledger.add([Finding(INTERRUPTED, "error", f"Interrupted by {received.name}.")])
                self._outcome = replace(self._outcome, failure_exit=128 + received)
            except Exception as error:
                self._note_failure(error)
        return self._concluded(seconds=time.monotonic() - began)

    def _lock_and_install(self) -> None:
        manager, command, progress = self._manager, self._command, self._progress
        inputs = manager.inputs(command)
        is_strict = self._policy.profile == "strict"
        backend = choose(self._options.backend, command.node, progress.notice, is_strict=is_strict)
        self._outcome = replace(self._outcome, backend=backend.name)
        folders = inputs.layout.install_folders
        with locked(folders, progress.notice) as was_disturbed, open_workspace(inputs.layout.root) as workspace:
            if was_disturbed:  # The manifests were read before the lock was ours, and may have been replaced since.
                command = manager.reread(command, trust_project=self._policy.trust_project)
                inputs = manager.inputs(command)
            try:
                behaviour_lock = self._read_behaviour_lock(command, inputs.layout.root)
                transaction = Transaction(
                    manager,
                    self._policy,
                    behaviour_lock,
                    self._options,
                    backend,
                    workspace,
                    self._ledger,
                    self._grant_use,
                )
                self._install(transaction, command, inputs)
            finally:
                self._interrupts.hold_off()
                self._outcome = replace(self._outcome, tracer=backend.tracers.name)

    def _read_behaviour_lock(self, command: Command, root: str) -> lock.BehaviourLock | None:
        if not self._options.enforce_lock or not command.installs_project:
            return None
        return behaviour_lock_of(root, self._policy)

    def _install(self, transaction: Transaction, command: Command, inputs: Inputs) -> None:
        """The manager, the review and the commit. Every `return` leaves the project as it was."""
        ledger, options, workspace = self._ledger, self._options, transaction.workspace
        nested = NestedInstalls(transaction)
        staged = StagedInstall(transaction, command, inputs, self._progress, nested.answer)
        if not staged.gate.check_reach():
            return

        try:
            ended = staged.run_manager()
        finally:
            self._outcome = replace(self._outcome, nested_projects=_other_projects(nested, inputs.layout.root))
        skipped = (*staged.skipped(ended), *nested.skipped)
        self._outcome = replace(self._outcome, manager_exit=ended.code, stdout=ended.stdout, skipped=skipped)
        if ledger.cancel.is_set() or not ended.succeeded:
            return
        staged.gate.require_all_checks()
        nested.require_all_checks()

        staged.probe_imports()
        if ledger.cancel.is_set():
            return

        from safeinstall.install.final_review import FinalReview  # It was loaded while the manager ran.

        self._progress.step("inspecting")
        review = FinalReview(staged, nested.in_project)
        changes = review.changes()
        if options.examine:
            options.examine(workspace.stage.path(inputs.layout.root))
        if not ledger.is_passing or options.trial:
            return

        self._interrupts.last_chance()
        workspace.commit(changes)
        self._outcome = replace(self._outcome, committed=True)
        review.keep_records_aside()

    def _note_failure(self, error: Exception) -> None:
        if self._outcome.committed:
            self._ledger.add([Finding("storage", "warn", f"could not tidy up after the install: {error}")])
        else:
            self._ledger.fail(error)

    def _concluded(self, *, seconds: float) -> Outcome:
        findings = self._ledger.findings()
        outcome = replace(self._outcome, scripts=self._ledger.scripts(), findings=findings, seconds=seconds)
        self._grant_use.note_scripts(outcome.scripts, outcome.skipped)
        outcome = replace(outcome, undecided=self._ledger.undecided(), grants=self._grant_use.used())
        if outcome.verdict == "error" and any(finding.rule == PolicyError.rule for finding in findings):
            return replace(outcome, failure_exit=EXIT_POLICY)
        return outcome


def _other_projects(nested: NestedInstalls, root: str) -> tuple[str, ...]:
    """Return the folders, bar `root` and relative to it, in which scripts have started an install."""
    roots = dict.fromkeys(install.layout.root for install in nested.in_project)
    return tuple(os.path.relpath(other, root) for other in roots if other != root)


def _ignored_settings(command: Command, policy: Policy) -> list[Finding]:
    warnings = policy_warnings(policy)
    for file, keys in command.ignored_settings.items():
        message = f"the {policy.profile} profile ignores these in the project's {file}: {', '.join(keys)}"
        warnings.append(Finding("ignored-setting", "warn", message))
    return warnings
