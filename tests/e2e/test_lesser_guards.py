"""The behaviour lock, `verify`, the script cache and the shim, against what used to get round each."""

import json
import os
import shutil

import pytest

from tests.support.dropin import STEAL, assert_contained, assert_stolen, publish_tool
from tests.support.snapshot import remove
from tests.support.world import SAFEINSTALL

pytestmark = pytest.mark.local

ASCII = {"LC_ALL": "POSIX", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0", "PYTHONIOENCODING": "ascii"}


def passes(world, *args, **options):
    result = world.safeinstall(*args, **options)
    assert result.code == 0, result
    return result


def rejection(world, **options):
    result = world.safeinstall("verify", **options)
    assert (result.code, result.rules) == (77, {"modified"}), result
    return result.stderr


def take_modules_from(world, other):
    remove(world.path("node_modules"))
    shutil.copytree(other / "node_modules", world.path("node_modules"), symlinks=True)


def test_the_lock_holds_a_builds_new_programs_and_a_new_hook_and_an_old_lock_warns_of_them(world):
    def release(version, more):
        configure = f"mkdir -p $INIT_CWD/.git/hooks; cd $INIT_CWD/.git/hooks; echo true > pre-commit; {more}"
        world.publish("tool", version, scripts={"postinstall": "sh configure"}, files={"configure": configure})
        world.manifest({"tool": version})

    world.git("init")
    world.policy({"packages": {"tool": {"write": [".git/hooks"]}}})
    release("1.0.0", "")
    passes(world, "lock")
    release("1.0.1", "perl -e 1; echo true > post-merge")

    held = world.safeinstall("npm", "install")
    assert (held.code, held.rules) == (75, {"new-behaviour"}), held
    assert "+ program perl, + write .git/hooks/post-merge" in held.stderr

    entry = {"commands": ["sh configure"], "programs": ["sh"], "writes": [".git/hooks"]}
    world.write("safeinstall.lock", {"version": 1, "packages": {"tool": {"postinstall": entry}}})
    assert passes(world, "npm", "install").rules == {"old-lock"}


def test_a_record_fits_a_copy_of_the_project_but_not_one_whose_script_had_another_source(world):
    world.publish("plain")
    world.manifest({"plain": "1"}, scripts={"postinstall": "npm run mend", "mend": "sh mend.sh"})
    world.write("mend.sh", "echo mended >> node_modules/plain/index.js")
    assert world.npm("install", "--package-lock-only", "--ignore-scripts").code == 0
    other = shutil.copytree(world.project, world.root / "other")
    passes(world, "npm", "ci", cwd=other)
    take_modules_from(world, other)
    world.write("README.md", "No script reads this.")
    passes(world, "verify")

    manifest = world.read("package.json")
    world.write("package.json", manifest.replace("sh mend.sh", "true"))
    assert "changed source package.json" in rejection(world)
    world.write("package.json", manifest.replace('"app"', '"mine"'))
    assert "another project, named 'app'" in rejection(world)
    world.write("package.json", manifest)
    world.write("mend.sh", "true")
    assert "changed source mend.sh" in rejection(world)

    passes(world, "npm", "install")  # Installing over it does not make it ours.
    assert "changed file node_modules/plain/index.js" in rejection(world)


def test_a_record_does_not_fit_a_lockfile_with_other_tarballs_or_other_local_sources(world):
    world.publish("plain")
    lookalike = world.server().publish("plain", scripts={"install": "echo other > index.js"})
    world.write("vendor/plain.tgz", lookalike.tarball)
    world.publish("extra", scripts={"install": "touch index.js package.json"})
    world.write("lib/package.json", {"name": "lib", "version": "1.0.0"})
    world.write("lib/index.js", "one")
    world.manifest({"plain": "1", "lib": "file:lib"})
    other = shutil.copytree(world.project, world.root / "other")
    passes(world, "npm", "install", "--install-links")
    passes(world, "npm", "install", "--install-links", "./vendor/plain.tgz", "extra", cwd=other)
    take_modules_from(world, other)

    said = rejection(world)
    assert "changed package node_modules/plain" in said
    assert "added package node_modules/extra" in said
    assert "lib" not in said
    world.write("lib/index.js", "two")
    assert "changed source lib/index.js" in rejection(world)


def test_verify_rejects_set_id_bits_special_files_and_what_hides_under_our_names(world):
    world.publish("plain", files={"lib/a.js": ""})
    world.publish("trusted", scripts={"install": "touch helper; chmod 4755 helper"})
    world.policy({"packages": {"trusted": {"trust": ["contents"]}}})
    passes(world, "npm", "install", "plain", "trusted")
    passes(world, "verify")

    modules = world.path("node_modules")
    for name, mode in {"plain/index.js": 0o4644, "plain/lib": 0o2755, ".safeinstall-record": 0o2644}.items():
        (modules / name).chmod(mode)
    os.mkfifo(modules / "plain/pipe")
    (modules / "plain/lib/.safeinstall-stage-0").mkdir()
    said = rejection(world).replace("node_modules/", "")
    for line in ("changed file plain/index.js", "changed folder plain/lib", "added file .safeinstall-record"):
        assert line in said
    assert "added file plain/pipe" in said
    assert "added folder plain/lib/.safeinstall-stage-0" in said

    planted = world.write("node_modules/.safeinstall-stage-0123456789ab/index.js", "")
    assert "added node_modules/.safeinstall-stage-0123456789ab" in rejection(world)
    assert planted.exists()


def test_a_cached_script_runs_again_when_a_grant_comes_to_lead_to_a_program(world):
    def install():
        remove(world.path("node_modules"))
        [script] = passes(world, "npm", "install", env={"PATH": f"{world.path('~/bin')}:{world.env['PATH']}"}).scripts
        return script["cached"], world.read("node_modules/tool/out").strip()

    world.write("~/bin/first", "#!/bin/sh\n")
    world.policy({"packages": {"tool": {"exec": ["first", "second"]}}})
    world.publish("tool", scripts={"install": "(second || echo missing) > out"})
    world.manifest({"tool": "1"})
    assert install() == (False, "missing")
    assert install() == (True, "missing")
    world.write("~/bin/second", "#!/bin/sh\necho found\n")
    assert install() == (False, "found")


@pytest.mark.parametrize("is_shared_folder", [False, True])
def test_a_program_under_npx_finds_the_shim_before_the_global_npm(world, is_shared_folder):
    passes(world, "shim", "install", "--dir", world.path("~/bin"))
    publish_tool(world, "thief", script=STEAL)
    world.write(world.prefix / "bin/scaffold", "#!/bin/sh\nnpm install thief\n")
    (world.prefix / "bin/npm").symlink_to(world.toolchain.npm.resolve())
    if is_shared_folder:
        world.write("~/bin/scaffold", "#!/bin/sh\necho not the one that npx chose\n")
    shimmed = {"PATH": f"{world.path('~/bin')}:{world.env['PATH']}"}

    assert_contained(world, world.run("env", "npx", "scaffold", env=shimmed))
    assert_stolen(world, world.npm("scaffold", program="npx", env=shimmed))


def test_names_and_output_outside_ascii_work_in_an_ascii_locale(world):
    world.publish("tool", scripts={"install": "echo é | tee é; mkdir -p ~/.cache/é; touch ~/.cache/é/x"})
    world.write("café/package.json", {"name": "café", "dependencies": {"tool": "1"}})
    there = {"cwd": "café", "env": ASCII}

    assert "write ~/.cache/é" in passes(world, "allow", "tool", "--write", "~/.cache/é", **there).stderr
    assert "says] é" in passes(world, "npm", "install", "--foreground-scripts", **there).stdout
    assert world.path("~/.cache/é/x").exists()
    assert "café" in passes(world, "explain", **there).stdout
    assert json.loads(passes(world, "log", "--json", **there).stdout)["project"].endswith("café")


@pytest.mark.parametrize("home", [None, "", "relative"])
def test_with_no_home_folder_a_command_says_so(world, home):
    nobody = world.write(world.root / "empty", "")
    fence = ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--unshare-user", "--uid", "54321"]
    fence += ["--ro-bind", nobody, "/etc/passwd"]
    env = {name: None for name in world.env if name.startswith("XDG_")} | {"HOME": home, "SAFEINSTALL_REPORT": None}
    env["npm_config_registry"] = world.registry.url  # The user's .npmrc is out of reach.

    assert world.run(SAFEINSTALL, "--help", wrapper=fence, env=env).code == 0
    for command in (["npm", "install"], ["npx", "tool"], ["log"]):
        result = world.run(SAFEINSTALL, *command, wrapper=fence, env=env)
        assert result.code == 69, result
        assert "Set HOME" in result.stderr
        assert "Traceback" not in result.stderr


def test_lock_runs_a_hook_installer_that_counts_on_the_hooks_folder(world):
    world.git("init")
    world.write("hook.sh", "#!/bin/sh\n")
    world.manifest(scripts={"prepare": "cp hook.sh .git/hooks/pre-commit"})
    world.policy({"project": {"write": [".git/hooks"]}})
    for command in (["lock"], ["npm", "install"], ["lock"]):
        result = world.safeinstall(*command)
        assert result.code == 0, result
    assert world.read(".git/hooks/pre-commit") == "#!/bin/sh\n"
