"""Which of pnpm's and Yarn's command lines install, pass through or are refused."""

import json
import random
import shlex

import pytest

from safeinstall.errors import ManagerError
from safeinstall.managers.known import manager_of_project
from safeinstall.managers.pnpm.family import Pnpm
from safeinstall.managers.stubbed.release import ManagerRelease, pinned_release
from safeinstall.managers.stubbed.routing import CommandContext
from safeinstall.managers.yarn.family import Yarn

VERSIONS = {"pnpm-10": "10.30.0", "pnpm-11": "11.1.0", "yarn-1": "1.22.22", "yarn-4": "4.10.0"}


@pytest.fixture
def route(tmp_path):
    manifest = {"name": "app", "scripts": {"build": "x", "deploy": "x"}, "workspaces": ["part"]}
    (tmp_path / "package.json").write_text(json.dumps(manifest))
    (tmp_path / "part").mkdir()
    (tmp_path / "part/package.json").write_text('{"name": "part"}')

    def routed(manager, args):
        name = manager.partition("-")[0]
        root = str(tmp_path)
        context = CommandContext({}, root, root, root, ManagerRelease(name, VERSIONS[manager]), npm=None)
        return (Pnpm() if name == "pnpm" else Yarn()).route([name, *args], context)

    return routed


@pytest.mark.parametrize(
    ("manager", "line", "kind"),
    [
        ("pnpm-10", "i", "install"),
        ("pnpm-10", "--filter build add x", "install"),
        ("pnpm-10", "-r up", "install"),
        ("pnpm-10", "recursive install", "install"),
        ("pnpm-10", "--filter install build", "script"),
        ("pnpm-10", "run install", "script"),
        ("pnpm-11", "deploy", "script"),
        ("pnpm-11", "why x", "look"),
        ("pnpm-11", "install --help", "look"),
        ("yarn-1", "", "install"),
        ("yarn-1", "--frozen-lockfile", "install"),
        ("yarn-1", "--cwd build", "install"),
        ("yarn-1", "workspace part add x", "install"),
        ("yarn-1", "build install", "script"),
        ("yarn-4", "workspaces focus part", "install"),
        ("yarn-4", "workspaces foreach -A build", "script"),
        ("yarn-4", "--version", "look"),
        ("yarn-4", "npm info x", "look"),
        ("yarn-4", "npm publish", "script"),
    ],
)
def test_what_a_command_line_does(route, manager, line, kind):
    assert route(manager, shlex.split(line)).kind == kind


@pytest.mark.parametrize(
    ("manager", "line"),
    [
        ("pnpm-10", "deploy out"),  # There the command beats the script.
        ("pnpm-11", "pm deploy out"),
        ("pnpm-11", "dlx x"),
        ("pnpm-11", "add -g x"),
        ("pnpm-11", "audit --fix"),
        ("pnpm-11", "update -i"),
        ("pnpm-11", "brand-new"),
        ("pnpm-11", "--brand-new why install"),
        ("pnpm-11", "--config.verify-deps-before-run=install run build"),
        ("pnpm-11", "--config.verifyDepsBeforeRun=install build"),
        ("pnpm-11", "run --verify-deps-before-run install build"),
        ("yarn-1", "global add x"),
        ("pnpm-11", "--fix=update audit"),
        ("yarn-1", "init -2"),
        ("yarn-1", "init -y2"),
        ("yarn-1", "--install=berry init"),
        ("yarn-1", "brand-new"),
        ("yarn-4", "workspace part dlx x"),
        ("yarn-4", "workspaces foreach -A install"),
        ("yarn-4", "pack --install-if-needed"),
    ],
)
def test_what_is_refused_has_a_remedy(route, manager, line):
    with pytest.raises(ManagerError) as refusal:
        route(manager, shlex.split(line))
    assert refusal.value.remedy


@pytest.mark.parametrize("manager", VERSIONS)
def test_over_generated_command_lines_an_install_after_options_is_never_passed_through(route, manager):
    chance = random.Random(manager)
    options = ["--silent", "--offline", "--new", "--new=1", "--no-color", "--registry why", "--registry=why", "-s"]
    outcomes = set()
    for _ in range(300):
        before = " ".join(chance.choices(options, k=chance.randrange(4)))
        after = chance.choices(["why", "build", "run", "--dev", "--", ""], k=chance.randrange(3))
        try:
            outcomes.add(route(manager, [*before.split(), chance.choice(["install", "add", "remove"]), *after]).kind)
        except ManagerError:
            outcomes.add("refused")
    assert outcomes == {"install", "refused"}


@pytest.mark.parametrize(
    ("files", "manager"),
    [
        ({}, "npm"),
        ({"yarn.lock": ""}, "yarn"),
        ({"bun.lockb": ""}, "bun"),
        ({"package-lock.json": "", "package.json": '{"packageManager": "pnpm@11.3.0"}'}, "pnpm"),
    ],
)
def test_a_projects_manager_is_found_from_a_folder_inside_it(tmp_path, files, manager):
    for name, text in {"package.json": "{}", **files}.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "src").mkdir()
    assert manager_of_project(str(tmp_path / "src")) == manager


@pytest.mark.parametrize("pin", ["pnpm@^11", "pnpm@https://files.example/p.tgz", "pnpm@11.0.0/../x", "pnpm"])
def test_a_pin_must_be_an_exact_release(tmp_path, pin):
    (tmp_path / "package.json").write_text(json.dumps({"packageManager": pin}))
    with pytest.raises(ManagerError, match="exact release"):
        pinned_release("pnpm", str(tmp_path))
