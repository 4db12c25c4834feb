import os
import shutil
import subprocess
import sys

import pytest

from safeinstall.trace.builtin.tracer import BuiltinTracer
from safeinstall.trace.paths import PathResolver
from safeinstall.trace.strace.parser import StraceParser
from safeinstall.trace.strace.tracer import Strace
from tests.support import tools

# As the launcher starts it. The command's output must stay out of the trace.
UNDER_BUILTIN = """
import ctypes, os, signal, sys
from safeinstall.trace.builtin.inside.start import trace
def become_command():
    os.dup2(2, 1)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    os.execv(sys.argv[1], sys.argv[1:])
ctypes.CDLL(None).prctl(38, 1, 0, 0, 0)  # No new privileges.
trace(become_command, 1, ())
"""


@pytest.fixture(scope="session")
def parse():
    """Read a whole trace, in which process 1 starts in /w, runs `body` and exits."""

    def parse(body, *, links=None, chunk=None):
        data = f'1 execve("/sh", ["sh"], 0x1 /* 0 vars */) = 0\n{body}\n1 +++ exited with 0 +++\n'.encode()
        parser = StraceParser(PathResolver((links or {}).get), cwd="/w")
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


@pytest.fixture(params=["builtin", "strace", pytest.param("new-strace", marks=pytest.mark.full_setup)])
def tracer(request):
    if request.param == "builtin":
        return BuiltinTracer()
    program = shutil.which("strace") if request.param == "strace" else str(tools.need("strace") / "bin/strace")
    return Strace(program, subprocess.check_output([program, "-V"], text=True))


@pytest.fixture
def traced(tracer, tmp_path, work):
    """Run a command under a real tracer. Reading comes afterwards, when the disk is furthest ahead."""

    def traced(*command):
        output = tmp_path / "trace"
        env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
        prefix = tracer.command_prefix(env)
        if prefix is None:
            prefix = [sys.executable, "-c", UNDER_BUILTIN]
        else:  # In the dropper's place, a shell takes the trace away from the command's standard output.
            prefix += ["/bin/sh", "-c", 'exec "$@" >&2', "sh"]
        with output.open("wb") as trace:
            subprocess.run(
                [*prefix, shutil.which(command[0]), *command[1:]],
                cwd=work,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=trace,
                stderr=subprocess.PIPE,
                check=False,
                timeout=60,
            )
        reader = tracer.open_reader(PathResolver(_readlink), cwd=str(work))
        events = reader.feed(output.read_bytes())
        reader.close()
        return events

    return traced
