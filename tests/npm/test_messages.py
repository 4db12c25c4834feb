"""Reading the hook's questions."""

import copy
import json
import random

import pytest

from safeinstall.core.identity.naming import Planned
from safeinstall.core.identity.sources import Source
from safeinstall.errors import ManagerError
from safeinstall.managers.npm.messages import Plan, RunScript, parse_message

SOURCE = {"type": "git", "place": "github:team/lib", "ref": "main"}
NODE = {
    "path": "/app/node_modules/./lib",
    "name": "lib",
    "version": "1.0.0",
    "integrity": "",
    "source": SOURCE,
    "wanted": [SOURCE],
    "bundler": None,
    "scripts": True,
    "shrinkwrapped": False,
    "patched": False,
}
TARBALL = {"folder": "/a", "source": SOURCE, "downloaded": True, "hashes": ["sha1-a"], "nested": ["/a/node_modules/b"]}
ANSWER = {"folder": "/a", "served": [], "listed": ["sha1-a"], "listedAddress": None, "isUnlisted": False}
LISTING = {"registry": "r", "name": "a", "version": "1", "isAnswered": True, "hashes": [], "hasPublicMarks": False}
PLAN = {"op": "plan", "tree": "/app", "nodes": [NODE], "leftOut": ["/app/node_modules/lib"]}
SCRIPT = {"op": "script", "cwd": "/app", "event": "prepare", "command": "make", "env": {"A": "b"}}
MESSAGES = [
    PLAN,
    SCRIPT,
    {"op": "ready", "workspaces": ["/app/web"]},
    {"op": "young", "name": "lib", "times": {"1.0.0": 5}},
    {"op": "clone", "url": "https://git.test/lib", "source": SOURCE, "checkout": "/cache/x"},
    {
        "op": "build",
        "tree": "/app",
        "nodes": [NODE],
        "building": ["/a"],
        "heldBack": ["/a"],
        "unpacked": [TARBALL],
        "picked": [{"name": "a", "version": "1"}],
    },
    {
        "op": "releases",
        "tree": "/app",
        "round": 1,
        "histories": [{"name": "lib"}],
        "answers": [ANSWER],
        "listings": [LISTING],
    },
]


def parse(message):
    return parse_message(json.dumps(message).encode())


def test_a_message_becomes_a_record():
    source = Source("git", "github:team/lib", "main")
    planned = Planned("/app/node_modules/lib", "lib", "1.0.0", "", source, (source,), None, has_scripts=True)
    assert parse(PLAN) == Plan("/app", [planned], [planned.path])
    assert parse(SCRIPT) == RunScript("/app", "prepare", "make", {"A": "b"})


@pytest.mark.parametrize(
    "message",
    [
        [],
        {"op": "__class__"},
        {"op": "plan", "nodes": []},
        {**PLAN, "nodes": [{**NODE, "source": {**SOURCE, "type": "ftp"}}]},
        {**SCRIPT, "command": ["make"]},
        {**SCRIPT, "env": {"A": 1}},
    ],
)
def test_a_message_of_the_wrong_shape_is_an_error(message):
    with pytest.raises(ManagerError, match="cannot be read"):
        parse(message)


def containers_in(value):
    if isinstance(value, dict | list) and value:
        yield value
        for item in value.values() if isinstance(value, dict) else value:
            yield from containers_in(item)


def test_any_damage_is_either_harmless_or_our_own_error():
    chance = random.Random(1)
    refused = 0
    for _ in range(2000):
        message = json.loads(json.dumps(chance.choice(MESSAGES)))
        container = chance.choice(list(containers_in(message)))
        key = chance.choice(list(container) if isinstance(container, dict) else range(len(container)))
        container[key] = copy.copy(chance.choice([None, 1, 1.5, "text", True, [], [1], {}, {"a": 1}]))
        try:
            parse(message)
        except ManagerError:
            refused += 1
    assert 1000 < refused < 2000
