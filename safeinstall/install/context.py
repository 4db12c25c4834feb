"""What the parts of one install share."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from safeinstall.core.decoys import Decoys
from safeinstall.core.key import load_key
from safeinstall.core.sandbox.backend import Backend
from safeinstall.core.stage.stage import Stage
from safeinstall.install.layout import Layout
from safeinstall.install.ledger import Ledger
from safeinstall.install.options import Options
from safeinstall.install.outcome import Progress
from safeinstall.install.packages import Packages
from safeinstall.install.staging import Staging
from safeinstall.managers.npm.invocation import Invocation
from safeinstall.policy.model import Policy
from safeinstall.trace.store import new_run_dir


@dataclass
class Context:
    invocation: Invocation
    options: Options
    policy: Policy
    backend: Backend
    layout: Layout
    stage: Stage
    staging: Staging
    scratch: Path
    packages: Packages
    ledger: Ledger
    progress: Progress
    decoys: Decoys = field(default_factory=Decoys)
    touched: set[str] = field(default_factory=set)  # Real paths in a node_modules that scripts changed.
    git_settings: dict[str, list[str]] = field(default_factory=dict)  # Changes to git's config, to commit.
    numbers: Iterator[int] = field(default_factory=lambda: itertools.count(1))

    @cached_property
    def key(self) -> bytes:
        return load_key()

    @cached_property
    def traces(self) -> Path:
        return new_run_dir()

    def on_host(self, path: str) -> str:
        """Where the files are that a sandbox sees at `path`."""
        return path if self.packages.checkout_of(path) else self.stage.path(path)
