"""`safeinstall lock`, and installs under it."""

import json

import pytest

BUILD = "uname > built; mkdir -p ~/.cache/tool; test -e ~/.cache/tool/file || node get.js"
LOCKED = {
    "version": 2,
    "packages": {
        ".": {"prepare": {"commands": ["touch prepared"], "programs": ["sh", "touch"]}},
        "tool": {
            "postinstall": {
                "commands": [BUILD],
                "programs": ["mkdir", "node", "sh", "uname"],
                "hosts": ["downloads.example"],
                "writes": ["~/.cache/tool"],
            }
        },
    },
}
GET = "require('dns').lookup('downloads.example', () => require('fs').writeFileSync(process.env.HOME + '%s', ''))"


def test_the_lock_is_the_same_on_every_backend_path_and_run_even_with_a_warm_cache(world):
    """Each world has a path of its own, and every backend must produce these very bytes."""
    world.publish("tool", scripts={"postinstall": BUILD}, files={"get.js": GET % "/.cache/tool/file"})
    world.manifest({"tool": "1"}, scripts={"prepare": "touch prepared"})
    world.policy({"packages": {"tool": {"offline": True, "write": ["~/.cache/tool"]}}})
    before = set(world.snapshot())

    result = world.safeinstall("lock")
    assert result.code == 0, result
    assert world.read("safeinstall.lock") == json.dumps(LOCKED, indent=2) + "\n"
    assert set(world.snapshot()) == before | {"safeinstall.lock"}
    assert not world.path("~/.cache/tool").exists()

    assert world.safeinstall("npm", "install").code == 0
    assert world.path("~/.cache/tool/file").exists()
    assert "is up to date" in world.safeinstall("lock").stderr


@pytest.mark.local
def test_an_upgrade_passes_until_it_does_something_new_and_can_then_be_accepted(world):
    def release(version, script):
        world.publish("tool", version, scripts={"postinstall": "sh setup.sh"}, files={"setup.sh": script})

    release("1.0.0", "touch one")
    world.publish("quiet")
    world.manifest({"tool": "1", "quiet": "1"})
    assert world.safeinstall("lock").code == 0
    locked = world.read("safeinstall.lock")

    release("1.1.0", "touch two")
    assert world.safeinstall("npm", "install").code == 0
    assert world.path("node_modules/tool/two").exists() and world.read("safeinstall.lock") == locked
    assert world.safeinstall("lock", "--accept").code != 0

    release("1.2.0", "uname > three")
    world.publish("quiet", "1.1.0", scripts={"install": "true"})
    world.policy({"packages": {"quiet": {"trust": ["anomalies"]}}})
    before = world.snapshot()
    held = world.safeinstall("npm", "update")
    assert (held.code, held.rules) == (75, {"new-behaviour"}), held
    assert "+ program uname" in held.stderr and "has a script, and had none" in held.stderr
    assert "safeinstall lock --accept" in held.stderr
    assert world.snapshot() == before

    assert world.safeinstall("lock", "--accept").code == 0
    assert world.safeinstall("npm", "update").code == 0
    assert world.path("node_modules/tool/three").exists()

    release("2.0.0", "date > four")
    world.manifest({"tool": "2"})  # Now ahead of package-lock.json.
    assert world.safeinstall("lock").code == 0
    assert json.loads(world.read("safeinstall.lock"))["packages"] == {
        "tool": {"postinstall": {"commands": ["sh setup.sh"], "programs": ["date", "sh"]}}
    }


@pytest.mark.local
def test_a_held_install_is_not_locked_and_a_damaged_lock_stops_the_install(world):
    world.publish("tool", scripts={"postinstall": "touch ~/.toolrc"})
    world.manifest({"tool": "1"})
    assert world.safeinstall("lock").code == 75
    assert not world.path("safeinstall.lock").exists()
    world.write("safeinstall.lock", "")
    assert world.safeinstall("npm", "install").code == 78


@pytest.mark.bubblewrap
def test_a_password_that_happens_to_stand_in_a_command_does_not_upset_the_lock(world):
    world.publish("tool", scripts={"install": "true madeupcorp"})
    world.manifest({"tool": "1.0.0"})
    assert world.safeinstall("lock").code == 0
    world.npmrc({world.registry.token_key: "madeupcorp"})
    assert world.safeinstall("npm", "install").code == 0
    assert "madeupcorp" in world.read("safeinstall.lock")

    assert world.safeinstall("lock").code == 0
    assert "madeupcorp" not in world.read("safeinstall.lock")
    assert world.safeinstall("npm", "ci").code == 0
