"""What shows that a tarball is the release that it is named after, and what a manifest's dependency means."""

import json

import pytest

from safeinstall.core.identity.proved import ProvedReleases
from safeinstall.core.identity.scripts import check_command
from safeinstall.core.identity.sources import Source
from safeinstall.core.identity.specs import Candidate, Need, choices_of, is_met_by
from safeinstall.core.identity.tarballs import RegistryRelease, TarballAnswer, TarballQuestion, prove, sole_hash
from safeinstall.policy.findings import Package

RELEASE = RegistryRelease("https://registry.test/private/", "@scope/tool", "1.0.0")
USUAL = "https://registry.test/private/@scope/tool/-/tool-1.0.0.tgz"
ODD = "https://registry.test/other/@scope/tool/-/tool-1.0.0.tgz"
OURS = frozenset({"sha512-a", "sha1-a"})


@pytest.mark.parametrize(
    ("address", "was_downloaded", "answer", "proof"),
    [
        (USUAL, True, {}, "proved"),
        (USUAL, False, {}, "unknown"),
        (USUAL, False, {"served": {"sha512-a"}}, "proved"),
        (USUAL, False, {"served": {"sha512-b"}}, "unknown"),
        (USUAL, False, {"listed": {"sha512-a"}}, "proved"),
        (USUAL, False, {"listed": {"sha1-a"}}, "proved"),
        (USUAL, False, {"listed": {"sha512-b", "sha1-a"}}, "disproved"),
        (USUAL, False, {"is_unlisted": True}, "disproved"),
        ("https://registry.test/private/@scope/tool/-/@scope/tool-1.0.0.tgz", True, {}, "proved"),
        ("https://registry.test/private/download/@scope/tool/1.0.0/0a1b", True, {}, "proved"),
        ("https://registry.test/private/download/@scope/tool/1.0.0/..%2f", True, {}, "unknown"),
        (ODD, True, {}, "unknown"),
        (ODD, True, {"is_unlisted": True}, "unknown"),
        (ODD, True, {"listed": {"sha512-b"}}, "disproved"),
        (ODD, True, {"listed_address": ODD}, "proved"),
        (ODD, False, {"listed_address": ODD}, "unknown"),
    ],
)
def test_only_evidence_about_the_bytes_proves_a_release(address, was_downloaded, answer, proof):
    question = TarballQuestion("/app/node_modules/tool", OURS, address, RELEASE, was_downloaded)
    assert prove(question, TarballAnswer(question.folder, **answer)) == proof


@pytest.mark.parametrize(
    ("integrity", "sole"),
    [
        ("sha512-a", {"sha512-a"}),
        ("sha1-b sha512-a", {"sha512-a"}),
        ("sha512-a sha512-b", set()),
        ("sha1-a sha256-b", set()),
        ("", set()),
    ],
)
def test_a_lockfile_holds_a_tarball_to_a_hash_only_if_it_leaves_no_choice(integrity, sole):
    assert sole_hash(integrity) == sole


def test_a_proof_is_remembered_for_that_registry_and_key_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("SAFEINSTALL_KEY", "one made-up key")
    ProvedReleases().add(RELEASE, "sha512-a")
    assert ProvedReleases().among(RELEASE, ["sha512-a", "sha512-b"]) == {"sha512-a"}
    assert not ProvedReleases().among(RELEASE._replace(registry="https://other.test/"), ["sha512-a"])
    monkeypatch.setenv("SAFEINSTALL_KEY", "another made-up key")
    assert not ProvedReleases().among(RELEASE, ["sha512-a"])


def from_registry(name):
    source = Source("url", f"https://mirror.test/all/{name}/-/{name}-1.0.0.tgz")
    return Candidate(Package(name, "1.0.0"), source, "/app/node_modules/tool")


def from_elsewhere(kind, place):
    return Candidate(Package("tool", "1.0.0", kind, place), Source(kind, place), "/app/node_modules/tool")


TOOL = from_registry("tool")
AT_URL = from_elsewhere("url", "https://files.test/tool.tgz")
AT_FORGE = from_elsewhere("git", "github:team/tool")


@pytest.mark.parametrize(
    ("spec", "fits", "others"),
    [
        ("^1.0.0", TOOL, [from_registry("other"), AT_URL, AT_FORGE]),
        ("npm:fork@^1", from_registry("fork"), [TOOL]),
        ("https://me:word@files.test/tool.tgz", AT_URL, [TOOL, from_elsewhere("url", "https://files.test/b.tgz")]),
        ("https://registry.test/tool/-/tool-1.0.0.tgz", TOOL, [from_registry("other"), AT_URL]),
        ("team/tool#main", AT_FORGE, [TOOL, AT_URL, from_elsewhere("git", "github:other/tool")]),
        ("git+https://github.com/team/tool.git", AT_FORGE, [TOOL]),
        ("file:../tool.tgz", from_elsewhere("file", "/app/tool.tgz"), [TOOL, from_elsewhere("file", "/app/b.tgz")]),
    ],
)
def test_a_dependency_is_the_package_that_its_spec_means(spec, fits, others):
    need = Need("tool", spec, "/app/lib")
    assert is_met_by(need, fits)
    assert [other for other in others if is_met_by(need, other)] == []


def test_a_projects_choices_include_its_overrides_at_any_depth():
    manifest = {"devDependencies": {"a": "npm:z@1"}, "overrides": {"@s/b@2": {".": "npm:c@1", "d": {"e": "$a"}}}}
    choices = sorted((need.name, need.spec) for need in choices_of(manifest, "/app"))
    assert choices == [("@s/b", "npm:c@1"), ("a", "npm:z@1"), ("e", "npm:z@1")]


@pytest.mark.parametrize(
    ("event", "command", "has_gyp", "rule"),
    [
        ("postinstall", "tool run", False, None),
        ("postinstall", "tool run; other", False, "false-identity"),
        ("preinstall", "tool run", False, "false-identity"),
        ("install", "node-gyp rebuild", True, None),
        ("install", "node-gyp rebuild", False, "false-identity"),
    ],
)
def test_a_command_must_be_the_packages_own(tmp_path, event, command, has_gyp, rule):
    (tmp_path / "package.json").write_text(json.dumps({"scripts": {"postinstall": "./node_modules/.bin/tool run"}}))
    if has_gyp:
        (tmp_path / "binding.gyp").touch()
    finding = check_command(Package("tool", "1.0.0"), str(tmp_path), event, command)
    assert (finding.rule if finding else None) == rule
