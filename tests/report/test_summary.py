import os
import subprocess
from dataclasses import replace

import pytest

from safeinstall.core.delivery.notable import NotableChange
from safeinstall.install.outcome import SkippedScript
from safeinstall.policy.findings import Finding, Grant, Package
from safeinstall.report.document import from_json, to_json
from safeinstall.report.github import summarise
from safeinstall.report.remedies import choices
from safeinstall.report.summary import print_summary
from tests.report.samples import BLOCK, HOSTILE, RUN, WIDGET, assert_inert, hold, hostile, outcome

WARNINGS = [Finding("unknown-age", "warn", "has no publish time", Package(f"p{n}", "1.0.0")) for n in range(60)]


@pytest.fixture
def summary(capsys):
    def printed(result, silent=False, **options):
        print_summary(result, silent=silent, **options)
        captured = capsys.readouterr()
        assert captured.out == ""
        return captured.err

    return printed


def test_a_pass_is_short(summary):
    assert summary(outcome(scripts=())) == "safeinstall: pass (bubblewrap): no install scripts ran\n"
    assert summary(outcome(*WARNINGS), silent=True) == ""
    skipped = (SkippedScript(Package("quiet", "1.0.0"), "allowScripts"),)
    text = summary(outcome(*WARNINGS, scripts=(replace(RUN, cached=True),), skipped=skipped))
    assert "widget@2.3.0 postinstall: ran node, sh; changed 1 file (cached)" in text
    assert "allowScripts: quiet@1.0.0" in text
    assert "59 more" in text
    assert len(text.splitlines()) == 5


def test_changes_by_the_projects_scripts_are_named(summary):
    run = replace(RUN, package=Package("app", "", "project", "."), changed=("dist/a.js",))
    assert "changed 1 file: dist/a.js" in summary(outcome(scripts=(run,)))


def with_notable_changes(tracked_count, **fields):
    tracked = [NotableChange(f"src/{'deep/' * 60}{n}.js", "tracked", "changed") for n in range(tracked_count)]
    scripts = NotableChange("package.json", "scripts", "changed", ("a", "b", "c", "pretest"))
    runs = (replace(RUN, notable=tuple(tracked), changed_unlisted=7), replace(RUN, notable=(scripts,)))
    return outcome(*WARNINGS, scripts=runs, **fields), tracked


def test_notable_changes_lead_every_summary_and_are_all_there(summary, tmp_path, monkeypatch):
    result, tracked = with_notable_changes(1200, committed=True)
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary.md"))
    summarise(result)
    for text in (summary(result), (tmp_path / "summary.md").read_text()):
        items = [line for line in text.splitlines() if line.startswith(("  ", "- "))]
        assert "widget@2.3.0 postinstall changed the scripts in package.json: a, b, c, pretest" in items[0]
        assert all(change.path in line for change, line in zip(tracked, items[1:1201], strict=True))
        assert "changed 8 files" in text
    assert from_json(to_json(result)).scripts == result.scripts


def test_the_job_summary_stays_within_githubs_limit(tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary.md"))
    summarise(with_notable_changes(4000)[0])
    text = (tmp_path / "summary.md").read_text()
    assert len(text) < 1 << 20
    assert "not delivered" in text and "more, which the step's log and the JSON report list" in text


def test_ignoring_is_not_offered_for_a_file_that_would_still_arrive():
    held = replace(hold("write", "public/cfg"), rule="persistence")
    thrown_away = replace(hold("write", ".git/hooks"), rule="persistence")
    assert [bool(choices(outcome(finding))[0].deny) for finding in (held, thrown_away)] == [False, True]


def test_npm_failure_is_not_called_a_pass(summary):
    assert summary(outcome(manager_exit=1)).startswith("safeinstall: npm failed with exit code 1. The project is unch")


def test_a_block_fits_one_screen_and_offers_no_grant(summary):
    blocks = [replace(BLOCK, message=f"opened decoy {n}") for n in range(30)]
    text = summary(outcome(*WARNINGS, hold("host", "a.example"), BLOCK, *blocks), silent=True)
    for expected in ("widget@2.3.0 postinstall", *BLOCK.chain, BLOCK.rule, "unchanged", "Pin", "explain"):
        assert expected in text
    assert "safeinstall allow" not in text
    assert len(text.splitlines()) <= 22
    assert max(map(len, text.splitlines())) <= 80


def test_a_block_by_a_check_names_its_exception(summary):
    finding = replace(BLOCK, grant=Grant("trust", "advisories"))
    assert "safeinstall allow widget@2.3.0 --trust advisories" in summary(outcome(finding))


def test_an_error_gives_cause_and_remedy(summary):
    text = summary(outcome(Finding("no-sandbox", "error", "bwrap is missing.", remedy="Install it.")), silent=True)
    assert all(part in text for part in ("bwrap is missing.", "Install it.", "unchanged"))


def test_a_hold_prints_its_three_commands(summary):
    held = outcome(hold("host", "a.example"), hold("write", "~/.cache/w"))
    text = summary(held, suggestions=lambda _: (Grant("host", "a.example"), Grant("host", "b.example")))
    assert "safeinstall allow widget --host a.example --write '~/.cache/w' --host b.example\n" in text
    assert "safeinstall allow widget --offline --ignore '~/.cache/w'\n" in text
    assert "safeinstall allow widget --skip\n" in text
    assert len(text.splitlines()) <= 22


def test_a_command_carries_no_credentials(summary):
    text = summary(outcome(hold("fetch-source", "https://me:hunter2@a.example/x.tgz")))
    assert "--fetch-source https://a.example/x.tgz" in text
    assert "hunter2" not in text


def test_each_kind_of_grant_has_its_key():
    project = Package("app", "1.0.0", "project", ".")
    holds = [
        hold("trust", "cooldown", event=""),
        hold("fetch-host", "a.example", None, ""),
        hold("exec", "x", project),
    ]
    made = choices(outcome(*holds))
    assert [(c.allow_command, bool(c.skip), bool(c.deny)) for c in made] == [
        ("safeinstall allow widget@2.3.0 --trust cooldown", False, False),
        ("safeinstall allow . --fetch-host a.example", False, False),
        ("safeinstall allow . --exec x", True, False),
    ]
    assert choices(outcome(*holds, BLOCK)) == []


@pytest.mark.parametrize("word", [HOSTILE, "a'; echo b; '", "$(echo a)", "--skip", "a\\", "~", "*", "a b\n"])
def test_a_shell_reads_hostile_words_as_they_were(word, tmp_path):
    (choice,) = choices(outcome(hold("write", word, replace(WIDGET, name=word))))
    script = 'safeinstall() { printf "%s\\0" "$@"; }; ' + choice.allow_command
    words = os.fsdecode(subprocess.check_output(["bash", "-c", script], cwd=tmp_path)).split("\0")[:-1]
    dashed = word.startswith("-")
    assert words == (["allow", f"--write={word}", "--", word] if dashed else ["allow", word, "--write", word])
    assert choice.allow_command.isprintable()


@pytest.mark.parametrize("action", ["warn", "hold", "block", "error"])
def test_package_text_stays_text(summary, action):
    assert_inert(summary(hostile(action)))
