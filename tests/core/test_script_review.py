"""The review of one script's changes, given only their paths. There is no trace, and no sandbox is started."""

import pytest

from safeinstall.core.access.facts import ProjectFacts
from safeinstall.core.access.plan import AccessPlan
from safeinstall.core.decoys import Decoys
from safeinstall.core.delivery.script_changes import ScriptReview
from safeinstall.core.file_changes import FileChanges
from safeinstall.core.layout import Layout
from safeinstall.core.script import Script
from safeinstall.policy.findings import Package
from safeinstall.policy.model import Deny, Grants

HOME = "/home/u"
APP = f"{HOME}/code/app"
OWN = f"{APP}/node_modules/pkg"
STAGE = "/stage"

DEPENDENCY = Script(Package("pkg", "1.0.0"), OWN, "postinstall", "node setup.js", cwd=OWN)
PROJECT = Script(Package("app", "1.0.0", "project", "."), APP, "prepare", "make", cwd=APP)
LOCAL = Script(Package("lib", "1.0.0", "file", "file:lib"), f"{APP}/lib", "install", "make", cwd=f"{APP}/lib")
NOTHING_DENIED = Deny()


@pytest.fixture(autouse=True)
def own_state(tmp_path, monkeypatch):
    """Loading the profiles leaves a copy in the state folder."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))


def review(script, changed, deny=NOTHING_DENIED, **granted):
    """Return the action and rule of each finding about a script that has changed one file of the project."""
    project = ProjectFacts(
        Layout(APP, APP, HOME, frozenset({APP}), frozenset({APP})), STAGE, our_folders=(f"{APP}/.data/safeinstall",)
    )
    path = f"{APP}/{changed}"
    script_review = ScriptReview(script, Grants(**granted), deny, AccessPlan(HOME, {}), project, Decoys())
    findings = script_review.check(FileChanges(kept={path: project.on_host(path)}))
    return [(finding.action, finding.rule) for finding in findings]


@pytest.mark.parametrize("script", [DEPENDENCY, PROJECT], ids=["dependency", "project"])
@pytest.mark.parametrize("ours", ["safeinstall.yaml", "safeinstall.lock", "node_modules/.safeinstall-record"])
def test_no_grant_lets_a_script_change_our_own_files(script, ours):
    assert review(script, ours, write=(ours,)) == [("block", "policy-tampering")]
    assert review(script, "notes.txt", write=("notes.txt",)) == []


def test_a_file_that_runs_by_itself_needs_a_grant():
    assert review(PROJECT, ".vscode/tasks.json") == [("hold", "persistence")]
    assert review(PROJECT, ".vscode/tasks.json", write=(".vscode",)) == []


@pytest.mark.parametrize("script", [PROJECT, LOCAL], ids=["project", "file"])
@pytest.mark.parametrize("kind", ["read", "write"])
@pytest.mark.parametrize("granted", [(), ("lib/conf",)], ids=["plain", "granted"])
def test_deny_beats_a_grant_within_the_scripts_own_folder(script, kind, granted):
    deny = Deny(**{kind: ("lib/conf/prod.json",)})
    assert review(script, "lib/conf/prod.json", deny, write=granted) == [("block", "denied")]
    assert review(script, "lib/conf/dev.json", deny, write=granted) == []


def test_our_folders_are_guarded_where_they_lie_in_the_project():
    assert review(PROJECT, ".data/safeinstall/bin/npm") == [("block", "denied")]
    assert review(PROJECT, ".data/other/bin/npm") == []
