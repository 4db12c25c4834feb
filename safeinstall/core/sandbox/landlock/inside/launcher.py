"""The first process of a Landlock sandbox. It talks to the host as the other backends' launcher does.

    launcher      takes the job and the host's orders, and outlives the rest
    └ supervisor  is confined to the view, and traces all below it. When it dies, the kernel kills them
      └ command   is confined to starting the view's programs. The supervisor makes its other calls

Its argument is the sandbox's folder, with the control socket, the table of mounts and a folder for the ports.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _socket
import errno
import marshal
import os
import resource
import sys

from safeinstall.core.sandbox.inside import launcher, privileges
from safeinstall.core.sandbox.inside.launcher import LauncherJob
from safeinstall.core.sandbox.inside.libc import prctl
from safeinstall.trace.builtin.inside import start
from safeinstall.trace.builtin.inside.kernel import AT_FDCWD
from safeinstall.trace.builtin.inside.records import RecordWriter

from . import filters, kernel, ports, rulesets
from .family import Family
from .supervisor import LandlockSupervisor
from .view import View, ViewMount

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

TABLE = "table"
PORTS = "ports"
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


def main() -> NoReturn:
    os.chdir(sys.argv[1])
    control = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
    control.connect("control")
    job_fd, stdout, stderr, trace, notes = launcher.receive_descriptors(control, 5)
    try:
        os.dup2(notes, 2)
        job = LauncherJob(job_fd)
        _give_up_privileges(job)
        ports_folder = os.open(PORTS, os.O_PATH)
        _send_proc_and_sockets(control, job, ports_folder)
        control.send(b"ready")
        if control.recv(launcher.LONGEST_MESSAGE):
            launcher_pid = os.getpid()
            supervisor = os.fork()
            if supervisor == 0:
                _die_with(launcher_pid)
                _become_supervisor(job, trace, ports_folder, [control.fileno(), job_fd, stdout, stderr])
            _serve_host(control.fileno(), supervisor)
    except BaseException as error:  # In the supervisor too.
        launcher.fail(control.fileno(), error)
    os._exit(0)


def _give_up_privileges(job: LauncherJob) -> None:
    """A container's root keeps its uid, but no capability, and no exec brings one back."""
    try:  # noqa: SIM105, since contextlib is slow to load.
        privileges.empty_bounding_set()
    except PermissionError:
        pass  # An ordinary user cannot, and the next two steps make that set void.
    privileges.keep_only_capabilities(())
    prctl(privileges.PR_SET_NO_NEW_PRIVS, 1)
    prctl(_PR_SET_CHILD_SUBREAPER, 1)
    launcher.set_limits(job)


def _send_proc_and_sockets(control: _socket.socket, job: LauncherJob, ports_folder: int) -> None:
    launcher.send_descriptor(control, b"proc", os.open("/proc", os.O_RDONLY | os.O_DIRECTORY))
    for port in job.tcp_ports:
        launcher.send_descriptor(control, b"socket", ports.open_for_host(ports_folder, b"tcp", port))
    for port in job.udp_ports:
        launcher.send_descriptor(control, b"socket", ports.open_for_host(ports_folder, b"udp", port))


def _serve_host(control: int, supervisor: int) -> None:
    """Take orders until the host hangs up or everything has ended. Return once no process is left."""
    family = Family(os.getpid())
    try:
        launcher.supervise(control, supervisor, family.pids)
    finally:
        for pid in family.pids():
            if int(pid) == supervisor:  # So it has not been reaped, and the number is still its own.
                os.kill(supervisor, _signal.SIGKILL)
        _reap_all()


def _reap_all() -> None:
    try:
        while True:
            os.wait()
    except ChildProcessError:
        return


def _die_with(parent: int) -> None:
    prctl(_PR_SET_PDEATHSIG, _signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)


def _become_supervisor(job: LauncherJob, trace: int, ports_folder: int, dropper_fds: list[int]) -> NoReturn:
    with open(TABLE, "rb") as file:
        abi, table = marshal.load(file)
    mounts = [ViewMount(*row) for row in table]
    view = View(mounts)
    if not job.is_traced:
        trace = os.open(os.devnull, os.O_WRONLY)
    for_command = rulesets.for_command(abi, mounts, is_manager=job.is_manager)
    rulesets.confine_supervisor(abi, mounts, [os.fsencode(PORTS), view.root.on_host(b"/proc")])
    os.chdir(view.root.source)

    def become_command() -> None:
        try:
            rulesets.enforce(for_command)
            _require_confinement()
        except OSError as error:
            launcher.fail(dropper_fds[0], error)
        told = {filters.DIRECT_VARIABLE: b"%d" % filters.DIRECT_BIT} if job.is_manager else {}
        launcher.become_command(*dropper_fds, more_variables=told)

    notifying = filters.notifying(is_manager=job.is_manager)
    stopping = filters.stopping(is_manager=job.is_manager)
    command, listener = start.start_child(become_command, notifying, stopping)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    supervisor = LandlockSupervisor(
        command,
        listener,
        RecordWriter(trace),
        view,
        ports_folder=ports_folder,
        hosts_ports=job.tcp_ports,
        is_traced=job.is_traced,
    )
    start.end_with(supervisor.run())


def _require_confinement() -> None:
    """Ask the kernel itself for the host's root, by a call that the command will not have."""
    try:
        kernel.open_file(AT_FDCWD, b"/", os.O_RDONLY, 0)
    except PermissionError:
        return
    raise OSError(errno.ENOTSUP, "Landlock has accepted its rules, and does not enforce them")
