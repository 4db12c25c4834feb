"""The built-in tracer as a Tracer. Every install names it, but its reader is loaded only when a script runs."""

import os
from collections.abc import Mapping
from pathlib import Path

from safeinstall.trace.paths import PathResolver
from safeinstall.trace.tracer import TraceReader

CODE_FOLDER = Path(__file__).with_name("inside")


class BuiltinTracer:
    """The launcher imports it from CODE_FOLDER, and forks. That saves two starts of Python for each script."""

    name = "builtin"
    moves_folders = True
    own_tasks = 1

    def command_prefix(self, env: Mapping[str, str]) -> None:
        return None

    def open_reader(self, resolver: PathResolver, *, cwd: str) -> TraceReader:
        from safeinstall.trace.builtin.reader import RecordReader

        return RecordReader()


def why_unsupported() -> str | None:
    """Return why it is not worth a self-test on this machine, if that is so."""
    machine = os.uname().machine
    if machine != "x86_64":
        return f"it does not know the system calls of {machine}"
    return None
