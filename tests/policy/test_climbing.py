"""Paths that climb from the project to another part of its repository."""

import pytest

from safeinstall.errors import PolicyError
from safeinstall.policy.load import load_policy
from safeinstall.policy.places import Places


@pytest.fixture
def app(policies):
    """A project two folders down in a repository."""
    (policies.root / ".git").mkdir()
    folder = policies.root / "apps/web"
    folder.mkdir(parents=True)
    return folder


def policy_with(project, text):
    (project / "safeinstall.yaml").write_text(text)
    return load_policy(project)


def test_a_path_may_climb_within_the_repository(app):
    policy = policy_with(app, "project: {read: [../api/x/../a.json, ../../shared/*.json], exec: ../../tools/gen}")
    assert policy.project.read == ("../api/a.json", "../../shared/*.json")
    assert policy.project.exec == ("../../tools/gen",)


@pytest.mark.parametrize("section", ["project:\n  read:", "packages:\n  a:\n    ignore:", "deny:\n  write:"])
@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("../../../.ssh", "climbs out"),
        ("../api/../../../other", "climbs out"),
        ("../../.git/config", "git folder"),
        ("../api/.git", "git folder"),
        ("..", "back to the project"),
        ("../*", "back to the project"),
        ("../web/.env", "back to the project"),
    ],
)
def test_the_projects_file_cannot_climb_anywhere_else(app, section, path, cause):
    text = f"{section}\n      - ../api\n      - {path}"
    with pytest.raises(PolicyError, match=f"line {len(text.splitlines())}: .*{cause}"):
        policy_with(app, text)


def test_a_home_folder_is_no_part_of_a_repository(policies):
    text = "project: {read: ../notes}"
    (policies.home / ".git").mkdir()
    with pytest.raises(PolicyError, match="climbs out"):
        policies.load(text)

    (policies.home.parent / ".git").mkdir()
    beside_home = policies.home.parent / "app"
    beside_home.mkdir()
    assert policy_with(beside_home, text).project.read == ("../notes",)
    with pytest.raises(PolicyError, match="home folder"):
        policy_with(beside_home, "project: {read: ../home/.ssh}")


def test_a_copy_without_gits_folder_reaches_as_far_as_its_outermost_package(policies, app):
    (policies.root / ".git").rmdir()
    assert policy_with(app, "project: {read: ../../shared}").project.read == ("../../shared",)
    (policies.root / "package.json").unlink()
    with pytest.raises(PolicyError, match="git init"):
        load_policy(app)


def test_the_users_path_counts_only_where_it_stays_in_the_repository(policies, app):
    policies.user.write_text("project: {read: [../shared, a.json]}\ndeny: {read: ../private}")
    assert load_policy(app).project.read == ("../shared", "a.json")
    at_the_top = load_policy(policies.root)
    assert at_the_top.project.read == ("a.json",)
    assert at_the_top.deny.read == ("../private",)


@pytest.mark.parametrize(
    ("top", "path", "short"),
    [
        ("/home/u/code", "/home/u/code/shared/a.json", "../shared/a.json"),
        ("/home/u/code", "/home/u/code/.git/hooks", ".git/hooks"),
        ("/home/u/code", "/home/u/code/lib/.git/config", "~/code/lib/.git/config"),
        ("/home/u/code", "/home/u/code", "~/code"),
        ("/home/u/code", "/home/u/other/a.json", "~/other/a.json"),
        ("/home/u", "/home/u/code/shared/a.json", "~/code/shared/a.json"),
        ("/home", "/home/u/.ssh", "~/.ssh"),
    ],
)
def test_a_path_is_relative_only_beside_the_project(top, path, short):
    places = Places("/home/u/code/app", "/home/u", f"{top}/.git", top=top)
    assert places.short(path) == short
    assert places.expand(short) == path
