"""What the user sees while an install runs."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from safeinstall.policy.findings import Package
from safeinstall.report import terminal
from safeinstall.report.terminal import shown
from safeinstall.scripts.results import ScriptRun
from safeinstall.text import InertStream

_REFRESH_SECONDS = 0.15
_SLOW_STEP_SECONDS = 3  # A log only hears of steps that take this long.
_MOST_LOGGED_SCRIPTS = 20
_ERASE_LINE = "\r\x1b[K"
_RESET_STYLE = "\x1b[0m"
_SPINNER = "-\\|/"


class _RunningScript(NamedTuple):
    """A script that has started and not yet ended."""

    package: Package
    event: str

    def __str__(self) -> str:
        return f"{self.package} {self.event}"


class StderrProgress:
    """A status line on a terminal, and a few plain lines elsewhere. It implements `Progress`.

    The package manager's own stderr passes through here too, so that neither writes over the other.
    """

    def __init__(self, *, silent: bool) -> None:
        self._is_terminal = terminal.is_terminal()
        self._began = time.monotonic()
        self._closed = threading.Event()
        self._lock = threading.Lock()  # Guards stderr and all below.
        self._silent = silent
        self._manager_stream = InertStream(colour=terminal.wants_colour())
        self._step: str | None = None
        self._step_began = self._began
        self._running: list[_RunningScript] = []
        self._scripts_seen = 0
        self._status_is_drawn = False
        self._mid_line = False  # The manager has not finished its line, so we may not draw over it.
        threading.Thread(target=self._refresh, name="progress", daemon=True).start()

    def silence(self) -> None:
        """Say nothing more of our own. The manager's stderr still passes."""
        with self._lock:
            self._silent = True
            self._write("")  # Erases the status line.

    def step(self, text: str) -> None:
        with self._lock:
            self._step = shown(text)
            self._step_began = time.monotonic()

    def notice(self, text: str) -> None:
        with self._lock:
            self._say(shown(text, 500))

    def script_started(self, package: Package, event: str) -> None:
        script = _RunningScript(package, event)
        with self._lock:
            self._running.append(script)
            self._scripts_seen += 1
            if self._is_terminal or event == "import":
                return
            if self._scripts_seen <= _MOST_LOGGED_SCRIPTS:
                self._say(f"running {shown(script)}")

    def script_ended(self, run: ScriptRun) -> None:
        script = _RunningScript(run.package, run.event)
        with self._lock:
            if script in self._running:
                self._running.remove(script)
            self._step_began = time.monotonic()  # The time that the script took is not the step's.

    def manager_stderr(self, data: bytes) -> None:
        with self._lock:
            self._write(self._manager_stream.feed(data).decode())

    def close(self) -> None:
        """Erase the status line, and leave stderr at the start of a line."""
        with self._lock:
            self._closed.set()
            self._write(self._manager_stream.close().decode())
            if self._mid_line:
                self._write("\n")

    def _write(self, text: str) -> None:
        """Write `text` in place of the status line, if one is drawn. The caller holds the lock."""
        erase = _ERASE_LINE if self._status_is_drawn else ""
        terminal.write(erase + text)
        self._status_is_drawn = False
        visible = text.removesuffix(_RESET_STYLE)
        if visible:
            self._mid_line = not visible.endswith("\n")

    def _say(self, line: str) -> None:
        """Write a line of our own that stays. The caller holds the lock."""
        if self._silent:
            return
        if self._mid_line:
            # The manager's line is cut here, so what follows must be judged as the start of a line.
            self._write(self._manager_stream.feed(b"\n").decode())
        self._write(f"safeinstall: {line}\n")

    def _refresh(self) -> None:
        """Keep the user informed until we are closed or silenced. It runs in a thread of its own."""
        while not self._closed.wait(_REFRESH_SECONDS) and not self._silent:
            if self._is_terminal:
                self._draw_status()
            else:
                self._log_slow_step()

    def _may_write_status(self) -> bool:
        return not (self._silent or self._mid_line or self._closed.is_set())

    def _log_slow_step(self) -> None:
        """Name the present step, once, if it is slow and no script explains the wait."""
        with self._lock:
            if self._running or not self._may_write_status():
                return
            if self._step and time.monotonic() - self._step_began > _SLOW_STEP_SECONDS:
                self._say(self._step)
                self._step = None

    def _draw_status(self) -> None:
        # Imported by this thread and outside the lock, so that the install never waits for it.
        from rich.cells import set_cell_size

        with self._lock:
            if not self._may_write_status():
                return
            # A line that wraps could not be erased.
            status = set_cell_size(self._status(), terminal.columns() - 1)
            terminal.write(_ERASE_LINE + status.rstrip())
            self._status_is_drawn = True

    def _status(self) -> str:
        elapsed = time.monotonic() - self._began
        frame = int(elapsed / _REFRESH_SECONDS) % len(_SPINNER)
        doing = []
        if self._step:
            doing.append(self._step)
        if self._running:
            doing.append(terminal.listed(self._running))
        return f"{_SPINNER[frame]} safeinstall {elapsed:.0f}s {': '.join(doing)}"


@contextmanager
def open_progress(*, silent: bool) -> Iterator[StderrProgress]:
    """Yield a display of progress, which is cleared when the block ends."""
    progress = StderrProgress(silent=silent)
    try:
        yield progress
    finally:
        progress.close()
