"""The last step before the commit: git's settings and the records go into the stage, and its changes are reviewed."""

import os
from collections.abc import Sequence
from pathlib import Path

from safeinstall.core.delivery.destinations import Destinations
from safeinstall.core.delivery.review import DeliveryReview
from safeinstall.core.manifest import MANIFEST
from safeinstall.core.repository import apply_settings
from safeinstall.core.stage.changes import Change
from safeinstall.core.stage.record import RECORD_PATH, Record, record_aside
from safeinstall.core.tree import is_plain_folder, keeping_times
from safeinstall.files import is_in_modules, write_atomically
from safeinstall.install.recorder import Recorder
from safeinstall.install.staged_install import StagedInstall
from safeinstall.managers.interface import Installed


class FinalReview:
    """Reviews the user's install, `outer`, together with those that were nested in it."""

    def __init__(self, outer: StagedInstall, nested: Sequence[StagedInstall]) -> None:
        self._outer = outer
        self._nested = nested
        self._transaction = outer.transaction
        self._stage = outer.staging.stage
        self._records_aside: dict[str, bytes | None] = {}  # By project. None if its record is in node_modules.

    def changes(self) -> list[Change]:
        """Return the stage's changes. What is wrong with them goes in the ledger."""
        ledger = self._transaction.ledger
        if self._outer.staging.global_links:
            self._outer.staging.global_links.settle()
        self._stage_git_settings()
        if not self._transaction.options.trial and ledger.is_passing:
            self._stage_records()
        changes = self._stage.changes()
        ledger.add(self._delivery_review().check(changes, ledger.findings()))
        return changes

    def keep_records_aside(self) -> None:
        """After the commit, store the record of each project that has no node_modules to hold it."""
        for project, sealed in self._records_aside.items():
            if sealed is None:
                record_aside(project).unlink(missing_ok=True)
            else:
                write_atomically(record_aside(project), sealed, mode=0o600)

    def _delivery_review(self) -> DeliveryReview:
        outer, transaction = self._outer, self._transaction
        layout, packages, destinations = outer.layout, outer.packages, outer.destinations
        declared = set(outer.inputs.declared)
        for nested in self._nested:
            layout = layout.including(nested.layout)
            packages.take_over(nested.packages)
            declared |= nested.inputs.declared
        if layout != outer.layout:
            destinations = Destinations(layout, transaction.policy, packages, self._stage, outer.inputs.files.own_files)
            destinations.search_whole_checkout()
            for install in (outer, *self._nested):
                destinations.hooks.take_over(install.destinations.hooks)
        scripted = {run.package for run in transaction.ledger.scripts()}
        authors = transaction.effects.authors()
        return DeliveryReview(
            outer.staging, layout, packages, transaction.policy, declared, scripted, destinations, authors
        )

    def _stage_git_settings(self) -> None:
        repository = self._outer.layout.repository
        changes = self._transaction.effects.git_changes()
        if repository and changes:
            self._stage.add_root(repository.config, as_folder=False)
            self._stage.add(repository.config)
            apply_settings(self._stage.path(repository.config), changes)

    # The records that `safeinstall verify` checks

    def _stage_records(self) -> None:
        """Bring each project's record up to date. Several installs in one folder count as parts of the first."""
        layout = self._outer.layout
        if layout.project is None or not layout.own_folders:
            return
        first_by_project = {layout.project: self._outer}
        for nested in self._nested:
            root = nested.layout.root
            if root in first_by_project:
                first_by_project[root].packages.take_over(nested.packages)
            elif self._leaves_a_project(nested):
                first_by_project[root] = nested
        for project, install in first_by_project.items():
            if _has_built_a_tree(install):
                self._stage_record(project, install, others=[root for root in first_by_project if root != project])

    def _leaves_a_project(self, nested: StagedInstall) -> bool:
        """Whether it installed in a folder of the user's, and the script has not cleared that away since."""
        root = nested.layout.root
        if is_in_modules(root) or not os.path.isfile(f"{root}/{MANIFEST}"):
            return False
        return _has_built_a_tree(nested) and is_plain_folder(self._stage.path(f"{root}/node_modules"))

    def _stage_record(self, project: str, install: StagedInstall, *, others: Sequence[str]) -> None:
        transaction = self._transaction
        modules = self._stage.path(f"{project}/node_modules")
        if os.path.lexists(modules) and not is_plain_folder(modules):
            return
        left_to_others = tuple(f"{root}/node_modules/" for root in others)
        changed = {path for path in transaction.effects.changed_modules() if not path.startswith(left_to_others)}
        installed = Installed(self._stage.path(project), install.packages, changed)
        recorder = Recorder(project, transaction.key, self._stage.withheld, install.eligibility)
        nested = others if install is self._outer else ()
        record = recorder.record(transaction.manager, install.command, installed, transaction.ledger.scripts(), nested)
        if record is None:
            return
        if os.path.lexists(modules):
            self._write_record(project, record)
            self._records_aside[project] = None
        else:
            self._records_aside[project] = record.sealed(transaction.key)

    def _write_record(self, project: str, record: Record) -> None:
        sealed = record.sealed(self._transaction.key)
        real = Path(project, RECORD_PATH)
        if real.is_file() and real.read_bytes() == sealed:
            return
        staged = Path(self._stage.path(str(real)))
        with keeping_times(os.path.dirname(staged)):
            staged.unlink(missing_ok=True)
            staged.write_bytes(sealed)


def _has_built_a_tree(install: StagedInstall) -> bool:
    return bool(install.packages.planned()) or install.gate.has_checked_releases
