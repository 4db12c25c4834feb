"""What an install shares with the installs that are nested in it. They pass or fail as one."""

from dataclasses import dataclass, field
from functools import cached_property

from safeinstall.core.key import load_key
from safeinstall.core.sandbox.backend import Backend
from safeinstall.core.stage.workspace import Workspace
from safeinstall.install.grant_use import GrantUse
from safeinstall.install.ledger import Ledger
from safeinstall.install.options import InstallOptions
from safeinstall.managers.interface import Manager
from safeinstall.policy.model import Policy
from safeinstall.rules.lock import BehaviourLock
from safeinstall.scripts.effects import ScriptEffects


@dataclass(frozen=True)
class Transaction:
    manager: Manager
    policy: Policy
    behaviour_lock: BehaviourLock | None
    options: InstallOptions
    backend: Backend
    workspace: Workspace
    ledger: Ledger
    grant_use: GrantUse
    effects: ScriptEffects = field(default_factory=ScriptEffects)

    @cached_property
    def key(self) -> bytes:
        return load_key()
