"""What becomes of each system call that could reach beyond the sandbox.

These two filters lie under those of every backend, in profiles/. A test checks that each call which those allow is
either in a table here or on its list of calls that name no path, address or other process.
"""

from __future__ import annotations

import errno
import os

from safeinstall.trace.builtin.inside.calls import AT_EMPTY_PATH
from safeinstall.trace.builtin.inside.filters import (
    ALLOW,
    NOTIFY,
    TRACE,
    by_bits,
    by_value,
    end_if_any,
    ending,
    for_call,
    only_our_abi,
)

from . import changes, lookups, numbers, processes, programs
from .network import Network

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .request import Request

_FAIL_WITH = 0x00050000
_ANY_BIT = 0xFFFFFFFF
_SOL_SOCKET = 1

# By notification, which is quick. A signal can make the task ask twice, so these must be harmless to repeat.
OPENS = (numbers.OPEN, numbers.CREAT, numbers.OPENAT)
LOOKUPS: dict[int, Callable[[Request], int]] = {
    numbers.STAT: lookups.stat,
    numbers.LSTAT: lookups.stat,
    numbers.NEWFSTATAT: lookups.stat,
    numbers.STATX: lookups.statx,
    numbers.STATFS: lookups.statfs,
    numbers.ACCESS: lookups.access,
    numbers.FACCESSAT: lookups.access,
    numbers.FACCESSAT2: lookups.access,
    numbers.READLINK: lookups.readlink,
    numbers.READLINKAT: lookups.readlink,
    numbers.GETCWD: lookups.getcwd,
    numbers.UNAME: lookups.uname,
}

# By ptrace, which holds the task until we are done. A function that returns None lets the kernel make the call.
ON_FILES_AND_PROCESSES: dict[int, Callable[[Request], int | None]] = {
    numbers.MKDIR: changes.mkdir,
    numbers.MKDIRAT: changes.mkdir,
    numbers.MKNOD: changes.mknod,
    numbers.MKNODAT: changes.mknod,
    numbers.SYMLINK: changes.symlink,
    numbers.SYMLINKAT: changes.symlink,
    numbers.LINK: changes.link,
    numbers.LINKAT: changes.link,
    numbers.RMDIR: changes.remove,
    numbers.UNLINK: changes.remove,
    numbers.UNLINKAT: changes.remove,
    numbers.RENAME: changes.rename,
    numbers.RENAMEAT: changes.rename,
    numbers.RENAMEAT2: changes.rename,
    numbers.TRUNCATE: changes.truncate,
    numbers.CHMOD: changes.chmod,
    numbers.FCHMOD: changes.chmod,
    numbers.FCHMODAT: changes.chmod,
    numbers.CHOWN: changes.chown,
    numbers.FCHOWN: changes.chown,
    numbers.LCHOWN: changes.chown,
    numbers.FCHOWNAT: changes.chown,
    numbers.UTIME: changes.set_times,
    numbers.UTIMES: changes.set_times,
    numbers.FUTIMESAT: changes.set_times,
    numbers.UTIMENSAT: changes.set_times,
    numbers.UMASK: processes.umask,
    numbers.CHDIR: programs.chdir,
    numbers.EXECVE: programs.execute,
    numbers.EXECVEAT: programs.execute,
    numbers.SETSID: processes.setsid,
    numbers.KILL: processes.kill,
    numbers.GETPRIORITY: processes.on_priority,
    numbers.SETPRIORITY: processes.on_priority,
    numbers.IOPRIO_SET: processes.on_priority,
    numbers.IOPRIO_GET: processes.on_priority,
}
# These stop only if their first argument names a process, and not the caller by 0.
ON_A_PROCESS = (
    numbers.TKILL,
    numbers.TGKILL,
    numbers.RT_SIGQUEUEINFO,
    numbers.RT_TGSIGQUEUEINFO,
    numbers.PRLIMIT64,
    numbers.GETPGID,
    numbers.GETSID,
    numbers.SCHED_SETPARAM,
    numbers.SCHED_SETSCHEDULER,
    numbers.SCHED_SETAFFINITY,
    numbers.SCHED_SETATTR,
    numbers.SCHED_GETPARAM,
    numbers.SCHED_GETSCHEDULER,
    numbers.SCHED_GETAFFINITY,
    numbers.SCHED_GETATTR,
    numbers.SCHED_RR_GET_INTERVAL,
)
ON_SOCKETS: dict[int, Callable[[Network, Request], int | None]] = {
    numbers.SOCKETPAIR: Network.socketpair,
    numbers.CONNECT: Network.connect,
    numbers.BIND: Network.bind,
    numbers.LISTEN: Network.listen,
    numbers.ACCEPT: Network.accept,
    numbers.ACCEPT4: Network.accept,
    numbers.GETSOCKNAME: Network.tell_address,
    numbers.GETPEERNAME: Network.tell_address,
    numbers.SENDTO: Network.send,
    numbers.SENDMSG: Network.send,
    numbers.SENDMMSG: Network.send,
    numbers.RECVFROM: Network.receive,
    numbers.RECVMSG: Network.receive,
}
_STREAMS = (1, 1 | 0o4000, 1 | 0o2000000, 1 | 0o2004000)  # With or without SOCK_NONBLOCK and SOCK_CLOEXEC.

# Landlock has no say in these, and no install needs them.
REFUSED = {
    **dict.fromkeys(numbers.EXTENDED_ATTRIBUTES, errno.EOPNOTSUPP),
    numbers.INOTIFY_ADD_WATCH: errno.ENOSPC,
}
# Any other ioctl could change a file that is only open for reading, or tell of the host's network.
_HARMLESS_IOCTLS = (0x541B, 0x5421, 0x5450, 0x5451, 0x40049409)  # FIONREAD, FIONBIO, FIONCLEX, FIOCLEX, FICLONE


# For the package manager alone, which makes too many calls to send each here. An `openat` or `mkdir` with this bit, of
# which the kernel takes no notice, goes on, for Landlock to judge. So does a `statx` that may be of a descriptor.
DIRECT_BIT = 1 << 30
DIRECT_VARIABLE = b"SAFEINSTALL_DIRECT_BIT"


def notifying(*, is_manager: bool) -> bytes:
    answers = {number: ending(NOTIFY) for number in (*OPENS, *LOOKUPS, numbers.SOCKET)}
    if is_manager:
        # Before its third ABI, Landlock would let it truncate a file that it may only read.
        answers[numbers.OPENAT] = end_if_any(2, os.O_TRUNC, NOTIFY) + by_bits(
            2, DIRECT_BIT, if_any=ALLOW, if_none=NOTIFY
        )
        answers[numbers.STATX] = by_bits(2, AT_EMPTY_PATH, if_any=ALLOW, if_none=NOTIFY)
    return _program(answers)


def stopping(*, is_manager: bool) -> bytes:
    answers = {number: ending(TRACE) for number in (*ON_FILES_AND_PROCESSES, *ON_SOCKETS)}
    for number in ON_A_PROCESS:
        answers[number] = by_bits(0, _ANY_BIT, if_any=TRACE, if_none=ALLOW)
    # With no address, there is nothing to record or to fill in.
    answers[numbers.SENDTO] = by_bits(5, _ANY_BIT, if_any=TRACE, if_none=ALLOW)
    answers[numbers.RECVFROM] = by_bits(4, _ANY_BIT, if_any=TRACE, if_none=ALLOW)
    answers[numbers.SOCKETPAIR] = by_value(1, _STREAMS, if_among=ALLOW, otherwise=TRACE)
    for number, error in REFUSED.items():
        answers[number] = ending(_FAIL_WITH | error)
    answers[numbers.IOCTL] = by_value(1, _HARMLESS_IOCTLS, if_among=ALLOW, otherwise=_FAIL_WITH | errno.ENOTTY)
    # An option of TCP or IP would fail on a unix socket, and some resolvers then give up. So it does nothing.
    answers[numbers.SETSOCKOPT] = by_value(1, (_SOL_SOCKET,), if_among=ALLOW, otherwise=_FAIL_WITH | 0)
    if is_manager:
        answers[numbers.MKDIR] = by_bits(1, DIRECT_BIT, if_any=ALLOW, if_none=TRACE)
    return _program(answers)


def _program(answers: dict[int, bytes]) -> bytes:
    program = only_our_abi()
    for number, answer in answers.items():
        program += for_call(number, answer)
    return program + ending(ALLOW)
