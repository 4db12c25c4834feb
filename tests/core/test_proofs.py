"""What shows that a tarball is the release that it is named after, and what a manifest's dependency means."""

import json

import pytest

from safeinstall.core.identity.dependencies import is_what_was_asked_for, specs_chosen_in
from safeinstall.core.identity.proved import ProvedReleases
from safeinstall.core.identity.scripts import check_command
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


@pytest.mark.parametrize(
    ("spec", "fits", "does_not"),
    [
        ("^1.0.0", Package("tool", "1.0.0"), Package("other", "1.0.0")),
        ("^1.0.0", Package("tool", "1.0.0"), Package("tool", "1.0.0", "url", "https://files.test/tool.tgz")),
        ("^1.0.0", Package("tool", "1.0.0"), Package("tool", "1.0.0", "bundled", "outer>tool")),
        ("npm:@scope/fork@^1", Package("@scope/fork", "1.0.0"), Package("tool", "1.0.0")),
        ("team/tool#main", Package("tool", "", "git", "github:team/tool"), Package("other", "1.0.0")),
        ("file:../tool", Package("tool", "", "file", "file:tool"), Package("tool", "", "git", "github:team/tool")),
    ],
)
def test_a_dependency_is_the_package_that_its_spec_means(spec, fits, does_not):
    assert is_what_was_asked_for(fits, "tool", spec)
    assert not is_what_was_asked_for(does_not, "tool", spec)


def test_a_projects_choices_include_its_overrides_at_any_depth():
    manifest = {"devDependencies": {"a": "1"}, "overrides": {"@s/b@2": {".": "npm:c@1", "d": {"e": "team/e"}}}}
    assert sorted(specs_chosen_in(manifest)) == [("@s/b", "npm:c@1"), ("a", "1"), ("e", "team/e")]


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
