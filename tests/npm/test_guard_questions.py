"""Reading the questions of the guard on the host."""

import json

import pytest

from safeinstall.errors import ManagerError
from safeinstall.managers.guard_questions import AskDistrust, AskYoungOnHost, Refuse, Screen, parse_question
from safeinstall.releases.cooldown import Resolved

ASKER = {"manager": "npm", "command": "exec"}
PICKED = {"name": "a", "version": "1.0.0", "passedOver": "2.0.0"}
QUESTIONS = [
    ({"op": "refuse", "cause": "No.", "remedy": "Stop."}, Refuse("No.", "Stop.")),
    ({"op": "distrust", "root": "/app"}, AskDistrust("/app")),
    (
        {"op": "young", "root": "/app", "name": "a", "times": {"1.0.0": 5}, "folder": "/cache/x"},
        AskYoungOnHost("/app", "a", {"1.0.0": 5.0}, "/cache/x"),
    ),
    (
        {"op": "screen", "root": "/app", "folder": "/cache/x", "picked": [PICKED], "silent": False},
        Screen("/app", "/cache/x", [Resolved("a", "1.0.0", "2.0.0")], is_silent=False),
    ),
]


@pytest.mark.parametrize(("fields", "expected"), QUESTIONS, ids=[fields["op"] for fields, _ in QUESTIONS])
def test_a_question_is_read_only_if_every_field_has_its_type(fields, expected):
    whole = ASKER | fields
    words, question = parse_question(json.dumps(whole))
    assert (words, type(question), question) == (("npm", "exec"), type(expected), expected)
    for name in whole:
        for wrong in (None, 5, ["text"], {"1.0.0": "text"}):
            with pytest.raises(ManagerError, match="cannot be read"):
                parse_question(json.dumps(whole | {name: wrong}))


@pytest.mark.parametrize("text", ["", "[]", "{", json.dumps(ASKER | {"op": "other"})])
def test_anything_else_is_an_error(text):
    with pytest.raises(ManagerError, match="cannot be read"):
        parse_question(text)
