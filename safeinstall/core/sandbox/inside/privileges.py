"""Giving up what a sandbox starts with: root's uid, capabilities, system calls and the right to write some mounts."""

from __future__ import annotations

import os
import sys

from .libc import CharPointer, call_libc, pack_words, prctl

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


def become_caller() -> None:
    """Switch to the caller's uid and gid. A container starts as root: an engine gives capabilities to no other."""
    if "SWITCH_USER" not in os.environ:
        return
    uid, gid = map(int, os.environ["SWITCH_USER"].split(":"))
    prctl(PR_SET_KEEPCAPS, 1)
    os.setgroups([])
    os.setresgid(gid, gid, gid)
    os.setresuid(uid, uid, uid)


def keep_only_supervisors_rights() -> None:
    """Hold just what the launcher and the tracer need, and make sure that no exec gains more."""
    keep_only_capabilities(SUPERVISOR_CAPABILITIES)
    empty_bounding_set()
    prctl(PR_SET_NO_NEW_PRIVS, 1)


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
