"""The first process of every sandbox. It runs inside, alone, on any Python from 3.8.

With no argument it is the launcher: it takes a job from the host, starts it, and exits when the host hangs
up, which makes the kernel kill the whole pid namespace. With arguments it is the dropper, strace's child,
which gives up every privilege and becomes the command.

It starts twice for each script, so it uses the C modules behind `ctypes`, `signal` and `socket`: the
wrappers would take longer to import than the interpreter takes to start.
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
    from typing import Any, NoReturn

HERE = os.path.dirname(__file__)
TRACER_PLACEHOLDER = 2147483632  # As in seccomp-denied.json.

PR_SET_KEEPCAPS, PR_SET_SECCOMP, PR_CAPBSET_DROP, PR_SET_NO_NEW_PRIVS, PR_CAP_AMBIENT = 8, 22, 24, 38, 47
PR_CAP_AMBIENT_RAISE = SECCOMP_MODE_FILTER = 2
CAP_NET_BIND_SERVICE, CAP_SETPCAP, CAP_SYS_PTRACE = 10, 8, 19
CAPABILITY_VERSION_3 = 0x20080522
MS_RDONLY, MS_REMOUNT, MS_BIND = 1, 32, 4096
EINVAL = 22
# The kernel closes a process's memory and descriptors to one that lacks any of its capabilities.
SUPERVISOR_CAPABILITIES = (CAP_NET_BIND_SERVICE, CAP_SETPCAP, CAP_SYS_PTRACE)


class Function(_ctypes.CFuncPtr):
    _flags_ = _ctypes.FUNCFLAG_CDECL | _ctypes.FUNCFLAG_USE_ERRNO


class Pointer(_ctypes._SimpleCData):  # type: ignore[type-arg]
    _type_ = "z"


def libc(name: str, *args: bytes | int | None) -> None:
    if Function(_ctypes.dlsym(_ctypes.dlopen(None), name))(*args) < 0:  # type: ignore[arg-type]
        errno = _ctypes.get_errno()
        raise OSError(errno, f"{name}: {os.strerror(errno)}")


def prctl(option: int, first: int, second: bytes | int = 0) -> None:
    libc("prctl", option, first, second, 0, 0)


def words(*values: int) -> bytes:
    return b"".join(value.to_bytes(4, sys.byteorder) for value in values)


def keep_only(capabilities: tuple[int, ...]) -> None:
    """Hold these capabilities and no others, across an exec too."""
    bits = sum(1 << capability for capability in capabilities)
    libc("capset", words(CAPABILITY_VERSION_3, 0), words(bits, bits, bits, 0, 0, 0))
    for capability in capabilities:
        prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability)


def empty_bounding_set() -> None:
    for capability in range(64):
        try:
            prctl(PR_CAPBSET_DROP, capability)
        except OSError as error:
            if error.errno != EINVAL:  # Past the last one that this kernel knows.
                raise
            return


def load_filter(program: bytes) -> None:
    pointer = bytes(Pointer(program))
    length = (len(program) // 8).to_bytes(2, sys.byteorder).ljust(len(pointer), b"\0")
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, length + pointer)


def read_job(fd: int) -> Any:
    return marshal.loads(os.pread(fd, os.fstat(fd).st_size, 0))


def fail(control: int, error: BaseException) -> NoReturn:
    try:
        os.write(control, b"failed " + str(error)[:2000].encode(errors="replace"))
    finally:
        os._exit(127)


def become_command(control: int, job_fd: int, stdout: int, stderr: int) -> NoReturn:
    try:
        job = read_job(job_fd)
        os.setsid()
        os.umask(job["umask"])
        for target, source in enumerate((os.open("/dev/null", os.O_RDONLY), stdout, stderr)):
            os.dup2(source, target)
        for fd in map(int, os.listdir("/proc/self/fd")):
            if fd > 2 and os.path.lexists(f"/proc/self/fd/{fd}"):  # One was the listing's own.
                os.set_inheritable(fd, False)
        for number in _signal.valid_signals() - {_signal.SIGKILL, _signal.SIGSTOP}:
            _signal.signal(number, _signal.SIG_DFL)
        _signal.pthread_sigmask(_signal.SIG_SETMASK, ())
        keep_only(())
        os.chdir(job["cwd"])
        for program in job["filters"]:
            load_filter(program.replace(words(TRACER_PLACEHOLDER), words(os.getppid())))
        os.execve(job["argv"][0], job["argv"], job["env"])
    except BaseException as error:
        fail(control, error)


def become_tracer(job: Any, fds: list[int], trace: int) -> NoReturn:
    try:
        for fd in (*fds, trace):
            os.set_inheritable(fd, True)
        # Our interpreter may need a library path that would mislead strace.
        libraries = [f"-E{name}={value}" for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"]
        dropper = [sys.executable, "-ISB", __file__, *map(str, fds)]
        os.execve(job["tracer"][0], [*job["tracer"], *libraries, f"-o/proc/self/fd/{trace}", *dropper], {})
    except BaseException as error:
        fail(fds[0], error)


def become_caller() -> None:
    """A container starts as root, for an engine gives capabilities to no other user."""
    if "SWITCH_USER" in os.environ:
        uid, gid = map(int, os.environ["SWITCH_USER"].split(":"))
        prctl(PR_SET_KEEPCAPS, 1)
        os.setgroups([])
        os.setresgid(gid, gid, gid)
        os.setresuid(uid, uid, uid)


def make_read_only(path: str) -> None:
    kept = os.statvfs(path).f_flag & (os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC)  # These may be locked.
    libc("mount", None, os.fsencode(path), None, MS_REMOUNT | MS_BIND | MS_RDONLY | kept, None)


def prepare(control: _socket.socket, job: Any) -> None:
    """Settle what the tracer and the command both inherit, and hand the host its descriptors."""
    import _socket
    import resource

    def hand_over(label: bytes, fd: int) -> None:
        control.sendmsg([label], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, words(fd))])
        os.close(fd)

    if os.getsid(0) != 1:
        os.setsid()  # Group 1 cannot be signalled by number: -1 means everyone.
    for path in os.environ.get("READ_ONLY", "").splitlines():
        make_read_only(path)
    keep_only(SUPERVISOR_CAPABILITIES)
    empty_bounding_set()
    prctl(PR_SET_NO_NEW_PRIVS, 1)
    for name, most in job["rlimits"].items():
        hard = resource.getrlimit(getattr(resource, name))[1]
        value = most if hard == resource.RLIM_INFINITY else min(most, hard)
        resource.setrlimit(getattr(resource, name), (value, value))
    hand_over(b"proc", os.open("/proc", os.O_RDONLY | os.O_DIRECTORY))
    for kind, ports in ((_socket.SOCK_STREAM, job["tcp"]), (_socket.SOCK_DGRAM, job["udp"])):
        for port in ports:
            server = _socket.socket(_socket.AF_INET, kind)
            server.bind(("0.0.0.0", port))
            if kind == _socket.SOCK_STREAM:
                server.listen(1024)
            hand_over(b"socket", server.detach())
    control.send(b"ready")


def supervise(control: int, child: int) -> None:
    """Reap until the host hangs up, telling it when the child has ended and when everything has."""
    import select

    woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    _signal.signal(_signal.SIGCHLD, lambda *_: None)
    _signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    while True:
        try:
            pid, status = os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            os.write(control, b"empty")
            return
        if pid == child:
            os.write(control, b"ended %d" % status)
            child = -1  # Its number may be used again.
        ready = select.select([control, woken], [], [], 0 if pid else None)[0]
        if control in ready:
            return
        if ready:
            os.read(woken, 4096)


def launch() -> None:
    import _socket

    _signal.signal(_signal.SIGINT, _signal.SIG_DFL)  # Process 1 gets only the signals that it handles.
    if os.getpid() != 1:
        sys.exit("the launcher is not process 1, so its exit would not end the sandbox")
    become_caller()
    control = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
    control.connect(f"{HERE}/control")
    rights = control.recvmsg(16, _socket.CMSG_SPACE(5 * 4), _socket.MSG_CMSG_CLOEXEC)[1]
    job_fd, stdout, stderr, trace, notes = memoryview(rights[0][2]).cast("i")
    try:
        os.dup2(notes, 2)
        job = read_job(job_fd)
        prepare(control, job)
        if not control.recv(16):
            return
        fds = [control.fileno(), job_fd, stdout, stderr]
        child = os.fork()
        if child == 0:
            if job["tracer"]:
                become_tracer(job, fds, trace)
            become_command(*fds)
        supervise(control.fileno(), child)
    except BaseException as error:
        fail(control.fileno(), error)


if __name__ == "__main__":
    if sys.argv[1:]:
        become_command(*map(int, sys.argv[1:]))
    launch()
    os._exit(0)
