"""A paused script's request for a nested install, and the answer that it gets."""

import json
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from safeinstall.cancel import Cancel
from safeinstall.policy.findings import Action, Finding

if TYPE_CHECKING:
    from safeinstall.scripts.planner import PreparedScript


@dataclass(frozen=True)
class ScriptQuestion:
    prepared: "PreparedScript"
    line: bytes  # Whatever runs in its sandbox may have sent this.
    changed: Collection[str]  # The paths that it has changed so far.
    cancel: Cancel

    def as_its_finding(self, hold: Finding) -> Finding:
        """Return a hold as this script's. With `offline`, the user has said that it is to do without."""
        script = self.prepared.script
        action: Action = "warn" if self.prepared.grants.offline else hold.action
        return replace(hold, action=action, package=script.package, event=script.event, command=script.command)


class NestedAnswer(NamedTuple):
    """How the install ended, and the folder in which it was made."""

    code: int
    stdout: str = ""
    stderr: str = ""
    root: str | None = None
    changed_manifests: tuple[str, ...] = ()  # Lockfiles too. They count as the script's changes.
    is_declined: bool = False  # The script is to do it by itself.

    def as_line(self) -> bytes:
        ending = {"code": self.code, "stdout": self.stdout, "stderr": self.stderr}
        return json.dumps({**ending, "root": self.root, "isDeclined": self.is_declined}).encode()


AnswerScript = Callable[[ScriptQuestion], NestedAnswer]
