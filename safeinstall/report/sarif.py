"""An outcome as SARIF 2.1.0, for code scanning services."""

import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from safeinstall import __version__
from safeinstall.install.outcome import Outcome
from safeinstall.policy.findings import Finding
from safeinstall.report.locations import Location, Locator
from safeinstall.report.terminal import by_severity, sentence, shown
from safeinstall.rules.catalogue import describe

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_MOST_RESULTS = 5000  # GitHub shows no more.
_UNFINISHED = ("error", "failed", "interrupted")  # After these endings, some scripts may not have been reached.
_WHAT_TO_DO = (
    "An error stopped the install, and a warning did not. The message says what happened, and in which package. "
    "Run the same install with safeinstall on your own machine for the full advice: a hold prints the command that "
    "grants what was asked for, and `safeinstall explain` shows what each script did."
)


def to_sarif(outcome: Outcome) -> dict[str, Any]:
    """Return a SARIF log of one run, with a result for each finding, the worst first."""
    findings = by_severity(outcome.findings)[:_MOST_RESULTS]
    rules = sorted({finding.rule for finding in findings})
    driver = {"name": "safeinstall", "version": __version__, "rules": [_rule(rule) for rule in rules]}
    run = {
        "tool": {"driver": driver},
        "invocations": [{"executionSuccessful": outcome.ending not in _UNFINISHED, "exitCode": outcome.exit_code}],
        "results": _results(findings, rules, outcome.project),
        "properties": {"verdict": outcome.verdict, "ending": outcome.ending, "backend": outcome.backend},
    }
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def _rule(name: str) -> dict[str, Any]:
    """Return a rule with each text that GitHub's code scanning requires."""
    summary = describe(name) or name
    return {
        "id": name,
        "shortDescription": {"text": summary},
        "fullDescription": {"text": f"{summary} safeinstall reports this under its rule `{name}`."},
        "help": {"text": f"{summary} {_WHAT_TO_DO}"},
    }


def _results(findings: Sequence[Finding], rules: Sequence[str], project: str) -> list[dict[str, Any]]:
    locator = Locator(project)
    occurrences: Counter[str] = Counter()  # Findings with one fingerprint are told apart by their number.
    results = []
    for finding in findings:
        fingerprint = _fingerprint(finding, project)
        occurrences[fingerprint] += 1
        result = {
            "ruleId": finding.rule,
            "level": "warning" if finding.action == "warn" else "error",
            "message": {"text": _literal(_message(finding))},
            "locations": [{"physicalLocation": _physical_location(locator.locate(finding))}],
            "properties": {"action": finding.action},
            "ruleIndex": rules.index(finding.rule),
            "partialFingerprints": {"safeinstall/v1": f"{fingerprint}:{occurrences[fingerprint]}"},
        }
        results.append(result)
    return results


def _message(finding: Finding) -> str:
    parts = [shown(sentence(finding), 600).removesuffix(".") + "."]
    if finding.remedy:
        parts.append(shown(finding.remedy, 600))
    if finding.chain or finding.command:
        commands = " > ".join(finding.chain) if finding.chain else finding.command
        parts.append(f"Commands, in the package's own words: {shown(commands, 600)}")
    return " ".join(parts)


def _physical_location(location: Location) -> dict[str, Any]:
    return {
        "artifactLocation": {"uri": quote(os.fsencode(location.path)), "uriBaseId": "%SRCROOT%"},
        "region": {"startLine": location.line},
    }


def _literal(text: str) -> str:
    """Return `text` escaped so that a viewer shows it as it is.

    SARIF reads `[text](target)` as a link and `{0}` as a placeholder, and some viewers read HTML.
    """
    text = re.sub(r"[\\\[\]]", r"\\\g<0>", text)
    text = text.replace("<", r"\u003c")
    return text.replace("{", "{{").replace("}", "}}")


def _fingerprint(finding: Finding, project: str) -> str:
    """Return a hash that is the same for the same fault, wherever the project lies and however its lines move."""
    subject = _abbreviated(finding.subject, project, ".")
    subject = _abbreviated(subject, os.path.expanduser("~"), "~")
    key = version = None
    if finding.package is not None:
        key = finding.package.key
        version = finding.package.version
    facts = [finding.rule, key, version, finding.event, subject]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:32]


def _abbreviated(path: str, folder: str, abbreviation: str) -> str:
    if folder and path.startswith(f"{folder}/"):
        return abbreviation + path.removeprefix(folder)
    return path
