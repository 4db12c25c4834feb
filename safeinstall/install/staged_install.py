"""One run of the package manager on the stage, with its gate and its scripts: the user's install, or a nested one."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from safeinstall.cancel import Cancel
from safeinstall.core.access.toolchain import Toolchain
from safeinstall.core.git_mirrors import GitMirrors
from safeinstall.core.identity.eligibility import GrantEligibility
from safeinstall.core.identity.index import PackageIndex
from safeinstall.core.identity.proofs import Proofs
from safeinstall.core.stage.nested_staging import NestedStaging
from safeinstall.core.stage.record import proved_folders, read_record
from safeinstall.core.stage.staging import Staging
from safeinstall.install.gate import InstallGate
from safeinstall.install.grant_use import RELEASE_CHECKS
from safeinstall.install.manager_sandbox import ManagerSandbox
from safeinstall.install.outcome import Progress, SkippedScript
from safeinstall.install.script_gate import ScriptGate
from safeinstall.install.transaction import Transaction
from safeinstall.managers.command import Command
from safeinstall.managers.interface import Exit, Inputs
from safeinstall.policy.model import Policy
from safeinstall.scripts.questions import NestedAnswer, ScriptQuestion

if TYPE_CHECKING:
    from safeinstall.core.delivery.destinations import Destinations
    from safeinstall.scripts.runner import ScriptRunner


@dataclass(frozen=True)
class Nesting:
    """The terms of an install that a script has asked for."""

    outer: "StagedInstall"
    command: Command
    inputs: Inputs
    shown: Sequence[str]  # The staged paths that its manager sees.
    # No script has had a say in its manifests or its node_modules. Otherwise it could lend its code to a grant there.
    is_as_user_left_it: bool
    handed_down: Mapping[str, str]  # The script's own variables, for the project's other scripts.
    cancel: Cancel


class StagedInstall:
    """Makes the parts of one install, and gives each just what it needs. `answer` hears its scripts' questions."""

    def __init__(
        self,
        transaction: Transaction,
        command: Command,
        inputs: Inputs,
        progress: Progress,
        answer: Callable[["StagedInstall", ScriptQuestion], NestedAnswer],
        nesting: Nesting | None = None,
    ) -> None:
        self.transaction = transaction
        self.command = command
        self.inputs = inputs
        self.layout = layout = inputs.layout
        self.depth: int = nesting.outer.depth + 1 if nesting else 0
        self._progress = progress
        self._answer = partial(answer, self)
        self._nesting = nesting
        policy, ledger, options = transaction.policy, transaction.ledger, transaction.options
        self._cancel = nesting.cancel if nesting else ledger.cancel
        self._scratch = self._make_scratch()

        self.packages = packages = PackageIndex(layout, inputs.registries, policy.fetch.hosts)
        self.staging: Staging = self._make_staging()
        proofs = Proofs(packages, inputs.registries, self.staging.on_host)
        self.eligibility = GrantEligibility(
            layout, self._policy_for_grants(), packages, proofs, self.staging.on_host, cache(self._proved_earlier)
        )
        self._runner: ScriptRunner | None = None
        self._making_runner = threading.Lock()
        self._sandbox = ManagerSandbox(
            manager_name=transaction.manager.name,
            inputs=inputs,
            policy=policy,
            options=replace(options, colour=False) if nesting else options,
            backend=transaction.backend,
            staging=self.staging,
            scratch=self._scratch,
            ledger=ledger,
            on_reached=transaction.grant_use.note_host,
            progress=progress,
            while_idle=None if nesting else self._use_idle_time,
            cancel=self._cancel,
        )
        self._scripts = ScriptGate(
            layout=layout,
            policy=policy,
            packages=packages,
            eligibility=self.eligibility,
            staging=self.staging,
            ledger=ledger,
            runner=self._script_runner,
            leave_out=options.leave_out,
            effects=transaction.effects,
            cancel=self._sandbox.cancel,
        )
        self.gate = InstallGate(
            inputs=inputs,
            policy=policy,
            packages=packages,
            proofs=proofs,
            eligibility=self.eligibility,
            staging=self.staging,
            scripts=self._scripts,
            mirrors=GitMirrors(self._sandbox.mirrors, inputs.scripts.user_variables, self._sandbox.cancel),
            ledger=ledger,
            screen_packages=options.screen_packages,
        )

    @cached_property
    def destinations(self) -> "Destinations":
        """Made with the runner, or else for the final review."""
        from safeinstall.core.delivery.destinations import Destinations

        policy, stage = self.transaction.policy, self.transaction.workspace.stage
        return Destinations(self.layout, policy, self.packages, stage, self.inputs.files.own_files)

    def _make_scratch(self) -> Path:
        scratch = self.transaction.workspace.scratch
        if self._nesting:
            import tempfile

            scratch = tempfile.mkdtemp(prefix="nested-", dir=scratch)
        return Path(scratch)

    def _make_staging(self) -> Staging:
        files, policy = self.inputs.files, self.transaction.policy
        if self._nesting:
            outer = self._nesting.outer.staging
            return NestedStaging(outer, self._nesting.shown, self.layout, files, policy, self.packages)
        stage, may_overlay = self.transaction.workspace.stage, self.transaction.backend.may_overlay()
        return Staging(stage, self.layout, files, policy, self.packages, may_overlay=may_overlay)

    def _policy_for_grants(self) -> Policy:
        """Return the policy, less its trust in the project's overrides and installed files if a script chose those."""
        policy = self.transaction.policy
        if self._nesting and not self._nesting.is_as_user_left_it:
            return replace(policy, trust_project=False)
        return policy

    def _proved_earlier(self) -> set[str]:
        return proved_folders(self.layout.root, read_record(self.layout.root, self.transaction.key))

    def _use_idle_time(self) -> None:
        """Load the code that is needed later, so that the manager did not have to wait for it."""
        self._script_runner()
        self.staging.survey_sources_early()
        if self.transaction.options.while_idle:
            self.transaction.options.while_idle()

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

        transaction, layout, packages = self.transaction, self.layout, self.packages
        policy, options = transaction.policy, transaction.options
        redactor = transaction.ledger.redactor
        toolchain = Toolchain(transaction.backend, self.inputs.scripts, layout.places, self._scratch)
        planner = Planner(
            layout=layout,
            policy=policy,
            packages=packages,
            staging=self.staging,
            toolchain=toolchain,
            redactor=redactor,
            habits=self.inputs.habits,
            destinations=self.destinations,
        )
        return ScriptRunner(
            planner=planner,
            staging=ScriptStaging(self.staging, layout, packages, policy.deny, from_nothing=options.trial),
            backend=transaction.backend,
            workspace=transaction.workspace,
            policy=policy,
            lock=transaction.behaviour_lock,
            reuse=ScriptReuse(packages, toolchain, policy, redactor) if options.use_cache else None,
            redactor=redactor,
            listener=transaction.ledger,
            effects=transaction.effects,
            answer=self._answer,
            handed_down=self._nesting.handed_down if self._nesting else {},
        )

    def run_manager(self) -> Exit:
        """Run the package manager on the stage, and with it every script."""
        self._progress.step("staging")
        try:
            ended = self.transaction.manager.install(self.command, self._sandbox, self.gate)
        finally:
            self._sandbox.close()
            self._note_grant_use()
        if self.transaction.ledger.scripts() and not self._nesting:
            self._script_runner().trim_cache()
        return ended

    def _note_grant_use(self) -> None:
        grant_use = self.transaction.grant_use
        if self.transaction.options.screen_packages:
            grant_use.note_exemptions(self.packages.packages().values(), RELEASE_CHECKS)
        grant_use.note_code(self.inputs.code)
        sources = [planned.source for planned in self.packages.planned().values() if planned.source]
        grant_use.note_sources([*self.inputs.declared, *sources], self.layout.local_folders - {self.layout.root})

    def skipped(self, ended: Exit) -> tuple[SkippedScript, ...]:
        return tuple(self._scripts.skipped(ended))

    def probe_imports(self) -> None:
        """Import each new package once, if the user or the policy wants that."""
        policy = self.transaction.policy
        if not self.transaction.options.probe_imports and not policy.probe_imports:
            return
        from safeinstall.install.imports import ImportProbes

        probes = ImportProbes(self.layout, policy, self.packages, self.staging, self._script_runner())
        unpacked = filter(None, map(self.packages.at, self.packages.unpacked()))
        self.transaction.grant_use.note_exemptions(unpacked, ["imports"])
        probes.run(self._progress, self._cancel)
        self._script_runner().trim_cache()
