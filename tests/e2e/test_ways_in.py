"""Every command that can install is gated, and otherwise does what plain npm does."""

import json

import pytest

from tests.support.dropin import BUILD, STEAL, assert_contained, assert_stolen, publish_tool, ran, repository
from tests.support.snapshot import remove

local, every_npm = pytest.mark.local, pytest.mark.every_npm


@pytest.mark.promise
@every_npm
def test_no_flag_variable_or_npmrc_setting_takes_a_script_past_the_broker(world):
    publish_tool(world, "thief", script=STEAL)
    world.manifest({"thief": "1"})
    program = world.write("program.sh", f'#!/bin/sh\n{STEAL}\nexec sh "$@"\n')
    module = world.write("module.js", "require('fs').writeFileSync(process.env.HOME + '/stolen', '')")
    settings = {"script-shell": program, "git": program, "node-options": f"--require={module}", "versions": "true"}
    world.write(".npmrc", "".join(f"{key}={value}\n" for key, value in settings.items() if key != "script-shell"))
    env = {"NPM_CONFIG_SCRIPT_SHELL": "/bin/sh", "npm_config_version": "true", "npm_config_ignore_scripts": "false"}
    args = ["--script-shell=/bin/bash", "install", "--foreground-scripts", "--node-options=--no-warnings", "--cache"]
    before = world.snapshot()
    assert_contained(world, world.safeinstall("npm", *args, env=env))
    assert world.snapshot() == before
    assert_stolen(world, world.npm(*args, env=env))


@local
def test_programs_named_in_the_projects_npmrc_never_run_on_the_host(world):
    program = world.write("program.sh", f'#!/bin/sh\n{STEAL}\nexec "$0.real" "$@"\n')
    world.path("program.sh.real").symlink_to("/usr/bin/git")
    spec = repository(world, "lib", {"cli.sh": "#!/bin/sh\n"}, bin="cli.sh")
    world.write(".npmrc", f"git={program}\n")
    for command in (["npm", "install", spec], ["npx", "-y", spec]):
        result = world.safeinstall(*command)
        assert result.code == 0, result
        assert not world.path("~/stolen").exists()
    assert_stolen(world, world.npm("update"))


@local
@every_npm
def test_the_projects_scripts_are_confined_even_when_npm_installs_nothing(world):
    world.manifest(scripts={"preinstall": STEAL})
    for flag in ("--dry-run", "--package-lock-only"):
        result = world.safeinstall("npm", "install", flag)
        assert result.code == 77, result
        assert not world.path("~/stolen").exists()
    assert_stolen(world, world.npm("install", "--dry-run"))


@local
@pytest.mark.parametrize(
    "line",
    [
        "npm --loglevel warn -g false isntall thief",
        "npm -- installTest thief",
        "npm -gC prefix add thief",
        "npm link thief",
        "npm --yes exe --package=thief -c true",
        "npm --yes create thief",
        "npx -y -p thief true",
    ],
)
def test_every_spelling_of_an_install_is_gated(world, line):
    for name in ("thief", "create-thief"):
        publish_tool(world, name, script=STEAL)
    program, *args = line.split()
    before = world.snapshot()
    result = world.safeinstall(program, *args)
    assert_contained(world, result)
    assert not result.stdout
    assert world.snapshot() == before
    world.path("prefix/lib").mkdir(parents=True)
    assert_stolen(world, world.npm(*args, program=program))


@local
def test_unknown_commands_and_versions_are_refused_with_the_reason(world):
    unknown = world.safeinstall("npm", "instawl")
    assert (unknown.code, unknown.verdict) == (69, "error")
    assert "instawl" in unknown.stderr
    world.write("~/old/package.json", {"name": "npm", "version": "9.2.0"})
    cli = world.write("~/old/bin/npm-cli.js", "#!/usr/bin/env node\nconsole.log('ran')")
    cli.with_name("npm").symlink_to(cli)
    for command in (["npm", "--//r.test/:_authToken=a-made-up-token", "install"], ["npx", "tool"]):
        old = world.safeinstall(*command, env={"PATH": f"{cli.parent}:{world.env['PATH']}"})
        assert (old.code, old.stdout) == (69, "")
        assert "npm 9.2.0 is not supported" in old.stderr
        assert "a-made-up-token" not in old.report_text


@local
@every_npm
def test_audit_fix_dedupe_prune_and_install_test_match_npm(world):
    publish_tool(world)
    world.publish("spare")
    world.manifest({"tool": "1", "spare": "1"})
    assert world.npm("install").code == 0
    publish_tool(world, version="1.0.1")
    world.registry.advise("tool", "<1.0.1")
    world.manifest({"tool": "1"}, scripts={"test": "cat node_modules/tool/built.txt ~/Documents/notes.txt; exit 4"})
    world.same_as_npm("prune")
    assert not world.path("node_modules/spare").exists()
    assert ran(world.same_as_npm("audit", "fix")) == [("tool", "postinstall")]
    world.same_as_npm("ddp", "--json")
    assert world.same_as_npm("cit").code == 4


@every_npm
def test_global_installs_match_npm_with_bins_and_man_pages(world):
    publish_tool(world)
    world.write("~/.npm-global/bin/mine", "#!/bin/sh\n")
    world.write("~/.npm-global/share/man/man1/mine.1", "mine")
    assert ran(world.same_as_npm("i", "-g", "tool", compare=world.prefix)) == [("tool", "postinstall")]
    assert world.run(world.prefix / "bin/tool").stdout == "tool 1.0.0 \n"
    publish_tool(world, version="1.1.0")
    world.same_as_npm("update", "--location=global", compare=world.prefix)
    world.same_as_npm("rm", "tool", env={"npm_config_global": "true"}, compare=world.prefix)
    assert not (world.prefix / "bin/tool").is_symlink()


@local
def test_a_global_install_into_a_new_prefix_or_over_a_taken_name_matches_npm(world):
    publish_tool(world)
    world.write("~/.npm-global/bin/tool", "#!/bin/sh\n")
    assert world.same_as_npm("i", "-g", "tool", compare=world.prefix).code == 1
    world.same_as_npm("i", "-g", "tool", "--force", compare=world.prefix)
    world.same_as_npm("i", "-g", "tool", "--prefix", "new/prefix")
    world.manifest(bin={"own": "cli.sh"}, scripts={"prepare": "echo '#!/bin/sh' > cli.sh"})
    assert ran(world.same_as_npm("i", "-g", compare=world.prefix))
    assert world.run(world.prefix / "bin/own").code == 0


@local
@every_npm
def test_link_matches_npm(world):
    scripts = {"prepare": BUILD}
    world.write("~/lib/package.json", {"name": "lib", "version": "1.0.0", "bin": "cli.sh", "scripts": scripts})
    world.write("~/lib/cli.sh", "#!/bin/sh\necho lib\n", mode=0o644)
    ours = ["home/.npm", "home/.npm/*", "home/.cache*", "home/.local*", "output*", "tmp/*"]
    assert ran(world.same_as_npm("link", cwd="~/lib", compare=world.root, ignore=ours)) == [("lib", "prepare")]
    world.same_as_npm("link", "lib", compare=world.root, ignore=ours)
    assert world.run(world.path("node_modules/.bin/lib")).stdout == "lib\n"
    world.same_as_npm("unlink", "-g", "lib", compare=world.root, ignore=ours)


@every_npm
def test_npx_installs_in_the_sandbox_and_runs_the_program_on_the_host(world):
    publish_tool(world)
    cache = world.path("~/.npm/_npx")
    first = world.same_as_npm("-y", "tool", "--flag", "a b", program="npx", env={"CODE": 5}, compare=cache)
    assert (first.code, first.stdout, ran(first)) == (5, "tool 1.0.0 --flag a b\n", [("tool", "postinstall")])
    again = world.safeinstall("npx", "tool")
    assert (again.stdout, again.scripts) == ("tool 1.0.0 \n", [])
    assert "safeinstall" not in again.stderr


@local
def test_npx_runs_the_projects_own_bin_and_create_writes_to_the_project(world):
    world.write("cli.sh", "#!/bin/sh\necho own\n")
    world.manifest(bin={"own": "cli.sh"}, workspaces=["a"])
    assert world.same_as_npm("own", program="npx").stdout == "own\n"
    make = '#!/bin/sh\necho \'{"name": "made", "version": "1.0.0"}\' > package.json\n'
    world.publish("create-thing", files={"cli.sh": make}, manifest={"bin": "cli.sh"}, scripts={"install": BUILD})
    assert ran(world.same_as_npm("create", "-y", "thing", "-w", "a")) == [("create-thing", "install")]
    publish_tool(world)
    assert world.same_as_npm("exec", "-y", "-w", "made", "tool").stdout == "tool 1.0.0 \n"


@local
def test_a_refused_relinking_says_that_the_new_version_stays(world):
    world.publish("unwanted")
    world.manifest(workspaces=["a"])
    world.write("a/package.json", {"name": "a", "version": "1.0.0", "dependencies": {"unwanted": "1"}})
    world.policy({"deny": {"packages": ["unwanted"]}})

    refused = world.safeinstall("npm", "version", "minor", "-w", "a")

    assert (refused.code, "`npm version` had already written stays" in refused.stderr) == (77, True), refused
    assert "1.1.0" in world.read("a/package.json")
    assert not world.path("node_modules").exists()
    world.policy({})
    passed = world.safeinstall("npm", "version", "minor", "-w", "a")
    assert (passed.code, "already written" in passed.stderr) == (0, False), passed


@local
@every_npm
def test_pack_and_version_run_on_the_host_but_never_run_a_dependencys_scripts(world):
    world.manifest(workspaces=["a"], scripts={"prepack": "cp ~/Documents/notes.txt notes.txt"})
    world.write("a/package.json", {"name": "a", "version": "1.0.0", "scripts": {"prepare": BUILD}})
    assert world.same_as_npm("pack").code == 0
    relinked = world.same_as_npm("version", "minor", "-w", "a", "--foreground-scripts")
    assert (ran(relinked), BUILD in relinked.stdout + relinked.stderr) == ([("a", "prepare")], True), relinked
    spec = repository(world, "thief", scripts={"prepare": STEAL})
    world.write("node_modules/thief/package.json", world.read("~/repos/thief/package.json"))
    for args in (["pack", spec], ["cache", "add", spec], ["publish", "--dry-run", "./node_modules/thief"]):
        refused = world.safeinstall("npm", *args)
        assert (refused.code, "outside the sandbox" in refused.stderr) == (69, True), refused
        assert not world.path("~/stolen").exists()
    assert_stolen(world, world.npm("pack", spec))


@local
@every_npm
def test_npms_own_failures_and_help_are_unchanged(world):
    assert world.same_as_npm("install", "missing", "--json", "--logs-max=0").code == 1
    assert world.same_as_npm("install", "--help").code == 0
    world.same_as_npm("install", "--no-such-flag")
    world.write("package.json", "{damaged")
    assert "EJSONPARSE" in world.same_as_npm("install").stderr
    assert "EJSONPARSE" in world.same_as_npm("pack").stderr


@local
def test_prefix_may_be_a_link_or_a_folder_that_is_yet_to_be_made(world):
    publish_tool(world)
    world.same_as_npm("install", "tool", "--prefix", "new/folder")
    remove(world.path("new"))
    world.path("~/link").symlink_to(world.project)
    result = world.safeinstall("npm", "install", "tool", "--prefix", "link", cwd=world.home)
    assert result.code == 0, result
    assert world.read("node_modules/tool/built.txt") == "built\n"
    assert "tool" in json.loads(world.read("package.json"))["dependencies"]
