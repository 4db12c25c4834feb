"""gyp's output beside an addon, and deletions in a granted folder that other projects share."""

from dataclasses import replace

import pytest

from safeinstall.core.access.plan import StandIn
from safeinstall.core.delivery.gyp_output import output_folders
from safeinstall.core.delivery.routes import Arrival
from safeinstall.core.delivery.shared_folders import ungranted_deletion
from safeinstall.core.file_changes import FileChanges
from safeinstall.policy.findings import Package
from safeinstall.policy.load import load_policy
from tests.core.checkout import put, verdicts_of

ADDON = "node_modules/@acme/addon"
BESIDE = "node_modules/@acme/helper"


@pytest.fixture
def checkout(checkout):
    checkout.packages[ADDON] = Package("@acme/addon", "1.0.0")
    return checkout


# gyp


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"node_modules/helper/h.gyp": ""}, [BESIDE]),
        ({"node_modules/helper/h.gyp": "", f"{BESIDE}/nothing.target.mk": ""}, [BESIDE]),
        ({"node_modules/helper/binding.gyp": ""}, []),
        ({"node_modules/helper/h.gyp": "", f"{BESIDE}/package.json": "{}"}, []),
        ({"node_modules/helper/h.gyp": "", BESIDE: "-> ../helper"}, []),
    ],
)
def test_gyp_is_lent_only_a_free_place_for_a_dependencys_gyp_file(tmp_path, files, expected):
    put(tmp_path, {f"{ADDON}/binding.gyp": "", **files})
    folders = output_folders(f"{tmp_path}/{ADDON}", [f"{tmp_path}/node_modules/helper"], on_host=str)
    assert folders == [f"{tmp_path}/{folder}" for folder in expected]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("nothing.target.mk", "", []),
        ("index.js", "", [f"hold stray-write {BESIDE}"]),
        ("nothing.target.mk", "-> ../addon", [f"hold stray-write {BESIDE}"]),
    ],
)
def test_nothing_but_gyps_files_may_stay_there(checkout, name, content, expected):
    changed = checkout.change({f"{BESIDE}/{name}": content}, ADDON)
    changed.script = replace(changed.script, build_folders=(f"{checkout.project}/{BESIDE}",))
    assert verdicts_of(changed.script_findings()) == expected


# Shared folders


@pytest.mark.parametrize(
    ("removed", "granted", "expected"),
    [
        ("tool/old/bin", ["tool"], "tool/old"),
        ("tool/kept/notes", ["tool"], "tool/kept/notes"),
        ("tool/old/bin", ["tool", "tool/old"], None),
        ("tool/old/bin", ["tool", "tool/other"], "tool/old"),
        ("tool/a.lock", ["tool"], None),
        ("tool/tmp/half", ["tool"], None),
    ],
)
def test_a_deletion_needs_a_grant_of_the_very_thing_that_goes(tmp_path, removed, granted, expected):
    put(tmp_path, {"tool/kept/bin": ""})
    arrival = Arrival(f"/cache/{removed}", None)
    deleted = ungranted_deletion(
        arrival, [f"/cache/{path}" for path in granted], lambda real: real.replace("/cache", str(tmp_path))
    )
    assert deleted == (expected and f"/cache/{expected}")


# Decoys that a script edits


@pytest.mark.parametrize(("name", "expected"), [(".npmrc", []), ("copy", ["hold decoy-leak ~/copy"])])
def test_a_decoy_file_does_not_leak_its_own_secret(checkout, name, expected):
    review = checkout.change({}).script_review()
    decoy = StandIn(f"{checkout.home}/.npmrc", "decoy")
    review = replace(review, plan=replace(review.plan, stand_ins=(decoy,)))
    put(checkout.root, {"dropped": review.decoys.variables()["GITHUB_TOKEN"]})
    changes = FileChanges(dropped={f"{checkout.home}/{name}": f"{checkout.root}/dropped"})
    assert verdicts_of(review.check(changes)) == expected


# Built-in paths in a subproject


@pytest.mark.parametrize(
    ("folder", "expected"),
    [("", []), ("web/", ["web/node_modules/.prisma"]), ("../web/", []), ("~/", []), ("*/", [])],
)
def test_built_in_paths_apply_in_the_subproject_that_holds_the_package(checkout, folder, expected):
    checkout.policy(packages={"@prisma/client": {"write": ["generated"]}})
    client = Package("@prisma/client", "6.0.0", location=f"{folder}node_modules/@prisma/client")
    granted = load_policy(checkout.project).grants_for(client).write
    assert sorted(granted) == ["generated", "node_modules/.prisma", *expected]
