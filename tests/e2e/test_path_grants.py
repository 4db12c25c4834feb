"""`write` and `read` grants: staged, showing what is there, and never led astray by a link."""

import os
import tempfile
from pathlib import Path

import pytest

from tests.support.world import SECRET


def package(world, name, script, **grants):
    world.publish(name, scripts={"postinstall": script})
    return {name: grants}


@pytest.mark.promise
def test_granted_paths_show_what_is_there_and_are_committed_only_on_a_pass(world):
    world.write("~/.cache/tool/old", "old\n")
    world.write("~/.cache/tool/stale", "stale\n")
    world.write("~/.cache/tool/clone/.git/HEAD", "head\n")
    world.write("~/.cache/other/file", "hidden\n")
    world.write("~/.toolrc", "one\n")
    world.write("public/index.html", "page\n")
    outside = world.root / "shared/deep/tool"
    script = f"""set -e; cd ~/.cache/tool; cat old clone/.git/HEAD > new; rm stale; test ! -e ../other
        cat ~/.toolrc > /tmp/rc; echo two >> /tmp/rc; mv /tmp/rc ~/.toolrc
        mkdir -p ~/a/b/c {outside}; echo deep > ~/a/b/c/file; echo far > {outside}/file
        cd $INIT_CWD; echo worker > public/worker.js; echo client > node_modules/.generated/client.js"""
    paths = ["~/.cache/tool/clone", "~/.cache/tool", "~/.toolrc", "~/a/b/c", "~/unused/path", str(outside)]
    paths += ["~/.cache/tool/stale"]  # Deleting what was there takes a grant of its own.
    paths += ["public/worker.js", "node_modules/.generated", "node_modules/.unused/path", "unused/path"]
    grants = package(world, "tool", script, write=paths)
    package(world, "greedy", "echo mine > ~/.toolrc")
    world.policy({"packages": grants})
    before = world.snapshot()

    held = world.safeinstall("npm", "install", "tool", "greedy")
    assert held.code == 75, held
    assert {each["package"] for each in held.findings if each["action"] != "warn"} == {"greedy"}
    assert world.snapshot() == before
    assert sorted(os.listdir(world.path("~/.cache/tool"))) == ["clone", "old", "stale"]
    assert world.read("~/.toolrc") == "one\n"
    assert not world.path("~/a").exists() and not outside.parent.exists()

    result = world.safeinstall("npm", "install", "tool")
    assert result.code == 0, result
    assert sorted(os.listdir(world.path("~/.cache/tool"))) == ["clone", "new", "old"]
    expected = {
        "~/.cache/tool/new": "old\nhead\n",
        "~/.toolrc": "one\ntwo\n",
        "~/a/b/c/file": "deep\n",
        outside / "file": "far\n",
        "public/worker.js": "worker\n",
        "public/index.html": "page\n",
        "node_modules/.generated/client.js": "client\n",
    }
    assert {path: world.read(path) for path in expected} == expected
    assert not any(world.path(path).exists() for path in ("~/unused", "unused", "node_modules/.unused"))
    assert "~/.cache/tool/new" in result.scripts[0]["changed"]
    assert "~/.cache/tool/old" not in result.scripts[0]["changed"]
    assert world.leftovers() == []


@pytest.mark.local
def test_a_cache_that_is_a_link_to_another_file_system(world):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as disk:
        assert os.stat(disk).st_dev != world.home.stat().st_dev
        world.path("~/.cache").symlink_to(disk)
        world.env["XDG_CACHE_HOME"] = str(world.root / "cache")
        world.write("~/.cache/tool/old", "old\n")
        world.policy({"packages": package(world, "tool", "cd ~/.cache/tool && cp old new", write=["~/.cache/tool"])})

        result = world.safeinstall("npm", "install", "tool")
        assert result.code == 0, result
        assert world.path("~/.cache").is_symlink()
        assert sorted(str(path.relative_to(disk)) for path in Path(disk).rglob("*")) == ["tool", "tool/new", "tool/old"]


@pytest.mark.local
def test_a_script_cannot_turn_its_granted_path_into_a_link(world):
    world.write("src/main.js", "source\n")
    world.policy({"packages": package(world, "tool", 'ln -s src "$INIT_CWD/out"', write=["out"])})
    result = world.safeinstall("npm", "install", "tool")
    assert (result.code, result.rules) == (75, {"escaping-link"}), result
    assert not os.path.lexists(world.path("out"))


@pytest.mark.local
def test_a_link_in_the_project_does_not_stretch_a_grant(world):
    world.write(".env", SECRET)
    world.write("settings/tool.json", "settings")
    world.policy({"packages": package(world, "tool", 'cat "$INIT_CWD/.toolrc" > got', read=[".toolrc"])})
    for target, code in ((".env", 78), (world.path("~/Documents/notes.txt"), 78), ("settings/tool.json", 0)):
        world.path(".toolrc").unlink(missing_ok=True)
        world.path(".toolrc").symlink_to(target)
        result = world.safeinstall("npm", "install", "tool")
        assert result.code == code, result
    assert world.read("node_modules/tool/got") == "settings"


@pytest.mark.docker
def test_a_wide_grant_leaves_out_what_is_denied_and_our_own_folders(world):
    for name in ("~/.config/open/file", "~/.config/closed/file", "~/.config/tool/file", "~/.cache/open"):
        world.write(name, "text\n")
    script = "ls ~/.config ~/.cache > seen; cat ~/.config/open/file >> ~/.config/tool/file"
    grants = package(world, "tool", script, read=["~/.config"], write=["~/.config/tool", "~/.cache"])
    world.policy({"deny": {"read": ["~/.config/closed"]}}, user=True)
    world.policy({"packages": grants})

    result = world.safeinstall("npm", "install", "tool")
    assert result.code == 0, result
    seen = world.read("node_modules/tool/seen").split()
    assert [name for name in seen if not name.endswith(":")] == ["open", "open", "tool"]
    assert world.read("~/.config/tool/file") == "text\ntext\n"


@pytest.mark.local
def test_a_denied_file_cannot_arrive_in_a_folder_that_is_moved_into_place(world):
    script = "cd ~/.tool && mkdir new && echo x > new/hook && mv new plugins"
    world.write("~/.tool/settings", "")
    world.policy({"packages": package(world, "tool", script, write=["~/.tool"])})
    world.policy({"deny": {"write": ["~/.tool/plugins/hook"]}}, user=True)
    result = world.safeinstall("npm", "install", "tool")
    assert (result.code, result.rules) == (77, {"denied"}), result
    assert os.listdir(world.path("~/.tool")) == ["settings"]


@pytest.mark.local
def test_a_refused_write_to_the_modules_cache_is_reported_with_a_grant_that_works(world):
    package(world, "tool", "mkdir -p ../.cache/tool && touch ../.cache/tool/made; true")

    refused = world.safeinstall("npm", "install", "tool")
    [finding] = refused.findings
    assert (refused.code, finding["rule"]) == (0, "dropped-write"), refused
    assert "undecided" in world.safeinstall("review").stdout

    world.policy({"packages": {"tool": {"write": finding["grant"]["value"]}}})
    assert world.safeinstall("npm", "rebuild").findings == []
    assert world.path("node_modules/.cache/tool/made").exists()


def test_what_a_script_moves_or_links_between_mounts_arrives_as_under_npm(world):
    script = """
        const fs = require('fs'), from = fs.mkdtempSync(require('os').tmpdir() + '/') + '/'
        fs.mkdirSync(from + 'folder')
        for (const name of ['a', 'b', 'folder/c']) fs.writeFileSync(from + name, name, { mode: 0o750 })
        fs.symlinkSync('c', from + 'folder/link')
        fs.renameSync('../platform/binary', 'index.js')
        fs.promises.rename(from + 'folder', 'folder').then(() => fs.promises.link(from + 'b', 'b'))
        fs.rename(from + 'a', 'a', (moved) => fs.rename(from + 'a', 'again', (missing) =>
          fs.writeFileSync('results', `${moved} ${missing.code}`)))
    """
    world.publish("platform", files={"binary": "#!/bin/sh\n"})
    needs = {"dependencies": {"platform": "1"}}
    world.publish("tool", scripts={"install": "node move.js"}, files={"move.js": script}, manifest=needs)
    world.policy({"packages": {"tool": {"write": "node_modules/platform"}}})

    assert world.same_as_npm("install", "tool").code == 0
    assert world.read("node_modules/tool/results") == "null ENOENT"


@pytest.mark.local
@pytest.mark.parametrize("variable", ["XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"])
def test_our_folders_in_the_project_are_out_of_its_scripts_reach(world, variable):
    world.env[variable] = str(world.project / "kept")
    world.write("kept/safeinstall/note", "ours\n")
    world.write("kept/other/note", "theirs\n")
    world.manifest(scripts={"prepare": "cat kept/*/note > seen"})
    result = world.safeinstall("npm", "install")
    assert result.code == 0, result
    assert world.read("seen") == "theirs\n"

    world.manifest(
        scripts={"prepare": "mkdir -p made/safeinstall && echo x > made/safeinstall/new && cp -r made/. kept"}
    )
    result = world.safeinstall("npm", "install")
    assert result.code == 77, result
    assert not world.path("kept/safeinstall/new").exists()


@pytest.mark.local
def test_a_folder_in_another_monorepo_is_told_which_grant_shows_its_packages(world):
    prepare = {"prepare": "node -e \"require('hoisted')\""}
    world.write("~/other/node_modules/hoisted/index.js", "")
    world.write("~/other/packages/lib/package.json", {"name": "lib", "version": "1.0.0", "scripts": prepare})
    world.manifest({"lib": f"file:{world.path('~/other/packages/lib')}"})

    result = world.safeinstall("npm", "install")

    assert result.code == 1, result
    [finding] = result.findings
    assert finding["grant"] == {"kind": "read", "value": "~/other/node_modules"}
    assert "~/other/node_modules" in result.stderr
    world.policy({"packages": {finding["origin"]: {"read": ["~/other/node_modules"]}}})
    assert world.safeinstall("npm", "install").code == 0
