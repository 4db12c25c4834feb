"""What a script may say when it asks for a nested install, and what of that reaches npm."""

import json
import random

import pytest

from safeinstall.managers.npm.nested_request import NpmRequest

REQUEST = {"command": "install", "args": [], "root": "/app/web", "cwd": "/app", "flags": {}, "variables": {}}


def parse(**fields):
    return NpmRequest.parse(json.dumps(REQUEST | fields).encode())


@pytest.mark.parametrize(
    "fields",
    [
        {"command": "publish"},
        {"command": "exec"},
        {"root": None},
        {"args": [1]},
        {"args": ["a\0b"]},
        {"cwd": "\ud800"},
        {"flags": []},
        {"variables": {"A": 1}},
    ],
)
def test_a_line_that_is_no_request_is_refused(fields):
    assert parse().name == "npm install"
    with pytest.raises(ValueError):
        parse(**fields)


def test_a_damaged_line_is_read_or_refused_and_never_crashes():
    chance = random.Random(12)
    whole = json.dumps(REQUEST | {"args": ["a@1"], "flags": {"omit": ["dev"]}, "variables": {"A": "b"}}).encode()
    outcomes = set()
    for line in [b"[" * 100_000, *(damaged(whole, chance) for _ in range(2000))]:
        try:
            outcomes.add(NpmRequest.parse(line).name)
        except ValueError:
            outcomes.add("refused")
    assert outcomes == {"npm install", "refused"}


def damaged(line, chance):
    start = chance.randrange(len(line))
    patch = chance.choice([b"", b"null", b"[]", b"{}", b"1", b'"', b"\\", b"\xff", b"x"])
    return line[:start] + patch + line[start + chance.randrange(8) :]


@pytest.mark.parametrize(
    ("spec", "is_release"),
    [
        ("left", True),
        ("@acme/left@^1.2 || 2", True),
        ("left@npm:other", False),
        ("left@.", False),
        ("../left", False),
        ("left.tgz", False),
        ("team/left", False),
        ("https://a.example/left", False),
    ],
)
def test_only_a_name_with_a_range_counts_as_a_release(spec, is_release):
    assert parse(args=["right", spec]).names_only_releases is is_release
