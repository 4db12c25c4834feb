"""One install by pnpm or Yarn, top to bottom: resolve, check the lockfile, confirm the pins, and build."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from safeinstall.core.tree import describe
from safeinstall.errors import ManagerError
from safeinstall.managers.interface import Ended, Exit, Gate, StagedProject
from safeinstall.managers.stubbed.broker import StubBroker
from safeinstall.managers.stubbed.command import StubbedCommand
from safeinstall.managers.stubbed.dialect import Launch, OnHost
from safeinstall.managers.stubbed.lockfile import LockedPackage
from safeinstall.managers.stubbed.notes import KeptFact
from safeinstall.managers.stubbed.registry import RegistryClient
from safeinstall.managers.stubbed.resolution import Resolution, Resolver, ResolvingFailed
from safeinstall.managers.stubbed.sandboxed import StubbedSandbox
from safeinstall.managers.stubbed.staged_files import locked_so_far, plain_files, read_lockfile
from safeinstall.managers.stubbed.tree import InstalledTree

_REFUSED = Exit(1, b"", succeeded=False)  # The gate has the reason.


class StubbedInstall:
    def __init__(self, command: StubbedCommand, stage: StagedProject, gate: Gate) -> None:
        self._command = command
        self._dialect = dialect = command.dialect
        self._stage = stage
        self._gate = gate
        self._staged = plain_files(stage.on_host)
        self._sandbox = StubbedSandbox(command, stage, gate)
        self._client = RegistryClient(command.family.name, dialect, stage)
        # That the lockfile fits the manifests. If it does not after all, `_check_result` refuses the build.
        self._settled = KeptFact("settled", command, self._staged)
        self._confirmed = KeptFact("confirmed", command, self._staged)  # That the manager heeds our pins.
        self._has_code = bool(command.code)

    def run(self) -> Exit:
        self._stage.start(shown_over=self._dialect.cache.shown_over)
        self._stage_copied_folders(locked_so_far(self._dialect))
        try:
            resolution = self._resolve()
        except ResolvingFailed as failure:
            self._stage.show_stderr(failure.ended.stderr)
            return Exit(failure.ended.code, failure.ended.stdout, succeeded=False)
        if not self._may_fetch(resolution):
            return _REFUSED
        if resolution.to_adopt:
            self._adopt(resolution.to_adopt)
        return self._build(resolution)

    # Resolving

    def _resolve(self) -> Resolution:
        declared = self._command.surveyed.local.sources
        resolver = Resolver(
            self._dialect, self._stage, self._gate, self._client, self._run_resolving, declared, self._has_code
        )
        if self._dialect.is_frozen or (self._is_plain_install() and self._settled.holds()):
            return resolver.as_locked()
        return resolver.resolve()

    def _is_plain_install(self) -> bool:
        """Whether the command asks for nothing new, and no package can have changed in its own folder."""
        routed = self._dialect.routed
        has_local_packages = any(source.is_local for source in self._command.surveyed.local.sources)
        is_plain = routed.command == "install" and set(routed.args) <= {"install", "i", "--offline"}
        return is_plain and not has_local_packages

    def _run_resolving(self, launch: Launch, copy: str) -> Ended:
        scratch = self._stage.new_folder() if self._has_code else None  # Its code could poison a cache.
        with self._dialect.cache.lent(locked_so_far(self._dialect), scratch=scratch) as rules:
            node = self._sandbox.node if self._has_code and self._command.program.is_native else ()
            return self._run_on_copy(launch._replace(rules=[*launch.rules, *rules]), copy, node)

    def _run_on_copy(self, launch: Launch, copy: str, node: Sequence[str] = ()) -> Ended:
        broker = StubBroker(self._command, self._stage, self._gate, None, node)
        return self._sandbox.run_on_copy(launch, broker, copy)

    def _stage_copied_folders(self, packages: Sequence[LockedPackage]) -> None:
        """Bring in all of each local package that the manager copies, as opposed to linking it."""
        copied = {package.source.place for package in packages if package.source}
        copied.update(self._command.surveyed.local.copied)
        for folder in sorted(copied):
            if os.path.isabs(folder) and os.path.realpath(folder) in self._stage.layout.local_folders:
                self._stage.wait_until_filled()
                self._gate.before_packing(folder)

    def _may_fetch(self, resolution: Resolution) -> bool:
        planned = list(resolution.planned())
        left_out = [each.path for package, each in planned if package.is_optional or self._dialect.omits_packages]
        return self._gate.check_lockfile([each for _, each in planned], left_out=left_out)

    def _adopt(self, resolved: OnHost) -> None:
        """Put the lockfile and the manifests from the copy into the stage."""
        for path in self._command.resolved_files:
            if os.path.isfile(resolved(path)) and describe(resolved(path)) != describe(self._staged(path)):
                Path(self._staged(path)).write_bytes(Path(resolved(path)).read_bytes())

    # Building

    def _build(self, resolution: Resolution) -> Exit:
        dialect, stage = self._dialect, self._stage
        dialect.check_settings(self._staged)
        self._stage_copied_folders(resolution.packages)
        launch = dialect.building(as_resolved=resolution.to_adopt is not None)
        with ThreadPoolExecutor(1) as pool:
            confirmed = pool.submit(self._confirm_pins)
            with dialect.cache.lent(resolution.packages, scratch=None) as rules:
                stage.wait_until_filled()
                tree = InstalledTree(dialect, stage, self._gate, self._client, resolution)
                broker = StubBroker(self._command, stage, self._gate, tree)
                confirmed.result()
                with dialect.while_building(self._staged):
                    ended = self._sandbox.run(launch._replace(rules=[*launch.rules, *rules]), broker)
                succeeded = ended.code == 0 or self._has_only_left_scripts_out(ended, broker)
                if succeeded:
                    self._check_result(resolution, broker)
                    tree.finish()
        return Exit(ended.code, ended.stdout, succeeded, dialect.skip_reason)

    def _confirm_pins(self) -> None:
        if not self._confirmed.holds():
            self._dialect.confirm_pins(self._run_on_manifests)
            self._confirmed.write()

    def _run_on_manifests(self, launch: Launch) -> Ended:
        return self._run_on_copy(launch, self._stage.copy_manifests())

    def _has_only_left_scripts_out(self, ended: Ended, broker: StubBroker) -> bool:
        return not broker.has_failed_script and self._dialect.has_installed_despite_failing(ended, self._staged)

    def _check_result(self, resolution: Resolution, broker: StubBroker) -> None:
        """Raise unless the build has kept to our settings, and to the lockfile that was checked."""
        dialect, name = self._dialect, self._command.family.name
        if dialect.greets and not broker.was_greeted:
            cause = f"{name} ran without safeinstall's plugin, so nothing that it did can be vouched for."
            raise ManagerError(cause, "Please report this.")
        self._settled.forget()
        written = read_lockfile(dialect, self._staged)
        checked = {package.content for package in resolution.packages}
        is_unchanged = written == locked_so_far(dialect)
        if not is_unchanged and not checked.issuperset(package.content for package in written):
            cause = f"{dialect.files.lockfile} has gained packages since it was checked."
            raise ManagerError(cause, "Run the command again. If this repeats, see whether a script changes that file.")
        if not dialect.is_frozen and not dialect.omits_packages and len(written) == len(resolution.packages):
            self._settled.write()
