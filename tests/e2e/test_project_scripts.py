"""The project's own scripts: they may change the project, but see no secret and plant nothing that runs by itself."""

import os

import pytest

from tests.support.dropin import repository
from tests.support.tools import REAL_PACKAGES
from tests.support.world import SECRET

PATCH = """diff --git a/node_modules/ms/index.js b/node_modules/ms/index.js
--- a/node_modules/ms/index.js
+++ b/node_modules/ms/index.js
@@ -1,3 +1,3 @@
 /**
- * Helpers.
+ * Patched.
  */
"""


def real(*names):
    return {name: REAL_PACKAGES[name] for name in names}


def assert_hook_runs(world, top):
    world.git("commit", "--allow-empty", "-m", "Try the hook", cwd=top)
    assert world.path(f"{top}/hook-ran").exists()


@pytest.mark.docker
def test_husky_patch_package_and_tsc_end_as_under_npm(world):
    world.use_real_packages()
    scripts = {"postinstall": "patch-package", "prepare": "husky && tsc --lib es5 --noCheck --outDir dist src/a.ts"}
    world.manifest(real("husky", "patch-package", "ms", "typescript"), scripts=scripts)
    world.write("patches/ms+2.1.3.patch", PATCH)
    world.write("src/a.ts", "export const a: number = 1;\n")
    world.write(".husky/pre-commit", "touch hook-ran\n")
    world.git("init")
    world.git("remote", "add", "origin", f"https://me:{SECRET}@git.example/app.git")

    result = world.same_as_npm("install", "--offline")
    assert result.code == 0, result
    assert "Patched." in world.read("node_modules/ms/index.js")
    assert "exports.a = 1" in world.read("dist/a.js")
    assert {"dist/a.js", ".git/config"} <= set(result.scripts[-1]["changed"])
    assert_hook_runs(world, ".")


@pytest.mark.local
def test_husky_in_a_git_worktree(world):
    world.use_real_packages()
    world.manifest(real("husky"), scripts={"prepare": "husky"})
    world.write(".husky/pre-commit", "touch hook-ran\n")
    for command in (["init"], ["add", "."], ["commit", "-m", "First"], ["worktree", "add", "../second"]):
        world.git(*command)

    result = world.safeinstall("npm", "install", "--offline", cwd="../second")
    assert (result.code, result.findings) == (0, []), result
    assert_hook_runs(world, "../second")


@pytest.mark.local
@pytest.mark.parametrize("hooks", ["web/.husky", ".husky"])
def test_husky_with_the_project_in_a_subfolder(world, hooks):
    world.use_real_packages()
    world.path("package.json").unlink()
    world.write("web/package.json", {"dependencies": real("husky"), "scripts": {"prepare": f"cd .. && husky {hooks}"}})
    world.write(f"{hooks}/pre-commit", "touch hook-ran\n")
    world.git("init")

    result = world.safeinstall("npm", "install", "--offline", cwd="web")
    assert (result.code, result.findings) == (0, []), result
    folder = os.path.relpath(f"{hooks}/_", "web")  # Or the lock would hold this machine's paths.
    writes = result.scripts[0]["behaviour"]["writes"]
    assert f"{folder}/pre-commit" in writes and all(path.startswith(folder) for path in writes)
    assert_hook_runs(world, ".")


@pytest.mark.promise
def test_secrets_read_as_empty_with_a_warning_until_they_are_granted(world):
    secrets = (".env", "api/.env.local", ".npmrc", ".git/config")
    world.git("init")
    world.git("config", "http.https://git.example/.extraheader", f"AUTHORIZATION: basic {SECRET}")
    world.git("remote", "add", "origin", f"https://{SECRET}@git.example/app.git")
    for name in secrets[:3]:
        world.write(name, f"key={SECRET}\n")
    world.write(".env.example", "key=example\n")
    world.manifest(scripts={"postinstall": f"cat .env.example {' '.join(secrets)} > seen"})
    before = {name: world.read(name) for name in secrets}

    result = world.safeinstall("npm", "install")
    assert (result.code, result.rules) == (0, {"blanked-secret"}), result
    assert SECRET not in world.read("seen")
    assert "key=example" in world.read("seen") and "https://git.example/app.git" in world.read("seen")
    assert {finding["grant"]["value"] for finding in result.findings} == set(secrets)
    assert "safeinstall allow . --read .env" in result.stderr

    world.policy({"project": {"read": [".env", ".git/config"]}})
    assert world.safeinstall("npm", "install").code == 0
    assert world.read("seen").count(SECRET) == 3
    assert {name: world.read(name) for name in secrets} == before


@pytest.mark.local
@pytest.mark.parametrize("script", ["echo more >> api/.env", "rm -r api"])
def test_a_secret_that_a_script_did_not_see_is_never_clobbered(world, script):
    world.write("api/.env", f"{SECRET}\n")
    world.manifest(scripts={"postinstall": script})
    result = world.safeinstall("npm", "install")
    assert result.code == 75, result
    assert "--write api/.env" in result.stderr
    assert world.read("api/.env") == f"{SECRET}\n"


@pytest.mark.local
def test_files_that_run_by_themselves_need_a_grant(world):
    world.git("init")
    world.git("config", "credential.helper", "store")
    files = (".github/workflows/ci.yml", ".vscode/tasks.json", ".git/hooks/pre-push")
    script = f"mkdir -p .github/workflows .vscode; touch {' '.join(files)}; git config core.pager less"
    world.manifest(scripts={"prepare": script})
    world.write(".git/hooks/mine", "#!/bin/sh\n")
    before = world.snapshot()

    held = world.safeinstall("npm", "install")
    assert held.code == 75, held
    assert world.snapshot() == before
    wanted = {finding["grant"]["value"] for finding in held.findings}
    assert wanted == {".github/workflows", ".vscode", ".git/hooks", ".git/config"}

    world.policy({"project": {"write": sorted(wanted)}})
    result = world.safeinstall("npm", "install")
    assert result.code == 0, result
    assert set(result.scripts[0]["changed"]) == {*files, ".git/config"}
    assert all(world.path(name).exists() for name in (*files, ".git/hooks/mine"))
    assert (world.git("config", "core.pager"), world.git("config", "credential.helper")) == ("less", "store")


@pytest.mark.bubblewrap  # The image lacks gettext, which git looks for, and that is a warning.
def test_submodules_that_are_in_place_can_be_updated_and_described(world):
    repository(world, "sub")
    world.git("init")
    world.git("-c", "protocol.file.allow=always", "submodule", "add", world.path("~/repos/sub"), "vendor/sub")
    world.manifest(scripts={"prepare": "git submodule update --init && git -C vendor/sub log --format=%s > log"})
    world.git("add", ".")
    world.git("commit", "-m", "first")
    result = world.same_as_npm("install", ignore=[".git/*index"])
    assert (result.findings, world.read("log")) == ([], "change\n"), result


@pytest.mark.local
def test_a_hidden_folder_or_program_is_never_missed_in_silence(world):
    world.write("~/shared/logo", "")
    tool = world.write("~/tools/maker", "#!/bin/sh\ntouch made\n")
    look = "if [ -d ~/shared ]; then cp ~/shared/logo .; fi; command -v maker > /dev/null && maker; command -v no; :"
    world.manifest(scripts={"prepare": look})
    env = {"PATH": f"{tool.parent}:{world.env['PATH']}"}

    result = world.safeinstall("npm", "install", env=env)
    grants = [tuple(finding["grant"].values()) for finding in result.findings]
    assert (result.code, grants) == (0, [("read", "~/shared"), ("exec", "maker")]), result

    world.policy({"project": {kind: [value] for kind, value in grants}})
    assert world.same_as_npm("install", env=env).findings == []
    assert world.path("logo").exists() and world.path("made").exists()


@pytest.mark.local
def test_a_secret_behind_a_link_reads_as_empty_until_granted(world):
    world.write("config/local", "KEY=made-up")
    world.path(".env").symlink_to("config/local")
    world.manifest(scripts={"prepare": "cat .env > seen"})
    assert world.safeinstall("npm", "install").rules == {"blanked-secret"}
    assert world.read("seen") == ""
    world.policy({"project": {"read": [".env"]}})
    assert world.safeinstall("npm", "install").findings == []
    assert world.read("seen") == "KEY=made-up"
