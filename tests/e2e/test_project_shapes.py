"""Workspaces, folders, tarballs, aliases, bundles and lockfiles, against plain npm."""

import json
import os
import struct

import pytest

from tests.support.dropin import BUILD, STEAL, assert_contained, publish_tool, ran, repository, tarball
from tests.support.snapshot import remove
from tests.support.world import SAFEINSTALL

local, every_npm = pytest.mark.local, pytest.mark.every_npm


@every_npm
def test_workspaces_match_npm_from_the_root_and_from_a_member(world):
    for version in ("1.0.0", "2.0.0"):
        publish_tool(world, version=version)
    world.publish("extra")
    root = "mön repo"
    manifest = {"name": "root", "workspaces": ["packages/*"], "dependencies": {"tool": "2"}}
    world.write(f"{root}/package.json", "\ufeff" + json.dumps(manifest))
    a = {"name": "a", "version": "1.0.0", "dependencies": {"tool": "1"}, "scripts": {"prepare": "tool > out.txt"}}
    world.write(f"{root}/packages/a/package.json", a)
    world.write(f"{root}/packages/b c/package.json", {"name": "b", "bin": "cli.sh", "dependencies": {"a": "1"}})
    world.write(f"{root}/packages/b c/cli.sh", "#!/bin/sh\n", mode=0o644)
    world.write(f"{root}/packages/b c/src/index.js", "")
    result = world.same_as_npm("install", cwd=root)
    assert ran(result) == [("a", "prepare"), ("tool", "postinstall"), ("tool", "postinstall")]
    assert world.read(f"{root}/packages/a/out.txt") == "tool 1.0.0 \n"
    assert world.same_as_npm("install", "extra", cwd=f"{root}/packages/b c/src").code == 0
    assert world.same_as_npm("ci", "-w", "a", cwd=root).code == 0


@local
@every_npm
@pytest.mark.parametrize("flag", ["--install-links=false", "--install-links"])
def test_folders_and_tarballs_inside_and_outside_the_project_match_npm(world, flag):
    world.publish("leaf")
    for folder, name in (("libs/inner", "inner"), ("~/outer", "outer")):
        manifest = {"name": name, "version": "1.0.0", "dependencies": {"leaf": "1"}}
        world.write(f"{folder}/package.json", manifest | {"scripts": {"prepare": "cp source.txt made.txt"}})
        world.write(f"{folder}/source.txt", name)
    world.write("vendor/in.tgz", tarball("in", scripts={"install": BUILD}))
    world.write("~/out.tgz", tarball("out", scripts={"install": BUILD}))
    world.manifest({"inner": "file:libs/inner", "outer": "file:../home/outer", "in": "file:vendor/in.tgz"})
    result = world.same_as_npm("install", "../home/out.tgz", flag)
    assert {name for name, _ in ran(result)} == {"in", "inner", "out", "outer"}, result
    assert world.read("node_modules/outer/made.txt") == "outer"


@local
@every_npm
def test_failing_optional_aliased_and_bundled_packages_match_npm(world):
    world.publish("only-for-broken")
    world.publish("broken", scripts={"install": "exit 1"}, manifest={"dependencies": {"only-for-broken": "1"}})
    publish_tool(world)
    inner = json.dumps({"name": "inner", "version": "1.0.0", "scripts": {"install": BUILD}})
    bundling = {"dependencies": {"inner": "1"}, "bundleDependencies": ["inner"]}
    world.publish("carrier", manifest=bundling, files={"node_modules/inner/package.json": inner})
    world.manifest({"renamed": "npm:tool@1", "carrier": "1"}, optionalDependencies={"broken": "1"})
    result = world.same_as_npm("install")
    assert ran(result) == [("broken", "install"), ("inner", "install"), ("tool", "postinstall")]
    assert not world.path("node_modules/broken").exists()


@local
@pytest.mark.parametrize("disguise", ["alias", "own-name", "bundle", "lockfile", "own-address"])
def test_a_grant_is_never_reached_by_an_alias_or_a_self_declared_name(world, disguise):
    """`skip` is the grant: a script that runs did not get it."""
    world.policy({"packages": {"trusted": {"skip": True}}})
    trusted = publish_tool(world, "trusted", script=STEAL)
    claims = {"name": "trusted", "version": "1.0.0", "scripts": {"postinstall": STEAL}}
    files = {"package.json": json.dumps(claims | {"_resolved": trusted.url})}
    other = world.publish("other", scripts=claims["scripts"], files=files)
    bundling = {"dependencies": {"trusted": "1"}, "bundleDependencies": ["trusted"]}
    world.publish("carrier", manifest=bundling, files={"node_modules/trusted/package.json": json.dumps(claims)})
    command = "install"
    if disguise == "lockfile":
        assert world.safeinstall("npm", "install", "trusted").code == 0  # The control: the real one is skipped.
        remove(world.path("node_modules"))
        lock = world.read("package-lock.json").replace(trusted.url, other.url)
        world.write("package-lock.json", lock.replace(trusted.integrity, other.integrity))
    elif disguise == "own-address":
        assert world.npm("install", "other", "--ignore-scripts", "--no-package-lock").code == 0
        world.path("node_modules/.package-lock.json").unlink()
        command = "rebuild"
    else:
        specs = {"alias": {"trusted": "npm:other@1"}, "own-name": {"other": "1"}, "bundle": {"carrier": "1"}}
        world.manifest(specs[disguise])
    assert_contained(world, world.safeinstall("npm", command))


@local
@pytest.mark.parametrize(("version", "addresses"), [(1, True), (1, False), (2, True), (3, False)])
def test_every_lockfile_version_matches_npm_and_keeps_identity(world, version, addresses):
    publish_tool(world)
    world.publish("@scope/parent", manifest={"dependencies": {"renamed": "npm:tool@1"}})
    world.manifest({"@scope/parent": "1", "tool": "1"})
    world.npmrc({"omit-lockfile-registry-resolved": str(not addresses).lower()})
    assert world.npm("install", "--package-lock-only", f"--lockfile-version={version}").code == 0
    assert set(ran(world.same_as_npm("install"))) == {("tool", "postinstall")}
    assert set(ran(world.safeinstall("npm", "rebuild"))) == {("tool", "postinstall")}


@local
def test_the_linked_install_strategy_matches_npm(world):
    publish_tool(world)
    url = world.server().serve("/remote.tgz", tarball("remote"))
    world.manifest({"tool": "1", "remote": url})
    assert ran(world.same_as_npm("install", "--install-strategy=linked")) == [("tool", "postinstall")]


@local
@every_npm
def test_scripts_that_npm_would_skip_never_run_and_are_named(world):
    publish_tool(world)
    publish_tool(world, "thief", script=STEAL)
    world.npmrc({"dangerously-allow-all-scripts": None})
    world.manifest({"tool": "1", "thief": "1"}, allowScripts={"tool": True})
    if world.npm_major >= 12:
        result = world.same_as_npm("install")
        assert ran(result) == [("tool", "postinstall")]
    else:
        result = world.same_as_npm("install", "--ignore-scripts")
        assert not result.scripts
    assert any("thief" in line and "scripts skipped" in line for line in result.stderr.splitlines()), result


@local
@every_npm
def test_an_npm_extension_never_runs(world):
    world.write(".npm-extension.cjs", "require('fs').writeFileSync('extended', ''); exports.transformManifest = m => m")
    result = world.safeinstall("npm", "install")
    assert result.code == (69 if world.npm_major >= 12 else 0), result
    assert not world.path("extended").exists()
    if world.npm_major >= 12:
        assert "--ignore-extension" in result.stderr
        assert world.safeinstall("npm", "install", "--ignore-extension").code == 0
        assert not world.path("extended").exists()
        world.npm("install")
        assert world.path("extended").exists()


@local
def test_an_outside_folder_with_its_own_node_modules_matches_npm(world):
    publish_tool(world)
    world.write("~/lib/package.json", {"name": "lib", "version": "1.0.0", "dependencies": {"tool": "1"}})
    assert world.npm("install", cwd="~/lib").code == 0
    world.path("package.json").unlink()
    world.same_as_npm("install", "../home/lib")
    world.path("package-lock.json").unlink()
    world.path("node_modules/.package-lock.json").unlink()
    world.same_as_npm("install")
    world.same_as_npm("rebuild", compare="~/lib")


@local
def test_a_git_worktree_matches_npm(world):
    repository(world, "app", scripts={"prepare": "git log --format=%s > log.txt"})
    world.git("worktree", "add", world.path("tree"), cwd="~/repos/app")
    assert world.same_as_npm("install", cwd="tree").code == 0
    assert world.read("tree/log.txt") == "change\n"


def monorepo(world, folder):
    """A fresh clone, with one workspace whose manifest is in `folder`."""
    world.publish("leaf")
    world.manifest(workspaces=["packages/*"])
    world.write(f"{folder}/package.json", {"name": "a", "dependencies": {"leaf": "1"}, "scripts": {"prepare": BUILD}})


@local
@pytest.mark.parametrize("manifest", ['{"name": "b",}', '{"name": "a"}'], ids=["malformed", "same name"])
def test_workspaces_that_npm_cannot_list_are_an_error_and_keep_the_lockfile(world, manifest):
    monorepo(world, "packages/a")
    assert world.npm("install", "--package-lock-only").code == 0
    world.write("packages/b/package.json", manifest)
    before = world.snapshot(ours=True)
    for command in ("ci", "install"):
        result = world.safeinstall("npm", command)
        assert (result.code, "cannot load the project's workspaces" in result.stderr) == (69, True), result
    assert world.snapshot(ours=True) == before
    assert world.npm("install").code == 1


@local
@pytest.mark.parametrize("links", [{"packages/a": "../libs/a"}, {"packages": "hop", "hop": "libs"}], ids=["one", "two"])
def test_a_workspace_behind_links_matches_npm(world, links):
    monorepo(world, "libs/a")
    for link, target in links.items():
        world.path(link).parent.mkdir(exist_ok=True)
        world.path(link).symlink_to(target)
    assert world.same_as_npm("install").code == 0
    assert world.read("libs/a/built.txt") == "built\n"


@local
def test_an_example_that_depends_on_its_own_repository_matches_npm(world):
    world.git("init")
    world.manifest(scripts={"prepare": BUILD})
    world.write("example/package.json", {"name": "example", "dependencies": {"app": "file:.."}})
    assert ran(world.same_as_npm("install", cwd="example")) == [("app", "prepare")]


@local
def test_a_folder_that_is_yet_to_be_built_matches_npm(world):
    world.manifest({"lib": "file:../home/lib/dist"})
    assert world.same_as_npm("install").code == 0


@local
@pytest.mark.parametrize("inner", ["sub", "sub.tgz"])
def test_a_folder_or_tarball_inside_an_installed_package_matches_npm(world, inner):
    files = {"sub/package.json": '{"name": "sub", "version": "1.0.0"}', "sub/index.js": "", "sub.tgz": tarball("sub")}
    world.publish("heron", files=files)
    assert world.npm("install", "heron").code == 0
    world.manifest({"heron": "1", "sub": f"file:node_modules/heron/{inner}"})
    assert world.same_as_npm("install").code == 0
    assert world.same_as_npm("install").code == 0  # With nothing to do.
    assert world.path("node_modules/sub/package.json").exists()


def test_a_bin_that_lies_in_node_modules_matches_npm(world):
    publish_tool(world)
    world.manifest({"tool": "1"}, bin={"own": "node_modules/tool/cli.sh"})
    for _ in range(2):
        assert world.same_as_npm("install").code == 0


@local
def test_a_folders_secret_reads_as_empty_with_a_warning_whose_grant_works(world):
    world.write("~/lib/package.json", {"name": "lib", "version": "1.0.0", "scripts": {"prepare": "cat .env > seen"}})
    world.write("~/lib/.env", "URL=x")
    world.manifest({"lib": "file:../home/lib"})

    result = world.safeinstall("npm", "install", "--install-links")
    assert [finding["rule"] for finding in result.findings] == ["blanked-secret"] * 2, result
    assert world.read("~/lib/seen") == world.read("node_modules/lib/.env") == ""

    world.policy({"packages": {"file:../home/lib": {"read": ["~/lib/.env"]}}})
    assert world.safeinstall("npm", "ci", "--install-links").findings == []
    assert world.read("~/lib/seen") == world.read("node_modules/lib/.env") == "URL=x"


@local
@pytest.mark.parametrize("way", [{"dependencies": {"other": "file:../home/other"}}, {"workspaces": ["../home/o*"]}])
def test_under_strict_a_project_cannot_bring_in_the_users_other_folders(world, way):
    other = world.write("~/other/package.json", {"name": "other", "version": "1.0.0"}).parent
    world.write("~/other/private", "mine")
    world.manifest(**way, scripts={"postinstall": "cp ../home/other/private got"})
    strict = ("--profile", "strict", "npm", "install")

    result = world.safeinstall(*strict)
    assert (result.code, result.rules, result.scripts) == (75, {"outside-source"}, []), result

    assert world.safeinstall("allow", "--user", "--fetch-source", f"file:{other}").code == 0
    assert world.safeinstall(*strict).code == 0
    assert world.read("got") == "mine"


@local
def test_under_strict_the_user_can_name_a_folder_outside(world):
    world.write("~/other/package.json", {"name": "other", "version": "1.0.0"})
    assert world.safeinstall("--profile", "strict", "npm", "install", "../home/other").code == 0


def wait_for(path):
    return f"for i in $(seq 100); do test -e {path} && exit; sleep 0.1; done; false"


def install_on_two_cores(world):
    two_cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    return world.run("taskset", "-c", two_cores, SAFEINSTALL, "npm", "install")


@local
@every_npm
def test_on_two_cores_scripts_overlap_only_where_their_order_cannot_show(world):
    world.publish("a-first", scripts={"install": f"touch begun; {wait_for('../b-stranger/begun')}"})
    world.publish("b-stranger", scripts={"install": f"touch begun; {wait_for('../a-first/begun')}"})
    world.publish("c-slow", scripts={"postinstall": "sleep 1; touch built"})
    world.publish("between", manifest={"dependencies": {"c-slow": "1"}})
    needs = {"dependencies": {"between": "1"}}
    world.publish("d-user", scripts={"postinstall": "cp ../c-slow/built ."}, manifest=needs)
    world.manifest(dict.fromkeys(["a-first", "b-stranger", "d-user"], "1"))

    result = install_on_two_cores(world)

    assert (result.code, len(result.scripts)) == (0, 4), result


@local
def test_a_script_that_waits_for_its_dependency_keeps_no_core_idle(world):
    world.publish("a-base", scripts={"install": wait_for("../c-free/begun")})
    world.publish("b-user", scripts={"install": "true"}, manifest={"dependencies": {"a-base": "1"}})
    world.publish("c-free", scripts={"install": "touch begun"})
    world.manifest(dict.fromkeys(["a-base", "b-user", "c-free"], "1"))

    result = install_on_two_cores(world)

    assert (result.code, len(result.scripts)) == (0, 3), result


@local
def test_a_waiting_script_does_not_start_after_a_failure(world):
    world.publish("a-base", scripts={"install": "exit 3"})
    world.publish("b-user", scripts={"install": "true"}, manifest={"dependencies": {"a-base": "1"}})
    world.manifest(dict.fromkeys(["a-base", "b-user"], "1"))

    result = install_on_two_cores(world)

    assert (result.code, [script["package"] for script in result.scripts]) == (3, ["a-base"]), result


@local
def test_scripts_are_told_of_production_when_dev_is_omitted(world):
    tell = {"postinstall": "echo $NODE_ENV > mode.txt"}
    world.publish("teller", scripts=tell)
    world.manifest({"teller": "1"}, scripts=tell)
    for args, mode in ((["install"], "\n"), (["ci", "--omit=dev"], "production\n")):
        assert world.same_as_npm(*args).code == 0
        assert world.read("mode.txt") == world.read("node_modules/teller/mode.txt") == mode


@local
def test_a_key_of_config_may_hold_an_equals_sign(world):
    world.manifest(config={"size=4": "MB"}, scripts={"postinstall": "echo $npm_package_config_size > size.txt"})
    assert world.same_as_npm("install").code == 0
    assert world.read("size.txt") == "4=MB\n"


@local
def test_a_workspaces_bin_may_be_a_link_to_one_of_the_sources(world):
    world.manifest(workspaces=["cli"])
    world.write("cli/package.json", {"name": "cli", "version": "1.0.0", "bin": "run.js"})
    world.write("tools/run.js", "#!/usr/bin/env node\n", mode=0o644)
    world.path("cli/run.js").symlink_to("../tools/run.js")
    assert world.same_as_npm("install").code == 0
    assert os.access(world.path("node_modules/.bin/cli"), os.X_OK)


@local
def test_half_a_surrogate_pair_reaches_a_script_as_it_does_under_npm(world):
    scripts = {"install": "echo \ud83d $npm_package_config_sign > said.txt"}
    world.publish("halves", scripts=scripts, manifest={"config": {"sign": "\udc80"}})
    world.manifest({"halves": "1"})
    assert world.same_as_npm("install").code == 0
    assert world.read("node_modules/halves/said.txt") == "\ufffd \ufffd\n"


@local
@pytest.mark.parametrize("fields", [{"scripts": {"install": "echo \0"}}, {"dependencies": {"odd": "file:a\0"}}])
def test_a_nul_in_a_command_or_a_path_is_named(world, fields):
    world.manifest(**fields)
    result = world.safeinstall("npm", "install")
    assert (result.code, "holds a NUL character" in result.findings[0]["message"]) == (69, True), result


@local
def test_a_changed_file_keeps_its_acl_and_attributes_but_takes_its_new_mode(world):
    # As tags, rights and ids: the owner, one more user, a group with no rights, the mask, and others.
    entries = [(1, 6, -1), (2, 6, 54321), (4, 0, -1), (16, 6, -1), (32, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    world.manifest(scripts={"install": "echo more >> notes.txt; chmod u+x notes.txt"})
    notes = world.path("notes.txt")

    def state_after(install):
        notes.unlink(missing_ok=True)
        world.write(notes, "")
        os.setxattr(notes, "system.posix_acl_access", acl)
        os.setxattr(notes, "user.colour", b"green")
        assert install().code == 0
        return notes.read_text(), notes.stat().st_mode, {name: os.getxattr(notes, name) for name in os.listxattr(notes)}

    assert state_after(lambda: world.safeinstall("npm", "install")) == state_after(lambda: world.npm("install"))


@local
def test_a_lockfile_that_is_a_link_to_nothing_is_named_and_the_remedy_works(world):
    world.path("package-lock.json").symlink_to("locks/package-lock.json")
    refused = world.safeinstall("npm", "install")
    assert (refused.code, "a link that leads nowhere" in refused.stderr) == (69, True), refused
    world.write("locks/package-lock.json", "")
    assert world.safeinstall("npm", "install").code == 0
    assert "lockfileVersion" in world.read("locks/package-lock.json")
