"""The wheel works on its own, away from the checkout."""

import sys
import zipfile

import pytest

from tests.support import tools
from tests.support.tools import CHECKOUT
from tests.support.world import World


def pip(world, *args):
    offline = ["--no-index", "--no-cache-dir", "--find-links", tools.need("wheels")]
    result = world.run(sys.executable, "-m", "pip", *args, *offline)
    assert result.code == 0, result


@pytest.fixture(scope="module")
def wheel():
    with World() as world:
        pip(world, "wheel", "--no-deps", CHECKOUT)
        yield next(world.project.glob("safeinstall-*.whl"))


def test_the_wheel_carries_every_file_that_runs(wheel):
    sources = [
        *(CHECKOUT / "safeinstall").rglob("*"),
        *(CHECKOUT / "profiles").rglob("*"),
        CHECKOUT / "Containerfile",
    ]
    expected = {
        "safeinstall/" + str(path.relative_to(CHECKOUT)).removeprefix("safeinstall/")
        for path in sources
        if path.is_file() and "__pycache__" not in path.parts
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if name.startswith("safeinstall/")} == expected


def test_the_installed_wheel_does_the_main_job(wheel):
    with World() as world:
        venv = world.path("~/venv")
        assert world.run(sys.executable, "-m", "venv", "--without-pip", venv).code == 0
        pip(world, "--python", venv / "bin/python", "install", "--no-compile", wheel)

        world.publish("builder", scripts={"postinstall": "echo built > out.txt"})
        result = world.run(venv / "bin/safeinstall", "npm", "install", "builder")
        assert (result.code, result.verdict) == (0, "pass"), result
        assert world.read("node_modules/builder/out.txt") == "built\n"

        replay = world.run(venv / "bin/python", "-m", "safeinstall.demo")
        assert replay.code == 0, replay
