"""pnpm and Yarn through safeinstall give the files, stdout and exit code that they give alone."""

import json

import pytest

from tests.support import managers
from tests.support.dropin import BUILD, publish_tool, ran, repository, tarball
from tests.support.managers import PNPM, YARN, frozen, lockfile, monorepo, start_again, users_store, workspace_file
from tests.support.snapshot import remove
from tests.support.world import SECRET

PATCH = """diff --git a/index.js b/index.js
--- a/index.js
+++ b/index.js
@@ -1 +1 @@
-module.exports = "leaf@1.0.0";
+module.exports = "patched";
"""


def exported(world, name, cwd="."):
    return world.run("node", "-p", f"require('{name}')", cwd=cwd).stdout.strip()


@pytest.mark.managers
def test_install_add_and_remove(world):
    publish_tool(world)
    world.publish("leaf", "1.0.0")
    world.publish("leaf", "2.0.0")
    world.publish("@scope/mid", scripts={"install": BUILD}, manifest={"dependencies": {"leaf": "1.0.0"}})
    world.manifest({"tool": "1.0.0", "leaf": "2.0.0"}, scripts={"postinstall": "echo made > made.txt"})

    assert ran(world.same_as_plain("install")) == [("app", "postinstall"), ("tool", "postinstall")]
    assert ("@scope/mid", "install") in ran(world.same_as_plain("add", "@scope/mid"))
    world.same_as_plain("remove", "leaf")

    # The manager alone takes the tree as it is: it neither purges it nor builds again.
    world.manifest(**json.loads(world.read("package.json")) | {"scripts": {"hello": "echo hello"}})
    world.write("node_modules/tool/built.txt", "kept")
    if world.tool == "pnpm":
        assert world.plain("--config.verify-deps-before-run=error", "run", "hello").code == 0
    assert world.plain("install").code == 0
    assert world.read("node_modules/tool/built.txt") == "kept"


@pytest.mark.managers(ci=("pnpm-12", "yarn-4"))
def test_update_rebuild_and_a_failing_script(world):
    publish_tool(world)
    world.manifest({"tool": "^1.0.0"})
    assert world.plain("install").code == 0
    publish_tool(world, version="1.1.0")
    remove(world.path("~/.cache/pnpm"))  # Or pnpm alone would not ask for newer versions so soon.
    world.publish("broken", scripts={"install": "echo the-reason >&2; exit 3"})

    world.same_as_plain(*{"yarn-1": ["upgrade"], "yarn-4": ["up", "tool"]}.get(world.manager, ["update"]))
    assert exported(world, "tool") == "tool@1.1.0"
    if world.manager != "yarn-1":
        world.write("node_modules/tool/built.txt", "stale")
        assert ran(world.gated("rebuild")) == [("tool", "postinstall")]
        assert world.read("node_modules/tool/built.txt") == "built\n"

    before = world.snapshot(ours=True)
    failed = world.gated("add", "broken")
    assert world.snapshot(ours=True) == before
    assert failed.code == world.plain("add", "broken").code != 0
    assert "the-reason" in failed.stdout + failed.stderr


@pytest.mark.managers(ci=("pnpm-10", "pnpm-12", *YARN))
def test_a_frozen_install_works_offline_from_the_users_store_and_leaves_that_alone(world):
    publish_tool(world)
    world.publish("@scope/dotted.name")
    dependencies = {"tool": "1.0.0", "@scope/dotted.name": "1.0.0"}
    world.manifest(dependencies)
    # Yarn 1 files a package anew once it has a lockfile, if the registry has given it no SHA-1.
    for _ in range(2 if world.manager == "yarn-1" else 1):
        assert world.plain("install").code == 0
        start_again(world)
    store = world.snapshot(users_store(world))
    assert store
    world.registry.requests.clear()
    offline = {"env": {"YARN_ENABLE_NETWORK": "0"}} if world.manager == "yarn-4" else {}

    result = world.gated(*frozen(world), *([] if offline else ["--offline"]), **offline)

    assert (result.code, world.registry.paths) == (0, []), result
    assert world.read("node_modules/tool/built.txt") == "built\n"
    assert world.snapshot(users_store(world)) == store

    world.manifest(dependencies | {"other": "1.0.0"})
    world.publish("other")
    assert world.gated(*frozen(world)).code == 1
    assert "other" not in world.read(lockfile(world))


@pytest.mark.managers(ci=("pnpm-12", *YARN))
def test_workspaces_and_a_filter(world):
    publish_tool(world)
    world.publish("leaf")
    monorepo(world)
    link = "1.0.0" if world.manager == "yarn-1" else "workspace:*"
    first = {"name": "first", "version": "1.0.0", "scripts": {"postinstall": BUILD}, "dependencies": {"tool": "1.0.0"}}
    world.write("packages/first/package.json", first)
    world.write("packages/second/package.json", {"name": "second", "version": "1.0.0", "dependencies": {"first": link}})

    assert ran(world.same_as_plain("install")) == [("first", "postinstall"), ("tool", "postinstall")]

    selecting = ["--filter", "second"] if world.tool == "pnpm" else ["workspace", "second"]
    added = world.gated(*selecting, "add", "leaf")
    assert added.code == 0, added
    assert exported(world, "leaf", cwd="packages/second") == "leaf@1.0.0"
    assert "leaf" in world.read("packages/second/package.json")
    assert "leaf" not in world.read("package.json")


@pytest.mark.managers(*PNPM, "yarn-4", ci=("pnpm-12", "yarn-4"))
def test_catalogs_overrides_and_patches(world):
    world.publish("leaf")
    world.publish("inner", "1.0.0")
    world.publish("inner", "2.0.0")
    world.publish(
        "mid", manifest={"dependencies": {"inner": "1.0.0"}}, files={"index.js": "module.exports = require('inner')"}
    )
    world.write("patches/leaf.patch", PATCH)
    if world.tool == "pnpm":
        patched = {"leaf@1.0.0": "patches/leaf.patch"}
        workspace_file(world, catalog={"mid": "^1.0.0"}, overrides={"inner": "2.0.0"}, patchedDependencies=patched)
        world.manifest({"mid": "catalog:", "leaf": "1.0.0"})
    else:
        world.write(".yarnrc.yml", "catalog:\n  mid: ^1.0.0\n")
        patched = "patch:leaf@npm%3A1.0.0#~/patches/leaf.patch"
        world.manifest({"mid": "catalog:", "leaf": patched}, resolutions={"inner": "2.0.0"})

    world.same_as_plain("install")

    assert (exported(world, "leaf"), exported(world, "mid")) == ("patched", "inner@2.0.0")


@pytest.mark.managers(ci=("pnpm-12", *YARN))
def test_a_private_registry_whose_token_no_script_or_report_gets(world):
    private = world.server(token=SECRET)
    private.publish("@acme/tool", scripts={"postinstall": "env > variables"})
    if world.manager == "yarn-4":
        scope = {"npmRegistryServer": private.url, "npmAuthToken": "${FROM_FILE}"}
        world.write(".env.yarn", f'export FROM_FILE="{SECRET}" # A comment.\n')
        world.write(".yarnrc.yml", json.dumps({"npmScopes": {"acme": scope}}))
    else:
        world.write(".npmrc", f"@acme:registry={private.url}\n")
        world.npmrc({private.token_key: "${NPM_TOKEN}"})
    world.manifest({"@acme/tool": "1.0.0"})
    world.policy({"packages": {"@acme/tool": {"offline": True}}})

    result = world.gated("install")

    assert result.rules - {"decoy-leak"} == set(), result
    assert SECRET not in result.stdout + result.stderr + result.report_text
    assert {request.headers["authorization"] for request in private.requests} == {f"Bearer {SECRET}"}


@pytest.mark.managers(ci=("pnpm-10", "yarn-1"))
def test_folders_tarballs_addresses_and_repositories(world):
    world.publish("@scope/real")
    world.write("copied/package.json", {"name": "copied", "version": "1.0.0", "scripts": {"postinstall": BUILD}})
    world.write("copied/index.js", "module.exports = 'copied'")
    world.write("linked/package.json", {"name": "linked", "version": "1.0.0"})
    world.write("packed.tgz", tarball("packed"))
    dependencies = {"alias": "npm:@scope/real@1.0.0", "copied": "file:./copied", "linked": "link:./linked"}
    dependencies |= {"packed": "file:./packed.tgz", "served": world.server().serve("/served.tgz", tarball("served"))}
    if world.manager != "yarn-4":  # It packs every repository, with an install of its own.
        dependencies["cloned"] = repository(world, "cloned") + "#main"
    world.manifest(dependencies)

    result = world.same_as_plain("install")

    assert [script["source"] for script in result.scripts] == ["file"]


@pytest.mark.managers(*PNPM, "yarn-1", ci=("pnpm-12", "yarn-1"))
def test_a_git_dependency_that_builds_is_refused_with_what_to_do(world):
    marker = world.tmp / "prepared"
    world.manifest({"cloned": repository(world, "cloned", scripts={"prepare": f"touch {marker}"}) + "#main"})
    before = world.snapshot(ours=True)

    result = world.gated("install")

    assert (result.code, result.rules) == (69, {"unsupported"}), result
    assert "npm pack" in result.stderr
    assert world.snapshot(ours=True) == before
    assert not marker.exists()
    assert world.plain("install").code == 0
    assert marker.exists()


@pytest.mark.managers(*PNPM, "yarn-4", ci=("pnpm-12", "yarn-4"))
def test_the_managers_own_list_decides_which_scripts_run(world):
    publish_tool(world, "approved")
    publish_tool(world, "undecided")
    dependencies = {"approved": "1.0.0", "undecided": "1.0.0"}
    if world.tool == "pnpm":
        world.npmrc({"dangerously-allow-all-builds": None})
        world.env.pop("pnpm_config_dangerously_allow_all_builds", None)
        workspace_file(world, allowBuilds={"approved": True})
        world.manifest(dependencies)
    else:
        managers.berry_settings(world, enableScripts=False)
        world.manifest(dependencies, dependenciesMeta={"approved": {"built": True}})

    result = world.same_as_plain("install")

    assert ran(result) == [("approved", "postinstall")]
    setting = "allowBuilds" if world.tool == "pnpm" else "enableScripts"
    assert f"scripts skipped by {world.tool}'s {setting}: undecided@1.0.0" in result.stderr
    if world.manager in ("pnpm-11", "pnpm-12"):
        assert ran(world.gated("approve-builds", "undecided")) == [("undecided", "postinstall")]
        assert world.plain("install").code == 0


@pytest.mark.managers(ci=("pnpm-12", "yarn-4"))
def test_the_projects_scripts_can_start_its_manager_and_npx(world):
    world.publish("only-this", files={"cli.js": "#!/usr/bin/env node\n"}, manifest={"bin": "cli.js"})
    world.publish("leaf")
    world.write(".yarnrc.yml", "nodeLinker: node-modules\n")
    world.write(".npmrc", "save-exact=true\n")
    scripts = {"preinstall": "npx -y only-this", "postinstall": f"{world.tool} run build", "build": BUILD}
    world.manifest({"leaf": "1.0.0"}, scripts=scripts)

    result = world.gated("install")

    assert (result.code, result.findings) == (0, []), result
    assert world.read("built.txt") == "built\n"


@pytest.mark.managers(*PNPM, ci=("pnpm-10",))
def test_a_hoisted_tree(world):
    publish_tool(world, version="1.0.0")
    publish_tool(world, version="2.0.0")
    world.publish("mid", manifest={"dependencies": {"tool": "1.0.0"}})
    workspace_file(world, nodeLinker="hoisted")
    world.manifest({"mid": "1.0.0", "tool": "2.0.0"})

    result = world.gated("install")

    assert sorted(script["version"] for script in result.scripts) == ["1.0.0", "2.0.0"], result
    remove(world.path("node_modules/tool/built.txt"))
    assert world.plain("install").code == 0
    assert not world.path("node_modules/tool/built.txt").exists()
