import json
import re
import sys
import tracemalloc
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from safeinstall.core.redactor import scrub
from safeinstall.text import InertStream, inert

quick = settings(derandomize=True, max_examples=400, deadline=None)
ACTIVE = re.compile(r"^\s*::(?!\d)|##(vso|teamcity)?\[|section_(start|end):|\r(?!\n)|[\x1b\x9b\u202e]", re.M)
PIECES = [
    *(
        "\x1b",
        "[",
        "31",
        "8",
        ";",
        "m",
        "\x1b[0m",
        "#",
        "##",
        "vso",
        "teamcity",
        ":",
        "::",
        "1",
        "a",
        "\r",
        "\n",
    ),
    *(
        " ",
        " " * 20,
        "\u3000",
        "section_start",
        "é",
        "\u200d",
        "\ufe0f",
        "\u202e",
        "\x9b",
        "\udcff",
        "\udce2",
    ),
]
texts = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)


def through(*chunks, **options):
    stream = InertStream(**options)
    return b"".join(map(stream.feed, chunks)) + stream.close()


@pytest.mark.parametrize(
    "text",
    [
        *(
            "\x1b]0;title\x07",
            "\x9b2J",
            "a\rb",
            "a\u202eb",
            "::error::x",
            "a\n \t::add-mask::x",
            "a ##[error]x",
        ),
        *("##vso[task.complete]", "##teamcity[message]", "section_start:1:x"),
    ],
)
def test_active_text_is_defused(text):
    assert ACTIVE.search(text)
    assert not ACTIVE.search(inert(text))
    assert not ACTIVE.search(through(text.encode()).decode())


def test_no_control_or_format_character_survives():
    kinds = ("Cc", "Cf", "Cs", "Zl", "Zp")
    hidden = [c for c in map(chr, range(sys.maxunicode + 1)) if unicodedata.category(c) in kinds]
    assert inert("".join(hidden)).isascii()
    assert inert("a\nb\udcff\U000e0041") == r"a\nb\xff\udb40\udc41"


@quick
@given(texts)
def test_inert_gives_one_settled_line(text):
    line = inert(text)
    assert not ACTIVE.search(line)
    assert "\n" not in line
    assert inert(line) == line


@quick
@given(texts, st.booleans(), st.sampled_from(["", "| "]), st.integers(1, 7))
def test_chunking_changes_nothing(text, colour, prefix, size):
    data = text.encode("utf-8", "surrogateescape")
    whole = through(data, colour=colour, prefix=prefix)
    chunks = (data[start : start + size] for start in range(0, len(data), size))
    assert through(*chunks, colour=colour, prefix=prefix) == whole
    if not colour:
        assert not ACTIVE.search(whole.decode())


def test_ordinary_text_is_unchanged():
    data = "├── a@1\tC:\\x\r\n## Title\nstd::map\n::1 localhost\n日本語 ⚠️ 👩‍💻 ❤️‍🔥\nno newline:".encode()
    assert through(data) == data


@quick
@given(st.text() | texts.filter(lambda text: "\udcff" not in text and "\udce2" not in text))
def test_json_keeps_its_value(text):
    assert json.loads(through(json.dumps({"a": text}, ensure_ascii=False).encode())) == {"a": text}


def test_prefix_marks_each_line_and_cannot_be_overwritten():
    assert through(b"a\r\n\nb\rc", prefix="| ") == b"| a\r\n| \n| b\\rc"


def test_colour_is_kept_only_on_request_and_never_leaks():
    assert through(b"\x1b[1;31mred") == b"red"
    assert through(b"\x1b[1;38;5;8mred", colour=True) == b"\x1b[1;38;5;8mred\x1b[0m"
    assert through(b"\x1b[1;8mhidden\x1b[2J", colour=True) == rb"\u001b[1;8mhidden\u001b[2J"
    assert through(b"#\x1b[0m#[error]") == rb"##\u005berror]"


@pytest.mark.parametrize("filler", [b"1", b" ", b":"])
def test_memory_is_bounded_without_a_newline(filler):
    stream = InertStream()
    stream.feed(b"\x1b[" if filler == b"1" else b"\n")
    stream.feed(filler)
    tracemalloc.start()
    for _ in range(100):
        stream.feed(filler * 10_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 300_000


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("git+https://me:p@ss@a.example/x@1", "git+https://a.example/x@1"),
        ("--//a.example/:_authToken=secret next", "--//a.example/:_authToken=*** next"),
        ("npm_config__auth = 'se cret'", "npm_config__auth = ***"),
        ('{"_password": "secret"}', '{"_password": "***"}'),
        ("--_authToken secret", "--_authToken ***"),
        ("https://a.example/@scope/name", "https://a.example/@scope/name"),
        ("https://a.example?@b.example", "https://a.example?@b.example"),
        ("git+ssh://git@a.example/x.git", "git+ssh://git@a.example/x.git"),
    ],
)
def test_scrub(text, expected):
    assert scrub(text) == expected
