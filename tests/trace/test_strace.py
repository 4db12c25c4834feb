"""Orders of lines, and kinds of damage, that a live run cannot be made to produce on demand."""

import os
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from safeinstall.errors import TraceError
from safeinstall.trace import links
from safeinstall.trace.events import Event
from safeinstall.trace.paths import PathResolver
from safeinstall.trace.strace.parser import MAX_LINE, StraceParser

SAMPLE = (Path(__file__).parent / "samples" / "pipeline.strace").read_bytes()
THREAD = "clone(child_stack=0x1, flags=CLONE_VM|CLONE_FS|CLONE_FILES|CLONE_THREAD|CLONE_PARENT_SETTID"
MISSING = "-1 ENOENT (No such file or directory)"

quick = settings(derandomize=True, deadline=None, max_examples=150, database=None)
pieces = [
    b'"',
    b"\\",
    b"\n",
    b", ",
    b">",
    b"<",
    b") = 0",
    b" = ",
    b" <unfinished ...>",
    b"O_PATH",
    b"(deleted)",
]
names = (
    st.lists(st.sampled_from(pieces) | st.binary(min_size=1, max_size=3), min_size=1, max_size=6)
    .map(lambda parts: b"".join(parts).replace(b"/", b"_").replace(b"\0", b"_"))
    .filter(lambda name: name not in (b".", b"..") and not name.endswith(b" (deleted)"))
)


def escaped(name, also=b""):
    return "".join(
        f"\\{chr(byte)}" if byte in b'"\\' else chr(byte) if 32 <= byte < 127 and byte not in also else f"\\{byte:03o}"
        for byte in name
    )


def new_parser():
    return StraceParser(PathResolver({}.get), cwd="/")


@quick
@given(names, names, st.integers(1, 80))
def test_no_name_forges_or_hides_an_event(parse, folder, name, chunk):
    at = f'3</{escaped(folder, b"<>")}>, "{escaped(name)}"'
    body = f"""1 openat({at}, O_RDONLY) = 4</{escaped(name, b"<>")}>
1 renameat({at}, {at} <unfinished ...>
1 <... renameat resumed>) = {MISSING}
1 execve("/p", ["{escaped(name)}", "{escaped(folder)}"], 0x1 /* 0 vars */) = 0
1 sendto(5<socket:[1]>, "{escaped(name)}", 1, 0, NULL, 0) = 1"""
    folder, name = os.fsdecode(folder), os.fsdecode(name)
    assert parse(body, chunk=chunk) == [
        Event("read", 1, "ok", f"/{name}", f"/{folder}/{name}"),
        Event("rename", 1, "ENOENT", f"/{folder}/{name}", f"/{folder}/{name}"),
        Event("exec", 1, "ok", "/p", "/p", (name, folder), "/w"),
    ]


@quick
@given(st.lists(st.integers(0, 5), max_size=30), st.integers(1, 200))
def test_any_interleaving_gives_each_child_its_own_parent(parse, order, chunk):
    queues = []
    for pid in (2, 3, 4):
        queues.append([f"{pid} vfork( <unfinished ...>", f"{pid} <... vfork resumed>) = {pid}0"])
        queues.append([f'{pid}0 mkdir("x", 0777 <unfinished ...>', f"{pid}0 <... mkdir resumed>) = 0"])
        queues[-1].append(f"{pid}0 +++ exited with 0 +++")
    lines = [f'1 fork() = {pid}\n{pid} chdir("/{pid}") = 0' for pid in (2, 3, 4)]
    for index in [*order, *sorted(list(range(6)) * 3)]:
        unborn = index % 2 and len(queues[index - 1]) == 2
        if queues[index] and not unborn:
            lines.append(queues[index].pop(0))
    events = parse("\n".join(lines + [f"{pid} +++ exited with 0 +++" for pid in (2, 3, 4)]), chunk=chunk)
    for pid in (2, 3, 4):
        assert [event for event in events if event.pid == pid * 10] == [
            Event("spawn", pid * 10, parent=pid),
            Event("mkdir", pid * 10, path=f"/{pid}/x"),
            Event("exit", pid * 10),
        ]


def test_a_recorded_trace():
    parser = new_parser()
    events = parser.feed(SAMPLE)
    parser.close()
    assert sorted(event.args[0] for event in events if event.op == "exec") == ["/bin/sh", "cat", "ls"]
    assert (parser.return_code, parser.live_tasks) == (3, 0)


@pytest.mark.parametrize(
    ("ending", "code"),
    [
        ("exited with 0", 0),
        ("killed by SIGSEGV (core dumped)", -11),
        ("killed by SIGRTMIN", -32),
        ("killed by SIGRT_3", -35),
    ],
)
def test_the_return_code_is_that_of_the_first_process(ending, code):
    parser = new_parser()
    parser.feed(b"1 fork() = 2\n2 +++ exited with 9 +++\n1 fork() = 3\n")
    assert (parser.return_code, parser.live_tasks) == (None, 2)
    parser.feed(f"1 setsid() = 1\n1 +++ {ending} +++\n".encode())
    assert (parser.return_code, parser.live_tasks) == (code, 1)


@quick
@given(st.integers(0, len(SAMPLE) - 1))
def test_a_trace_cut_anywhere_is_incomplete(length):
    parser = new_parser()
    parser.feed(SAMPLE[:length])
    with pytest.raises(TraceError):
        parser.close()


@pytest.mark.filterwarnings("ignore:invalid escape")
@quick
@given(st.integers(0, len(SAMPLE)), st.integers(0, 40), st.sampled_from(pieces) | st.binary(max_size=4))
def test_damage_raises_nothing_but_trace_errors(start, length, junk):
    with suppress(TraceError):
        events = new_parser().feed(SAMPLE[:start] + junk + SAMPLE[start + length :])
        assert all(event.path.startswith("/") for event in events if event.path)


@pytest.mark.parametrize(
    "line",
    [
        "",
        "strace: oops",
        "1 mount() = 0",
        '1 mkdir("x", 0777)',
        '1 mkdir("x", 0777 <detached ...>',
        "1 <... mkdir resumed>) = 0",
        '7 mkdir("x", 0777) = 0',
        "1 syscall_0x1c4(0x3, 0x1, 0) = 0",
        "1 openat(AT_FDCWD, 0x7f00, O_RDONLY) = 3",
        f"1 access(0x7f00, F_OK) = {MISSING}",
        "1 connect(3, 0x7f00, 16) = -1 ENETUNREACH (Network is unreachable)",
        "1 fork() = 2",
        '1 rename("x") = 0',
        '1 mkdir("a\\0b", 0777) = 0',
        '1 mkdir("a\0b", 0777) = 0',
        '1 open("a", O_RDONLY) = 3</a\\0b>',
        "1 fork() = 2\n2 +++ killed by SIGNOTHING +++",
    ],
)
def test_missing_evidence_is_an_error(parse, line):
    with pytest.raises(TraceError):
        parse(line)


@pytest.mark.parametrize("more", [b"x", b"x\n"])
def test_an_endless_line_is_an_error(more):
    parser = new_parser()
    assert parser.feed(b"x" * MAX_LINE) == []
    with pytest.raises(TraceError, match="too long"):
        parser.feed(more)


@pytest.mark.parametrize(
    "ending",
    [
        ") = ?",
        ") = ? <unavailable>",
        " <unfinished ...>) = ?",
        " <unfinished ...>",
        " <unfinished ...>\n1 <... openat resumed> <unfinished ...>) = ?",
        ") = ? ERESTARTSYS (To be restarted if SA_RESTART is set)",
    ],
)
def test_a_call_that_was_cut_off_is_an_attempt(parse, ending):
    assert parse(f'1 openat(AT_FDCWD, "key", O_RDONLY{ending}') == [Event("read", 1, "EINTR", "/w/key")]


@pytest.mark.parametrize(
    "ending", [" <unfinished ...>", ") = ?", ") = 0", ") = 1", ") = -1 (errno 18446744073709551282)"]
)
def test_the_child_of_a_parent_killed_inside_fork(parse, ending):
    body = f"""1 fork() = 2
2 chdir("/two") = 0
2 fork({ending}
2 +++ killed by SIGKILL +++
3 rmdir("x") = 0
3 +++ exited with 0 +++"""
    assert parse(body)[3:5] == [Event("spawn", 3, parent=2), Event("delete", 3, path="/two/x")]


def test_a_dying_parent_may_name_a_child_that_never_was(parse):
    body = "1 fork() = 2\n2 fork() = 9\n2 +++ %s +++"
    assert parse(body % "killed by SIGKILL")[-1] == Event("exit", 2, "SIGKILL")
    with pytest.raises(TraceError, match="ended early"):
        parse(body % "exited with 0")


def test_clone_flags_and_pid_reuse(parse):
    body = f"""1 {THREAD}) = 2
2 chdir("/shared") = 0
2 +++ exited with 0 +++
1 fork() = 2
2 clone(child_stack=NULL, flags=CLONE_PARENT|SIGCHLD) = 3
3 chdir("/own") = 0
2 rmdir("x") = 0
2 +++ exited with 1 +++
3 +++ killed by SIGSEGV (core dumped) +++"""
    assert parse(body) == [
        Event("stat", 1, path="/shared"),
        Event("spawn", 2, parent=1),
        Event("spawn", 3, parent=1),
        Event("stat", 3, path="/own"),
        Event("delete", 2, path="/shared/x"),
        Event("exit", 2, "1"),
        Event("exit", 3, "SIGSEGV"),
    ]


@pytest.mark.parametrize(
    ("call", "path"),
    [
        ('stat("/link", 0x1) = 0', "/real"),
        ('lstat("/link", 0x1) = 0', "/link"),
        ('lstat("/link/", 0x1) = 0', "/real"),
        ('newfstatat(AT_FDCWD, "/link", 0x1, AT_SYMLINK_NOFOLLOW) = 0', "/link"),
        ('unlink("/link") = 0', "/link"),
        ('setxattr("/link", "AT_SYMLINK_NOFOLLOW", "", 0, 0) = 0', "/real"),
        ('stat("/loop", 0x1) = -1 ELOOP (Too many levels of symbolic links)', "/loop"),
        ('open("/link", O_RDONLY) = 3</elsewhere>', "/elsewhere"),
        ('open("/link", O_RDONLY) = 3</real (deleted)>', "/real"),
        ('open("/link", O_RDONLY) = 3</real>(deleted)', "/real"),
        ('open("/proc/1/maps", O_RDONLY) = 3</proc/1/maps>', "/proc/self/maps"),
        ('stat("/proc/9/task/9/environ", 0x1) = 0', "/proc/9/environ"),
        ('stat("/proc/9/root/link", 0x1) = 0', "/real"),
        ('stat("/proc/self/exe", 0x1) = 0', "/sh"),
        ('open("/link", O_RDONLY) = 3\n1 fcntl(3, F_DUPFD, 9) = 9\n1 mkdirat(9, "x", 0) = 0', "/real/x"),
        ('symlink("/t", "/a") = 0\n1 link("/a", "/b") = 0\n1 unlink("/a") = 0\n1 stat("/b", 0x1) = 0', "/t"),
        ('unlink("/link") = 0\n1 stat("/link", 0x1) = 0', "/link"),
        ('creat("/link", 0600) = 3</link>\n1 chmod("/link", 0700) = 0', "/link"),
    ],
)
def test_paths(parse, call, path):
    assert parse(f"1 {call}", links={"/link": "real", "/loop": "loop"})[-1].path == path


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        ('AF_UNIX, sun_path=@"bus"', ("@bus", "", 0)),
        ('AF_UNIX, sun_path=@"bus\\0\\0"', ("@bus\0\0", "", 0)),
        ('AF_UNIX, sun_path="@file"', ("/w/@file", "", 0)),
        (
            'AF_INET6, sin6_port=htons(443), sin6_flowinfo=htonl(0), inet_pton(AF_INET6, "2001:db8::1", &sin6_addr)',
            ("", "2001:db8::1", 443),
        ),
        ("AF_VSOCK, svm_cid=0x3", ("", "AF_VSOCK", 0)),
    ],
)
def test_addresses(parse, address, expected):
    (event,) = parse(f"1 connect(3<socket:[1]>, {{sa_family={address}}}, 28) = 0")
    assert (event.path, event.host, event.port) == expected


def test_made_links_outlast_the_cache_and_are_limited(parse, monkeypatch):
    monkeypatch.setattr(links, "MAX_NAMES", 20)
    noise = "\n".join(f'1 stat("/d/{number}", 0x1) = 0' for number in range(200))
    assert parse(f'1 symlink("/t", "/d/l") = 0\n{noise}\n1 stat("/d/l", 0x1) = 0')[-1].path == "/t"
    with pytest.raises(TraceError, match="too many symbolic links"):
        parse("\n".join(f'1 symlink("/t", "/{number}") = 0' for number in range(200)))
