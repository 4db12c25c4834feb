"""Traces on disk: a folder for each run, and in it a JSON Lines file for each script."""

import fcntl
import json
import os
import re
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from json.encoder import encode_basestring_ascii as _quote
from pathlib import Path
from typing import Self, get_args

from safeinstall.dirs import state_dir
from safeinstall.errors import StorageError, TraceError
from safeinstall.trace.events import Event, Op

MAX_TOTAL_BYTES = 500_000_000

_MOST_REMEMBERED, _LONGEST_REMEMBERED = 20_000, 512
_RUN_NAME = re.compile(r"\d{8}T\d{6}\.\d{9}Z-\d+")
_OPS = frozenset(get_args(Op))
_TYPES = {"op": str, "pid": int} | {name: type(value) for name, value in Event._field_defaults.items()}
_TYPES["args"] = list
_RARE_FIELDS = Event._fields[5:]
_RARE_UNSET = Event("exit", 0)[5:]


@contextmanager
def _storing(path: Path) -> Iterator[None]:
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
        with _storing(path):
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, 0o600)
            self._file = os.fdopen(descriptor, "w", encoding="ascii")
            os.fchmod(descriptor, 0o600)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def write(self, events: Iterable[Event]) -> None:
        with _storing(self._path):
            self._file.writelines(map(_line, events))

    def close(self) -> None:
        with _storing(self._path):
            self._file.close()


def _line(event: Event) -> str:
    # Written out by hand, because json.dumps would cost as much as parsing did.
    line = f'{{"op":"{event.op}","pid":{event.pid},"result":{_quote(event.result)}'
    if event.path:
        line += f',"path":{_quote(event.path)}'
    if event.target:
        line += f',"target":{_quote(event.target)}'
    rare = event[5:]
    if rare != _RARE_UNSET:
        for name, value in zip(_RARE_FIELDS, rare, strict=True):
            if value:
                line += f',"{name}":{json.dumps(value, separators=(",", ":"))}'
    return line + "}\n"


def read_trace(path: Path, *, repeats: bool = True) -> Iterator[Event]:
    """Without `repeats`, a `stat` like an earlier one is left out. Those are half of a compile's events."""
    remedy = "Run the install again to record a new one."
    seen: set[bytes] = set()
    try:
        with path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if not repeats and line.startswith(b'{"op":"stat",'):
                    if (question := line.partition(b',"result":')[2]) in seen:
                        continue
                    if len(seen) < _MOST_REMEMBERED and len(question) < _LONGEST_REMEMBERED:
                        seen.add(question)
                try:
                    event = _event(line)
                except (ValueError, TypeError, RecursionError) as error:
                    raise TraceError(f"The trace at {path} is damaged on line {number}.", remedy) from error
                yield event
    except OSError as error:
        raise TraceError(f"Cannot read the trace at {path}: {error.strerror}.", remedy) from error


def _event(line: bytes) -> Event:
    fields = json.loads(line.decode())
    if not isinstance(fields, dict) or fields.get("op") not in _OPS or "result" not in fields:
        raise ValueError("not an event")
    for name, value in fields.items():
        if type(value) is not _TYPES.get(name):
            raise ValueError(f"bad field {name}")
    if "args" in fields:
        fields["args"] = tuple(fields["args"])
        if not all(isinstance(argument, str) for argument in fields["args"]):
            raise ValueError("bad arguments")
    return Event(**fields)


def new_run_dir() -> Path:
    """A fresh folder for one run's traces, safe from pruning for as long as this process lives."""
    traces = state_dir() / "traces"
    with _storing(traces):
        traces.mkdir(parents=True, exist_ok=True, mode=0o700)
        # No one prunes between our making the folder and our locking it.
        guard = _lock(traces, fcntl.LOCK_SH)
        try:
            seconds, nanoseconds = divmod(time.time_ns(), 10**9)
            stamp = time.strftime("%Y%m%dT%H%M%S", time.gmtime(seconds))
            run = traces / f"{stamp}.{nanoseconds:09}Z-{os.getpid()}"
            run.mkdir(mode=0o700)
            _lock(run, fcntl.LOCK_SH)  # Left open: the kernel releases it however we end.
        finally:
            os.close(guard)
    return run


def prune_traces(keep: int = 20) -> None:
    """Keep the newest `keep` runs that fit in MAX_TOTAL_BYTES, the very newest, and any still running."""
    traces = state_dir() / "traces"
    # Tidying must not fail an install; the next run tries again.
    with suppress(OSError):
        runs = sorted(filter(_RUN_NAME.fullmatch, os.listdir(traces)), reverse=True)
        total = 0
        for age, name in enumerate(runs):
            if age < keep:
                total += _size(traces / name)
            if age and (age >= keep or total > MAX_TOTAL_BYTES):
                _remove_unless_running(traces / name)


def _lock(folder: Path, operation: int) -> int:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, operation)
    except OSError as error:
        # Some network file systems cannot lock a folder. There, runs go on and nothing is pruned.
        if isinstance(error, BlockingIOError) or operation & fcntl.LOCK_EX:
            os.close(descriptor)
            raise
    return descriptor


def _size(run: Path) -> int:
    total = 0
    for folder, _, names in os.walk(run):
        for name in names:
            with suppress(FileNotFoundError):
                total += os.lstat(os.path.join(folder, name)).st_size
    return total


def _remove_unless_running(run: Path) -> None:
    with suppress(OSError):
        for folder in (run.parent, run):
            os.close(_lock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB))
        shutil.rmtree(run)
