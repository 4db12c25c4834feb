"""A project's code that would run inside the package manager, where no trace sees it. It is known by its content."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, Self

from safeinstall.policy.findings import Finding, Grant
from safeinstall.policy.model import Policy

_READ_IT_FIRST = "Read it first. It runs while packages are resolved, and can see your registry tokens."


class ManagerCode(NamedTuple):
    """One file or package of such code."""

    name: str  # Relative to the project, for a file.
    digest: str

    @classmethod
    def of(cls, name: str, content: bytes) -> Self:
        return cls(name, hashlib.sha256(content).hexdigest())

    @property
    def as_grant(self) -> str:
        return f"{self.name}@sha256-{self.digest}"


def code_of_files(root: str, paths: Iterable[str]) -> list[ManagerCode]:
    return [ManagerCode.of(os.path.relpath(path, root), Path(path).read_bytes()) for path in paths]


def unapproved_code(policy: Policy, code: Iterable[ManagerCode]) -> list[Finding]:
    """Return a hold for each piece of code whose exact content the policy has not approved."""
    holds = []
    for each in code:
        if each.as_grant not in policy.fetch.code:
            message = f"{each.name} would run inside the package manager, and this content of it is not approved"
            grant = Grant("manager-code", each.as_grant)
            holds.append(
                Finding("manager-code", "hold", message, subject=each.name, grant=grant, remedy=_READ_IT_FIRST)
            )
    return holds
