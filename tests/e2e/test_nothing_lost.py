"""Kills, interrupts, stalls and rivals: each leaves a whole project, no process and, in the end, no stage."""

import json
import signal
import sys

import pytest

from tests.support import crash
from tests.support.processes import wait_until
from tests.support.snapshot import clone

WAIT = "touch started; until [ -e go ]; do sleep 0.05; done; rm started go"


def installed(world):
    """A project with an update waiting. Returns its snapshot."""
    world.publish("moved")
    world.publish("kept")
    assert world.npm("install", "moved", "kept").code == 0
    world.publish("moved", "2.0.0", manifest={"dependencies": {"added": "*"}})
    world.publish("added")
    world.publish("slow", scripts={"postinstall": WAIT})
    return world.snapshot()


def script_waiting(world):
    """The file that lets it go on."""
    return wait_until(lambda: next(world.home.glob(".cache/safeinstall/work/**/slow/started"), None)).with_name("go")


def signalled(world, step, number, *args):
    return world.run(sys.executable, crash.__file__, step, "journals/", int(number), *args)


@pytest.mark.promise
def test_after_a_kill_in_the_commit_the_next_run_restores_the_project(world):
    """tests/stage/test_commit.py does this at every step."""
    old = installed(world)
    killed = signalled(world, 9, signal.SIGKILL, "npm", "install", "moved@2")
    assert killed.code == -signal.SIGKILL, killed
    assert world.snapshot() != old
    assert '"^2' not in world.read("package.json")

    result = world.safeinstall("npm", "install", "absent")

    assert result.code == 1, result
    assert "interrupted" in result.stderr
    assert world.snapshot() == old
    assert world.leftovers() == []


@pytest.mark.local
def test_ctrl_c_in_the_commit_lets_it_finish(world):
    installed(world)
    clone(world.project, world.root / "before")
    assert world.npm("install", "moved@2").code == 0
    new = world.snapshot()
    clone(world.root / "before", world.project)
    result = signalled(world, 9, signal.SIGINT, "npm", "install", "moved@2")
    assert result.code == 0, result
    assert world.snapshot() == new


def test_a_signal_during_a_script_or_a_stalled_download_leaves_nothing(world):
    old = installed(world)
    for number, package in ((signal.SIGINT, "slow"), (signal.SIGTERM, "moved@2"), (signal.SIGKILL, "slow")):
        world.registry.stall("moved-2.0.0.tgz")
        running = world.start("npm", "install", package)
        assert script_waiting(world) if package == "slow" else world.registry.stalled.wait(60)
        running.interrupt() if number == signal.SIGINT else running.send_signal(number)
        result = running.wait()
        assert world.snapshot(ours=True) == old
        if number != signal.SIGKILL:
            assert (result.code, result.rules) == (128 + number, {"interrupted"}), result
            assert world.leftovers(timeout=0) == []
    assert [line for line in world.leftovers() if not line.startswith("/")] == []
    assert world.leftovers() != []
    assert world.safeinstall("npm", "install").code == 0
    assert world.leftovers() == []


@pytest.mark.local
def test_a_registry_that_stalls_fails_as_under_npm(world):
    old = installed(world)
    world.registry.stall("added")
    result = world.safeinstall("npm", "install", "moved@2", "--fetch-timeout=1000")
    assert result.code == 1, result
    assert "timeout" in result.stderr.lower()
    assert (world.snapshot(ours=True), world.leftovers(timeout=0)) == (old, [])


@pytest.mark.local
def test_a_failing_ci_keeps_the_old_node_modules(world):
    installed(world)
    world.manifest({"moved": "^1.0.0", "kept": "^1.0.0"}, scripts={"preinstall": "rm -r node_modules/*; exit 3"})
    old = world.snapshot()
    assert world.safeinstall("npm", "ci").code == 3
    assert (world.snapshot(ours=True), world.leftovers(timeout=0)) == (old, [])
    assert world.npm("ci").code == 3
    assert world.snapshot() != old


@pytest.mark.local
def test_a_second_install_waits_and_builds_on_the_first(world):
    installed(world)
    world.write("../library/package.json", {"name": "library", "version": "1.0.0"})
    first = world.start("npm", "install", "slow", "../library")
    go = script_waiting(world)
    second, third = world.start("npm", "install", "added"), world.start("npm", "install", "moved@2")
    wait_until(lambda: "waiting for another install" in second.stderr and "waiting" in third.stderr)
    third.interrupt()
    assert third.wait().code == 130
    go.touch()
    for result in (first.wait(), second.wait()):
        assert result.code == 0, result
    assert set(json.loads(world.read("package.json"))["dependencies"]) == {"added", "kept", "library", "moved", "slow"}
    assert json.loads(world.read("package-lock.json"))["packages"]["../library"]["version"] == "1.0.0"
    assert world.leftovers() == []


@pytest.mark.local
@pytest.mark.parametrize(("name", "code"), [("package.json", 69), ("notes.txt", 0)])
def test_an_edit_made_meanwhile_is_kept(world, name, code):
    installed(world)
    world.write("notes.txt", "first")
    running = world.start("npm", "install", "slow")
    go = script_waiting(world)
    world.write(name, '{"edited": true}')
    edited = world.snapshot()
    go.touch()
    result = running.wait()
    assert (result.code, world.read(name)) == (code, '{"edited": true}'), result
    assert (world.snapshot() == edited) == ("changed while the install ran" in result.stderr) == bool(code)


@pytest.mark.every_npm
@pytest.mark.local
def test_untouched_packages_keep_their_inodes_and_npm_trusts_its_hidden_lockfile(world):
    installed(world)
    world.publish("@scope/built", scripts={"postinstall": "touch made"})

    def inodes():
        return {path: path.lstat().st_ino for path in world.path("node_modules").glob("kept/**/*")}

    before = inodes()
    for arguments in (["@scope/built", "moved@2"], []):
        assert world.safeinstall("npm", "install", *arguments).code == 0
        assert inodes() == before != {}
    manifest = world.path("node_modules/kept/package.json")
    assert manifest.stat().st_nlink == 1
    manifest.write_text('{"name": "kept", "version": "1.0.9"}')  # Seen only if npm reads every manifest.
    assert "kept@1.0.0" in world.npm("ls").stdout
    world.path("node_modules/kept").touch()
    assert "kept@1.0.9" in world.npm("ls").stdout


@pytest.mark.local
def test_a_project_script_that_staging_did_not_expect_cannot_write_the_users_packages(world):
    world.publish("kept")
    assert world.npm("install", "kept").code == 0
    world.manifest({"kept": "^1.0.0"}, scripts={"preprepare": "echo x >> node_modules/kept/index.js; false"})
    old = world.snapshot()
    assert (world.safeinstall("npm", "install").code, world.snapshot()) == (1, old)
    assert world.npm("install").code == 1
    assert world.snapshot() != old


@pytest.mark.local
def test_nothing_that_a_script_or_npm_can_write_is_the_users_file(world):
    """The stage starts as hard links. A root script's writes are in test_promises.py."""
    world.publish("kept", scripts={"install": "echo again >> index.js"})
    assert world.npm("install", "kept").code == 0
    swap = "ln -sf ../kept/index.js cli.js"  # npm makes a bin executable, through any link.
    scripts = {"preinstall": swap, "postinstall": "false"}
    world.publish("swapper", scripts=scripts, files={"cli.js": ""}, manifest={"bin": "cli.js"})
    world.policy({"packages": {"granted": {"write": ["node_modules/kept"]}}})
    world.publish("granted", scripts={"install": "echo x >> ../kept/index.js; false"})
    world.manifest({"kept": "^1.0.0"}, scripts={"install": "false"})
    old = world.snapshot()
    for command in (["install", "swapper"], ["install", "granted"]):
        result = world.safeinstall("npm", *command)
        assert (result.code != 0, len(result.scripts) > 0) == (True, True), result
        assert world.snapshot() == old
    watch = world.path("node_modules/kept/index.js").open()
    with watch:
        assert world.safeinstall("npm", "rebuild", "kept").code == 0
        assert (watch.read().count("again"), world.read("node_modules/kept/index.js").count("again")) == (1, 2)
    world.npm("install", "swapper")
    assert world.path("node_modules/kept/index.js").stat().st_mode & 0o100


@pytest.mark.local
def test_a_folder_that_may_not_be_moved_is_named_and_the_project_is_unchanged(world):
    world.use_ordinary_user()
    world.manifest(scripts={"prepare": "mkdir built && touch built/a.js && chmod a-w built"})
    result = world.safeinstall("npm", "install")
    assert (result.code, "built cannot be put in place" in result.stderr) == (69, True), result
    assert [path.name for path in world.project.iterdir()] == ["package.json"]
