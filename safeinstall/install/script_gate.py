"""The gate's part for scripts: whose each one is, whether it runs, and which never did."""

import os
import threading
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING

from safeinstall.cancel import Cancel
from safeinstall.core.access.grants import may_write_elsewhere
from safeinstall.core.identity.eligibility import GrantEligibility, lost_grant
from safeinstall.core.identity.index import PackageIndex
from safeinstall.core.identity.scripts import check_command, identify_script
from safeinstall.core.layout import Layout
from safeinstall.core.manifest import builds_addon, install_scripts, read_manifest
from safeinstall.core.script import Script
from safeinstall.core.stage.staging import Staging
from safeinstall.install.ledger import Ledger
from safeinstall.install.outcome import SkippedScript
from safeinstall.managers.interface import Exit, ScriptRequest
from safeinstall.policy.findings import Finding, Package
from safeinstall.policy.model import Policy
from safeinstall.releases.checks import denied_by_own_name
from safeinstall.scripts.effects import ScriptEffects
from safeinstall.scripts.results import ScriptResult

if TYPE_CHECKING:
    from safeinstall.install.known_needs import KnownNeeds
    from safeinstall.scripts.runner import ScriptRunner


class ScriptGate:
    """Identifies each script that the manager asks for, and runs it or leaves it out.

    `cancel` ends the scripts that are running, and starts no more.
    """

    def __init__(
        self,
        *,
        layout: Layout,
        policy: Policy,
        packages: PackageIndex,
        eligibility: GrantEligibility,
        staging: Staging,
        ledger: Ledger,
        runner: Callable[[], "ScriptRunner"],
        leave_out: Callable[[Package], bool] | None,
        cancel: Cancel,
        effects: ScriptEffects,
    ) -> None:
        self._layout = layout
        self._policy = policy
        self._packages = packages
        self._eligibility = eligibility
        self._effects = effects
        self._staging = staging
        self._ledger = ledger
        self._runner = runner
        self._leave_out = leave_out
        self._cancel = cancel
        self.was_cut_short = False  # A script did not get to its end, so its changes were not reviewed.
        self._writing_elsewhere = threading.Lock()
        self._lock = threading.Lock()  # Guards the rest.
        self._expected: set[str] = set()  # The folders of the packages that the manager set out to build.
        self._asked: set[str] = set()  # Those in which it then wanted a script run.
        self._left_out: dict[str, Package] = {}

    @cached_property
    def _known_needs(self) -> "KnownNeeds":
        from safeinstall.install.known_needs import KnownNeeds

        staging = self._staging
        return KnownNeeds(self._layout, self._policy, self._eligibility, self._effects, staging.on_host, staging.locate)

    def expect(self, folders: Iterable[str]) -> None:
        with self._lock:
            self._expected.update(folders)

    def before_packing(self, folder: str) -> None:
        real = os.path.realpath(folder)
        if real in self._layout.local_folders:
            with self._runner().alone():
                self._staging.add_sources(real)

    def runs_alone(self, folder: str) -> bool:
        package = self._packages.at(folder)
        return package is None or may_write_elsewhere(package, folder, self._policy.grants_for(package))

    def run(self, request: ScriptRequest) -> ScriptResult:
        package, folder = identify_script(request.folder, self._layout, self._packages, self._staging.on_host)
        is_left_out = self._policy.grants_for(package).skip or (self._leave_out and self._leave_out(package))
        with self._lock:
            self._asked.add(folder)
            if is_left_out:
                self._left_out[folder] = package
                return ScriptResult()
        if package.source != "project":
            objections = self._objections_to(package, self._staging.on_host(folder), request)
            if objections:
                self._ledger.add(objections)
                return ScriptResult()
        package, visible = self._eligibility.assess(package, folder)
        if self._eligibility.loses_a_grant(package):
            self._ledger.add([lost_grant(package)])
        script = Script(package, folder, request.event, request.command, folder, request.variables, visible)
        result = self._run_in_turn(self._known_needs.with_files(script))
        if self._cancel.is_set():
            self.was_cut_short = True
        return result

    def _run_in_turn(self, script: Script) -> ScriptResult:
        grants = self._policy.grants_for(script.package)
        if not script.build_folders and not may_write_elsewhere(script.package, script.folder, grants):
            return self._runner().run(script, self._cancel, is_alone=False)
        with self._writing_elsewhere:  # So no script changes an installer between our look at it and its run.
            return self._runner().run(self._known_needs.with_hooks(script), self._cancel, is_alone=True)

    def _objections_to(self, package: Package, on_host: str, request: ScriptRequest) -> list[Finding]:
        """Return what a dependency's own manifest has against running this script at all."""
        objections = denied_by_own_name(self._policy, package, on_host)
        wrong_command = check_command(package, on_host, request.event, request.command)
        if wrong_command:
            objections.append(wrong_command)
        return objections

    def skipped(self, ended: Exit) -> list[SkippedScript]:
        """Return the packages whose scripts did not run, so that an empty trace is not mistaken for a clean one."""
        with self._lock:
            skipped = [SkippedScript(package, "policy") for package in self._left_out.values()]
            never_asked = sorted(self._expected - self._asked)
        if not ended.succeeded or ended.skip_reason is None:
            return skipped
        for folder in never_asked:
            package = self._packages.at(folder)
            if package and self._has_scripts(folder):
                skipped.append(SkippedScript(package, ended.skip_reason))
        return skipped

    def _has_scripts(self, folder: str) -> bool:
        planned = self._packages.planned_at(folder)
        on_host = self._staging.on_host(folder)
        if planned and planned.has_scripts and install_scripts(read_manifest(on_host)):
            return True
        return builds_addon(on_host)
