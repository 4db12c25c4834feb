"""Which releases count as installed, for the cooldown."""

import json
import random

import pytest

from safeinstall.releases.installed import installed_releases


def place(folder, name, version="1.0.0", **fields):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "package.json").write_text(json.dumps({"name": name, "version": version, **fields}))


def names(root):
    return {name for name, _ in installed_releases(str(root))}


def test_the_top_of_the_tree_counts_and_all_that_it_depends_on(tmp_path):
    place(tmp_path, "app", devDependencies={"alias": "npm:@acme/real@^2"})
    place(tmp_path / "node_modules/alias", "@acme/real", "2.1.0")
    place(tmp_path / "node_modules/@acme/tool", "@acme/tool", dependencies={"deep": "*", "short": "npm:long"})
    place(tmp_path / "node_modules/@acme/tool/node_modules/deep", "deep", "3.0.0")
    place(tmp_path / "node_modules/@acme/tool/node_modules/short", "long")

    expected = {("@acme/real", "2.1.0"), ("@acme/tool", "1.0.0"), ("deep", "3.0.0"), ("long", "1.0.0")}
    assert installed_releases(str(tmp_path)) == expected


@pytest.mark.parametrize(
    ("fields", "counts"),
    [
        ({"dependencies": {"carried": "*"}}, True),
        ({}, False),
        ({"devDependencies": {"carried": "*"}}, False),
        ({"dependencies": {"carried": "*"}, "bundleDependencies": ["carried"]}, False),
        ({"dependencies": {"carried": "*"}, "bundledDependencies": True}, False),
    ],
)
def test_what_a_package_only_carries_does_not_count(tmp_path, fields, counts):
    place(tmp_path / "node_modules/carrier", "carrier", **fields)
    place(tmp_path / "node_modules/carrier/node_modules/carried", "carried")
    assert ("carried" in names(tmp_path)) == counts


def test_a_package_does_not_count_under_a_name_that_it_gives_itself(tmp_path):
    place(tmp_path / "node_modules/liar", "other")
    assert names(tmp_path) == set()


def test_links_lead_to_the_store_and_through_workspaces_but_not_out_of_the_project(tmp_path):
    root = tmp_path / "app"
    place(root / "node_modules/.store/a@1/node_modules/a", "a", dependencies={"beside": "*"})
    place(root / "node_modules/.store/a@1/node_modules/beside", "beside")
    place(root / "web", "web", devDependencies={"bundler": "*"})
    place(root / "web/node_modules/bundler", "bundler")
    place(tmp_path / "node_modules/outside", "outside")
    for name, target in {
        "a": ".store/a@1/node_modules/a",
        "web": "../web",
        "outside": "../../node_modules/outside",
    }.items():
        (root / "node_modules" / name).symlink_to(target)

    assert names(root) == {"a", "beside", "bundler"}


def test_any_manifest_and_any_cycle_can_be_read(tmp_path):
    chance = random.Random(1)
    values = [None, 1, "npm:", "npm:@", True, ["a"], {"a": "*", "b": "npm:a", "..": "*", "\0": 1, "": None}]
    fields = ("dependencies", "peerDependencies", "bundleDependencies", "version")
    for _ in range(100):
        for name in "ab":
            place(tmp_path / "node_modules" / name, name, **{field: chance.choice(values) for field in fields})
        assert names(tmp_path) == {"a", "b"}
