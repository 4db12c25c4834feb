"""Each real tracer, on tiny programs."""

import os
import subprocess
import sys

import pytest

from safeinstall.errors import TraceError

PYTHON = (sys.executable, "-I", "-S", "-c")
HEADERS = """errno fcntl pthread signal stddef stdio string unistd linux/filter linux/seccomp
sys/mman sys/prctl sys/socket sys/stat sys/syscall sys/time sys/un"""
ATTEMPT = """
import os, socket
def attempt(call, *args, **options):
    try: return call(*args, **options)
    except OSError: pass
"""


def inside(events, work):
    """(op, result, path, target) of what happened below `work`, with that prefix removed."""
    prefix = f"{work}/"
    return [
        (event.op, event.result, event.path.removeprefix(prefix), event.target.removeprefix(prefix))
        for event in events
        if event.path.startswith(prefix)
    ]


def compiled(tmp_path, source, *options):
    includes = "".join(f"#include <{name}.h>\n" for name in HEADERS.split())
    program = tmp_path / f"program{len(os.listdir(tmp_path))}"
    text = f"#define _GNU_SOURCE\n{includes}{source}"
    subprocess.run(["cc", "-w", "-pthread", *options, "-xc", "-", "-o", program], input=text.encode(), check=True)
    return program


def assert_family_is_whole(events):
    alive = {events[0].pid}
    for event in events:
        if event.op == "spawn":
            assert event.pid not in alive
            alive.add(event.pid)
        assert event.pid in alive
        if event.op == "exit":
            alive.remove(event.pid)
    assert not alive


def test_shell_pipeline(traced, work):
    events = traced("sh", "-c", "mkdir d; cd d; echo a | cat > f; sh -c 'kill -TERM $$'; exit 3")
    assert_family_is_whole(events)
    assert ("create", "ok", "d/f", "") in inside(events, work)
    assert [event.cwd for event in events if event.args == ("cat",)] == [f"{work}/d"]
    assert [event.result for event in events if event.op == "exit"][-2:] == ["SIGTERM", "3"]


def test_events_start_with_the_command(traced, tmp_path):
    assert traced("sh", "-c", ":")[0].args[1:] == ("-c", ":")
    unstartable = tmp_path / "unstartable"
    unstartable.write_text("#!/no/such/interpreter\n")
    unstartable.chmod(0o755)
    with pytest.raises(TraceError, match="never started"):
        traced(unstartable)


def test_file_calls(traced, work):
    script = """
os.mkdir("d"); d = os.open("d", os.O_DIRECTORY)
f = os.open("f", os.O_CREAT | os.O_WRONLY, dir_fd=d)
os.fstat(f); os.ftruncate(f, 0); os.fchmod(f, 0o4755); os.utime(f); os.chown("d/f", -1, -1)
os.truncate("d/f", 0); os.link("f", "g", src_dir_fd=d); os.rename("d", "e"); os.unlink("f", dir_fd=d)
os.mkfifo("pipe"); os.access("none", 0); os.fchdir(d); attempt(os.rmdir, "none"); attempt(open, "../g", "r+")
"""
    events = traced(*PYTHON, ATTEMPT + script)
    assert inside(events, work) == [
        ("mkdir", "ok", "d", ""),
        ("list", "ok", "d", ""),
        ("create", "ok", "d/f", ""),
        *[("chmod", "ok", "d/f", "")] * 3,
        ("write", "ok", "d/f", ""),
        ("link", "ok", "g", "d/f"),
        ("rename", "ok", "d", "e"),
        ("delete", "ok", "e/f", ""),
        ("create", "ok", "pipe", ""),
        ("stat", "ENOENT", "none", ""),
        ("delete", "ENOENT", "e/none", ""),
        ("write", "ok", "g", "e/../g"),
    ]
    assert [event.mode for event in events if event.mode] == [0o4755]


def test_every_spelling_of_a_missing_file_resolves_to_it(traced, work):
    script = """
os.makedirs("a/b"); os.mkdir("box"); os.symlink("../a/b", "box/link"); os.rename("box", "moved")
here = os.getcwd(); fd = os.dup2(os.open("a", os.O_PATH), 40); pid = os.getpid()
for folder in ["moved/link/..", "a/b/../.", f"/proc/self/root{here}/a", f"/proc/{pid}/cwd/a", "/dev/fd/40",
               "/proc/thread-self/cwd/a", f"/proc/self/task/{pid}/fd/40", f"/proc/thread-self/../../cwd/a"]:
    attempt(open, folder + "/key")
os.unlink("moved/link")
"""
    events = traced(*PYTHON, ATTEMPT + script)
    assert [event.path for event in events if event.target.endswith("/key")] == [f"{work}/a/key"] * 8


def test_awkward_names(traced, work):
    names = [b'a", O_RDONLY) = 0', b"x\n1 +++ exited with 0 +++", b"\xff\\", b"a>, <b", b"n <unfinished ...>"]
    names += [b"f (deleted)", b"O_PATH", "é1".encode(), b"\x011"]
    script = f"""
for name in {names!r}:
    os.mkdir(name); os.chdir(name); open(name, "w").close()
    os.stat(name, dir_fd=os.open(".", 0)); os.chdir("..")
"""
    found = inside(traced(*PYTHON, ATTEMPT + script), work)
    for name in map(os.fsdecode, names):
        assert ("create", "ok", f"{name}/{name}", "") in found
        assert ("stat", "ok", f"{name}/{name}", "") in found


def test_deleted_nameless_and_overlong_files(traced, work):
    script = """
f = os.open("f", os.O_CREAT); os.unlink("f"); open(f"/proc/self/fd/{f}"); attempt(open, "x" * 5000)
open("/dev/stdout", "w"); attempt(os.execv, "/none", ["y" * 5000])
os.execve(os.open("/usr/bin/true", os.O_RDONLY), ["true"], {})
"""
    events = traced(*PYTHON, ATTEMPT + script)
    assert [found[:3] for found in inside(events, work)[2:]] == [
        ("read", "ok", "f"),
        ("read", "ENAMETOOLONG", "x" * 4095),
    ]
    assert [event.path for event in events if event.target == "/dev/stdout"] == ["/proc/self/fd/1"]
    execs = [(event.path, event.args) for event in events if event.op == "exec"]
    assert execs[1:] == [("/none", ("y" * 4096 + "…",)), ("/usr/bin/true", ("true",))]


def test_sockets(traced, work):
    script = """
server = socket.socket(type=socket.SOCK_DGRAM); server.bind(("127.0.0.1", 0)); to = server.getsockname()
client = socket.socket(type=socket.SOCK_DGRAM)
client.sendto(b'{sa_family=AF_UNIX, sun_path="/forged"}', to); client.sendmsg([b"x"], [], 0, to)
client.connect(to); client.send(b"x"); socket.socket(socket.AF_NETLINK, socket.SOCK_RAW).bind((0, 0))
unix = socket.socket(socket.AF_UNIX); unix.bind("s"); attempt(socket.socket(socket.AF_UNIX).connect, "s")
"""
    events = [event for event in traced(*PYTHON, ATTEMPT + script) if event.op in ("connect", "listen")]
    assert [(event.op, event.host or event.path, event.port > 0) for event in events] == [
        ("listen", "127.0.0.1", False),
        ("listen", "127.0.0.1", True),
        *[("connect", "127.0.0.1", True)] * 3,
        ("listen", f"{work}/s", False),
        ("connect", f"{work}/s", False),
    ]


def test_threads_that_spawn_while_their_process_ends(traced, work):
    script = """
import os, subprocess, threading
def run(number):
    os.mkdir(f"d{number}"); subprocess.run(["/bin/true", str(number)], cwd=f"d{number}")
def spin():
    while True: os.access("/", 0)
threads = [threading.Thread(target=run, args=[number]) for number in range(12)]
for thread in threads: thread.start()
for thread in threads: thread.join()
for _ in range(4): threading.Thread(target=spin).start()
os._exit(0)
"""
    events = traced(*PYTHON, script)
    assert_family_is_whole(events)
    assert {event.pid for event in events if event.op == "mkdir"} == {events[0].pid}
    started = {event.args[1]: event.cwd for event in events if event.target == "/bin/true"}
    assert started == {str(number): f"{work}/d{number}" for number in range(12)}


def test_node_detaches_a_child(traced, work):
    script = """
require("fs").promises.writeFile("f", "x");
require("child_process").spawn("/bin/true", {detached: true});
"""
    events = traced("node", "-e", script)
    assert_family_is_whole(events)
    (detached,) = [event.pid for event in events if event.op == "detach"]
    assert [event.pid for event in events if event.target == "/bin/true"] == [detached]
    assert [event.pid for event in events if event.path == f"{work}/f"] == [events[0].pid]


EXEC_FROM_THREAD = "import os, threading as t; t.Thread(target=os.execv, args=[%r, ['p']]).start()"


def test_exec_from_a_second_thread(traced):
    events = traced(*PYTHON, EXEC_FROM_THREAD % "/bin/true")
    assert [(event.pid, event.result) for event in events if event.args == ("p",)] == [(events[0].pid, "ok")]


def test_a_call_right_after_such_an_exec_is_never_lost_silently(traced, tracer, tmp_path):
    source = 'void _start(void) { syscall(SYS_mkdirat, AT_FDCWD, "d", 0700); _exit(0); }'
    program = str(compiled(tmp_path, source, "-static", "-nostartfiles"))
    try:
        seen = [event.op for event in traced(*PYTHON, EXEC_FROM_THREAD % program)]
    except TraceError as error:
        assert "lost a call" in error.cause
        assert "--seccomp-bpf" in tracer.command_prefix({})  # Only a strace before 6.12 gets that.
    else:
        assert "mkdir" in seen
    assert "mkdir" in [event.op for event in traced(program)]


def test_raw_calls(traced, tmp_path, work):
    source = """
int main(void) {
    syscall(SYS_openat, AT_FDCWD, NULL, 0); syscall(SYS_openat, AT_FDCWD, 1, 0);
    syscall(SYS_mkdirat, 99, "x", 0);
    syscall(SYS_statx, 0, NULL, 0, 0, NULL); syscall(SYS_execve, 1, 1, 1); connect(0, (void *)1, 16);
    syscall(SYS_openat, AT_FDCWD, "a", O_CREAT | O_WRONLY, 0600);
    symlink("a", "b"); renameat2(AT_FDCWD, "a", AT_FDCWD, "b", RENAME_EXCHANGE); access("b", 0);
    struct sockaddr_un to[2] = {{AF_UNIX, "s1"}, {AF_UNIX, "s2"}};
    struct mmsghdr messages[2] = {{{to, sizeof *to}}, {{to + 1, sizeof *to}}};
    sendmmsg(socket(AF_UNIX, SOCK_DGRAM, 0), messages, 2, 0);
}"""
    assert inside(traced(compiled(tmp_path, source)), work) == [
        ("create", "ok", "a", ""),
        ("symlink", "ok", "b", "a"),
        ("rename", "ok", "a", "b"),
        ("rename", "ok", "b", "a"),
        ("stat", "ok", "b", ""),
        ("connect", "ENOENT", "s1", ""),
        ("connect", "ENOENT", "s2", ""),
    ]


@pytest.mark.parametrize(("action", "expected"), [("ALLOW", []), ("TRAP", ["getppid"]), ("KILL_PROCESS", ["unknown"])])
def test_seccomp_verdicts(traced, tmp_path, action, expected):
    source = """
int main(void) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_getppid, 0, 1),
        BPF_STMT(BPF_RET, ACTION), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
    struct sock_fprog program = {4, filter};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program); getppid();
}"""
    events = traced(compiled(tmp_path, source, f"-DACTION=SECCOMP_RET_{action}"))
    assert [event.target for event in events if event.op == "forbidden"] == expected


def test_a_signal_does_not_make_a_lookup_fail(traced, tmp_path):
    """The handler has no SA_RESTART, as a shell's has not, so the kernel would end a wait for the tracer with EINTR."""
    source = """
volatile int signals;
void count(int number) { signals++; }
int main(void) {
    struct sigaction action = {.sa_handler = count};
    struct itimerval often = {{0, 300}, {0, 300}};
    struct stat status;
    sigaction(SIGALRM, &action, NULL);
    setitimer(ITIMER_REAL, &often, NULL);
    while (signals < 500) {
        int file = open("/etc/passwd", O_RDONLY);
        if (file < 3 || close(file) || stat("/usr", &status) || access("/proc/self/status", R_OK)) return 1;
    }
}"""
    assert traced(compiled(tmp_path, source))[-1].result == "ok"


def test_a_signal_still_ends_an_open_that_waits_for_a_pipe(traced, tmp_path, work):
    source = """
void ignore(int number) {}
int main(void) {
    struct sigaction action = {.sa_handler = ignore};
    struct itimerval often = {{0, 20000}, {0, 20000}};
    mkfifo("pipe", 0600);
    sigaction(SIGALRM, &action, NULL);
    setitimer(ITIMER_REAL, &often, NULL);
    return !(open("pipe", O_RDONLY) < 0 && errno == EINTR);
}"""
    events = traced(compiled(tmp_path, source))
    assert events[-1].result == "ok"
    assert ("read", "EINTR", "pipe", "") in inside(events, work)


def test_a_file_that_is_opened_is_recorded_though_another_thread_rewrites_its_name(traced, tmp_path, work):
    """The program counts the opens that reached `key`, and tells by making a folder."""
    source = """
char name[4] = "kez";
void *flip(void *unused) { for (;;) { *(volatile char *)&name[2] ^= 'y' ^ 'z'; } }
int main(void) {
    pthread_t thread; char count[20]; int opened = 0, missed = 0;
    pthread_create(&thread, NULL, flip, NULL);
    while (opened < 100 || missed < 100) {
        int file = open(name, O_RDONLY);
        if (file >= 0) { opened++; close(file); } else { missed++; }
    }
    sprintf(count, "%d", opened);
    mkdir(count, 0700);
}"""
    (work / "key").touch()
    found = inside(traced(compiled(tmp_path, source)), work)
    (opened,) = [int(path) for op, _, path, _ in found if op == "mkdir"]
    assert [each[:3] for each in found].count(("read", "ok", "key")) == opened


@pytest.mark.parametrize("call", ["access(name, F_OK)", "mkdir(name, 0700)", "rmdir(name)"])
def test_a_call_that_only_the_kernel_can_read_is_an_error(traced, tmp_path, call):
    source = """
int main(void) {
    char *name = mmap(NULL, 4096, PROTECTION, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    strcpy(name, "hidden");
    CALL;
}""".replace("CALL", call)
    events = traced(compiled(tmp_path, source, "-DPROTECTION=PROT_READ|PROT_WRITE"))
    assert any(event.path.endswith("/hidden") for event in events)
    try:
        events = traced(compiled(tmp_path, source, "-DPROTECTION=PROT_WRITE"))
    except TraceError as error:
        assert "could not read" in error.cause
    else:
        assert any(event.path.endswith("/hidden") for event in events)


def test_a_link_that_lies_deeper_than_a_path_can_spell_is_followed(traced, work):
    script = """
import os
half = "/".join(["n" * 250] * 10)
os.makedirs(half); os.symlink(half, "half")
os.makedirs(f"half/{half}"); os.symlink(os.getcwd(), f"half/{half}/top")
open("file", "w").close()
os.unlink(f"half/{half}/top/file")
"""
    try:
        found = inside(traced(*PYTHON, script), work)
    finally:
        subprocess.run(["rm", "-r", work / ("n" * 250)], check=True)
    assert ("delete", "ok", "file", "") in found


@pytest.mark.parametrize("tracer", ["builtin"], indirect=True)
def test_a_change_whose_name_is_filled_in_late_is_recorded_or_is_an_error(traced, work, tmp_path):
    source = """
char name[] = "d";
void *flip(void *unused) { for (;;) { *(volatile char *)name ^= 'd'; } }
int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, flip, NULL);
    for (int made = 0; made < 20;) { if (mkdir(name, 0700) == 0) { made++; rmdir("d"); } }
}"""
    try:
        found = inside(traced(compiled(tmp_path, source)), work)
    except TraceError as error:
        assert "could not read" in error.cause
    else:
        assert found.count(("mkdir", "ok", "d", "")) == 20


def test_an_open_keeps_its_flags_and_its_limits(traced, work):
    script = """
import errno, fcntl, os, resource
open("f", "w").close(); os.symlink("f", "link")
def fails(name, flags):
    try: os.open(name, flags)
    except OSError as error: return errno.errorcode[error.errno]
first = os.open("f", os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
assert fcntl.fcntl(first, fcntl.F_GETFL) & os.O_NONBLOCK and not os.get_inheritable(first)
assert (fails("link", os.O_NOFOLLOW), fails("f", os.O_DIRECTORY), fails("f/", 0)) == ("ELOOP", "ENOTDIR", "ENOTDIR")
assert int(open("/proc/self/stat").read().split()[0]) == os.getpid()
resource.setrlimit(resource.RLIMIT_NOFILE, (first + 1, first + 1))
assert fails("f", 0) == "EMFILE"
"""
    events = traced(*PYTHON, script)
    assert events[-1].result == "ok"
    assert inside(events, work)[-1] == ("read", "EMFILE", "f", "")


def test_a_stopped_process_stays_so_until_it_is_continued(traced, work):
    script = "(while :; do [ -e go ] && mkdir went && exit; done) & kill -STOP $!; sleep .1; : > go; sleep .1; "
    events = traced("sh", "-c", script + "mkdir waited; kill -CONT $!; wait")
    assert [path for op, _, path, _ in inside(events, work) if op == "mkdir"] == ["waited", "went"]
