"""Traces on disk: a folder for each run, and in it a JSON Lines file for each script."""

import json
import os
import re
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from json.encoder import encode_basestring_ascii as _quote
from pathlib import Path
from typing import Self, get_args

from safeinstall.dirs import state_dir
from safeinstall.errors import StorageError, TraceError
from safeinstall.locks import FileLock
from safeinstall.trace.events import Event, Op

MAX_TOTAL_BYTES = 500_000_000

_MOST_STATS_REMEMBERED = 20_000
_LONGEST_STAT_REMEMBERED = 512
_RECORD_AGAIN = "Run the install again to record a new one."
# 20200101T000000.000000000Z-4321: when the run started, and its pid.
_RUN_NAME = re.compile(r"\d{8}T\d{6}\.\d{9}Z-\d+")
# Nearly every line of a trace is like this one, with no escape: {"op":"stat","pid":7,"result":"ok","path":"/usr"}
_TEXT = r'"([ !#-\[\]-~]+)"'
_PLAIN_LINE = (
    rf'\{{"op":"(stat|read)","pid":([1-9]\d{{0,9}}),"result":{_TEXT},"path":{_TEXT}(?:,"target":{_TEXT})?\}}\n'
)
_OPS = frozenset(get_args(Op))
# The type that each field of an event has in JSON.
_FIELD_TYPES = {name: type(default) for name, default in Event._field_defaults.items()}
_FIELD_TYPES.update(op=str, pid=int, args=list)
# Most events set nothing after `target`.
_FIRST_RARE_FIELD = Event._fields.index("target") + 1
_RARE_FIELDS = Event._fields[_FIRST_RARE_FIELD:]
_RARE_DEFAULTS = Event("exit", 0)[_FIRST_RARE_FIELD:]


@contextmanager
def _as_storage_error(path: Path) -> Iterator[None]:
    """Report an OSError as a failure to write the trace at `path`."""
    try:
        yield
    except OSError as error:
        raise StorageError(
            f"Cannot write the trace at {path}: {error.strerror}.",
            "Free some space there, or set XDG_STATE_HOME to a folder that you can write to.",
        ) from error


class TraceWriter:
    """Streams events to a file that only the user can read."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with _as_storage_error(path):
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, 0o600)
            self._file = os.fdopen(descriptor, "w", encoding="ascii")
            os.fchmod(descriptor, 0o600)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def write(self, events: Iterable[Event]) -> None:
        with _as_storage_error(self._path):
            self._file.writelines(map(_encode, events))

    def close(self) -> None:
        with _as_storage_error(self._path):
            self._file.close()


def _encode(event: Event) -> str:
    """Return an event as one line of JSON, without the fields that are not set."""
    # Written out by hand, because json.dumps would cost as much as parsing did.
    line = f'{{"op":"{event.op}","pid":{event.pid},"result":{_quote(event.result)}'
    if event.path:
        line += f',"path":{_quote(event.path)}'
    if event.target:
        line += f',"target":{_quote(event.target)}'
    rare = event[_FIRST_RARE_FIELD:]
    if rare != _RARE_DEFAULTS:
        for name, value in zip(_RARE_FIELDS, rare, strict=True):
            if value:
                line += f',"{name}":{json.dumps(value, separators=(",", ":"))}'
    return line + "}\n"


def read_trace(path: Path, *, repeats: bool = True) -> Iterator[Event]:
    """Yield the events of a stored trace.

    Without `repeats`, a `stat` like an earlier one is left out. Those are half of a compile's events.
    """
    stats_seen: set[bytes] = set()
    try:
        with path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if not repeats and _is_repeated_stat(line, stats_seen):
                    continue
                try:
                    event = _decode(line)
                except (ValueError, TypeError, RecursionError) as error:
                    raise TraceError(f"The trace at {path} is damaged on line {number}.", _RECORD_AGAIN) from error
                yield event
    except OSError as error:
        raise TraceError(f"Cannot read the trace at {path}: {error.strerror}.", _RECORD_AGAIN) from error


def _is_repeated_stat(line: bytes, seen: set[bytes]) -> bool:
    """Return whether a line is a `stat` that differs from one in `seen` by its pid at most. Add it if it is new.

    The line is not decoded, since that is the cost to be saved.
    """
    if not line.startswith(b'{"op":"stat",'):
        return False
    _, _, after_pid = line.partition(b',"result":')
    if after_pid in seen:
        return True
    if len(seen) < _MOST_STATS_REMEMBERED and len(after_pid) < _LONGEST_STAT_REMEMBERED:
        seen.add(after_pid)
    return False


@cache
def _plain_line() -> re.Pattern[str]:
    return re.compile(_PLAIN_LINE, re.ASCII)


def _decode(line: bytes) -> Event:
    """Return the event on a line. Raise ValueError or TypeError if it is anything else."""
    text = line.decode()
    plain = _plain_line().fullmatch(text)
    if plain:  # This is five times as quick as the rest.
        op, pid, result, path, target = plain.groups("")
        return tuple.__new__(Event, (op, int(pid), result, path, target, *_RARE_DEFAULTS))
    fields = json.loads(text)
    if not isinstance(fields, dict):
        raise ValueError("not an object")
    if fields.get("op") not in _OPS or "result" not in fields:
        raise ValueError("not an event")
    for name, value in fields.items():
        if type(value) is not _FIELD_TYPES.get(name):
            raise ValueError(f"bad field {name}")
    if "args" in fields:
        for argument in fields["args"]:
            if not isinstance(argument, str):
                raise ValueError("bad arguments")
        fields["args"] = tuple(fields["args"])
    return Event(**fields)


def new_run_dir() -> Path:
    """Make a fresh folder for one run's traces, safe from pruning for as long as this process lives."""
    traces = state_dir() / "traces"
    with _as_storage_error(traces), ExitStack() as held:
        traces.mkdir(parents=True, exist_ok=True, mode=0o700)
        # Some network file systems cannot lock a folder. There, runs go on and nothing is pruned.
        with suppress(OSError):
            # No one prunes between our making the folder and our locking it.
            held.enter_context(FileLock(traces, shared=True))
        run = traces / _new_run_name()
        run.mkdir(mode=0o700)
        with suppress(OSError):
            FileLock(run, shared=True)  # Never released: the kernel does that however we end.
    return run


def _new_run_name() -> str:
    seconds, nanoseconds = divmod(time.time_ns(), 10**9)
    stamp = time.strftime("%Y%m%dT%H%M%S", time.gmtime(seconds))
    return f"{stamp}.{nanoseconds:09}Z-{os.getpid()}"


def prune_traces(keep: int = 20) -> None:
    """Keep the newest `keep` runs that fit in MAX_TOTAL_BYTES, the very newest, and any still running."""
    # Tidying must not fail an install; the next run tries again.
    with suppress(OSError):
        total = 0
        for newer_runs, run in enumerate(_runs_newest_first()):
            if newer_runs < keep:
                total += _size(run)
            is_surplus = newer_runs >= keep or total > MAX_TOTAL_BYTES
            if is_surplus and newer_runs > 0:
                _remove_unless_running(run)


def _runs_newest_first() -> list[Path]:
    traces = state_dir() / "traces"
    runs = []
    for name in sorted(os.listdir(traces), reverse=True):
        if _RUN_NAME.fullmatch(name):
            runs.append(traces / name)
    return runs


def _size(run: Path) -> int:
    total = 0
    for folder, _, names in os.walk(run):
        for name in names:
            with suppress(FileNotFoundError):
                total += os.lstat(os.path.join(folder, name)).st_size
    return total


def _remove_unless_running(run: Path) -> None:
    """Remove a run's folder, unless its process holds its lock or some run is just starting."""
    with suppress(OSError):
        FileLock(run.parent, patience=0).release()
        FileLock(run, patience=0).release()
        shutil.rmtree(run)
