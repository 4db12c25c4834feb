"""The first process of every sandbox.

With no argument it is the launcher: it takes a job from the host, starts it, and exits when the host hangs up, which
makes the kernel kill the whole pid namespace. channel.py is the host's side of the conversation.

The dropper is the tracer's child, which gives up every privilege and becomes the command. The built-in tracer just
forks it. strace must start a program, and that is this one again, with arguments.

A backend may set two variables for it: SWITCH_USER, the `uid:gid` to become, and READ_ONLY, mounts to make
read-only, one to a line.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _socket
import marshal
import os
import sys

from . import overlay, privileges
from .libc import pack_words

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

OWN_FILES = os.path.dirname(os.path.dirname(__file__))
CONTROL_SOCKET = os.path.join(OWN_FILES, "control")
TRACER_PLACEHOLDER = 2147483632  # Stands for the tracer's pid in seccomp-denied.json.
LONGEST_MESSAGE = 1 << 16


class LauncherJob:
    """What the host asks for, read from the file that it sent."""

    def __init__(self, fd: int) -> None:
        fields = marshal.loads(os.pread(fd, os.fstat(fd).st_size, 0))
        self.argv: list[bytes] = fields["argv"]
        self.env: dict[bytes, bytes] = fields["env"]
        self.cwd: bytes = fields["cwd"]
        self.umask: int = fields["umask"]
        self.rlimits: dict[str, int] = fields["rlimits"]  # By name, such as RLIMIT_CORE.
        self.filters: tuple[bytes, ...] = fields["filters"]  # BPF programs, in the order to load them.
        self.overlay: dict[str, Any] | None = fields["overlay"]
        self.mount_targets: tuple[bytes, ...] = fields["mount_targets"]  # Where the caller has mounted something.
        self.is_manager: bool = fields["is_manager"]
        self.is_traced: bool = fields["is_traced"]
        self.tests_tracer: bool = fields["tests_tracer"]  # The host does not know yet whether the built-in one works.
        self.tcp_ports: tuple[int, ...] = fields["tcp_ports"]
        self.udp_ports: tuple[int, ...] = fields["udp_ports"]


def main() -> NoReturn:
    if sys.argv[1:]:
        become_command(*map(int, sys.argv[1:]))
    launch()
    os._exit(0)


def launch() -> None:
    """Take a job from the host, run it, and return when it has ended or the host has hung up."""
    _signal.signal(_signal.SIGINT, _signal.SIG_DFL)  # Process 1 gets only the signals that it handles.
    if os.getpid() != 1:
        sys.exit("the launcher is not process 1, so its exit would not end the sandbox")
    privileges.become_caller()
    control = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
    control.connect(CONTROL_SOCKET)
    job_fd, stdout, stderr, trace, notes = receive_descriptors(control, 5)
    try:
        os.dup2(notes, 2)
        job = LauncherJob(job_fd)
        if job.overlay and not try_overlay(control, job.overlay):
            return
        restrict_sandbox(job)
        send_proc_and_sockets(control, job)
        problem = builtin_tracer("self_test").problem() if job.tests_tracer else ""
        control.send(b"ready " + problem.encode())
        go = control.recv(LONGEST_MESSAGE)
        if not go:  # The host has hung up.
            return
        child = os.fork()
        if child == 0:
            dropper_fds = [control.fileno(), job_fd, stdout, stderr]
            if job.is_traced:
                become_tracer(job, marshal.loads(go), trace, dropper_fds)
            become_command(*dropper_fds)
        supervise(control.fileno(), child, others_in_namespace)
    except BaseException as error:  # In the child too, until its exec.
        fail(control.fileno(), error)


def try_overlay(control: _socket.socket, arguments: dict[str, Any]) -> bool:
    """Return whether the overlay is in place. If not, the host is told, and nothing may run: its layers are exposed."""
    try:
        overlay.lay(**arguments)
    except OSError as error:
        control.send(b"no-overlay " + str(error).encode(errors="replace"))
        return False
    return True


def restrict_sandbox(job: LauncherJob) -> None:
    """Settle the mounts, privileges and limits that the tracer and the command both inherit."""
    if os.getsid(0) != 1:
        os.setsid()  # Group 1 cannot be signalled by number: -1 means everyone.
    for path in os.environ.get("READ_ONLY", "").splitlines():
        privileges.make_read_only(path)
    privileges.keep_only_supervisors_rights()
    set_limits(job)


def set_limits(job: LauncherJob) -> None:
    import resource

    for name, wanted in job.rlimits.items():
        kind = getattr(resource, name)
        _, hard = resource.getrlimit(kind)
        value = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        resource.setrlimit(kind, (value, value))


def send_proc_and_sockets(control: _socket.socket, job: LauncherJob) -> None:
    """Hand the host our /proc, for its meters, and a socket bound to each of the job's ports."""
    send_descriptor(control, b"proc", os.open("/proc", os.O_RDONLY | os.O_DIRECTORY))
    for port in job.tcp_ports:
        server = _socket.socket(_socket.AF_INET, _socket.SOCK_STREAM)
        server.bind(("0.0.0.0", port))
        server.listen(1024)
        send_descriptor(control, b"socket", server.detach())
    for port in job.udp_ports:
        server = _socket.socket(_socket.AF_INET, _socket.SOCK_DGRAM)
        server.bind(("0.0.0.0", port))
        send_descriptor(control, b"socket", server.detach())


def supervise(control: int, child: int, others: Callable[[], list[str]]) -> None:
    """Reap and take orders until the host hangs up, telling it when the child has ended and when everything has.

    `others` returns the pids of the sandbox's other processes.
    """
    import select

    woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    _signal.signal(_signal.SIGCHLD, lambda *_: None)  # Only a signal with a handler writes to `wake`.
    _signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    child_has_ended = False  # After that, its number may be used again.
    while True:
        try:
            pid, status = os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            os.write(control, b"empty")
            return
        if pid == child and not child_has_ended:
            os.write(control, b"ended %d" % status)
            child_has_ended = True
        timeout = 0 if pid else None  # After reaping one process, look for another at once.
        ready, _, _ = select.select([control, woken], [], [], timeout)
        if control in ready:
            order = os.read(control, 16)
            if not order:
                return
            obey(order, {int(pid) for pid in others()}, tracer=child)
            os.write(control, b"obeyed")
        if woken in ready:
            os.read(woken, 4096)


def others_in_namespace() -> list[str]:
    return [name for name in os.listdir("/proc") if name.isdigit() and name != "1"]


def obey(order: bytes, everyone: set[int], tracer: int) -> None:
    """Stop the tracer, or stop every other process, or have all of them continue."""
    import contextlib

    signal, pids = {
        b"stop-command": (_signal.SIGSTOP, everyone - {tracer}),
        b"stop-tracer": (_signal.SIGSTOP, {tracer}),
        b"continue": (_signal.SIGCONT, everyone),
    }[order]
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal)


def builtin_tracer(module: str) -> Any:
    """Import a module of safeinstall/trace/builtin/inside, which has another name here."""
    return __import__(f"tracer.{module}", fromlist=[module])


def become_tracer(job: LauncherJob, prefix: list[str] | None, trace: int, dropper_fds: list[int]) -> NoReturn:
    """Become the tracer, with the trace's pipe as its standard output and the dropper as its command.

    `prefix` starts a tracer that is a program, and has that start this one. Without it, the built-in tracer is used.
    """
    os.dup2(trace, 1)
    if prefix is None:
        builtin_tracer("start").trace(lambda: become_command(*dropper_fds), 1, job.mount_targets)
    assert prefix
    argv = list(prefix)
    for fd in dropper_fds:
        os.set_inheritable(fd, True)
        argv.append(str(fd))
    # No environment, since our interpreter may need a library path that would mislead the tracer.
    os.execve(prefix[0], argv, {})


def become_command(
    control: int, job_fd: int, stdout: int, stderr: int, *, more_variables: dict[bytes, bytes] | None = None
) -> NoReturn:
    """Give up every privilege, load the seccomp filters, and become the job's command."""
    try:
        job = LauncherJob(job_fd)
        os.setsid()
        os.umask(job.umask)
        keep_only_streams(stdout, stderr)
        reset_signals()
        privileges.keep_only_capabilities(())
        os.chdir(job.cwd)
        for program in job.filters:
            privileges.load_filter(program.replace(pack_words(TRACER_PLACEHOLDER), pack_words(os.getppid())))
        os.execve(job.argv[0], job.argv, {**job.env, **(more_variables or {})})
    except BaseException as error:
        fail(control, error)


def keep_only_streams(stdout: int, stderr: int) -> None:
    """Replace all three standard streams, the trace's pipe among them, and have an exec close everything else."""
    os.dup2(os.open("/dev/null", os.O_RDONLY), 0)
    os.dup2(stdout, 1)
    os.dup2(stderr, 2)
    for name in os.listdir("/proc/self/fd"):
        fd = int(name)
        if fd > 2 and os.path.lexists(f"/proc/self/fd/{fd}"):  # One was the listing's own.
            os.set_inheritable(fd, False)


def reset_signals() -> None:
    """Leave no signal ignored or blocked, since both states survive an exec."""
    for number in _signal.valid_signals() - {_signal.SIGKILL, _signal.SIGSTOP}:
        _signal.signal(number, _signal.SIG_DFL)
    _signal.pthread_sigmask(_signal.SIG_SETMASK, ())


# Talking to the host.


def receive_descriptors(control: _socket.socket, count: int) -> list[int]:
    _, ancillary, _, _ = control.recvmsg(16, _socket.CMSG_SPACE(count * 4), _socket.MSG_CMSG_CLOEXEC)
    _, _, packed = ancillary[0]
    return list(memoryview(packed).cast("i"))


def send_descriptor(control: _socket.socket, kind: bytes, fd: int) -> None:
    """Send a descriptor to the host, and close it here."""
    control.sendmsg([kind], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, pack_words(fd))])
    os.close(fd)


def fail(control: int, error: BaseException) -> NoReturn:
    """Tell the host what went wrong, and exit."""
    try:
        os.write(control, b"failed " + str(error)[:2000].encode(errors="replace"))
    finally:
        os._exit(127)
