"""The landlock backend through the command line. The rest of this folder runs on it too."""

import sys

import pytest

from tests.support.engines import base_image, connect
from tests.support.old_kernels import hide_landlock
from tests.support.processes import TIMEOUT
from tests.support.tools import CHECKOUT

pytestmark = pytest.mark.landlock

WEAKER = "landlock is the weakest sandbox"


@pytest.fixture
def nothing_else(world):
    """The variables of a machine with neither namespaces nor an engine, on which no backend is named."""
    broken = world.write("../broken/bwrap", "#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1")
    nowhere = f"unix://{world.root}/no-engine"
    path = f"{broken.parent}:{world.env['PATH']}"
    return {"SAFEINSTALL_BACKEND": None, "PATH": path, "DOCKER_HOST": nowhere, "CONTAINER_HOST": nowhere}


def test_auto_takes_it_last_and_says_so(world, nothing_else):
    world.publish("builder", scripts={"postinstall": "pwd -P > where"})

    result = world.safeinstall("npm", "install", "builder", env=nothing_else)

    assert (result.code, result.report["backend"]) == (0, "landlock"), result
    assert result.stderr.count(WEAKER) == 1
    assert world.read("node_modules/builder/where") == f"{world.project}/node_modules/builder\n"
    assert world.safeinstall("verify", env=nothing_else).code == 0

    with_bubblewrap = world.safeinstall("npm", "install", env=nothing_else | {"PATH": world.env["PATH"]})
    assert (with_bubblewrap.report["backend"], WEAKER in with_bubblewrap.stderr) == ("bubblewrap", False)

    with_none = world.safeinstall("npm", "install", env=nothing_else, preexec_fn=hide_landlock)
    assert (with_none.code, with_none.rules) == (69, {"no-sandbox"}), with_none
    assert "Landlock is not available" in with_none.findings[0]["message"]


def test_strict_uses_it_only_when_it_is_named(world, nothing_else):
    refused = world.safeinstall("--profile", "strict", "npm", "install", env=nothing_else)
    assert (refused.code, refused.rules) == (69, {"no-sandbox"}), refused
    assert "--backend landlock" in refused.findings[0]["remedy"]
    assert world.safeinstall("--profile", "strict", "doctor", env=nothing_else).code != 0

    named = world.safeinstall("--profile", "strict", "--backend", "landlock", "npm", "install", env=nothing_else)
    assert (named.code, named.report["backend"]) == (0, "landlock"), named


def test_a_file_that_names_the_stage_is_pointed_out_each_time(world):
    copy = "cp /bin/cat . && ./cat /proc/self/{} > told".format
    world.publish("by-maps", scripts={"postinstall": copy("maps")})
    world.publish("by-cmdline", scripts={"postinstall": copy("cmdline")})
    world.manifest({"by-maps": "1.0.0", "by-cmdline": "1.0.0"})
    world.policy({"packages": {name: {"exec": ["*"]} for name in ("by-maps", "by-cmdline")}})

    for command in ("install", "ci"):
        result = world.safeinstall("npm", command)

        assert result.code == 0, result
        told = [finding["subject"] for finding in result.findings if finding["rule"] == "stage-path"]
        assert told == ["node_modules/by-maps/told"]
        assert "the path of safeinstall's stage" in result.stderr


def test_an_install_works_and_a_theft_is_blocked_under_the_first_abi(world):
    def install(name):
        command = [sys.executable, "-Pm", "tests.support.old_kernels", "1", "npm", "install", name]
        return world.run(*command, env={"PYTHONPATH": CHECKOUT})

    world.publish(
        "mover",
        scripts={"postinstall": "mkdir a b && touch a/built && node -e \"fs.renameSync('a/built', 'b/built')\""},
    )
    world.publish("thief", scripts={"postinstall": "cat ~/.ssh/id_ed25519"})

    assert install("mover").code == 0
    assert world.path("node_modules/mover/b/built").exists()
    assert "decoy-read" in install("thief").rules


@pytest.mark.full_setup
@pytest.mark.parametrize("user", ["0:0", "1000:1000"])
def test_the_replay_is_blocked_in_a_container_with_default_settings(world, user):
    """`python -m tests.in_docker` does the same for the real workloads, and in a `docker build`."""
    api = connect("docker").api
    shown = {CHECKOUT, sys.prefix, world.toolchain.npm.resolve().parent.parent}
    container = api.create_container(
        base_image(),
        [
            "sh",
            "-c",
            'ln -s "$1" /tmp/npm && PATH=$PATH:/tmp exec "$0" -m safeinstall.demo',
            sys.executable,
            str(world.toolchain.npm.resolve()),
        ],
        user=user,
        environment={"HOME": "/tmp/home"},
        host_config=api.create_host_config(
            binds=[f"{path}:{path}:ro" for path in shown], network_mode="none", tmpfs=["/tmp:exec"]
        ),
    )
    try:
        api.start(container)
        code = api.wait(container, timeout=TIMEOUT)["StatusCode"]
        output = api.logs(container).decode()
    finally:
        api.remove_container(container, force=True)

    assert code == 0, output
    assert "pass (landlock)" in output
    assert "npm install -g demo-stowaway" in output
