"""No name or link of a checkout gets a protected file staged, mounted or overwritten."""

import os
from contextlib import suppress
from dataclasses import replace

import pytest
from hypothesis import Phase, find, given, settings
from hypothesis import strategies as st

from safeinstall.core.access.survey import Survey
from safeinstall.core.protected import ProtectedPaths
from safeinstall.core.stage.staging import Staging
from safeinstall.errors import ManagerError, PolicyError, SafeinstallError
from safeinstall.policy.load import load_policy
from safeinstall.policy.model import Deny, Grants
from safeinstall.policy.places import Places
from tests.core.linked_trees import MANIFESTS, ORDINARY, PROTECTED, SECRET, linked_tree

FILES = (*PROTECTED, *ORDINARY, ".git/config", "../other/.git/config")
FOLDERS = sorted({os.path.dirname(name) or "." for name in FILES} | {"../other", "../.kube", "vault", "lib/.aws"})
FREE_NAMES = ("x.tgz", "dep", "hop", "hop/package.json", "src/data", "cache")
GIT_PARTS = (".git", ".git/objects", ".git/refs", ".git/packed-refs", ".git/index", ".git/config", ".git/modules")
LINK_NAMES = (*MANIFESTS, "lib/package.json", "lib/yarn.lock", "node_modules", "node_modules/x", *FREE_NAMES)
GRANTED = ("cache", "src/data", ".git/info")

link_names = st.sampled_from(LINK_NAMES) | st.sampled_from(GIT_PARTS) | st.sampled_from(GRANTED)
paths = st.sampled_from((*FILES, *FOLDERS, *FREE_NAMES))
granted = st.lists(st.sampled_from(GRANTED), max_size=2, unique=True).map(tuple)
checkouts = st.fixed_dictionaries(
    {
        "links": st.dictionaries(link_names, paths, max_size=3),
        "sources": st.lists(st.sampled_from(("x.tgz", "dep", "lib", "..", "../shared")) | paths, max_size=2),
        "named": st.lists(paths, max_size=3),
        "is_strict": st.booleans(),
        "grants": st.builds(Grants, read=granted, write=granted),
    }
)
seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)


def exposed(choices):
    """An install that is refused exposes nothing. A loop of links is refused with an OSError."""
    with linked_tree(**choices) as tree, suppress(SafeinstallError, OSError):
        return tree.exposed()
    return []


@pytest.fixture
def remove_guard(monkeypatch):
    def remove():
        monkeypatch.setattr(ProtectedPaths, "check_source", lambda self, path: None)
        monkeypatch.setattr(ProtectedPaths, "check_link", lambda self, link: os.path.realpath(link))
        monkeypatch.setattr(ProtectedPaths, "_by_any_name", _by_own_name_alone)

    return remove


def _by_own_name_alone(self, path):
    """Enough to keep the project's sources clean when nothing leads round their folders."""
    return self._by_own_name(path)


@seeded
@given(checkouts)
def test_no_plan_exposes_a_protected_file(choices):
    assert exposed(choices) == []


@pytest.mark.parametrize("project", ["app", "."], ids=["below the home", "the home itself"])
def test_the_short_cut_for_sources_passes_nothing_that_is_protected(tmp_path, project):
    folder = tmp_path / project
    policy = replace(load_policy(None), deny=Deny(read=("denied.js", "*.gen.ts")))
    links = {f"{folder}/.env": f"{folder}/linked.js"}
    protected = ProtectedPaths(
        Places(str(folder), str(tmp_path)),
        policy,
        chosen=[str(folder)],
        local_grants={},
        links=links,
        with_tokens=frozenset({f"{folder}/tokens.js"}),
    )
    names = ["plain.js", "denied.js", "a.gen.ts", "linked.js", "tokens.js", ".env.js", ".safeinstall-a.js", "id_rsa"]

    passed = [name for name in names if protected.is_plain_source(f"{folder}/{name}", name)]

    assert passed == ["plain.js"]
    assert protected.protection_of(f"{folder}/plain.js") is None


def test_the_generated_trees_do_expose_one_without_the_guard(remove_guard):
    remove_guard()
    assert exposed({}) == []
    assert find(checkouts, exposed, settings=settings(seeded, phases=[Phase.generate]))


@pytest.mark.parametrize(
    ("choices", "reason"),
    [
        ({"links": {"binding.gyp": ".env"}}, "holds secrets"),
        ({"links": {"package.json": ".env.json"}}, "holds secrets"),
        ({"links": {"package.json": ".aws/package.json"}}, "holds secrets"),
        ({"links": {"package.json": "../.ssh/pkg/package.json"}}, "holds secrets"),
        ({"links": {"package.json": "../dotfiles/kube/package.json"}}, "holds secrets"),
        ({"links": {"yarn.lock": "hop", "hop": ".git/config"}}, "git folder"),
        ({"links": {"package.json": "../.local/state/safeinstall/package.json"}}, "safeinstall's own"),
        ({"links": {"binding.gyp": "private/notes.gyp"}}, "denies"),
        ({"links": {"package-lock.json": "behind-vault/a.json"}}, "denies"),
        ({"links": {"lib/yarn.lock": "lib/.env"}, "sources": ["lib"]}, "holds secrets"),
        ({"links": {"x.tgz": ".env"}, "sources": ["x.tgz"]}, "holds secrets"),
        ({"links": {"dep": "../diary"}, "sources": ["dep"]}, "denies"),
        ({"sources": [".ssh/keys/a.tgz"]}, "holds secrets"),
        ({"sources": [".git"]}, "git folder"),
        ({"sources": [".aws"]}, "holds secrets"),
        ({"sources": ["../.ssh/pkg"]}, "holds secrets"),
    ],
)
def test_a_manifest_or_package_that_is_protected_is_refused(choices, reason, remove_guard):
    with linked_tree(**choices) as tree, pytest.raises(ManagerError, match=reason):
        tree.plan()
    remove_guard()
    assert exposed(choices)


@pytest.mark.parametrize(
    ("link", "target", "reason"),
    [
        ("yarn.lock", "safeinstall.lock", "safeinstall's own"),
        ("package-lock.json", ".github/workflows/ci.json", "run or obey"),
        ("binding.gyp", "../.bashrc", "run or obey"),
        ("binding.gyp", "src/index.js", "another kind"),
        ("package-lock.json", "../shared/package.json", "read and overwrite"),
    ],
)
def test_a_manifest_is_no_way_to_write_another_kind_of_file(link, target, reason):
    with linked_tree(links={link: target}) as tree, pytest.raises(ManagerError, match=reason):
        tree.plan()


@pytest.mark.parametrize("target", ["../shared/package.json", "lib/package.json", "other.json"])
def test_an_honest_link_is_read_and_written_through(target):
    with linked_tree(links={"package.json": target}) as tree:
        assert tree.exposed() == []
        changed = {change.real for change in tree.stage.changes()}
        assert changed == {tree.path(target), tree.path("node_modules/pkg")}


def test_under_strict_a_manifest_stands_for_no_file_of_another_name():
    with linked_tree(links={"package.json": "other.json"}, is_strict=True) as tree, pytest.raises(ManagerError):
        tree.plan()


@pytest.mark.parametrize("name", [".aws/credentials", "lib/.aws/deep", "nested/.git/config", "behind-vault/a.json"])
def test_a_field_that_names_a_path_does_not_open_a_protected_folder(name, monkeypatch):
    with linked_tree(named=[name, "a\0b", "deep/" * 1500]) as tree:
        assert tree.exposed() == []
    monkeypatch.setattr(Staging, "_add_named_file", lambda self, folder, name: self.stage.add(f"{folder}/{name}"))
    assert exposed({"named": [name]})


def test_a_tarball_is_no_way_to_our_own_variables():
    links = {"x.tgz": "/proc/self/environ"}
    with linked_tree(links=links, sources=["x.tgz"]) as tree, pytest.raises(ManagerError, match="holds secrets"):
        tree.plan()
    with linked_tree(links={"x.tgz": "vendor/a.tgz"}, sources=["x.tgz"]) as tree:
        assert tree.plan()[0].access_to(tree.path("vendor/a.tgz")) == "readable"


def test_a_folder_with_a_manifests_name_keeps_its_secrets():
    with linked_tree() as tree:
        tree.write("binding.gyp/.env", SECRET)
        tree.write("binding.gyp/plain", "text")
        assert tree.exposed() == []
        assert tree.staged("binding.gyp/plain") == "text"


def test_a_package_that_holds_the_home_folder_leaves_its_credentials_out():
    with linked_tree(sources=[".."]) as tree:
        assert tree.exposed() == []
        assert tree.staged("../shared/package.json") == "{}"


@pytest.mark.parametrize(
    "choices", [{"chosen": ["../.ssh/pkg"]}, {"grants": Grants(read=("~/.ssh/pkg",))}], ids=["named", "granted"]
)
def test_the_user_can_take_a_package_from_a_secret_folder(choices):
    with linked_tree(sources=["../.ssh/pkg"], **choices) as tree:
        tree.plan()
        assert tree.staged("../.ssh/pkg/package.json") == SECRET


def test_a_grant_opens_one_named_file_of_a_secret_folder():
    with linked_tree(
        named=[".aws/credentials", ".aws/package.json"], grants=Grants(read=(".aws/credentials",))
    ) as tree:
        assert {file.name for file in tree.exposed()} == {"credentials"}


@pytest.mark.parametrize("kind", ["read", "write"])
@pytest.mark.parametrize(
    ("link", "target"),
    [
        (".git/info", ".env"),
        (".git/info", ".git/config"),
        (".git/info", ".github/workflows"),
        ("cache", ".aws"),
        ("cache", "nested/.git"),
    ],
)
def test_a_link_does_not_lead_a_grant_to_what_is_protected(kind, link, target):
    grants = Grants(**{kind: (link,)})
    with linked_tree(links={link: target}, grants=grants) as tree, pytest.raises(PolicyError, match="through a link"):
        tree.plan()
    with linked_tree(links={link: "src"}, grants=grants) as tree:
        assert tree.exposed() == []


def test_a_link_does_not_lead_a_read_grant_to_a_folder_with_secrets_in_it(monkeypatch):
    choices = {"links": {"cache": "lib"}, "grants": Grants(read=("cache",))}
    with linked_tree(**choices) as tree, pytest.raises(PolicyError, match="through a link"):
        tree.plan()
    monkeypatch.setattr(Survey, "_holds_protected", lambda self, folder: False)
    assert exposed(choices)


@pytest.mark.parametrize("choices", [{"sources": ["x.tgz"]}, {"grants": Grants(read=("x.tgz",))}])
def test_a_loop_does_not_hide_the_links_behind_it(choices):
    with linked_tree(links={"loop": "loop", "out": "../.ssh"}, **choices) as tree:
        os.symlink("loop/../out/id_ed25519", tree.path("x.tgz"))
        assert os.path.realpath(tree.path("x.tgz")) in (tree.path("out/id_ed25519"), tree.path("../.ssh/id_ed25519"))
        with pytest.raises(OSError, match="form a loop"):
            tree.plan()


@pytest.mark.parametrize("part", ["objects", "refs", "packed-refs", "index", "config"])
def test_a_part_of_the_git_folder_that_is_a_link_is_not_shown(part):
    target = "../other/.git/objects" if part == "refs" else f"../other/.git/{part}"
    with linked_tree(links={f".git/{part}": target}, grants=Grants(read=(".git/config",))) as tree:
        if part != "config":
            tree.write(".git/config", "")
        assert tree.exposed() == []
    with linked_tree(grants=Grants(read=(".git/config",))) as tree:
        plan = tree.plan()[1]
        assert plan.access_to(tree.path(".git/objects")) == "readable"
        assert SECRET.encode() in plan.content_of(tree.path(".git/config"))
