"""A run that failed or was interrupted is told as such everywhere, and keeps its released verdict."""

import json
import os
import signal
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from safeinstall.cli.log import app
from safeinstall.install.interrupts import Interrupts
from safeinstall.install.outcome import UndecidedScripts
from safeinstall.policy.findings import Finding
from safeinstall.report import audit, github
from safeinstall.report.document import encode, from_json, to_json
from safeinstall.report.next_steps import again, undecided_lines
from safeinstall.report.sarif import to_sarif
from safeinstall.report.tree import render_run
from tests.report.samples import BLOCK, HOSTILE, RUN, assert_inert, hold, outcome

SIGNAL = Finding("interrupted", "error", "Interrupted.")
FAILED_SCRIPT = outcome(manager_exit=3, scripts=(replace(RUN, exit_code=3),))
# An outcome, its verdict, its ending, and how its line in the log ends.
RUNS = [
    (outcome(), "pass", "pass", "npm install"),
    (outcome(scripts=(replace(RUN, exit_code=1),)), "pass", "pass", "npm install"),  # An optional package's.
    (outcome(manager_exit=1, scripts=()), "pass", "failed", "(exit code 1)"),
    (FAILED_SCRIPT, "pass", "failed", "(exit code 3, widget@2.3.0 postinstall)"),
    (outcome(SIGNAL, failure_exit=130), "error", "interrupted", "(by SIGINT)"),
    (outcome(hold("host", "a.example"), SIGNAL, failure_exit=143), "error", "interrupted", "(by SIGTERM)"),
    (outcome(BLOCK, SIGNAL, failure_exit=130), "blocked", "blocked", "decoy-read, interrupted)"),
    (outcome(hold("host", "a.example"), manager_exit=1), "held", "held", "(widget@2.3.0 wanted)"),
    (outcome(Finding("storage", "error", "full")), "error", "error", "(storage)"),
]


def logged():
    [line] = CliRunner().invoke(app, []).stdout.splitlines()
    return line


@pytest.mark.parametrize(("run", "verdict", "ending", "reasons"), RUNS)
def test_every_report_has_the_ending_beside_the_verdict(run, verdict, ending, reasons, tmp_path, monkeypatch):
    audit.append(run)
    [entry] = audit.entries()
    [sarif] = to_sarif(run)["runs"]
    for stored in (entry, to_json(run), sarif["properties"]):
        assert (stored["verdict"], stored["ending"]) == (verdict, ending)
    assert sarif["invocations"][0]["executionSuccessful"] == (ending in ("pass", "held", "blocked"))

    assert logged().split()[2] == ending
    assert logged().endswith(reasons)
    assert next(render_run(from_json(to_json(run)))).startswith(f"{ending}: npm install")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary.md"))
    github.summarise(run)
    assert f"### safeinstall: {ending}\n" in (tmp_path / "summary.md").read_text()


def test_an_entry_from_before_there_were_endings_is_listed_with_one():
    audit.append(FAILED_SCRIPT)
    [entry] = audit.entries()
    del entry["ending"], entry["scripts"][0]["location"]
    audit.log_path().write_text(json.dumps(entry) + "\n")
    assert logged().split()[2] == "failed"


def test_a_second_ctrl_c_waits_for_the_log_only_after_a_first():
    before = signal.getsignal(signal.SIGINT)
    with Interrupts():
        pass
    assert signal.getsignal(signal.SIGINT) is before
    try:
        with Interrupts(), pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
        try:
            os.kill(os.getpid(), signal.SIGINT)
        except KeyboardInterrupt:
            pytest.fail("the second signal was raised too")
    finally:
        signal.signal(signal.SIGINT, before)


def test_the_advice_repeats_the_users_own_command():
    assert again(outcome()) == "install again"
    review = replace(outcome(), command=("safeinstall", "review", "--write"))
    assert again(review) == "run `safeinstall review --write` again"


def test_undecided_scripts_point_to_review_in_each_project():
    run = outcome(undecided=(UndecidedScripts("", ("a@1.0.0",)), UndecidedScripts("client", ("b@2.0.0",))))
    assert from_json(json.loads(encode(to_json(run)))) == run
    assert list(undecided_lines(run)) == [
        "  npm's allowScripts has not decided on a@1.0.0",
        "    to see what they do, and decide: safeinstall review",
        "  npm's allowScripts has not decided on b@2.0.0 in client",
        "    to see what they do, and decide, in client: safeinstall review",
    ]
    assert list(undecided_lines(outcome())) == []
    assert_inert("\n".join(undecided_lines(outcome(undecided=(UndecidedScripts(HOSTILE, (HOSTILE,)),)))))
