"""What a command can see and do, on every backend, as root and as somebody else."""

import json
import os
import socket
import stat

import pytest

from safeinstall.core.sandbox.spec import Mount
from safeinstall.errors import SandboxError
from tests.sandbox.probes import probing

CLONE, SECCOMP = {"x86_64": (56, 317), "aarch64": (220, 277)}[os.uname().machine]


def test_forbidden_calls_are_trapped_and_traced(every):
    # The arguments are such that, on the host, each call does nothing or fails harmlessly.
    trapped = {
        "call('ptrace', 2, sibling, 0, 0)": "ptrace",
        "call('process_vm_readv', sibling, 0, 0, 0, 0, 0)": "process_vm_readv",
        "call('memfd_create', b'x', 0)": "memfd_create",
        "call('unshare', 0)": "unshare",
        "call('mount', 0, 0, 0, 0, 0)": "mount",
        f"call('syscall', {CLONE}, 0x800000 | 0x10000, 0, 0, 0, 0)": "clone",
        f"call('syscall', {CLONE}, 0x10000000 | 0x10000, 0, 0, 0, 0)": "clone",
        f"call('syscall', {SECCOMP}, 1, 0, 0)": "seccomp",
        "call('prctl', 22, 2, 0, 0, 0)": "prctl",
        "call('ioctl', -1, ctypes.c_ulong(0x5412 | 1 << 32), 0)": "ioctl",
    }
    refused = {
        "call('syscall', 435, 0, 0)": "ENOSYS",  # clone3
        "call('syscall', 437, -1, 0, 0, 0)": "ENOSYS",  # openat2
        "call('syscall', 426, -1, 0, 0, 0, 0, 0)": "ENOSYS",  # io_uring_enter
        "call('shmdt', 0)": "ENOSYS",
        "call('copy_file_range', -1, 0, -1, 0, 0, 0)": "EXDEV",
        "socket.socket(socket.AF_PACKET, socket.SOCK_RAW)": "ENOSYS",
        "socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 15)": "ENOSYS",
        "fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, sibling)": "EPERM",
        "call('prctl', 4, 0, 0, 0, 0)": "EPERM",
    }
    allowed = ["socket.socketpair()", "socket.socket()", "socket.if_nameindex()"]
    expected = dict.fromkeys(trapped, "SIGSYS") | refused | dict.fromkeys(allowed, "ok")

    control = json.loads(every.on_host(probing(expected), python=True))
    ran = every.run(probing(expected), python=True)

    assert [probe for probe in [*trapped, *refused] if control[probe] == expected[probe]] == []
    assert json.loads(ran.stdout) == expected
    assert [event.target for event in ran.events if event.op == "forbidden"] == list(trapped.values())


def test_the_launcher_and_the_tracer_are_out_of_reach(namespaced):
    attempts = {
        "os.kill(PID, signal.SIGCONT)": "SIGSYS",
        "call('tgkill', PID, PID, signal.SIGCONT)": "SIGSYS",
        "resource.prlimit(PID, resource.RLIMIT_CORE, (0, 0))": "SIGSYS",
        "os.setpriority(os.PRIO_PROCESS, PID, 19)": "EPERM",
        "os.open(f'/proc/{PID}/fd/2', os.O_WRONLY)": "EACCES",
        "open(f'/proc/{PID}/mem')": "EACCES",
        "open(f'/proc/{PID}/environ').read()": "EACCES",
    }
    expected = {"os.kill(-1, signal.SIGCONT)": "SIGSYS", "os.kill(supervisor, 0)": "ok"}
    for attempt, outcome in attempts.items():
        for pid, answer in (("1", outcome), ("supervisor", outcome), ("sibling", "ok")):
            expected[attempt.replace("PID", pid)] = answer

    assert json.loads(namespaced.run(probing(expected), python=True).stdout) == expected


@pytest.mark.parametrize("traced", [True, False])
def test_a_command_starts_with_nothing_but_its_streams(every, traced):
    def run_with_odd_settings():
        os.umask(0o027)
        user = every.backend().user
        script = """
            grep -E '^(Cap|SigIgn|SigBlk|NoNewPrivs|Seccomp:)' /proc/self/status | cut -f2 | sed 's/^0*$/0/'
            ls /proc/$$/fd; readlink /proc/$$/fd/0; umask; ulimit -Hc; cat /proc/self/oom_score_adj
            id -u; grep -c "^[^:]*:x:$(id -u):.*:/home/somebody:" /etc/passwd
            echo out >/dev/stdout; echo err >/dev/stderr; touch made; exit 7
        """
        return user, every.run_here(script, traced=traced)

    user, ran = every.call(run_with_odd_settings)

    privileges, streams = ["0"] * 7 + ["1", "2"], ["0", "1", "2", "/dev/null"]
    if every.name == "landlock" and every.uid:  # Only a capability can empty the bounding set. NoNewPrivs voids it.
        privileges[5] = ran.stdout.split()[5]
    assert ran.stdout.split() == [*privileges, *streams, "0027", "0", "1000", str(user[0]), "1", "out"]
    assert (ran.result.exit_code, ran.streams[2], bool(ran.events)) == (7, b"err\n", traced)
    made = (every.work / "made").stat()
    assert (made.st_uid, made.st_gid, stat.S_IMODE(made.st_mode)) == (every.uid, every.gid, 0o640)
    assert {path.lstat().st_uid for path in every.root.rglob("*")} == {every.uid}


def test_the_host_is_hidden_and_the_system_read_only(every):
    (every.root / "secret").write_text("not a real secret")
    with socket.create_server(("127.0.0.1", 0)) as server:
        hidden = {
            f"open('{every.root}/secret')": "ENOENT",
            f"os.stat('/proc/{os.getpid()}/status')": "ENOENT",
            f"socket.create_connection({server.getsockname()})": "ECONNREFUSED",
        }
        same_mode = "os.chmod('{0}', os.stat('{0}').st_mode & 0o7777)".format
        fixed = [same_mode(path) for path in ("/dev/null", "/proc/meminfo", "/usr/bin", "/etc/hosts", "/")]
        fixed.append("os.open('/proc/sys/vm/overcommit_memory', os.O_WRONLY)")
        open_to_it = [same_mode(path) for path in ("/work", "/tmp", "/dev/shm")]

        control = json.loads(every.on_host(probing(hidden), python=True))
        seen = json.loads(every.run(probing([*hidden, *fixed, *open_to_it]), python=True).stdout)

    assert set(control.values()) == {"ok"}
    assert {probe: seen[probe] for probe in hidden} == hidden
    assert {seen[probe] for probe in fixed} <= {"EROFS", "EPERM", "EACCES"}
    assert {seen[probe] for probe in open_to_it} == {"ok"}


def test_mounts_nest_anywhere_under_any_name(every):
    odd = 'a b,c:"é"'
    for folder in ("home", f"{odd}/kept", "inner"):
        (every.root / folder).mkdir(parents=True)
    (every.root / "file").write_text("file\n")
    (every.root / odd / "kept/text").write_text("kept\n")
    (every.root / odd / "link").symlink_to("kept/text")
    mounts = [
        Mount(every.root / "inner", f"/usr/src/{odd}/absent/inner", writable=True),
        Mount(every.root / odd, f"/usr/src/{odd}"),
        Mount(every.root / "file", f"/home/somebody/{odd}/file"),
        Mount(every.root / "home", "/home/somebody", writable=True),
        Mount(every.root / "file", "/tmp/deep/file"),
        Mount(every.root / "file", "/usr/local/lib/absent/file"),
    ]
    script = f"""
        cd '/usr/src/{odd}'; cat link '/home/somebody/{odd}/file' /tmp/deep/file /usr/local/lib/absent/file
        for place in . kept absent absent/inner /home/somebody; do touch $place/new && echo $place; done
    """

    ran = every.run(script, mounts=mounts)

    assert ran.stdout.split() == ["kept", "file", "file", "file", "absent/inner", "/home/somebody"]
    assert sorted(os.listdir(every.root / odd)) == ["kept", "link"]
    assert {path.lstat().st_uid for path in every.root.rglob("*")} == {every.uid}
    assert f"/usr/src/{odd}/kept/text" in {event.path for event in ran.events if event.op == "read"}
    assert ran.events[0].path == os.path.realpath("/bin/sh")


def test_a_mount_point_is_never_made_through_a_link(bubblewrap):
    (bubblewrap.root / "outside").mkdir()
    (bubblewrap.work / "link").symlink_to(bubblewrap.root / "outside")

    assert bubblewrap.run("true", mounts=[Mount(bubblewrap.work, "/work/plain/point")]).result.exit_code == 0
    with pytest.raises(SandboxError, match="symbolic link"):
        bubblewrap.run("true", mounts=[Mount(bubblewrap.work, "/work/link/point")])
    assert os.listdir(bubblewrap.root / "outside") == []


def test_the_toolchain_works(each):
    script = """
        set -e
        printf '#include <thread>\\nint main() { std::thread([] {}).join(); }' >a.cc
        make -s a LDLIBS=-pthread; ./a
        git init -q .; git add a.cc
        python3 -c 'import multiprocessing as m; m.Pool(1).map(abs, [1])'
        node -e 'child_process.execSync("true"); os.networkInterfaces(); os.userInfo(); fs.cpSync("a", "b")'
        tar -cf a.tar --owner=1234 --group=1234 a; tar -xf a.tar
    """
    ran = each.run(script)

    assert ran.result.exit_code == 0, ran
    assert [event for event in ran.events if event.op == "forbidden"] == []
