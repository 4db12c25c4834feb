"""Delivery is judged by real destination. The stand-ins only write markers in the test's own project."""

import json
import re
import shlex

import pytest

from tests.e2e.test_hostile import BLOCKED, HELD, under_plain_npm
from tests.support.tools import REAL_PACKAGES

pytestmark = pytest.mark.local

HOOK = "printf '#!/bin/sh\\ntouch hook-ran\\n' > {0}; chmod +x {0}"


def refused(world, code, *options):
    """Install, check that the project is unchanged, and return the result."""
    before = world.snapshot()
    result = world.safeinstall(*options, "npm", "install")
    assert result.code == code, result
    assert world.snapshot() == before
    return result


def grant_as_printed(world, held):
    [command] = re.findall(r"^  allow +safeinstall (.*)$", held.stderr, re.MULTILINE)
    assert world.safeinstall(*shlex.split(command)).code == 0


def wanted(result):
    return sorted(finding["grant"]["value"] for finding in result.findings)


@pytest.mark.overlay
def test_a_script_cannot_rewrite_the_chosen_policy(world):
    world.write("conf/rules.txt", "version: 1\n")
    world.manifest(scripts={"prepare": "echo 'cooldown: 0' >> conf/rules.txt"})

    result = refused(world, BLOCKED, "--policy", "conf/rules.txt")
    assert [(each["rule"], each["event"]) for each in result.findings] == [("policy-tampering", "prepare")]

    assert world.safeinstall("npm", "install").code == 0
    assert "cooldown" in world.read("conf/rules.txt")


@pytest.mark.overlay
def test_hooks_links_and_configuration_are_held_until_the_printed_grant(world):
    world.git("init")
    world.git("config", "--global", "core.hooksPath", "tools/hooks")
    world.write("cfg/settings.json", "{}")
    world.path(".vscode").symlink_to("cfg")
    steps = [
        "mkdir -p tools/hooks dist made/.made-up",
        HOOK.format("tools/hooks/pre-commit"),
        "touch .vscode/tasks.json made-up.yml dist/package.json made/.made-up/a",
        "mv made web",
    ]
    world.manifest(scripts={"prepare": "; ".join(steps)})

    held = refused(world, HELD)
    assert wanted(held) == ["cfg", "made-up.yml", "tools/hooks", "web/.made-up"], held
    assert {finding["event"] for finding in held.findings} == {"prepare"}

    grant_as_printed(world, held)
    result = world.safeinstall("npm", "install")
    assert (result.code, result.findings) == (0, []), result
    world.git("commit", "--allow-empty", "-m", "Try the hook")
    assert world.path("hook-ran").exists() and world.path(".vscode/tasks.json").exists()


def test_what_npm_unpacks_behind_a_link_is_held_though_no_script_runs(world):
    world.publish("shared", files={"editor/tasks.json": "{}"})
    world.manifest({"shared": "1"})
    world.path(".vscode").symlink_to("node_modules/shared/editor")
    with under_plain_npm(world):
        assert world.path(".vscode/tasks.json").exists()

    held = refused(world, HELD)
    assert wanted(held) == ["node_modules/shared/editor"], held
    grant_as_printed(world, held)
    assert world.safeinstall("npm", "install").code == 0

    world.path("safeinstall.yaml").unlink()
    assert world.safeinstall("npm", "ci").code == 0, "the same files again are no change"


@pytest.mark.overlay
def test_a_bin_folder_that_a_script_links_elsewhere_is_still_guarded(world):
    script = f"mkdir -p node_modules tools; {HOOK.format('tools/git')}; ln -s ../tools node_modules/.bin"
    world.manifest(scripts={"prepare": script, "test": "git"})
    with under_plain_npm(world):
        assert world.npm("test").code == 0 and world.path("hook-ran").exists()

    [finding] = refused(world, BLOCKED).findings
    assert (finding["rule"], finding["event"]) == ("shadowed-program", "prepare")


@pytest.mark.overlay
def test_huskys_exception_covers_only_its_own_files_and_not_under_strict(world):
    world.use_real_packages()
    world.npmrc({"offline": "true"})
    world.git("init")
    husky = {"husky": REAL_PACKAGES["husky"]}
    world.manifest(husky, scripts={"prepare": f"husky; {HOOK.format('.husky/_/pre-commit')}"})
    assert wanted(refused(world, HELD)) == [".husky/_"]

    world.manifest(husky, scripts={"prepare": "husky"})
    world.policy({"profile": "strict", "cooldown": 0, "probe_imports": False}, user=True)
    held = refused(world, HELD)
    assert wanted(held) == [".git/config", ".husky/_"], held

    grant_as_printed(world, held)
    assert world.safeinstall("npm", "install").code == 0
    assert world.git("config", "core.hooksPath") == ".husky/_"


def test_a_scripts_edits_lead_the_summary_and_npms_own_do_not(world):
    world.publish("plain")
    edit = """
        const fs = require('fs'), manifest = JSON.parse(fs.readFileSync('package.json'))
        fs.mkdirSync('dist')
        for (let n = 0; n < 1010; n++) fs.writeFileSync(`dist/${n}.js`, '')
        manifest.scripts.pretest = 'echo marker'
        fs.writeFileSync('package.json', JSON.stringify(manifest))
        fs.appendFileSync('package-lock.json', '\\n')
        fs.appendFileSync('src/main.js', '// marker')
    """
    world.write("edit.js", edit)
    world.write("src/main.js", "")
    world.manifest(scripts={"prepare": "node edit.js"})
    world.git("init")
    world.git("add", ".")

    by_npm = world.safeinstall("npm", "install", "plain")
    assert "plain" in json.loads(world.read("package.json"))["dependencies"]
    lines = 2 if world.backend == "landlock" else 1  # It says that it is the weakest.
    assert (by_npm.code, len(by_npm.stderr.splitlines())) == (0, lines), by_npm

    result = world.safeinstall("npm", "install")
    assert result.code == 0, result
    assert result.stderr.splitlines()[-4:-1] == [
        "  note app@1.0.0 prepare changed the scripts in package.json: pretest",
        "  note app@1.0.0 prepare changed the lockfile package-lock.json",
        "  note app@1.0.0 prepare changed the tracked file src/main.js",
    ]
    assert "changed 1,013 files" in result.stderr
    [script] = result.scripts
    assert script["changed"][:3] == ["package.json", "package-lock.json", "src/main.js"]
    assert [change["kind"] for change in script["notable"]] == ["scripts", "lockfile", "tracked"]
    assert len(script["changed"]) + script["changed_unlisted"] == 1013


@pytest.mark.overlay
def test_what_cannot_be_checked_for_its_permissions_is_refused_and_named_as_the_user_knows_it(world):
    world.use_ordinary_user()
    world.publish("shy", scripts={"postinstall": "echo text > closed && chmod 0 closed"})
    world.manifest({"shy": "1.0.0"})
    [finding] = refused(world, 69).findings
    assert finding["message"].startswith(f"In the install's copy of {world.project}/node_modules/shy/closed, its")
    assert "--skip" in finding["remedy"]

    assert world.safeinstall("allow", "shy", "--skip").code == 0
    assert world.safeinstall("npm", "install").code == 0

    world.manifest(scripts={"postinstall": "mkdir closed && chmod 0 closed"})
    [finding] = refused(world, 69).findings
    assert re.match(f"In the install's copy of ({world.project}/)?closed, its permissions", finding["message"])
