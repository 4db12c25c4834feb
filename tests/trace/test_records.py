"""The reader of the built-in tracer's records: whole, in pieces, cut short and damaged."""

import os
from random import Random

import pytest

from safeinstall.errors import TraceError
from safeinstall.trace.builtin.inside import records
from safeinstall.trace.builtin.inside.records import RecordWriter, Touch
from safeinstall.trace.builtin.reader import MAX_RECORD, RecordReader
from safeinstall.trace.events import Event
from tests.fuzz.damage import damaged

LOOPBACK = b"020001bb7f000001"
STORY = [
    (Touch(b"exec", b"/sh", b"/bin/sh", (b"/w", b"sh", b"", b"a\nb")), 5, 0),
    (Touch(b"spawn", details=(b"5",)), 6, 0),
    (Touch(records.TASKS), 2, 0),
    (Touch(b"read", "/w/é".encode() + b"\xff", b"/w/link"), 6, 2),
    (Touch(b"chmod", b"/w/f", details=(b"493",)), 6, 0),
    (Touch(b"connect", details=(LOOPBACK,)), 6, 111),
    (Touch(b"listen", details=(b"0100006100",)), 6, 0),
    (Touch(b"exit", details=(b"31",)), 6, 0),
    (Touch(b"exit", details=(b"768",)), 5, 0),
    (Touch(records.TASKS), 0, 0),
    (Touch(records.END), 0, 0),
]
EVENTS = [
    Event("exec", 5, "ok", "/sh", "/bin/sh", ("sh", "", "a\nb"), "/w"),
    Event("spawn", 6, parent=5),
    Event("read", 6, "ENOENT", "/w/é\udcff", "/w/link"),
    Event("chmod", 6, path="/w/f", mode=0o755),
    Event("connect", 6, "ECONNREFUSED", host="127.0.0.1", port=443),
    Event("listen", 6, path="@a\0"),
    Event("forbidden", 6, "EPERM", target="unknown"),
    Event("exit", 6, "SIGSYS"),
    Event("exit", 5, "3"),
]


def written(story):
    reading, writing = os.pipe()
    for record in story:
        RecordWriter(writing).write(*record)
    os.close(writing)
    with open(reading, "rb") as pipe:
        return pipe.read()


def read(data, chunk=1 << 16):
    reader = RecordReader()
    events = [event for at in range(0, len(data), chunk) for event in reader.feed(data[at : at + chunk])]
    reader.close()
    return events


@pytest.mark.parametrize("chunk", [1, 2, 7, 1000])
def test_records_are_read_in_pieces_of_any_size(chunk):
    assert read(written(STORY), chunk) == EVENTS


def test_a_trace_that_is_cut_anywhere_is_refused():
    data = written(STORY)
    for length in range(len(data)):
        with pytest.raises(TraceError, match=r"never started|ended early"):
            read(data[:length])


def test_a_damaged_trace_is_refused_or_gives_absolute_paths():
    data = written(STORY)
    refused = 0
    for seed in range(2000):
        try:
            events = read(damaged(Random(seed), data, [b"\0", b"-1", b"9" * 30, b"exit", b"forbidden", b"end"]))
        except TraceError:
            refused += 1
        else:
            assert all(event.path[:1] in ("", "/", "@") for event in events)
    assert 0 < refused < 2000


@pytest.mark.parametrize(
    ("story", "cause"),
    [
        ([*STORY[:2], (Touch(records.UNREADABLE), 6, 0)], "could not read"),
        ([*STORY, STORY[3]], "out of place"),
        ([STORY[0], (Touch(b"read", b"relative"), 5, 0)], "makes no sense"),
    ],
)
def test_what_cannot_be_judged_is_an_error(story, cause):
    with pytest.raises(TraceError, match=cause):
        read(written(story))


def test_an_endless_record_is_refused():
    with pytest.raises(TraceError, match="too long"):
        read(b"exec\0" + b"x" * (MAX_RECORD + 2), 1 << 22)
