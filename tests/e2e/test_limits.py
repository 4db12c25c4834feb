"""A script that overdoes something meets a limit that the policy sets, and is told which."""

import re

import pytest

from tests.support.world import SAFEINSTALL

# Each flood is finite, so that a limit that failed would do no harm.
FLOODS = {
    "time": ("1s", "sleep 60"),
    "processes": (20, "for n in $(seq 100); do sleep 60 & done; wait"),
    "memory": ("100MB", 'node -e "const held = Buffer.alloc(300e6, 1); setTimeout(() => held, 60e3)"'),
    "disk": ("2MB", "head -c 20000000 /dev/zero > large"),
    "output": ("100KB", "yes | head -c 20000000"),
    "events": (300, "for n in $(seq 2000); do : > file; done"),
}


@pytest.mark.local
@pytest.mark.parametrize("limit", FLOODS)
def test_a_flood_is_stopped_at_its_limit(world, limit):
    value, script = FLOODS[limit]
    world.publish("flood", scripts={"postinstall": script})
    world.manifest(optionalDependencies={"flood": "1.0.0"})  # npm would forgive it.
    world.policy({"limits": {limit: value}})
    before = world.snapshot(ours=True)

    result = world.safeinstall("npm", "install")

    assert (result.code, result.rules) == (75, {"limit"}), result
    said = " ".join(result.stderr.split())
    assert f"the {limit} limit" in said
    assert "flood@1.0.0" in said
    assert len(result.stderr) < 3000
    assert (world.snapshot(ours=True), world.leftovers(timeout=0)) == (before, [])


@pytest.mark.local
def test_the_default_limits_let_the_same_work_pass(world):
    script = "; ".join(FLOODS[limit][1] for limit in ("disk", "output", "events"))
    world.publish("busy", scripts={"postinstall": script})
    assert world.safeinstall("npm", "install", "busy").code == 0


@pytest.mark.local
def test_our_memory_does_not_grow_with_the_trace(world):
    def peak_kilobytes(events):
        source = (
            f"import os\nfor n in range({events}):\n  try: os.open(f'absent-{{n:0100}}', 0)\n  except OSError: pass"
        )
        world.publish(f"opens-{events}", scripts={"postinstall": "python3 open.py"}, files={"open.py": source})
        measure = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))"
        program = f"{measure}; from safeinstall.__main__ import main; main()"
        result = world.run(SAFEINSTALL.with_name("python"), "-c", program, "npm", "install", f"opens-{events}")
        assert result.code == 0, result
        assert len(result.events(f"opens-{events}")) > events
        return int(re.search(r"VmHWM:\s+(\d+)", result.stdout)[1])

    assert peak_kilobytes(30_000) < 75_000


NEST = "for (let n = 0; n < 1200; n++) { fs.mkdirSync('d'); process.chdir('d') }"
DEEP_PACKAGES = {
    "its own folder": {"scripts": {"postinstall": f'node -e "{NEST}"'}},
    "home": {"scripts": {"postinstall": f'cd && node -e "{NEST}"'}},
    "a tarball": {"files": {"d/" * 300 + "file": ""}},
}


@pytest.mark.local
@pytest.mark.parametrize("where", DEEP_PACKAGES)
def test_a_tree_that_is_too_deep_is_refused_with_the_cause(world, where):
    world.publish("nester", **DEEP_PACKAGES[where])
    before = world.snapshot(ours=True)

    result = world.safeinstall("npm", "install", "nester")

    assert (result.code, result.rules) == (69, {"storage"}), result
    place = world.home if where == "home" else world.path("node_modules/nester")
    assert result.findings[0]["message"].startswith(f"{place}/d/d/")
    assert "256 levels" in result.findings[0]["message"]
    assert (world.snapshot(ours=True), world.leftovers(timeout=0)) == (before, [])
