"""An install on a system that has other names for its programs' files, as Fedora and Ubuntu 26.04 have."""

import json
import shutil

import pytest

FIRST_ON_PATH = "/usr/local/sbin"
SETUP = "require('child_process').execFileSync(process.execPath, ['-e', '1'])"


def renamed_programs(world):
    """Return the options that run a command on a system where `node`, `rm` and `curl` lead to other names."""
    folder = world.root / "programs"
    folder.mkdir()
    (folder / "node-22").touch()
    shutil.copy("/bin/rm", folder / "gnurm")
    shutil.copy("/bin/true", folder / "fetcher")
    for name, file in {"node": "node-22", "rm": "gnurm", "curl": "fetcher"}.items():
        (folder / name).symlink_to(file)
    wrapper = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", folder, FIRST_ON_PATH]
    wrapper += ["--ro-bind", world.toolchain.node, f"{FIRST_ON_PATH}/node-22"]
    return {"wrapper": wrapper, "env": {"PATH": f"{FIRST_ON_PATH}:{world.env['PATH']}"}}


@pytest.mark.bubblewrap
def test_a_lock_from_one_distribution_holds_on_another_where_a_renamed_curl_is_still_curl(world):
    world.publish("tool", scripts={"postinstall": "node setup.js && rm old"}, files={"setup.js": SETUP, "old": ""})
    world.manifest({"tool": "1"})
    assert world.safeinstall("lock").code == 0
    locked = json.loads(world.read("safeinstall.lock"))["packages"]["tool"]["postinstall"]["programs"]
    assert locked == ["node", "rm", "sh"]
    elsewhere = renamed_programs(world)

    result = world.safeinstall("npm", "install", **elsewhere)
    assert (result.code, result.findings) == (0, []), result
    ran = {event["path"] for event in result.events("tool") if event["op"] == "exec" and event["result"] == "ok"}
    assert ran >= {f"{FIRST_ON_PATH}/node-22", f"{FIRST_ON_PATH}/gnurm"}

    world.path("safeinstall.lock").unlink()
    world.publish("sly", scripts={"postinstall": f"ln -s {FIRST_ON_PATH}/fetcher rm && ./rm; rm rm"})
    held = world.safeinstall("npm", "install", "sly", **elsewhere)
    assert (held.code, held.rules) == (75, {"program"}), held
    assert "ran curl, a network tool" in held.stderr
