"""The one record type of a trace."""

import signal
from typing import Literal, NamedTuple

Op = Literal[
    "spawn",  # `pid` is a new process and `parent` made it. Threads are folded into their process.
    "exec",  # `path` is the program, resolved; `args` its argv; `target` the path as asked for; `cwd` is set.
    "exit",  # `result` is "ok", the exit code as text, or a signal's name.
    "detach",  # setsid: the process left its parent's session.
    "read",  # `path` was opened for reading alone.
    "list",  # `path` was opened as a directory.
    "write",  # `path` was opened for writing without O_CREAT, or truncated.
    "create",  # `path` was opened with O_CREAT or O_TMPFILE, or made with mknod.
    "mkdir",
    "rename",  # From `path` to `target`. An exchange is two renames.
    "link",  # `path` is a new hard link to the existing file `target`.
    "symlink",  # `path` is a new symbolic link, and `target` its text.
    "chmod",  # Mode (then `mode` is set), owner, times or extended attributes.
    "delete",  # unlink or rmdir.
    "stat",  # stat, access, readlink, chdir or an O_PATH open: the script asked whether `path` exists.
    "connect",  # To `host` and `port`, or to the unix socket `path`. Also a datagram sent to an address.
    "listen",  # bind, to `host` and `port` or to `path`. After port 0, again once the process learns its port.
    "lookup",  # From the gateway: the name `host` was asked for; `result` is "ok" or "denied".
    "relay",  # From the gateway: a connection to `host` and `port`, with `sent` and `received` bytes.
    "forbidden",  # The seccomp filter trapped the system call named in `target`.
]

# The results with which the gateway refuses.
DENIED = "denied"  # The policy does not allow the host or its port.
FORBIDDEN_ADDRESS = "forbidden-address"  # The host leads to a local or link-local address.

FIRST_REAL_TIME_SIGNAL = 32  # The kernel's first. The C library's is higher.


class Event(NamedTuple):
    """One thing that a process did or tried. Paths are absolute, resolved, and as the sandbox sees them.

    For stat, read, list, write and create, `target` is the absolute path as asked for (links and `..` left
    in) if that differs from `path`. An exec always has it. An argument, or a list of them, that was too long
    to record ends in "…". A call that a signal or a kill cut off has the result "EINTR". The path of an
    abstract unix socket starts with "@".
    """

    op: Op
    pid: int
    result: str = "ok"  # "ok", or the name of the errno.
    path: str = ""
    target: str = ""
    args: tuple[str, ...] = ()
    cwd: str = ""
    parent: int = 0
    mode: int = 0
    host: str = ""
    port: int = 0
    sent: int = 0
    received: int = 0


def signal_name(number: int) -> str:
    """Return a signal's name. Real-time signals have none, so they are counted from the kernel's first."""
    if number >= FIRST_REAL_TIME_SIGNAL:
        return f"SIGRT_{number - FIRST_REAL_TIME_SIGNAL}"
    return signal.Signals(number).name
