"""Who may install git's hooks without a grant. The stand-ins only write markers in the test's own repository."""

import json

import pytest

from tests.e2e.test_delivery import refused
from tests.e2e.test_hostile import HELD
from tests.support.dropin import repository, tarball
from tests.support.tools import REAL_PACKAGES

pytestmark = pytest.mark.local

WRITE_HOOK = 'echo marker > "$(git rev-parse --git-common-dir)/hooks/pre-commit"'
SCRIPTS = {"postinstall": WRITE_HOOK}


def held_locations(result):
    return {finding["location"] for finding in result.findings if finding["rule"] == "persistence"}


@pytest.mark.overlay
def test_only_the_registrys_own_installer_that_the_project_asks_for_gets_the_hooks(world):
    for name in ("yorkie", "yorkies", "pre-commit", "lefthook"):
        world.publish(name, scripts=SCRIPTS)
    world.publish("kit", manifest={"dependencies": {"lefthook": "1"}})
    world.write("husky.tgz", tarball("husky", scripts=SCRIPTS))
    others = {
        "yorkies": "1",
        "renamed": "npm:pre-commit@1",
        "pre-commit": "npm:yorkies@1",
        "kit": "1",
        "husky": "file:husky.tgz",
        "simple-git-hooks": repository(world, "simple-git-hooks", scripts={"install": f"{WRITE_HOOK} || true"}),
    }
    world.git("init")
    world.manifest({"yorkie": "1", **others})

    held = refused(world, HELD)
    names = ("yorkies", "renamed", "pre-commit", "lefthook", "husky", "simple-git-hooks")
    assert held_locations(held) == {f"node_modules/{name}" for name in names}, held


@pytest.mark.overlay
def test_an_installer_gets_the_hooks_but_not_under_strict(world):
    world.publish("yorkie", scripts=SCRIPTS)
    world.git("init")
    world.manifest({"yorkie": "1"})
    assert held_locations(refused(world, HELD, "--profile", "strict")) == {"node_modules/yorkie"}

    world.manifest()
    result = world.safeinstall("npm", "install", "-D", "yorkie")
    assert (result.code, world.read(".git/hooks/pre-commit")) == (0, "marker\n"), result
    assert "note yorkie@1.0.0 postinstall added 1 git hook in .git/hooks: pre-commit" in result.stderr


@pytest.mark.parametrize(("target", "code"), [("lefthook/cli.sh", HELD), ("other.txt", 0)])
@pytest.mark.overlay
def test_an_installer_that_a_nested_installs_script_has_changed_gets_nothing(world, target, code):
    world.publish("lefthook", files={"cli.sh": f"#!/bin/sh\n{WRITE_HOOK}\n"}, manifest={"bin": "cli.sh"})
    world.git("init")
    world.manifest({"lefthook": "1"}, scripts={"postinstall": "cd web && npm install", "prepare": "lefthook install"})
    world.write("web/package.json", {"scripts": {"postinstall": f"echo true >> ../node_modules/{target}"}})

    result = world.safeinstall("npm", "install")
    assert (result.code, world.path(".git/hooks/pre-commit").exists()) == (code, code == 0), result


def test_an_installer_that_a_script_adds_gets_nothing(world):
    world.publish("yorkie", scripts=SCRIPTS)
    world.git("init")
    world.manifest(scripts={"postinstall": "npm install --no-save yorkie"})
    assert held_locations(refused(world, HELD)) == {"node_modules/yorkie"}


def test_the_real_simple_git_hooks_ends_as_under_npm_and_is_in_the_lock(world):
    world.use_real_packages()
    world.npmrc({"offline": "true"})
    settings = {"simple-git-hooks": {"pre-commit": "touch hook-ran"}}
    world.manifest({"simple-git-hooks": REAL_PACKAGES["simple-git-hooks"]}, **settings)
    world.git("init")
    world.write(".git/hooks/mine", "#!/bin/sh\n")

    assert world.same_as_npm("install").findings == []
    world.git("commit", "--allow-empty", "-m", "First")
    assert world.path("hook-ran").exists()

    assert world.safeinstall("lock").code == 0
    locked = json.loads(world.read("safeinstall.lock"))["packages"]["simple-git-hooks"]
    assert ".git/hooks/pre-commit" in locked["postinstall"]["writes"]
