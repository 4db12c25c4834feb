"""How far a checkout reaches, and what it may not steer: PATH, the policy's file and the manager's settings."""

import os
from pathlib import Path

import pytest

from safeinstall.checkout import checkout_around, without_programs_of
from safeinstall.cli import trust
from safeinstall.cli.options import GlobalOptions
from safeinstall.cli.policies import policy_at
from safeinstall.errors import ManagerError
from safeinstall.links import links_on_the_way

STRICT = "version: 1\nprofile: strict\n"


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A home folder, and as the current folder the package ~/repo/web of a repository."""
    for name in ("XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", os.environ["PATH"])  # So that it is put back.
    for name in ("package.json", "repo/.git/config", "repo/web/package.json", "repo/web/.git"):
        write(tmp_path / name, "")
    monkeypatch.chdir(tmp_path / "repo/web")
    return tmp_path


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())


def options(**flags):
    return GlobalOptions(flags, {})


def test_a_checkout_is_the_outermost_repository_or_package_below_the_home(home):
    assert checkout_around(".") == str(home / "repo")
    assert checkout_around(str(home / "loose")) == str(home / "loose")
    assert [checkout_around(folder) for folder in (str(home), str(home.parent), "/")] == [None] * 3


def test_a_checkout_that_holds_the_home_is_whole_from_any_of_its_folders(home, monkeypatch):
    (home / "package.json").unlink()
    monkeypatch.setenv("HOME", str(home / "repo/ci/home"))
    assert {checkout_around(folder) for folder in (".", "..", "../ci")} == {str(home / "repo")}
    assert checkout_around("../ci/home/own") == str(home / "repo/ci/home/own")


def test_links_are_followed_as_the_kernel_does(home):
    (home / "repo/deep").symlink_to("web/.././web")
    (home / "short").symlink_to(home / "repo/deep")
    assert links_on_the_way("../../short/../deep/x") == [f"{home}/short", f"{home}/repo/deep", f"{home}/repo/deep"]


@pytest.mark.parametrize("way", ["loop/../out", "far/far/../../out"])
def test_a_way_that_cannot_be_followed_is_an_error(home, way):
    Path("loop").symlink_to("loop")
    Path("out").symlink_to(home)
    Path("far").symlink_to("/".join(["x" * 200] * 20) + "/" + "y" * 70)
    with pytest.raises(OSError, match="form a loop, or lead too far"):
        links_on_the_way(way)
    assert links_on_the_way("out") == [f"{home}/repo/web/out"]


def test_path_loses_what_the_checkout_can_fill(home):
    (home / "into").symlink_to("repo/bin")
    (home / "repo/out").symlink_to("/usr/bin")
    theirs = ["", ".", "bin", f"{home}/repo/bin", f"{home}/into", f"{home}/repo/out", f"{home}/x/../repo"]
    mine = [f"{home}/bin", f"{home}/repository", "/usr/bin"]
    assert without_programs_of([f"{home}/repo"], {"PATH": ":".join(theirs + mine)})["PATH"] == ":".join(mine)
    assert without_programs_of([f"{home}/repo"], {"PATH": "."})["PATH"] == os.defpath


@pytest.mark.parametrize(
    ("file", "text", "flags", "is_trusted"),
    [
        ("unread.yaml", STRICT, {}, True),
        ("safeinstall.yaml", "version: 1 # Not strict.\n", {}, True),
        ("safeinstall.yaml", STRICT, {"profile": "standard"}, True),
        ("unread.yaml", "", {"profile": "strict"}, False),
        ("safeinstall.yaml", STRICT, {}, False),
        ("safeinstall.yaml", STRICT.encode("utf-16"), {}, False),
        ("safeinstall.yaml", 'version: 1\nprofile: "\\x73trict"\n', {}, False),
        ("safeinstall.yaml", "profile: strict\n[", {}, False),
        ("../safeinstall.yaml", STRICT, {}, False),
        ("sub/safeinstall.yaml", STRICT, {}, False),
        ("team.yaml", STRICT, {"policy": "team.yaml"}, False),
        ("../../.config/safeinstall/policy.yaml", STRICT, {}, False),
    ],
)
def test_strict_from_any_layer_is_known_before_the_manager_starts(home, monkeypatch, file, text, flags, is_trusted):
    write(Path(file), text)
    monkeypatch.setenv("PATH", "bin:/usr/bin")
    monkeypatch.setattr(trust, "open_manager", lambda argv, env, from_outside=False: (env["PATH"], from_outside))
    opened = trust.manager_for(options(**flags), dict(os.environ), ["npm", "ci", "--prefix", "sub"])
    assert opened == (("bin:/usr/bin", False) if is_trusted else ("/usr/bin", True))
    assert os.environ["PATH"] == opened[0]


@pytest.mark.parametrize("name", ["safeinstall.yaml", "safeinstall.lock", ".npmrc"])
@pytest.mark.parametrize(
    "target",
    [
        "repo/web/.env",
        ".ssh/{}",
        ".config/gh/hosts.yml",
        ".config/safeinstall/{}",
        "repo/.git/config",
        ".bashrc",
        "a.txt",
    ],
)
def test_settings_that_link_to_another_kind_of_file_are_refused_unread(home, name, target):
    path = home / target.format(name)
    write(path, "# made-up-secret\n")
    Path(name).symlink_to(path)
    with pytest.raises(ManagerError, match="through a link") as refusal:
        policy_at(os.getcwd(), options())
    assert "made-up-secret" not in str(refusal.value)
    with pytest.raises(ManagerError, match="through a link"):
        trust.manager_for(options(), os.environ)

    Path(name).unlink()
    assert policy_at(os.getcwd(), options()).trust_project


@pytest.mark.parametrize(
    ("name", "target"), [("safeinstall.yaml", "team.yml"), ("safeinstall.lock", "a.lock"), (".npmrc", ".npmrc")]
)
def test_shared_settings_work_but_under_strict_only_from_inside_the_checkout(home, name, target):
    for folder in (home, home / "repo"):
        write(folder / target, "version: 1\n")
    Path(name).symlink_to(home / target)
    assert policy_at(os.getcwd(), options()).trust_project
    with pytest.raises(ManagerError, match="outside a checkout"):
        policy_at(os.getcwd(), options(profile="strict"))

    Path(name).unlink()
    Path(name).symlink_to(f"../{target}")
    assert policy_at(os.getcwd(), options(profile="strict")).profile == "strict"


def test_a_chosen_policy_is_followed_through_the_users_links_only(home):
    write(home / ".ssh/policy.yaml", STRICT)
    for link in (home / "mine", home / "repo/ci"):
        link.symlink_to(home / ".ssh")
    assert policy_at(os.getcwd(), options(policy=f"{home}/mine/policy.yaml")).profile == "strict"
    with pytest.raises(ManagerError, match="holds secrets"):
        policy_at(os.getcwd(), options(policy="../ci/policy.yaml"))
