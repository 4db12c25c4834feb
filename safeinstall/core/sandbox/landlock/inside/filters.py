"""What becomes of each system call that could reach beyond the sandbox, by its number on x86-64.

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

from . import changes, lookups, processes, programs
from .network import Network

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .request import Request

_FAIL_WITH = 0x00050000
_ANY_BIT = 0xFFFFFFFF
_SOL_SOCKET = 1

# By notification, which is quick. A signal can make the task ask twice, so these must be harmless to repeat.
OPENS = (2, 85, 257)  # open, creat, openat
SOCKET = 41
LOOKUPS: dict[int, Callable[[Request], int]] = {
    4: lookups.stat,
    6: lookups.stat,  # lstat
    262: lookups.stat,  # newfstatat
    332: lookups.statx,
    137: lookups.statfs,
    21: lookups.access,
    269: lookups.access,  # faccessat
    439: lookups.access,  # faccessat2
    89: lookups.readlink,
    267: lookups.readlink,  # readlinkat
    79: lookups.getcwd,
    63: lookups.uname,
}

# By ptrace, which holds the task until we are done. A function that returns None lets the kernel make the call.
ON_FILES_AND_PROCESSES: dict[int, Callable[[Request], int | None]] = {
    83: changes.mkdir,
    258: changes.mkdir,  # mkdirat
    133: changes.mknod,
    259: changes.mknod,  # mknodat
    88: changes.symlink,
    266: changes.symlink,  # symlinkat
    86: changes.link,
    265: changes.link,  # linkat
    84: changes.remove,  # rmdir
    87: changes.remove,  # unlink
    263: changes.remove,  # unlinkat
    82: changes.rename,
    264: changes.rename,  # renameat
    316: changes.rename,  # renameat2
    76: changes.truncate,
    90: changes.chmod,
    91: changes.chmod,  # fchmod
    268: changes.chmod,  # fchmodat
    92: changes.chown,
    93: changes.chown,  # fchown
    94: changes.chown,  # lchown
    260: changes.chown,  # fchownat
    132: changes.set_times,  # utime
    235: changes.set_times,  # utimes
    261: changes.set_times,  # futimesat
    280: changes.set_times,  # utimensat
    95: processes.umask,
    80: programs.chdir,
    59: programs.execute,  # execve
    322: programs.execute,  # execveat
    112: processes.setsid,
    62: processes.kill,
    140: processes.on_priority,  # getpriority
    141: processes.on_priority,  # setpriority
    251: processes.on_priority,  # ioprio_set
    252: processes.on_priority,  # ioprio_get
}
# These stop only if their first argument names a process, and not the caller by 0.
ON_A_PROCESS = (
    *(200, 234, 129, 297),  # tkill, tgkill, rt_sigqueueinfo, rt_tgsigqueueinfo
    *(302, 121, 124),  # prlimit64, getpgid, getsid
    *(142, 144, 203, 314),  # sched_setparam, sched_setscheduler, sched_setaffinity, sched_setattr
    *(143, 145, 204, 315, 148),  # The same with `get`, and sched_rr_get_interval
)
ON_SOCKETS: dict[int, Callable[[Network, Request], int | None]] = {
    53: Network.socketpair,
    42: Network.connect,
    49: Network.bind,
    50: Network.listen,
    43: Network.accept,
    288: Network.accept,  # accept4
    51: Network.tell_address,  # getsockname
    52: Network.tell_address,  # getpeername
    44: Network.send,  # sendto
    46: Network.send,  # sendmsg
    307: Network.send,  # sendmmsg
    45: Network.receive,  # recvfrom
    47: Network.receive,  # recvmsg
}
_SOCKETPAIR = 53
_SENDTO = 44
_RECVFROM = 45
_STREAMS = (1, 1 | 0o4000, 1 | 0o2000000, 1 | 0o2004000)  # With or without SOCK_NONBLOCK and SOCK_CLOEXEC.

# Landlock has no say in these, and no install needs them.
REFUSED = {
    **dict.fromkeys(range(188, 200), errno.EOPNOTSUPP),  # Extended attributes.
    254: errno.ENOSPC,  # inotify_add_watch
}
# Any other could change a file that is only open for reading, or tell of the host's network.
IOCTL = 16
_HARMLESS_IOCTLS = (0x541B, 0x5421, 0x5450, 0x5451, 0x40049409)  # FIONREAD, FIONBIO, FIONCLEX, FIOCLEX, FICLONE
# An option of TCP or IP would fail on a unix socket, and some resolvers then give up.
SETSOCKOPT = 54


# For the package manager alone, which makes too many calls to send each here. An `openat` or `mkdir` with this bit, of
# which the kernel takes no notice, goes on, for Landlock to judge. So does a `statx` that may be of a descriptor.
DIRECT_BIT = 1 << 30
DIRECT_VARIABLE = b"SAFEINSTALL_DIRECT_BIT"
_MKDIR = 83
_OPENAT = 257
_STATX = 332


def notifying(*, is_manager: bool) -> bytes:
    answers = {number: ending(NOTIFY) for number in (*OPENS, *LOOKUPS, SOCKET)}
    if is_manager:
        # Before its third ABI, Landlock would let it truncate a file that it may only read.
        answers[_OPENAT] = end_if_any(2, os.O_TRUNC, NOTIFY) + by_bits(2, DIRECT_BIT, if_any=ALLOW, if_none=NOTIFY)
        answers[_STATX] = by_bits(2, AT_EMPTY_PATH, if_any=ALLOW, if_none=NOTIFY)
    return _program(answers)


def stopping(*, is_manager: bool) -> bytes:
    answers = {number: ending(TRACE) for number in (*ON_FILES_AND_PROCESSES, *ON_SOCKETS)}
    for number in ON_A_PROCESS:
        answers[number] = by_bits(0, _ANY_BIT, if_any=TRACE, if_none=ALLOW)
    for number in (_SENDTO, _RECVFROM):  # With no address, there is nothing to record or to fill in.
        answers[number] = by_bits(4, _ANY_BIT, if_any=TRACE, if_none=ALLOW)
    answers[_SOCKETPAIR] = by_value(1, _STREAMS, if_among=ALLOW, otherwise=TRACE)
    for number, error in REFUSED.items():
        answers[number] = ending(_FAIL_WITH | error)
    answers[IOCTL] = by_value(1, _HARMLESS_IOCTLS, if_among=ALLOW, otherwise=_FAIL_WITH | errno.ENOTTY)
    answers[SETSOCKOPT] = by_value(1, (_SOL_SOCKET,), if_among=ALLOW, otherwise=_FAIL_WITH | 0)
    if is_manager:
        answers[_MKDIR] = by_bits(1, DIRECT_BIT, if_any=ALLOW, if_none=TRACE)
    return _program(answers)


def _program(answers: dict[int, bytes]) -> bytes:
    program = only_our_abi()
    for number, answer in answers.items():
        program += for_call(number, answer)
    return program + ending(ALLOW)
