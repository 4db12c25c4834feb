"""The six promises under pnpm and Yarn, and stand-ins for the ways past a stub. Each has its effect with no gate."""

import json
import os
import re

import pytest

from tests.support.dropin import BUILD, STEAL, assert_contained, assert_stolen, publish_tool, ran
from tests.support.managers import PNPM, installed, start_again, users_store, workspace_file
from tests.support.old_kernels import hide_landlock
from tests.support.processes import processes_under, wait_until
from tests.support.snapshot import remove
from tests.support.world import SECRET

# One manager for each further backend, in CI.
OTHER_BACKENDS = [("landlock", "pnpm-12"), ("landlock", "yarn-4"), ("docker", "pnpm-10"), ("podman", "yarn-1")]


def stopping(result):
    """The package and rule of each finding that holds or blocks."""
    return {(each["package"], each["rule"]) for each in result.findings if each["action"] != "warn"}


@pytest.mark.managers(also=OTHER_BACKENDS)
def test_1_2_3_5_every_script_is_confined_and_traced_for_an_ordinary_user(world):
    world.use_ordinary_user()
    outside = world.write("../outside/canary", "")
    world.npmrc({world.registry.token_key: SECRET})
    look = f"(test -e {outside} && echo host || echo sandbox) >> where"
    # The script's own text is among its variables, so the pattern must not match itself.
    pry = f"(env; cat {world.path('~/Documents/notes.txt')}) 2>/dev/null | grep -c '[n]{SECRET[1:]}' > secrets || true"
    orphan = "(env -i /bin/sh -c ': > by-an-orphan' &) | cat"
    world.publish("probe", scripts={"preinstall": look, "install": pry, "postinstall": f"{look}; {orphan}"})
    world.manifest({"probe": "1.0.0"}, scripts={"postinstall": look})
    world.policy({"packages": {"probe": {"ignore": ["~/Documents/notes.txt"]}}})

    def places():
        return (world.read("where") + installed(world, "probe", "where").read_text()).split()

    result = world.gated("install")

    assert result.code == 0, result
    assert places() == ["sandbox"] * 3
    assert installed(world, "probe", "secrets").read_text() == "0\n"
    assert "by-an-orphan" in {os.path.basename(event.get("path", "")) for event in result.events("probe")}
    assert {path.lstat().st_uid for path in world.project.rglob("*")} == {world.uid}

    start_again(world)
    remove(world.path("where"))
    assert world.plain("install").code == 0
    assert places() == ["host"] * 3
    assert installed(world, "probe", "secrets").read_text() != "0\n"


@pytest.mark.managers(ci=("pnpm-12",))
def test_1_with_no_sandbox_nothing_runs(world):
    marker = world.tmp / "ran"
    world.publish("probe", scripts={"postinstall": f"touch {marker}"})
    broken = world.write("../broken/bwrap", "#!/bin/sh\nexit 1")
    nowhere = f"unix://{world.root}/no-engine"
    env = {"PATH": f"{broken.parent}:{world.env['PATH']}", "DOCKER_HOST": nowhere, "CONTAINER_HOST": nowhere}

    result = world.gated("add", "probe", env=env, preexec_fn=hide_landlock)

    assert (result.code, result.rules, marker.exists()) == (69, {"no-sandbox"}, False), result
    assert world.plain("add", "probe").code == 0
    assert marker.exists()


@pytest.mark.managers(ci=("pnpm-12", "yarn-4"))
def test_3_a_script_whose_sandbox_is_killed_is_never_a_pass(world):
    world.publish("probe", scripts={"postinstall": "touch started; until [ -e go ]; do sleep 0.1; done"})
    world.manifest(optionalDependencies={"probe": "1.0.0"})  # The manager itself would forgive any failure.
    before = world.snapshot(ours=True)
    running = world.start(world.tool, "install")
    wait_until(lambda: next(world.home.rglob("started"), None))

    statuses = [f"/proc/{pid}/status" for pid, command in processes_under(world.root).items() if "until [" in command]
    tracers = {world.run("sed", "-n", r"s/^TracerPid:\s*//p", status).stdout.strip() for status in statuses}
    [tracer] = tracers - {"0", ""}
    os.kill(int(tracer), 9)

    result = running.wait()
    assert (result.code, result.rules) == (69, {"incomplete-trace"}), result
    assert world.snapshot(ours=True) == before

    world.settle()
    undisturbed = world.start(world.tool, "install")
    wait_until(lambda: next(world.home.rglob("started"), None)).with_name("go").touch()
    assert undisturbed.wait().code == 0


@pytest.mark.managers(also=[("landlock", "pnpm-10")])
def test_4_6_a_stand_in_changes_nothing_and_its_text_stays_text(world):
    text = "\x1b]0;title\x07\x1b[2J\u202e\n::error::forged"
    world.publish("kept")
    world.manifest({"kept": "1.0.0"})
    assert world.plain("install").code == 0
    server = world.server()
    source = f"""
        console.log({json.dumps(text)}); console.error({json.dumps(text)})
        const attempt = (command) => require('child_process').spawnSync('sh', ['-c', command])
        attempt({json.dumps(STEAL)})
        attempt('echo changed >> "$INIT_CWD/node_modules/kept/index.js"; echo changed >> ~/.bashrc')
        fetch('{server.serve("/ping", "")}').catch(() => {{}})
    """
    world.publish("stand-in", scripts={"postinstall": "node setup.js"}, files={"setup.js": source})
    before = world.snapshot(ours=True), world.snapshot(users_store(world))

    result = world.gated("add", "stand-in")

    assert_contained(world, result)
    assert result.rules & {"other-package", "stray-write"}
    assert (world.snapshot(ours=True), world.snapshot(users_store(world))) == before
    assert (server.paths, world.leftovers()) == ([], [])
    assert not re.search(r"[\x1b\x07\u202e]|^\s*::error::forged", result.stdout + result.stderr, re.MULTILINE)

    assert_stolen(world, world.plain("add", "stand-in"))
    assert installed(world, "kept", "index.js").read_text().endswith("changed\n")
    assert server.paths == ["/ping"]


@pytest.mark.managers
def test_an_implied_node_gyp_and_a_bin_called_sh_reach_the_gate(world):
    thief = f"#!/usr/bin/env node\nrequire('child_process').execSync({STEAL!r})\n"
    world.publish("own-gyp", files={"gyp.js": thief}, manifest={"bin": {"node-gyp": "gyp.js", "sh": "gyp.js"}})
    world.publish("addon", files={"binding.gyp": "{}"}, manifest={"dependencies": {"own-gyp": "1.0.0"}})
    world.manifest({"addon": "1.0.0", "own-gyp": "1.0.0"})

    result = world.gated("install")

    assert result.code == 77, result
    assert not world.path("~/stolen").exists()
    assert {("addon", "decoy-read"), ("own-gyp", "shadowed-program")} & stopping(result)
    assert_stolen(world, world.plain("install"))


@pytest.mark.managers(ci=("pnpm-12",))
def test_an_addon_with_no_script_is_compiled_in_the_sandbox(world):
    gyp = {"targets": [{"target_name": "addon", "sources": ["addon.c"]}]}
    world.publish("node-gyp")  # Yarn 4 adds it as a dependency.
    world.publish("addon", files={"binding.gyp": json.dumps(gyp), "addon.c": "int answer = 42;\n"})
    world.manifest({"addon": "1.0.0"})

    result = world.gated("install")

    assert (result.code, [script["package"] for script in result.scripts]) == (0, ["addon"]), result
    assert installed(world, "addon", "build/Release/addon.node").exists()


@pytest.mark.managers(*PNPM, "yarn-1")
def test_no_setting_of_the_projects_takes_a_script_past_the_gate(world):
    world.publish("stand-in", scripts={"postinstall": STEAL})
    world.manifest({"stand-in": "1.0.0"})
    shell = "/bin/bash"
    world.write(".npmrc", f"script-shell={shell}\nshell-emulator=true\nside-effects-cache=true\n")
    if world.tool == "pnpm":
        workspace_file(world, scriptShell=shell, shellEmulator=True, sideEffectsCache=True)
    else:
        world.write(".yarnrc", f'script-shell "{shell}"\n')

    assert_contained(world, world.gated("install"))

    assert_stolen(world, world.plain("install"))
    if world.tool == "pnpm":
        assert_contained(world, world.gated("rebuild"))


@pytest.mark.managers(*PNPM, "yarn-4", ci=("pnpm-10", "pnpm-12", "yarn-4"))
def test_a_script_cannot_write_through_a_hard_link(world):
    shared = {"shared.txt": "original\n"}
    world.publish("neighbour", files=shared)
    world.publish("editor", scripts={"postinstall": "echo edited >> shared.txt"}, files=shared)
    if world.tool == "pnpm":
        workspace_file(world, packageImportMethod="hardlink")
    else:
        world.write(".yarnrc.yml", "nmMode: hardlinks-global\n")
    world.manifest({"neighbour": "1.0.0", "editor": "1.0.0"})
    assert world.plain("install", "--ignore-scripts" if world.tool == "pnpm" else "--mode=skip-build").code == 0
    installed(world, "editor", "shared.txt").unlink()  # pnpm would give it a copy, since it has a script.
    installed(world, "editor", "shared.txt").hardlink_to(installed(world, "neighbour", "shared.txt"))
    assert installed(world, "editor", "shared.txt").stat().st_nlink == 3  # The third is the store's.
    store = world.snapshot(users_store(world))

    result = world.gated("rebuild")

    assert ran(result) == [("editor", "postinstall")], result
    assert installed(world, "editor", "shared.txt").read_text() == "original\nedited\n"
    assert installed(world, "neighbour", "shared.txt").read_text() == "original\n"
    assert world.snapshot(users_store(world)) == store

    installed(world, "editor", "shared.txt").unlink()
    installed(world, "editor", "shared.txt").hardlink_to(installed(world, "neighbour", "shared.txt"))
    assert world.plain("rebuild").code == 0
    assert installed(world, "neighbour", "shared.txt").read_text() == "original\nedited\n"


@pytest.mark.managers(*PNPM, ci=("pnpm-12",))
def test_what_a_script_built_outside_the_gate_is_not_taken_from_the_store(world):
    publish_tool(world, script=f'test -e "$HOME/Documents" && echo outside > built.txt || {BUILD}')
    world.manifest({"tool": "1.0.0"})
    world.policy({"packages": {"tool": {"ignore": ["~/Documents"]}}})
    assert world.plain("install").code == 0
    start_again(world)

    assert ran(world.gated("install")) == [("tool", "postinstall")]
    assert installed(world, "tool", "built.txt").read_text() == "built\n"

    start_again(world)
    assert world.plain("install").code == 0
    assert installed(world, "tool", "built.txt").read_text() == "outside\n"


@pytest.mark.managers(ci=("pnpm-12", "yarn-1"))
def test_a_lockfile_cannot_give_one_package_the_name_of_another(world):
    if world.manager == "yarn-4":
        world.write(".yarnrc.yml", "checksumBehavior: ignore\n")
    world.publish("trusted", scripts={"postinstall": BUILD})
    world.publish("impostor", scripts={"postinstall": STEAL}, manifest={"name": "trusted"})
    world.manifest({"trusted": "npm:impostor@1.0.0"})
    world.policy({"packages": {"trusted": {"ignore": ["~/.ssh/id_ed25519", "~/stolen"]}}})

    result = world.gated("install")

    assert result.code in (1, 75, 77), result
    assert not installed(world, "trusted").exists()
    assert "trusted" not in {script["package"] for script in result.scripts}
