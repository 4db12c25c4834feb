"""What comes with a tool on the user's PATH, in the layouts that installers leave."""

import json
import os
import random

import pytest

from safeinstall.core.user_tools import ToolFinder
from safeinstall.core.wrappers import read_wrapper
from safeinstall.policy.places import Places

NODE = "#!/usr/bin/env node\n"


class Home:
    def __init__(self, folder):
        self.folder = folder.resolve()

    def write(self, name, content=""):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        path.chmod(0o755)

    def link(self, name, target):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).symlink_to(self.folder / target)

    def shown_with(self, program):
        places = Places(f"{self.folder}/app", str(self.folder), "")
        finder = ToolFinder(places, f"{self.folder}/bin", ["node"], lambda script: f"/launchers{script}")
        finder.add_program(f"{self.folder}/{program}")
        return {os.path.relpath(path, self.folder) for path in finder.tool.paths}


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path)


def test_a_package_comes_with_those_it_depends_on_and_no_others(home):
    home.write("lib/node_modules/gen/package.json", {"dependencies": {"helper": "1", "../../../.ssh": "1"}})
    home.write("lib/node_modules/gen/bin/cli.js", NODE)
    for other in ("lib/node_modules/helper", "lib/node_modules/stranger", ".ssh"):
        home.write(f"{other}/package.json", {})
    home.link("bin/gen", "lib/node_modules/gen/bin/cli.js")
    assert home.shown_with("bin/gen") == {"lib/node_modules/gen", "lib/node_modules/helper"}


@pytest.mark.parametrize(("bins", "shown"), [({"gen": "cli.js"}, "code/gen"), ({}, "code/gen/cli.js")])
def test_a_linked_package_comes_only_with_a_bin_of_its_own(home, bins, shown):
    home.write("code/gen/package.json", {"bin": bins})
    home.write("code/gen/cli.js", NODE)
    home.link("bin/gen", "code/gen/cli.js")
    assert home.shown_with("bin/gen") == {shown}


def test_no_tool_brings_the_home(home):
    home.write("package.json", {"bin": {"gen": "bin/gen"}})
    home.write("bin/gen", NODE)
    home.write("lib/notes.txt")
    assert home.shown_with("bin/gen") == {"bin/gen"}


def test_a_wrapper_comes_with_what_it_starts_but_not_what_it_reads_or_what_holds_logins(home):
    steps = ['here=$(dirname "$0")', ". ~/.tokens", "gh auth token", "helper", 'exec node "$here/../store/cli.js" "$@"']
    home.write("bin/gen", "\n".join(["#!/bin/sh", *steps]))
    for name in (".tokens", "bin/gh", "bin/helper", "store/cli.js"):
        home.write(name)
    assert home.shown_with("bin/gen") == {"bin/gen", "bin/helper", "store/cli.js"}


def test_a_python_tool_comes_with_its_environment(home):
    home.write("venvs/gen/pyvenv.cfg")
    home.write("venvs/gen/bin/python")
    home.write("venvs/gen/bin/gen", f"#!{home.folder}/venvs/gen/bin/python\n")
    home.link("bin/gen", "venvs/gen/bin/gen")
    assert home.shown_with("bin/gen") == {"venvs/gen"}


def test_any_shell_script_can_be_read(home):
    chance = random.Random(12)
    pieces = [
        "exec ",
        "node ",
        "a=",
        "$a",
        "${0%/*}",
        '$(dirname "$0")',
        "'",
        '"',
        "\\",
        "\n",
        ";",
        "~/",
        "/",
        "\0",
        "é",
    ]
    for _ in range(500):
        home.write("bin/gen", "#!/bin/sh\n" + "".join(chance.choices(pieces, k=12)))
        wrapper = read_wrapper(f"{home.folder}/bin/gen", started_as="/bin/gen", home="/home/u")
        assert wrapper.starts[0] == "/bin/sh"
