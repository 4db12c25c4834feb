import os
import shutil
import subprocess

import pytest

from safeinstall.trace.paths import PathResolver
from safeinstall.trace.strace.tracer import Strace

STRACE = Strace(shutil.which("strace"))


@pytest.fixture(scope="session")
def parse():
    """Read a whole trace, in which process 1 starts in /w, runs `body` and exits."""

    def parse(body, *, links=None, chunk=None):
        data = f'1 execve("/sh", ["sh"], 0x1 /* 0 vars */) = 0\n{body}\n1 +++ exited with 0 +++\n'.encode()
        parser = STRACE.open_reader(PathResolver((links or {}).get), cwd="/w")
        chunk = chunk or len(data)
        events = [event for at in range(0, len(data), chunk) for event in parser.feed(data[at : at + chunk])]
        parser.close()
        return events[1:-1]

    return parse


def _readlink(path):
    return os.readlink(path) if os.path.islink(path) else None


@pytest.fixture
def work(tmp_path):
    (tmp_path / "work").mkdir()
    return (tmp_path / "work").resolve()


@pytest.fixture
def traced(tmp_path, work):
    """Run a command under the real strace. Parsing comes afterwards, when the disk is furthest ahead."""

    def traced(*command, skip_execs=0):
        output = tmp_path / "strace.out"
        prefix = STRACE.command_prefix({"PATH": os.environ["PATH"], "HOME": str(tmp_path)})
        # In the dropper's place, a shell takes the trace away from the command's standard output.
        dropper = ["/bin/sh", "-c", 'exec "$@" >&2', "sh", shutil.which(command[0])]
        with output.open("wb") as trace:
            subprocess.run(
                [*prefix, *dropper, *command[1:]],
                cwd=work,
                env={},
                stdin=subprocess.DEVNULL,
                stdout=trace,
                stderr=subprocess.PIPE,
                check=False,
                timeout=60,
            )
        parser = STRACE.open_reader(PathResolver(_readlink), cwd=str(work), skip_execs=1 + skip_execs)
        events = parser.feed(output.read_bytes())
        parser.close()
        return events

    return traced
