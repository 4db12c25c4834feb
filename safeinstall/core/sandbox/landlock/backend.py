"""The host's side: finding whether this kernel will do, and starting a launcher with its table of mounts."""

import errno
import marshal
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import safeinstall
from safeinstall.core.sandbox import system
from safeinstall.core.sandbox.host_system import DEVICES, HostSystemBackend, ProcessBox
from safeinstall.core.sandbox.landlock.inside import launcher, rulesets
from safeinstall.core.sandbox.landlock.inside.family import Family
from safeinstall.core.sandbox.meters import SandboxProcesses
from safeinstall.core.sandbox.mounts import launcher_folder, mount_above
from safeinstall.core.sandbox.spec import Mount, Node, Spec
from safeinstall.core.sandbox.tracers import TracerChoice
from safeinstall.errors import SandboxError
from safeinstall.trace.builtin.tracer import why_unsupported

_OLDEST_KERNEL = (5, 14)  # Before it, a descriptor cannot be handed to a task as the result of its call.
_YAMA_SCOPE = Path("/proc/sys/kernel/yama/ptrace_scope")
_ANOTHER_BACKEND = "Use another --backend."
_START_LAUNCHER = f"import sys; sys.path.append(sys.argv[2]); import {launcher.__name__} as it; it.main()"
# What programs ask about the machine. The rest of /proc tells of its processes, mounts and network.
_MACHINE_FACTS = (
    *("cpuinfo", "meminfo", "stat", "uptime", "loadavg", "version", "filesystems"),
    *("sys/kernel/osrelease", "sys/kernel/ostype", "sys/kernel/pid_max", "sys/kernel/random/uuid"),
    *("sys/kernel/ngroups_max", "sys/vm/overcommit_memory"),
)
_PROC_LINKS = {"/proc/self": "0", "/proc/thread-self": "0"}  # The supervisor makes up their texts.


class Landlock(HostSystemBackend):
    """The Backend whose sandboxes are processes under Landlock, seccomp and a supervisor."""

    name = "landlock"
    python = system.PYTHON

    def __init__(self, node: Node) -> None:
        self.abi = _usable_abi()
        super().__init__(node, strace=None)
        self.tracers = TracerChoice(_no_strace)
        self.tracers.settle("")  # The supervisor is the tracer, and no sandbox starts unless it works.

    def may_overlay(self) -> bool:
        return False

    def start(self, mounts: Sequence[Mount], spec: Spec) -> ProcessBox:
        by_target = {}
        for mount in (*_machine_mounts(), *mounts):
            target = self._past_system_links(mount.target)
            by_target[target] = replace(mount, target=target)
        _refuse_caseless_folders(by_target)
        root = spec.scratch / "root"
        _make_root(root, by_target, self._system.links | _PROC_LINKS)
        table = []
        for mount in (Mount(root, ""), *by_target.values()):
            table.append((os.fsencode(os.path.realpath(mount.source)), os.fsencode(mount.target), mount.writable))
        folder = spec.scratch.absolute() / "landlock"
        folder.mkdir(mode=0o700)
        (folder / launcher.PORTS).mkdir(mode=0o700)
        (folder / launcher.TABLE).write_bytes(marshal.dumps((self.abi, table)))
        (folder / "control").symlink_to(launcher_folder(spec).absolute() / "control")
        our_code = Path(safeinstall.__file__).parent.parent
        command = [sys.executable, "-ISBc", _START_LAUNCHER, str(folder), str(our_code)]
        return ProcessBox(command, spec.scratch / "launcher.log")

    def processes(self, proc_fd: int, launcher_pid: int) -> SandboxProcesses:
        return _ProcessesOnHost(proc_fd, launcher_pid)

    def _past_system_links(self, target: str) -> str:
        """Return where a mount lands if its target lies below a link such as /lib."""
        for link, destination in self._system.links.items():
            if target.startswith(f"{link}/"):
                return destination + target.removeprefix(link)
        return target


class _ProcessesOnHost(SandboxProcesses):
    """A sandbox's processes among all those of the machine."""

    def __init__(self, proc_fd: int, launcher_pid: int) -> None:
        super().__init__(proc_fd)
        self._launcher_pid = launcher_pid
        self._family = Family(launcher_pid)

    def pids(self) -> list[str]:
        return self._family.pids()

    def gone(self) -> bool:
        """The launcher ends last. It is our child, so its number stays its own until the box is removed."""
        try:
            return os.waitid(os.P_PID, self._launcher_pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None
        except ChildProcessError:
            return True


def _usable_abi() -> int:
    """Return the kernel's Landlock ABI. Raise SandboxError if a promise could not be kept here."""
    problem = why_unsupported()
    if problem:
        raise SandboxError(f"The landlock backend needs the built-in tracer: {problem}.", _ANOTHER_BACKEND)
    try:
        abi = rulesets.kernel_abi()
    except OSError as error:
        raise _no_landlock(error) from None
    release = os.uname().release
    if tuple(map(int, re.findall(r"\d+", release)[:2])) < _OLDEST_KERNEL:
        raise SandboxError(f"Linux {release} is too old for the landlock backend.", "It needs 5.14 or later.")
    if _YAMA_SCOPE.exists() and int(_YAMA_SCOPE.read_text()) > 1:
        raise SandboxError(
            "The landlock backend cannot trace scripts here: the sysctl kernel.yama.ptrace_scope forbids it.",
            "Set that to 1.",
        )
    return abi


def _no_landlock(error: OSError) -> SandboxError:
    if error.errno == errno.EOPNOTSUPP:
        return SandboxError("Landlock is switched off in this kernel.", "Add `landlock` to its boot option `lsm=`.")
    return SandboxError(
        f"Landlock is not available ({error.strerror}).",
        "It needs Linux 5.14 or later with Landlock built in, and a container whose seccomp profile allows it.",
    )


def _no_strace() -> tuple[str, str]:
    raise SandboxError("The landlock backend works with no other.", _ANOTHER_BACKEND)


def _machine_mounts() -> list[Mount]:
    paths = [*DEVICES, *(f"/proc/{name}" for name in _MACHINE_FACTS)]
    return [Mount(Path(path), path) for path in paths if os.path.exists(path)]


def _make_root(root: Path, mounts: dict[str, Mount], links: dict[str, str]) -> None:
    """Make the folder that stands for `/`, with the system's links and an entry for each outermost mount."""
    for target, mount in mounts.items():
        if mount_above(target, mounts) is None:
            point = f"{root}{target}"
            os.makedirs(os.path.dirname(point), exist_ok=True)
            if mount.source.is_dir():
                os.makedirs(point, exist_ok=True)
            else:
                os.close(os.open(point, os.O_CREAT, 0o644))
    for path, text in links.items():
        if path not in mounts and mount_above(path, mounts) is None:
            os.makedirs(os.path.dirname(f"{root}{path}"), exist_ok=True)
            os.symlink(text, f"{root}{path}")


def _refuse_caseless_folders(mounts: dict[str, Mount]) -> None:
    """The supervisor knows a mount by its name. If another spelling leads under it, it would hide nothing."""
    for target in mounts:
        above = mount_above(target, mounts)
        if above is None:
            continue
        below = target.removeprefix(above.target)
        point = f"{above.source}{below}"
        respelled = f"{above.source}{below.swapcase()}"
        if respelled != point and os.path.lexists(respelled) and os.path.samestat(os.lstat(respelled), os.lstat(point)):
            raise SandboxError(
                f"{above.target} is on a file system that ignores case, where the landlock backend cannot hide a file.",
                f"Move it to another, such as a container's volume. Or: {_ANOTHER_BACKEND}",
            )
