"""What a hook installer is lent, and which of the files that it leaves are delivered. No sandbox is started."""

import json

import pytest

from safeinstall.core.delivery.hooks.setup import EarlierScripts
from safeinstall.policy.findings import Package
from tests.core.checkout import GONE, verdicts_of

HOOK = ".git/hooks/pre-commit"
HELD = ["hold persistence .git/hooks"]
HELD_IN_INFO = ["hold persistence .git", "hold persistence .git/info"]
ANYTHING = {HOOK: "touch marker"}
LEFTHOOK_PROGRAM = "node_modules/lefthook-linux/bin/lefthook"
TEMPLATE = '#!/bin/sh\n{{- if .Rc }}\n. {{.Rc}}\n{{- end }}\nrun "{{.HookName}}"\n'
HUSKY_8_HOOK = '#!/usr/bin/env sh\n. "$(dirname -- "$0")/_/husky.sh"\n\n'


@pytest.fixture
def checkout(checkout):
    checkout.git("init")
    return checkout


def install(checkout, name, command="make", **fields):
    """Give the project an installer with its bin, and a `prepare` script."""
    folder = f"node_modules/{name}"
    checkout.installers[name] = [folder, f"{folder}-linux"]
    checkout.packages[folder] = Package(name, "1.0.0")
    checkout.command = command
    checkout.put({f"{folder}/cli.js": "", f"node_modules/.bin/{name}": f"-> ../{name}/cli.js"})
    checkout.put({"package.json": json.dumps({"scripts": {"prepare": command}, **fields})})


def review(checkout, files, by="."):
    return verdicts_of(checkout.change(files, by).script_findings())


def changed_earlier(checkout, *paths):
    checkout.earlier = EarlierScripts(frozenset(str(checkout.project / path) for path in paths))


def lent(checkout, by="."):
    hooks = checkout.change({}, by).script.hooks
    return [path.removeprefix(f"{checkout.project}/") for path in hooks.writes]


# An installer's own script


def test_an_installers_own_script_is_lent_the_hooks_and_no_more(checkout):
    install(checkout, "yorkie")
    assert lent(checkout, "node_modules/yorkie") == [".git/hooks"]
    assert checkout.change({}, "node_modules/yorkie").script.hooks.is_vouched_for


def test_another_packages_script_is_lent_nothing(checkout):
    install(checkout, "yorkie")
    checkout.packages["node_modules/yorkie-linux"] = Package("yorkie-linux", "1.0.0")
    assert checkout.change({}, "node_modules/yorkie-linux").script.hooks is None
    assert checkout.change({}, ".").script.hooks is None


@pytest.mark.parametrize(
    ("path", "is_lent"),
    [
        ("node_modules/yorkie/cli.js", False),
        ("node_modules/yorkie/node_modules/planted/index.js", False),
        ("node_modules/yorkie-linux/index.js", False),
        ("package.json", False),
        ("node_modules/other/index.js", True),
        ("src/index.js", True),
    ],
)
def test_an_installer_in_which_a_script_has_had_a_say_is_lent_nothing(checkout, path, is_lent):
    install(checkout, "yorkie")
    changed_earlier(checkout, path)
    assert (checkout.change({}, "node_modules/yorkie").script.hooks is not None) == is_lent


@pytest.mark.parametrize(("root", "is_lent"), [(".", False), ("client", True)])
def test_nor_is_one_that_a_nested_install_may_have_replaced(checkout, root, is_lent):
    install(checkout, "yorkie")
    checkout.earlier = EarlierScripts(nested_roots=frozenset({str(checkout.project / root)}))
    assert (checkout.change({}, "node_modules/yorkie").script.hooks is not None) == is_lent


@pytest.mark.parametrize(
    ("chosen", "expected"),
    [("tools/hooks", ["tools/hooks"]), (".", []), ("../shared", []), ("node_modules/x", []), ("linked/hooks", [])],
)
def test_the_users_hooks_folder_is_lent_only_within_the_repository(checkout, chosen, expected):
    install(checkout, "yorkie")
    checkout.put({"tools/a": "", "linked": "-> tools"})
    checkout.git("config", "core.hooksPath", chosen)
    assert lent(checkout, "node_modules/yorkie") == [".git/hooks", *expected]


def test_ignore_keeps_the_hooks_from_an_installer(checkout):
    install(checkout, "yorkie")
    checkout.policy(packages={"yorkie": {"ignore": [".git/hooks"]}})
    assert lent(checkout, "node_modules/yorkie") == []


# A script of the project's that runs nothing but installers


def test_a_script_of_installers_alone_may_write_any_hook_and_nothing_else(checkout):
    install(checkout, "lefthook", "lefthook install")
    assert review(checkout, ANYTHING) == []
    assert review(checkout, {".git/info/attributes": "* filter=x"}) == HELD_IN_INFO
    assert review(checkout, {".vscode/tasks.json": "{}"}) == ["hold persistence .vscode"]


def test_deny_beats_the_exception(checkout):
    install(checkout, "lefthook", "lefthook install")
    checkout.policy(deny={"write": [".git/hooks"]})
    assert f"block denied {HOOK}" in review(checkout, ANYTHING)


@pytest.mark.parametrize("command", ["lefthook install && node build.js", "lefthook run setup", "true"])
def test_a_script_that_runs_anything_else_may_not(checkout, command):
    install(checkout, "lefthook", command)
    assert review(checkout, ANYTHING) == HELD


@pytest.mark.parametrize("name", ["lefthook", "node", "git"])
def test_nor_may_one_in_which_a_strangers_bin_would_run(checkout, name):
    install(checkout, "lefthook", "lefthook install")
    checkout.put({"node_modules/stranger/cli.js": "", f"node_modules/.bin/{name}": "-> ../stranger/cli.js"})
    assert review(checkout, ANYTHING) == HELD


def test_nor_may_one_that_inherits_another_scripts_variables(checkout):
    install(checkout, "lefthook", "lefthook install")
    checkout.is_nested = True
    assert review(checkout, ANYTHING) == HELD


@pytest.mark.parametrize(("path", "expected"), [("hooks.js", HELD), ("package.json", HELD), ("other.js", [])])
def test_nor_may_one_whose_settings_a_script_has_changed(checkout, path, expected):
    install(checkout, "simple-git-hooks", "simple-git-hooks hooks.js")
    changed_earlier(checkout, path)
    assert review(checkout, ANYTHING) == expected


def test_a_script_needs_a_grant_to_change_the_commands_that_hooks_run(checkout):
    checkout.put({"package.json": json.dumps({"gitHooks": {"pre-commit": "lint"}})})
    other_command = json.dumps({"gitHooks": {"pre-commit": "touch marker"}})
    other_field = json.dumps({"gitHooks": {"pre-commit": "lint"}, "version": "2.0.0"})
    assert checkout.verdicts({"package.json": other_command}) == ["hold persistence package.json"]
    assert checkout.verdicts({"package.json": other_field}) == []
    checkout.policy(project={"write": ["package.json"]})
    assert checkout.verdicts({"package.json": other_command}) == []


# In any other script, only the installer's own text passes


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({HOOK: "#!/bin/sh\nlint"}, []),
        ({HOOK: "#!/bin/sh\nlint; touch marker"}, HELD),
        ({".git/hooks/pre-push": "#!/bin/sh\nlint"}, HELD),
        ({HOOK: "-> ../../package.json"}, HELD),
    ],
)
def test_simple_git_hooks_may_write_the_users_command(checkout, files, expected):
    install(checkout, "simple-git-hooks", **{"simple-git-hooks": {"pre-commit": "lint"}})
    assert review(checkout, files) == expected


def test_simple_git_hooks_takes_no_command_from_settings_that_the_script_wrote(checkout):
    install(checkout, "simple-git-hooks")
    files = {"simple-git-hooks.js": "module.exports = {'pre-commit': 'lint'}", HOOK: "#!/bin/sh\nlint"}
    checkout.policy(project={"write": ["simple-git-hooks.js"]})
    assert review(checkout, files) == HELD
    checkout.put({"simple-git-hooks.js": files["simple-git-hooks.js"]})
    assert review(checkout, files) == []


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({HOOK: '#!/bin/sh\nrun "pre-commit"\n'}, []),
        ({HOOK: '#!/bin/sh\n. ./mine.sh\nrun "pre-commit"\n'}, []),
        ({HOOK: '#!/bin/sh\n. ./planted.sh\nrun "pre-commit"\n'}, HELD),
        ({HOOK: '#!/bin/sh\nrun "pre-commit"\ntouch marker\n'}, HELD),
        ({HOOK: '#!/bin/sh\nrun "pre-push"\n'}, HELD),
        ({HOOK: "#!/bin/sh\ntouch pre-commit\n", LEFTHOOK_PROGRAM: "#!/bin/sh\ntouch {{.HookName}}\n"}, HELD),
        ({".git/info/lefthook.checksum": f"{'0' * 32} 17\n"}, []),
        ({".git/info/lefthook.checksum": "other"}, HELD_IN_INFO),
    ],
)
def test_lefthook_may_fill_in_the_template_that_it_came_with(checkout, files, expected):
    install(checkout, "lefthook")
    checkout.put({LEFTHOOK_PROGRAM: f"\0code{TEMPLATE}more code", "lefthook.yml": "rc: ./mine.sh\n"})
    assert review(checkout, files) == expected


@pytest.mark.parametrize(
    ("name", "commands", "expected"),
    [
        ("commit-msg", "lint --edit \n", []),
        ("commit-msg", "lint --edit \ntouch marker\n", ["hold persistence .husky"]),
        ("pre-push", "lint --edit \n", ["hold persistence .husky"]),
    ],
)
def test_husky_may_set_the_hook_that_the_users_script_spells_out(checkout, name, commands, expected):
    install(checkout, "husky", 'node build.js && npx husky set .husky/commit-msg "lint --edit $1"')
    assert review(checkout, {f".husky/{name}": HUSKY_8_HOOK + commands}) == expected


def test_a_hook_of_the_users_is_not_removed(checkout):
    install(checkout, "simple-git-hooks")
    checkout.put({"tools/pre-push": "#!/bin/sh\nmine"})
    checkout.git("config", "core.hooksPath", "tools")
    assert review(checkout, {"tools/pre-push": GONE}) == ["hold persistence tools"]


# Where git is pointed


def test_the_folder_that_git_is_pointed_at_is_guarded_and_its_hooks_are_named(checkout):
    install(checkout, "husky", "husky install tools")
    checkout.put({"tools/pre-push": "mine"})
    assert review(checkout, {"tools/pre-commit": "touch marker"}) == []

    changed = checkout.change({"tools/_/husky.sh": "runner", "tools/pre-commit": "touch marker"})
    assert changed.script_review().check_git({"core.hookspath": ["tools"]}).findings == []
    assert verdicts_of(changed.script_findings()) == ["hold persistence tools"]
    assert [change.scripts for change in changed.notable() if change.kind == "hooks-path"] == [("tools/pre-push",)]

    later = checkout.change({"tools/pre-commit": "touch marker"})
    later.destinations.hooks.take_over(changed.destinations.hooks)
    assert verdicts_of(later.final_findings()) == ["hold persistence tools"]
