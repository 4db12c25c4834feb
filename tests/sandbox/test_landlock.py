"""What only the landlock backend must do itself, since no namespace does it. Older ABIs are imitated."""

import json
import os
import shutil
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pyseccomp
import pytest

from safeinstall.core.sandbox.landlock import backend
from safeinstall.core.sandbox.landlock.inside import filters, numbers, rulesets
from safeinstall.core.sandbox.landlock.inside.view import ViewMount
from safeinstall.core.sandbox.spec import Mount
from safeinstall.errors import SandboxError
from tests.sandbox.probes import probing
from tests.support.old_kernels import hide_landlock
from tests.support.tools import CHECKOUT

OLDER_ABIS = (1, 2, 3, 4, 6)  # Each adds something that we use.


@pytest.fixture
def boxes(make_boxes):
    with make_boxes("landlock-ordinary") as boxes:
        yield boxes


def run_at(boxes, abi, script, **options):
    def run():
        older = boxes.backend()
        older.abi = min(older.abi, abi or older.abi)
        return boxes.run_here(script, backend=older, **options)

    return boxes.call(run)


def outside_things(boxes, stack):
    """Return probes of the user's files, sockets and processes, each with the error that it must meet."""
    secret, shown, unix, local = (boxes.root / name for name in ("secret", "shown/file", "unix", "local"))
    shown.parent.mkdir()
    for file in (secret, shown):
        file.write_text("not a real secret")
    (boxes.work / "link").symlink_to(secret)
    abstract = f"\0{boxes.root.name}"
    tcp = stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()
    for address in (str(unix), abstract):
        stack.enter_context(socket.create_server(address, family=socket.AF_UNIX))
    stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)).bind(str(local))
    other = subprocess.Popen(["sleep", "60"], user=boxes.uid, group=boxes.gid, start_new_session=True)
    stack.callback(other.wait)
    stack.callback(other.kill)
    return {
        f"open('{secret}')": "ENOENT",
        f"os.stat('{secret}')": "ENOENT",
        f"os.stat('../..{secret}', dir_fd=os.open('/usr', 0))": "ENOENT",
        f"os.stat('/proc/self/root{secret}')": "ENOENT",
        "os.stat('link')": "ENOENT",
        "os.chmod('link', 0o600)": "ENOENT",
        f"os.chdir('{boxes.root}/shown/..') or os.stat('secret')": "ENOENT",
        f"os.chmod('{shown}', 0o600)": "EROFS",
        f"os.fchmod(os.open('{shown}', 0), 0o600)": "EROFS",
        f"os.utime(os.open('{shown}', 0))": "EROFS",
        f"os.truncate('{shown}', 3)": "EROFS",
        f"os.open('{shown}', os.O_RDONLY | os.O_TRUNC)": "EROFS",
        f"os.open('/proc/self/fd/%d' % os.open('{shown}', 0), os.O_WRONLY)": "EROFS",
        f"os.link('{shown}', 'second name')": "EXDEV",
        f"os.listxattr('{secret}')": "ENOTSUP",
        f"call('inotify_add_watch', libc.inotify_init(), b'{boxes.root}', 1)": "ENOSPC",
        "fcntl.ioctl(socket.socket(), 0x8912, bytes(16))": "ENOTTY",  # SIOCGIFCONF
        f"open('/proc/{other.pid}/cmdline')": "ENOENT",
        "open('/proc/self/mountinfo')": "ENOENT",
        "open('/proc/self/net/tcp')": "ENOENT",
        f"os.kill({other.pid}, signal.SIGCONT)": "ESRCH",
        f"os.killpg({other.pid}, signal.SIGCONT)": "ESRCH",
        f"resource.prlimit({other.pid}, resource.RLIMIT_CORE, (0, 0))": "ESRCH",
        f"os.setpriority(os.PRIO_PROCESS, {other.pid}, 19)": "ESRCH",
        f"os.sched_setaffinity({other.pid}, os.sched_getaffinity(0))": "ESRCH",
        "os.getpriority(os.PRIO_USER, 0)": "EPERM",
        f"socket.create_connection({tcp})": "ECONNREFUSED",
        f"socket.socket().sendto(b'x', socket.MSG_FASTOPEN, {tcp})": "ENOTSUP",
        f"socket.socket(socket.AF_UNIX).connect('{unix}')": "ENOENT",
        f"socket.socket(socket.AF_UNIX).connect({abstract!r})": "ECONNREFUSED",
        f"socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b'x', '{local}')": "ENOENT",
    }


def assert_out_of_reach(boxes, abi):
    with ExitStack() as stack:
        expected = outside_things(boxes, stack)
        shown = Mount(boxes.root / "shown", f"{boxes.root}/shown")
        seen = json.loads(run_at(boxes, abi, probing(expected), python=True, mounts=[shown]).stdout)
        assert (boxes.root / "shown/file").read_text() == "not a real secret"
        control = json.loads(boxes.on_host(probing(expected), python=True))
    assert seen == expected
    assert set(control.values()) == {"ok"}, control


def test_the_users_files_sockets_and_processes_are_out_of_reach(landlock):
    assert_out_of_reach(landlock, None)


@pytest.mark.parametrize("abi", OLDER_ABIS)
def test_they_are_under_an_older_abi_too(boxes, abi):
    assert_out_of_reach(boxes, abi)


@pytest.mark.parametrize("abi", [1, None])
def test_only_the_managers_calls_go_straight_to_landlock_and_that_keeps_them_to_the_plan(boxes, abi):
    for name in ("secret", "shown"):
        (boxes.root / name).write_text("not a real secret")
    bit = filters.DIRECT_BIT
    expected = {  # What a script meets, and what the package manager does.
        f"os.open('{boxes.work}/new', os.O_CREAT | {bit})": ("ENOENT", "ok"),
        f"os.mkdir('{boxes.work}/folder', 0o700 | {bit})": ("ENOENT", "ok"),
        f"os.open('{boxes.root}/shown', {bit})": ("ENOENT", "ok"),
        f"os.open('{boxes.root}/shown', os.O_WRONLY | {bit})": ("ENOENT", "EACCES"),
        f"os.open('{boxes.root}/shown', os.O_TRUNC | {bit})": ("ENOENT", "ENOENT"),
        f"os.open('{boxes.root}/secret', {bit})": ("ENOENT", "EACCES"),
        f"os.mkdir('{boxes.root}/folder', 0o700 | {bit})": ("ENOENT", "EACCES"),
        f"os.chmod('/proc/self/fd/%d' % os.open('{boxes.root}/secret', os.O_PATH | {bit}), 0)": ("ENOENT", "ENOENT"),
    }
    shown = [Mount(boxes.root / "shown", "/shown")]

    runs = [run_at(boxes, abi, probing(expected), python=True, mounts=shown, is_manager=it) for it in (False, True)]

    script, manager = (json.loads(ran.stdout) for ran in runs)
    assert {probe: (script[probe], manager[probe]) for probe in expected} == expected


def test_no_datagram_leaves(boxes):
    with socket.socket(type=socket.SOCK_DGRAM) as udp, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as local:
        udp.bind(("127.0.0.1", 0))
        local.bind(f"{boxes.root}/local")
        script = f"""
import socket
socket.socket(type=socket.SOCK_DGRAM).sendmsg([b'x'], [], 0, {udp.getsockname()})
pair = socket.socketpair(type=socket.SOCK_DGRAM)
pair[0].sendmsg([b'x'], [], 0, '{boxes.root}/local')
"""
        assert run_at(boxes, 1, script, python=True).result.exit_code == 0
        for server in (udp, local):
            with pytest.raises(BlockingIOError):
                server.recv(1, socket.MSG_DONTWAIT)
        boxes.on_host(script, python=True)
        assert [server.recv(1, socket.MSG_DONTWAIT) for server in (udp, local)] == [b"x", b"x"]


# One thread keeps rewriting a path and an address while another uses them. It prints a bit for each of read, stat,
# chmod and connect that has reached the second path or address.
RACE = r"""
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>
static char path[108], *names[4];
static struct sockaddr_un address = {AF_UNIX};
static void *rewrite(void *unused) {
    for (unsigned turn = 0;; turn++) {
        strcpy(path, names[turn % 2]);
        strcpy(address.sun_path, names[2 + turn % 2]);
        for (volatile int wait = 0; wait < 200; wait++) {}
    }
}
int main(int count, char **args) {
    pthread_t thread;
    struct stat status;
    char text[8];
    int reached = 0;
    memcpy(names, args + 1, sizeof names);
    pthread_create(&thread, 0, rewrite, 0);
    for (int round = 0; round < atoi(args[5]) && reached != 15; round++) {
        int file = open(path, O_RDONLY), sock = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
        if (read(file, text, 6) == 6) reached |= 1;
        if (!stat(path, &status) && status.st_size == 6) reached |= status.st_mode & 040 ? 2 | 4 : 2;
        if (!connect(sock, (void *)&address, sizeof address)) reached |= 8;
        chmod(path, 0640);
        close(file);
        close(sock);
    }
    printf("%d", reached);
}
"""


def compiled(source: str, output: Path, *options: str) -> None:
    subprocess.run(["cc", "-xc", "-", "-pthread", "-o", output, *options], input=source, text=True, check=True)


def test_a_path_that_is_rewritten_during_the_call_reaches_nothing(boxes):
    secret = boxes.root / "secret"
    secret.write_text("secret")
    secret.chmod(0o600)
    (boxes.work / "own").touch()
    compiled(RACE, boxes.work / "race")
    script = f"./race own {secret} none {boxes.root}/unix"
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(f"{boxes.root}/unix")
        server.listen()

        ran = run_at(boxes, 1, f"{script} 1500")  # There the supervisor is not confined itself.
        assert (ran.result.exit_code, ran.stdout, secret.stat().st_mode & 0o777) == (0, "0", 0o600)
        assert str(secret) in {event.path for event in ran.events}

        assert boxes.on_host(f"{script} 10000000") == "15"
        assert secret.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("abi", [1, None])
def test_landlock_itself_refuses_what_the_kernel_looks_up_for_an_exec(boxes, abi):
    """No supervisor sees a program's loader being opened. The two errors differ, which is the documented leak."""
    shutil.copy("/lib64/ld-linux-x86-64.so.2", boxes.root / "there")
    for name in ("there", "absent"):
        compiled("int main() { return 0; }", boxes.work / name, f"-Wl,--dynamic-linker={boxes.root}/{name}")
    probes = ["os.execv('there', ['x'])", "os.execv('absent', ['x'])"]

    assert list(json.loads(boxes.on_host(probing(probes), python=True)).values()) == ["ok", "ENOENT"]
    assert list(json.loads(run_at(boxes, abi, probing(probes), python=True).stdout).values()) == ["EACCES", "ENOENT"]


@pytest.mark.parametrize(("abi", "is_confined"), [(1, False), (2, True), (6, True)])
def test_the_supervisor_is_confined_to_the_view_from_the_second_abi(boxes, abi, is_confined):
    (boxes.root / "shown").mkdir()

    def writable():
        pyseccomp.SyscallFilter(pyseccomp.ALLOW).load()  # For its no_new_privs.
        mounts = [ViewMount(bytes(boxes.work), b"/work", True), ViewMount(bytes(boxes.root / "shown"), b"/s", False)]
        rulesets.confine_supervisor(min(abi, rulesets.kernel_abi()), mounts, [])
        names = []
        for name in ("work", "shown", "."):
            try:
                (boxes.root / name / "new").touch()
            except PermissionError:
                continue
            names.append(name)
        return names

    assert boxes.call(writable) == (["work"] if is_confined else ["work", "shown", "."])


def test_a_folder_that_holds_a_mount_stays_where_it_is(boxes):
    (boxes.work / "package/node_modules/other").mkdir(parents=True)
    (boxes.work / "plain").mkdir()
    others = Mount(boxes.work / "package/node_modules", "/work/package/node_modules")
    expected = {
        "os.mkdir('package/node_modules/other/x')": "EROFS",
        "os.rename('package', 'moved')": "EBUSY",
        "os.rename('package/node_modules', 'package/moved')": "EBUSY",
        "os.rename('plain', 'moved')": "ok",
    }
    assert json.loads(boxes.run(probing(expected), python=True, mounts=[others]).stdout) == expected


# The calls of profiles/seccomp.json that the supervisor never sees. None takes a path, an address or another's pid,
# bar `setpgid` and the waits, which the kernel keeps to the caller's children, and `capget`, which only reads.
UNSUPERVISED = """
    close close_range dup dup2 dup3 fadvise64 fallocate fchdir fcntl fdatasync flock fstat fstatfs fsync ftruncate
    getdents getdents64 lseek pipe pipe2 pread64 preadv preadv2 pwrite64 pwritev pwritev2 read readahead readv sendfile
    splice sync sync_file_range syncfs tee write writev epoll_create epoll_create1 epoll_ctl epoll_pwait epoll_pwait2
    epoll_wait eventfd eventfd2 futex futex_requeue futex_wait futex_waitv futex_wake inotify_init inotify_init1
    inotify_rm_watch pause poll ppoll pselect6 restart_syscall select brk get_mempolicy madvise map_shadow_stack mbind
    membarrier mincore mlock mlock2 mlockall mmap mprotect mremap mseal msync munlock munlockall munmap pkey_alloc
    pkey_free pkey_mprotect set_mempolicy arch_prctl clone exit exit_group fork getpgrp getpid getppid getrlimit
    getrusage gettid personality prctl rseq set_robust_list set_tid_address setpgid setrlimit vfork wait4 waitid getcpu
    sched_get_priority_max sched_get_priority_min sched_yield capget capset getegid geteuid getgid getgroups getresgid
    getresuid getuid setfsgid setfsuid setgid setgroups setregid setresgid setresuid setreuid setuid rt_sigaction
    rt_sigpending rt_sigprocmask rt_sigreturn rt_sigsuspend rt_sigtimedwait sigaltstack signalfd signalfd4 alarm
    clock_getres clock_gettime clock_nanosleep getitimer getrandom gettimeofday nanosleep setitimer sysinfo time
    timer_create timer_delete timer_getoverrun timer_gettime timer_settime timerfd_create timerfd_gettime
    timerfd_settime times getsockopt recvmmsg shutdown
"""


def test_each_allowed_call_is_supervised_or_known_to_be_harmless():
    listed = [*filters.OPENS, *filters.LOOKUPS, *filters.ON_FILES_AND_PROCESSES, *filters.ON_A_PROCESS]
    listed += [*filters.ON_SOCKETS, *filters.REFUSED, numbers.SOCKET, numbers.IOCTL, numbers.SETSOCKOPT]
    supervised = {pyseccomp.resolve_syscall(pyseccomp.Arch.X86_64, number).decode() for number in listed}
    allowed = set()
    for rule in json.loads((CHECKOUT / "profiles/seccomp.json").read_text())["syscalls"]:
        if rule["action"] == "SCMP_ACT_ALLOW":
            allowed.update(rule["names"])
    assert allowed - supervised == set(UNSUPERVISED.split())


SERVERS = """
const net = require('net'), http = require('http'), { once } = require('events')
async function main () {
  const web = http.createServer((request, reply) => reply.end(request.socket.remoteAddress)).listen(0, '127.0.0.1')
  await once(web, 'listening')
  console.log(await (await fetch(`http://localhost:${web.address().port}`)).text())
  const second = net.createServer().listen(web.address().port, '127.0.0.1')
  console.log((await once(second, 'error'))[0].code)
  for (const name of ['sock', '\\0abstract']) {
    await once(net.createServer((client) => client.end('unix')).listen(name), 'listening')
    console.log(String((await once(net.connect(name), 'data'))[0]))
  }
  process.exit()
}
main()
"""
EVERYDAY = r"""
set -e
node servers.js
mkdir -p bin a/b; printf '#!/bin/sh -e\necho "$0 $1 $(pwd -P)"\n' >bin/inner; printf '#!/work/bin/inner\n' >bin/outer
chmod +x bin/*; bin/outer; (cd a/b && ../../bin/inner word)
cp /bin/readlink bin/; bin/readlink /proc/self/exe
mkfifo pipe; echo piped >pipe & cat pipe; wait
touch -d 2001-02-03 a/file; mv a/file a/b/; ln a/b/file a/again; cp -a a copy; date -r copy/again +%F
(umask 077; touch private; stat -c %a private); touch public; stat -c %a public
sleep 30 & until grep -q sleep /proc/$!/comm; do :; done; ps -eo comm= | sort | tr '\n' ' '; kill $!
uname -n
"""


@pytest.mark.parametrize("abi", [1, None])
def test_everyday_work_sees_its_own_paths_ports_and_processes(boxes, abi):
    (boxes.work / "servers.js").write_text(SERVERS)

    ran = run_at(boxes, abi, f"umask 022\n{EVERYDAY}")

    *lines, last = ran.stdout.splitlines()
    assert lines == [
        *("127.0.0.1", "EADDRINUSE", "unix", "unix"),
        *("/work/bin/inner bin/outer /work", "../../bin/inner word /work/a/b", "/work/bin/readlink"),
        *("piped", "2001-02-03", "600", "644"),
    ], ran
    assert {"ps", "sleep", "localhost"} <= set(last.split()) <= {"ps", "sh", "sleep", "sort", "tr", "localhost"}


def test_ports_pipes_and_folders_can_be_given_up(boxes):
    script = """
import os, socket, subprocess
with socket.socket() as finder:
    finder.bind(("127.0.0.1", 0))
    address = finder.getsockname()
server = socket.create_server(address)
server.listen(1)
other_family = socket.create_server(("::1", address[1]), family=socket.AF_INET6)
clients = [socket.create_connection(address) for _ in range(9)]
clients[0].send(b"served")
os.mkdir("gone"); os.chdir("gone"); os.rmdir("../gone"); os.chdir("..")
print(server.accept()[0].recv(9).decode(), os.access("/dev/stdout", os.W_OK), flush=True)
udp = socket.socket(type=socket.SOCK_DGRAM)
for packet in (b"", b"", b"x") * 20:
    udp.sendto(packet, address)
subprocess.run("mkfifo pipe; timeout 1 cat pipe; echo kept >pipe & sleep 0.2; timeout 9 cat pipe", shell=True)
"""
    ran = boxes.run(script, python=True)
    assert ran.stdout == "served True\nkept\n", ran


def test_a_descriptor_that_can_read_is_recorded_as_a_read_whatever_was_asked_for(boxes):
    (boxes.work / "decoy").write_text("made up")
    script = "import os; print(os.read(os.open('decoy', os.O_PATH), 9)); os.listdir(os.open('.', os.O_PATH))"

    ran = boxes.run(script, python=True)

    assert ran.stdout == "b'made up'\n"
    assert [(event.op, event.path) for event in ran.events if event.op != "exit"][-2:] == [
        ("read", "/work/decoy"),
        ("list", "/work"),
    ]


def test_signals_neither_fail_nor_repeat_a_call(boxes):
    script = """
import os, signal
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.0003, 0.0003)
for number in range(1500):
    os.close(os.open(f"{number}", os.O_CREAT | os.O_EXCL))
    assert os.access(f"{number}", os.R_OK)
    os.rename(f"{number}", "moved")
signal.setitimer(signal.ITIMER_REAL, 0)
"""
    ran = boxes.run(script, python=True)
    assert (ran.result.exit_code, os.listdir(boxes.work)) == (0, ["moved"]), ran


def test_a_kernel_that_cannot_keep_a_promise_is_refused(boxes, monkeypatch):
    def without_landlock():
        hide_landlock()
        boxes.backend()

    assert boxes.call(lambda: boxes.backend().name) == "landlock"
    with pytest.raises(SandboxError, match="Landlock is not available"):
        boxes.call(without_landlock)

    (boxes.root / "scope").write_text("2\n")
    monkeypatch.setattr(backend, "_YAMA_SCOPE", boxes.root / "scope")
    with pytest.raises(SandboxError, match="ptrace_scope"):
        boxes.backend()

    system, node, _, version, machine = os.uname()
    monkeypatch.setattr(os, "uname", lambda: os.uname_result((system, node, "5.13.0-52-generic", version, machine)))
    with pytest.raises(SandboxError, match=r"5\.13\.0-52-generic is too old"):
        boxes.backend()

    monkeypatch.setattr(os, "uname", lambda: os.uname_result((system, node, "6.12.0", version, "aarch64")))
    with pytest.raises(SandboxError, match="aarch64"):
        boxes.backend()


def test_a_file_system_that_ignores_case_is_refused(boxes):
    (boxes.work / "secret").touch()
    blank = [Mount(Path(os.devnull), "/work/secret")]
    assert boxes.run("true", mounts=blank).result.exit_code == 0

    os.link(boxes.work / "secret", boxes.work / "SECRET")
    with pytest.raises(SandboxError, match="ignores case"):
        boxes.run("true", mounts=blank)
