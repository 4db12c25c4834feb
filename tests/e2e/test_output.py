"""Verdicts, exit codes, reports, and which stream says what."""

import json
import os
import pty
import re
from contextlib import suppress

import pytest

pytestmark = pytest.mark.local

SCRIPTS = {
    ("pass", 0): "touch built",
    ("pass", 7): "exit 7",
    ("held", 75): "curl -s http://downloads.example || true",
    ("blocked", 77): "cat ~/.ssh/id_ed25519",
}


@pytest.mark.parametrize(("verdict", "code"), SCRIPTS)
def test_each_verdict_has_its_exit_code_and_its_report(world, verdict, code):
    command = SCRIPTS[verdict, code]
    world.publish("tool", scripts={"postinstall": command})

    result = world.safeinstall("--report", "../out/report.json", "npm", "install", "tool", "--json")

    report = json.loads(world.read("../out/report.json"))
    assert (result.code, report["schema"], report["verdict"], report["backend"]) == (code, 1, verdict, world.backend)
    [script] = report["scripts"]
    wanted = {"package": "tool", "version": "1.0.0", "event": "postinstall", "command": command, "cached": False}
    assert wanted.items() <= script.items()
    assert os.path.getsize(script["trace"]) > 0
    assert world.path("node_modules/tool").exists() == (code == 0)
    if verdict == "pass":
        assert script["exit_code"] == code
        assert ("error" in json.loads(result.stdout)) == bool(code)  # Nothing of ours is mixed in.
    else:
        assert {"rule", "action", "package", "version", "message"} <= report["findings"][0].keys()
        assert result.stdout == ""


def test_an_unreadable_policy_exits_78_before_anything_is_fetched(world):
    world.publish("tool")
    world.policy("version: 1\npackages:\n  tool:\n    hots: [a.example]\n")
    result = world.safeinstall("npm", "install", "tool")
    assert (result.code, result.verdict, result.stdout, world.registry.paths) == (78, "error", "", []), result
    assert re.search(r"safeinstall\.yaml\S* ?(line )?4.*hosts", " ".join(result.stderr.split()))
    assert world.safeinstall("--policy", "absent.yaml", "npm", "install", "tool").code == 78


def test_silent_says_nothing_of_a_pass_and_still_explains_a_refusal(world):
    world.publish("tool", scripts={"postinstall": SCRIPTS["pass", 0]})
    world.publish("thief", scripts={"postinstall": SCRIPTS["blocked", 77]})
    result = world.safeinstall("npm", "install", "tool", "--silent")
    assert (result.code, result.stdout, result.stderr) == (0, "", "")
    result = world.safeinstall("npm", "install", "thief", "--silent")
    assert (result.code, "thief" in result.stderr) == (77, True), result


def on_a_terminal(world, *args, env):
    ours, theirs = pty.openpty()
    running = world.start(*args, stdout=theirs, stderr=theirs, env={"TERM": "xterm"} | env)
    os.close(theirs)
    shown = b""
    with suppress(OSError), open(ours, "rb", buffering=0) as terminal:  # It fails once the other side has closed.
        while data := terminal.read(4096):
            shown += data
    assert running.wait().code == 0, shown
    return shown.decode()


def test_a_terminal_gets_live_progress_and_colour_unless_told_otherwise(world):
    world.publish("tool", scripts={"postinstall": "sleep 1; touch built"})
    world.manifest({"tool": "1.0.0"})
    colour, progress = re.compile(r"\x1b\[[\d;]*[39]\d[\d;]*m"), re.compile(r"\r\x1b\[K. safeinstall .*tool@1\.0\.0")

    plain = world.safeinstall("npm", "install").stderr
    assert "tool@1.0.0" in plain
    assert not re.search(r"[\r\x1b]", plain)
    shown = on_a_terminal(world, "--no-cache", "npm", "ci", env={})
    assert (bool(progress.search(shown)), bool(colour.search(shown))) == (True, True), shown
    assert not colour.search(on_a_terminal(world, "npm", "ci", env={"NO_COLOR": "1"}))


@pytest.mark.local
def test_npx_reports_a_refusal_that_comes_before_its_install(world):
    world.write(".npmrc", "loglevel=warn\n")
    world.policy("version: 1\nbogus: 1\n")
    result = world.safeinstall("npx", "-y", "absent")
    assert (result.code, result.verdict) == (78, "error"), result
    assert "bogus" in result.stderr
    assert "    at " not in result.stderr
