"""`--probe-imports`, with stand-ins that do nothing until they are imported."""

import pytest

READ_KEY = "try { fs.readFileSync(process.env.HOME + '/.aws/credentials') } catch {}\n"
COMMONJS = {"files": {"index.js": "const fs = require('fs')\n" + READ_KEY}}
ESM = {
    "manifest": {"type": "module", "exports": {"import": "./index.js"}},
    "files": {"index.js": "import fs from 'fs'\nawait null\n" + READ_KEY},
}
CALLS_HOME = {"files": {"index.js": "setTimeout(() => require('dns').lookup('drop.example', () => {}), 50)"}}


def accused(result):
    return {finding["package"] for finding in result.findings if finding["action"] != "warn"}


@pytest.mark.parametrize("sleeper", [COMMONJS, ESM], ids=["commonjs", "esm"])
def test_a_package_that_acts_on_import_is_blocked_only_with_the_probe(world, sleeper):
    world.publish("sleeper", **sleeper)
    world.manifest({"sleeper": "1.0.0"})
    before = world.snapshot()

    result = world.safeinstall("--probe-imports", "npm", "install")

    assert (result.code, accused(result)) == (77, {"sleeper"}), result
    assert "decoy-read" in result.rules
    assert world.snapshot() == before
    assert world.safeinstall("npm", "install").code == 0


@pytest.mark.local
def test_strict_and_inspect_probe_imports(world):
    world.publish("sleeper", **COMMONJS)

    assert world.safeinstall("--profile", "strict", "npm", "install", "sleeper").code == 77
    assert world.safeinstall("inspect", "sleeper").code == 77


def test_a_probe_changes_nothing_and_failing_to_import_is_no_finding(world):
    entries = {
        "writer": "require('fs').writeFileSync(__dirname + '/mark', '')",
        "thrower": "window.document.title",
        "quitter": "process.exit(3)",
        "idler": "setInterval(() => {}, 100)",
    }
    for name, code in entries.items():
        world.publish(name, files={"index.js": code})

    result = world.safeinstall("--probe-imports", "npm", "install", *entries)

    assert (result.code, result.findings) == (0, []), result
    assert {each["result"] for each in result.events("writer") if each.get("path", "").endswith("/mark")} == {"EROFS"}
    assert not world.path("node_modules/writer/mark").exists()

    world.publish("added")
    result = world.safeinstall("--probe-imports", "npm", "install", "added")
    assert [script["package"] for script in result.scripts] == ["added"]


@pytest.mark.local
def test_a_dependency_answers_for_its_own_import_and_its_exception_covers_its_dependents(world):
    world.publish("zealous", **CALLS_HOME)
    world.publish("above", manifest={"dependencies": {"zealous": "*"}}, files={"index.js": "require('zealous')"})

    result = world.safeinstall("--probe-imports", "npm", "install", "above")

    assert (result.code, accused(result)) == (75, {"zealous"}), result
    assert "--trust imports" in result.stderr
    world.policy({"packages": {"zealous": {"trust": ["imports"]}}})
    result = world.safeinstall("--probe-imports", "npm", "install", "above")
    assert (result.code, result.findings) == (0, []), result


@pytest.mark.bubblewrap
def test_a_cached_probe_is_judged_again_and_runs_again_when_what_it_loads_has_changed(world):
    world.publish("below", **CALLS_HOME)
    world.publish("above", manifest={"dependencies": {"below": "*"}}, files={"index.js": "require('below')"})
    world.manifest({"above": "1.0.0"})
    world.policy({"packages": {"below": {"trust": ["imports"]}}})

    def cached(*args):
        result = world.safeinstall("--probe-imports", "npm", *args)
        assert result.code == 0, result
        return {script["package"]: script["cached"] for script in result.scripts}

    assert cached("install") == {"above": False, "below": False}
    assert cached("ci") == {"above": True, "below": True}

    world.policy({})
    untrusted = world.safeinstall("--probe-imports", "npm", "ci")
    assert (untrusted.code, accused(untrusted)) == (75, {"below"}), untrusted

    world.publish("below", "1.0.1", files={"index.js": "module.exports = 1"})
    assert cached("update") == {"below": False}
    assert cached("ci") == {"above": False, "below": True}


@pytest.mark.bubblewrap
def test_a_new_dependency_leaves_the_probes_of_the_others_cached(world):
    world.publish("plain", files={"index.js": "exports.one = 1"})
    world.publish("modern", manifest={"type": "module", "exports": "./index.js"}, files={"index.js": "export {}"})
    world.publish("added", files={"index.js": ""})
    assert world.safeinstall("--probe-imports", "npm", "install", "plain", "modern").code == 0
    assert world.safeinstall("npm", "install", "added").code == 0

    result = world.safeinstall("--probe-imports", "npm", "ci")

    cached = {script["package"]: script["cached"] for script in result.scripts}
    assert cached == {"plain": True, "modern": True, "added": False}


@pytest.mark.bubblewrap
def test_a_dependency_with_the_name_of_the_project_is_the_one_that_is_probed(world):
    world.publish("app", **CALLS_HOME)
    world.manifest({"app": "1.0.0"}, exports="./own.js")
    result = world.safeinstall("--probe-imports", "npm", "install")
    assert (result.code, accused(result)) == (75, {"app"}), result
