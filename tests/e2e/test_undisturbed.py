"""An install leaves alone what it has no business with: watchers, tools' caches, and files that the stage shares."""

import contextlib
import threading

import pytest

from tests.support.watch import woken_by

pytestmark = pytest.mark.local


def passes(world, *args):
    result = world.safeinstall("npm", *args)
    assert result.code == 0, result
    world.settle()


def varied_project(world):
    """Nested packages, a scope, bins of each kind, a workspace, and a package for another platform."""
    for version in ("1.0.0", "2.0.0"):
        world.publish("inner", version, files={"cli.js": version}, manifest={"bin": "cli.js"})
    needs_inner = {"dependencies": {"inner": "1.0.0"}}
    for version in ("1.0.0", "2.0.0"):
        world.publish("@scope/outer", version, files={"lib/deep/file.js": version}, manifest=needs_inner)
    world.publish("@scope/elsewhere", manifest={"os": ["aix"]})
    world.publish("tools", files={"bin/one": "", "bin/two": ""}, manifest={"directories": {"bin": "bin"}})
    world.write("member/package.json", {"name": "member", "version": "1.0.0", "bin": "cli.js"})
    world.write("member/cli.js", "#!/bin/sh\n")
    world.manifest(
        {"inner": "2.0.0", "@scope/outer": "1.0.0", "tools": "1.0.0"},
        optionalDependencies={"@scope/elsewhere": "1.0.0"},
        workspaces=["member"],
    )
    world.write("node_modules/.cache/tool/entry", "")
    passes(world, "install")


@pytest.mark.every_npm
def test_an_install_with_nothing_to_do_wakes_no_watcher(world):
    varied_project(world)
    assert woken_by(lambda: passes(world, "install"), world.project) == set()
    assert "node_modules/.package-lock.json" in woken_by(lambda: world.npm("install"), world.project)

    # With something to do after all, the sketch that it started on must not show in the result.
    world.write("package.json", world.read("package.json").replace('outer": "1', 'outer": "2'))
    world.same_as_npm("install")
    assert world.path("node_modules/@scope/outer/node_modules/inner/index.js").exists()


@pytest.mark.parametrize("event", ["prepublish", "postprepare"])
def test_a_project_script_that_touches_nothing_wakes_no_watcher_of_a_package(world, event):
    world.publish("plain")
    world.manifest({"plain": "1"}, scripts={event: "true"})
    passes(world, "install")
    assert woken_by(lambda: passes(world, "install"), world.path("node_modules/plain")) == set()
    assert woken_by(world.path("node_modules/plain/index.js").touch, world.path("node_modules/plain"))


def test_an_edit_stays_in_a_package_whose_bin_is_a_file_and_no_link(world):
    varied_project(world)
    nested = "node_modules/@scope/outer/node_modules"
    world.path(f"{nested}/.bin/inner").unlink()
    world.write(f"{nested}/.bin/inner", "1.0.0")
    world.write(f"{nested}/inner/index.js", "my fix")
    passes(world, "install")
    assert world.read(f"{nested}/inner/index.js") == "my fix"

    world.path(f"{nested}/.bin/inner").unlink()  # Without the bin, npm does install the package anew.
    passes(world, "install")
    assert world.read(f"{nested}/inner/index.js") != "my fix"


def test_ci_and_install_pass_while_a_tool_writes_its_cache(world):
    world.publish("plain")
    prepare = "mkdir -p node_modules/.cache; date +%N > node_modules/.cache/built"
    world.manifest({"plain": "1"}, scripts={"prepare": prepare})
    cache, stop, writes = world.path("node_modules/.cache"), threading.Event(), []

    def serve():
        while not stop.wait(0.002):
            with contextlib.suppress(OSError):
                cache.mkdir(parents=True, exist_ok=True)
                (cache / "part").write_text("x")
                writes.append((cache / "part").rename(cache / "entry"))

    server = threading.Thread(target=serve)
    server.start()
    try:
        for command in ("install", "ci"):
            before = len(writes)
            passes(world, command)
            assert len(writes) > before
    finally:
        stop.set()
        server.join()


def test_a_held_install_changes_no_file_that_the_stage_shares(world):
    """npm makes a bin executable and mends its first line, even if it is the file of a package that stays."""
    world.publish("inner", "0.9.0", files={"tool.js": b"#!/bin/sh\r\n"})
    world.publish("inner")
    needs_inner = {"dependencies": {"inner": "0.9.0"}}
    world.publish("outer", manifest=needs_inner)
    assert world.npm("install", "inner@1", "outer").code == 0
    bins = {"x": "node_modules/inner/index.js", "y": "node_modules/inner/tool.js"}
    world.publish("outer", "2.0.0", manifest={**needs_inner, "bin": bins}, scripts={"postinstall": "touch ~/.outerrc"})
    old = world.snapshot()

    held = world.safeinstall("npm", "install", "outer@2", "--prefer-online")

    assert (held.code, world.snapshot()) == (75, old), held
    world.same_as_npm("install", "outer@2", "--prefer-online", "--ignore-scripts")
    shared = "node_modules/outer/node_modules/inner/index.js"
    assert world.snapshot()[shared] != old[shared]
