"""Read the built-in tracer's records as events. `inside/records.py` has the format."""

import errno
import os
import signal
import socket
import sys
from collections.abc import Sequence

from safeinstall.errors import StorageError
from safeinstall.trace.builtin.inside import records
from safeinstall.trace.events import Event, signal_name
from safeinstall.trace.tracer import hidden_call, incomplete, unreadable

MAX_RECORD = 32 << 20  # The longest list of arguments that is recorded fits.

_FILE_OPS = frozenset({"stat", "read", "list", "write", "create", "mkdir", "delete", "symlink", "link", "rename"})
_DEFAULTS_AFTER_TARGET = Event("stat", 0)[Event._fields.index("target") + 1 :]
_LAST_ERRNO = 531  # From 512 they are the kernel's own, which a network file system can let slip.
_RESULTS = {str(number): errno.errorcode.get(number, f"E{number}") for number in range(_LAST_ERRNO + 1)}
_RESULTS.update({"0": "ok", str(errno.EOPNOTSUPP): "EOPNOTSUPP"})
# Where the host lies in each family's address.
_HOSTS = {socket.AF_INET: slice(4, 8), socket.AF_INET6: slice(8, 24)}


class RecordReader:
    """The TraceReader for one run of the built-in tracer.

    Below `feed`, a ValueError or LookupError means that a record makes no sense.
    """

    def __init__(self) -> None:
        self.live_tasks = 0
        self.return_code: int | None = None
        self._first_pid: int | None = None
        self._has_ended = False
        self._partial_field = b""
        self._waiting_fields: list[str] = []  # Of a record that is not whole yet.
        self._waiting_size = 0
        self._trapped_pids: set[int] = set()  # Live processes that have had a `forbidden` event.

    def feed(self, data: bytes) -> list[Event]:
        whole, zero, self._partial_field = (self._partial_field + data).rpartition(b"\0")
        fields = self._waiting_fields
        if zero:
            fields += whole.decode("utf-8", "surrogateescape").split("\0")
        events: list[Event] = []
        try:
            taken = self._read_records(fields, events)
        except (ValueError, LookupError) as error:
            raise unreadable(f"a record makes no sense ({error})") from error
        del fields[:taken]
        self._waiting_size = len(data) if taken else self._waiting_size + len(data)
        if self._waiting_size > MAX_RECORD and (fields or self._partial_field):
            raise unreadable("a record is too long")
        return events

    def close(self) -> None:
        if self._first_pid is None:
            raise incomplete("The script never started")
        has_rest = self._waiting_fields or self._partial_field
        if has_rest or self.live_tasks or self.return_code is None or not self._has_ended:
            raise incomplete("The trace ended early")

    def _read_records(self, fields: list[str], events: list[Event]) -> int:
        """Add the events of each whole record, and return how many fields those had."""
        start = 0
        while start + records.FIELDS_BEFORE_DETAILS <= len(fields):
            details_start = start + records.FIELDS_BEFORE_DETAILS
            kind, pid, error, path, target, count = fields[start:details_start]
            if not count.isdigit() or self._has_ended:
                raise ValueError("it is out of place")
            end = details_start + int(count)
            if end > len(fields):
                break
            if kind in _FILE_OPS and path[0] == "/":
                # This is Event(...) without the constructor's own call, since most records end here.
                known = (kind, int(pid), _RESULTS[error], path, target)
                events.append(tuple.__new__(Event, known + _DEFAULTS_AFTER_TARGET))
            else:
                event = Event("stat", int(pid), _RESULTS[error], path, target)
                events += self._read_rare_record(kind, event, fields[details_start:end])
            start = end
        return start

    def _read_rare_record(self, kind: str, event: Event, details: Sequence[str]) -> list[Event]:
        """Return the events of any record but a plain use of a file. `event` has its other fields."""
        if kind == "exec":
            return [self._exec(event, details)]
        if kind == "spawn":
            return [event._replace(op="spawn", parent=int(details[0]))]
        if kind == "exit":
            return self._exit(event.pid, os.waitstatus_to_exitcode(int(details[0]) & 0xFFFF))
        if kind == "detach":
            return [event._replace(op="detach")]
        if kind == "chmod":
            return [_with_path(event)._replace(op="chmod", mode=int(details[0]) if details else 0)]
        if kind == "connect":
            return [_with_address(event._replace(op="connect"), bytes.fromhex(details[0]))]
        if kind == "listen":
            return [_with_address(event._replace(op="listen"), bytes.fromhex(details[0]))]
        if kind == "forbidden":
            self._trapped_pids.add(event.pid)
            return [event._replace(op="forbidden", target=_call_name(int(details[0]), int(details[1])))]
        self._take_note(kind.encode(), event)
        return []

    def _take_note(self, kind: bytes, fields: Event) -> None:
        """Take a record that is no event."""
        if kind == records.TASKS:
            self.live_tasks = fields.pid
        elif kind == records.END:
            self._has_ended = True
        elif kind == records.UNREADABLE:
            raise hidden_call()
        elif kind == records.HALF_MOVED:
            raise StorageError(
                f"A script renamed {fields.path}, and its files could not all be moved ({fields.result}).",
                "Check the free space, and that the folder holds no mount point and nothing unreadable.",
            )
        else:
            raise ValueError("its kind is unknown")

    def _exec(self, event: Event, details: Sequence[str]) -> Event:
        if self._first_pid is None and event.result == "ok":
            self._first_pid = event.pid
            self.live_tasks = 1
        cwd, *args = details
        return _with_path(event)._replace(op="exec", args=tuple(args), cwd=cwd)

    def _exit(self, pid: int, return_code: int) -> list[Event]:
        events = []
        if return_code == -signal.SIGSYS and pid not in self._trapped_pids:
            events.append(Event("forbidden", pid, "EPERM", target="unknown"))
        self._trapped_pids.discard(pid)
        if pid == self._first_pid and self.return_code is None:  # Its number may be used again.
            self.return_code = return_code
        result = "ok"
        if return_code > 0:
            result = str(return_code)
        elif return_code < 0:
            result = signal_name(-return_code)
        return [*events, Event("exit", pid, result)]


def _with_path(event: Event) -> Event:
    if not event.path.startswith("/"):
        raise ValueError("its path is not absolute")
    return event


def _with_address(event: Event, address: bytes) -> Event:
    """Return the event with the host and port of a socket address, or with the name of an abstract unix socket."""
    family = int.from_bytes(address[:2], sys.byteorder)
    if event.path:
        return _with_path(event)
    if family == socket.AF_UNIX:
        return event._replace(path="@" + address[3:].decode("utf-8", "surrogateescape"))
    for known in socket.AddressFamily:
        if known != family:
            continue
        if known in _HOSTS and len(address) >= _HOSTS[known].stop:
            host = socket.inet_ntop(known, address[_HOSTS[known]])
            return event._replace(host=host, port=int.from_bytes(address[2:4], "big"))
        return event._replace(host=known.name)
    return event._replace(host=hex(family))


def _call_name(abi: int, number: int) -> str:
    """Return the name of a system call, or its number if libseccomp knows none."""
    import pyseccomp  # It is slow to load, and few scripts get here.

    try:
        return str(pyseccomp.resolve_syscall(abi, number).decode())
    except (OSError, ValueError):
        return str(number)
