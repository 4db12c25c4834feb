"""The seccomp profiles, compiled to BPF for the command and widened for a container as a whole."""

import contextlib
import functools
import hashlib
import json
import marshal
import os
from pathlib import Path
from typing import Any

from safeinstall.dirs import shipped, state_dir
from safeinstall.errors import SandboxError
from safeinstall.files import write_atomically

_ALLOWED = "seccomp.json"
_DENIED = "seccomp-denied.json"
# What the launcher, strace and a container's runtime need. The command's own filters take these away.
_SUPERVISOR_CALLS = ["mount", "openat2", "process_vm_readv", "ptrace", "seccomp"]
_DIGEST_SIZE = hashlib.sha256().digest_size


def _read(name: str) -> bytes:
    return (shipped("profiles") / name).read_bytes()


def filters(*, root: bool) -> tuple[bytes, ...]:
    """The BPF programs for a command, in the order to load them: the last forbids loading more."""
    return _cached_filters(state_dir(), root)  # Not the cache, which CI jobs pass to each other.


@functools.cache
def _cached_filters(cache: Path, root: bool) -> tuple[bytes, ...]:
    profiles = [_read(_ALLOWED), _read(_DENIED)]
    inputs = [*profiles, Path(__file__).read_bytes(), f"{os.uname().machine} {root}".encode()]
    key = hashlib.sha256(b"\0".join(inputs)).digest()
    entry = cache / "seccomp" / key.hex()
    with contextlib.suppress(OSError):
        stored = entry.read_bytes()
        digest, payload = stored[:_DIGEST_SIZE], stored[_DIGEST_SIZE:]
        if hashlib.sha256(key + payload).digest() == digest:
            return tuple(marshal.loads(payload))
    programs = tuple(_compile(json.loads(profile), root) for profile in profiles)
    payload = marshal.dumps(programs)
    with contextlib.suppress(OSError):  # Without a cache we are only slower.
        write_atomically(entry, hashlib.sha256(key + payload).digest() + payload, mode=0o600)
    return programs


def _compile(profile: dict[str, Any], root: bool) -> bytes:
    import tempfile

    try:
        import pyseccomp
    except (ImportError, OSError, RuntimeError) as error:
        raise SandboxError(
            f"libseccomp cannot be loaded ({error}).",
            "Install it: `sudo apt install libseccomp2`, or your distribution's libseccomp.",
        ) from error

    def action(name: str, errno: int) -> int:
        constant = getattr(pyseccomp, name.removeprefix("SCMP_ACT_"))
        return int(constant(errno) if callable(constant) else constant)

    default = action(profile["defaultAction"], profile.get("defaultErrnoRet", 0))
    program = pyseccomp.SyscallFilter(default)
    program.set_attr(pyseccomp.Attr.ACT_BADARCH, pyseccomp.TRAP)
    for rule in profile["syscalls"]:
        answer = action(rule["action"], rule.get("errnoRet", 0))
        if answer == default or (rule.get("onlyForRoot") and not root):
            continue
        conditions = [
            pyseccomp.Arg(
                arg["index"],
                getattr(pyseccomp, arg["op"].removeprefix("SCMP_CMP_")),
                arg["value"],
                arg.get("valueTwo", 0),
            )
            for arg in rule.get("args", ())
        ]
        for name in rule["names"]:
            # A call that this CPU or this libseccomp lacks stays off the allowlist, so it answers ENOSYS.
            if (number := _number(pyseccomp, name)) >= 0:
                program.add_rule(answer, number, *conditions)
    with tempfile.TemporaryFile() as file:
        program.export_bpf(file)
        file.seek(0)
        return file.read()


def _number(pyseccomp: Any, name: str) -> int:
    try:
        return int(pyseccomp.resolve_syscall(pyseccomp.Arch.NATIVE, name))
    except (OSError, ValueError):
        return -1


def container_profile() -> str:
    """The allowlist as an engine takes it. It binds the launcher and the tracer too."""
    profile = json.loads(_read(_ALLOWED))
    for rule in profile["syscalls"]:
        rule["names"] = [name for name in rule["names"] if name not in _SUPERVISOR_CALLS]
    profile["syscalls"].append({"names": _SUPERVISOR_CALLS, "action": "SCMP_ACT_ALLOW"})
    return json.dumps(profile)
