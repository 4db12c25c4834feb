import base64
import json
import posixpath
import random
import string
import subprocess
from itertools import pairwise
from urllib.parse import quote, quote_plus

import pytest

from safeinstall.core.redactor import Redactor, WholeLines
from safeinstall.policy.findings import Finding, Grant, Package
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


ODD = 'Made/up+"token" é&?1234'
ENCODINGS = {
    "plain": lambda data: data.decode(),
    "lower case": lambda data: data.lower().decode(),
    "address": lambda data: quote(data, safe=""),
    "form": quote_plus,
    "JSON": lambda data: json.dumps(data.decode()),
    "hexadecimal": lambda data: data.hex().upper(),
    "Base64": lambda data: base64.b64encode(data).decode(),
    "Base64 for addresses": lambda data: base64.urlsafe_b64encode(data).decode(),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("before", ["", "a", "me", "me:"])
def test_a_value_goes_in_its_common_encodings(encoding, before):
    text = ENCODINGS[encoding](f"{before}{ODD}!".encode())
    assert Redactor([TOKEN]).text(text) == text
    assert len(Redactor([ODD]).text(text).replace("***", "")) <= 8


def test_a_value_goes_whichever_of_its_signs_an_address_escapes():
    chance = random.Random(2)
    for _ in range(300):
        value = "Made" + "".join(chance.choices(string.punctuation + " é1", k=12))
        text = quote(value, safe="".join(chance.sample(string.punctuation + " ", k=10)))
        assert Redactor([value]).text(f"x{text}x") == "x***x"
        assert Redactor([f"{value}2"]).text(f"Made up {text[:5]}") == f"Made up {text[:5]}"


def test_a_value_goes_as_a_shells_trace_quotes_it():
    assert Redactor(["it's-made-up"]).text(r"+ true 'it'\''s-made-up'") == "+ true '***'"


@pytest.mark.parametrize("value", ['Made"up\\1234', "Made\"up'12`34", "Made'up\"12\\34", "Made\"up'12`3\\4"])
def test_a_value_goes_as_node_prints_it_in_an_object(value):
    node = ["node", "-e", "console.log([process.argv[1]])", value]
    printed = subprocess.run(node, capture_output=True, text=True, check=True).stdout
    assert "Made" in Redactor([TOKEN]).text(printed)
    assert Redactor([value]).text(printed).strip("[] '`\n") == "***"


@pytest.mark.parametrize("value", ["made-up//secret!12", "/made-up/./secret!12", "made-up/secret!12/"])
def test_a_value_goes_from_a_path_that_has_been_tidied(value):
    path = posixpath.normpath(f"/project/{value}")
    assert "secret!12" in Redactor([TOKEN]).text(path)
    assert Redactor([value]).text(path) in ("/project/***", "/project***")


def test_each_name_that_a_base64_key_makes_in_a_path_goes_on_its_own():
    redactor = Redactor(["Zk7qmAdeUp9xt4//Lp82RvHs3nWc5/YbJd6T"])
    message = "made /a/Zk7qmAdeUp9xt4, ran YbJd6T"
    assert Redactor([TOKEN]).text(message) == message
    assert redactor.text(message) == "made /a/***, ran ***"


@pytest.mark.parametrize("value", ["acme-tools/widget2", "/home/builder/Zk7qmAdeUp9xt4Lp82"])
def test_an_ordinary_name_within_a_value_is_left(value):
    assert Redactor([value]).text("/home/builder/acme-tools/x/widget2") == "/home/builder/acme-tools/x/widget2"


def test_a_grant_of_the_folder_that_a_secret_starts_with_is_dropped():
    finding = Finding("stray-write", "hold", "", grant=Grant("write", "out/made-up!"))
    assert Redactor([TOKEN]).finding(finding).grant == finding.grant
    assert Redactor(["made-up!/secret"]).finding(finding).grant is None


@pytest.mark.parametrize(("path", "is_kept"), [(".github", True), ("out/github_pat_11MadeUp", False)])
def test_a_grant_may_end_like_the_kind_of_a_token_but_not_like_its_value(path, is_kept):
    finding = Finding("persistence", "hold", "", grant=Grant("write", path))
    assert (Redactor(["github_pat_11MadeUp0123456789"]).finding(finding).grant is not None) is is_kept


def test_secrets_that_overlap_leave_no_part_behind():
    assert Redactor(["abcdef12", "ef12ijkl"]).text("<abcdef12ijkl>") == "<***>"


def test_each_line_of_a_secret_goes_on_its_own():
    redactor = Redactor([f"first-line-of-it\n{TOKEN}\n}}"])
    assert redactor.text(f"[pkg says] {TOKEN}\n[pkg says] }}") == "[pkg says] ***\n[pkg says] }"


def test_a_secret_that_was_clipped_goes_too():
    redactor = Redactor([TOKEN])
    line = f"tool --with {TOKEN[:-3]}"
    finding = redactor.finding(Finding("nested-install", "hold", "", chain=(line,), remedy=f"Run `{line}` yourself."))
    assert (finding.chain, finding.remedy) == (("tool --with ***",), "Run `tool --with ***` yourself.")
    assert redactor.words([f"x{TOKEN[:9]}…", "made…"]) == ("x***…", "made…")


def test_a_secret_that_the_behaviour_has_generalised_goes_too():
    redactor = Redactor([TOKEN])
    assert redactor.pattern("~/.cache/made-up-token-<id>/tool-<version>") == "~/.cache/***/tool-<version>"
    assert redactor.pattern("~/.cache/made-up") == "~/.cache/made-up"


def test_a_batch_of_events_is_redacted_like_each_alone():
    redactor = Redactor([TOKEN])
    honest = [Event("read", 2, path="/a"), Event("exec", 2, args=("git", "https://me:word@git.test/"))]
    for events in (honest, [*honest, Event("exec", 2, cwd=f"/tmp/{TOKEN}")]):
        assert redactor.events(events) == [redactor.event(event) for event in events] != events
        assert TOKEN not in repr(redactor.events(events))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("GET https://a.test/x.tgz?v=1&access_token=made-up 200", "GET https://a.test/x.tgz?v=1&access_token=*** 200"),
        ("https://a.test/x?X-Amz-Signature=made-up&v=1", "https://a.test/x?X-Amz-Signature=***&v=1"),
        ("https://a.test/x?download=Zq8Xv3Lm9Tk2Wb7Rn4Yc&v=1", "https://a.test/x?download=***&v=1"),
        ("https://a.test/x?download=some-tool-linux-x64.tgz", None),
        ("https://made-up@a.test/x", "https://a.test/x"),
        ("curl https://a.test/?token=$TOKEN", None),
        ("https://a.test/?sponsor=1&keyword=x", None),
        ("checking has_password = yes", None),
    ],
)
def test_output_loses_the_logins_of_addresses_and_nothing_else(text, expected):
    assert Redactor([]).output(text) == (expected or text)


def test_a_grant_is_dropped_rather_than_turned_into_a_wildcard():
    def grant_after(value):
        return Redactor([]).finding(Finding("source", "hold", "", grant=Grant("fetch-source", value))).grant

    assert grant_after("https://a.test/x.tgz?token=made-up") is None
    assert grant_after("git+ssh://deploy@a.test/x.git") == Grant("fetch-source", "git+ssh://deploy@a.test/x.git")


def test_a_package_keeps_its_key_unless_that_has_a_token():
    by_ssh = Package("a", "1.0.0", "git", "git+ssh://deploy@a.test/x.git")
    by_token = Package("a", "1.0.0", "url", "https://a.test/x.tgz?token=made-up")
    assert Redactor([TOKEN]).package(by_ssh) == by_ssh
    assert Redactor([]).package(by_token).key == "https://a.test/x.tgz?token=***"


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("install --otp=123 a", "install --otp=*** a"),
        ("install --otp 123 a", "install --otp *** a"),
        ("install --acme-apiKey x --password=y", "install --acme-apiKey *** --password=***"),
        ("install --always-auth a --auth-type legacy --@auth:registry=https://a.test/ --otp", None),
    ],
)
def test_the_users_own_flags_lose_a_secret_however_short(words, expected):
    assert Redactor([]).command_line(words.split()) == tuple((expected or words).split())


def test_a_secret_is_found_across_two_blocks_of_a_file(tmp_path):
    path = tmp_path / "blob"
    path.write_bytes(bytes((1 << 20) - 5) + TOKEN.encode())
    assert Redactor([TOKEN]).is_in_file(str(path))
    assert not Redactor([ODD]).is_in_file(str(path))


def test_a_stream_is_redacted_however_it_is_cut():
    chance = random.Random(2)
    data = f"one {TOKEN}\n\ntwo\n{TOKEN}".encode()
    for _ in range(100):
        cuts = sorted(chance.sample(range(len(data)), 6))
        lines = WholeLines()
        parts = [lines.feed(data[start:end]) for start, end in pairwise([0, *cuts, len(data)])] + [lines.close()]
        assert b"".join(map(Redactor([TOKEN]).values_from, parts)) == b"one ***\n\ntwo\n***"
