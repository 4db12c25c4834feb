"""The package manager's own sandbox: untraced, with the stage at the real paths, and no way out but the gateway."""

import socket
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from safeinstall.cancel import Cancel
from safeinstall.core.access.manager import ManagerNeeds, manager_hosts, plan_for_manager
from safeinstall.core.access.plan import AccessPlan
from safeinstall.core.disk import DiskFull, first_full
from safeinstall.core.layout import is_system
from safeinstall.core.sandbox.backend import Backend
from safeinstall.core.sandbox.confine import Sandbox
from safeinstall.core.stage.pruning import prune_deleted_projects
from safeinstall.core.stage.staging import Staging
from safeinstall.install.ledger import Ledger
from safeinstall.install.options import InstallOptions
from safeinstall.install.outcome import Progress
from safeinstall.managers.interface import Inputs
from safeinstall.policy.findings import Finding, grant_for
from safeinstall.policy.match import host_denied, spell_host
from safeinstall.policy.model import Deny, Policy
from safeinstall.trace.events import DENIED, FORBIDDEN_ADDRESS, Event

_PRUNING_SECONDS = 1  # How long it may outlast the manager. A project may lie on a server that does not answer.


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
        self.hosts = manager_hosts(policy, inputs.registries, inputs.declared, inputs.scripts.upstream)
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
        self._stdout = bytearray()

    def run_node(
        self,
        args: Sequence[str],
        needs: ManagerNeeds,
        on_broker: Callable[[socket.socket], None],
        *,
        may_do_nothing: bool = False,
    ) -> tuple[int, bytes]:
        def on_started(broker_socket: socket.socket) -> None:
            on_broker(broker_socket)
            self._is_started.set()

        plan = self._plan(needs)
        if may_do_nothing:
            self._staging.prefer_sketches()
        self._filling.start()
        try:
            sandbox = Sandbox(self._backend, plan, folder=self._scratch / "view", scratch=self._scratch / "manager")
            result = sandbox.run_manager(
                [self._backend.node, *args],
                "/" if is_system(self._cwd) else self._cwd,
                on_output=self._take_output,
                on_network=self._check_network,
                on_broker=on_started,
                on_tick=self._check_room,
                cancel=self.cancel,
            )
        finally:
            self.cancel.set()  # Whatever the manager still waited for is ended too.
            self._is_started.set()
            self._filling.join()
        if self._pruning.is_alive():
            self._pruning.join(_PRUNING_SECONDS)
        code = 1 if result.exit_code is None else result.exit_code
        return code, bytes(self._stdout)

    def wait_until_filled(self) -> None:
        self._is_filled.wait()
        self._progress.step("resolving and fetching")

    def complete(self) -> None:
        self._staging.stage.complete()

    def _plan(self, needs: ManagerNeeds) -> AccessPlan:
        self.mirrors.mkdir()
        plan = plan_for_manager(
            needs,
            staged=self._staging.add_manifests(),
            mirrors=str(self.mirrors),
            hosts=self.hosts,
            home=self.layout.home,
            cwd=self._cwd,
            system_path=self._backend.path,
        )
        from_host = [rule.path for rule in plan.rules.values() if rule.source == rule.path]
        self._staging.make_room([*self._backend.shown_paths(), *from_host])
        return plan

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

    def _take_output(self, stream: int, data: bytes) -> None:
        if stream == 1:
            self._stdout += data
        elif self._ledger.is_passing:  # Otherwise the manager is only complaining about our refusal.
            self._progress.manager_stderr(data)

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
