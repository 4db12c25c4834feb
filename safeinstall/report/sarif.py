"""An outcome as SARIF 2.1.0, for code scanning services."""

import hashlib
import json
import os
import re
from collections import Counter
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


def to_sarif(outcome: Outcome) -> dict[str, Any]:
    findings = by_severity(outcome.findings)[:_MOST_RESULTS]
    rules = sorted({finding.rule for finding in findings})
    locator = Locator(outcome.project)
    seen: Counter[str] = Counter()
    results = []
    for finding in findings:
        location = locator.locate(finding)
        identity = _identity(finding, outcome.project)
        seen[identity] += 1
        results.append(
            _result(finding, location)
            | {
                "ruleIndex": rules.index(finding.rule),
                "partialFingerprints": {"safeinstall/v1": f"{identity}:{seen[identity]}"},
            }
        )
    driver = {
        "name": "safeinstall",
        "version": __version__,
        "rules": [{"id": rule, "shortDescription": {"text": describe(rule) or rule}} for rule in rules],
    }
    run = {
        "tool": {"driver": driver},
        "invocations": [{"executionSuccessful": outcome.verdict != "error", "exitCode": outcome.exit_code}],
        "results": results,
        "properties": {"verdict": outcome.verdict, "backend": outcome.backend},
    }
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def _result(finding: Finding, location: Location) -> dict[str, Any]:
    parts = [shown(sentence(finding), 600).removesuffix(".") + "."]
    if finding.remedy:
        parts.append(shown(finding.remedy, 600))
    if words := finding.chain or (finding.command and (finding.command,)):
        parts.append(f"Commands, in the package's own words: {shown(' > '.join(words), 600)}")
    place = {
        "artifactLocation": {"uri": quote(os.fsencode(location.path)), "uriBaseId": "%SRCROOT%"},
        "region": {"startLine": location.line},
    }
    return {
        "ruleId": finding.rule,
        "level": "warning" if finding.action == "warn" else "error",
        "message": {"text": _literal(" ".join(parts))},
        "locations": [{"physicalLocation": place}],
        "properties": {"action": finding.action},
    }


def _literal(text: str) -> str:
    """SARIF reads `[text](target)` as a link and `{0}` as a placeholder, and some viewers read HTML."""
    text = re.sub(r"[\\\[\]]", r"\\\g<0>", text).replace("<", r"\u003c")
    return text.replace("{", "{{").replace("}", "}}")


def _identity(finding: Finding, project: str) -> str:
    """The same for the same fault, wherever the project lies and however its lockfile's lines move."""
    subject = finding.subject
    for folder, name in ((project, "."), (os.path.expanduser("~"), "~")):
        if folder and subject.startswith(f"{folder}/"):
            subject = name + subject.removeprefix(folder)
    package = finding.package
    facts = [finding.rule, package and package.key, package and package.version, finding.event, subject]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:32]
