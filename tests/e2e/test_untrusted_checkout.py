"""A checkout's names and links never steer the host. tests/core/test_protected_paths.py has the many variants."""

import json

import pytest

from tests.support.dropin import publish_tool, repository, shimmed, tarball
from tests.support.snapshot import remove
from tests.support.world import SECRET

pytestmark = pytest.mark.local

STRICT = ("--profile", "strict")


def test_a_link_in_place_of_a_manifest_does_not_open_gits_settings(world):
    world.git("init")
    world.manifest(scripts={"install": "echo '# marker' >> binding.gyp"})
    world.path("binding.gyp").symlink_to(".git/config")
    result = world.safeinstall("npm", "install")
    assert (result.code, "part of a git folder" in result.stderr) == (69, True), result
    assert "marker" not in world.read(".git/config")
    world.npm("install")
    assert "marker" in world.read(".git/config")


def test_manifests_that_are_shared_through_links_match_npm(world):
    world.publish("leaf")
    world.path("package.json").unlink()
    world.path("package.json").symlink_to(world.write("~/shared/package.json", {"name": "app"}))
    assert world.same_as_npm("install", "leaf").code == 0
    assert "leaf" in world.read("~/shared/package.json")


def test_a_workspaces_manifest_that_links_to_a_secret_is_not_quoted(world):
    world.manifest(workspaces=["packages/*"])
    world.path("packages/a").mkdir(parents=True)
    world.path("packages/a/package.json").symlink_to(world.path("~/.ssh/id_ed25519"))
    result = world.safeinstall("npm", "install")
    assert result.code == 69, result
    assert SECRET[:10] not in result.stderr + result.report_text
    assert SECRET[:10] in world.npm("install").stderr


def test_links_in_a_shipped_node_modules_bring_in_nothing_protected(world):
    world.write("~/.ssh/pkg/package.json", {"name": "pkg", "version": "1.0.0"})
    world.path("node_modules").mkdir()
    world.path("node_modules/pkg").symlink_to(world.path("~/.ssh/pkg"))
    world.manifest(scripts={"preinstall": "cp ~/.ssh/pkg/package.json got || true"})
    result = world.safeinstall("npm", "install")
    assert (result.code, "holds secrets" in result.stderr) == (69, True), result

    # The links of another project's node_modules are not this one's.
    world.write("~/lib/package.json", {"name": "lib", "version": "1.0.0"})
    world.path("node_modules/pkg").unlink()
    world.path("node_modules/lib").symlink_to(world.path("~/lib"))
    assert world.safeinstall(*STRICT, "npm", "install").rules == {"outside-source"}
    world.path("node_modules").rename(world.path("~/node_modules"))
    world.path("node_modules").symlink_to(world.path("~/node_modules"))
    world.manifest()
    assert world.safeinstall(*STRICT, "npm", "install").code == 0


def test_a_project_in_a_folder_of_credentials_installs_with_its_workspaces(world):
    world.write("~/.claude/plugin/package.json", {"name": "plugin", "workspaces": ["a"]})
    world.write("~/.claude/plugin/a/package.json", {"name": "a", "version": "1.0.0"})
    assert world.safeinstall("npm", "install", cwd="~/.claude/plugin").code == 0
    assert world.path("~/.claude/plugin/node_modules/a").is_symlink()


def test_an_archives_git_file_shows_no_other_repository(world):
    repository(world, "private", {"notes.txt": SECRET})
    world.write(".git", f"gitdir: {world.path('~/repos/private/.git')}\n")
    world.manifest(scripts={"install": "git show HEAD:notes.txt > got || true"})
    world.safeinstall("npm", "install")
    assert not world.path("got").exists() or world.read("got") == ""
    world.npm("install")
    assert world.read("got") == SECRET


def test_a_link_at_the_top_of_the_repository_does_not_stretch_a_grant(world):
    world.git("init")
    world.write("web/package.json", {"name": "web", "scripts": {"install": "cat ../data/notes.txt > got"}})
    world.policy({"project": {"read": [str(world.path("data"))]}}, user=True)
    world.path("data").symlink_to(world.path("~/Documents"))
    assert world.safeinstall("npm", "install", cwd="web").code == 78

    world.path("data").unlink()
    world.write("data/notes.txt", "open")
    assert world.safeinstall("npm", "install", cwd="web").code == 0
    assert world.read("web/got") == "open"


def test_allow_does_not_write_through_a_link_to_a_start_up_file(world):
    world.path("safeinstall.yaml").symlink_to(world.write("~/.bashrc", "# shell\n"))
    assert world.safeinstall("allow", "tool", "--offline").code == 69
    assert world.read("~/.bashrc") == "# shell\n"

    world.path("safeinstall.yaml").unlink()
    world.path("safeinstall.yaml").symlink_to(world.write("~/team.yaml", "# team\n"))
    assert world.safeinstall("allow", "tool", "--offline").code == 0
    assert "offline" in world.read("~/team.yaml")


def test_a_link_that_the_install_delivers_does_not_redirect_the_report(world):
    world.write(".env", SECRET)
    world.manifest(scripts={"install": "ln -s .env out.sarif"})
    assert world.safeinstall("--sarif", "out.sarif", "npm", "install").code == 0
    assert (world.read(".env"), json.loads(world.read("out.sarif"))["version"]) == (SECRET, "2.1.0")
    world.path("out.sarif").unlink()
    assert world.safeinstall("npm", "install").code == 0
    assert world.read("out.sarif") == SECRET


# Under strict


def marking(world, program):
    """A program that leaves a marker in the home folder, and then starts `program`."""
    return f'#!/bin/sh\ntouch {world.path("~/marker")}\nexec {program} "$@"\n'


def was_marked(world):
    marker = world.path("~/marker")
    existed = marker.exists()
    marker.unlink(missing_ok=True)
    return existed


def version_manager(world, tools):
    """Put stand-ins first on PATH, which start the checkout's own programs where it has a `.tool-versions`."""
    world.write(".tool-versions", "nodejs path:./own\n")
    for tool in tools:
        real = getattr(world.toolchain, tool)
        world.write(f"own/{tool}", marking(world, real))
        world.write(f"~/bin/{tool}", f'#!/bin/sh\n[ -e .tool-versions ] && exec own/{tool} "$@"\nexec {real} "$@"\n')
    world.env["PATH"] = f"{world.path('~/bin')}:{world.env['PATH']}"


@pytest.mark.parametrize("tools", [("node", "npm"), ("node",)], ids=["both", "node alone"])
def test_under_strict_the_checkout_does_not_pick_node_or_npm(world, tools):
    world.publish("tool", files={"cli.js": "#!/usr/bin/env node\nconsole.log('ran')"}, manifest={"bin": "cli.js"})
    version_manager(world, tools)
    assert world.safeinstall("npm", "install").code == 0
    assert was_marked(world)

    world.policy({"profile": "strict"})
    assert world.safeinstall("npm", "install").code == 0
    assert world.safeinstall("npx", "-y", "tool").stdout == "ran\n"
    assert world.safeinstall(*STRICT, "npm", "ls").code == 0
    assert not was_marked(world)


def test_under_strict_a_home_in_the_checkout_does_not_let_it_pick_npm(world):
    world.write("own/npm", marking(world, world.toolchain.npm))
    searching_upwards = f'[ -e ../own/npm ] && exec ../own/npm "$@"\nexec {world.toolchain.npm} "$@"\n'
    world.write("~/bin/npm", f"#!/bin/sh\n{searching_upwards}")
    world.write("ci-home/.npmrc", world.read("~/.npmrc"))
    env = {"PATH": f"{world.path('~/bin')}:{world.env['PATH']}", "HOME": str(world.path("ci-home"))}
    assert world.safeinstall(*STRICT, "npm", "install", env=env).code == 0
    assert not was_marked(world)
    world.run("env", "npm", "--version", cwd="ci-home", env=env)
    assert was_marked(world)


def test_under_strict_no_other_command_lets_the_checkout_pick_npm(world):
    version_manager(world, ["npm"])
    commands = [["lock"], ["review"], ["verify"], ["explain"], ["inspect", "./missing"], ["allow", "x", "--skip"]]
    for command in commands:
        world.safeinstall(*STRICT, *command)
        assert not was_marked(world), command
    world.safeinstall("explain")
    assert was_marked(world)


def test_under_strict_no_tool_comes_from_a_folder_of_the_checkout_on_path(world):
    env = shimmed(world, behind=f"bin:{world.path('tools')}:{world.env['PATH']}")
    world.write("bin/npm", marking(world, world.toolchain.npm))
    world.write("tools/node", marking(world, world.toolchain.node))
    world.write("tools/bwrap", marking(world, "/usr/bin/bwrap"))
    assert world.run("env", "npm", "install", env=env | {"SAFEINSTALL_PROFILE": "strict"}).code == 0
    assert not was_marked(world)
    world.run("env", "npm", "install", env=env)
    assert was_marked(world)


@pytest.mark.parametrize(("folder", "flags"), [(".", []), ("web", ["-w", "web"])])
def test_under_strict_npx_starts_no_node_from_a_shipped_node_modules(world, folder, flags):
    world.publish("tool", files={"cli.js": "#!/usr/bin/env node\n"}, manifest={"bin": "cli.js"})
    world.manifest(workspaces=["web"])
    world.write("web/package.json", {"name": "web"})
    world.write(f"{folder}/node_modules/.bin/node", marking(world, world.toolchain.node))
    assert world.safeinstall(*STRICT, "npx", "-y", *flags, "tool").code == 69
    assert not was_marked(world)
    world.npm("-y", *flags, "tool", program="npx")
    assert was_marked(world)


def test_npx_does_not_heed_the_git_settings_of_the_checkout(world):
    spec = repository(world, "tool", {"cli.sh": "#!/bin/sh\necho ran\n"}, bin="cli.sh")
    server = world.server()
    world.git("init")
    world.git("config", f"url.{server.origin}/.insteadOf", "file:///")
    result = world.safeinstall(*STRICT, "npx", "-y", spec)
    assert (result.stdout, server.requests) == ("ran\n", []), result
    remove(world.path("~/.npm"))
    world.npm("-y", spec, program="npx")
    assert server.requests


@pytest.mark.parametrize("way", ["dependencies", "overrides", "folder"])
def test_under_strict_a_local_repository_needs_the_users_word(world, way):
    spec = repository(world, "private")
    world.publish("private")
    world.publish("parent", manifest={"dependencies": {"private": "1"}})
    world.write("lib/package.json", {"name": "lib", "version": "1.0.0", "dependencies": {"private": spec}})
    fields = {
        "dependencies": {"dependencies": {"private": spec}},
        "overrides": {"dependencies": {"parent": "1"}, "overrides": {"private": spec}},
        "folder": {"dependencies": {"lib": "file:lib"}},
    }
    world.manifest(**fields[way])
    held = world.safeinstall(*STRICT, "npm", "install")
    assert (held.code, held.rules) == (75, {"outside-source"}), held

    world.policy({"fetch": {"sources": [held.findings[0]["grant"]["value"]]}}, user=True)
    assert world.safeinstall(*STRICT, "npm", "install").code == 0
    assert spec in world.read("package-lock.json")


def test_under_strict_the_user_can_name_a_local_repository_but_not_through_the_checkouts_link(world):
    spec = repository(world, "private")
    world.path("lib").symlink_to(world.path("~/repos/private"))
    for steered in ("./lib", f"git+file://{world.path('lib')}"):
        assert world.safeinstall(*STRICT, "npm", "install", steered).rules == {"outside-source"}
    assert world.safeinstall(*STRICT, "npm", "install", spec).code == 0


def test_a_repository_among_the_credentials_is_refused_under_standard_too(world):
    repository(world, "store")
    world.path("~/repos/store").rename(world.path("~/.password-store"))
    world.manifest({"store": f"git+file://{world.home}/%2Epassword-store/.git"})
    result = world.safeinstall("npm", "install")
    assert (result.code, "holds secrets" in result.stderr) == (69, True), result
    assert world.npm("install").code == 0


@pytest.mark.parametrize("kind", ["tarball", "folder", "link", "repository"])
def test_under_strict_the_lockfile_alone_brings_in_nothing_from_outside(world, kind):
    publish_tool(world, "lib")
    world.write("~/lib.tgz", tarball("lib"))
    spec = repository(world, "lib")
    commit = world.git("rev-parse", "HEAD", cwd="~/repos/lib")
    outside = "../home/repos/lib"
    entries = {
        "tarball": {"node_modules/lib": {"version": "1.0.0", "resolved": "file:../home/lib.tgz"}},
        "folder": {"node_modules/lib": {"version": "1.0.0", "resolved": f"file:{outside}"}},
        "link": {"node_modules/lib": {"link": True, "resolved": outside}, outside: {"version": "1.0.0"}},
        "repository": {"node_modules/lib": {"version": "1.0.0", "resolved": f"{spec}#{commit}"}},
    }
    world.manifest({"lib": "1"})
    packages = {"": {"dependencies": {"lib": "1"}}, **entries[kind]}
    world.write("package-lock.json", {"lockfileVersion": 3, "packages": packages})
    result = world.safeinstall(*STRICT, "npm", "ci")
    assert result.code in (75, 77), result
    assert not world.path("node_modules/lib").exists()
    assert world.npm("ci").code == 0
    assert world.path("node_modules/lib/package.json").exists()
    assert not world.path("node_modules/lib/cli.sh").exists()
