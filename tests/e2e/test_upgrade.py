"""The files that a released safeinstall wrote still work. `python -m tests.released` has a release write them.

These tests know only the command line and the files, as a user does, so that they hold however the code is arranged.
"""

import hashlib
import json
import sys
from pathlib import Path

import pytest

from tests.released import bundle
from tests.released.packages import publish_packages
from tests.support.dropin import STEAL, assert_contained, assert_stolen, publish_tool
from tests.support.snapshot import remove
from tests.support.tools import CHECKOUT

pytestmark = pytest.mark.bubblewrap

RELEASES = ["23fffb6"]
STATE = "~/.local/state/safeinstall"


@pytest.fixture(params=RELEASES)
def restore(request, world):
    """A function that puts one bundle of a release's files into the world."""
    publish_packages(world)
    values = bundle.placeholders(world, python=Path(sys.executable), library=CHECKOUT)

    def restore(name):
        bundle.unpack(bundle.FOLDER / request.param / f"{name}.yaml", world, values)

    return restore


def test_the_policies_of_the_project_and_the_user_still_grant(world, restore):
    world.manifest({"cacher": "1", "caller": "1", "nagger": "1"})
    without = world.safeinstall("npm", "install")
    assert without.code == 75, without
    assert {finding["package"] for finding in without.findings} == {"cacher", "caller", "nagger"}

    restore("policy")
    result = world.safeinstall("npm", "install")

    assert (result.code, result.verdict) == (0, "pass"), result
    assert world.path("~/.cache/cacher/x").exists()
    assert {script["package"] for script in result.scripts} == {"cacher", "caller"}


def test_a_behaviour_lock_still_passes_the_same_behaviour_and_holds_new(world, restore):
    restore("behaviour-lock")

    same = world.safeinstall("npm", "install", "builder@1.1.0")
    assert same.code == 0, same
    assert world.path("node_modules/builder/two").exists()

    new = world.safeinstall("npm", "install", "builder@2.0.0")
    assert (new.code, new.rules) == (75, {"new-behaviour"}), new
    assert "+ program date" in new.stderr

    world.path("safeinstall.lock").unlink()
    assert world.safeinstall("npm", "install", "builder@2.0.0").code == 0


def test_a_record_still_vouches_for_node_modules_until_that_is_changed(world, restore):
    restore("record")
    # Serve the very bytes that the lockfile pins, since another zlib may pack the same files otherwise.
    pinned = json.loads(world.read("package-lock.json"))["packages"]["node_modules/tool"]
    tool = publish_tool(world, metadata={"dist": {"integrity": pinned["integrity"]}})
    world.registry.serve(tool.url.removeprefix(world.registry.origin), world.path("~/tool.tgz").read_bytes())

    intact = world.safeinstall("verify")
    assert intact.code == 0, intact

    world.write("node_modules/tool/built.txt", "changed\n")  # No tarball has it, so only the record can tell.
    changed = world.safeinstall("verify")
    assert (changed.code, changed.rules) == (77, {"modified"}), changed
    assert "changed file node_modules/tool/built.txt" in changed.stderr


def test_an_audit_log_is_still_listed_verified_and_continued(world, restore):
    restore("audit-log")
    log = world.path(f"{STATE}/audit.jsonl")
    old_lines = log.read_bytes().splitlines(keepends=True)

    passed, held = world.safeinstall("log").stdout.splitlines()
    assert passed.split()[2:] == ["pass", "/tmp/example-app", "npm", "install", "builder"]
    assert "held" in held and "caller@1.0.0 network" in held
    assert "intact: 2 runs" in world.safeinstall("log", "verify").stdout

    assert world.safeinstall("npm", "install", "moved").code == 0
    *kept, added = log.read_bytes().splitlines(keepends=True)
    assert kept == old_lines
    assert json.loads(added)["previous"] == hashlib.sha256(old_lines[-1]).hexdigest()
    assert "intact: 3 runs" in world.safeinstall("log", "verify").stdout

    log.write_bytes(log.read_bytes().replace(b'"held"', b'"pass"'))
    assert world.safeinstall("log", "verify").code == 77


def test_the_last_run_is_still_explained_from_its_trace(world, restore):
    restore("last-run")
    # `explain` falls back on the last run anywhere, so make that another project's.
    other = world.write("../other/package.json", {}).parent
    assert world.safeinstall("npm", "install", "moved", cwd=other).code == 0

    result = world.safeinstall("explain")

    assert result.code == 0, result
    assert "nagger@1.0.0" in result.stdout and "~/.naggerrc" in result.stdout
    assert "wrote ./: built" in result.stdout  # No finding names that file: only the trace does.

    remove(world.path(f"{STATE}/traces"))
    without_trace = world.safeinstall("explain")
    assert "nagger@1.0.0" in without_trace.stdout
    assert "wrote ./: built" not in without_trace.stdout


def test_an_advisory_index_still_blocks_the_versions_that_it_lists(world, restore):
    restore("advisory-index")

    listed = world.safeinstall("npm", "install", "flagged@2")
    assert (listed.code, "known-malware" in listed.rules) == (77, True), listed
    assert "MAL-0000-1" in listed.stderr
    assert world.safeinstall("npm", "install", "flagged@1").code == 0

    world.path("~/.local/share/safeinstall/advisories.sqlite").unlink()
    assert world.safeinstall("npm", "install", "flagged@2").code == 0


def test_a_killed_commit_is_still_undone_by_the_next_run(world, restore):
    def project_as(name):
        remove(world.project)
        restore(name)
        return world.snapshot(ours=True)

    old = project_as("before-commit")
    half_done = project_as("killed-commit")
    assert half_done != old

    result = world.safeinstall("npm", "install", "absent")  # It fails, so it commits nothing of its own.

    assert result.code == 1, result
    assert world.snapshot(ours=True) == old
    assert list((world.root / bundle.JOURNALS).iterdir()) == []
    assert world.leftovers() == []

    project_as("killed-commit")
    remove(world.root / bundle.JOURNALS)
    assert world.safeinstall("npm", "install", "absent").code == 1
    assert world.snapshot(ours=True) == half_done


def test_installed_shims_still_pass_npm_run_through_and_gate_installs(world, restore):
    restore("shims")
    shimmed = {"PATH": f"{world.path('~/.local/share/safeinstall/bin')}:{world.env['PATH']}"}
    publish_tool(world, "thief", script=STEAL)
    world.manifest(scripts={"steal": f"{STEAL}; exit 3"})

    run = world.run("env", "npm", "run", "steal", env=shimmed)
    assert run.code == 3, run
    assert_stolen(world, run)  # Only a script on the host can.

    assert_contained(world, world.run("env", "npm", "install", "thief", env=shimmed))
    assert_contained(world, world.run("env", "npx", "--yes", "thief", env=shimmed))
    assert_stolen(world, world.npm("install", "thief"))
