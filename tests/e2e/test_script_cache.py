"""The script cache: when a script need not run again, and when it must."""

import os
import shutil

import pytest

from tests.support.tools import toolchain

# Each run leaves another mark, which tells a restored result from a fresh one.
MARK = "head -c 16 /dev/urandom > mark"
CACHE = "~/.cache/safeinstall/scripts"


def publish(world, name, command="true", version="1.0.0", **options):
    return world.publish(name, version, scripts={"postinstall": f"{command}; {MARK}"}, **options)


def hits(world, *args, code=0, **options):
    result = world.safeinstall(*(args or ["npm", "ci"]), **options)
    assert result.code == code, result
    assert result.scripts, result
    return {script["package"] for script in result.scripts if script["cached"]}


def entries(world):
    return {(entry / "label").read_text().partition("@")[0]: entry for entry in world.path(CACHE).iterdir()}


@pytest.mark.docker
def test_a_hit_restores_exactly_what_the_script_made_and_printed(world):
    build = (
        "mkdir -p out/empty; echo a > out/a; chmod 750 out/a; chmod 555 out; ln -s out/a link; rm -r old;"
        "echo b >> index.js; rm swap; mkdir swap; echo hello"
    )
    world.publish(
        "builder", scripts={"preinstall": build, "postinstall": MARK}, files={"old/deep/file": "", "swap": ""}
    )
    assert hits(world, "npm", "install", "builder") == set()
    made = world.snapshot()

    result = world.safeinstall("npm", "ci", "--foreground-scripts")

    assert [script["cached"] for script in result.scripts] == [True, True], result
    assert world.snapshot() == made
    assert "says] hello" in result.stdout
    assert any(event["op"] == "symlink" for event in result.events("builder"))


@pytest.mark.local
def test_a_hit_is_judged_under_todays_lock_and_any_other_grant_or_denial_is_a_miss(world):
    publish(world, "caller", "getent hosts telemetry.example")
    world.policy({"packages": {"caller": {"offline": True}}})
    hits(world, "npm", "install", "caller")
    assert hits(world) == {"caller"}

    world.write("safeinstall.lock", {"version": 2, "packages": {}})
    assert hits(world, code=75) == {"caller"}
    world.path("safeinstall.lock").unlink()

    world.policy({})
    assert hits(world, code=75) == set()
    world.policy({"packages": {"caller": {"offline": True}}, "deny": {"exec": ["other"]}})
    assert hits(world) == set()


@pytest.mark.local
def test_a_script_runs_again_when_something_that_it_looked_at_changes(world):
    world.publish("data")
    world.publish("later")
    commands = {
        "steady": "true",
        "republished": "true",
        "reads-package": "cat ../data/index.js",
        "misses-package": "test -e ../later/index.js",
        "lists-packages": "ls ..",
        "reads-manifest": "cat ../../package.json",
        "misses-project-file": "test -e ../../settings.json",
        "reads-command": "echo $npm_command",
        "reads-unset-variable": "sh ./look.sh",
    }
    for name, command in commands.items():
        publish(world, name, command, files={"look.sh": "echo $npm_config_prefer_offline"})
    world.manifest(dict.fromkeys(["data", *commands], "*"))
    hits(world, "npm", "install")
    assert hits(world) == commands.keys() - {"reads-command"}

    world.publish("data", "1.0.1")
    publish(world, "republished", files={"other": ""})
    world.write("settings.json", "{}")
    world.manifest(dict.fromkeys(["data", "later", *commands], "*"))
    world.path("package-lock.json").unlink()
    shutil.rmtree(world.path("node_modules"))
    assert world.npm("install", "--package-lock-only").code == 0

    assert hits(world, "npm", "install", "--prefer-offline") == {"steady"}


@pytest.mark.bubblewrap  # The tests have no image for a second Node.
def test_a_script_runs_again_with_another_environment_path_node_or_toolchain(world):
    headers = world.write("~/headers/include/node/node_api.h", "one")
    world.npmrc({"nodedir": headers.parents[2]})
    publish(world, "builder", "cat $npm_config_nodedir/include/node/node_api.h")
    hits(world, "npm", "install", "builder")
    assert hits(world) == {"builder"}

    headers.write_text("two")
    assert hits(world) == set()
    assert hits(world, env={"npm_config_build_from_source": "true"}) == set()
    world.path("~/bin").mkdir()
    world.path("~/bin/node").symlink_to(toolchain(12).node)
    assert hits(world, env={"PATH": f"{world.path('~/bin')}:{world.env['PATH']}"}) == set()
    shutil.copytree(world.project, world.root / "elsewhere")
    assert hits(world, cwd=world.root / "elsewhere") == set()
    assert hits(world) == {"builder"}


@pytest.mark.bubblewrap
def test_a_fresh_job_on_the_same_runner_image_is_a_hit(world):
    """Each job unpacks Node and rewrites the files of dpkg and the loader, so all of those get new times."""
    node = world.root / "toolcache/bin/node"
    header = world.root / "toolcache/include/node/node_api.h"
    rewritten = [path for path in ("/etc/ld.so.cache", "/var/lib/dpkg/status") if os.path.exists(path)]

    def job(*args, header_text="one"):
        shutil.rmtree(node.parents[1], ignore_errors=True)
        world.write(header, header_text)
        node.parent.mkdir()
        shutil.copy(world.toolchain.node, node)
        runner = ["bwrap", "--dev-bind", "/", "/"]
        for path in rewritten:
            runner += ["--ro-bind", shutil.copy(path, world.tmp), path]
        return hits(world, *args, env={"PATH": f"{node.parent}:{world.env['PATH']}"}, wrapper=runner)

    publish(world, "builder", "node -p 1 && cat $npm_config_nodedir/include/node/node_api.h")
    assert job("npm", "install", "builder") == set()
    assert job() == {"builder"}
    assert job(header_text="two") == set()


@pytest.mark.bubblewrap
def test_a_systems_listing_and_links_count_but_nothing_that_is_hidden_is_read(world):
    share = world.root / "share"
    for name in ("listed/one", "one", "two"):
        world.write(share / name, "same")
    (share / "chosen").symlink_to("one")
    publish(world, "lists", "ls /usr/local/share/listed")
    publish(world, "follows", "cat /usr/local/share/chosen")
    publish(world, "pries", "ls /usr/src")
    hidden = world.write(world.root / "src/name-of-a-private-project", "").parent
    system = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", share, "/usr/local/share", "--ro-bind", hidden, "/usr/src"]
    world.policy({"packages": {"pries": {"ignore": ["/usr/src"]}}})
    hits(world, "npm", "install", "lists", "follows", "pries", wrapper=system)
    assert hits(world, wrapper=system) == {"lists", "follows", "pries"}
    assert "private-project" not in (entries(world)["pries"] / "entry").read_text()

    world.write(share / "listed/two", "")
    (share / "chosen").unlink()
    (share / "chosen").symlink_to("two")
    assert hits(world, wrapper=system) == {"pries"}


@pytest.mark.local
def test_a_script_runs_again_when_an_earlier_one_left_something_else(world):
    world.publish("chain", scripts={"preinstall": MARK, "postinstall": "cp mark copy"})
    hits(world, "npm", "install", "chain")
    first = next(entry for entry in world.path(CACHE).iterdir() if "preinstall" in (entry / "label").read_text())
    shutil.rmtree(first)

    assert hits(world) == set()
    assert world.path("node_modules/chain/copy").read_bytes() == world.path("node_modules/chain/mark").read_bytes()


@pytest.mark.local
def test_what_is_never_cached(world):
    server = world.server()
    url = server.serve("/file", "content")
    world.write("settings.json", "{}")
    publish(world, "steady")
    publish(world, "fetches", f"node -e 'fetch(\"{url}\")'")
    publish(world, "reads", "cat ../../settings.json")
    publish(world, "writes", "mkdir -p ~/.cache/writes; touch ~/.cache/writes/file")
    world.publish("fails", scripts={"postinstall": "exit 1"})
    grants = {"fetches": {"hosts": [f"127.0.0.1:{server.port}"]}, "reads": {"read": ["settings.json"]}}
    world.policy({"packages": grants | {"writes": {"write": ["~/.cache/writes"]}}})
    names = dict.fromkeys(["steady", "fetches", "reads", "writes"], "*")
    world.manifest(names, optionalDependencies={"fails": "*"}, scripts={"postinstall": "true"})
    hits(world, "npm", "install")

    assert entries(world).keys() == hits(world) == {"steady"}
    assert server.paths == ["/file", "/file"]
    assert hits(world, "npm", "rebuild", "steady") == set()
    world.manifest({"steady": "*"})
    shutil.rmtree(world.path("node_modules"))
    assert hits(world, "--no-cache", "npm", "install") == set()


@pytest.mark.local
def test_a_damaged_or_planted_entry_is_a_miss(world):
    names = ["whole", "file", "seal", "trace", "pipe", "link", "folder", "swapped"]
    for name in names:
        publish(world, name)
    hits(world, "npm", "install", *names)
    entry = entries(world)
    next(path for path in entry["file"].iterdir() if len(path.name) == 64).write_text("poison")
    (entry["seal"] / "entry").write_text((entry["seal"] / "entry").read_text().replace('"mark"', '"dark"'))
    (entry["trace"] / "trace.jsonl").write_text("")
    for name in ("entry", "label"):
        (entry["pipe"] / name).unlink()
        os.mkfifo(entry["pipe"] / name)
    for moved in (entry["link"] / "trace.jsonl", entry["folder"]):
        moved.symlink_to(moved.rename(world.tmp / moved.name))
    shutil.copytree(entry["whole"], entry["swapped"], dirs_exist_ok=True)

    assert world.safeinstall("cache").code == 0
    assert hits(world) == {"whole"}
    assert entries(world).keys() == set(names), "each is replaced"
    assert hits(world, env={"SAFEINSTALL_KEY": "another" * 8}) == set()


@pytest.mark.local
def test_the_cache_is_bounded_and_can_be_shown_and_cleared(world):
    sizes = {"first": 600_000, "second": 600_000, "huge": 2_000_000}
    world.policy({"cache_size": "1MB"}, user=True)
    for name, size in sizes.items():
        publish(world, name, f"head -c {size} /dev/zero > big")
        hits(world, "npm", "install", name)

    assert entries(world).keys() == {"second"}
    assert "second@1.0.0 postinstall" in world.safeinstall("cache").stdout
    assert world.safeinstall("cache", "clear").code == 0
    assert "0 scripts" in world.safeinstall("cache", "show").stdout
