"""A policy opens, and is edited without loss, however its editor saved it."""

import json

import pytest
import yaml

from safeinstall.errors import PolicyError
from safeinstall.policy.findings import Grant
from tests.policy.files import add_grants

BEFORE = "# café 🎉\r\ndeny:\r\n  read: [clé]\r\nproject:\r\n  read: [a]\r\n"
AFTER = BEFORE.replace("[a]", "[a, bé]")
MARK = "\N{BYTE ORDER MARK}"


@pytest.mark.parametrize(
    ("encoding", "mark"),
    [
        ("utf-8", ""),
        ("utf-8", MARK),
        ("utf-16-le", MARK),
        ("utf-16-be", MARK),
        ("utf-32-le", MARK),
        ("utf-32-be", MARK),
    ],
)
def test_an_edit_keeps_the_encoding_byte_order_and_mark(policies, encoding, mark):
    assert policies.load((mark + BEFORE).encode(encoding)).deny.read == ("clé",)
    add_grants(policies.project, ".", [Grant("read", "bé")])
    assert policies.project.read_bytes() == (mark + AFTER).encode(encoding)
    assert policies.load().project.read == ("a", "bé")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (BEFORE.encode() + b"# caf\xe9", "line 6: this is not UTF-8 text"),
        (BEFORE.encode("utf-8-sig") + b"\xe9\n", "line 6: this is not UTF-8 text"),
        # One byte of U+010A is a line feed's.
        (f"{MARK}# \u010a\n#".encode("utf-16-be")[:-1], "line 2: this is not UTF-16-BE text"),
        ((MARK + BEFORE).encode("utf-32-le") + b"\xff" * 4, "line 6: this is not UTF-32-LE text"),
        (BEFORE.encode() + "cooldown: 7d".encode("utf-16-le"), "this is binary"),
        (BEFORE.encode("utf-16-le"), "no byte-order mark"),
    ],
    ids=["latin-1", "latin-1 after a mark", "cut short", "no such character", "two encodings", "no mark"],
)
def test_bad_bytes_name_cause_and_remedy_and_are_never_edited(policies, content, words):
    with pytest.raises(PolicyError, match=words) as raised:
        policies.load(content)
    assert raised.value.remedy == "Save it as UTF-8."
    with pytest.raises(PolicyError, match=words):
        add_grants(policies.project, ".", [Grant("read", "b")])
    assert policies.project.read_bytes() == content


def test_a_stray_zero_byte_cannot_turn_a_policy_into_a_comment(policies):
    content = b"#\0 x\ndeny: {exec: curl}\n"
    assert yaml.safe_load(content.decode(json.detect_encoding(content))) is None
    with pytest.raises(PolicyError, match="this is binary"):
        policies.load(content)


def test_a_conflict_is_refused_even_where_yaml_would_accept_it(policies):
    text = "deny:\n  read: [\n<<<<<<< ours\n    a\n=======\n    b\n>>>>>>> theirs\n  ]\n"
    assert yaml.safe_load(text) == {"deny": {"read": ["<<<<<<< ours a ======= b >>>>>>> theirs"]}}
    with pytest.raises(PolicyError, match="line 3: a merge conflict"):
        policies.load(text)


@pytest.mark.parametrize("fence", ["```", "```yaml", "\n  ```yaml"])
def test_a_markdown_fence_is_named(policies, fence):
    assert policies.load("cooldown: 1h # ```\n").cooldown == 3600
    with pytest.raises(PolicyError, match="Markdown fence"):
        policies.load(f"{fence}\ncooldown: 1h\n```\n")


def test_a_policy_of_one_megabyte_opens_but_cannot_grow(policies):
    full = "cooldown: 1h\n#".ljust(2**20, "#")
    assert policies.load(full).cooldown == 3600
    with pytest.raises(PolicyError, match="would make it larger than 1 MB"):
        add_grants(policies.project, ".", [Grant("read", "b")])
    assert policies.project.read_text() == full
    with pytest.raises(PolicyError, match="is larger than 1 MB"):
        policies.load(full + "#")


@pytest.mark.parametrize(
    ("small", "large", "words"),
    [
        ("a, *a", "&a " + "a" * 100_000 + ", *a" * 200, "aliases expand too far"),
        ("a@1.x 1.x", "a@" + "1.x " * 2000, "range is over 4,096 characters"),
    ],
    ids=["aliases", "range"],
)
def test_a_small_policy_cannot_stand_for_much_work(policies, small, large, words):
    assert policies.load(f"deny: {{packages: [&a {small}]}}").deny.packages
    with pytest.raises(PolicyError, match=words):
        policies.load(f"deny: {{packages: [{large}]}}")
