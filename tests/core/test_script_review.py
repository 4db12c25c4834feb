"""The review of one script's changes, and what it tells of them. There is no trace, and no sandbox is started."""

import json
import subprocess

import pytest

from safeinstall.core.delivery.guarded import delivery_lists
from safeinstall.core.delivery.hooks.setup import EarlierScripts
from safeinstall.policy.findings import Package
from tests.core.checkout import GONE, verdicts_of

DEPENDENCY = "node_modules/pkg"
LOCAL = "local"


@pytest.fixture
def checkout(checkout):
    checkout.packages[DEPENDENCY] = Package("pkg", "1.0.0")
    checkout.packages[LOCAL] = Package("local", "1.0.0", "file", "file:local")
    return checkout


def review(checkout, changed, by="."):
    """Return the action and rule of each finding about a script that has written one file of the project."""
    findings = checkout.change({changed: "new"}, by).script_findings()
    return sorted({(finding.action, finding.rule) for finding in findings})


def grant(checkout, *paths, **more):
    granted = {"write": list(paths)}
    checkout.policy(project=granted, packages={"pkg": granted, "file:local": granted}, **more)


@pytest.mark.parametrize("by", [DEPENDENCY, "."], ids=["dependency", "project"])
@pytest.mark.parametrize("ours", ["safeinstall.yaml", "safeinstall.lock", "node_modules/.safeinstall-record"])
def test_no_grant_lets_a_script_change_our_own_files(checkout, by, ours):
    grant(checkout, ours, "notes.txt")
    assert review(checkout, ours, by) == [("block", "policy-tampering")]
    assert review(checkout, "notes.txt", by) == []


@pytest.mark.parametrize(("by", "folder"), [(".", ".vscode"), (LOCAL, "local/.vscode")])
def test_a_file_that_runs_by_itself_needs_a_grant(checkout, by, folder):
    assert review(checkout, f"{folder}/tasks.json", by) == [("hold", "persistence")]
    grant(checkout, folder)
    assert review(checkout, f"{folder}/tasks.json", by) == []


@pytest.mark.parametrize("by", [".", LOCAL], ids=["project", "file"])
@pytest.mark.parametrize("kind", ["read", "write"])
@pytest.mark.parametrize("granted", [(), ("local/conf",)], ids=["plain", "granted"])
def test_deny_beats_a_grant_within_the_scripts_own_folder(checkout, by, kind, granted):
    grant(checkout, *granted, deny={kind: ["local/conf/prod.json"]})
    assert review(checkout, "local/conf/prod.json", by) == [("block", "denied")]
    assert review(checkout, "local/conf/dev.json", by) == []


def test_our_folders_are_guarded_where_they_lie_in_the_project(checkout, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(checkout.project / "data"))
    assert review(checkout, "data/safeinstall/bin/npm") == [("block", "denied")]
    assert review(checkout, "data/other/bin/npm") == []


# husky

HUSKY_9 = {".husky/_/.gitignore": "*", ".husky/_/pre-commit": '#!/usr/bin/env sh\n. "$(dirname "$0")/h"'}
RUNNER = "# Stands in for husky's runner.\n"
RUNNER_HASH = "bdf8f84fb6155e26701edd9e46ed30c19ce882bb08b267df79e6135ca10a8a04"


@pytest.fixture
def with_husky(checkout, monkeypatch):
    for name in ("h", "husky.sh"):
        monkeypatch.setitem(delivery_lists().husky, name, [RUNNER_HASH])
    checkout.git("init")
    checkout.installers = {"husky": ["node_modules/husky"]}
    return checkout


def set_up_husky(checkout, files=(), hooks_path=(".husky/_",), by="."):
    changed = checkout.change({**HUSKY_9, ".husky/_/h": RUNNER, **dict(files)}, by)
    git = changed.script_review().check_git({"core.hookspath": list(hooks_path)})
    assert bool(git.accepted) != bool(git.findings)
    assert verdicts_of(changed.script_findings()) == verdicts_of(changed.final_findings())
    return verdicts_of([*changed.script_findings(), *git.findings])


def test_what_husky_writes_passes(with_husky):
    assert set_up_husky(with_husky) == []
    assert set_up_husky(with_husky, {".husky/_/husky.sh": RUNNER}, [".husky"]) == []


@pytest.mark.parametrize(
    "files",
    [
        {".husky/_/pre-commit": "touch marker"},
        {".husky/_/post-checkout": "-> ../../package.json"},
        {".husky/_/extra": HUSKY_9[".husky/_/pre-commit"]},
        {".husky/_/hook": HUSKY_9[".husky/_/pre-commit"]},
        {".husky/_/husky.sh": RUNNER + "touch marker"},
    ],
)
def test_nothing_else_passes_in_huskys_folder(with_husky, files):
    assert set_up_husky(with_husky, files) == ["hold persistence .husky/_"]


@pytest.mark.parametrize(
    "values",
    [
        ["tools"],
        [".husky"],
        ["web/.husky/_"],
        ["node_modules/x/.husky/_"],
        ["up/../.husky/_"],
        ["tools", ".husky/_"],
        [],
    ],
)
def test_git_is_pointed_only_at_a_folder_that_husky_has_set_up(with_husky, values):
    assert set_up_husky(with_husky, {"node_modules/x/.husky/_/h": RUNNER}, values) == ["hold git-config core.hookspath"]


@pytest.mark.parametrize("case", ["absent", "another installer", "tampered with", "file folder"])
def test_huskys_exception_is_for_a_project_that_has_chosen_husky(with_husky, case):
    """Who counts as chosen is in test_hook_installers.py."""
    if case == "absent":
        with_husky.installers = {}
    if case == "another installer":
        with_husky.installers = {"lefthook": ["node_modules/lefthook"]}
    if case == "tampered with":
        with_husky.earlier = EarlierScripts(frozenset({f"{with_husky.project}/node_modules/husky/bin.js"}))
    by = LOCAL if case == "file folder" else "."

    assert set_up_husky(with_husky, by=by) == ["hold git-config core.hookspath", "hold persistence .husky/_"]
    grant(with_husky, ".git/config", ".husky/_")
    assert set_up_husky(with_husky, by=by) == []


# Notable changes


def notable(checkout, files):
    return [(change.kind, change.how, change.path, *change.scripts) for change in checkout.change(files).notable()]


def test_scripts_lockfiles_and_tracked_files_are_notable_in_that_order(checkout):
    checkout.put({"src/a.js": "a", "src/gone.js": "b", "src/same.js": "c", "package-lock.json": "{}"})
    checkout.put({"package.json": json.dumps({"scripts": {"test": "a", "lint": "b"}}), "web/package.json": "{}"})
    checkout.git("init")
    checkout.git("add", ".")
    checkout.put({"untracked.js": "d"})
    files = {
        "dist/package.json": "{}",
        "node_modules/pkg/package.json": "{}",
        "package-lock.json": "{ }",
        "package.json": json.dumps({"scripts": {"pretest": "c", "test": "a"}}),
        "src/a.js": "new",
        "src/gone.js": GONE,
        "src/same.js": "c",
        "untracked.js": "new",
        "web/package.json": '{"name": "web"}',
    }
    assert notable(checkout, files) == [
        ("scripts", "changed", "package.json", "lint", "pretest"),
        ("lockfile", "changed", "package-lock.json"),
        ("manifest", "changed", "web/package.json"),
        ("tracked", "changed", "src/a.js"),
        ("tracked", "removed", "src/gone.js"),
    ]


def test_a_manifest_is_notable_without_git_and_behind_a_link(checkout):
    checkout.put({"web/package.json": "-> ../data/web.txt", "data/web.txt": "{}"})
    scripts = json.dumps({"scripts": {"test": "a"}})
    assert notable(checkout, {"data/web.txt": scripts, "new/package.json": scripts, "data/other.txt": scripts}) == [
        ("scripts", "changed", "data/web.txt", "test"),
        ("scripts", "added", "new/package.json", "test"),
    ]


def test_files_that_a_nested_repository_tracks_are_notable(checkout):
    checkout.put({"sub/a.js": "a"})
    checkout.git("init", cwd="sub")
    checkout.git("add", ".", cwd="sub")
    assert notable(checkout, {"sub/a.js": "new", "sub/b.js": "new"}) == [("tracked", "changed", "sub/a.js")]


def test_with_a_damaged_index_every_file_that_was_there_counts_as_tracked(checkout):
    checkout.git("init")
    checkout.put({"a.js": "a", ".git/index": "damaged"})
    assert notable(checkout, {"a.js": "new", "b.js": "new"}) == [("tracked", "changed", "a.js")]


def test_finding_tracked_files_runs_nothing_that_the_checkout_configures(checkout):
    marker = checkout.root / "marker"
    checkout.put({"a.js": "a"})
    checkout.git("init")
    checkout.git("add", ".")
    checkout.git("config", "core.fsmonitor", f"touch {marker}; true")

    assert notable(checkout, {"a.js": "new"}) == [("tracked", "changed", "a.js")]
    assert not marker.exists()
    subprocess.run(["git", "ls-files"], cwd=checkout.project, capture_output=True, check=True)
    assert marker.exists()
