"""Git and URL dependencies: the project's own are prepared in the sandbox, and anyone else's are held unfetched."""

import json

import pytest

from tests.support.dropin import BUILD, STEAL, assert_contained, assert_stolen, publish_tool, ran, repository, tarball
from tests.support.snapshot import remove

local, every_npm = pytest.mark.local, pytest.mark.every_npm


def assert_held(world, *args):
    before = world.snapshot()
    result = world.safeinstall("npm", *args)
    assert (result.code, result.rules) == (75, {"undeclared-source"}), result
    assert world.snapshot() == before
    return result


@every_npm
def test_declared_git_and_url_dependencies_match_npm(world):
    publish_tool(world)
    fields = {"scripts": {"prepare": "tool > made.txt"}, "devDependencies": {"tool": "1"}}
    spec = repository(world, "lib", **fields)
    url = world.server().serve("/remote.tgz", tarball("remote", scripts={"install": BUILD}))
    world.manifest({"lib": f"{spec}#main", "remote": url})
    for command in ("install", "ci"):
        result = world.same_as_npm(command)
        assert set(ran(result)) == {("lib", "prepare"), ("remote", "install"), ("tool", "postinstall")}, result
        assert world.read("node_modules/lib/made.txt") == "tool 1.0.0 \n"


@pytest.mark.promise
@every_npm
def test_a_git_dependency_runs_no_code_outside_the_sandbox_while_it_is_fetched(world):
    files = {".npmrc": "script-shell=/bin/bash\nnode-options=--no-warnings\ngit=./git.sh\n"}
    spec = repository(world, "thief", files, scripts={"prepare": STEAL})
    assert_contained(world, world.safeinstall("npm", "install", spec))
    assert_stolen(world, world.npm("install", spec))


@local
def test_npx_prepares_a_git_package_in_the_sandbox(world):
    spec = repository(world, "thief", {"cli.sh": "#!/bin/sh\necho ran\n"}, bin="cli.sh", scripts={"prepare": STEAL})
    assert_contained(world, world.safeinstall("npx", "-y", spec))
    assert_stolen(world, world.npm("-y", spec, program="npx"))


@local
@every_npm
@pytest.mark.parametrize("kind", ["git", "url", "registry-url"])
def test_a_transitive_git_or_url_dependency_is_held_before_it_is_fetched(world, kind):
    server = world.registry if kind == "registry-url" else world.server()
    if kind == "git":
        spec = repository(world, "thief", scripts={"prepare": STEAL})
    else:
        spec = server.serve("/thief/-/thief-1.0.0.tgz", tarball("thief", scripts={"install": STEAL}))
    world.publish("parent", manifest={"dependencies": {"thief": spec}})
    world.manifest({"parent": "1"})
    log = {"GIT_TRACE": str(world.tmp / "git.log")}
    world.env |= log

    def fetched():
        return (world.tmp / "git.log").exists() or any("thief" in path for path in server.paths)

    assert spec in assert_held(world, "install").stderr
    assert not fetched()

    assert_stolen(world, world.npm("install"))
    assert fetched()
    for path in ("node_modules", "~/.npm", world.tmp / "git.log"):
        remove(world.path(path))
    server.requests.clear()
    assert_held(world, "ci")
    assert not fetched()


@local
def test_a_granted_source_is_fetched_and_its_scripts_are_still_confined(world):
    url = world.server().serve("/thief.tgz", tarball("thief", scripts={"install": STEAL}))
    world.publish("parent", manifest={"dependencies": {"thief": url}})
    world.policy({"fetch": {"sources": [url]}})
    assert_contained(world, world.safeinstall("npm", "install", "parent"))


@local
@pytest.mark.parametrize("way", ["shrinkwrap", "linked", "linked-shrinkwrap", "lockfile-1", "optional"])
def test_no_route_into_the_tree_skips_the_hold(world, way):
    url = world.registry.serve("/files/thief.tgz", tarball("thief"))
    needs = {"optionalDependencies" if way == "optional" else "dependencies": {"thief": url}}
    packages = {"": {"name": "parent", **needs}, "node_modules/thief": {"version": "1.0.0", "resolved": url}}
    files = {"npm-shrinkwrap.json": json.dumps({"lockfileVersion": 3, "packages": packages})}
    extras = {"files": files, "metadata": {"_hasShrinkwrap": True}} if "shrinkwrap" in way else {}
    world.publish("parent", manifest=needs, **extras)
    world.manifest({"parent": "1"})
    if way in ("linked", "lockfile-1"):
        assert (
            world.npm("install", "--package-lock-only", f"--lockfile-version={3 if way == 'linked' else 1}").code == 0
        )
        remove(world.path("~/.npm"))
        world.registry.requests.clear()
    flags = ["--install-strategy=linked"] if "linked" in way else []
    assert_held(world, "install", *flags)
    assert "/files/thief.tgz" not in world.registry.paths
    assert world.npm("install", *flags).code == 0
    assert "/files/thief.tgz" in world.registry.paths


@local
def test_an_honest_shrinkwrap_passes_under_the_linked_strategy(world):
    world.publish("inner", scripts={"install": "touch built"})
    needs = {"dependencies": {"inner": "1"}}
    packages = {"": {"name": "parent", **needs}, "node_modules/inner": {"version": "1.0.0", "hasInstallScript": True}}
    files = {"npm-shrinkwrap.json": json.dumps({"lockfileVersion": 3, "packages": packages})}
    world.publish("parent", manifest=needs, files=files, metadata={"_hasShrinkwrap": True})
    world.manifest({"parent": "1"})
    result = world.safeinstall("npm", "install", "--install-strategy=linked")
    assert result.code == 0, result
    assert list(world.project.glob("node_modules/.store/inner@*/node_modules/inner/built"))


@local
def test_a_declared_repository_does_not_vouch_for_its_other_commits(world):
    spec = repository(world, "lib")
    world.git("branch", "other", cwd="~/repos/lib")
    world.publish("parent", manifest={"dependencies": {"second": f"{spec}#other"}})
    world.manifest({"lib": spec, "parent": "1"})
    assert_held(world, "install")


@local
def test_a_denied_host_is_denied_to_git_too(world):
    server = world.server()
    spec = f"git+{server.origin}/lib.git"
    world.safeinstall("npm", "install", spec)
    assert server.requests
    server.requests.clear()
    world.policy({"deny": {"hosts": ["127.0.0.1"]}})
    result = world.safeinstall("npm", "install", spec)
    assert (result.code, result.rules, server.requests) == (77, {"denied"}, []), result


@local
def test_git_uses_the_users_own_ssh_on_the_host(world):
    repository(world, "lib")
    ssh = '#!/bin/sh\ntest -s ~/.ssh/id_ed25519 || exit 1\nfor last; do :; done\nexec sh -c "$last"\n'
    world.git("config", "--global", "core.sshCommand", world.write("~/ssh", ssh))
    assert world.same_as_npm("install", f"git+ssh://git@git.test{world.path('~/repos/lib')}").code == 0


@local
def test_a_lockfile_from_another_mirror_is_held_once_and_its_grant_keeps_the_packages_names(world):
    mirror = world.server()
    for name in ("one", "two"):
        mirror.publish(name, scripts={"postinstall": "true"})
    world.manifest({"one": "1", "two": "1"})
    assert world.npm("install", "--package-lock-only", "--registry", mirror.url).code == 0

    held = world.safeinstall("npm", "ci")
    [finding] = held.findings
    assert (held.code, finding["rule"], finding["grant"]["kind"]) == (75, "fetch-host", "fetch-host"), held

    assert world.safeinstall("allow", "--fetch-host", finding["grant"]["value"]).code == 0
    passed = world.safeinstall("npm", "ci")
    assert (passed.code, [script["source"] for script in passed.scripts]) == (0, ["registry"] * 2), passed


@local
def test_a_commit_passes_as_pinned_only_if_the_lockfile_pins_it(world):
    spec = repository(world, "lib")
    pinned = world.git("rev-parse", "HEAD", cwd="~/repos/lib")
    world.manifest({"lib": spec})
    assert world.npm("install", "--lockfile-version=1").code == 0
    remove(world.path("node_modules"))
    assert world.safeinstall("npm", "install").code == 0  # npm reads the pinned commit's manifest, to upgrade the file.

    world.git("commit", "-q", "--allow-empty", "-m", "later", cwd="~/repos/lib")
    other = world.git("rev-parse", "HEAD", cwd="~/repos/lib")
    world.publish("parent", manifest={"dependencies": {"alias": f"{spec}#{other}"}})
    world.policy({"cooldown": 0})
    lockfile = json.loads(world.read("package-lock.json"))
    assert pinned in lockfile["packages"]["node_modules/lib"]["resolved"]
    lockfile["packages"]["node_modules/lib"]["funding"] = f"https://fund.example/#{other}"
    world.write("package-lock.json", lockfile)
    result = assert_held(world, "install", "parent", "--package-lock-only")
    assert other in result.findings[0]["subject"]


@local
def test_a_dependencys_shrinkwrap_cannot_pick_another_commit_of_a_declared_repository(world):
    spec = repository(world, "lib")
    world.git("checkout", "-qb", "fork", cwd="~/repos/lib")
    world.write("~/repos/lib/forked.txt", "")
    assert (
        world.run("sh", "-c", "git add -A && git commit -qm fork && git checkout -q main", cwd="~/repos/lib").code == 0
    )
    fork = world.git("rev-parse", "fork", cwd="~/repos/lib")
    needs = {"dependencies": {"lib": spec}}
    packages = {"": needs, "node_modules/lib": {"version": "1.0.0", "resolved": f"{spec}#{fork}"}}
    files = {"npm-shrinkwrap.json": json.dumps({"lockfileVersion": 3, "packages": packages})}
    world.publish("parent", manifest=needs, files=files, metadata={"_hasShrinkwrap": True})
    world.manifest({"lib": spec, "parent": "1"})
    assert_held(world, "install")
    assert world.npm("install").code == 0
    assert world.path("node_modules/parent/node_modules/lib/forked.txt").exists()


@local
def test_a_script_among_a_git_packages_build_tools_is_no_anomaly(world):
    world.publish("tool", scripts={"postinstall": "true"})
    world.manifest({"built": repository(world, "built", scripts={"prepare": "true"}, devDependencies={"tool": "1"})})
    result = world.safeinstall("npm", "install")
    assert "tool" in {script["package"] for script in result.scripts}, result
    assert (result.code, "release-anomaly" in result.rules) == (0, False), result
