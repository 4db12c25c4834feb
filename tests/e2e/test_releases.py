"""The checks that run no script: the cooldown, release anomalies and known malware."""

import json
from datetime import timedelta

import pytest

from tests.support.dropin import publish_tool
from tests.support.snapshot import remove

YOUNG = timedelta(hours=3)
BUILD = {"postinstall": "echo built > built.txt"}
PROVENANCE = {"dist": {"attestations": {"provenance": {"predicateType": "https://provenance.example/v1"}}}}


def version(world, name, modules="node_modules"):
    return json.loads(world.read(f"{modules}/{name}/package.json"))["version"]


def actions(result, rule):
    return {finding["package"]: finding["action"] for finding in result.findings if finding["rule"] == rule}


def old_and_young(world, name, **options):
    world.publish(name, "1.0.0", age=timedelta(days=60), **options)
    world.publish(name, "1.1.0", **options)
    world.publish(name, "1.2.0", age=YOUNG, **options)


def lock_with_plain_npm(world):
    assert world.npm("install", "--package-lock-only").code == 0


@pytest.mark.local
@pytest.mark.every_npm
def test_resolution_takes_the_newest_version_that_is_old_enough(world):
    for name in ("ranged", "tagged", "deep", "updated", "excepted", "real"):
        old_and_young(world, name)
    world.publish("parent", manifest={"dependencies": {"deep": "^1.0.0"}})
    world.policy({"packages": {"excepted": {"trust": ["cooldown"]}}})
    world.manifest({"ranged": "^1.0.0", "parent": "*", "excepted": "*", "alias": "npm:real@^1"})

    result = world.safeinstall("npm", "install", "tagged@latest", "updated@1.0.0")

    assert result.code == 0, result
    assert {version(world, name) for name in ("ranged", "tagged", "deep", "alias")} == {"1.1.0"}
    assert version(world, "excepted") == "1.2.0"
    assert actions(result, "cooldown-deferred") == dict.fromkeys(["ranged", "tagged", "deep", "real"], "warn")

    world.policy({})
    assert world.safeinstall("npm", "update").code == 0
    assert version(world, "updated") == "1.1.0"
    assert version(world, "excepted") == "1.2.0", "a locked version is not downgraded"

    assert world.npm("update").code == 0
    assert version(world, "deep") == "1.2.0"


@pytest.mark.local
@pytest.mark.every_npm
def test_asking_for_a_young_version_is_held_until_the_printed_exception_is_added(world):
    old_and_young(world, "fresh")
    before = world.snapshot()

    result = world.safeinstall("npm", "install", "fresh@1.2.0")

    assert (result.code, actions(result, "cooldown")) == (75, {"fresh": "hold"}), result
    assert world.snapshot() == before
    assert "cooldown" in result.stderr and "3 hours" in result.stderr
    command = next(line for line in result.stderr.splitlines() if "--trust cooldown" in line)
    assert world.safeinstall(*command.partition("safeinstall ")[2].split()).code == 0
    assert world.safeinstall("npm", "install", "fresh@1.2.0").code == 0


@pytest.mark.local
@pytest.mark.every_npm
def test_the_cooldown_covers_global_installs_and_npx(world):
    tool = {"tool.js": "#!/usr/bin/env node\nconsole.log(require('./package.json').version)"}
    for name in ("global-tool", "passing-tool"):
        old_and_young(world, name, manifest={"bin": "tool.js"}, files=tool)

    assert world.safeinstall("npm", "install", "-g", "global-tool").code == 0
    assert version(world, "global-tool", world.prefix / "lib/node_modules") == "1.1.0"
    result = world.safeinstall("npx", "--yes", "passing-tool")
    assert (result.code, result.stdout) == (0, "1.1.0\n"), result
    assert "passing-tool@1.2.0: is still in its cooldown" in result.stderr
    result = world.safeinstall("npx", "--yes", "passing-tool@1.2.0")
    assert (result.code, result.stdout) == (75, ""), result

    assert world.npm("--yes", "passing-tool", program="npx").stdout == "1.2.0\n"
    world.publish("passing-tool", "1.3.0", age=YOUNG, manifest={"bin": "tool.js"}, files=tool)
    result = world.safeinstall("npx", "--yes", "passing-tool")
    assert (result.stdout, actions(result, "cooldown-deferred")) == ("1.2.0\n", {"passing-tool": "warn"}), result


@pytest.mark.local
def test_passing_over_a_version_never_leads_below_an_installed_one(world):
    world.publish("tool", "1.0.0")
    world.publish("tool", "1.1.0", age=YOUNG, manifest={"dependencies": {"deep": "^1"}})
    old_and_young(world, "deep")
    for name, installed, metadata in (("deprecated", "1.1.0", {"deprecated": "Old."}), ("beta", "1.2.0-beta.1", {})):
        world.publish(name, "1.0.0")
        world.publish(name, installed, metadata=metadata)
    assert world.npm("install", "-g", "tool", "deprecated@1.1.0", "beta").code == 0
    for name in ("deprecated", "beta"):
        world.publish(name, "1.2.0", age=YOUNG)

    result = world.safeinstall("npm", "update", "-g", "--prefer-online")

    assert result.code == 0, result
    expected = {"tool": "1.1.0", "tool/node_modules/deep": "1.2.0", "deprecated": "1.1.0", "beta": "1.2.0-beta.1"}
    assert {name: version(world, name, world.prefix / "lib/node_modules") for name in expected} == expected


@pytest.mark.local
def test_nothing_is_said_of_a_script_or_a_version_that_npm_would_have_left_alone(world):
    world.publish("built", scripts=BUILD)
    world.publish("plugin", manifest={"peerDependencies": {"built": "^1"}})
    world.npmrc({"install-strategy": "linked"})
    assert world.npm("install", "built").code == 0
    world.publish("built", "1.1.0", scripts=BUILD, age=YOUNG)

    result = world.safeinstall("npm", "install", "plugin", "--prefer-online")

    assert (result.code, result.findings, result.report["skipped"]) == (0, [], []), result


@pytest.mark.local
@pytest.mark.every_npm
def test_standard_checks_locked_versions_with_scripts_and_strict_checks_all(world):
    world.publish("plain", age=YOUNG)
    world.publish("scripted", age=YOUNG, scripts=BUILD)
    world.manifest({"plain": "1.0.0", "scripted": "1.0.0"})
    lock_with_plain_npm(world)

    standard = world.safeinstall("npm", "ci")
    strict = world.safeinstall("--profile", "strict", "npm", "ci")

    assert (standard.code, actions(standard, "cooldown")) == (75, {"scripted": "hold"}), standard
    assert (strict.code, actions(strict, "cooldown")) == (75, {"plain": "hold", "scripted": "hold"}), strict


@pytest.mark.local
def test_publish_times_are_cached_and_an_unknown_one_warns_or_under_strict_holds(world):
    world.publish("dated", scripts=BUILD)
    world.publish("undated", scripts=BUILD, age=None)
    world.manifest({"dated": "1.0.0", "undated": "1.0.0"})

    result = world.safeinstall("npm", "install")
    assert (result.code, actions(result, "unknown-age")) == (0, {"undated": "warn"}), result

    world.registry.requests.clear()
    result = world.safeinstall("--profile", "strict", "npm", "ci")
    assert (result.code, actions(result, "unknown-age")) == (75, {"undated": "hold"}), result
    assert "/dated" not in world.registry.paths


@pytest.mark.local
@pytest.mark.every_npm
def test_being_offline_warns_or_under_strict_holds(world):
    world.publish("scripted", scripts=BUILD)
    world.manifest({"scripted": "1.0.0"})
    world.npm("install", "--package-lock-only", "--cache", world.tmp / "elsewhere")
    assert world.npm("ci").code == 0  # The user's cache now has the tarball, and no metadata.

    result = world.safeinstall("npm", "ci", "--offline")
    assert (result.code, actions(result, "unknown-age")) == (0, {"scripted": "warn"}), result
    assert world.safeinstall("--profile", "strict", "npm", "ci", "--offline").code == 75


@pytest.mark.local
@pytest.mark.every_npm
def test_one_anomaly_warns_and_a_new_script_with_another_holds(world):
    world.publish("newborn", age=timedelta(days=2))
    signals = {
        "steady": ({}, {}),
        "script": ({}, {"scripts": BUILD}),
        "provenance": ({"metadata": PROVENANCE}, {}),
        "trusted": ({"metadata": {"_npmUser": {"name": "maintainer", "trustedPublisher": {"id": "ci"}}}}, {}),
        "publisher": ({}, {"publisher": "stranger"}),
        "aliased": ({}, {"manifest": {"dependencies": {"renamed": "npm:newborn@*"}}}),
        "namesake": ({}, {"manifest": {"dependencies": {"newborn": "npm:steady@*"}}}),
        "dependency": ({}, {"manifest": {"dependencies": {"newborn": "*"}}}),
        "confused": ({"scripts": BUILD}, {"scripts": BUILD, "metadata": {"scripts": {"postinstall": "true"}}}),
        "hijacked": ({"metadata": PROVENANCE}, {"scripts": BUILD}),
        "native": ({}, {"files": {"binding.gyp": "{}"}, "publisher": "stranger"}),
    }
    for name, (before, after) in signals.items():
        world.publish(name, "1.0.0", age=timedelta(days=60), **before)
        world.publish(name, "1.1.0", **after)
    world.manifest(dict.fromkeys(signals, "^1.0.0"))
    world.policy({"packages": {"native": {"skip": True}}})

    result = world.safeinstall("npm", "install")

    expected = dict.fromkeys(signals.keys() - {"steady", "namesake"}, "warn") | {"hijacked": "hold", "native": "hold"}
    assert (result.code, actions(result, "release-anomaly")) == (75, expected), result

    trust = {"trust": ["anomalies"]}
    world.policy({"packages": {"native": {"skip": True, **trust}, "hijacked@1.1.0": trust}})
    assert world.safeinstall("npm", "install").code == 0
    assert world.safeinstall("npm", "install").findings == [], "nothing is said again of what is already there"


@pytest.mark.local
def test_an_anomaly_in_a_version_that_someone_else_locked_holds_too(world):
    world.publish("hijacked", "1.0.0", age=timedelta(days=60))
    world.publish("hijacked", "1.1.0", scripts=BUILD, publisher="stranger")
    world.manifest({"hijacked": "^1.0.0"})
    lock_with_plain_npm(world)

    result = world.safeinstall("npm", "ci")

    assert (result.code, actions(result, "release-anomaly")) == (75, {"hijacked": "hold"}), result


def index(world, *records):
    for number, (name, extra) in enumerate(records, 1):
        affected = {"package": {"ecosystem": "npm", "name": name}, "versions": ["1.0.0"]}
        world.write(f"~/osv/{number}.json", {"id": f"MAL-2000-{number}", "affected": [affected], **extra})
    assert world.safeinstall("advisories", "update", "--from", world.path("~/osv")).code == 0


@pytest.mark.local
@pytest.mark.every_npm
def test_known_malware_is_blocked_before_its_scripts_run_even_under_an_alias(world):
    world.publish("listed", scripts=BUILD)
    world.publish("parent", manifest={"dependencies": {"innocent": "npm:listed@1.0.0"}})
    world.manifest({"parent": "1.0.0"})
    index(world, ("listed", {}))
    before = world.snapshot()

    fresh = world.safeinstall("npm", "install")
    assert world.snapshot() == before
    lock_with_plain_npm(world)
    locked = world.safeinstall("npm", "ci")

    for result in (fresh, locked):
        assert (result.code, actions(result, "known-malware"), result.scripts) == (77, {"listed": "block"}, []), result
        assert "MAL-2000-1" in result.stderr


@pytest.mark.local
def test_an_advisory_about_what_is_left_out_warns_and_a_lockfile_cannot_just_say_so(world):
    world.publish("for-mac", manifest={"os": ["darwin"]})
    world.publish("for-tests")
    world.publish("listed")
    world.manifest(optionalDependencies={"for-mac": "1"}, devDependencies={"for-tests": "1"})
    index(world, ("for-mac", {}), ("for-tests", {}), ("listed", {}))

    result = world.safeinstall("npm", "install", "--omit=dev")

    assert (result.code, actions(result, "advisory-elsewhere")) == (0, {"for-mac": "warn", "for-tests": "warn"}), result
    assert "stolen" not in result.stderr + result.report_text

    lockfile = json.loads(world.read("package-lock.json"))
    del lockfile["packages"]["node_modules/for-mac"]["os"]
    world.write("package-lock.json", lockfile)
    installed = world.safeinstall("npm", "ci", "--omit=dev")
    assert (installed.code, actions(installed, "known-malware")) == (77, {"for-mac": "block"}), installed

    world.manifest(optionalDependencies={"listed": "1"})
    assert world.npm("install").code == 0
    for name in ("package-lock.json", "node_modules/.package-lock.json"):
        lockfile = json.loads(world.read(name))
        lockfile["packages"]["node_modules/listed"]["os"] = ["darwin"]
        world.write(name, lockfile)
    there = world.safeinstall("npm", "install", "--package-lock-only")
    assert (there.code, actions(there, "known-malware")) == (77, {"listed": "block"}), there


@pytest.mark.local
def test_an_advisory_blocks_in_a_scopes_own_registry_only_what_is_the_public_package(world):
    private = world.server()
    world.npmrc({"@acme:registry": private.url})
    private.publish("@acme/own", files={"own.js": ""})
    public = world.publish("@acme/own")
    private.publish("@acme/cached", metadata={"dist": {"signatures": [{"keyid": "made-up", "sig": "made-up"}]}})
    for registry in (private, world.registry):
        registry.publish("@acme/proxied")
    index(world, ("@acme/own", {}), ("@acme/cached", {}), ("@acme/proxied", {}))

    own = world.safeinstall("npm", "install", "@acme/own")
    assert (own.code, actions(own, "advisory-elsewhere")) == (0, {"@acme/own": "warn"}), own
    assert "stolen" not in own.stderr + own.report_text

    lockfile = json.loads(world.read("package-lock.json"))
    lockfile["packages"]["node_modules/@acme/own"] |= {"resolved": public.url, "integrity": public.integrity}
    world.write("package-lock.json", lockfile)
    remove(world.path("node_modules"))
    swapped = world.safeinstall("npm", "ci")
    assert (swapped.code, actions(swapped, "known-malware")) == (77, {"@acme/own": "block"}), swapped

    passed_on = world.safeinstall("npm", "install", "-g", "@acme/cached", "@acme/proxied")
    assert actions(passed_on, "known-malware") == {"@acme/cached": "block", "@acme/proxied": "block"}, passed_on


@pytest.mark.local
@pytest.mark.every_npm
def test_npx_does_not_run_from_its_cache_what_has_since_been_reported_or_denied(world):
    publish_tool(world)
    assert [world.safeinstall("npx", "-y", "tool").stdout for _ in range(2)] == ["tool 1.0.0 \n"] * 2
    world.policy({"deny": {"packages": ["tool"]}})
    denied = world.safeinstall("npx", "-y", "tool")
    world.policy({})
    index(world, ("tool", {}))
    reported = world.safeinstall("npm", "exec", "-y", "tool")
    assert (denied.code, denied.stdout, denied.rules) == (77, "", {"denied"}), denied
    assert (reported.code, reported.stdout, reported.rules) == (77, "", {"known-malware"}), reported


@pytest.mark.local
def test_npx_does_not_run_from_its_cache_what_no_lockfile_accounts_for(world):
    publish_tool(world)
    world.npmrc({"package-lock": "false"})
    assert [world.safeinstall("npx", "-y", "tool").code for _ in range(2)] == [0, 0]
    [folder] = world.path("~/.npm/_npx").iterdir()
    world.write(folder / "package-lock.json", {"packages": {}})

    result = world.safeinstall("npx", "-y", "tool")

    assert (result.code, result.stdout, "Delete that folder" in result.stderr) == (69, "", True), result


@pytest.mark.local
def test_withdrawn_records_other_versions_and_exceptions_do_not_block(world):
    for name in ("cleared", "excepted"):
        world.publish(name)
    world.publish("fixed", "1.0.1")
    assert "advisories update" in (doctor := world.safeinstall("doctor")).stdout + doctor.stderr
    index(world, ("cleared", {"withdrawn": "2000-01-01T00:00:00Z"}), ("excepted", {}), ("fixed", {}))
    assert "advisories update" not in (doctor := world.safeinstall("doctor")).stdout + doctor.stderr
    world.policy({"packages": {"excepted": {"trust": ["advisories"]}}})

    assert world.safeinstall("npm", "install", "cleared", "excepted", "fixed").code == 0

    world.policy({})
    assert world.safeinstall("npm", "install").code == 77
    assert world.safeinstall("npm", "uninstall", "excepted").code == 0, "it can still be removed"
