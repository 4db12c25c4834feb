"""Which tracer a sandbox uses. It needs nothing of one but its interface, and takes the exit status from the kernel."""

import ctypes
import json
import shutil
from dataclasses import dataclass
from types import SimpleNamespace

import pyseccomp
import pytest

from safeinstall.core.sandbox.run import SandboxResult
from safeinstall.core.sandbox.spec import Mount
from safeinstall.dirs import shipped
from safeinstall.errors import SandboxError, TraceError, UsageError
from safeinstall.trace.builtin.inside import calls, kernel
from safeinstall.trace.events import Event
from safeinstall.trace.strace.calls import MEANINGS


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
    name = "shell"
    moves_folders = False
    own_tasks = 1

    def command_prefix(self, env):
        assignments = [f"{name}={value}" for name, value in env.items()]
        return ["/bin/sh", "-c", f'"$@"; code=$?; {self.afterwards}', "sh", "/usr/bin/env", *assignments]

    def open_reader(self, resolver, *, cwd):
        return ExitReader()


def run_under(boxes, afterwards):
    def run():
        backend = boxes.backend()
        backend.tracers.chosen = ShellTracer(afterwards)
        return boxes.run_here("echo 5; exit 3", backend=backend)

    return boxes.call(run)


def test_another_tracer_fits(bubblewrap):
    ran = run_under(bubblewrap, "echo $code; exit $code")

    assert (ran.result, ran.stdout, ran.events) == (SandboxResult(3), "5\n", [Event("exit", 1, "3")])


@pytest.mark.parametrize(
    ("afterwards", "error", "cause"),
    [
        ("echo 0; exit $code", TraceError, r"tracer \(shell\) ended before its work was done"),
        ("echo $code; kill -KILL $$", TraceError, r"tracer \(shell\) ended before its work was done"),
        ("exit $code", TraceError, "The trace is empty"),
        ("echo no ptrace >&2", SandboxError, r"could not start its tracer \(shell\) \(no ptrace\)"),
    ],
)
def test_a_trace_that_does_not_bear_out_the_wait_status_is_an_error(bubblewrap, afterwards, error, cause):
    with pytest.raises(error, match=cause):
        run_under(bubblewrap, afterwards)


def take_the_listener():
    """Do as WSL 2's mirrored networking does: load a filter, here one that allows everything, and hold its listener."""
    ctypes.CDLL(None).prctl(38, 1, 0, 0, 0)  # No new privileges.
    kernel.add_filter(bytes.fromhex("060000000000ff7f"), 8)


def tracer_used(boxes, before=lambda: None):
    """Return the tracer's name, why it is not the built-in one, and whether the trace shows what the command did."""

    def run():
        before()
        backend = boxes.backend()
        ran = boxes.run_here("cat /etc/passwd", backend=backend)
        saw_it = any(event[2:4] == ("ok", "/etc/passwd") for event in ran.events)
        return backend.tracers.name, backend.tracers.why_not_builtin, saw_it

    return boxes.call(run)


def test_the_builtin_tracer_is_the_default_and_strace_can_be_asked_for(namespaced):
    assert tracer_used(namespaced) == ("builtin", "", True)
    namespaced.env["SAFEINSTALL_TRACER"] = "strace"
    assert tracer_used(namespaced) == ("strace", "SAFEINSTALL_TRACER asks for strace", True)


def test_strace_takes_over_where_the_listener_is_taken(bubblewrap):
    reason = "no seccomp listener can be had (Device or resource busy)"
    assert tracer_used(bubblewrap, take_the_listener) == ("strace", reason, True)
    bubblewrap.env["SAFEINSTALL_TRACER"] = "builtin"
    with pytest.raises(SandboxError, match="no seccomp listener"):
        tracer_used(bubblewrap, take_the_listener)


def test_strace_takes_over_on_another_processor(bubblewrap):
    def pretend():
        from safeinstall.trace.builtin import tracer

        tracer.os = SimpleNamespace(uname=lambda: SimpleNamespace(machine="riscv64"))

    assert tracer_used(bubblewrap, pretend) == ("strace", "it does not know the system calls of riscv64", True)


def test_strace_is_needed_only_as_the_fallback_and_is_never_taken_from_a_package(bubblewrap):
    programs = bubblewrap.root / "programs"
    (programs / "node_modules/.bin").mkdir(parents=True)
    (programs / "node_modules/.bin/strace").symlink_to(shutil.which("strace"))
    (programs / "bwrap").symlink_to(shutil.which("bwrap"))
    bubblewrap.env["PATH"] = f"{programs}/node_modules/.bin:{programs}"

    assert tracer_used(bubblewrap) == ("builtin", "", True)
    with pytest.raises(SandboxError, match=r"no seccomp listener.*strace is not installed.*apt install strace"):
        tracer_used(bubblewrap, take_the_listener)
    (programs / "node_modules/.bin/strace").rename(programs / "strace")
    assert tracer_used(bubblewrap, take_the_listener)[0] == "strace"


def test_an_unknown_tracer_is_refused(bubblewrap):
    bubblewrap.env["SAFEINSTALL_TRACER"] = "none"
    with pytest.raises(UsageError, match="auto, builtin, strace"):
        tracer_used(bubblewrap)


def test_the_builtin_tracer_watches_each_allowed_call_that_strace_does():
    rules = json.loads((shipped("profiles") / "seccomp.json").read_text())["syscalls"]
    allowed = {name for rule in rules if rule["action"] == "SCMP_ACT_ALLOW" for name in rule["names"]}
    watched = {pyseccomp.resolve_syscall(pyseccomp.Arch.X86_64, number).decode() for number in calls.WATCHED}
    only_keep_track = {"dup", "dup2", "dup3", "fcntl", "fchdir"}  # The built-in tracer asks the kernel instead.
    assert watched == (allowed & MEANINGS.keys()) - only_keep_track


def test_the_tracer_opens_nothing_for_a_script_that_only_its_own_capabilities_allow(each):
    script = """
import os
for number, name in enumerate(["environ", "mem", "maps", "fd/1", "cwd/etc/passwd"]):
    for process in (1, os.getppid(), os.getpid()):
        os.symlink(f"/proc/{process}/{name}", f"{process}-{number}")
        os.chdir("/proc")
        for path in (f"/work/{process}-{number}", *(f"{way}{process}/{name}" for way in ("/proc/", "", "../proc/"))):
            try:
                os.open(path, os.O_RDONLY)
                print("own" if process == os.getpid() else path)
            except OSError:
                pass
        os.chdir("/work")
"""
    assert set(each.run(script, python=True).stdout.split()) == {"own"}


def test_what_is_mounted_in_usr_is_looked_at_anew_each_time(bubblewrap):
    mount = Mount(bubblewrap.work, "/usr/src/app", writable=True)
    ran = bubblewrap.run("cat /usr/src/app/new; echo made > new; cat /usr/src/app/new", mounts=[mount])
    assert ran.stdout == "made\n"
    assert [event.result for event in ran.events if event.path == "/usr/src/app/new"] == ["ENOENT", "ok"]
