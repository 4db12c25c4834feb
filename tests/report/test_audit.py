import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from typer.testing import CliRunner

from safeinstall.cli.log import app
from safeinstall.errors import StorageError
from safeinstall.locks import FileLock
from safeinstall.report import audit
from tests.report.samples import BLOCK, assert_inert, hostile, outcome

TAMPERINGS = {
    "edit first": lambda lines: [lines[0].replace(b"blocked", b"pass"), *lines[1:]],
    "edit last": lambda lines: [*lines[:2], lines[2].replace(b"widget", b"gadget")],
    "remove first": lambda lines: lines[1:],
    "remove middle": lambda lines: lines[::2],
    "remove last": lambda lines: lines[:2],
    "cut last": lambda lines: [*lines[:2], lines[2][:40]],
    "remove all": lambda lines: [],
    "reorder": lambda lines: [lines[1], lines[0], lines[2]],
    "repeat": lambda lines: [*lines, lines[2]],
    "garbage": lambda lines: [lines[0], b"\xff\n", *lines[1:]],
}


@pytest.fixture
def log():
    for _ in range(3):
        audit.append(outcome(BLOCK))
    assert audit.verify().entries == 3
    return audit.log_path()


def assert_stays_tampered():
    for _ in range(2):  # A later run must not cover it up.
        with pytest.raises(audit.TamperedError) as caught:
            audit.verify()
        assert caught.value.exit_code == 77
        audit.append(outcome())


@pytest.mark.parametrize("how", TAMPERINGS)
def test_tampering_is_found(log, how):
    log.write_bytes(b"".join(TAMPERINGS[how](log.read_bytes().splitlines(keepends=True))))
    assert_stays_tampered()


@pytest.mark.parametrize("name", ["audit.jsonl", "audit.head"])
def test_a_removed_file_is_found(log, name):
    log.with_name(name).unlink()
    assert_stays_tampered()


@pytest.mark.parametrize("written", [0, 1, 30, -1, None])
def test_a_crash_during_an_append_is_not_tampering(log, written):
    before, head = log.read_bytes(), log.with_name("audit.head").read_bytes()
    audit.append(outcome())
    log.write_bytes(before + log.read_bytes().removeprefix(before)[:written])
    log.with_name("audit.head").write_bytes(head)
    kept = 4 if written is None else 3
    assert audit.verify().entries == kept
    audit.append(outcome())
    assert audit.verify().entries == kept + 1


def test_concurrent_runs_make_one_chain():
    with ThreadPoolExecutor(8) as pool:  # Each append opens the lock anew, as a process would.
        list(pool.map(audit.append, [outcome()] * 32))
    assert audit.verify().entries == 32


def test_a_newer_format_is_left_alone(log):
    log.with_name("audit.head").write_text('{"format": 2}')
    for action in (audit.verify, lambda: audit.append(outcome()), lambda: list(audit.entries())):
        with pytest.raises(StorageError, match="newer"):
            action()


def test_the_log_command():
    runner = CliRunner()
    assert "No runs" in runner.invoke(app, ["verify"]).stdout
    audit.append(hostile("block"))
    assert_inert(runner.invoke(app, []).stdout)
    assert json.loads(runner.invoke(app, ["--json"]).stdout)["verdict"] == "blocked"
    assert "intact: 1 run," in runner.invoke(app, ["verify"]).stdout
    audit.log_path().write_text('{"number": []}\n')
    assert "cannot be read" in runner.invoke(app, []).stderr
    assert isinstance(runner.invoke(app, ["verify"]).exception, audit.TamperedError)


def test_a_run_that_holds_the_log_does_not_hang_the_others(log, monkeypatch):
    monkeypatch.setattr(audit, "_LOCK_SECONDS", 0)
    with FileLock(log.with_name("audit.lock")):
        for action in (audit.verify, lambda: audit.append(outcome())):
            with pytest.raises(StorageError, match="holds the audit log"):
                action()
    audit.append(outcome())
    assert audit.verify().entries == 4
