"""The steps of an install between getting its stage and committing it: the manager, import probes and the review."""

import os
import threading
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from safeinstall.core.access.toolchain import Toolchain
from safeinstall.core.delivery.destinations import Destinations
from safeinstall.core.delivery.review import DeliveryReview
from safeinstall.core.git_mirrors import GitMirrors
from safeinstall.core.identity.eligibility import GrantEligibility
from safeinstall.core.identity.index import PackageIndex
from safeinstall.core.identity.proofs import Proofs
from safeinstall.core.key import load_key
from safeinstall.core.repository import apply_settings
from safeinstall.core.sandbox.backend import Backend
from safeinstall.core.stage.record import RECORD_PATH, Record, proved_folders, read_record
from safeinstall.core.stage.stage import Change
from safeinstall.core.stage.staging import Staging
from safeinstall.core.stage.workspace import Workspace
from safeinstall.core.tree import is_folder, keeping_times
from safeinstall.install.gate import InstallGate
from safeinstall.install.ledger import Ledger
from safeinstall.install.manager_sandbox import ManagerSandbox
from safeinstall.install.options import InstallOptions
from safeinstall.install.outcome import Progress, SkippedScript
from safeinstall.install.recorder import Recorder
from safeinstall.install.script_gate import ScriptGate
from safeinstall.managers.command import Command
from safeinstall.managers.interface import Exit, Inputs, Installed, Manager
from safeinstall.policy.model import Policy
from safeinstall.rules import lock

if TYPE_CHECKING:
    from safeinstall.scripts.runner import ScriptRunner


class StagedInstall:
    """Makes the parts of one install, and gives each just what it needs. `run.install` calls the steps in order."""

    def __init__(
        self,
        manager: Manager,
        command: Command,
        inputs: Inputs,
        *,
        policy: Policy,
        options: InstallOptions,
        backend: Backend,
        workspace: Workspace,
        ledger: Ledger,
        progress: Progress,
    ) -> None:
        self._manager = manager
        self._command = command
        self._inputs = inputs
        self._layout = layout = inputs.layout
        self._policy = policy
        self._options = options
        self._backend = backend
        self._workspace = workspace
        self._stage = workspace.stage
        self._ledger = ledger
        self._progress = progress

        self._packages = packages = PackageIndex(layout, inputs.registries, policy.fetch.hosts)
        self._staging = staging = Staging(workspace.stage, layout, inputs.files, policy, packages)
        proofs = Proofs(packages, inputs.registries, staging.on_host)
        self._eligibility = GrantEligibility(
            layout, policy, packages, proofs, staging.on_host, proved_earlier=cache(self._proved_earlier)
        )
        self._destinations = Destinations(layout, policy, packages, workspace.stage)
        self._behaviour_lock = self._read_behaviour_lock()
        self._runner: ScriptRunner | None = None
        self._making_runner = threading.Lock()
        self._sandbox = ManagerSandbox(
            manager_name=manager.name,
            inputs=inputs,
            policy=policy,
            options=options,
            backend=backend,
            staging=staging,
            scratch=Path(workspace.scratch),
            ledger=ledger,
            progress=progress,
            while_idle=self._use_idle_time,
        )
        self._scripts = ScriptGate(
            layout=layout,
            policy=policy,
            packages=packages,
            eligibility=self._eligibility,
            staging=staging,
            ledger=ledger,
            runner=self._script_runner,
            leave_out=options.leave_out,
            cancel=self._sandbox.cancel,
        )
        self.gate = InstallGate(
            inputs=inputs,
            policy=policy,
            packages=packages,
            proofs=proofs,
            eligibility=self._eligibility,
            staging=staging,
            scripts=self._scripts,
            mirrors=GitMirrors(self._sandbox.mirrors, inputs.scripts.user_variables, self._sandbox.cancel),
            ledger=ledger,
            screen_packages=options.screen_packages,
        )

    def _read_behaviour_lock(self) -> lock.BehaviourLock | None:
        if not self._options.enforce_lock or not self._command.installs_project:
            return None
        return lock.read_lock(Path(self._layout.root, lock.FILE_NAME))

    def _proved_earlier(self) -> set[str]:
        return proved_folders(self._layout.root, read_record(self._layout.root, self._key))

    def _use_idle_time(self) -> None:
        """Load the code that is needed later, so that the manager did not have to wait for it."""
        self._script_runner()
        if self._options.while_idle:
            self._options.while_idle()

    def _script_runner(self) -> "ScriptRunner":
        """Return the runner, which is made by whichever thread needs it first."""
        with self._making_runner:
            if self._runner is None:
                self._runner = self._make_runner()
            return self._runner

    def _make_runner(self) -> "ScriptRunner":
        from safeinstall.core.stage.for_scripts import ScriptStaging
        from safeinstall.scripts.planner import Planner
        from safeinstall.scripts.reuse import ScriptReuse
        from safeinstall.scripts.runner import ScriptRunner

        layout, policy, packages = self._layout, self._policy, self._packages
        redactor = self._ledger.redactor
        toolchain = Toolchain(self._backend, self._inputs.scripts, layout.places, Path(self._workspace.scratch))
        planner = Planner(
            layout=layout,
            policy=policy,
            packages=packages,
            staging=self._staging,
            toolchain=toolchain,
            redactor=redactor,
            habits=self._inputs.habits,
            destinations=self._destinations,
        )
        return ScriptRunner(
            planner=planner,
            staging=ScriptStaging(self._staging, layout, packages, policy.deny, from_nothing=self._options.trial),
            backend=self._backend,
            workspace=self._workspace,
            policy=policy,
            lock=self._behaviour_lock,
            reuse=ScriptReuse(packages, toolchain, policy, redactor) if self._options.use_cache else None,
            redactor=redactor,
            listener=self._ledger,
        )

    def run_manager(self) -> Exit:
        """Run the package manager on the stage, and with it every script."""
        self._progress.step("staging")
        ended = self._manager.install(self._command, self._sandbox, self.gate)
        if self._ledger.scripts():
            self._script_runner().trim_cache()
        return ended

    def skipped(self, ended: Exit) -> tuple[SkippedScript, ...]:
        return tuple(self._scripts.skipped(ended))

    def probe_imports(self) -> None:
        from safeinstall.install.imports import ImportProbes

        probes = ImportProbes(self._layout, self._policy, self._packages, self._staging, self._script_runner())
        probes.run(self._progress, self._ledger.cancel)

    def review(self) -> list[Change]:
        """Put the last things into the stage, and return its changes. What is wrong with them goes in the ledger."""
        self._progress.step("inspecting")
        if self._staging.global_links:
            self._staging.global_links.settle()
        self._stage_git_settings()
        if not self._options.trial and self._ledger.is_passing:
            self._stage_record()
        changes = self._stage.changes()
        scripted = {run.package for run in self._ledger.scripts()}
        review = DeliveryReview(
            self._staging,
            self._layout,
            self._packages,
            self._policy,
            self._inputs.declared,
            scripted,
            self._destinations,
            self._script_runner().authors(),
        )
        self._ledger.add(review.check(changes, self._ledger.findings()))
        return changes

    def _stage_git_settings(self) -> None:
        repository = self._layout.repository
        changes = self._script_runner().git_changes()
        if repository and changes:
            self._stage.add_root(repository.config, as_folder=False)
            self._stage.add(repository.config)
            apply_settings(self._stage.path(repository.config), changes)

    def _stage_record(self) -> None:
        """Bring the record that `safeinstall verify` checks up to date."""
        project = self._layout.project
        if project is None or not self._layout.own_folders or not self._packages.planned():
            return
        if not is_folder(self._stage.path(f"{project}/node_modules")):
            return
        installed = Installed(self._stage.path(project), self._packages, self._script_runner().changed_modules())
        recorder = Recorder(project, self._key, self._stage.withheld, self._eligibility)
        record = recorder.record(self._manager, self._command, installed, self._ledger.scripts())
        if record:
            self._write_record(project, record)

    def _write_record(self, project: str, record: Record) -> None:
        sealed = record.sealed(self._key)
        real = Path(project, RECORD_PATH)
        if real.is_file() and real.read_bytes() == sealed:
            return
        staged = Path(self._stage.path(str(real)))
        with keeping_times(os.path.dirname(staged)):
            staged.unlink(missing_ok=True)
            staged.write_bytes(sealed)

    @cached_property
    def _key(self) -> bytes:
        return load_key()
