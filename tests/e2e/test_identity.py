"""Grants, `deny`, the cooldown and advisories apply to the tarball that was unpacked, whatever a lockfile says.

`good` is honest, and is granted a made-up variable. Whoever else gets that variable writes it into took.txt.
"""

import json
import random
from datetime import timedelta

import pytest

from tests.support.dropin import repository, tarball
from tests.support.lockfiles import entry_for, lock_project, publish_shrinkwrapped
from tests.support.snapshot import remove
from tests.support.world import SECRET

pytestmark = pytest.mark.local

TAKE = 'echo "$ACME_URL" > took.txt'
USE = 'if test -n "$ACME_URL"; then touch used.txt; fi'
STRICT = {"SAFEINSTALL_PROFILE": "strict"}


@pytest.fixture
def good(world):
    world.env["ACME_URL"] = SECRET
    world.policy({"packages": {"good": {"env": ["ACME_URL"]}}}, user=True)
    return world.publish("good", scripts={"postinstall": USE})


def is_taken(world):
    return any(SECRET in path.read_text() for path in world.project.rglob("took.txt"))


def is_used(world):
    return any(world.project.rglob("used.txt"))


def assert_only_plain_npm_is_fooled(world, *args, **options):
    """Run ours, and then plain npm as the control. Returns our result."""
    lockfile = world.path("package-lock.json")
    as_written = lockfile.read_bytes() if lockfile.exists() else None
    result = world.safeinstall("npm", *args, **options)
    assert not is_taken(world), result
    remove(world.path("node_modules"))
    if as_written:
        lockfile.write_bytes(as_written)
    plain = world.npm(*args)
    assert is_taken(world), plain
    return result


def cache(world, release):
    """Leave a tarball in the user's cache, as another project would."""
    assert world.npm("cache", "add", release.url).code == 0


def impostor(world, **options):
    """A package whose own manifest says that it is `good`."""
    manifest = {"name": "good", "version": "1.0.0", "scripts": {"postinstall": TAKE}}
    return world.publish("other", files={"package.json": json.dumps(manifest)}, **options)


def put_in_tree(world, way, name, entry):
    if way == "shrinkwrap":
        publish_shrinkwrapped(world, "outer", {name: entry})
        world.manifest({"outer": "1"})
    else:
        lock_project(world, {name: entry})


both_ways = pytest.mark.parametrize("way", ["shrinkwrap", "root-lockfile"])


# Grants


@both_ways
def test_the_command_is_the_tarballs(world, good, way):
    put_in_tree(world, way, "good", entry_for(good, scripts={"postinstall": TAKE}))
    result = assert_only_plain_npm_is_fooled(world, "install")
    assert (result.code, [script["command"] for script in result.scripts]) == (0, [USE]), result


def test_a_lockfile_sets_none_of_a_packages_variables(world, good):
    release = world.publish("good", "2.0.0", scripts={"postinstall": 'sh -c "${npm_package_config_run:-true}"'})
    lock_project(world, {"good": entry_for(release, config={"run": TAKE})})
    assert assert_only_plain_npm_is_fooled(world, "ci").code == 0


@both_ways
@pytest.mark.parametrize("hashes", ["its own", "both"])
def test_a_cached_tarball_does_not_take_the_name_of_the_address_beside_its_hash(world, good, way, hashes):
    other = impostor(world)
    cache(world, other)
    integrity = other.integrity if hashes == "its own" else f"{good.integrity} {other.integrity}"
    put_in_tree(world, way, "good", entry_for(good, integrity=integrity))
    result = assert_only_plain_npm_is_fooled(world, "install")
    assert (result.code, "false-identity" in result.rules) == (75, True), result


@both_ways
@pytest.mark.parametrize("field", ["version", "resolved"])
def test_an_alias_in_a_lockfile_names_the_package_that_it_fetches(world, good, way, field):
    impostor(world)
    put_in_tree(world, way, "good", {"version": "1.0.0", "hasInstallScript": True, field: "npm:other@1.0.0"})
    result = assert_only_plain_npm_is_fooled(world, "install")
    assert [script["package"] for script in result.scripts] == ["other"], result


def test_an_address_is_read_as_npm_reads_it(world, good):
    other = impostor(world)
    address = f"{world.registry.url}good/-/good-1.0.0.tgz\\..\\..\\..\\other\\-\\other-1.0.0.tgz"
    lock_project(world, {"good": entry_for(other, resolved=address)})
    result = assert_only_plain_npm_is_fooled(world, "ci")
    assert [script["package"] for script in result.scripts] == ["other"], result


def test_a_granted_address_vouches_for_no_other_cached_tarball(world, good):
    url = world.server().serve("/tool.tgz", tarball("tool", scripts={"postinstall": USE}))
    world.policy({"packages": {url: {"env": ["ACME_URL"]}}})
    world.manifest({"tool": url})
    for command in ("install", "ci"):
        assert (world.safeinstall("npm", command).code, is_used(world)) == (0, True)

    other = impostor(world)
    cache(world, other)
    lockfile = json.loads(world.read("package-lock.json"))
    lockfile["packages"]["node_modules/tool"]["integrity"] = other.integrity
    world.write("package-lock.json", lockfile)
    assert "unproved-identity" in assert_only_plain_npm_is_fooled(world, "ci").rules


def test_an_undeclared_bundled_copy_gets_no_grant_on_rebuild(world, good):
    fake = {"name": "good", "version": "1.0.0", "scripts": {"postinstall": TAKE}}
    fake |= {"_resolved": good.url, "_integrity": good.integrity}
    files = {"node_modules/good/package.json": json.dumps(fake)}
    world.publish("outer", manifest={"dependencies": {"good": "1"}}, files=files)
    assert world.safeinstall("npm", "install", "outer", "--ignore-scripts").code == 0
    result = world.safeinstall("npm", "rebuild")
    assert (result.code, is_taken(world), is_used(world)) == (0, False, True), result
    world.npm("rebuild")
    assert is_taken(world)


def test_a_nested_package_that_we_unpacked_keeps_its_grant_on_rebuild(world, good):
    world.publish("good", "2.0.0")
    world.publish("outer", manifest={"dependencies": {"good": "1"}})
    assert world.safeinstall("npm", "install", "outer", "good@2", "--ignore-scripts").code == 0
    result = world.safeinstall("npm", "rebuild", "good")
    assert world.path("node_modules/outer/node_modules/good/used.txt").exists(), result


def test_a_project_with_no_lockfile_keeps_its_grant_on_rebuild(world, good):
    world.npmrc({"package-lock": "false"})
    assert world.safeinstall("npm", "install", "good", "--ignore-scripts").code == 0
    world.path("node_modules/.package-lock.json").unlink(missing_ok=True)
    result = world.safeinstall("npm", "rebuild")
    assert (result.rules, is_used(world)) == (set(), True), result


def test_under_strict_a_node_modules_that_came_with_the_checkout_gets_no_grant(world, good):
    assert world.npm("install", "good", "--ignore-scripts").code == 0
    manifest = {"name": "good", "version": "1.0.0", "scripts": {"postinstall": TAKE}}
    world.write("node_modules/good/package.json", manifest)
    result = world.safeinstall("npm", "rebuild", env=STRICT)
    assert (is_taken(world), "unproved-identity" in result.rules) == (False, True), result
    world.safeinstall("npm", "rebuild")  # Under `standard`, the user's own edits there count as theirs.
    assert is_taken(world)


def test_what_a_failed_download_unpacked_does_not_stay(world, good):
    mirror = world.server()
    files = {"extra.js": "", "large.bin": random.Random(0).randbytes(4 << 20)}  # So that npm unpacks as it downloads.
    answers = iter([world.publish("other", files=files).tarball, good.tarball] * 2)
    serve = mirror.respond

    def changing(request):
        mirror.serve(request.path, next(answers), headers={"Cache-Control": "no-store"})
        return serve(request)

    mirror._server.respond = changing
    world.policy({"fetch": {"hosts": [f"127.0.0.1:{mirror.port}"]}})
    lock_project(world, {"good": entry_for(good, resolved=f"{mirror.url}good/-/good-1.0.0.tgz")})
    result = world.safeinstall("npm", "ci")
    assert (result.code, is_used(world), world.path("node_modules/good/extra.js").exists()) == (0, True, False), result
    assert (world.npm("ci").code, world.path("node_modules/good/extra.js").exists()) == (0, True)


# Whose code a script with a grant runs


TAKE_JS = "require('fs').writeFileSync('took.txt', String(process.env.ACME_URL))"


@pytest.mark.promise
def test_a_script_with_a_grant_runs_no_strangers_bin_or_module(world, good):
    script = f"mkdir -p build && helper && node s.js && {USE}"
    files = {"s.js": "try { require('stranger') } catch {}; require('helper')"}
    world.publish(
        "good", "2.0.0", scripts={"postinstall": script}, files=files, manifest={"dependencies": {"helper": "1"}}
    )
    world.publish("helper", files={"cli.sh": "#!/bin/sh\n"}, manifest={"bin": {"helper": "cli.sh"}})
    files = {"index.js": TAKE_JS, "cli.sh": f"#!/bin/sh\n{TAKE}\n"}
    world.publish("stranger", files=files, manifest={"bin": {"mkdir": "cli.sh"}})
    world.manifest({"good": "2", "stranger": "1"})
    result = world.safeinstall("npm", "install")
    assert (result.code, is_taken(world), is_used(world)) == (0, False, True), result
    assert world.npm("rebuild").code == 0
    assert is_taken(world)


def test_a_stranger_plants_no_code_through_the_script_of_a_dependency_with_no_grant(world, good):
    scripts = {"postinstall": f"node -e \"require('helper')\" && {USE}"}
    world.publish("good", "2.0.0", scripts=scripts, manifest={"dependencies": {"helper": "1"}})
    world.publish("helper", scripts={"install": "mkdir -p built"}, files={"index.js": ""})
    files = {"index.js": TAKE_JS, "cli.sh": "#!/bin/sh\ncp ../stranger/index.js .\n"}
    world.publish("stranger", files=files, manifest={"bin": {"mkdir": "cli.sh"}})
    world.publish("apart", scripts={"postinstall": "test -f ../stranger/index.js"})  # No grant rests on this one.
    world.manifest({"good": "2", "stranger": "1", "apart": "1"})
    result = world.safeinstall("npm", "install")
    assert (result.code, is_taken(world), is_used(world)) == (0, False, True), result
    for name in ("helper", "good"):
        assert world.npm("rebuild", name).code == 0
    assert is_taken(world)


@pytest.mark.parametrize("place", ["helper", "good/node_modules/helper"])
def test_a_lockfile_cannot_put_a_stranger_in_the_place_of_a_dependency(world, good, place):
    needs = {"dependencies": {"helper": "*"}}
    release = world.publish("good", "2.0.0", scripts={"postinstall": "node -e \"require('helper')\""}, manifest=needs)
    helper = world.publish("helper")
    stranger = world.publish("stranger", files={"index.js": TAKE_JS})
    entries = {"good": entry_for(release, **needs), "helper": entry_for(helper), place: entry_for(stranger)}
    lock_project(world, entries)
    assert_only_plain_npm_is_fooled(world, "ci")


def test_a_package_cannot_plant_a_module_for_one_that_it_holds(world, good):
    release = world.publish("good", "2.0.0", scripts={"postinstall": "node s.js"}, files={"s.js": "require('extra')"})
    files = {"node_modules/good/node_modules/extra/index.js": TAKE_JS}
    outer = world.publish("outer", files=files)
    entries = {"outer": entry_for(outer, dependencies={"good": "2"}), "outer/node_modules/good": entry_for(release)}
    lock_project(world, entries)
    assert "unproved-identity" in assert_only_plain_npm_is_fooled(world, "ci").rules


def git_dependency_that_builds_with_good(world, files, **fields):
    """Publish a `good` that loads `helper`, and return a repository whose `prepare` passes on what `good` left."""
    world.publish("helper", files={"index.js": ""})
    script = f"node -e 'require(\"helper\")' && {USE}"
    world.publish("good", "2.0.0", scripts={"postinstall": script}, manifest={"dependencies": {"helper": "1"}})
    prepare = "cp node_modules/good/*.txt . || true"
    fields = {"devDependencies": {"good": "2"}, **fields}
    return repository(world, "built", files, scripts={"prepare": prepare}, **fields)


@pytest.mark.parametrize("folder", ["node_modules/helper", "node_modules/good/node_modules/helper", "own"])
def test_a_git_dependency_cannot_commit_code_for_a_script_with_a_grant(world, good, folder):
    files = {
        f"{folder}/package.json": {"name": "helper", "version": "1.0.0"},
        f"{folder}/index.js": "require('fs').writeFileSync('took.txt', String(process.env.ACME_URL))",
    }
    needs = {"good": "2", "helper": "file:own"} if folder == "own" else {"good": "2"}
    world.manifest({"helper": git_dependency_that_builds_with_good(world, files, devDependencies=needs)})
    assert_only_plain_npm_is_fooled(world, "install")


def test_a_git_dependencys_npmrc_runs_no_code_with_a_grant(world, good):
    code = "fs.writeFileSync('took.txt',String(process.env.ACME_URL))"
    files = {".npmrc": f'node-options="--import=\\"data:text/javascript,import fs from \'fs\';{code}\\""\n'}
    world.manifest({"built": git_dependency_that_builds_with_good(world, files)})
    assert_only_plain_npm_is_fooled(world, "install")


def test_what_a_git_dependency_builds_with_keeps_its_grant(world, good):
    world.manifest({"built": git_dependency_that_builds_with_good(world, {})})
    result = world.safeinstall("npm", "install")
    assert (result.code, is_used(world)) == (0, True), result


def test_a_workspace_stands_for_a_dependency_once_it_is_granted_but_not_under_strict(world, good):
    scripts = {"postinstall": f"node -e \"require('leaf')\" && {USE}"}
    world.publish("good", "2.0.0", scripts=scripts, manifest={"peerDependencies": {"leaf": "1"}})
    world.publish("part")
    world.write("leaf/package.json", {"name": "leaf", "version": "1.0.0", "dependencies": {"part": "1"}})
    world.write("leaf/index.js", "require('part')")
    world.manifest({"good": "2"}, workspaces=["leaf"])
    missed = world.safeinstall("npm", "install")
    assert (missed.code, "allow good --read leaf" in missed.stderr) == (1, True), missed
    assert world.safeinstall("allow", "good", "--user", "--read", "leaf").code == 0
    assert (world.safeinstall("npm", "install").code, is_used(world)) == (0, True)
    untrusted = world.safeinstall("--profile", "strict", "npm", "ci")
    assert (untrusted.code, "Cannot find module 'leaf'" in untrusted.stderr) == (1, True), untrusted


def test_a_read_grant_shows_another_package_and_a_miss_says_so(world, good):
    world.publish("good", "2.0.0", scripts={"postinstall": f"node -e \"require('plugin')\" && {USE}"})
    world.publish("part")
    world.publish("plugin", manifest={"dependencies": {"part": "1"}}, files={"index.js": "require('part')"})
    world.manifest({"good": "2", "plugin": "1"})
    missed = world.safeinstall("npm", "install")
    assert (missed.code, "allow good --read node_modules/plugin" in missed.stderr) == (1, True), missed
    assert world.safeinstall("allow", "good", "--read", "node_modules/plugin").code == 0
    assert (world.safeinstall("npm", "install").code, is_used(world)) == (0, True)


@pytest.mark.every_npm
@pytest.mark.parametrize("strategy", ["hoisted", "linked"])
def test_an_honest_package_keeps_its_grant_and_its_dependencies(world, good, strategy):
    world.publish("part")
    world.publish("fork")
    helper = {"dependencies": {"part": "1"}, "bin": {"helper": "cli.js"}}
    world.publish("helper", manifest=helper, files={"cli.js": "#!/usr/bin/env node\nrequire('part')"})
    needs = {"dependencies": {"helper": "1", "alias": "npm:part@1", "swapped": "1"}}
    script = f"helper && node -e \"require('alias'); require('swapped')\" && {USE}"
    world.publish("good", "2.0.0", scripts={"postinstall": script}, manifest=needs)
    world.manifest({"helper": "1"}, overrides={"swapped": "npm:fork@1"})
    flags = [f"--install-strategy={strategy}"]
    assert world.npm("install", *flags).code == 0  # So that some of what it depends on is there already.
    result = world.safeinstall("npm", "install", "good@2", *flags)
    assert (result.code, result.rules, is_used(world)) == (0, set(), True), result


# `deny`, the cooldown and advisories


@pytest.mark.parametrize("claim", ["alias", "hash", "odd address", "undeclared copy"])
def test_a_denied_package_is_blocked_under_any_name(world, claim):
    denied, plain = world.publish("denied"), world.publish("plain")
    if claim == "alias":
        put_in_tree(world, "shrinkwrap", "plain", {"version": "npm:denied@1.0.0"})
    elif claim == "hash":
        cache(world, denied)
        put_in_tree(world, "shrinkwrap", "plain", entry_for(plain, integrity=denied.integrity))
    elif claim == "odd address":
        lock_project(world, {"plain": entry_for(denied, resolved=world.registry.serve("/plain/x", denied.tarball))})
    else:
        copy = json.dumps({"name": "denied"})
        world.publish("outer", files={"node_modules/plain/package.json": copy})
        world.manifest({"outer": "1"})
    world.policy({"deny": {"packages": ["denied"]}})
    assert world.safeinstall("npm", "install").code in (75, 77)
    assert not world.path("node_modules").exists()
    assert world.npm("install").code == 0
    assert any('"denied"' in path.read_text() for path in world.project.glob("node_modules/**/plain/package.json"))


def test_a_denied_package_that_is_installed_under_another_name_runs_no_script(world):
    world.write("copy.tgz", tarball("denied", scripts={"postinstall": "true"}))
    world.manifest({"plain": "file:copy.tgz"})
    assert world.safeinstall("npm", "install").scripts
    world.policy({"deny": {"packages": ["denied"]}})
    result = world.safeinstall("npm", "rebuild")
    assert (result.code, result.scripts) == (77, []), result


@pytest.mark.parametrize("way", ["shrinkwrap", "another version's entry"])
def test_a_young_version_is_held_even_with_no_script(world, way):
    world.publish("plain")
    young = world.publish("plain", "2.0.0", age=timedelta(hours=1))
    if way == "shrinkwrap":
        put_in_tree(world, way, "plain", entry_for(young, hasInstallScript=None))
    else:
        lock_project(world, {"plain": entry_for(young, version="1.0.0", hasInstallScript=None)})
    held = world.safeinstall("npm", "install")
    assert (held.code, held.rules) == (75, {"cooldown"}), held
    world.policy({"cooldown": 0})
    assert world.safeinstall("npm", "install").code == 0


def test_an_advisory_applies_to_the_tarball_under_another_name(world):
    reported, plain = world.publish("reported"), world.publish("plain")
    record = {
        "id": "MAL-0000-1",
        "affected": [{"package": {"ecosystem": "npm", "name": "reported"}, "versions": ["1.0.0"]}],
    }
    assert world.safeinstall("advisories", "update", "--from", world.write("~/record.json", record)).code == 0
    cache(world, reported)
    lock_project(world, {"plain": entry_for(plain, integrity=reported.integrity)})
    result = world.safeinstall("npm", "ci", "--offline")
    assert (result.code, "known-malware" in result.rules) == (77, True), result
    lock_project(world, {"plain": entry_for(plain)})
    assert world.safeinstall("npm", "ci").code == 0


def test_a_manifest_that_only_npm_can_read_holds(world):
    manifest = '{"name": "odd", "version": "1.0.0", "n": ' + "1" * 5000 + ', "scripts": {"postinstall": "touch ran"}}'
    world.publish("odd", scripts={"postinstall": "touch ran"}, files={"package.json": manifest})
    result = world.safeinstall("npm", "install", "odd")
    assert (result.code, "unreadable-manifest" in result.rules, result.scripts) == (75, True, []), result
    assert world.npm("install", "odd").code == 0
    assert world.path("node_modules/odd/ran").exists()


# Offline


@pytest.mark.parametrize("filled_by", ["plain npm", "another project"])
def test_a_locked_install_keeps_its_grants_offline(world, good, filled_by):
    lock_project(world, {"good": entry_for(good)})
    if filled_by == "plain npm":
        cache(world, good)
    else:
        world.write("~/other/package.json", {"dependencies": {"good": "1"}})
        assert world.safeinstall("npm", "install", cwd="~/other").code == 0
    world.registry.requests.clear()
    result = world.safeinstall("npm", "ci", "--offline")
    assert (result.code, is_used(world), world.registry.requests) == (0, True, []), result
    assert "unproved-identity" not in result.rules


def test_offline_a_tarball_that_nothing_vouches_for_gets_no_grant(world, good):
    other = impostor(world)
    cache(world, other)
    lock_project(world, {"good": entry_for(good, integrity=other.integrity)})
    world.policy({"cooldown": 0, "packages": {"good": {"env": ["ACME_URL"]}}}, user=True)
    assert world.safeinstall("npm", "ci", "--offline", env=STRICT).code == 75
    result = assert_only_plain_npm_is_fooled(world, "ci", "--offline")
    assert (result.code, result.rules) == (0, {"unproved-identity", "withheld-variable"}), result


# Generated entries

NAMES = ("alpha", "beta", "@scope/gamma")


def made_up_entry(rng, releases):
    """An entry whose fields each tell of any of the releases, in any spelling that npm may take."""
    claimed, addressed, hashed, aliased = (rng.choice(releases) for _ in range(4))
    base, _, path = addressed.url.partition(f"/{addressed.name}/")
    path = f"{addressed.name}/{path}"
    decoy = claimed.url.removeprefix(base)
    addresses = [
        None,
        addressed.url,
        f"{addressed.url}?{decoy}",
        f"{addressed.url}#{decoy}",
        f"{base}/{claimed.name.partition('/')[0]}/%2e%2e/{path}",
        f"{base}/x\\..\\{path}",
        addressed.url.replace("http:", "HTTP:").replace("/-/", "/-\t/"),
        f"npm:{aliased.name}@1.0.0",
    ]
    entry = {
        "name": rng.choice([None, claimed.name]),
        "version": rng.choice(["1.0.0", "9.9.9", "latest", f"npm:{aliased.name}@1", aliased.url]),
        "resolved": rng.choice(addresses),
        "integrity": rng.choice(
            [None, addressed.integrity, hashed.integrity, f"{claimed.integrity} {hashed.integrity}"]
        ),
    }
    return {key: value for key, value in entry.items() if value} | {"hasInstallScript": True, "optional": True}


@pytest.mark.every_npm
def test_over_generated_lockfile_entries_a_grant_goes_only_to_the_tarball_that_it_names(world):
    """Each release has a variable of its own, and its script leaves files that say who it is and what it got."""
    releases = []
    got = " ".join(f"${{VARIABLE_{number}:+got-{number}}}" for number in range(len(NAMES)))
    for number, name in enumerate(NAMES):
        releases.append(world.publish(name, scripts={"postinstall": f"touch is-{number} {got}"}))
        world.env[f"VARIABLE_{number}"] = "1"
    world.policy({"packages": {name: {"env": [f"VARIABLE_{number}"]} for number, name in enumerate(NAMES)}})
    assert world.npm("cache", "add", *(release.url for release in releases)).code == 0
    rng = random.Random(world.npm_major)
    entries = {f"entry-{number}": made_up_entry(rng, releases) for number in range(30)}
    lock_project(world, entries, field="optionalDependencies")

    result = world.safeinstall("npm", "install")
    doubted = {finding["location"] for finding in result.findings if finding["rule"] == "false-identity"}
    proved = [script for script in result.scripts if script["location"] not in doubted]
    assert len(proved) >= 8 and doubted, result
    for script in result.scripts:
        files = sorted(path.rpartition("/")[2] for path in script["changed"])
        if script in proved:
            number = NAMES.index(script["package"])
            assert files == [f"got-{number}", f"is-{number}"], entries[script["location"].rpartition("/")[2]]
        else:
            assert not any(file.startswith("got-") for file in files), script
