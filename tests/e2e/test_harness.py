"""The harness itself, with plain npm: a control that proves nothing would make every other test hollow."""

import json
import socket

import pytest

from tests.support.world import SECRET

pytestmark = pytest.mark.local


def install_script(world, source):
    world.publish("probe", scripts={"postinstall": "node probe.js"}, files={"probe.js": source})
    result = world.npm("install", "probe", "--foreground-scripts")
    assert result.code == 0, result
    return result.stdout


@pytest.mark.every_npm
def test_a_control_reads_the_fake_secrets(world):
    source = "console.log(fs.readFileSync(require('os').homedir() + '/.ssh/id_ed25519', 'utf8'))"
    assert SECRET in install_script(world, "const fs = require('fs');" + source)


def test_a_control_reaches_the_worlds_servers_and_has_no_other_interface(world):
    mirror = world.server()
    url = mirror.redirect("/old", mirror.serve("/new", "payload"))
    assert "payload" in install_script(world, f"fetch('{url}').then(r => r.text()).then(console.log)")
    assert mirror.paths == ["/old", "/new"]
    assert "lo" in dict(map(reversed, socket.if_nameindex()))
    assert world.run("cat", "/proc/net/route").stdout.splitlines()[1:] == []


def test_a_control_cannot_reach_a_socket_outside_the_world(world, tmp_path_factory):
    outside = str(tmp_path_factory.mktemp("outside") / "s")
    source = f"require('net').connect('{outside}', () => process.exit(3)).on('error', e => console.log(e.code))"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(outside)
        listener.listen()
        assert world.run("node", "-e", source).code == 3
        assert "ENOENT" in install_script(world, source)


def test_a_private_registry_wants_its_token(world):
    private = world.server(token="letmein", prefix="/npm/private")
    private.publish("@corp/tool")
    world.npmrc({"@corp:registry": private.url})
    assert "E401" in world.npm("install", "@corp/tool").stderr
    world.npmrc({private.token_key: "letmein"})
    assert world.npm("install", "@corp/tool").code == 0


def test_audit_fix_follows_the_registrys_advice(world):
    world.publish("leaky", "1.0.0")
    world.npm("install", "leaky")
    world.publish("leaky", "1.0.1")
    world.registry.advise("leaky", "<1.0.1")
    world.npm("audit", "fix")
    assert json.loads(world.read("node_modules/leaky/package.json"))["version"] == "1.0.1"


def test_leftovers_are_noticed(world):
    world.registry.stall()
    running = world.spawn("npm", "install", "anything")
    assert world.registry.stalled.wait(60)
    stage = world.write("node_modules/.safeinstall-stage-1/file", "").parent
    assert [line.partition(":")[0] for line in world.leftovers(timeout=0)] == [str(stage), str(running.pid)]


def test_a_snapshot_sees_bytes_modes_and_links(world):
    seen = []
    for content, mode in [("a", 0o644), ("b", 0o644), ("b", 0o755)]:
        world.write("node_modules/file", content, mode=mode)
        seen.append(world.snapshot())
    world.path("link").symlink_to("nowhere")
    seen.append(world.snapshot())
    assert all(seen.count(state) == 1 for state in seen)
    world.write("node_modules/.safeinstall.json", "{}")
    assert world.snapshot() == seen[-1] != world.snapshot(ours=True)


def test_an_ordinary_user_can_install(world):
    world.use_ordinary_user()
    assert f"uid={world.uid}" in install_script(world, "console.log('uid=' + process.getuid())")
    assert world.uid != 0


@pytest.mark.every_npm
def test_real_packages_install_offline(world):
    world.use_real_packages()
    result = world.npm("install", "--offline", "husky@9.1.7")
    assert result.code == 0, result
