"""What safeinstall offers around an install, under pnpm and Yarn: the shims, `doctor` and the checks."""

import json
from datetime import timedelta

import pytest

from tests.support.dropin import BUILD, STEAL, assert_contained, assert_stolen, publish_tool, ran, shimmed
from tests.support.managers import PNPM, frozen, installed, lockfile, start_again, workspace_file

ONE_OF_EACH = ("pnpm-12", "yarn-1", "yarn-4")


def version(world, name):
    return json.loads(installed(world, name).read_text())["version"]


@pytest.mark.managers(ci=("pnpm-12", "yarn-1"))
def test_the_shim_gates_an_install_and_hands_the_projects_scripts_over(world):
    world.publish("stand-in", scripts={"postinstall": STEAL})
    publish_tool(world)
    world.manifest({"tool": "1.0.0"}, scripts={"greet": "echo hello"})
    env = shimmed(world)
    alias = "yarnpkg" if world.tool == "yarn" else "pnpm" if world.manager == "pnpm-10" else "pn"
    absent = "yarn" if world.tool == "pnpm" else "pnpm"

    assert ran(world.run(alias, "install", env=env)) == [("tool", "postinstall")]
    assert_contained(world, world.run(world.tool, "add", "stand-in", env=env))
    greeted = world.run(world.tool, "greet", env=env)
    assert greeted.code == 0 and "hello" in greeted.stdout.splitlines(), greeted
    assert world.run(world.tool, "no-such-command", env=env).code == 69
    assert world.path(f"~/shims/{absent}").exists() == (world.run("sh", "-c", f"command -v {absent}").code == 0)

    assert world.safeinstall("shim", "uninstall", "--dir", world.path("~/shims")).code == 0
    assert list(world.path("~/shims").iterdir()) == []


@pytest.mark.managers(*PNPM)
def test_pnpm_run_never_installs_because_the_tree_looks_stale(world):
    world.publish("stand-in", scripts={"postinstall": STEAL})
    workspace_file(world, verifyDepsBeforeRun="install")
    world.manifest({"stand-in": "1.0.0"}, scripts={"greet": "echo hello"})
    env = shimmed(world)

    for command in (["run", "greet"], ["greet"], ["exec", "true"]):
        result = world.run("pnpm", *command, env=env)
        assert "pnpm install" in result.stdout + result.stderr or "out of sync" in result.stdout + result.stderr, result
        assert not world.path("node_modules/stand-in").exists(), result

    assert_stolen(world, world.plain("run", "greet"))


@pytest.mark.managers("pnpm-12")
def test_doctor_says_when_the_projects_manager_is_not_gated(world):
    def project_line(env):
        result = world.safeinstall("doctor", env=env)
        return result.code, [line for line in result.stdout.splitlines() if "is installed with" in line]

    world.write("pnpm-lock.yaml", "")
    env = shimmed(world)
    assert project_line(env) == (0, [])

    world.path("~/shims/pnpm").unlink()
    code, [line] = project_line(env)
    assert (code, "plain `pnpm` is not gated" in line) == (69, True)

    world.path("pnpm-lock.yaml").rename(world.path("bun.lock"))
    code, [line] = project_line(env)
    assert (code, "bun, which safeinstall cannot gate" in line) == (69, True)


@pytest.mark.managers(ci=ONE_OF_EACH)
def test_the_cooldown_passes_over_a_young_version_or_holds(world):
    world.publish("fresh", "1.0.0", age=timedelta(days=60))
    world.publish("fresh", "1.1.0", age=timedelta(days=2))
    world.policy({"cooldown": "7d"})
    world.manifest({"fresh": "^1.0.0"})

    result = world.gated("install")

    if world.manager == "yarn-1":  # It cannot be told to choose an older one.
        assert (result.code, result.rules) == (75, {"cooldown"}), result
    else:
        assert (result.code, result.rules, version(world, "fresh")) == (0, {"cooldown-deferred"}, "1.0.0"), result
        assert world.plain(*frozen(world)).code == 0
        assert world.gated("add", "fresh@1.1.0").rules == {"cooldown"}


@pytest.mark.managers(ci=("pnpm-12", "yarn-1"))
def test_an_anomaly_holds_malware_blocks_and_sarif_points_into_the_lockfile(world):
    world.publish("hijacked", "1.0.0", age=timedelta(days=60))
    world.publish("hijacked", "1.1.0", scripts={"postinstall": BUILD}, publisher="stranger")
    world.manifest({"hijacked": "^1.0.0"})
    assert world.plain("install").code == 0
    start_again(world)
    sarif = world.tmp / "report.sarif"

    held = world.gated(*frozen(world), env={"SAFEINSTALL_SARIF": sarif})

    assert (held.code, held.rules) == (75, {"release-anomaly"}), held
    [finding] = json.loads(sarif.read_text())["runs"][0]["results"]
    place = finding["locations"][0]["physicalLocation"]
    assert place["artifactLocation"]["uri"] == lockfile(world)
    assert "hijacked@" in world.read(lockfile(world)).splitlines()[place["region"]["startLine"] - 1]

    affected = {"package": {"ecosystem": "npm", "name": "hijacked"}, "versions": ["1.1.0"]}
    world.write("~/osv/1.json", {"id": "MAL-2000-1", "affected": [affected]})
    assert world.safeinstall("advisories", "update", "--from", world.path("~/osv")).code == 0
    blocked = world.gated(*frozen(world))
    assert (blocked.code, "known-malware" in blocked.rules, blocked.scripts) == (77, True, []), blocked


@pytest.mark.managers(ci=("pnpm-12", "yarn-4"))
def test_the_script_cache_explain_lock_and_verify(world):
    publish_tool(world)
    world.manifest({"tool": "^1.0.0"})
    assert world.gated("install").code == 0
    assert "built.txt" in world.safeinstall("explain", "tool").stdout
    start_again(world)

    again = world.gated(*frozen(world))
    assert [script["cached"] for script in again.scripts] == [True], again
    assert installed(world, "tool", "built.txt").read_text() == "built\n"

    verified = world.safeinstall("verify")
    assert (verified.code, "cannot check" in verified.stderr) == (69, True), verified

    locked = world.safeinstall("lock")
    assert locked.code == 0, locked
    expected = {"tool": {"postinstall": {"commands": [BUILD], "programs": ["sh"]}}}
    assert json.loads(world.read("safeinstall.lock"))["packages"] == expected
    publish_tool(world, version="2.0.0", script="uname > built.txt")
    assert "new-behaviour" in world.gated("add", "tool@2.0.0").rules


@pytest.mark.managers("pnpm-12", "yarn-4")
def test_what_cannot_be_gated_is_refused_with_what_to_do(world):
    world.publish("stand-in", scripts={"postinstall": STEAL})
    for command in (["dlx", "stand-in"], ["create", "stand-in"]):
        result = world.gated(*command)
        assert (result.code, "safeinstall npx" in result.stderr) == (69, True), result

    world.manifest({"stand-in": "1.0.0"})
    if world.tool == "pnpm":
        workspace_file(world, enableGlobalVirtualStore=True)
    else:
        world.write(".yarnrc.yml", "nodeLinker: pnp\n")
    result = world.gated("install")

    assert (result.code, result.rules, world.registry.paths) == (69, {"unsupported"}, []), result


@pytest.mark.managers("yarn-4")
def test_files_that_cannot_be_read_are_named_with_a_remedy(world):
    world.write("yarn.lock", "__metadata:\n  version: 8\n<<<<<<< HEAD\n=======\n>>>>>>> other\n")
    conflicted = world.gated("install")
    world.write("package.json", '{"name": "app",}')
    malformed = world.gated("install")

    assert (conflicted.code, "git checkout --ours" in conflicted.stderr) == (69, True), conflicted
    assert (malformed.code, "not JSON" in malformed.stderr) == (69, True), malformed
