"""An outcome as a JSON document, and back.

The fields' names are a released format. Text is scrubbed of credentials, apart from paths, which must still open.
"""

import json
from collections.abc import Iterable
from typing import Any

from safeinstall import __version__
from safeinstall.core.delivery.notable import NotableChange
from safeinstall.core.redactor import scrub
from safeinstall.errors import StorageError
from safeinstall.install.outcome import Outcome, SkippedScript, UndecidedScripts, UsedGrant
from safeinstall.managers.known import DEFAULT_MANAGER
from safeinstall.policy.findings import Finding, Grant, Package
from safeinstall.policy.model import PolicyChange, PolicyGrant, PolicyRef
from safeinstall.rules.behaviour import Behaviour
from safeinstall.scripts.results import ScriptRun
from safeinstall.text import inert

SCHEMA = 1


def encode(document: object) -> bytes:
    """Return a line of ASCII JSON that is safe to print in a CI log."""
    return inert(json.dumps(document)).encode() + b"\n"


def to_json(outcome: Outcome) -> dict[str, Any]:
    """Return all of the outcome but the package manager's stdout."""
    return {
        "schema": SCHEMA,
        "safeinstall": __version__,
        "verdict": outcome.verdict,
        "ending": outcome.ending,
        "exit_code": outcome.exit_code,
        "command": _scrub_all(outcome.command),
        "project": outcome.project,
        "backend": scrub(outcome.backend),
        "tracer": scrub(outcome.tracer),
        "profile": scrub(outcome.profile),
        "manager": outcome.manager,
        "npm_version": scrub(outcome.manager_version),
        "grants_file": outcome.grants_file,
        "npm_exit": outcome.manager_exit,
        "failure_exit": outcome.failure_exit,
        "committed": outcome.committed,
        "seconds": outcome.seconds,
        "nested_projects": _scrub_all(outcome.nested_projects),
        "scripts": [_script_json(run) for run in outcome.scripts],
        "skipped": [_skipped_json(skipped) for skipped in outcome.skipped],
        "undecided": [_undecided_json(undecided) for undecided in outcome.undecided],
        "findings": [finding_json(finding) for finding in outcome.findings],
        "grants": [used_grant_json(grant) for grant in outcome.grants],
        "policy_ref": _policy_ref_json(outcome.policy_ref),
    }


def used_grant_json(grant: UsedGrant) -> dict[str, Any]:
    """Return a grant as the report and the audit log spell it."""
    return {"layer": grant.written.layer, **_item_json(grant.written), "used_by": _scrub_all(grant.users)}


def _policy_ref_json(ref: PolicyRef | None) -> dict[str, Any] | None:
    if ref is None:
        return None
    return {
        "ref": scrub(ref.name),
        "commit": ref.commit,
        "has_policy": ref.has_policy,
        "has_lock": ref.has_lock,
        "changes": [{"section": change.section, "how": change.how, **_item_json(change)} for change in ref.changes],
        "problems": _scrub_all(ref.problems),
    }


def _item_json(item: PolicyGrant | PolicyChange) -> dict[str, str | None]:
    return {
        "selector": None if item.selector is None else scrub(item.selector),
        "kind": scrub(item.kind),
        "value": None if item.value is None else scrub(item.value),
    }


def _script_json(run: ScriptRun) -> dict[str, Any]:
    return {
        **_package_json(run.package),
        "event": scrub(run.event),
        "command": scrub(run.command),
        "exit_code": run.exit_code,
        "cached": run.cached,
        "trace": run.trace,
        "folder": run.folder,
        "seconds": run.seconds,
        "changed": list(run.changed),
        "changed_unlisted": run.changed_unlisted,
        "notable": [_notable_json(change) for change in run.notable],
        "behaviour": {
            "programs": _scrub_all(run.behaviour.programs),
            "hosts": _scrub_all(run.behaviour.hosts),
            "reads": _scrub_all(run.behaviour.reads),
            "writes": _scrub_all(run.behaviour.writes),
        },
    }


def _notable_json(change: NotableChange) -> dict[str, Any]:
    return {"path": change.path, "kind": change.kind, "how": change.how, "scripts": _scrub_all(change.scripts)}


def _skipped_json(skipped: SkippedScript) -> dict[str, Any]:
    return {**_package_json(skipped.package), "reason": skipped.reason}


def _undecided_json(undecided: UndecidedScripts) -> dict[str, Any]:
    return {"folder": undecided.folder, "packages": _scrub_all(undecided.packages)}


def finding_json(finding: Finding) -> dict[str, Any]:
    """Return a finding as the report, the audit log and the webhook all spell it."""
    return {
        **_package_json(finding.package),
        "rule": scrub(finding.rule),
        "action": finding.action,
        "message": scrub(finding.message),
        "event": scrub(finding.event),
        "command": scrub(finding.command),
        "chain": _scrub_all(finding.chain),
        "subject": scrub(finding.subject),
        "remedy": scrub(finding.remedy),
        "grant": _grant_json(finding.grant),
    }


def _package_json(package: Package | None) -> dict[str, Any]:
    if package is None:
        return {"package": None, "version": None, "source": None, "origin": None, "location": None}
    return {
        "package": scrub(package.name),
        "version": scrub(package.version),
        "source": package.source,
        "origin": scrub(package.origin),
        "location": scrub(package.location),
    }


def _grant_json(grant: Grant | None) -> dict[str, str] | None:
    if grant is None:
        return None
    return {"kind": grant.kind, "value": scrub(grant.value)}


def _scrub_all(texts: Iterable[str]) -> list[str]:
    return [scrub(text) for text in texts]


def from_json(document: Any) -> Outcome:
    """Return the outcome that `to_json` wrote, or raise StorageError if the document is damaged or too new."""
    try:
        if document["schema"] > SCHEMA:
            raise StorageError("This report was written by a newer safeinstall.", "Upgrade safeinstall.")
        return _read_outcome(document)
    except (KeyError, TypeError) as error:
        raise StorageError(f"The report is damaged ({error!r}).", "Run the install again.") from error


def _read_outcome(document: Any) -> Outcome:
    return Outcome(
        command=tuple(document["command"]),
        project=document["project"],
        backend=document["backend"],
        tracer=document.get("tracer", ""),
        profile=document["profile"],
        manager=document.get("manager", DEFAULT_MANAGER),  # The first release had only the one.
        manager_version=document["npm_version"],
        grants_file=document["grants_file"],
        manager_exit=document["npm_exit"],
        failure_exit=document["failure_exit"],
        committed=document["committed"],
        seconds=document["seconds"],
        nested_projects=tuple(document.get("nested_projects", ())),
        scripts=tuple(map(_read_script, document["scripts"])),
        skipped=tuple(map(_read_skipped, document["skipped"])),
        undecided=tuple(map(_read_undecided, document.get("undecided", ()))),
        findings=tuple(map(_read_finding, document["findings"])),
        grants=tuple(map(_read_used_grant, document.get("grants", ()))),
        policy_ref=_read_policy_ref(document.get("policy_ref")),
    )


def _read_used_grant(entry: Any) -> UsedGrant:
    written = PolicyGrant(entry["layer"], entry["selector"], entry["kind"], entry["value"])
    return UsedGrant(written, tuple(entry["used_by"]))


def _read_policy_ref(entry: Any) -> PolicyRef | None:
    if entry is None:
        return None
    return PolicyRef(
        name=entry["ref"],
        commit=entry["commit"],
        has_policy=entry["has_policy"],
        has_lock=entry["has_lock"],
        changes=tuple(map(_read_change, entry["changes"])),
        problems=tuple(entry["problems"]),
    )


def _read_change(entry: Any) -> PolicyChange:
    return PolicyChange(entry["section"], entry["how"], entry["selector"], entry["kind"], entry["value"])


def _read_script(entry: Any) -> ScriptRun:
    return ScriptRun(
        package=_read_package(entry),
        behaviour=_read_behaviour(entry["behaviour"]),
        event=entry["event"],
        command=entry["command"],
        exit_code=entry["exit_code"],
        cached=entry["cached"],
        trace=entry["trace"],
        folder=entry["folder"],
        seconds=entry["seconds"],
        changed=tuple(entry["changed"]),
        changed_unlisted=entry.get("changed_unlisted", 0),  # The first release had neither of these.
        notable=tuple(map(_read_notable, entry.get("notable", ()))),
    )


def _read_notable(entry: Any) -> NotableChange:
    return NotableChange(entry["path"], entry["kind"], entry["how"], tuple(entry["scripts"]))


def _read_behaviour(entry: Any) -> Behaviour:
    return Behaviour(
        programs=tuple(entry["programs"]),
        hosts=tuple(entry["hosts"]),
        reads=tuple(entry["reads"]),
        writes=tuple(entry["writes"]),
    )


def _read_skipped(entry: Any) -> SkippedScript:
    return SkippedScript(_read_package(entry), entry["reason"])


def _read_undecided(entry: Any) -> UndecidedScripts:
    return UndecidedScripts(entry["folder"], tuple(entry["packages"]))


def _read_finding(entry: Any) -> Finding:
    package = None if entry["package"] is None else _read_package(entry)
    grant = Grant(**entry["grant"]) if entry["grant"] else None
    return Finding(
        package=package,
        grant=grant,
        rule=entry["rule"],
        action=entry["action"],
        message=entry["message"],
        event=entry["event"],
        command=entry["command"],
        chain=tuple(entry["chain"]),
        subject=entry["subject"],
        remedy=entry["remedy"],
    )


def _read_package(entry: Any) -> Package:
    return Package(entry["package"], entry["version"], entry["source"], entry["origin"], entry["location"])
