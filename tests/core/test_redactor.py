import random
import string

import pytest

from safeinstall.core.redactor import Redactor
from safeinstall.policy.findings import Finding, Grant
from safeinstall.trace.events import Event

TOKEN = "made-up-token-1234"


def test_a_known_value_goes_wherever_it_stands():
    chance = random.Random(1)
    for _ in range(300):
        before, after = ("".join(chance.choices(string.printable, k=chance.randrange(20))) for _ in range(2))
        assert TOKEN not in Redactor([TOKEN]).text(before + TOKEN + after)
    assert Redactor([]).text(f"a {TOKEN}") == f"a {TOKEN}"


def test_a_secret_that_contains_another_goes_whole():
    assert Redactor([TOKEN, f"{TOKEN}-longer"]).text(f"{TOKEN}-longer") == "***"


def test_a_value_too_short_to_tell_from_chance_is_left():
    assert Redactor(["node"]).text("node setup.js") == "node setup.js"


def test_an_event_loses_values_and_logins():
    redactor = Redactor([TOKEN])
    event = Event("exec", 2, path=f"/tmp/{TOKEN}", target=f"/{TOKEN}", args=("git", "https://me:word@git.test/", TOKEN))
    assert redactor.event(event) == Event(
        "exec", 2, path="/tmp/***", target="/***", args=("git", "https://git.test/", "***")
    )
    assert redactor.event(Event("lookup", 0, host=f"{TOKEN}.test")).host == "***.test"
    honest = Event("exec", 2, path="/bin/make", args=("make", "-C", "build"))
    assert redactor.event(honest) == honest


def test_a_finding_loses_them_in_all_of_its_text():
    texts = {"command": TOKEN, "chain": (TOKEN,), "subject": TOKEN, "remedy": TOKEN}
    finding = Finding("network", "hold", f"ran {TOKEN}", grant=Grant("host", "cdn.test"), **texts)
    redacted = Redactor([TOKEN]).finding(finding)
    assert TOKEN not in repr(redacted)
    assert (redacted.message, redacted.grant) == ("ran ***", finding.grant)
    assert Redactor([TOKEN]).finding(Finding("stray-write", "hold", "", grant=Grant("write", TOKEN))).grant is None


@pytest.mark.parametrize("flag", ["--_authToken", "--//registry.test/:_authToken", "//registry.test/:_password"])
def test_a_login_is_masked_when_it_is_the_word_after_its_flag(flag):
    words = Redactor(()).words
    assert words(["npm", flag, "made-up", "left"]) == ("npm", flag, "***", "left")
    assert words(["npm", flag, "--next"]) == ("npm", flag, "--next")
    assert words(["npm", f"{flag}s", "made-up"]) == ("npm", f"{flag}s", "made-up")
