"""Reading the lockfiles of pnpm and Yarn, and finding their packages on disk."""

import random
from functools import partial

import pytest

from safeinstall.core.identity.sources import Source
from safeinstall.errors import ManagerError
from safeinstall.managers.pnpm.lockfile import parse_lockfile
from safeinstall.managers.stubbed.documents import read_text, tables_in
from safeinstall.managers.stubbed.lockfile import LockedPackage
from safeinstall.managers.stubbed.placement import PackageFolder, Placement
from safeinstall.managers.stubbed.specs import source_of
from safeinstall.managers.yarn.lockfile import parse_berry, parse_classic

PNPM = """lockfileVersion: '9.0'
importers:
  .:
    dependencies:
      alias: {specifier: 'npm:@scope/real@1', version: '@scope/real@1.10.0'}
packages:
  '@scope/real@1.10.0':
    resolution: {integrity: sha512-AAAA}
  served@https://files.example/served.tgz:
    resolution: {tarball: https://files.example/served.tgz}
    version: 2.0.0
"""
CLASSIC = """# yarn lockfile v1

"alias@npm:@scope/real@1":
  version "1.10.0"
  resolved "https://registry.example/@scope/real/-/real-1.10.0.tgz"
  integrity sha512-AAAA

"served@https://files.example/served.tgz":
  version "2.0.0"
  resolved "https://files.example/served.tgz"
"""
BERRY = """__metadata:
  version: 8

"alias@npm:@scope/real@1":
  version: 1.10.0
  resolution: "@scope/real@npm:1.10.0"

"app@workspace:.":
  version: 0.0.0-use.local
  resolution: "app@workspace:."

"served@https://files.example/served.tgz":
  version: 2.0.0
  resolution: "served@https://files.example/served.tgz"
"""
parse_pnpm = partial(parse_lockfile, with_runtimes=True)
each_format = pytest.mark.parametrize(
    ("parse", "text"), [(parse_pnpm, PNPM), (parse_classic, CLASSIC), (parse_berry, BERRY)], ids=["pnpm", "1", "4"]
)


@each_format
def test_a_package_is_known_by_what_is_fetched_and_not_by_its_alias(parse, text):
    real, served = parse(text, "/app")
    assert (real.name, real.version, "alias" in real.folder_names) == ("@scope/real", "1.10.0", True)
    assert served.source == Source("url", "https://files.example/served.tgz")


@each_format
def test_a_file_saved_on_windows_reads_the_same(parse, text, tmp_path):
    (tmp_path / "lock").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert parse(read_text(str(tmp_path / "lock"), shown_as="lock"), "/app") == parse(text, "/app")


@each_format
def test_over_damaged_lockfiles_there_is_a_result_or_a_clear_error(parse, text):
    chance = random.Random(0)
    pieces = ["", "\n", ":", '"', "  ", "@", "#", "[", "{", "*a", "&a ", "\0", "<<<<<<< ours\n", "\\", "patch:", "//["]
    outcomes = set()
    for _ in range(1500):
        start = chance.randrange(len(text))
        damaged = text[:start] + chance.choice(pieces) + text[start + chance.randrange(12) :]
        try:
            outcomes.add(type(parse(damaged, "/app")))
        except ManagerError:
            outcomes.add(ManagerError)
    assert outcomes == {list, ManagerError}


@pytest.mark.parametrize("field", ["name: other", "version: 9.9.9"])
def test_a_pnpm_entry_cannot_contradict_its_key(field):
    with pytest.raises(ManagerError, match="no kind"):
        parse_pnpm(PNPM.replace("sha512-AAAA}", f"sha512-AAAA}}\n    {field}"), "/app")


def test_a_yarn_entry_of_an_unknown_protocol_is_refused():
    with pytest.raises(ManagerError, match="no kind"):
        parse_berry(BERRY.replace("real@npm:1.10.0", "real@exec:./make.js"), "/app")


@pytest.mark.parametrize(
    "text",
    [
        "a: " + "[" * 100 + "]" * 100,
        "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
        "a: 1\na: 2",
        "- a",
    ],
    ids=["deep", "multiplied", "repeated", "list"],
)
def test_yaml_that_is_ambiguous_or_too_large_is_refused(text):
    with pytest.raises(ManagerError, match="cannot be read"):
        tables_in(text, shown_as="file")


@pytest.mark.parametrize(
    ("spec", "source"),
    [
        ("^1.0.0", None),
        ("workspace:*", None),
        ("link:../a", Source("directory", "/a")),
        ("file:a.tgz", Source("file", "/app/a.tgz")),
        ("team/tool#v1", Source("git", "github:team/tool", "v1")),
        ("git+ssh://git@github.com/team/tool.git#commit=abc", Source("git", "github:team/tool", "abc")),
        ("https://user:word@files.example/a.tgz#abc", Source("url", "https://files.example/a.tgz")),
    ],
)
def test_a_spec_leads_to_its_source(spec, source):
    assert source_of(spec, "/app") == source


def test_a_folder_that_two_sources_could_fill_is_in_doubt_whatever_its_manifest_says():
    real = LockedPackage("tool", "1.0.0", None, "sha512-A", frozenset({"tool"}))
    impostor = LockedPackage("impostor", "2.0.0", None, "sha512-B", frozenset({"impostor", "tool"}))
    folder = PackageFolder("/app/node_modules/tool", None, {"name": "tool", "version": "1.0.0"}, None)

    assert Placement([real, impostor]).package_in(folder, must_match=False).doubt
    assert Placement([real]).package_in(folder, must_match=False) == (real, None)
    assert Placement([impostor]).package_in(folder, must_match=False).package == impostor
