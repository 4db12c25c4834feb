"""The sandbox needs nothing of a tracer but its interface, and takes the exit status from the kernel."""

from dataclasses import dataclass

import pytest

from safeinstall.core.sandbox.run import SandboxResult
from safeinstall.errors import SandboxError, TraceError
from safeinstall.trace.events import Event


class ExitReader:
    """Reads a trace that holds nothing but the command's exit code."""

    live_tasks = 0
    return_code = None

    def feed(self, data):
        self.return_code = int(data)
        return [Event("exit", 1, str(self.return_code))]

    def close(self):
        if self.return_code is None:
            raise TraceError("The trace is empty.", "Retry.")


@dataclass
class ShellTracer:
    """Runs the command, and then the shell code in `afterwards`, with its exit code in $code."""

    afterwards: str
    name = "the shell tracer"
    program = "/bin/sh"
    own_tasks = 1

    def command_prefix(self, env):
        assignments = [f"{name}={value}" for name, value in env.items()]
        return [self.program, "-c", f'"$@"; code=$?; {self.afterwards}', "sh", "/usr/bin/env", *assignments]

    def open_reader(self, resolver, *, cwd, skip_execs=0):
        return ExitReader()


def run_under(boxes, afterwards):
    def run():
        backend = boxes.backend()
        backend.tracer = ShellTracer(afterwards)
        return boxes.run_here("echo 5; exit 3", backend=backend)

    return boxes.call(run)


def test_another_tracer_fits(bubblewrap):
    ran = run_under(bubblewrap, "echo $code; exit $code")

    assert (ran.result, ran.stdout, ran.events) == (SandboxResult(3), "5\n", [Event("exit", 1, "3")])


@pytest.mark.parametrize(
    ("afterwards", "error", "cause"),
    [
        ("echo 0; exit $code", TraceError, "the shell tracer ended before its work was done"),
        ("echo $code; kill -KILL $$", TraceError, "the shell tracer ended before its work was done"),
        ("exit $code", TraceError, "The trace is empty"),
        ("echo no ptrace >&2", SandboxError, r"could not start the shell tracer \(no ptrace\)"),
    ],
)
def test_a_trace_that_does_not_bear_out_the_wait_status_is_an_error(bubblewrap, afterwards, error, cause):
    with pytest.raises(error, match=cause):
        run_under(bubblewrap, afterwards)
