"""Projects on awkward file systems. Each mount lives in a namespace that ends with the command."""

import json
import os
import random

import pytest

from tests.support.snapshot import clone, snapshot
from tests.support.world import SAFEINSTALL

pytestmark = pytest.mark.bubblewrap  # An engine cannot see our private mounts.


def with_mounts(world, mounts, *args):
    """Run safeinstall after the shell commands `mounts`. Returns its result, and the project before and after."""
    script = f"""
        set -e; {mounts}; cd "{world.project}"; rm -rf ../before ../after; cp -a . ../before
        code=0; "$@" || code=$?; cp -a . ../after; exit $code
    """
    unshare = ["unshare", "--mount", *(["--map-root-user"] if os.getuid() else [])]
    result = world.run(*unshare, "sh", "-c", script, "sh", SAFEINSTALL, *args)
    return result, *(snapshot(world.root / name, ours=True) for name in ("before", "after"))


def on_tmpfs(folder, size="50m"):
    mount = f"mount -t tmpfs -o size={size},mode=755 none {folder}"
    return f"cp -a {folder} ../saved; {mount}; cp -a ../saved/. {folder}; rm -r ../saved"


@pytest.fixture
def expected(world):
    """What plain npm makes of an update to an installed project, which is then put back."""
    world.publish("moved")
    world.publish("@scope/kept")
    assert world.npm("install", "moved", "@scope/kept").code == 0
    world.publish("moved", "2.0.0", scripts={"postinstall": "touch built"})
    clone(world.project, world.root / "original")
    assert world.npm("install", "moved@2").code == 0
    files = world.snapshot()
    clone(world.root / "original", world.project)
    return files


def test_an_update_is_the_same_wherever_the_project_lies(world, expected):
    layouts = {
        "on another file system than the cache": on_tmpfs("$PWD"),
        "with node_modules as a mount point": on_tmpfs("node_modules"),
        "with its manifest mounted by itself": "mount --bind package.json package.json",
        "in the lower layer of an overlay": (
            "mkdir ../layers; mount -t tmpfs none ../layers; cp -a . ../layers/lower; cd ../layers; mkdir upper work;"
            "mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work none ../project"
        ),
    }
    for layout, mounts in layouts.items():
        clone(world.root / "original", world.project)
        result, _, after = with_mounts(world, mounts, "npm", "install", "moved@2")
        assert result.code == 0, (layout, result)
        ours = {name for name in after if name.startswith("node_modules/.safeinstall") and "stage" not in name}
        assert {name: entry for name, entry in after.items() if name not in ours} == expected, layout


def test_a_linked_node_modules_is_replaced_as_npm_does(world, expected):
    world.path("node_modules").rename(world.root / "elsewhere")
    world.path("node_modules").symlink_to(world.root / "elsewhere")
    elsewhere = world.snapshot("../elsewhere")
    world.same_as_npm("install", "moved@2")
    assert world.snapshot("../elsewhere") == elsewhere


@pytest.mark.parametrize("command", ["install", "ci"])
def test_a_full_disk_leaves_the_project_as_it_was(world, command):
    world.publish("kept")
    assert world.npm("install", "kept").code == 0
    world.publish("large", files={"data": random.Random(0).randbytes(1000) * 3000})
    assert world.npm("install", "large", "--package-lock-only").code == 0
    result, before, after = with_mounts(world, on_tmpfs("$PWD", "1m"), "npm", command, "--silent")
    assert result.code != 0, result
    assert after == before
    assert world.leftovers() == []


def test_a_full_disk_leaves_a_global_prefix_as_it_was(world):
    """npm only warns when it cannot write a file of a package, and goes on to report success."""
    world.publish("large", files={"data": random.Random(0).randbytes(1000) * 3000})
    result, _, _ = with_mounts(world, on_tmpfs(world.prefix, "1m"), "npm", "install", "-g", "large", "--silent")
    assert (result.code, result.report["committed"], "space" in result.stderr) == (69, False, True), result


@pytest.mark.parametrize("save_as", ["--save-prod", "--save-optional"])
def test_a_full_cache_is_an_error_with_a_remedy(world, save_as):
    world.publish("large", files={"data": random.Random(0).randbytes(600_000)})
    world.path("~/.cache").mkdir()
    result, before, after = with_mounts(world, on_tmpfs("~/.cache", "400k"), "npm", "install", "large", save_as)
    assert result.code == 69, result
    assert any(f"The disk at {world.home}/.cache is full" in finding["message"] for finding in result.findings)
    assert after == before


def test_a_disk_that_a_script_fills_is_named_even_if_the_script_passes_over_it(world):
    world.publish("filler", scripts={"postinstall": "head -c 3000000 /dev/zero > large; true"})
    result, before, after = with_mounts(world, on_tmpfs("$PWD", "1m"), "npm", "install", "filler")
    assert (result.code, after) == (69, before), result
    assert f"The disk at {world.project} is full" in result.findings[0]["message"]


def test_the_files_of_a_deleted_project_are_pruned_and_those_of_an_unmounted_one_are_not(world):
    world.publish("plain")
    for name in ("deleted", "disk/app"):
        world.write(f"../{name}/package.json", {})
    install = f"{SAFEINSTALL} npm install plain"
    mounts = f"{on_tmpfs('../disk')}; (cd ../disk/app; {install}; rm -r ../app); umount ../disk; rm -r ../disk/app"
    result, _, _ = with_mounts(world, f"{mounts}; (cd ../deleted; {install}); rm -r ../deleted", "npm", "install")
    assert result.code == 0, result
    locks = world.home.glob(".local/state/safeinstall/locks/*")
    assert {json.loads(lock.read_text())["root"] for lock in locks} == {str(world.project), f"{world.root}/disk/app"}
    assert len(list(world.home.glob(".cache/safeinstall/npm/[0-9a-f]*"))) == 2


def test_a_home_that_is_missing_is_made_and_one_that_is_read_only_is_named(world):
    world.publish("plain", scripts={"postinstall": "touch built"})
    result, before, after = with_mounts(world, "mount --bind -o ro ~ ~", "npm", "install", "plain")
    assert (result.code, after) == (69, before), result
    assert "XDG_STATE_HOME" in result.stderr
    assert "XDG_CACHE_HOME" in result.stderr

    unset = dict.fromkeys(name for name in world.env if name.startswith("XDG_"))
    env = unset | {"HOME": world.root / "absent"}
    result = world.safeinstall("npm", "install", "plain", f"--registry={world.registry.url}", env=env)
    assert result.code == 0, result


def test_an_unreadable_cache_in_node_modules_is_left_alone(world, expected):
    world.use_ordinary_user()
    world.write("node_modules/.cache/tool/entry", "").parent.chmod(0)
    result = world.safeinstall("npm", "install", "moved@2")
    assert result.code == 0, result
    world.path("node_modules/.cache/tool").chmod(0o755)
    assert world.path("node_modules/.cache/tool/entry").exists()
    assert world.path("node_modules/moved/built").exists()


def test_a_script_of_the_project_needs_no_room_for_a_copy_on_the_projects_own_disk(world):
    """The stage lies inside the project there, and so inside a layer of the overlay."""
    world.manifest(scripts={"prepare": "mv src moved && wc -c < data/large > moved/size && wc -c < .env > moved/env"})
    world.write("src/a.js", "a")
    world.write(".env", "made up")
    world.write("data/large", random.Random(0).randbytes(3_000_000))

    result, _, after = with_mounts(world, on_tmpfs("$PWD", size="4m"), "npm", "install")

    assert result.code == 0, result
    assert (after["moved/size"][1], after["moved/env"][1]) == (b"3000000\n", b"0\n")


def test_a_project_that_holds_a_mount_point_is_copied_and_a_sparse_file_stays_so(world):
    look = "ls data > seen; grep -c ' - overlay ' /proc/self/mountinfo >> seen; du -k sparse >> seen"
    world.manifest(scripts={"prepare": look})
    world.write("data/covered", "under the mount")
    with world.path("sparse").open("wb") as file:
        file.truncate(1 << 28)

    result, _, after = with_mounts(world, "mount -t tmpfs none data; touch data/mounted", "npm", "install")

    assert result.code == 0, result
    assert after["seen"][1] == b"mounted\n0\n0\tsparse\n"
