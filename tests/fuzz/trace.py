"""Fuzzing the trace parser.

A made-up script works in a real folder, and its calls are written down as strace would. The oracle is the kernel: each
event must name the file that the call reached. Then the trace is cut, which must be noticed, and damaged, which must
give a TraceError or sound events, the same however the bytes arrive.
"""

import errno
import os
import tempfile
from pathlib import Path

from safeinstall.errors import TraceError
from safeinstall.trace.paths import PathResolver
from safeinstall.trace.strace.parser import StraceParser
from tests.fuzz.damage import damaged

SAMPLE = (Path(__file__).parents[1] / "trace/samples/pipeline.strace").read_bytes()
# Text that means something in a trace. Files are named with it too.
PIECES = [
    *(b'"', b"\\", b"\n", b", ", b">", b"<", b") = 0", b" = ", b"...", b"(deleted)", b"\xff", "é".encode(), b"NULL"),
    *(b" <unfinished ...>", b"<... openat resumed>", b"+++ exited with 0 +++", b"O_PATH", b"AT_SYMLINK_NOFOLLOW"),
    *(b"RENAME_EXCHANGE", b"CLONE_THREAD", b"0x7f00", b"-1 E", b"9" * 30, b"\\0", b"\\x", b"\\777", b"\\N{", b"\\q"),
]
# Lines of kinds that the made-up script does not produce, as material for damage.
RARE_LINES = rb"""1 execve("/sh", ["sh", "cut"..., ...], 0x1 /* 0 vars */) = 0
1 clone3({flags=CLONE_VM|CLONE_FS|CLONE_FILES|CLONE_THREAD, exit_signal=0}, 88) = 2
1 connect(3<socket:[1]>, {sa_family=AF_INET, sin_port=htons(443), sin_addr=inet_addr("192.0.2.1")}, 16) = 0
1 bind(4<socket:[2]>, {sa_family=AF_INET, sin_port=htons(0), sin_addr=inet_addr("0.0.0.0")}, 16) = 0
1 getsockname(4<socket:[2]>, {sa_family=AF_INET, sin_port=htons(4000), sin_addr=inet_addr("0.0.0.0")}, [16]) = 0
1 connect(5<socket:[3]>, {sa_family=AF_UNIX, sun_path="s\303\251"}, 110) = -1 ENOENT (No such file or directory)
1 memfd_create("m", MFD_CLOEXEC) = 6</memfd:m>(deleted)
1 fcntl(6</memfd:m>(deleted), F_DUPFD, 9) = 9</memfd:m>(deleted)
1 fchmod(9</memfd:m>(deleted), 0755) = 0
1 linkat(AT_FDCWD</w>, "/proc/self/fd/9", 7</w/d>, "x", AT_SYMLINK_FOLLOW) = 0
1 renameat2(AT_FDCWD</w>, "a", AT_FDCWD</w>, "d", RENAME_EXCHANGE) = 0
1 --- SIGSYS {si_signo=SIGSYS, si_code=SYS_SECCOMP, si_call_addr=0x7f00, si_syscall=__NR_ptrace} ---
2 execveat(9</memfd:m>(deleted), "", ["m"], 0x1 /* 0 vars */, AT_EMPTY_PATH <pid changed to 1 ...>
1 +++ superseded by execve in pid 2 +++
1 <... execveat resumed>) = 0
1 +++ killed by SIGRT_3 +++
"""
FORK = "clone(child_stack=NULL, flags=SIGCHLD"
USUAL_FAILURES = (errno.ENOENT, errno.EEXIST, errno.ELOOP, errno.EINVAL, errno.ENOTDIR, errno.EISDIR, errno.ENOTEMPTY)


def check(random):
    with tempfile.TemporaryDirectory() as folder:
        script = Script(random, os.path.realpath(folder))
        trace = script.run()
    assert summary(read(trace, script.top, random)) == script.expected, trace.decode()
    assert read(trace[: random.randrange(len(trace))], script.top, random) is None, trace.decode()
    for whole in (trace, SAMPLE, RARE_LINES, RARE_LINES):
        check_damaged(damaged(random, whole, PIECES), random)


def check_damaged(trace, random):
    events = read(trace, "/w", None)
    assert read(trace, "/w", random) == events, trace
    for event in events or ():
        paths = [event.cwd] if event.path.startswith("@") else [event.cwd, event.path]
        for path in filter(None, paths):
            assert path.startswith("/"), (event, trace)
            assert "\0" not in path, (event, trace)


def read(trace, cwd, random):
    """Return the events, or None if the trace is refused. With `random`, it arrives in pieces."""
    parser = StraceParser(PathResolver(no_link), cwd=cwd)
    events = []
    try:
        while trace:
            size = random.choice([1, 7, 60, 500]) if random else len(trace)
            events += parser.feed(trace[:size])
            trace = trace[size:]
        parser.close()
    except TraceError:
        return None
    return events


def no_link(_path):
    """The script's folder is gone by the time the trace is read, so the parser must know its links from the trace."""


def summary(events):
    """Return each event's process, op, result and path, and also the new name if it is a rename."""
    found = []
    for event in events or ():
        if event.op not in ("spawn", "exit"):
            found.append((event.pid, event.op, event.result, event.path, event.target if event.op == "rename" else ""))
    return found


def escaped(text, also=""):
    parts = []
    for byte in os.fsencode(text):
        if chr(byte) in '"\\':
            parts.append(f"\\{chr(byte)}")
        elif 32 <= byte < 127 and chr(byte) not in also:
            parts.append(chr(byte))
        else:
            parts.append(f"\\{byte:03o}")
    return "".join(parts)


def place(descriptor):
    """Return where the kernel says that a descriptor leads."""
    return os.readlink(f"/proc/self/fd/{descriptor}")


class Script:
    """Processes that make folders and links below `top`, move them and look through them.

    A call that fails is left out, since the kernel does not say which file it was for. No path holds `..`, and
    nothing is deleted, so nothing leads out of `top`.
    """

    def __init__(self, random, top):
        self.top = top
        self.expected = [(1, "exec", "ok", "/sh", "")]
        self._random = random
        self._names = [os.fsdecode(b"n" + b"".join(random.choices(PIECES, k=2))[:40]) for _ in range(3)]
        self._lines = ['1 execve("/sh", ["sh"], 0x1 /* 0 vars */) = 0']
        self._folders = {1: os.open(top, os.O_PATH)}  # The working folder of each process.

    def run(self):
        calls = [self._mkdir, self._mkdir, self._symlink, self._rename, self._stat, self._chdir, self._fork]
        for _ in range(self._random.randint(1, 60)):
            try:
                self._random.choice(calls)(self._random.choice(list(self._folders)))
            except OSError as error:
                if error.errno not in USUAL_FAILURES:
                    raise
        for pid, descriptor in self._folders.items():
            os.close(descriptor)
            self._lines.append(f"{pid} +++ exited with 0 +++")
        return "".join(f"{line}\n" for line in self._lines).encode()

    def _path(self):
        parts = self._random.choices([*self._names, *self._names, "."], k=self._random.choice([0, 0, 1, 2]))
        start = self._random.choice(["", "", "./", f"{self.top}/", f"{self.top}//"])
        return start + "/".join([*parts, self._random.choice(self._names)])

    def _reached(self, pid, path, flags=os.O_NOFOLLOW):
        descriptor = os.open(path, os.O_PATH | flags, dir_fd=self._folders[pid])
        try:
            return place(descriptor)
        finally:
            os.close(descriptor)

    def _entry(self, pid, path):
        """Return the real path of the name that `path` ends in, which need not exist."""
        folder, name = os.path.split(path)
        return f"{self._reached(pid, folder or '.', 0)}/{name}"

    def _at(self, pid, path):
        """Return the two arguments that name `path`. An older strace does not show the working folder."""
        annotation = self._random.choice(["", f"<{escaped(place(self._folders[pid]), '<>')}>"])
        return f'AT_FDCWD{annotation}, "{escaped(path)}"'

    def _note(self, pid, start, op, path, target=""):
        """Write down a call that has worked, whole or in two halves."""
        self.expected.append((pid, op, "ok", path, target))
        if self._random.random() < 0.7:
            self._lines.append(f"{pid} {start}) = 0")
            return
        self._lines.append(f"{pid} {start} <unfinished ...>")
        self._lines.append(f"{self._random.choice(list(self._folders))} --- SIGHUP {{si_signo=SIGHUP}} ---")
        self._lines.append(f"{pid} <... {start.partition('(')[0]} resumed>) = 0")

    def _mkdir(self, pid):
        path = self._path()
        os.mkdir(path, dir_fd=self._folders[pid])
        self._note(pid, f"mkdirat({self._at(pid, path)}, 0777", "mkdir", self._entry(pid, path))

    def _symlink(self, pid):
        text, path = self._path(), self._path()
        os.symlink(text, path, dir_fd=self._folders[pid])
        self._note(pid, f'symlinkat("{escaped(text)}", {self._at(pid, path)}', "symlink", self._entry(pid, path))

    def _rename(self, pid):
        old, new = self._path(), self._path()
        start = f"renameat({self._at(pid, old)}, {self._at(pid, new)}"
        entries = self._entry(pid, old), self._entry(pid, new)
        if entries[0] != entries[1] and os.path.isdir(entries[1]) and not os.path.islink(entries[1]):
            return  # It would delete a folder that a process may stand in.
        os.rename(old, new, src_dir_fd=self._folders[pid], dst_dir_fd=self._folders[pid])
        self._note(pid, start, "rename", *entries)

    def _stat(self, pid):
        path = self._path()
        flags, written = self._random.choice([(0, "0"), (os.O_NOFOLLOW, "AT_SYMLINK_NOFOLLOW")])
        self._note(pid, f"newfstatat({self._at(pid, path)}, 0x1, {written}", "stat", self._reached(pid, path, flags))

    def _chdir(self, pid):
        path = self._path()
        entered = os.open(path, os.O_PATH | os.O_DIRECTORY, dir_fd=self._folders[pid])
        os.close(self._folders[pid])
        self._folders[pid] = entered
        self._note(pid, f'chdir("{escaped(path)}"', "stat", place(entered))

    def _fork(self, pid):
        """Make a child, whose first line may come before its parent's call returns."""
        child = len(self._folders) + 1
        self._folders[child] = os.dup(self._folders[pid])
        if self._random.random() < 0.5:
            self._lines.append(f"{pid} {FORK}) = {child}")
            return
        self._lines.append(f"{pid} {FORK} <unfinished ...>")
        self._lines.append(f"{child} set_robust_list(0x1, 24) = 0")
        self._lines.append(f"{pid} <... clone resumed>) = {child}")
