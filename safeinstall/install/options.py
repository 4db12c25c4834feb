"""How to run one install."""

from collections.abc import Callable
from dataclasses import dataclass

from safeinstall.policy.findings import Package


@dataclass(frozen=True)
class InstallOptions:
    backend: str = "auto"
    use_cache: bool = True
    probe_imports: bool = False
    colour: bool = False  # Whether the manager's output is bound for a terminal that shows colour.
    while_idle: Callable[[], object] | None = None  # Called in the background, while only the manager has work.

    # For the commands that only look: the install starts from no node_modules, and is thrown away.
    trial: bool = False
    enforce_lock: bool = True
    keep_going: bool = False  # A block ends only the script that earned it.
    screen_packages: bool = True  # Against `deny`, advisories, the cooldown and anomalies. Only a trial may do without.
    leave_out: Callable[[Package], bool] | None = None  # Whose scripts not to run.
    examine: Callable[[str], None] | None = None  # Given the staged project, after the manager has succeeded.

    def __post_init__(self) -> None:
        if not self.screen_packages and not self.trial:
            raise ValueError("an install that may be committed must check its packages")
