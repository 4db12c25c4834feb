"""The package manager's own sandbox: untraced, with the stage at the real paths, and no way out but the gateway."""

import itertools
import shutil
import socket
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from safeinstall.cancel import Cancel
from safeinstall.core.access.manager import ManagerNeeds, SandboxSystem, manager_hosts, plan_for_manager
from safeinstall.core.access.plan import PathRule
from safeinstall.core.disk import DiskFull, first_full
from safeinstall.core.layout import is_system
from safeinstall.core.sandbox.backend import Backend, shell_files
from safeinstall.core.sandbox.confine import OnOutput, Sandbox
from safeinstall.core.stage.pruning import prune_deleted_projects
from safeinstall.core.stage.staging import Staging
from safeinstall.install.ledger import Ledger
from safeinstall.install.options import InstallOptions
from safeinstall.install.outcome import Progress
from safeinstall.managers.interface import Ended, Inputs, OnBroker
from safeinstall.policy.findings import Finding, grant_for
from safeinstall.policy.match import host_denied, spell_host
from safeinstall.policy.model import Deny, Policy
from safeinstall.trace.events import DENIED, FORBIDDEN_ADDRESS, Event

_PRUNING_SECONDS = 1  # How long it may outlast the manager. A project may lie on a server that does not answer.
_MODULES = shutil.ignore_patterns("node_modules")


class ManagerSandbox:
    """Fills the stage and runs the manager on it, as a `StagedProject`.

    `scratch` is an empty folder outside the project.
    `while_idle` is called in the background once the stage is filled and the sandbox is up. What is left of that
    idle time goes to pruning. A nested install does neither.
    """

    def __init__(
        self,
        *,
        manager_name: str,
        inputs: Inputs,
        policy: Policy,
        options: InstallOptions,
        backend: Backend,
        staging: Staging,
        scratch: Path,
        ledger: Ledger,
        on_reached: Callable[[str, int], None],
        progress: Progress,
        while_idle: Callable[[], object] | None,
        cancel: Cancel,
    ) -> None:
        self.layout = inputs.layout
        self.hosts = manager_hosts(
            policy, inputs.registries, inputs.declared, inputs.scripts.upstream, inputs.further_hosts
        )
        self.cancel = cancel.child()
        self.redactor = ledger.redactor
        self.wants_colour = options.colour
        self.mirrors = scratch / "git"
        self._manager_name = manager_name
        self._cwd = inputs.files.cwd
        self._deny = policy.deny
        self._from_nothing = options.trial
        self._backend = backend
        self._staging = staging
        self._scratch = scratch
        self._ledger = ledger
        self._on_reached = on_reached
        self._progress = progress
        self._while_idle = while_idle
        self._is_filled = threading.Event()
        self._is_started = threading.Event()
        self._filling = threading.Thread(target=self._fill, name="staging", daemon=True)
        self._pruning = threading.Thread(target=prune_deleted_projects, args=[progress.notice], daemon=True)
        self._install_cancel = cancel
        self._staged: list[PathRule] = []
        self._numbers = itertools.count(1)

    @cached_property
    def system(self) -> SandboxSystem:
        backend = self._backend
        return SandboxSystem(backend.node, backend.python, backend.python_env, backend.path, shell_files(backend))

    def on_host(self, path: str) -> str:
        return self._staging.on_host(path)

    def new_folder(self) -> str:
        folder = self._scratch / f"manager-{next(self._numbers)}"
        folder.mkdir()
        return str(folder)

    def start(self, *, shown_over: Iterable[str] = (), may_do_nothing: bool = False) -> None:
        self.mirrors.mkdir()
        self._staged = self._staging.add_manifests()
        from_host = [rule.path for rule in self._staged if rule.source == rule.path]
        self._staging.make_room([*self._backend.shown_paths(), *from_host], covered=shown_over)
        if may_do_nothing:
            self._staging.prefer_sketches()
        self._filling.start()

    def run(self, argv: Sequence[str], needs: ManagerNeeds, on_broker: OnBroker) -> Ended:
        stdout = bytearray()
        stderr = bytearray()

        def take_output(stream: int, data: bytes) -> None:
            if stream == 1:
                stdout.extend(data)
            else:
                stderr.extend(data)
                self.show_stderr(data)

        try:
            code = self._confine(argv, needs, self._staged, on_broker, take_output, self.cancel)
        finally:
            self.cancel.set()  # Whatever the manager still waited for is ended too.
        return Ended(code, bytes(stdout), bytes(stderr))

    def copy_manifests(self) -> str:
        copy = self.new_folder()
        for rule in self._staged:
            if rule.access == "writable" and rule.source:
                shutil.copytree(rule.source, copy + rule.path, symlinks=True, ignore=_MODULES, dirs_exist_ok=True)
        return copy

    def run_aside(self, argv: Sequence[str], needs: ManagerNeeds, on_broker: OnBroker, *, copy: str | None) -> Ended:
        shown = []
        if copy:
            for rule in self._staged:
                shown.append(replace(rule, source=copy + rule.path) if rule.access == "writable" else rule)
        output = {1: bytearray(), 2: bytearray()}

        def take_output(stream: int, data: bytes) -> None:
            output[stream].extend(data)

        code = self._confine(argv, needs, shown, on_broker, take_output, self._install_cancel)
        return Ended(code, bytes(output[1]), bytes(output[2]))

    def show_stderr(self, data: bytes) -> None:
        if self._ledger.is_passing:  # Otherwise the manager is only complaining about our refusal.
            self._progress.manager_stderr(data)

    def wait_until_filled(self) -> None:
        self._is_filled.wait()
        self._progress.step("resolving and fetching")

    def complete(self) -> None:
        self._staging.stage.complete()

    def close(self) -> None:
        """Wait for the work in the background, however the manager has ended."""
        self.cancel.set()
        self._is_started.set()
        if self._filling.is_alive():
            self._filling.join()
        if self._pruning.is_alive():
            self._pruning.join(_PRUNING_SECONDS)

    def _confine(
        self,
        argv: Sequence[str],
        needs: ManagerNeeds,
        staged: Sequence[PathRule],
        on_broker: OnBroker,
        on_output: OnOutput,
        cancel: Cancel,
    ) -> int:
        """Run one program in a sandbox that shows these rules for the project, and return its exit code."""

        def on_started(broker_socket: socket.socket) -> None:
            on_broker(broker_socket)
            self._is_started.set()

        plan = plan_for_manager(
            needs,
            staged=staged,
            mirrors=str(self.mirrors),
            hosts=self.hosts,
            home=self.layout.home,
            cwd=self._cwd,
            system_path=self._backend.path,
        )
        folder = Path(self.new_folder())
        sandbox = Sandbox(self._backend, plan, folder=folder / "view", scratch=folder / "scratch")
        result = sandbox.run_manager(
            argv,
            "/" if is_system(self._cwd) else self._cwd,
            on_output=on_output,
            on_network=self._check_network,
            on_broker=on_started,
            on_tick=self._check_room,
            cancel=cancel,
        )
        return 1 if result.exit_code is None else result.exit_code

    def _fill(self) -> None:
        try:
            self._staging.fill_modules(from_nothing=self._from_nothing)
            self._is_filled.set()
            if self._while_idle:
                self._is_started.wait()
                self._while_idle()
                self._pruning.start()
        except Exception as error:
            self._ledger.fail(error)
            self._is_filled.set()  # Only now, so that whoever waits finds the install ended.

    def _check_room(self) -> None:
        """End the install if a disk is full. The manager would clear up, and may forgive what failed."""
        full = first_full([self._staging.stage.folder, str(self._scratch)])
        if full is not None:
            self._ledger.fail(DiskFull(full))

    def _check_network(self, event: Event) -> None:
        if event.host and event.result in (DENIED, FORBIDDEN_ADDRESS):
            self._ledger.add([_refused_fetch(self._manager_name, event, self._deny)])
        elif event.op == "relay":
            self._on_reached(event.host, event.port)


def _refused_fetch(manager: str, event: Event, deny: Deny) -> Finding:
    """Return the finding for a connection that the gateway did not let the manager make."""
    host = spell_host(event.host, event.port)
    sent = f"{manager} was sent to {host}"
    if host_denied(deny.hosts, event.host, event.port):
        return Finding("denied", "block", f"{sent}, which the policy denies", subject=host)
    if event.result == FORBIDDEN_ADDRESS:
        return Finding("fetch-host", "hold", f"{sent}, which leads to a local or link-local address", subject=host)
    message = f"{sent}, by the lockfile, a registry's metadata or a redirect"
    return Finding("fetch-host", "hold", message, subject=host, grant=grant_for("fetch-host", host))
