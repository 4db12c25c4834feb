"""A package manager that a script starts: npm's command lines, and rules that know only what they are told."""

from dataclasses import replace

import pytest

from safeinstall.policy.findings import Grant
from safeinstall.policy.model import Grants
from safeinstall.rules.nested import NestedCommand
from tests.rules.made_up import (
    DEPENDENCY,
    HOME,
    MODULES,
    NPM,
    NPM_HABITS,
    NVM,
    PROJECT,
    do,
    judged,
    lookup,
    run,
    verdicts,
)

INSTALL = NestedCommand("npm install", installs=True)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("i left", INSTALL),
        ("--prefix publish -w ls --audit false install", INSTALL),
        ("install -g left", replace(INSTALL, is_global=True)),
        ("--location global install", replace(INSTALL, is_global=True)),
        ("installTest", NestedCommand("npm install-test", installs=True)),
        ("link", NestedCommand("npm link", installs=True, links=True)),
        ("pub", NestedCommand("npm publish", uses_account=True)),
        ("ls", NestedCommand("npm ls")),
        ("l", None),
        ("--version", None),
    ],
)
def test_npms_command_line_is_read_as_npm_reads_it(line, expected):
    assert NPM_HABITS.command_of("npm", NPM, line.split()) == expected


def test_a_packages_own_script_named_npm_is_not_npm():
    assert verdicts([run(f"{NVM}/bin/node", "bin/npm", "install")]) == "hold nested-install"
    assert verdicts([run(f"{NVM}/bin/node", "scripts/npm", "install")]) == ""


@pytest.mark.parametrize("start", [run(NPM.replace("npm-cli", "npx-cli"), "tool"), run(NPM, "exec", "tool")])
def test_a_dependencys_npx_is_an_install_once_it_goes_to_the_registry(start):
    fetches = [start, *lookup("registry.example")]
    assert verdicts([start]) == ""
    assert verdicts(fetches) == "hold nested-install and hold network"
    assert verdicts(fetches, replace(DEPENDENCY, grants=Grants(offline=True))) == "warn network"
    assert verdicts([run(NPM, "ls"), *lookup("registry.example")]) == "hold network"


@pytest.mark.parametrize(
    ("line", "whose", "grant"),
    [
        ("cd ../web && npm i", PROJECT, Grant("write", "~/code/web")),
        ("cd ../web; CI=1 npm --audit false install", PROJECT, Grant("write", "~/code/web")),
        ("cd ../web && npm ls", PROJECT, Grant("read", "~/code/web")),
        ("cd ../web && npm i", DEPENDENCY, Grant("read", "~/code/web")),
    ],
)
def test_a_hidden_folder_that_the_project_would_install_in_takes_one_grant(line, whose, grant):
    web = f"{HOME}/code/web"
    facts = replace(whose, command=line, is_hidden=web.__eq__, exists=f"{web}/package.json".__eq__)
    [finding] = judged([do("stat", web, "ENOENT")], facts).findings(succeeded=False, kept_files=False)
    assert finding.grant == grant


def test_npm_may_look_for_its_global_settings():
    settings = f"{HOME}/prefix/etc/npmrc"
    facts = replace(DEPENDENCY, is_hidden=settings.__eq__)
    assert verdicts([run(NPM, "ls"), do("read", settings, "ENOENT")], facts) == ""
    assert verdicts([do("read", settings, "ENOENT")], facts) == "hold hidden-file"


def test_only_the_projects_npm_may_ask_to_change_the_users_settings():
    change = do("write", f"{HOME}/.npmrc")
    assert verdicts([run(NPM, "config", "set"), change], PROJECT) == "hold persistence"
    assert verdicts([change], PROJECT) == "block persistence"
    assert verdicts([run(NPM, "config", "set"), change]) == "block persistence"


def test_only_the_project_may_link():
    assert verdicts([run(NPM, "link")], PROJECT) == "hold nested-install"
    assert verdicts([run(NPM, "link")]) == "block global-install"


class MadeUpHabits:
    name = "acme"
    package_name = "acme"
    settings_file = ".yarnrc.yml"
    files_it_reads = (settings_file,)
    home_folders = (".acme",)

    def is_entry(self, path):
        return path.endswith("/acme.js")

    def command_of(self, program_name, script, args):
        if not self.is_entry(script):
            return None
        return NestedCommand(f"acme {args[0]}", uses_account=args[0] == "ship")


def test_the_rules_follow_whichever_manager_they_are_given():
    facts = replace(DEPENDENCY, manager=MadeUpHabits())
    acme = f"{MODULES}/acme/acme.js"
    habits = [run(acme, "list"), do("read", f"{HOME}/.yarnrc.yml"), do("create", f"{HOME}/.acme/log")]
    assert verdicts(habits) == "hold decoy-read and hold stray-write"
    assert verdicts(habits, facts) == ""

    [finding] = judged([run(acme, "ship")], facts).findings(succeeded=True, kept_files=True)
    assert finding.message == "ran `acme ship`, which uses your acme account"
