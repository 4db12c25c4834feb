"""The container backend, through the command line."""

import signal
from contextlib import contextmanager

import pytest

from safeinstall.core.sandbox import images
from safeinstall.core.sandbox.containers import LABEL
from tests.support.cable import Cable
from tests.support.engines import HOST_VARIABLES, base_image, connect, host_node
from tests.support.processes import wait_until

pytestmark = pytest.mark.containers

ADDON = {
    "binding.gyp": '{"targets": [{"target_name": "addon", "sources": ["addon.c"]}]}',
    "addon.c": "#include <node_api.h>\nNAPI_MODULE_INIT() { napi_value n; napi_create_int32(env, 42, &n); return n; }",
    "index.js": "module.exports = require('./build/Release/addon.node')",
}


def start_waiting_install(world, **options):
    """Returns the install, and the file that lets its script end."""
    world.publish("slow", scripts={"postinstall": "touch started; until [ -e go ]; do sleep 0.1; done"})
    running = world.start("npm", "install", "slow", **options)
    return running, wait_until(lambda: next(world.home.rglob("started"), None)).with_name("go")


def test_auto_falls_back_to_an_engine_whose_addon_loads_on_the_host(world):
    world.publish("addon", files=ADDON)
    broken = world.write("../broken/bwrap", "#!/bin/sh\nexit 1")
    env = {"SAFEINSTALL_BACKEND": None, "PATH": f"{broken.parent}:{world.env['PATH']}"}
    env["DOCKER_HOST"] = world.env.get("DOCKER_HOST", f"unix://{world.root}/no-engine")

    result = world.safeinstall("npm", "install", "addon", env=env)

    assert (result.code, result.report["backend"]) == (0, world.backend), result
    assert world.backend in result.stderr
    assert world.run("node", "-p", "require('addon')").stdout == "42\n"
    assert world.safeinstall("npm", "install", env=env | {"PATH": world.env["PATH"]}).report["backend"] == "bubblewrap"


@contextmanager
def default_image_put_aside(backend):
    """The engine may be a contributor's own."""
    engine, name = connect(backend), images.default_name(host_node())
    if earlier := images.find(engine, name):
        engine.api.tag(earlier, "localhost/safeinstall-put-aside", "1")
        engine.api.remove_image(name, noprune=True)
    try:
        yield name
    finally:
        if images.find(engine, name):
            engine.api.remove_image(name, noprune=True)
        if earlier:
            engine.api.tag(earlier, *name.split(":"))
            engine.api.remove_image("localhost/safeinstall-put-aside:1", noprune=True)


def test_first_use_builds_the_image_and_so_does_the_command(world):
    world.env["SAFEINSTALL_IMAGE"] = None
    with default_image_put_aside(world.backend) as name:
        first = world.safeinstall("npm", "install")
        assert (first.code, f"from {base_image()}" in first.stderr) == (0, True), first

        built = world.safeinstall("image", "build", "--base", base_image(), env={"SAFEINSTALL_BASE_IMAGE": None})
        assert (built.code, built.stdout) == (0, ""), built
        assert "USER 0" in built.stderr
        assert f"Built {name} in {world.backend}." in built.stderr


def test_an_image_whose_addons_would_not_load_is_refused(world):
    preload = world.write("../abi.js", "Object.defineProperty(process.versions, 'modules', { value: '1' })")
    node = world.write("../other/node", f'#!/bin/sh\nexec {host_node().path} --require {preload} "$@"')
    before = world.snapshot(ours=True)
    result = world.safeinstall("npm", "install", env={"PATH": f"{node.parent}:{world.env['PATH']}"})
    assert (result.code, "ABI" in result.stderr) == (69, True), result
    assert world.snapshot(ours=True) == before


def test_a_kill_leaves_no_running_container_and_the_next_run_sweeps(world):
    def states():
        found = connect(world.backend).api.containers(all=True, filters={"label": LABEL})
        return [each["State"] for each in found if each["Labels"][LABEL].split()[2] == str(running.pid)]

    running, _ = start_waiting_install(world)
    assert states() == ["running", "running"]  # npm's and the script's.
    running.send_signal(signal.SIGKILL)
    running.wait()
    wait_until(lambda: "running" not in states())
    assert world.safeinstall("npm", "install").code == 0
    wait_until(lambda: not states())  # Another test's sweep may be at it.
    assert world.leftovers() == []


def test_an_engine_that_is_lost_or_forbidden_leaves_the_project_unchanged(world):
    variable, path = HOST_VARIABLES[world.backend], world.tmp / "cable"
    cable = Cable(path, world.env[variable].removeprefix("unix://"))
    before = world.snapshot(ours=True)
    running, go = start_waiting_install(world, env={variable: f"unix://{path}"})
    cable.cut()
    go.touch()
    lost = running.wait()
    assert (lost.code, lost.rules) == (69, {"no-sandbox"}), lost
    assert (world.snapshot(ours=True), world.leftovers()) == (before, [])

    world.use_ordinary_user()
    path.chmod(0)
    forbidden = world.safeinstall("npm", "install", "slow", env={variable: f"unix://{path}"})
    assert (forbidden.code, "Join the group" in forbidden.stderr) == (69, True), forbidden
    assert world.snapshot(ours=True) == before
