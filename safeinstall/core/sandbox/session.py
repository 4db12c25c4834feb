"""The life of one sandbox: start a box, hand the launcher its job, and make sure that it all ends."""

import contextlib
import marshal
import os
import select
import socket
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from safeinstall.cancel import Cancel
from safeinstall.core.disk import NO_ROOM
from safeinstall.core.sandbox import seccomp
from safeinstall.core.sandbox.backend import Backend, Box, runs_as_root
from safeinstall.core.sandbox.channel import (
    MARSHAL_VERSION,
    RETRY,
    LauncherChannel,
    LauncherNews,
    NoOverlay,
    sandbox_failure,
)
from safeinstall.core.sandbox.host import umask
from safeinstall.core.sandbox.meters import SandboxProcesses
from safeinstall.core.sandbox.mounts import launcher_folder, overlay_job
from safeinstall.core.sandbox.spec import Mount, Spec
from safeinstall.errors import SandboxError
from safeinstall.trace.tracer import Tracer

_START_TIMEOUT = 120
_STOP_TIMEOUT = 10
_START_POLL_MS = 100
# No single file may pass the disk limit by more than this, however fast it grows.
_FILE_SIZE_SLACK = 1 << 30


class SandboxPipes(NamedTuple):
    """The reading end of each stream from a sandbox, in the order in which the launcher takes the writing ends."""

    stdout: int
    stderr: int
    trace: int
    notes: int  # What the launcher and the tracer have to say themselves.


@dataclass(frozen=True, slots=True)
class ReadySandbox:
    """A sandbox whose launcher has its job and waits to be told to start it."""

    launcher: LauncherChannel
    pipes: SandboxPipes
    processes: SandboxProcesses
    sockets: list[socket.socket]  # For the spec's TCP ports, then its UDP ports. The session does not close them.
    tracer: Tracer | None


@contextlib.contextmanager
def as_sandbox_error() -> Iterator[None]:
    """Report an OSError as the sandbox's. Put it around our own calls only: a callback's errors are the caller's."""
    try:
        yield
    except OSError as error:
        if error.errno in NO_ROOM:
            raise
        raise SandboxError(f"The sandbox failed ({error}).", RETRY) from error


class SandboxSession:
    """Owns one sandbox, as a context manager. On leaving it, no process of the sandbox is alive."""

    def __init__(self, backend: Backend, spec: Spec, cancel: Cancel) -> None:
        self._backend = backend
        self._spec = spec
        self._cancel = cancel
        self._closers = contextlib.ExitStack()
        # Each is set as soon as it exists, so that `stop` can end a sandbox at any stage.
        self._box: Box | None = None
        self._launcher: LauncherChannel | None = None
        self._processes: SandboxProcesses | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        try:
            self.stop()
        except SandboxError:
            # An engine's failure here must not replace the error that is already on its way.
            if error is None:
                raise
        finally:
            self._closers.close()

    def start(self, mounts: Mapping[str, Mount]) -> LauncherChannel | None:
        """Start the box, and return the connection to its launcher. Return None if cancelled first."""
        if self._cancel.is_set():
            return None
        path = launcher_folder(self._spec) / "control"
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
            _listen_at(listener, path)
            self._box = self._backend.start(list(mounts.values()), self._spec)
            if not self._wait_for_launcher(listener, self._box):
                return None
            connection, _ = listener.accept()
        self._launcher = LauncherChannel(connection, self._backend.name)
        path.unlink()
        connection.settimeout(_START_TIMEOUT)
        _volunteer_for_oom(self._launcher.pid)
        return self._launcher

    def hand_over(self, launcher: LauncherChannel, mounts: Mapping[str, Mount]) -> ReadySandbox:
        """Send the job, and collect what the launcher has opened for it."""
        pipes = self._send_job(launcher, mounts)
        proc = launcher.receive_descriptor(LauncherNews.PROC)
        self._closers.callback(os.close, proc)
        self._processes = self._backend.processes(proc, launcher.pid)
        sockets = []
        with contextlib.ExitStack() as closed_on_failure:
            for _port in (*self._spec.tcp_ports, *self._spec.udp_ports):
                bound = socket.socket(fileno=launcher.receive_descriptor(LauncherNews.SOCKET))
                sockets.append(closed_on_failure.enter_context(bound))
            problem = launcher.wait_until_ready()
            tracer = self._backend.tracers.settle(problem) if self._spec.traced else None
            if self._spec.layers and not (tracer and tracer.moves_folders):
                raise NoOverlay("The tracer cannot move a folder of an overlay.", RETRY)
            closed_on_failure.pop_all()
        return ReadySandbox(launcher, pipes, self._processes, sockets, tracer)

    def stop(self) -> None:
        """End every process of the sandbox, and wait for that. The pipes stay open, to be drained."""
        box = self._box
        if box is None:
            return
        self._box = None
        try:
            if self._launcher:
                self._launcher.hang_up()
            self._wait_until_empty()
        finally:
            box.remove()
        if not self._wait_until_empty():
            raise sandbox_failure(self._backend.name, "has processes that cannot be killed")

    def _wait_for_launcher(self, listener: socket.socket, box: Box) -> bool:
        """Return True once the launcher has connected, or False if cancelled first."""
        deadline = time.monotonic() + _START_TIMEOUT
        poller = select.poll()
        poller.register(listener, select.POLLIN)
        while not poller.poll(_START_POLL_MS):
            if self._cancel.is_set():
                return False
            if not box.running() or time.monotonic() > deadline:
                raise sandbox_failure(self._backend.name, "did not start", box.last_words())
        return True

    def _send_job(self, launcher: LauncherChannel, mounts: Mapping[str, Mount]) -> SandboxPipes:
        """Send the job as a file with no name, and a pipe for each stream. Return our ends of the pipes."""
        with contextlib.ExitStack() as closed_once_sent:
            path = self._spec.scratch / "job"
            job = closed_once_sent.enter_context(open(path, "x+b", opener=_open_private))
            path.unlink()
            job.write(_encode_job(self._backend, self._spec, mounts))
            job.flush()
            readers = []
            writers = []
            for _stream in SandboxPipes._fields:
                reader, writer = os.pipe()
                self._closers.callback(os.close, reader)
                closed_once_sent.callback(os.close, writer)
                os.set_blocking(reader, False)
                readers.append(reader)
                writers.append(writer)
            launcher.send_job([job.fileno(), *writers])
        return SandboxPipes(*readers)

    def _wait_until_empty(self) -> bool:
        """Return True once no process is left, or False if some outlast our patience."""
        if self._processes is None:  # No command can have started.
            return True
        deadline = time.monotonic() + _STOP_TIMEOUT
        while not self._processes.gone():
            if time.monotonic() > deadline:
                return False
            time.sleep(0.001)
        return True


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _listen_at(listener: socket.socket, path: Path) -> None:
    """Listen at `path`, for one connection from our own user."""
    # A socket's address holds 108 bytes, and the scratch folder's path may be longer.
    folder = os.open(path.parent, os.O_PATH)
    try:
        listener.bind(f"/proc/self/fd/{folder}/{path.name}")
    finally:
        os.close(folder)
    path.chmod(0o600)
    listener.listen(1)


def _volunteer_for_oom(launcher_pid: int) -> None:
    """Have the kernel pick the sandbox before the user's programs, if memory runs out between two polls."""
    with contextlib.suppress(OSError):  # A container's launcher may be closed to us. Its engine has done this.
        Path(f"/proc/{launcher_pid}/oom_score_adj").write_text("1000")


def _encode_job(backend: Backend, spec: Spec, mounts: Mapping[str, Mount]) -> bytes:
    """Return the job as the launcher's LauncherJob reads it."""
    rlimits = {"RLIMIT_CORE": 0}
    if spec.limits:
        rlimits["RLIMIT_FSIZE"] = spec.limits.disk + _FILE_SIZE_SLACK
    job = {
        "argv": [os.fsencode(argument) for argument in spec.argv],
        "env": {os.fsencode(name): os.fsencode(value) for name, value in spec.env.items()},
        "cwd": os.fsencode(spec.cwd),
        "umask": umask(),
        "rlimits": rlimits,
        "filters": seccomp.filters(root=runs_as_root(backend)),
        "overlay": overlay_job(spec, mounts),
        "mount_targets": tuple(os.fsencode(mount.target) for mount in spec.mounts),
        "is_manager": spec.is_manager,
        "is_traced": spec.traced,
        "tests_tracer": spec.traced and backend.tracers.prepare_self_test(),
        "tcp_ports": spec.tcp_ports,
        "udp_ports": spec.udp_ports,
    }
    return marshal.dumps(job, MARSHAL_VERSION)
