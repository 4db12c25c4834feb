"""What npm asks of the broker for one script, and what it gets back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from safeinstall.policy.findings import Finding, Package

IMPORT_EVENT = "import"


@dataclass(frozen=True)
class Request:
    package: Package
    folder: str
    event: str
    command: str
    env: Mapping[str, str]  # What npm would have given it.
    sift: Callable[[list[Finding]], list[Finding]] = list  # Picks the findings that count against it.

    @property
    def is_project(self) -> bool:
        return self.package.source == "project"

    @property
    def is_probe(self) -> bool:
        return self.event == IMPORT_EVENT

    @property
    def is_unpacked(self) -> bool:
        """Whether its folder is inside a node_modules, as opposed to being someone's working tree."""
        return not self.is_project and "/node_modules/" in self.folder


@dataclass(frozen=True)
class Reply:
    code: int | None = 0
    signal: str | None = None
    stdout: str = ""
    stderr: str = ""
