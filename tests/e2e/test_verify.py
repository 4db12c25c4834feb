"""`safeinstall verify`, and the record that each install keeps for it."""

import json
import shutil

import pytest

from tests.support.snapshot import snapshot
from tests.support.world import SAFEINSTALL

RECORD = "node_modules/.safeinstall-record"
HIDDEN_LOCKFILE = "node_modules/.package-lock.json"
TOOL = {"manifest": {"bin": "cli.js"}, "files": {"cli.js": "#!/usr/bin/env node\n"}}
BUILD = {"postinstall": "echo built >> built.txt && rm -f spare.txt"}
KEY = {"SAFEINSTALL_KEY": "0123456789abcdef" * 4}


def install(world, *args, **options):
    result = world.safeinstall("npm", *(args or ["install"]), **options)
    assert result.code == 0, result


def differences(world, **options):
    result = world.safeinstall("verify", **options)
    messages = {finding["message"] for finding in result.findings if finding["rule"] == "modified"}
    assert result.code == (77 if messages else 0), result
    assert all(message in result.stderr for message in messages)
    return {message.partition(",")[0].replace("node_modules/", "") for message in messages}


def small_project(world, **fields):
    world.publish("plain")
    world.publish("built", scripts=BUILD, files={"spare.txt": ""})
    world.manifest({"plain": "^1.0.0", "built": "1.0.0"}, **fields)


def repository(world):
    world.write("~/repo/package.json", {"name": "cloned", "version": "1.0.0", "scripts": {"prepare": "echo 1 > made"}})
    for command in (["init"], ["add", "."], ["commit", "-m", "First"]):
        world.git(*command, cwd="~/repo")
    return f"git+file://{world.path('~/repo')}"


def test_verify_names_each_changed_missing_and_added_file_package_and_bin_link(world):
    small_project(world)
    for name in ("tool", "other-tool"):
        world.publish(name, **TOOL)
    world.publish("@scope/gone")
    made = {"preinstall": "echo '#!/bin/sh' > made.sh"}
    world.publish("late-tool", scripts=made, manifest={"bin": "made.sh"})
    install(world, "install", "tool", "other-tool", "late-tool", "@scope/gone")
    before = world.snapshot(ours=True)
    assert differences(world) == set()
    assert world.snapshot(ours=True) == before

    modules = world.path("node_modules")
    for name in ("plain/index.js", "plain/extra.js", "built/built.txt", "built/spare.txt", "planted/index.js"):
        world.write(modules / name, "poison")
    for name in ("built/index.js", ".bin/tool", ".bin/other-tool", ".bin/late-tool"):
        (modules / name).unlink()
    for name in ("tool", "git"):
        (modules / ".bin" / name).symlink_to("../plain/index.js")
    shutil.rmtree(modules / "@scope/gone")

    assert differences(world) == {
        *("changed file plain/index.js", "changed file built/built.txt", "missing file built/index.js"),
        *("added file plain/extra.js", "added file built/spare.txt"),
        *("added package planted", "missing package @scope/gone"),
        *("changed bin link .bin/tool", "added bin link .bin/git"),
        *("missing bin link .bin/other-tool", "missing bin link .bin/late-tool"),
    }


@pytest.mark.local
@pytest.mark.every_npm
def test_workspaces_left_out_packages_and_git_and_file_dependencies_verify(world):
    world.publish("shared", "1.0.0", scripts=BUILD)
    world.publish("shared", "2.0.0")
    world.publish("dev-tool", **TOOL)
    world.publish("broken", scripts={"install": "exit 1"})
    bundle = {"node_modules/inner/package.json": '{"name": "inner", "version": "1.0.0"}'}
    world.publish("bundler", manifest={"dependencies": {"inner": "*"}, "bundleDependencies": ["inner"]}, files=bundle)
    tarball = world.publish("packed").tarball
    world.write("vendor/packed.tgz", tarball)
    for name in ("linked", "dev-linked"):
        world.write(f"vendor/{name}/package.json", {"name": name, "version": "1.0.0"})
    member = {"name": "member", "version": "1.0.0", "bin": "cli.js", "dependencies": {"shared": "1.0.0"}}
    world.write("packages/member/package.json", member)
    world.write("packages/member/cli.js", "#!/bin/sh\n")
    sources = {"packed": "file:vendor/packed.tgz", "linked": "file:vendor/linked"}
    world.manifest(
        {"shared": "2.0.0", "bundler": "*", "cloned": repository(world), **sources},
        devDependencies={"dev-tool": "*", "dev-linked": "file:vendor/dev-linked"},
        optionalDependencies={"broken": "*"},
        workspaces=["packages/*"],
    )
    install(world, "install", "--omit=dev")
    assert differences(world) == set()

    for name in ("packages/member/node_modules/shared/built.txt", "node_modules/cloned/made"):
        world.write(name, "poison")
    assert differences(world) == {"changed file packages/member/shared/built.txt", "changed file cloned/made"}


@pytest.mark.local
def test_a_git_dependency_fails_once_the_lockfile_pins_another_commit(world):
    spec = repository(world)
    install(world, "install", spec)
    old = world.git("rev-parse", "HEAD", cwd="~/repo")
    world.git("commit", "--allow-empty", "-m", "Second", cwd="~/repo")
    new = world.git("rev-parse", "HEAD", cwd="~/repo")
    world.write("package-lock.json", world.read("package-lock.json").replace(old, new))

    assert differences(world) == {"changed package cloned"}


@pytest.mark.local
def test_the_record_follows_installs_updates_rebuilds_and_uninstalls(world):
    small_project(world, scripts={"postinstall": "echo patched >> node_modules/plain/index.js"})
    world.publish("second", scripts=BUILD, **TOOL)
    for command in (["install"], ["install", "second"], ["install"], ["rebuild", "built"]):
        install(world, *command)
    assert differences(world) == set()

    world.publish("plain", "1.1.0")
    for command in (["update", "plain"], ["uninstall", "second"]):
        install(world, *command)
    assert differences(world) == set()


@pytest.mark.local
def test_the_edits_of_patch_package_verify(world):
    world.use_real_packages()
    world.npmrc({"offline": "true"})
    world.manifest({"patch-package": "8.0.1", "ms": "2.1.3"}, scripts={"postinstall": "patch-package"})
    file = "node_modules/ms/index.js"
    patch = (
        f"diff --git a/{file} b/{file}\n--- a/{file}\n+++ b/{file}\n@@ -1,2 +1,2 @@\n /**\n- * Helpers.\n+ * Mended.\n"
    )
    world.write("patches/ms+2.1.3.patch", patch)
    install(world)

    assert "Mended" in world.read(file)
    assert differences(world) == set()


@pytest.mark.local
def test_a_record_that_is_forged_foreign_or_missing_fails(world):
    small_project(world)
    install(world)
    genuine = world.read(RECORD)

    assert differences(world, env=KEY), "another key's"
    world.write(RECORD, genuine.replace('"left_out":[]', '"left_out":["node_modules/plain"]'))
    assert differences(world)
    world.path(RECORD).unlink()
    assert differences(world)

    install(world)
    assert differences(world) == {
        "unrecorded package built",
        "added file built/built.txt",
        "missing file built/spare.txt",
    }


@pytest.mark.local
def test_a_tree_verifies_on_another_machine_with_the_key_until_the_lockfile_moves_on(world):
    small_project(world)
    install(world, env=KEY)
    shutil.copytree(world.project, world.root / "elsewhere", symlinks=True)
    other = {name: world.root / "machine" / name for name in ("XDG_STATE_HOME", "XDG_CACHE_HOME")}
    there = {"cwd": world.root / "elsewhere", "env": other | KEY}
    assert differences(world, **there) == set()

    world.publish("plain", "1.1.0")
    world.publish("extra")
    install(world, "install", "--package-lock-only", "plain@1.1.0", "extra", **there)
    assert differences(world, **there) == {"changed package plain", "missing package extra"}
    install(world, **there)
    assert differences(world, **there) == set()


@pytest.mark.local
def test_installing_over_a_poisoned_tree_does_not_launder_it(world):
    world.publish("bystander")
    small_project(world, scripts={"postinstall": "echo patched >> node_modules/plain/index.js"})
    install(world)
    install(world, "install", "bystander")
    poisoned = ["plain/index.js", "built/built.txt", "bystander/index.js"]
    for name in poisoned:
        world.write(f"node_modules/{name}", "poison")
    hidden = json.loads(world.read(HIDDEN_LOCKFILE))
    hidden["packages"]["node_modules/bystander"]["bin"] = {"planted": "index.js"}
    world.write(HIDDEN_LOCKFILE, hidden)

    expected = {f"changed file {name}" for name in poisoned}

    install(world, "rebuild")
    assert differences(world) >= expected | {"changed file .package-lock.json"}
    for _ in range(2):
        install(world)
    assert differences(world) >= expected
    assert "planted" not in world.read(HIDDEN_LOCKFILE), "npm has written that file afresh"
    install(world, "ci")
    assert differences(world) == set()


@pytest.mark.local
def test_a_linked_tree_in_a_folder_that_hands_down_its_group_verifies(world):
    world.project.chmod(0o2755)
    small_project(world, scripts={"prepare": "mkdir -p node_modules/.made; echo 1 > node_modules/.made/file"})
    install(world, "install", "--install-strategy=linked")
    assert differences(world) == set()

    world.path("node_modules/.made/file").chmod(0o2644)
    assert differences(world) == {"changed file .made/file"}


@pytest.mark.bubblewrap
def test_verify_names_an_interrupted_install_and_leaves_it_to_the_next(world):
    for version in ("1.0.0", "2.0.0"):
        world.publish("ash", version)
        world.publish("birch", version)
    world.manifest({})
    install(world, "install", "ash@1", "birch@1")
    calls = "rename,renameat,renameat2"
    kill_at_birch = ["strace", "-o", "/dev/null", "-P", world.path("node_modules/birch")]
    kill_at_birch += ["-e", f"trace={calls}", "-e", f"inject={calls}:signal=KILL"]
    killed = world.run(*kill_at_birch, SAFEINSTALL, "npm", "install", "ash@2", "birch@2")
    assert killed.code != 0

    torn = snapshot(world.project)
    [message] = differences(world)
    assert "interrupted" in message
    assert snapshot(world.project) == torn

    install(world)
    assert differences(world) == set()


@pytest.mark.local
def test_what_a_script_made_leaves_the_record_when_npm_prunes_it_but_not_when_it_goes_missing(world):
    make = "cd node_modules && mkdir -p made lost && touch made/a.js lost/a.js stamp .stamp && ln -sfn ../src app"
    small_project(world, scripts={"postinstall": make})
    world.publish("later")
    install(world)
    shutil.rmtree(world.path("node_modules/lost"))
    install(world, "install", "later")
    assert not world.path("node_modules/made").exists()
    assert differences(world) == {"missing package lost"}


@pytest.mark.local
def test_either_of_two_packages_may_have_got_a_bins_name(world):
    for name in ("first", "second"):
        world.publish(name, manifest={"bin": {"same": "cli.js"}}, files={"cli.js": "#!/usr/bin/env node\n", "a.js": ""})
    world.manifest({"second": "1.0.0"}, devDependencies={"first": "1.0.0"})
    install(world, "install", "--omit=dev")
    assert differences(world) == set()
    install(world)
    assert differences(world) == set()

    linked = world.path("node_modules/.bin/same").resolve()
    linked.chmod(0o644)
    world.path("node_modules/first/a.js").chmod(0o755)
    assert differences(world) == {f"changed file {linked.parent.name}/cli.js", "changed file first/a.js"}


@pytest.mark.local
def test_what_npm_leaves_untidy_in_bin_verifies_and_a_link_that_was_lost_does_not(world):
    for name in ("first", "second"):
        world.publish(name, manifest={"bin": {"same": "cli.js"}}, files=TOOL["files"])
    world.publish("tool", **TOOL)
    world.write("packages/gone/package.json", {"name": "gone", "version": "1.0.0", "bin": "cli.js"})
    world.write("packages/gone/cli.js", "#!/bin/sh\n")
    world.manifest({"first": "1", "second": "1", "tool": "1"}, workspaces=["packages/*"])
    install(world)
    shutil.rmtree(world.path("packages/gone"))
    install(world, "uninstall", "first")
    world.path("node_modules/.bin/tool").unlink()

    assert [link.name for link in world.path("node_modules/.bin").iterdir()] == ["gone"]
    assert differences(world) == {"missing bin link .bin/tool"}


@pytest.mark.local
def test_a_root_with_no_package_verifies_with_its_nested_project_and_names_a_cache_there(world):
    world.publish("built", scripts=BUILD, files={"spare.txt": ""})
    world.write("client/package.json", {"name": "client", "dependencies": {"built": "1"}})
    world.manifest(scripts={"postinstall": "cd client && npm install"})
    install(world)
    assert not world.path("node_modules").exists(), "as under npm"
    assert "built@1.0.0 postinstall in client" in world.safeinstall("explain", cwd="client").stdout

    world.write("client/node_modules/.vite/deps/built.js", "")
    passed = world.safeinstall("verify")
    assert (passed.code, passed.rules) == (0, {"unchecked-cache"}), passed
    assert "client/node_modules (1 package)" in passed.stderr and "client/node_modules/.vite" in passed.stderr
    assert passed.report["nested_projects"] == ["client"]

    world.write("client/node_modules/built/built.txt", "poison")
    assert differences(world, env={"CI": "true"}) == {"changed file client/built/built.txt", "added cache client/.vite"}
    shutil.rmtree(world.path("client"))
    assert differences(world) == {"missing project client"}


@pytest.mark.local
def test_the_record_of_an_install_with_no_package_vouches_for_no_later_one(world):
    world.publish("plain")
    install(world)
    assert world.npm("install", "plain").code == 0
    world.path(HIDDEN_LOCKFILE).unlink()
    assert differences(world) == {"unrecorded package plain"}
