"""What the user sees while an install runs."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from safeinstall.install.outcome import ScriptRun
from safeinstall.policy.findings import Package
from safeinstall.report import terminal
from safeinstall.report.terminal import shown
from safeinstall.text import InertStream

_REFRESH_SECONDS = 0.15
_SLOW_STEP_SECONDS = 3  # A log only hears of steps that take this long.
_MOST_LOGGED_SCRIPTS = 20
_ERASE_LINE = "\r\x1b[K"


class StderrProgress:
    """A status line on a terminal, and a few plain lines elsewhere."""

    def __init__(self, *, silent: bool) -> None:
        self._silent = silent
        self._live = terminal.is_terminal()
        self._npm = InertStream(colour=terminal.wants_colour())
        self._lock = threading.Lock()  # Guards stderr and all below.
        self._began = self._step_began = time.monotonic()
        self._step = ""
        self._running: list[tuple[Package, str]] = []
        self._scripts_seen = 0
        self._drawn = False
        self._mid_line = False  # npm has not finished its line, so we may not draw over it.
        self._closed = threading.Event()
        threading.Thread(target=self._refresh, name="progress", daemon=True).start()

    def silence(self) -> None:
        with self._lock:
            self._silent = True
            self._write("")

    def step(self, text: str) -> None:
        with self._lock:
            self._step, self._step_began = shown(text), time.monotonic()

    def notice(self, text: str) -> None:
        with self._lock:
            self._say(shown(text, 500))

    def script_started(self, package: Package, event: str) -> None:
        with self._lock:
            self._running.append((package, event))
            self._scripts_seen += 1
            if not self._live and event != "import" and self._scripts_seen <= _MOST_LOGGED_SCRIPTS:
                self._say(f"running {shown(f'{package} {event}')}")

    def script_ended(self, run: ScriptRun) -> None:
        with self._lock:
            if (run.package, run.event) in self._running:
                self._running.remove((run.package, run.event))

    def manager_stderr(self, data: bytes) -> None:
        with self._lock:
            self._write(self._npm.feed(data).decode())

    def close(self) -> None:
        with self._lock:
            self._closed.set()
            self._write(self._npm.close().decode())
            self._end_line()

    def _write(self, text: str) -> None:
        terminal.write(_ERASE_LINE + text if self._drawn else text)
        self._drawn = False
        if visible := text.removesuffix("\x1b[0m"):
            self._mid_line = not visible.endswith("\n")

    def _end_line(self) -> None:
        self._write("\n" if self._mid_line else "")

    def _say(self, line: str) -> None:
        if self._silent:
            return
        if self._mid_line:
            # npm's line is cut here, so what follows must be judged as the start of a line.
            self._write(self._npm.feed(b"\n").decode())
        self._write(f"safeinstall: {line}\n")

    def _refresh(self) -> None:
        while not self._closed.wait(_REFRESH_SECONDS) and not self._silent:
            if self._live:
                self._draw()
            else:
                self._log_slow_step()

    def _log_slow_step(self) -> None:
        with self._lock:
            slow = time.monotonic() - self._step_began > _SLOW_STEP_SECONDS
            if self._step and slow and not (self._running or self._mid_line or self._closed.is_set()):
                self._say(self._step)
                self._step = ""

    def _draw(self) -> None:
        # Imported by this thread and outside the lock, so that the install never waits for it.
        from rich.cells import set_cell_size

        with self._lock:
            if self._silent or self._mid_line or self._closed.is_set():
                return
            elapsed = time.monotonic() - self._began
            spinner = "-\\|/"[int(elapsed / _REFRESH_SECONDS) % 4]
            scripts = terminal.listed([f"{package} {event}" for package, event in self._running])
            doing = ": ".join(part for part in (self._step, scripts) if part)
            # A line that wraps could not be erased.
            status = set_cell_size(f"{spinner} safeinstall {elapsed:.0f}s {doing}", terminal.columns() - 1)
            terminal.write(_ERASE_LINE + status.rstrip())
            self._drawn = True


@contextmanager
def open_progress(*, silent: bool) -> Iterator[StderrProgress]:
    progress = StderrProgress(silent=silent)
    try:
        yield progress
    finally:
        progress.close()
