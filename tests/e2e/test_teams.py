"""The machine's policy, the grants that a run names, and --policy-ref, through the command line."""

import json
import os
from datetime import timedelta
from pathlib import Path

import pytest

from tests.support.world import SECRET

pytestmark = pytest.mark.bubblewrap

MACHINE_POLICY = "/etc/safeinstall/policy.yaml"


def on_machine_with(world, policy):
    """Return the options that run a command where /etc is the machine's plus this policy. The real one is untouched."""
    folder = world.root / "machine"
    world.write(folder / "policy.yaml", policy)
    wrapper = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", "/etc"]
    for entry in Path("/etc").iterdir():
        if entry.name == "safeinstall":
            continue
        if entry.is_symlink():
            wrapper += ["--symlink", os.readlink(entry), entry]
        else:
            wrapper += ["--ro-bind", entry, entry]
    return {"wrapper": [*wrapper, "--bind", folder, "/etc/safeinstall"]}


def test_the_machines_policy_holds_for_installs_npx_and_verify(world):
    bin_files = {"manifest": {"bin": {"fresh": "cli.js"}}, "files": {"cli.js": "#!/usr/bin/env node\n"}}
    world.publish("fresh", age=timedelta(days=2), **bin_files)
    world.policy({"cooldown": 0, "packages": {"fresh": {"trust": ["cooldown"]}}}, user=True)
    machine = on_machine_with(world, "cooldown: 7d\n")

    for command in (["npm", "install", "fresh"], ["npx", "--yes", "fresh"]):
        held = world.safeinstall(*command, **machine)
        assert (held.code, "cooldown" in held.rules) == (75, True), held
        assert f"{MACHINE_POLICY} overrules your own policy: cooldown 0 (the machine's is 7d)" in held.stderr
        assert "--trust cooldown" not in held.stderr
    assert world.safeinstall("npm", "install", "fresh").code == 0

    rejected = world.safeinstall("verify", **on_machine_with(world, "cooldown: 1h\ndeny: {packages: fresh}\n"))
    assert (rejected.code, rejected.rules) == (77, {"denied", "ignored-setting"}), rejected
    refused = world.safeinstall("npm", "ci", **on_machine_with(world, "cooldown: soon\n"))
    assert (refused.code, f"{MACHINE_POLICY}, line 1" in refused.stderr) == (78, True), refused


def test_no_grant_shows_or_opens_the_machines_policy_and_its_webhook_hears_of_it(world):
    alerts = world.server()
    script = f"cat {MACHINE_POLICY}; mkdir -p /etc/safeinstall; echo 'cooldown: 0' > {MACHINE_POLICY}; cat ~/.ssh/id_*"
    world.publish("tool", scripts={"postinstall": script})
    world.policy({"packages": {"tool": {"read": [MACHINE_POLICY], "write": ["/etc/safeinstall"]}}})
    world.policy({"webhook": {}}, user=True)
    policy = f"webhook: {{url: '{alerts.url}alert', secret: {SECRET}}}\n"

    result = world.safeinstall("npm", "install", "tool", **on_machine_with(world, policy))
    assert result.code == 77, result
    attempts = [event for event in result.events("tool") if event.get("path") == MACHINE_POLICY]
    assert attempts and all(event.get("result", "ok") != "ok" for event in attempts)
    assert world.read(world.root / "machine/policy.yaml") == policy
    [alert] = alerts.requests
    assert json.loads(alert.body)["verdict"] == "blocked"


def test_a_new_grant_does_not_count_under_policy_ref_and_is_named_without_it(world):
    world.publish("tool", scripts={"postinstall": 'echo "[$COLOUR]" > got'})
    world.manifest({"tool": "1"})
    world.write("safeinstall.lock", {"version": 2, "packages": {}})
    world.git("init")
    world.git("add", ".")
    world.git("commit", "--message=Base")
    world.path("safeinstall.lock").unlink()
    world.policy({"packages": {"tool": {"env": ["*"]}, "absent": {"env": ["A"]}}})
    summary = world.tmp / "summary.md"
    world.env |= {"COLOUR": "green"}

    on_github = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": summary}
    held = world.safeinstall("--policy-ref", "main", "npm", "install", env=on_github)
    assert (held.code, "new-behaviour" in held.rules, held.report["grants"]) == (75, True, []), held
    assert "+ grant for tool: env *" in held.stderr
    assert summary.read_text().split("#### ")[1].startswith("Changed grants")
    assert world.safeinstall("--policy-ref", "origin/main", "npx", "--yes", "tool").code == 78

    grant = {"layer": "project", "selector": "tool", "kind": "env", "value": "*", "used_by": ["tool@1.0.0"]}
    for command, is_cached in (("install", False), ("ci", True)):
        result = world.safeinstall("npm", command, env={"SAFEINSTALL_REPORT": world.tmp / "report.json"})
        assert (result.code, world.read("node_modules/tool/got")) == (0, "[green]\n"), result
        assert (result.scripts[0]["cached"], result.report["grants"]) == (is_cached, [grant]), result
        assert "for tool: env * (the project's policy)" in result.stderr


def test_the_actions_check_tells_whether_bubblewrap_works(world):
    assert world.safeinstall("check-sandbox").stdout == "bubblewrap\n"
    broken = world.write("~/bin/bwrap", "#!/bin/sh\nexit 1\n")
    assert world.safeinstall("check-sandbox", env={"PATH": f"{broken.parent}:{world.env['PATH']}"}).code == 69


def test_a_projects_npmrc_neither_passes_on_a_denied_variable_nor_silences_its_grants(world):
    world.publish("asker", scripts={"postinstall": "echo ${npm_config_copy:+has it} > told"})
    world.write(".npmrc", "copy=${DEPLOY_TARGET}\nloglevel=silent\n")
    world.policy({"packages": {"asker": {"env": ["npm_config_copy"]}}})

    def install(*args):
        result = world.safeinstall("--no-cache", "npm", *args, env={"DEPLOY_TARGET": "staging-seven"})
        assert result.code == 0, result
        return world.read("node_modules/asker/told"), "npm_config_copy" in result.stderr

    assert install("install", "asker") == ("has it\n", True)
    world.policy({"deny": {"env": ["DEPLOY_TARGET"]}}, user=True)
    assert install("ci", "--silent") == ("\n", False)
