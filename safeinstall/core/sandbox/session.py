"""The host's side of the launcher: start a box, hand over the job, and make sure that it all ends."""

import contextlib
import marshal
import os
import select
import socket
import threading
import time
from collections.abc import Mapping
from pathlib import Path

from safeinstall.core.sandbox import seccomp
from safeinstall.core.sandbox.backend import Backend, Box
from safeinstall.core.sandbox.host import peer
from safeinstall.core.sandbox.layout import own_folder
from safeinstall.core.sandbox.meters import Processes
from safeinstall.core.sandbox.spec import Mount, Spec
from safeinstall.errors import SandboxError

STDOUT, STDERR, TRACE, NOTES = 1, 2, 3, 4  # NOTES is what the launcher and strace have to say themselves.
RETRY = "Run `safeinstall doctor`, or try another --backend."

_START_TIMEOUT = 120
_STOP_TIMEOUT = 10
_MARSHAL_VERSION = 4  # An image's Python may be older than ours.
# No single file may pass the disk limit by more than this, however fast it grows.
_FILE_SIZE_SLACK = 1 << 30


class Session:
    """A context manager. On leaving it, no process of the sandbox is alive."""

    control: socket.socket
    processes: Processes

    def __init__(self, backend: Backend, spec: Spec) -> None:
        self._backend = backend
        self._spec = spec
        self._box: Box | None = None
        self._open = contextlib.ExitStack()
        self.pipes: dict[int, int] = {}  # The reading end of each stream.

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        # An engine's failure here must not replace the error that is already on its way.
        with self._open, contextlib.suppress(*([SandboxError] if kind else [])):
            self.stop()

    def start(self, mounts: Mapping[str, Mount], cancel: threading.Event) -> bool:
        """Start the box and wait for its launcher. False if cancelled first."""
        spec = self._spec
        path = own_folder(spec) / "control"
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
            _bind(listener, path)
            self._box = self._backend.start(list(mounts.values()), spec.limits, spec.scratch)
            deadline = time.monotonic() + _START_TIMEOUT
            waiting = select.poll()
            waiting.register(listener, select.POLLIN)
            while not waiting.poll(100):
                if cancel.is_set():
                    return False
                if not self._box.running() or time.monotonic() > deadline:
                    raise self.failure("did not start", self._box.last_words())
            self.control = self._open.enter_context(listener.accept()[0])
        path.unlink()
        self.control.settimeout(_START_TIMEOUT)
        _volunteer_for_oom(self.control)
        return True

    def hand_over(self) -> list[socket.socket]:
        """Send the job, and return the sockets that the launcher bound for it."""
        with contextlib.ExitStack() as sent:
            path = self._spec.scratch / "job"
            job = sent.enter_context(open(path, "x+b", opener=lambda name, flags: os.open(name, flags, 0o600)))
            path.unlink()
            job.write(_job(self._backend, self._spec))
            job.flush()
            fds = [job.fileno()]
            for stream in (STDOUT, STDERR, TRACE, NOTES):
                self.pipes[stream], writer = os.pipe()
                self._open.callback(os.close, self.pipes[stream])
                sent.callback(os.close, writer)
                os.set_blocking(self.pipes[stream], False)
                fds.append(writer)
            socket.send_fds(self.control, [b"job"], fds)
        with contextlib.ExitStack() as unclaimed:
            sockets = []
            while True:
                word, _, fd = self.receive()
                if word == "proc":
                    self._open.callback(os.close, fd)
                    self.processes = Processes(fd)
                elif word == "socket":
                    sockets.append(unclaimed.enter_context(socket.socket(fileno=fd)))
                else:
                    unclaimed.pop_all()
                    return sockets

    def go(self) -> None:
        self.control.send(b"go")

    def receive(self) -> tuple[str, str, int]:
        """The launcher's next message: its first word, the rest, and the descriptor that came with it."""
        message, fds, _, _ = socket.recv_fds(self.control, 8192, 1)
        for fd in fds:
            os.set_inheritable(fd, False)
        word, _, rest = message.decode(errors="replace").partition(" ")
        if not word:
            raise self.failure("died", "")
        if word == "failed":
            raise self.failure("could not run its command", rest)
        return word, rest, fds[0] if fds else -1

    def stop(self) -> None:
        box, self._box = self._box, None
        if box is None:
            return
        try:
            if hasattr(self, "control"):
                self.control.close()  # The launcher exits, and the kernel kills the rest.
            self._wait_until_empty()
        finally:
            box.remove()
        if not self._wait_until_empty():
            raise self.failure("has processes that cannot be killed", "")

    def _wait_until_empty(self) -> bool:
        deadline = time.monotonic() + _STOP_TIMEOUT
        while hasattr(self, "processes") and not self.processes.gone():
            if time.monotonic() > deadline:
                return False
            time.sleep(0.001)
        return True

    def failure(self, what: str, detail: str) -> SandboxError:
        detail = " ".join(detail.split())[-600:]
        return SandboxError(f"The {self._backend.name} sandbox {what}{f' ({detail})' if detail else ''}.", RETRY)


def _bind(listener: socket.socket, path: Path) -> None:
    # A socket's address holds 108 bytes, and the scratch folder's path may be longer.
    folder = os.open(path.parent, os.O_PATH)
    try:
        listener.bind(f"/proc/self/fd/{folder}/{path.name}")
    finally:
        os.close(folder)
    path.chmod(0o600)
    listener.listen(1)


def _volunteer_for_oom(control: socket.socket) -> None:
    """If memory runs out between two polls, the kernel should pick the sandbox before the user's programs."""
    pid = peer(control)[0]
    with contextlib.suppress(OSError):  # A container's launcher may be closed to us. Its engine has done this.
        Path(f"/proc/{pid}/oom_score_adj").write_text("1000")


def _umask() -> int:
    # os.umask can only read it by changing it, under the feet of other threads.
    return int(Path("/proc/self/status").read_bytes().partition(b"\nUmask:")[2].split()[0], 8)


def _job(backend: Backend, spec: Spec) -> bytes:
    tracer: tuple[str, ...] = ()
    if spec.traced:
        from safeinstall.trace.strace import OPTIONS

        tracer = (backend.strace, *OPTIONS)
    rlimits = {"RLIMIT_CORE": 0}
    if spec.limits:
        rlimits["RLIMIT_FSIZE"] = spec.limits.disk + _FILE_SIZE_SLACK
    job = {
        "argv": [os.fsencode(arg) for arg in spec.argv],
        "env": {os.fsencode(name): os.fsencode(value) for name, value in spec.env.items()},
        "cwd": os.fsencode(spec.cwd),
        "umask": _umask(),
        "rlimits": rlimits,
        "filters": seccomp.filters(root=backend.user[0] == 0),
        "tracer": tracer,
        "tcp": spec.tcp_ports,
        "udp": spec.udp_ports,
    }
    return marshal.dumps(job, _MARSHAL_VERSION)
