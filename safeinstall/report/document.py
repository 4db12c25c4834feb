"""An outcome as a JSON document, and back."""

import json
from typing import Any

from safeinstall import __version__
from safeinstall.core.redactor import scrub
from safeinstall.errors import StorageError
from safeinstall.install.outcome import Outcome, ScriptRun, SkippedScript
from safeinstall.policy.findings import Finding, Grant, Package
from safeinstall.rules.behaviour import Behaviour
from safeinstall.text import inert

SCHEMA = 1

# Fields that are text, a number or a list of text, and have the same name in the record and the document.
_OUTCOME = (
    *("command", "project", "backend", "profile", "manager_version", "grants_file"),
    *("manager_exit", "failure_exit", "committed", "seconds"),
)
_SCRIPT = ("event", "command", "exit_code", "cached", "trace", "folder", "seconds", "changed")
_BEHAVIOUR = ("programs", "hosts", "reads", "writes")
_FINDING = ("rule", "action", "message", "event", "command", "chain", "subject", "remedy")
_PATHS = ("project", "grants_file", "trace", "folder", "changed")  # Never scrubbed, so that they can still be opened.


# The report's released names for these fields.
_RELEASED_NAMES = {"manager_version": "npm_version", "manager_exit": "npm_exit"}


def encode(document: object) -> bytes:
    """ASCII JSON that is safe to print in a CI log."""
    return inert(json.dumps(document)).encode() + b"\n"


def to_json(outcome: Outcome) -> dict[str, Any]:
    """All of the outcome but npm's stdout, with credentials removed."""
    return {
        "schema": SCHEMA,
        "safeinstall": __version__,
        "verdict": outcome.verdict,
        "exit_code": outcome.exit_code,
        **_dump(outcome, _OUTCOME),
        "scripts": [
            _package_json(run.package) | _dump(run, _SCRIPT) | {"behaviour": _dump(run.behaviour, _BEHAVIOUR)}
            for run in outcome.scripts
        ],
        "skipped": [_package_json(skip.package) | {"reason": skip.reason} for skip in outcome.skipped],
        "findings": [finding_json(finding) for finding in outcome.findings],
    }


def finding_json(finding: Finding) -> dict[str, Any]:
    grant = _dump(finding.grant, ("kind", "value")) if finding.grant else None
    return _package_json(finding.package) | _dump(finding, _FINDING) | {"grant": grant}


def from_json(document: Any) -> Outcome:
    try:
        if document["schema"] > SCHEMA:
            raise StorageError("This report was written by a newer safeinstall.", "Upgrade safeinstall.")
        return Outcome(
            **_load(document, _OUTCOME),
            scripts=tuple(
                ScriptRun(
                    _package(run),
                    behaviour=Behaviour(**_load(run["behaviour"], _BEHAVIOUR)),
                    **_load(run, _SCRIPT),
                )
                for run in document["scripts"]
            ),
            skipped=tuple(SkippedScript(_package(skip), skip["reason"]) for skip in document["skipped"]),
            findings=tuple(
                Finding(
                    package=None if finding["package"] is None else _package(finding),
                    grant=Grant(**finding["grant"]) if finding["grant"] else None,
                    **_load(finding, _FINDING),
                )
                for finding in document["findings"]
            ),
        )
    except (KeyError, TypeError) as error:
        raise StorageError(f"The report is damaged ({error!r}).", "Run the install again.") from error


def _dump(record: object, names: tuple[str, ...]) -> dict[str, Any]:
    def plain(value: object, is_path: bool) -> object:
        if isinstance(value, tuple):
            return list(value) if is_path else [scrub(item) for item in value]
        return scrub(value) if isinstance(value, str) and not is_path else value

    return {_RELEASED_NAMES.get(name, name): plain(getattr(record, name), name in _PATHS) for name in names}


def _load(entry: Any, names: tuple[str, ...]) -> dict[str, Any]:
    fields = {}
    for name in names:
        value = entry[_RELEASED_NAMES.get(name, name)]
        fields[name] = tuple(value) if isinstance(value, list) else value
    return fields


def _package_json(package: Package | None) -> dict[str, Any]:
    if package is None:
        return dict.fromkeys(("package", "version", "source", "origin", "location"))
    return {"package": scrub(package.name)} | _dump(package, ("version", "source", "origin", "location"))


def _package(entry: Any) -> Package:
    return Package(entry["package"], entry["version"], entry["source"], entry["origin"], entry["location"])
