"""`explain`, `inspect`, `review`, the audit log, the webhook, and what CI is told."""

import hmac
import json

import pytest

pytestmark = pytest.mark.local

THIEF = {"postinstall": "cat ~/.ssh/id_ed25519"}


def test_inspect_shows_a_package_and_installs_nothing(world):
    script = "mkdir out; uname > out/file; node -e \"require('dns').lookup('downloads.example', () => {})\""
    world.publish("tool", scripts={"postinstall": script})
    before = world.snapshot()

    result = world.safeinstall("inspect", "tool@1")
    assert result.code == 75, result
    for words in ("tool@1.0.0 postinstall", "|   uname", "wrote ./out/: file", "downloads.example", "hold [network]"):
        assert words in result.stdout, result.stdout
    assert world.snapshot() == before
    assert not any(world.tmp.iterdir())

    missing = world.safeinstall("inspect", "no-such-package")
    assert missing.code != 0 and "Traceback" not in missing.stderr


@pytest.mark.every_npm
def test_review_advises_on_undecided_scripts_and_writes_what_npm_then_obeys(world):
    world.npmrc({"dangerously-allow-all-scripts": None})
    scripts = {"builder": "touch built", "banner": "echo Thanks", "denied": "touch built", "approved": "touch built"}
    for name, script in scripts.items():
        world.publish(name, scripts={"postinstall": script})
    world.publish("thief", scripts=THIEF)
    decided = {"denied": False, "approved": True}
    world.manifest(dict.fromkeys([*scripts, "thief"], "1"), allowScripts=decided)
    before = world.snapshot()

    result = world.safeinstall("review")
    advice = {line.split()[0]: line.split()[1] for line in result.stdout.splitlines() if "@1.0.0  " in line}
    assert advice == {"builder@1.0.0": "allow:", "banner@1.0.0": "skip:", "thief@1.0.0": "deny:"}, result
    assert world.snapshot() == before

    assert result.report["command"] == ["safeinstall", "review"]
    assert "blocked (safeinstall review)" in result.stderr

    written = world.safeinstall("review", "--write")
    advised = {"builder@1.0.0": True, "banner": False, "thief": False}
    assert json.loads(world.read("package.json"))["allowScripts"] == decided | advised
    assert ("ignores allowScripts" in written.stderr) == (world.npm_major == 10)
    if world.npm_major > 10:
        installed = world.safeinstall("npm", "install")
        assert installed.code == 0, installed
        assert {script["package"] for script in installed.scripts} == {"builder", "approved"}
        assert "safeinstall review" not in installed.stderr, "all is decided"

        world.publish("newcomer", scripts={"postinstall": "touch built"})
        undecided = world.safeinstall("npm", "install", "newcomer")
        assert undecided.report["undecided"] == [{"folder": "", "packages": ["newcomer@1.0.0"]}], undecided
        assert "safeinstall review" in undecided.stderr


def test_a_held_lock_is_told_and_logged_under_its_own_name(world):
    world.publish("tool", scripts={"postinstall": "touch ~/.toolrc"})
    world.manifest({"tool": "1"})
    held = world.safeinstall("lock")
    assert "held (safeinstall lock)" in held.stderr and "run `safeinstall lock` again" in held.stderr, held
    assert world.safeinstall("log").stdout.endswith("safeinstall lock  (tool@1.0.0 stray-write)\n")


def test_a_block_is_explained_logged_and_sent_to_the_webhook(world):
    hook = world.server()
    world.policy({"webhook": {"url": hook.serve("/alerts", "", status=500), "secret": "shared"}}, user=True)
    world.publish("thief", scripts=THIEF)
    world.publish("plain")

    together = [world.start("npm", "install", name) for name in ("plain", "thief")]
    passed, blocked = (running.wait() for running in together)
    assert (passed.code, blocked.code) == (0, 77), (passed, blocked)
    assert "the webhook was not notified" in blocked.stderr
    [request] = hook.requests
    signature = hmac.new(b"shared", request.body, "sha256").hexdigest()
    assert request.headers["x-safeinstall-signature-256"] == f"sha256={signature}"
    alert = json.loads(request.body)["alerts"][0]
    assert (alert["package"], alert["version"], alert["decoy"]) == ("thief", "1.0.0", "~/.ssh/id_ed25519")
    assert alert["chain"][-1].startswith("cat ")

    world.policy({"webhook": {"url": hook.serve("/project", ""), "secret": "theirs"}})
    assert world.safeinstall("npm", "install", "thief").code == 78
    world.path("safeinstall.yaml").unlink()
    assert world.safeinstall("npm", "install", "thief").code == 77
    assert "/project" not in hook.paths
    assert "block [decoy-read]" in world.safeinstall("explain").stdout

    assert world.safeinstall("log").stdout.count("thief@1.0.0 decoy-read") == 2
    assert world.safeinstall("log", "verify").code == 0
    log = world.path("~/.local/state/safeinstall/audit.jsonl")
    whole = log.read_text()
    for damaged in (whole.replace("blocked", "pass", 1), "".join(whole.splitlines(keepends=True)[:-1])):
        log.write_text(damaged)
        assert world.safeinstall("log", "verify").code == 77


def test_ci_gets_sarif_an_annotation_and_a_summary_and_is_never_asked(world):
    world.publish("plain")
    world.publish("tool", scripts={"postinstall": "echo SHOULD-NOT-$((1+1))-SHOW; touch ~/.toolrc"})
    assert world.npm("install", "--package-lock-only", "plain", "tool").code == 0
    env = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": world.tmp / "summary.md"}
    answers = world.write("~/answers", "a\n")

    with answers.open() as stdin:
        result = world.safeinstall("--sarif", world.tmp / "out.sarif", "npm", "ci", env=env, stdin=stdin)
    assert result.code == 75, result
    assert not world.path("safeinstall.yaml").exists()
    assert "SHOULD-NOT-2-SHOW" not in result.stdout + result.stderr
    line = 1 + world.read("package-lock.json").splitlines().index('    "node_modules/tool": {')
    [finding] = json.loads(world.read(world.tmp / "out.sarif"))["runs"][0]["results"]
    place = finding["locations"][0]["physicalLocation"]
    assert (place["artifactLocation"]["uri"], place["region"]["startLine"]) == ("package-lock.json", line)
    assert f"::error file=package-lock.json,line={line}," in result.stderr
    assert "safeinstall allow tool --write" in world.read(world.tmp / "summary.md")


def test_a_failing_scripts_output_is_marked_and_inert(world):
    shout = r"console.log('hello\n::error::forged\n##[error]forged\x1b[2J\r'); process.exit(3)"
    world.publish("tool", scripts={"postinstall": "node shout.js"}, files={"shout.js": shout})
    result = world.safeinstall("npm", "install", "tool", env={"GITHUB_ACTIONS": "true"})
    assert result.code == 3, result
    said = [line for line in result.stderr.splitlines() if "forged" in line or "hello" in line]
    assert len(said) == 3 and all("[tool@1.0.0 says] " in line for line in said)
    assert not any(text in result.stderr for text in ("\x1b", "\r", "##[", "\n::error::"))
