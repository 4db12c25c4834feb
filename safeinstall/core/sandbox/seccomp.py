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
# What the launcher, the tracer and a container's runtime need. The command's own filters take these away.
_SUPERVISOR_CALLS = ["mount", "openat2", "process_vm_readv", "ptrace", "seccomp"]
_DIGEST_SIZE = hashlib.sha256().digest_size


def filters(*, root: bool) -> tuple[bytes, ...]:
    """Return the BPF programs for a command, in the order to load them: the last forbids loading more.

    `root` says whether the command sees its uid as 0.
    """
    return _cached_filters(state_dir(), root)  # Not the cache folder, which CI jobs pass to each other.


def container_profile() -> str:
    """Return the allowlist as an engine takes it. It binds the launcher and the tracer too, so it is wider."""
    profile = json.loads(_read_profile(_ALLOWED))
    for rule in profile["syscalls"]:
        rule["names"] = [name for name in rule["names"] if name not in _SUPERVISOR_CALLS]
    profile["syscalls"].append({"names": _SUPERVISOR_CALLS, "action": "SCMP_ACT_ALLOW"})
    return json.dumps(profile)


def _read_profile(name: str) -> bytes:
    return (shipped("profiles") / name).read_bytes()


@functools.cache
def _cached_filters(state: Path, root: bool) -> tuple[bytes, ...]:
    """Return the programs from the folder `state`, compiling and storing them if they are not there."""
    profiles = [_read_profile(_ALLOWED), _read_profile(_DENIED)]
    inputs = [*profiles, Path(__file__).read_bytes(), f"{os.uname().machine} {root}".encode()]
    key = hashlib.sha256(b"\0".join(inputs)).digest()
    entry = state / "seccomp" / key.hex()
    programs = _load(entry, key)
    if programs is None:
        programs = tuple(_compile(json.loads(profile), root) for profile in profiles)
        _store(entry, key, programs)
    return programs


def _load(entry: Path, key: bytes) -> tuple[bytes, ...] | None:
    """Return the stored programs, or None if they are missing or damaged."""
    try:
        stored = entry.read_bytes()
    except OSError:
        return None
    digest = stored[:_DIGEST_SIZE]
    payload = stored[_DIGEST_SIZE:]
    if hashlib.sha256(key + payload).digest() != digest:
        return None
    return tuple(marshal.loads(payload))


def _store(entry: Path, key: bytes, programs: tuple[bytes, ...]) -> None:
    payload = marshal.dumps(programs)
    digest = hashlib.sha256(key + payload).digest()
    with contextlib.suppress(OSError):  # Without a cache we are only slower.
        write_atomically(entry, digest + payload, mode=0o600)


def _compile(profile: dict[str, Any], root: bool) -> bytes:
    """Return the BPF program for a profile in the container engines' format."""
    import tempfile

    pyseccomp = _import_pyseccomp()
    default = _action(pyseccomp, profile["defaultAction"], profile.get("defaultErrnoRet", 0))
    program = pyseccomp.SyscallFilter(default)
    program.set_attr(pyseccomp.Attr.ACT_BADARCH, pyseccomp.TRAP)
    for rule in profile["syscalls"]:
        if rule.get("onlyForRoot") and not root:
            continue
        action = _action(pyseccomp, rule["action"], rule.get("errnoRet", 0))
        if action != default:  # libseccomp refuses a rule that repeats the default.
            _add_rule(pyseccomp, program, action, rule)
    with tempfile.TemporaryFile() as file:
        program.export_bpf(file)
        file.seek(0)
        return file.read()


def _import_pyseccomp() -> Any:
    """Return the binding to libseccomp. Only compiling needs it, and it is slow to load."""
    try:
        import pyseccomp
    except (ImportError, OSError, RuntimeError) as error:
        raise SandboxError(
            f"libseccomp cannot be loaded ({error}).",
            "Install it: `sudo apt install libseccomp2`, or your distribution's libseccomp.",
        ) from error
    return pyseccomp


def _action(pyseccomp: Any, name: str, errno: int) -> int:
    """Return libseccomp's value for an action such as SCMP_ACT_TRAP."""
    if name == "SCMP_ACT_ERRNO":
        return int(pyseccomp.ERRNO(errno))
    return int(getattr(pyseccomp, name.removeprefix("SCMP_ACT_")))


def _add_rule(pyseccomp: Any, program: Any, action: int, rule: dict[str, Any]) -> None:
    """Have `program` answer with `action` each of the rule's calls whose arguments meet its conditions."""
    conditions = []
    for argument in rule.get("args", ()):
        comparison = getattr(pyseccomp, argument["op"].removeprefix("SCMP_CMP_"))
        conditions.append(pyseccomp.Arg(argument["index"], comparison, argument["value"], argument.get("valueTwo", 0)))
    for name in rule["names"]:
        number = _call_number(pyseccomp, name)
        # A call that this CPU or this libseccomp lacks stays off the allowlist, so it answers ENOSYS.
        if number is not None:
            program.add_rule(action, number, *conditions)


def _call_number(pyseccomp: Any, name: str) -> int | None:
    """Return a system call's number on this CPU, if it has one."""
    try:
        number = int(pyseccomp.resolve_syscall(pyseccomp.Arch.NATIVE, name))
    except (OSError, ValueError):
        return None
    if number < 0:
        return None
    return number
