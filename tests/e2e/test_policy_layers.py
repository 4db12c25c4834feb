"""The layered policy, and the ways out of a hold, through the command line."""

import os
import pty
import shlex

import pytest

from tests.support.processes import wait_until
from tests.support.world import SECRET

pytestmark = pytest.mark.local

LOOK_UP = "node -e \"require('dns').lookup('downloads.example', () => {})\""


def actions(result, package):
    return {(each["rule"], each["action"]) for each in result.findings if each["package"] == package}


def test_each_grant_works_and_reaches_no_other_package(world):
    world.write("~/notes/file", "note\n")
    world.write("hidden.txt", SECRET)
    script = f'cat ~/notes/file "$INIT_CWD/hidden.txt" > got; echo "$COLOUR" >> got; factor 6 >> got; {LOOK_UP}'
    for name in ("granted", "other", "skipped"):
        world.publish(name, scripts={"postinstall": script})
    world.env["COLOUR"] = "green"
    world.policy({"packages": {"granted": {"read": ["~/notes"], "env": ["COLOUR"]}}}, user=True)
    grants = {"exec": ["factor"], "offline": True, "ignore": ["hidden.txt"]}
    world.policy({"packages": {"granted@1": grants, "other@2": grants, "skipped": {"skip": True}}})

    held = world.safeinstall("npm", "install", "granted", "other", "skipped")
    assert held.code == 75, held
    holds = {("hidden-file", "hold"), ("program", "hold"), ("network", "hold")}
    assert actions(held, "other") == {*holds, ("withheld-variable", "warn")}
    assert actions(held, "granted") == {("network", "warn")}

    world.publish("plain", scripts={"postinstall": 'echo "[$COLOUR]" > got'})
    result = world.safeinstall("npm", "install", "granted", "plain", "skipped")
    assert result.code == 0, result
    assert world.read("node_modules/granted/got") == "note\ngreen\n6: 2 3\n"
    assert world.read("node_modules/plain/got") == "[]\n"
    assert not world.path("node_modules/skipped/got").exists()
    assert "scripts skipped by the policy: skipped@1.0.0" in result.stderr


@pytest.mark.parametrize(
    ("key", "value", "script"),
    [
        ("hosts", "downloads.example", LOOK_UP),
        ("read", "~/Documents", "cat ~/Documents/notes.txt"),
        ("write", "~/.tool", "mkdir ~/.tool"),
        ("exec", "factor", "factor 6"),
    ],
    ids=["hosts", "read", "write", "exec"],
)
def test_a_later_layer_cannot_undo_a_deny(world, key, value, script):
    world.publish("tool", scripts={"postinstall": script})
    world.policy({"deny": {key: [value]}}, user=True)
    world.policy({"deny": {key: []}, "packages": {"tool": {key: [value], "offline": True}}})
    result = world.safeinstall("npm", "install", "tool")
    assert result.code == 77 and ("denied", "block") in actions(result, "tool"), result


def test_a_denied_variable_is_withheld_and_a_granted_one_is_never_made_up(world):
    world.publish("tool", scripts={"postinstall": 'echo "$TOOL_A,$TOOL_B,$OPENAI_API_KEY" > got'})
    world.policy({"deny": {"env": ["TOOL_B"]}}, user=True)
    world.policy({"packages": {"tool": {"env": ["TOOL_*", "OPENAI_API_KEY"]}}})
    result = world.safeinstall("npm", "install", "tool", env={"TOOL_A": "a", "TOOL_B": "b"})
    assert result.code == 0, result
    assert world.read("node_modules/tool/got") == "a,,\n"


def test_each_printed_command_settles_the_hold_and_keeps_the_policys_comments(world):
    labels = ("allow", "deny", "skip")
    for label in labels:
        script = f'touch ran; mkdir -p ~/.{label}; echo x > ~/.{label}/file; echo x > "$INIT_CWD/it\'s {label}"'
        script += "" if label == "allow" else f"; {LOOK_UP}"
        world.publish(f"to-{label}", scripts={"postinstall": script})
    world.manifest({f"to-{label}": "1" for label in labels})
    world.policy("# Ours.\nversion: 1 # Keep.\n")

    held = world.safeinstall("npm", "install")
    assert held.code == 75, held
    for label in labels:
        [line] = [
            each for each in held.stderr.splitlines() if each.startswith(f"  {label:<8}safeinstall allow to-{label}")
        ]
        assert world.safeinstall(*shlex.split(line)[2:]).code == 0
    assert world.read("safeinstall.yaml").startswith("# Ours.\nversion: 1 # Keep.\n")

    result = world.safeinstall("npm", "install")
    assert result.code == 0, result
    assert [world.path(f"node_modules/to-{label}/ran").exists() for label in labels] == [True, True, False]
    assert [world.path(f"~/.{label}/file").exists() for label in labels] == [True, False, False]
    assert [world.path(f"it's {label}").exists() for label in labels] == [True, False, False]


@pytest.mark.parametrize(("answer", "code"), [("a", 0), ("abort", 75)])
def test_a_terminal_gets_the_choice_on_the_spot(world, answer, code):
    world.publish("tool", scripts={"postinstall": "echo x > ~/.toolrc"})
    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)
    running = world.start("npm", "install", "tool", stdin=theirs, stderr=theirs, env={"TERM": "dumb"})
    screen = bytearray()
    with open(ours, "r+b", buffering=0) as terminal, open(theirs):
        wait_until(lambda: screen.extend(terminal.read(65536) or b"") or b"Enter to leave it?" in screen)
        terminal.write(f"{answer}\n".encode())
        assert running.wait().code == code
    assert world.path("~/.toolrc").exists() == world.path("safeinstall.yaml").exists() == (code == 0)


@pytest.mark.parametrize(
    "command",
    [
        ["--profile", "strict", "npm", "install"],
        ["--policy", "team's policy.yaml", "npm", "install"],
        ["npm", "install", "--prefix", "other"],
        ["npm", "install", "--global"],
    ],
    ids=["strict", "policy", "prefix", "global"],
)
def test_the_printed_grant_goes_to_the_policy_that_the_command_heeds(world, command):
    world.publish("tool", scripts={"postinstall": "touch ~/made"})
    world.write("team's policy.yaml", "version: 1\n")
    world.write("other/package.json", {})

    held = world.safeinstall(*command, "tool")
    [line] = [each for each in held.stderr.splitlines() if each.startswith("  allow ")]
    assert (held.code, world.safeinstall(*shlex.split(line)[2:]).code) == (75, 0), held

    result = world.safeinstall(*command, "tool")
    assert (result.code, world.path("~/made").exists()) == (0, True), result
    assert not world.path("safeinstall.yaml").exists()


@pytest.mark.parametrize("option", [("--profile", "strict"), ("--profile=strict",)], ids=["two words", "one"])
def test_strict_after_the_word_npm_is_refused_and_not_ignored(world, option):
    world.publish("strict")
    world.manifest()
    before = world.snapshot()
    result = world.safeinstall("npm", "install", *option)
    assert result.code == 64, result
    assert "safeinstall --profile strict npm" in result.stderr
    assert world.snapshot() == before
    assert world.safeinstall(*option, "npm", "install").code == 0
