"""Commands that tests start, and what they leave."""

import json
import os
import shlex
import signal
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

TIMEOUT = 180  # Only ends a test that hangs.


@dataclass(frozen=True, repr=False)
class Result:
    command: tuple[str, ...]
    code: int
    stdout: str
    stderr: str
    report_text: str | None

    @property
    def report(self) -> dict:
        assert self.report_text is not None, f"no report was written by {self!r}"
        return json.loads(self.report_text)

    @property
    def verdict(self) -> str:
        return self.report["verdict"]

    @property
    def findings(self) -> list[dict]:
        return self.report["findings"]

    @property
    def rules(self) -> set[str]:
        return {finding["rule"] for finding in self.findings}

    @property
    def scripts(self) -> list[dict]:
        return self.report["scripts"]

    def events(self, package: str) -> list[dict]:
        """The traced events of all of the package's scripts."""
        traces = [Path(script["trace"]) for script in self.scripts if script["package"] == package]
        assert traces, f"no script of {package} ran in {self!r}"
        return [json.loads(line) for trace in traces for line in trace.read_bytes().splitlines()]

    def __repr__(self) -> str:
        return (
            f"`{shlex.join(self.command)}` exited {self.code}\n"
            f"--- stdout\n{self.stdout[-3000:]}\n--- stderr\n{self.stderr[-6000:]}"
        )


class Running:
    """A command in a session of its own. Output goes to files, as a stray child would hold a pipe open."""

    def __init__(self, command, *, folder: Path, report: Path, wrapper=(), **options):
        self.command = tuple(map(str, command))
        self._folder = folder
        self._report = report
        with (folder / "stdout").open("wb") as stdout, (folder / "stderr").open("wb") as stderr:
            streams = {"stdin": subprocess.DEVNULL, "stdout": stdout, "stderr": stderr}
            self.process = subprocess.Popen([*wrapper, *self.command], start_new_session=True, **streams | options)
        self.pid = self.process.pid

    @property
    def stdout(self) -> str:
        return (self._folder / "stdout").read_bytes().decode(errors="replace")

    @property
    def stderr(self) -> str:
        return (self._folder / "stderr").read_bytes().decode(errors="replace")

    def send_signal(self, number: int) -> None:
        self.process.send_signal(number)

    def interrupt(self) -> None:
        """Ctrl-C: a terminal signals the whole process group."""
        os.killpg(self.pid, signal.SIGINT)

    def wait(self, timeout: float = TIMEOUT) -> Result:
        try:
            code = self.process.wait(timeout)
        except subprocess.TimeoutExpired:
            os.killpg(self.pid, signal.SIGKILL)
            raise AssertionError(f"hung for {timeout} s: {self.wait()!r}") from None
        report = self._report.read_text() if self._report.is_file() else None
        return Result(self.command, code, self.stdout, self.stderr, report)


def wait_until(condition, timeout: float = 60):
    """Poll `condition`, and return its first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"{condition} was still false after {timeout} s"
        time.sleep(0.02)
    return value


def processes_under(folder: Path) -> dict[int, str]:
    """The command lines of live processes whose arguments, environment or working folder lie in `folder`."""
    found = {}
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # It has ended, or is somebody else's.
            command = (entry / "cmdline").read_bytes()
            clues = command + (entry / "environ").read_bytes() + os.readlink(bytes(entry / "cwd"))
            if bytes(folder) in clues and int(entry.name) != os.getpid():
                found[int(entry.name)] = command.replace(b"\0", b" ").decode(errors="replace")
    return found
