"""The grants that a run used, and its git ref, in every report."""

import json

import pytest

from safeinstall.dirs import state_dir
from safeinstall.install.outcome import UsedGrant
from safeinstall.policy.model import PolicyChange, PolicyGrant, PolicyRef
from safeinstall.report import audit, github
from safeinstall.report.document import from_json, to_json
from safeinstall.report.summary import print_summary
from safeinstall.report.tree import render_run
from tests.report.samples import BLOCK, HOSTILE, assert_inert, hold, hostile, outcome

GRANT = UsedGrant(PolicyGrant("project", "widget@2", "env", "*"), ("widget@2.3.0",))
REF = PolicyRef("origin/main", "a" * 40, True, False, (PolicyChange("grant", "added", "other", "host", "a.example"),))


@pytest.fixture
def job_summary(tmp_path, monkeypatch):
    path = tmp_path / "summary.md"
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(path))

    def write(result):
        github.summarise(result)
        return path.read_text()

    return write


@pytest.mark.parametrize("findings", [(), (hold("host", "b.example"),), (BLOCK,)], ids=["pass", "held", "blocked"])
def test_every_ending_names_them(findings, capsys, job_summary):
    print_summary(outcome(*findings), silent=False)
    assert "grants used" not in capsys.readouterr().err

    result = outcome(*findings, grants=(GRANT,), policy_ref=REF)
    print_summary(result, silent=False)
    for text in (capsys.readouterr().err, job_summary(result), "\n".join(render_run(result))):
        assert "widget@2: env * (the project's policy)" in text
        assert "policy from origin/main (aaaaaaaaaaaa), which has no behaviour lock" in text
        assert "+ grant for other: host a.example" in text


def test_the_report_and_the_audit_log_have_them():
    result = outcome(grants=(GRANT,), policy_ref=REF)
    document = json.loads(json.dumps(to_json(result)))
    spelt = {"layer": "project", "selector": "widget@2", "kind": "env", "value": "*", "used_by": ["widget@2.3.0"]}
    assert document["grants"] == [spelt]
    assert from_json(document) == result

    audit.append(result)
    entry = json.loads((state_dir() / "audit.jsonl").read_text())
    assert (entry["grants"], entry["grant_count"], entry["policy_commit"]) == ([spelt], 1, REF.commit)


def test_the_job_summary_leads_with_changes_and_no_flood_hides_one_from_the_log(capsys, job_summary):
    changes = tuple(PolicyChange("grant", "added", f"package-{number}", "env", "A" * 100) for number in range(20_000))
    notable = hostile("warn")
    ref = PolicyRef("main", "a" * 40, True, True, changes)
    result = outcome(scripts=notable.scripts, committed=True, grants=(GRANT,), policy_ref=ref)
    text = job_summary(result)
    headings = [line for line in text.splitlines() if line.startswith("#### ")]
    assert headings[:2] == ["#### Changed grants and policy", "#### Changed by scripts"]
    assert len(text) < 100_000
    assert "more, which the step's log and the JSON report list" in text
    print_summary(result, silent=False)
    assert capsys.readouterr().err.count("+ grant for package-") == len(changes)


def test_a_pull_requests_text_is_inert(capsys, job_summary):
    grant = UsedGrant(PolicyGrant("project", HOSTILE, "env", HOSTILE), (HOSTILE,))
    change = PolicyChange("lock", "added", HOSTILE, HOSTILE, HOSTILE)
    ref = PolicyRef(HOSTILE, "a" * 40, True, True, (change,), (HOSTILE,))
    result = outcome(hold("host", "b.example"), grants=(grant,), policy_ref=ref)
    print_summary(result, silent=False)
    assert_inert(capsys.readouterr().err)
    text = job_summary(result)
    assert_inert(text)
    assert "<img" not in text
