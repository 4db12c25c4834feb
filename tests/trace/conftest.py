import os
import subprocess

import pytest

from safeinstall.trace.paths import Resolver
from safeinstall.trace.strace import OPTIONS, Parser


@pytest.fixture(scope="session")
def parse():
    """Read a whole trace, in which process 1 starts in /w, runs `body` and exits."""

    def parse(body, *, links=None, chunk=None):
        data = f'1 execve("/sh", ["sh"], 0x1 /* 0 vars */) = 0\n{body}\n1 +++ exited with 0 +++\n'.encode()
        parser = Parser(Resolver((links or {}).get), cwd="/w")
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
        subprocess.run(
            ["strace", *OPTIONS, "-o", output, *command],
            cwd=work,
            env={"PATH": os.environ["PATH"], "HOME": str(tmp_path)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
            timeout=60,
        )
        parser = Parser(Resolver(_readlink), cwd=str(work), skip_execs=skip_execs)
        events = parser.feed(output.read_bytes())
        parser.close()
        return events

    return traced
