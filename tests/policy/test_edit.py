import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from safeinstall.errors import PolicyError, UsageError
from safeinstall.policy.findings import Grant
from tests.policy.files import add_grants

HOST = [Grant("host", "n.test")]


def test_creates_the_file_and_adds_nothing_twice(policies):
    grants = [Grant("host", "*.A.test"), Grant("write", "~/.cache/a/"), Grant("fetch-host", "f.test")]
    added = add_grants(policies.project, "@s/a", grants, offline=True)
    assert added == ["host *.a.test", "write ~/.cache/a", "fetch-host f.test", "offline"]
    assert add_grants(policies.project, "@s/a", grants, offline=True) == []
    assert add_grants(policies.project, ".", [], ignore=[".env"]) == ["ignore .env"]
    assert policies.project.read_text() == (
        'version: 1\npackages:\n  "@s/a":\n    hosts: ["*.a.test"]\n    write: ["~/.cache/a"]\n'
        "    offline: true\nfetch:\n  hosts: [f.test]\nproject:\n  ignore: [.env]\n"
    )


# «» marks what is inserted, and ⟦⟧ what is removed.
@pytest.mark.parametrize(
    "change",
    [
        "# only é 🎉«\nversion: 1\npackages:\n  a:\n    hosts: [n.test]\n»",
        "---\n«version: 1\npackages:\n  a:\n    hosts: [n.test]\n»",
        "# é 🎉\npackages:\n  a:\n    hosts: [o.test«, n.test»]  # why\n",
        "packages:\n  a:\n    hosts: [«n.test»]\n",
        "packages:\n  a:\n    hosts: «[»o.test«, n.test]» # why\n",
        "packages:\n  a:\n    hosts:« [n.test]» # why\n",
        "packages:\n  a:\n    hosts:\n    -   o.test # why\n«    -   n.test\n»\n    skip: true\n",
        "packages:\n  a:\n    hosts: [\n      o.test«,» # why\n«      n.test\n»    ]\n",
        "packages:\n  a:\n    hosts: [\n      o.test,\n«      n.test,\n»    ]\n",
        "packages:\n    b:\n        skip: true\n        # x\n«    a:\n        hosts: [n.test]\n»\n# c\n",
        "packages: # none\n«  a:\n    hosts: [n.test]\n»deny:\n",
        "packages:⟦ {}⟧ # none\n«  a:\n    hosts: [n.test]\n»",
        "packages:\n  'a':⟦ null⟧«\n    hosts: [n.test]»",
        "packages:\n  a: {skip: true«, hosts: [n.test]»}\n",
        '{"packages": {"b": {}«, a: {hosts: [n.test]}»}}',
        "{«packages: {a: {hosts: [n.test]}}»}\n",
        "packages:\n  a:\n    hosts: ⟦>-⟧«[o.test, n.test]» # why⟦\n      o.test⟧\n",
        "packages:\n  a:\n    read: >\n      x\n«    hosts: [n.test]\n»deny:\n",
        "packages:\n  b: &b {hosts: o.test}\n  a:⟦ *b⟧\n«    hosts: [o.test, n.test]\n»",
        "packages:\n  b: &b {hosts: o.test}\n  a:\n    <<: *b\n«    hosts: [o.test, n.test]\n»",
    ],
)
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_everything_else_stays_byte_for_byte(policies, change, encoding, newline):
    # A file of one line has no line ending to follow.
    ending = newline if "\n" in re.sub("«.*?»", "", change, flags=re.S) else "\n"

    def side(drop, keep):
        text = re.sub(f"{drop[0]}.*?{drop[1]}|[{keep}]", "", change, flags=re.S)
        return text.replace("\n", ending).encode(encoding)

    policies.project.write_bytes(side("«»", "⟦⟧"))
    assert add_grants(policies.project, "a", HOST) == ["host n.test"]
    assert policies.project.read_bytes() == side("⟦⟧", "«»")


def test_a_flag_that_was_off_is_turned_on(policies):
    policies.project.write_text("project:\n  skip: no # why\n")
    add_grants(policies.project, ".", [], skip=True)
    assert policies.project.read_text() == "project:\n  skip: true # why\n"


def test_link_and_mode_are_kept(policies, tmp_path):
    real = tmp_path / "real.yaml"
    real.write_text("")
    real.chmod(0o664)
    policies.project.symlink_to(real)
    add_grants(policies.project, "a", HOST)
    assert policies.project.is_symlink()
    assert (real.stat().st_mode & 0o777, "n.test" in real.read_text()) == (0o664, True)


@pytest.mark.parametrize(
    ("text", "key", "grant", "error"),
    [
        ("packages:\n  a: &a {hosts: [o.test]}\n  b: *a\n", "a", HOST[0], PolicyError),
        ("pakages:\n", "a", HOST[0], PolicyError),
        ("", "a", Grant("write", "~"), UsageError),
        ("", "a", Grant("read", "x\nproject: {}"), UsageError),
        ("", "a@latest", HOST[0], UsageError),
    ],
)
def test_a_refusal_changes_nothing(policies, text, key, grant, error):
    policies.project.write_text(text)
    with pytest.raises(error):
        add_grants(policies.project, key, [Grant("env", "FINE"), grant])
    assert policies.project.read_text() == text


def test_edits_at_once_all_land(policies):
    hosts = [f"h{number}.test" for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda host: add_grants(policies.project, "a", [Grant("host", host)]), hosts))
    assert sorted(policies.grants("a").hosts) == hosts


PATHS = st.sampled_from(["no", "1", "null", "a: b", "#x", "é", "[a]", "'", '"', "*", "-", "a, b", "1e3", "~/x"])
NAMES = st.sampled_from(["a", "@s/a", "no", "1"])
ENTRIES = st.none() | st.fixed_dictionaries({}, optional={"read": st.lists(PATHS), "skip": st.booleans()})


@settings(
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.dictionaries(NAMES, ENTRIES), st.sampled_from([True, False, None]), st.integers(2, 5), NAMES, PATHS)
def test_any_layout_gains_just_the_grant(policies, packages, flow, indent, name, path):
    policies.project.write_text(yaml.dump({"packages": packages}, default_flow_style=flow, indent=indent))
    before = policies.grants(name).read
    add_grants(policies.project, name, [Grant("read", path)])
    assert policies.grants(name).read == tuple(dict.fromkeys((*before, path)))
