"""The first process of every sandbox. It runs inside, alone, on any Python from 3.8.

With no argument it is the launcher: it takes a job from the host, starts it, and exits when the host hangs
up, which makes the kernel kill the whole pid namespace. With arguments it is the dropper, the tracer's child,
which gives up every privilege and becomes the command. channel.py is the host's side of the conversation.

A backend may set two variables for it: SWITCH_USER, the `uid:gid` to become, and READ_ONLY, mounts to make
read-only, one to a line.

It starts twice for each script, so it uses the C modules behind `ctypes`, `signal` and `socket`: the
wrappers would take longer to import than the interpreter takes to start. What only the launcher needs is
imported where it is used.
"""

from __future__ import annotations

import _ctypes
import _signal  # type: ignore[import-not-found]
import marshal
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import _socket
    from typing import NoReturn

CONTROL_SOCKET = os.path.join(os.path.dirname(__file__), "control")
TRACER_PLACEHOLDER = 2147483632  # Stands for the tracer's pid in seccomp-denied.json.

PR_SET_KEEPCAPS = 8
PR_SET_SECCOMP = 22
PR_CAPBSET_DROP = 24
PR_SET_NO_NEW_PRIVS = 38
PR_CAP_AMBIENT = 47
PR_CAP_AMBIENT_RAISE = 2
SECCOMP_MODE_FILTER = 2
BPF_INSTRUCTION_SIZE = 8
CAP_SETPCAP = 8
CAP_NET_BIND_SERVICE = 10
CAP_SYS_PTRACE = 19
CAPABILITY_VERSION_3 = 0x20080522
MS_RDONLY = 1
MS_REMOUNT = 32
MS_BIND = 4096
EINVAL = 22

# The kernel closes a process's memory and descriptors to one that lacks any of its capabilities.
SUPERVISOR_CAPABILITIES = (CAP_NET_BIND_SERVICE, CAP_SETPCAP, CAP_SYS_PTRACE)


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
        self.tracer: list[str] | None = fields["tracer"]  # The arguments to put before the dropper's.
        self.tcp_ports: tuple[int, ...] = fields["tcp_ports"]
        self.udp_ports: tuple[int, ...] = fields["udp_ports"]


def launch() -> None:
    """Take a job from the host, run it, and return when it has ended or the host has hung up."""
    import _socket

    _signal.signal(_signal.SIGINT, _signal.SIG_DFL)  # Process 1 gets only the signals that it handles.
    if os.getpid() != 1:
        sys.exit("the launcher is not process 1, so its exit would not end the sandbox")
    become_caller()
    control = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
    control.connect(CONTROL_SOCKET)
    job_fd, stdout, stderr, trace, notes = receive_descriptors(control, 5)
    try:
        os.dup2(notes, 2)
        job = LauncherJob(job_fd)
        restrict_sandbox(job)
        send_proc_and_sockets(control, job)
        control.send(b"ready")
        if not control.recv(16):  # The host hung up in place of saying "go".
            return
        child = os.fork()
        if child == 0:
            dropper_fds = [control.fileno(), job_fd, stdout, stderr]
            if job.tracer:
                become_tracer(job.tracer, trace, dropper_fds)
            become_command(*dropper_fds)
        supervise(control.fileno(), child)
    except BaseException as error:  # In the child too, until its exec.
        fail(control.fileno(), error)


def become_caller() -> None:
    """Switch to the caller's uid and gid. A container starts as root: an engine gives capabilities to no other."""
    if "SWITCH_USER" not in os.environ:
        return
    uid, gid = map(int, os.environ["SWITCH_USER"].split(":"))
    prctl(PR_SET_KEEPCAPS, 1)
    os.setgroups([])
    os.setresgid(gid, gid, gid)
    os.setresuid(uid, uid, uid)


def restrict_sandbox(job: LauncherJob) -> None:
    """Settle the mounts, privileges and limits that the tracer and the command both inherit."""
    import resource

    if os.getsid(0) != 1:
        os.setsid()  # Group 1 cannot be signalled by number: -1 means everyone.
    for path in os.environ.get("READ_ONLY", "").splitlines():
        make_read_only(path)
    keep_only_capabilities(SUPERVISOR_CAPABILITIES)
    empty_bounding_set()
    prctl(PR_SET_NO_NEW_PRIVS, 1)
    for name, wanted in job.rlimits.items():
        kind = getattr(resource, name)
        _, hard = resource.getrlimit(kind)
        value = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        resource.setrlimit(kind, (value, value))


def send_proc_and_sockets(control: _socket.socket, job: LauncherJob) -> None:
    """Hand the host our /proc, for its meters, and a socket bound to each of the job's ports."""
    import _socket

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


def supervise(control: int, child: int) -> None:
    """Reap and take orders until the host hangs up, telling it when the child has ended and when everything has."""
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
            obey(order, tracer=child)
            os.write(control, b"obeyed")
        if woken in ready:
            os.read(woken, 4096)


def obey(order: bytes, tracer: int) -> None:
    """Stop the tracer, or stop every other process, or have all of them continue."""
    import contextlib

    everyone = {int(name) for name in os.listdir("/proc") if name.isdigit()} - {1}
    signal, pids = {
        b"stop-command": (_signal.SIGSTOP, everyone - {tracer}),
        b"stop-tracer": (_signal.SIGSTOP, {tracer}),
        b"continue": (_signal.SIGCONT, everyone),
    }[order]
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal)


def become_tracer(tracer: list[str], trace: int, dropper_fds: list[int]) -> NoReturn:
    """Become the tracer, with the trace's pipe as its standard output and the dropper as its command."""
    os.dup2(trace, 1)
    dropper = [sys.executable, "-ISB", __file__]
    for fd in dropper_fds:
        os.set_inheritable(fd, True)
        dropper.append(str(fd))
    # No environment, since our interpreter may need a library path that would mislead the tracer.
    os.execve(tracer[0], [*tracer, *dropper], {})


def become_command(control: int, job_fd: int, stdout: int, stderr: int) -> NoReturn:
    """Give up every privilege, load the seccomp filters, and become the job's command."""
    try:
        job = LauncherJob(job_fd)
        os.setsid()
        os.umask(job.umask)
        keep_only_streams(stdout, stderr)
        reset_signals()
        keep_only_capabilities(())
        os.chdir(job.cwd)
        for program in job.filters:
            load_filter(program.replace(pack_words(TRACER_PLACEHOLDER), pack_words(os.getppid())))
        os.execve(job.argv[0], job.argv, job.env)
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
    import _socket

    _, ancillary, _, _ = control.recvmsg(16, _socket.CMSG_SPACE(count * 4), _socket.MSG_CMSG_CLOEXEC)
    _, _, packed = ancillary[0]
    return list(memoryview(packed).cast("i"))


def send_descriptor(control: _socket.socket, kind: bytes, fd: int) -> None:
    """Send a descriptor to the host, and close it here."""
    import _socket

    control.sendmsg([kind], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, pack_words(fd))])
    os.close(fd)


def fail(control: int, error: BaseException) -> NoReturn:
    """Tell the host what went wrong, and exit."""
    try:
        os.write(control, b"failed " + str(error)[:2000].encode(errors="replace"))
    finally:
        os._exit(127)


# System calls that the `os` module lacks.


class CFunction(_ctypes.CFuncPtr):
    """A C function that returns an int and sets errno."""

    _flags_ = _ctypes.FUNCFLAG_CDECL | _ctypes.FUNCFLAG_USE_ERRNO


class CharPointer(_ctypes._SimpleCData):  # type: ignore[type-arg]
    """The address of a bytes object's content, as `ctypes.c_char_p` is."""

    _type_ = "z"


def call_libc(name: str, *args: bytes | int | None) -> None:
    """Call a function of the C library, and raise OSError if it fails."""
    address = _ctypes.dlsym(_ctypes.dlopen(None), name)  # type: ignore[arg-type]
    if CFunction(address)(*args) < 0:
        errno = _ctypes.get_errno()
        raise OSError(errno, f"{name}: {os.strerror(errno)}")


def prctl(option: int, first: int, second: bytes | int = 0) -> None:
    call_libc("prctl", option, first, second, 0, 0)


def pack_words(*values: int) -> bytes:
    """Return the values as the kernel takes 32-bit integers."""
    return b"".join(value.to_bytes(4, sys.byteorder) for value in values)


def keep_only_capabilities(capabilities: tuple[int, ...]) -> None:
    """Hold these capabilities and no others, across an exec too."""
    bits = 0
    for capability in capabilities:
        bits |= 1 << capability
    header = pack_words(CAPABILITY_VERSION_3, 0)  # 0 is this thread.
    # The effective, permitted and inheritable sets for capabilities 0 to 31, and then for the higher ones.
    sets = pack_words(bits, bits, bits, 0, 0, 0)
    call_libc("capset", header, sets)
    for capability in capabilities:
        prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability)


def empty_bounding_set() -> None:
    """Make sure that no exec grants a capability, not even to root."""
    for capability in range(64):
        try:
            prctl(PR_CAPBSET_DROP, capability)
        except OSError as error:
            if error.errno == EINVAL:  # Past the last one that this kernel knows.
                return
            raise


def load_filter(program: bytes) -> None:
    """Add a seccomp filter to this process."""
    # struct sock_fprog: a 16-bit count of instructions, padding, and their address.
    address = bytes(CharPointer(program))
    count = (len(program) // BPF_INSTRUCTION_SIZE).to_bytes(2, sys.byteorder)
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, count.ljust(len(address), b"\0") + address)


def make_read_only(path: str) -> None:
    """Remount the mount at `path` read-only."""
    kept = os.statvfs(path).f_flag & (os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC)  # These may be locked.
    call_libc("mount", None, os.fsencode(path), None, MS_REMOUNT | MS_BIND | MS_RDONLY | kept, None)


if __name__ == "__main__":
    if sys.argv[1:]:
        become_command(*map(int, sys.argv[1:]))
    launch()
    os._exit(0)
