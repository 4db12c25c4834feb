import json
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from safeinstall.errors import StorageError, TraceError
from safeinstall.trace import store
from safeinstall.trace.events import Event
from safeinstall.trace.store import TraceWriter, new_run_dir, prune_traces, read_trace

text = st.binary(max_size=8).map(os.fsdecode)
events = st.builds(Event, path=text, target=text, args=st.lists(text).map(tuple), port=st.integers(0, 9))


@pytest.fixture
def finished_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    runs = [tmp_path / f"safeinstall/traces/2020010{day}T000000.000000000Z-1" for day in range(1, 6)]
    for run in runs:
        run.mkdir(parents=True)
        (run / "trace.jsonl").write_bytes(b"x" * 100)
    return runs


@settings(derandomize=True, deadline=None, max_examples=50, database=None)
@given(st.lists(events, max_size=5))
def test_round_trip(tmp_path_factory, written):
    path = tmp_path_factory.getbasetemp() / "round-trip.jsonl"
    with TraceWriter(path) as writer:
        writer.write(written)
    assert list(read_trace(path)) == written


def test_file_is_private_and_holds_only_what_is_set(tmp_path):
    with TraceWriter(tmp_path / "t") as writer:
        writer.write([Event("read", 1, path="/a")])
    assert json.loads((tmp_path / "t").read_text()) == {"op": "read", "pid": 1, "result": "ok", "path": "/a"}
    assert (tmp_path / "t").stat().st_mode & 0o777 == 0o600
    with pytest.raises(StorageError):
        TraceWriter(tmp_path / "t" / "below-a-file")


@pytest.mark.parametrize(
    "line", [b'{"op":"re', b"[]", b"\xff", b'{"op":[]}', b'{"op":"read","pid":"1","result":"ok"}', None]
)
def test_damaged_or_missing_file(tmp_path, line):
    if line:
        (tmp_path / "t").write_bytes(line)
    with pytest.raises(TraceError):
        list(read_trace(tmp_path / "t"))


@pytest.mark.parametrize(("keep", "limit", "left"), [(20, 999, 5), (3, 999, 3), (20, 250, 2), (0, 1, 1)])
def test_pruning_keeps_the_newest(finished_runs, monkeypatch, keep, limit, left):
    monkeypatch.setattr(store, "MAX_TOTAL_BYTES", limit)
    prune_traces(keep)
    assert [run for run in finished_runs if run.exists()] == finished_runs[-left:]


def test_pruning_spares_a_run_in_progress(finished_runs):
    running = [new_run_dir(), new_run_dir()]
    prune_traces(1)
    assert sorted(finished_runs[0].parent.iterdir()) == running


def test_only_a_repeated_stat_can_be_left_out(tmp_path):
    stat, read = Event("stat", 1, path="/a"), Event("read", 1, path="/a")
    distinct = [stat, read, read, stat._replace(result="ENOENT"), stat._replace(path="/b")]
    with TraceWriter(tmp_path / "trace") as writer:
        writer.write([*distinct, stat, stat._replace(pid=2)])

    assert list(read_trace(tmp_path / "trace", repeats=False)) == distinct
    assert len(list(read_trace(tmp_path / "trace"))) == 7
