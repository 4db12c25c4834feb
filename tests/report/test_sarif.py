import json
import re
from dataclasses import replace
from pathlib import Path

import jsonschema
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from safeinstall.policy.findings import Finding, Package
from safeinstall.report.locations import Locator
from safeinstall.report.sarif import to_sarif
from safeinstall.rules.catalogue import RULES
from tests.report.samples import BLOCK, WIDGET, assert_inert, hostile, outcome

# The schema is the OASIS SARIF Technical Committee's, copyright OASIS Open. Its `id` gives its address.
SCHEMA = json.loads(Path(__file__).with_name("sarif-2.1.0.json").read_bytes())
NESTED = replace(BLOCK, package=replace(WIDGET, location="node_modules/@s/a/node_modules/widget"))
V1 = {
    "dependencies": {
        "widget": {},
        "@s/a": {"requires": {"widget": "}"}, "dependencies": {"widget": {"here": 1}}},
    }
}
V3 = {"packages": {"": {"dependencies": {"widget": '"{'}}, NESTED.package.location: {"here": 1}}}


def results(result):
    document = to_sarif(result)
    jsonschema.validate(document, SCHEMA)
    return document["runs"][0]["results"]


@pytest.mark.parametrize("name", ["package-lock.json", "npm-shrinkwrap.json"])
@pytest.mark.parametrize("lock", [V1, V3, V3 | {"dependencies": {}}])
def test_a_result_points_at_the_packages_line(tmp_path, lock, name):
    (tmp_path / ".git").mkdir()
    (project := tmp_path / "my app").mkdir()
    text = json.dumps(lock, indent=2)
    (project / name).write_text(text, "utf-8-sig", newline="\r\n")
    (result,) = results(outcome(NESTED, project=str(project)))
    place = result["locations"][0]["physicalLocation"]
    assert place["artifactLocation"]["uri"] == f"my%20app/{name}"
    assert '"here"' in text.splitlines()[place["region"]["startLine"]]


def test_without_a_lock_entry_it_points_into_the_manifest(tmp_path):
    (tmp_path / "package.json").write_text('{\n"scripts": {\n"postinstall": ""},\n"devDependencies": {\n"widget": ""}}')
    packages = (WIDGET, Package("app", "", "project", "."), Package("other", "1"), None)
    places = [Locator(str(tmp_path)).locate(replace(BLOCK, package=package)) for package in packages]
    assert places == [("package.json", line) for line in (5, 3, 1, 1)]


def test_a_nested_installs_package_is_found_in_that_projects_own_files(tmp_path):
    (tmp_path / "apps/client").mkdir(parents=True)
    lock = {"packages": {"node_modules/widget": {}}, "dependencies": {"widget": {}}}
    (tmp_path / "package-lock.json").write_text(json.dumps(lock))
    (tmp_path / "apps/client/package.json").write_text('{\n"dependencies": {"widget": ""}}')
    nested = replace(BLOCK, package=replace(WIDGET, location="apps/client/node_modules/widget"))
    assert Locator(str(tmp_path)).locate(nested) == ("apps/client/package.json", 2)

    (tmp_path / "apps/client/package-lock.json").write_text(json.dumps(lock, indent=2))
    assert Locator(str(tmp_path)).locate(nested) == ("apps/client/package-lock.json", 3)
    texts = [result["message"]["text"] for result in results(outcome(BLOCK, nested, project=str(tmp_path)))]
    assert [text.partition(":")[0] for text in texts] == [
        "widget@2.3.0 postinstall",
        "widget@2.3.0 postinstall in apps/client",
    ]

    lock["packages"][nested.package.location] = {}  # As if that were a workspace, with a stray lockfile.
    (tmp_path / "package-lock.json").write_text(json.dumps(lock))
    assert Locator(str(tmp_path)).locate(nested) == ("package-lock.json", 1)


@settings(derandomize=True, max_examples=100, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.sampled_from([b"{", b"}", b'"a":', b'"\\x":', b'"', b"\\", b"\xff", b"\n"])))
def test_a_damaged_lockfile_is_no_obstacle(tmp_path, pieces):
    (tmp_path / "package-lock.json").write_bytes(b"".join(pieces))
    assert Locator(str(tmp_path)).locate(BLOCK) == ("package.json", 1)


def test_every_verdict_is_valid():
    assert results(outcome()) == []
    assert results(outcome(Finding("storage", "error", "full"), project=""))[0]["level"] == "error"


def test_every_rule_has_the_texts_that_code_scanning_requires():
    document = to_sarif(outcome(*(replace(BLOCK, rule=rule) for rule in RULES)))
    jsonschema.validate(document, SCHEMA)
    rules = document["runs"][0]["tool"]["driver"]["rules"]
    assert {rule["id"] for rule in rules} == set(RULES)
    for rule in rules:
        for field in ("shortDescription", "fullDescription", "help"):
            assert RULES[rule["id"]] in rule[field]["text"]
            assert len(rule[field]["text"]) <= 1024  # GitHub's limit for the descriptions.


def test_messages_form_no_link_or_placeholder():
    text = results(hostile("warn"))[0]["message"]["text"]
    assert_inert(text)
    assert not re.search(r"[\[\]{}<]", re.sub(r"\\.|\{\{|\}\}", "", text))


def test_fingerprints_follow_the_fault_not_the_path():
    def fingerprint(project, name):
        finding = replace(BLOCK, subject=f"{project}/{name}")
        return results(outcome(finding, project=project))[0]["partialFingerprints"]

    assert fingerprint("/a", ".env") == fingerprint("/b", ".env") != fingerprint("/b", ".npmrc")
