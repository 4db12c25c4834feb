"""Takes each script that npm asks for in its turn, and runs it unless the policy skips it."""

import threading
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

from safeinstall.install.attempt import Attempt, Shared
from safeinstall.install.context import Context
from safeinstall.install.script_types import Reply, Request
from safeinstall.install.turns import Turns
from safeinstall.policy.findings import Package


class Scripts:
    def __init__(self, context: Context, shared: Shared) -> None:
        self.asked: set[str] = set()  # The folders in which npm wanted a script run.
        self.left_out: dict[str, Package] = {}
        self._context = context
        self._shared = shared
        self._turns = Turns()
        self._abandoned = threading.Event()

    def alone(self) -> AbstractContextManager[None]:
        return self._turns.take(alone=True)

    def runs_alone(self, folder: str) -> bool:
        """Whether a script there might write more than its own unpacked package."""
        package = self._context.packages.by_path.get(folder)
        return not package or "/node_modules/" not in folder or bool(self._context.policy.grants_for(package).write)

    def abandon(self) -> None:
        """Ends the scripts that are running, and starts no more."""
        self._abandoned.set()

    def run(self, request: Request) -> Reply:
        context = self._context
        grants = context.policy.grants_for(request.package)
        self.asked.add(request.folder)
        if request.is_probe:
            offline = grants.offline or bool(grants.hosts)
            grants = replace(grants, hosts=(), write=(), offline=offline, ignore=grants.ignore + grants.write)
        elif grants.skip or context.options.leave_out(request.package):
            self.left_out[request.folder] = request.package
            return Reply()
        # Only a script that is confined to its own unpacked folder can share the stage with others.
        alone = not request.is_unpacked or bool(grants.write)
        with self._turns.take(alone=alone), nullcontext() if alone else context.stage.in_use(request.folder):
            if self._abandoned.is_set() or context.ledger.stop.is_set():
                return Reply(code=1)
            return Attempt(context, self._shared, request, grants).make(self._abandoned)
