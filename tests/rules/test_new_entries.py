"""A dependency's write beside its own folder: a block only where it would change what is somebody's."""

import os
from dataclasses import replace

import pytest

from safeinstall.core.identity.vacancies import is_vacant
from safeinstall.policy.findings import Package
from safeinstall.policy.places import Places
from tests.core.checkout import KnownPackages, put
from tests.rules.made_up import APP, DEPENDENCY, HOME, MODULES, do, judged, verdicts


def grants_offered(events, facts):
    findings = judged(events, facts).findings(succeeded=True, kept_files=True)
    return [finding.grant.value for finding in findings]


def test_a_new_entry_is_held_with_a_grant_for_it_alone():
    link = [do("create", f"{MODULES}/@types/tool", "EROFS")]
    with_vacancy = replace(DEPENDENCY, is_vacant=lambda place: place == f"{MODULES}/@types/tool")
    assert verdicts(link, with_vacancy) == "hold stray-write"
    assert grants_offered(link, with_vacancy) == ["node_modules/@types/tool"]
    assert verdicts(link) == "block other-package"


@pytest.mark.parametrize(
    ("place", "expected"),
    [
        ("@types/new", True),
        ("new", True),
        ("@types/mine", True),
        ("@types/theirs", False),
        ("@types", False),
        ("other", False),
        ("other.js", False),
        ("other/node_modules/new", False),
        ("planned", False),
        ("../web/node_modules/new", True),
        ("../web/node_modules/other", False),
    ],
)
def test_a_place_is_vacant_if_an_entry_there_would_replace_or_hide_nothing(tmp_path, place, expected):
    modules = f"{tmp_path}/node_modules"
    put(modules, {"pkg/a": "", "other/a": "", "@types/mine": "-> ../pkg", "@types/theirs": "-> ../other"})
    packages = KnownPackages({f"{modules}/{name}": Package(name, "1.0.0") for name in ("pkg", "other", "planned")})
    assert is_vacant(os.path.normpath(f"{modules}/{place}"), f"{modules}/pkg", packages, on_host=str) == expected


@pytest.mark.parametrize(("written", "grant"), [("web/out.txt", "web/out.txt"), ("web/gen/out.txt", "web/gen")])
def test_no_grant_is_offered_that_covers_the_scripts_own_package(written, grant):
    modules = f"{APP}/web/node_modules"
    facts = replace(DEPENDENCY, folder=f"{modules}/pkg", places=Places(APP, HOME, f"{APP}/.git", (modules,)))
    assert grants_offered([do("create", f"{APP}/{written}")], facts) == [grant]


@pytest.mark.parametrize(("result", "expected"), [("ENOTDIR", ""), ("ok", "hold persistence")])
def test_making_a_folder_below_a_file_is_no_write(result, expected):
    assert verdicts([do("mkdir", f"{APP}/.git/tools", result)]) == expected
