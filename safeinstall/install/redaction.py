"""The redactor of one run: which values it knows, and how an outcome and the progress pass through it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any

from safeinstall.core.key import KEY_VARIABLE
from safeinstall.core.redactor import Redactor, WholeLines
from safeinstall.core.secret_values import argument_secrets, evident_secrets, granted_secrets
from safeinstall.install.outcome import Outcome, Progress
from safeinstall.managers.command import Command
from safeinstall.policy.findings import Package
from safeinstall.policy.knowledge import matches
from safeinstall.policy.model import Policy
from safeinstall.scripts.results import ScriptRun

# Our own words, on which decisions rest, and paths that must still open. A password that is an ordinary word might
# match them. A finding's grant is whole or dropped: see `Redactor.finding`.
_KEPT_FIELDS = frozenset({
    "rule", "action", "reason", "event", "backend", "profile", "manager",
    "project", "grants_file", "trace", "grant", "layer", "section", "commit",
})  # fmt: skip


def redactor_for(command: Command, policy: Policy) -> Redactor:
    """Return the redactor that knows every secret of a run: the manager's, those that are granted, and our own."""
    secrets = set(command.secrets)
    granted = granted_names(policy)
    for name, value in command.variables.items():
        if matches(name, granted):
            secrets |= granted_secrets(name, value)
    own = [os.environ.get(KEY_VARIABLE)]
    own += [webhook.secret for webhook in policy.webhooks]
    return Redactor(secrets, own=filter(None, own))


def redactor_for_refusal(args: Sequence[str], variables: Mapping[str, str]) -> Redactor:
    """Return a redactor for an error from before the manager's settings and the policy are known."""
    secrets = argument_secrets(args)
    for name, value in variables.items():
        secrets |= evident_secrets(name, value)
    return Redactor(secrets)


def granted_names(policy: Policy) -> set[str]:
    """Return each name or pattern that an `env` grant has, whoever it is for."""
    names = set(policy.project.env)
    for entries in policy.entries.values():
        for entry in entries:
            names.update(entry.grants.env)
    return names


def redacted_outcome(outcome: Outcome, redactor: Redactor) -> Outcome:
    """Return the outcome as every report may hold it."""
    prepared = replace(
        outcome,
        command=redactor.command_line(outcome.command),
        findings=tuple(map(redactor.finding, outcome.findings)),
        stdout=_redacted_output(outcome.stdout, redactor),
    )
    redacted: Outcome = _redacted(prepared, redactor)
    return redacted


def _redacted(value: Any, redactor: Redactor) -> Any:
    """Return a record with all of its text redacted, at any depth, so that a new field cannot be forgotten."""
    if isinstance(value, str):
        return redactor.text(value)
    if isinstance(value, Package):
        return redactor.package(value)
    if type(value) in (tuple, list, frozenset):
        return type(value)(_redacted(item, redactor) for item in value)
    if isinstance(value, tuple):  # A named one.
        return type(value)(*_redacted(tuple(value), redactor))
    if is_dataclass(value) and not isinstance(value, type):
        changes = {}
        for field in fields(value):
            if field.name not in _KEPT_FIELDS:
                changes[field.name] = _redacted(getattr(value, field.name), redactor)
        return replace(value, **changes)
    return value


def _redacted_output(data: bytes, redactor: Redactor) -> bytes:
    text = data.decode(errors="surrogateescape")
    return redactor.output(text).encode(errors="surrogateescape")


class RedactedProgress:
    """Passes all that it hears on to another `Progress`, less the secrets. Close it before that one."""

    def __init__(self, progress: Progress, redactor: Redactor) -> None:
        self._progress = progress
        self._redactor = redactor
        self._lines = WholeLines()

    def step(self, text: str) -> None:
        self._progress.step(self._redactor.text(text))

    def notice(self, text: str) -> None:
        self._progress.notice(self._redactor.text(text))

    def script_started(self, package: Package, event: str) -> None:
        self._progress.script_started(self._redactor.package(package), event)

    def script_ended(self, run: ScriptRun) -> None:
        self._progress.script_ended(_redacted(run, self._redactor))

    def manager_stderr(self, data: bytes) -> None:
        self._relay(self._lines.feed(data))

    def close(self) -> None:
        self._relay(self._lines.close())

    def _relay(self, lines: bytes) -> None:
        if lines:
            self._progress.manager_stderr(_redacted_output(lines, self._redactor))
